import numpy as np
import pytest
import timm
import torch

from mpu_action import Recognizer
from mpu_action.backbones.motion import pretrained
from mpu_action.backbones.motion.inputs import MotionSettings
from mpu_action.backbones.motion.network import MovingPartsNetwork
from mpu_action.video.clips import Frames
from mpu_action.video.reader import VideoReader


@pytest.mark.parametrize("name", ["test_vit", "test_vit2", "test_resnet", "test_mambaout", "mixer_s32_224"])
def test_each_kind_of_timm_model_gives_a_vector(name, monkeypatch, rng):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **more: create(name, **more))
    backbone = pretrained.from_timm(name)
    backbone.start()
    vector = backbone.embed(Frames(rng.integers(256, size=(4, 30, 50, 3), dtype=np.uint8), 25))["features"]
    widths = {part.name: part.width for part in backbone.parts(len(vector))}
    assert widths["look"] == widths["scene"] == backbone.build_network().timm.num_features
    assert vector.shape == (sum(widths.values()),) and np.isfinite(vector).all()


def test_pooling_takes_timms_own_token_of_the_patch_that_moves():
    network = MovingPartsNetwork(MotionSettings("test_vit", mean=(0, 0, 0), std=(1, 1, 1))).eval()
    pictures, speed = torch.randint(256, (1, 32, 48, 3), dtype=torch.uint8), torch.zeros(1, 2, 3)
    speed[0, 1, 1] = 1e4
    with torch.no_grad():
        tokens = network.timm.forward_features(pictures.permute(0, 3, 1, 2) / 255)
        pooled = network.pool(pictures, speed)
    torch.testing.assert_close(pooled["scene"], tokens[:, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(pooled["moving"], tokens[:, 1 + 4], atol=1e-3, rtol=0)


@pytest.mark.full
def test_dinov2_tells_real_clips_from_their_reverses(real_backbone, shared_data):
    """People sitting down, and the same clips backwards. No head scores a clip that it saw."""
    videos, labels, groups = [], [], []
    for path in sorted((shared_data / "video/hmdb51/sit").iterdir())[:10]:
        with VideoReader(path) as reader:
            frames = reader.read(range(reader.frame_count))
        videos += [frames, frames[::-1]]
        labels += ["sit down", "stand up"]
        groups += [path.name] * 2
    recognizer = Recognizer.fit(videos, labels, groups=groups, preset="fast", fps=30, quiet=True)
    assert recognizer.estimate["accuracy"] >= 0.9
