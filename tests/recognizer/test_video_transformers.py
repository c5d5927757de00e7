import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from tiny_video_models import MODELS, save_tiny_model

from mpu_action import Recognizer
from mpu_action.backbones.catalogue import backbone_named
from mpu_action.backbones.presets import XCLIP
from mpu_action.backbones.video_transformer.network import _NoRandomWeights
from mpu_action.errors import InputError
from mpu_action.video.clips import Frames, spread_evenly
from mpu_action.video.reader import VideoReader

THEIR_VECTOR = {
    "xclip": lambda model, pixels: model.get_video_features(pixels).pooler_output,
    "videomae": lambda model, pixels: model.videomae(pixels).last_hidden_state.mean(1),
    "timesformer": lambda model, pixels: model.timesformer(pixels).last_hidden_state[:, 0],
    "vivit": lambda model, pixels: model.vivit(pixels).last_hidden_state[:, 0],
    "vjepa2": lambda model, pixels: model.get_vision_features(pixels).mean(1),
}


def embedded(name, frames):
    backbone = backbone_named(str(name))
    backbone.start()
    return backbone.embed(Frames(frames, 25))["features"]


@pytest.mark.parametrize("model_type", MODELS)
@torch.no_grad()
def test_each_model_gives_what_transformers_gives_with_its_own_processor(model_type, tmp_path, rng):
    model, processor = save_tiny_model(model_type, tmp_path)
    vision = getattr(model.config, "vision_config", model.config)
    count = vision.frames_per_clip if model_type == "vjepa2" else vision.num_frames
    frames = rng.integers(256, size=(20, 36, 50, 3), dtype=np.uint8)  # of a size that neither side scales
    (pixels,) = processor(frames[spread_evenly(20, count)], return_tensors="pt").values()
    expected = THEIR_VECTOR[model_type](model, pixels)[0]
    np.testing.assert_allclose(embedded(tmp_path, frames), expected, atol=1e-4)
    assert np.isfinite(embedded(tmp_path, frames[:1, :2].repeat(40, 2))).all()


@pytest.mark.full
@pytest.mark.parametrize("model_type", MODELS)
def test_each_model_is_fitted_saved_and_exported(model_type, sorted_clips, new_clips, command, tmp_path):
    save_tiny_model(model_type, tmp_path / "hub")
    assert command("fit", sorted_clips, "--backbone", tmp_path / "hub", "--out", tmp_path / "model")[0] == 0
    (tmp_path / "hub").rename(tmp_path / "gone")
    assert not any("text" in key for key in load_file(tmp_path / "model/backbone.safetensors"))
    status, _, error = command("export", tmp_path / "model")
    assert status == 0, error
    ours, theirs = (
        Recognizer.load(tmp_path / "model", runtime=each).predict(new_clips[0])
        for each in ("openvino", "torch")
    )
    assert ours[0].uncertainty == pytest.approx(theirs[0].uncertainty, rel=0.01, abs=0.02)


def test_a_skipped_draw_leaves_nothing_that_would_be_drawn_again_for_ever():
    with _NoRandomWeights():
        assert not torch.full((4,), 9.0).normal_().any()
        assert not torch.nn.init.trunc_normal_(torch.nn.Parameter(torch.full((4,), 9.0))).isnan().any()


def test_a_config_cannot_name_code_to_fetch(tmp_path):
    save_tiny_model("videomae", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"attn_implementation": "someone/kernel", "auto_map": {"AutoModel": "someone.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = backbone_named(str(tmp_path))
    assert "someone" not in json.dumps(backbone.record())
    backbone.settings.config.update(config)
    assert "someone" not in backbone.build_network().model.config._attn_implementation


def test_folders_that_hold_no_whole_video_model_are_refused(tmp_path):
    save_tiny_model("timesformer", tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {key: weights[key] for key in weights if "cls_token" not in key}, tmp_path / "model.safetensors"
    )
    with pytest.raises(InputError, match=r"its weights lack .*cls_token"):
        backbone_named(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(InputError, match="cannot load this model"):
        backbone_named(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="its model type is 'bert'"):
        backbone_named(str(tmp_path))


@pytest.mark.full
@torch.no_grad()
def test_the_real_xclip_embeds_a_clip_as_transformers_does_and_names_it(shared_data):
    from transformers import XCLIPModel, XCLIPProcessor

    with VideoReader(next((shared_data / "footage/outdoors/Surfing").iterdir())) as reader:
        frames = reader.read(spread_evenly(reader.frame_count, 8))
    pixels = (
        XCLIPProcessor.from_pretrained(XCLIP).image_processor(list(frames), return_tensors="pt").pixel_values
    )
    theirs = THEIR_VECTOR["xclip"](XCLIPModel.from_pretrained(XCLIP, use_kernels=False), pixels)[0].numpy()
    ours = embedded(XCLIP, frames)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.995  # they scale frames with other code
    assert backbone_named(XCLIP).name_scores(ours[None], ["typing", "surfing", "archery"]).argmax() == 1
