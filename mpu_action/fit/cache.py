"""Each clip's features on disk, by its content, the backbone's weights and the preprocessing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mpu_action.arrays import Arrays, read_arrays
from mpu_action.backbones.base import Backbone
from mpu_action.errors import InputError
from mpu_action.files import atomic_path
from mpu_action.labels.examples import Example
from mpu_action.progress import Notes
from mpu_action.video.errors import VideoError
from mpu_action.video.workers import Workers

# Raise it with any change to how features are computed.
_VERSION = 2


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpu-action"


class FeatureCache:
    def __init__(self, root: Path, backbone: Backbone) -> None:
        self._root = root
        self.folder = root / f"features-{_VERSION}" / backbone.fingerprint()[:32]
        with self._remedy_named():
            self.folder.mkdir(parents=True, exist_ok=True)

    def has(self, digest: str) -> bool:
        return self._path(digest).is_file()

    def get(self, digest: str) -> Arrays | None:
        """A clip's features, or None if its entry is absent or fails its checksum."""
        try:
            stored = read_arrays(self._path(digest))
        except (OSError, InputError):
            return None
        return stored if "duration_s" in stored else None

    def put(self, digest: str, features: Arrays) -> None:
        # Each write searches the scratch folder, so that is not the one with all the entries.
        with self._remedy_named(), atomic_path(self._path(digest), self.folder.parent) as scratch:
            np.savez(scratch, **features)  # type: ignore[arg-type]

    @contextmanager
    def _remedy_named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise type(error)(
                f"{self._root}: the feature cache cannot be written ({error.strerror or error}); "
                "choose another folder with --cache"
            ) from error

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest}.npz"


def with_features(
    examples: list[Example], backbone: Backbone, cache: FeatureCache, workers: Workers, notes: Notes
) -> Iterator[tuple[Example, Arrays]]:
    """Each distinct clip with its features, the cached ones first. The network starts only if needed.

    Each is stored as soon as it is computed, so an interruption loses nothing.
    """
    unique, new = {example.digest: example for example in examples}, []
    for digest, example in unique.items():
        if (stored := cache.get(digest)) is None:
            new.append(example)
        else:
            yield example, stored
    if not new:
        return
    backbone.start()  # before the bar, whose estimate of the time left it would spoil
    results = backbone.embed_videos([example.video for example in new], workers)
    with notes.bar("features", len(unique), done=len(unique) - len(new)) as bar:
        for example, (_, result) in zip(new, results, strict=True):
            if isinstance(result, VideoError):
                notes(f"Left out {result}")
            elif not all(np.isfinite(values).all() for values in result.values()):
                raise InputError(f"{backbone.name}: its features of {example.name} are not finite")
            else:
                cache.put(example.digest, result)
                yield example, result
            bar.update()
