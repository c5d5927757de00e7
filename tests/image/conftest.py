import numpy as np
import pytest


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("the network is off")

    monkeypatch.setattr("urllib.request.urlopen", refuse)


@pytest.fixture
def arrays(tmp_path):
    """Writes `<stem>.npz` of random images, in classes that take turns, and returns the images."""

    def write(stem, count, classes=None, **more):
        images = np.random.default_rng(count).integers(0, 256, (count, 32, 32, 3), dtype=np.uint8)
        labelled = {"labels": np.arange(count) % len(classes), "classes": classes} if classes else {}
        np.savez(tmp_path / f"{stem}.npz", **{"images": images, **labelled, **more})
        return images

    return write
