import shutil

import numpy as np
import pytest
import timm
import torch

from mpu_action import Recognizer
from mpu_action.backbones.motion import pretrained
from mpu_action.backbones.motion.inputs import MotionSettings
from mpu_action.backbones.torch_session import as_arrays
from mpu_action.cli.main import main
from mpu_action.labels.synthetic import write_synthetic_dataset

KNOWN = ("down", "left", "right", "up")
REAL_DINOV2 = pretrained.dinov2


@pytest.fixture(scope="package", autouse=True)
def tiny_backbone():
    """A small transformer with random weights in place of DINOv2, and the preset that needs no other."""
    torch.manual_seed(0)
    weights = as_arrays(timm.create_model("test_vit", num_classes=0).state_dict())

    def tiny(name, patch_share=1.0):
        settings = MotionSettings("test_vit", pixels=64 * 64, side_multiple=16, patch_share=patch_share)
        return pretrained.motion_backbone(name, settings, weights)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pretrained, "dinov2", tiny)
        for module in ("recognizer", "discover.next_command"):  # test_best_preset.py tests the real default
            patch.setattr(f"mpu_action.{module}.DEFAULT_PRESET", "quality")
        yield


@pytest.fixture
def real_backbone(monkeypatch):
    monkeypatch.setattr(pretrained, "dinov2", REAL_DINOV2)


@pytest.fixture(scope="package", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Hugging Face's cache follows this variable too, and must stay where it is.
        import huggingface_hub.constants  # noqa: F401

        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="package")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    write_synthetic_dataset(folder, train=6, calibration=1, test=2)
    return folder


@pytest.fixture(scope="package")
def sorted_clips(prepared, tmp_path_factory):
    """The training clips, with a sub-folder for each direction of motion."""
    folder = tmp_path_factory.mktemp("sorted")
    for label in KNOWN:
        (folder / label).mkdir()
        for clip in (prepared / "videos" / label).glob("train_*"):
            shutil.copy(clip, folder / label)
    return folder


@pytest.fixture
def own_clips(sorted_clips, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(sorted_clips, tmp_path / "my clips")


@pytest.fixture(scope="package")
def new_clips(prepared):
    return sorted(prepared.glob("videos/*/known_*"))


@pytest.fixture(scope="package")
def fitted(sorted_clips, tiny_backbone, own_cache):
    return Recognizer.fit(sorted_clips, quiet=True)


@pytest.fixture(scope="package")
def saved(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    fitted.save(folder)
    return folder


@pytest.fixture
def command(capsys):
    """Runs `mpu-action`, and returns its exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
