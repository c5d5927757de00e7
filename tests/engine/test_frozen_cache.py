"""X-CLIP and the late-shifting TSM, and the cache of their frozen layers."""

import numpy as np
import pytest
import torch
from tiny_video_models import save_tiny_model

from mpu_action.cli.main import main  # isort: skip
from mpu_action import Recognizer
from mpu_action.engine.checkpoints import read_checkpoint
from mpu_action.engine.weights import load_for_fine_tuning
from mpu_action.evaluation.score_file import load_scores
from mpu_action.model.from_training import read_weights
from mpu_action.models.temporal_shift import ResNetTSMLate, TemporalShift
from mpu_action.models.xclip import XCLIP

SIZES = dict(hidden_size=24, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, image_size=32)
SIZES |= dict(mit_hidden_size=24, mit_intermediate_size=32, mit_num_attention_heads=2, patch_size=16)
CONFIG = """
_base_ = ["xclip_mini_{method}"]
load_from = "hf:{pretrained}"
model = dict(backbone=dict({sizes}, frozen_stages=1), cls_head=dict(in_channels=24))
train_cfg = dict(max_epochs=2)
_end = [dict(type="FormatShape", input_format="NCTHW"), dict(type="PackActionInputs")]
_frames = [dict(type="OpenVideo"), dict(type="UniformSample", clip_len=8, test_mode=True)]
_frames += [dict(type="DecodeFrames", short_side=40)]
train_dataloader = dict(batch_size=4, dataset=dict(pipeline=[*_frames, dict({crop}), *_end]))
val_dataloader = dict(dataset=dict(pipeline=[*_frames, dict(type="CenterCrop", crop_size=32), *_end]))
test_dataloader = val_dataloader
"""


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xclip")
    return folder, save_tiny_model("xclip", folder)[0]


@pytest.fixture
def run(command, pretrained, tmp_path, monkeypatch):
    """Runs a command on the tiny X-CLIP, and returns how many views went through its frozen layers."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    views, forward = [], XCLIP.forward_frozen
    monkeypatch.setattr(XCLIP, "forward_frozen", lambda self, x: views.append(len(x)) or forward(self, x))

    def step(name, work, *more, method="uce", crop='type="CenterCrop", crop_size=32', **data):
        config = tmp_path / f"{method}.py"
        config.write_text(CONFIG.format(method=method, pretrained=pretrained[0], sizes=SIZES, crop=crop))
        views.clear()
        assert main(command(name, tmp_path / work, *more, config=config, **data)) == 0
        return sum(views)

    return step


def entries(tmp_path):
    return sorted((tmp_path / "cache").rglob("*.npz"))


@pytest.mark.parametrize("frozen_stages", [-1, 0, 1])
def test_xclip_s_mean_is_the_video_embedding_of_transformers(pretrained, frozen_stages):
    folder, original = pretrained
    model = torch.nn.ModuleDict({"backbone": XCLIP(frozen_stages, **SIZES)}).eval()
    load_for_fine_tuning(model, "hub", None, read_weights(f"hf:{folder}"))
    pixels = torch.randn(2, 3, 8, 32, 32)
    expected = original.get_video_features(pixels.transpose(1, 2)).pooler_output
    for inputs in (pixels, model.backbone.forward_frozen(pixels)):
        torch.testing.assert_close(model.backbone(inputs).mean((2, 3, 4)), expected, atol=1e-5, rtol=1e-4)
    assert model.backbone.vision_model.embeddings.class_embedding.requires_grad == (frozen_stages < 0)


def test_xclip_takes_no_text_from_a_stored_config():
    with pytest.raises(ValueError, match="attn_implementation"):
        XCLIP(**SIZES, attn_implementation="someone/kernel")


def test_the_late_tsm_shifts_only_in_the_stages_that_train():
    model = ResNetTSMLate(18, num_segments=4, frozen_stages=2, pretrained2d=False)
    shifted = {name[:6] for name, module in model.named_modules() if isinstance(module, TemporalShift)}
    assert shifted == {"layer3", "layer4"}


@pytest.mark.parametrize("kind", ["xclip", "tsm"])
def test_shuffling_frames_before_or_after_the_frozen_layers_is_the_same(kind):
    if kind == "xclip":
        model, pixels, time = XCLIP(1, **SIZES), torch.randn(1, 3, 8, 32, 32), 2
    else:
        model = ResNetTSMLate(18, num_segments=8, frozen_stages=1, pretrained2d=False)
        pixels, time = torch.randn(8, 3, 32, 32), 0
    model.eval()
    order = torch.randperm(8)
    before, after = pixels.index_select(time, order), model.forward_frozen(pixels).index_select(time, order)
    torch.testing.assert_close(model(before), model(after), atol=1e-4, rtol=1e-3)
    assert not torch.allclose(model(before), model(pixels).index_select(time, order), atol=1e-4)


def test_a_cached_run_gives_the_results_of_a_plain_one_and_serves_the_next(run, clips, tmp_path):
    plain = ("--cfg-options", "frozen_cache=None")
    for name in ("train", "test"):
        run(name, "plain", *plain)
    assert not entries(tmp_path)
    run("train", "cached")
    run("test", "cached", "--save-model", tmp_path / "model")
    expected, found = (load_scores(tmp_path / each / "scores.npz") for each in ("plain", "cached"))
    assert len(entries(tmp_path)) == sum(len(each.ids) for each in found.sets)
    np.testing.assert_allclose(found.known.outputs["logits"], expected.known.outputs["logits"], atol=5e-3)

    # Only the dry run before each command reads pixels.
    assert [run(name, "other", "--seed", 1, method="dear") for name in ("train", "test")] == [1, 1]
    (answer,) = Recognizer.load(tmp_path / "model").predict(f"{found.known.root}/{found.known.ids[0]}")
    alpha = np.exp(found.evidence.log_alpha(found.known.outputs["logits"][0]))
    assert answer.uncertainty == pytest.approx(-np.log1p(len(alpha) * alpha.max() - alpha.sum()), abs=5e-3)


def test_random_views_are_the_same_whichever_run_draws_them(run, tmp_path):
    random = dict(crop='type="RandomCrop", size=32')
    options = ("--cfg-options", "frozen_cache.views=2", "val_dataloader=None")
    run("train", "first", *options, **random)
    drawn = {path: np.load(path)["activations"] for path in entries(tmp_path)}
    first, second = list(drawn)[:2]
    assert first.stem[:-2] == second.stem[:-2] and not np.array_equal(drawn[first], drawn[second])
    first.unlink()
    second.write_bytes(second.read_bytes()[:100])
    assert run("train", "second", *options, **random) == 2 + 1
    weights = [read_checkpoint(tmp_path / each / "epoch_2.pth").weights for each in ("first", "second")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_other_frozen_weights_another_pipeline_and_a_changed_clip_are_computed_anew(run, own_clips, tmp_path):
    options = ("--cfg-options", "val_dataloader=None")
    count = run("train", "first", *options, data=own_clips)
    assert run("train", "random weights", *options, "load_from=None", data=own_clips) == count
    assert run("train", "cropped", *options, crop='type="RandomCrop", size=32', data=own_clips) == count
    clip = own_clips / "videos" / (own_clips / "train.txt").read_text().split()[0]
    clip.write_bytes((own_clips / "videos" / (own_clips / "known.txt").read_text().split()[0]).read_bytes())
    assert run("train", "changed", *options, data=own_clips) == 1 + 1


def test_an_unreadable_clip_is_skipped_as_without_the_cache(run, own_clips, tmp_path):
    run("train", "run", "--cfg-options", "val_dataloader=None", data=own_clips)
    name = (own_clips / "known.txt").read_text().split()[0]
    (own_clips / "videos" / name).write_bytes(b"not a video")
    run("test", "run", "--skip-unreadable", data=own_clips)
    assert list(load_scores(tmp_path / "run/scores.npz").known.skipped) == [name]


@pytest.mark.parametrize(("option", "cause"), [("views=1", "no frozen layers"), ("views=0", "1 or more")])
def test_a_cache_that_cannot_work_is_refused(command, refused, tmp_path, option, cause):
    assert cause in refused(command("train", tmp_path, "--cfg-options", f"frozen_cache.{option}"))


def test_tsm_mini_still_tests_a_checkpoint_that_shifts_in_every_stage(command, tmp_path):
    quick = ["--cfg-options", "load_from=None", "train_cfg.max_epochs=1", "val_dataloader=None"]
    quick += [f"{each}_dataloader.dataset.pipeline.2.short_side=32" for each in ("train", "test")]
    quick += ["train_dataloader.dataset.pipeline.4.scale=(32,32)"]
    quick += ["test_dataloader.dataset.pipeline.3.crop_size=32"]
    released = ["model.backbone.type=ResNetTSM", "model.backbone.frozen_stages=2", "frozen_cache=None"]
    assert main(command("train", tmp_path, *quick, *released, config="tsm_mini_uce")) == 0
    logits = []
    for options in (released, []):
        assert main(command("test", tmp_path, *quick, *options, config="tsm_mini_uce")) == 0
        logits.append(load_scores(tmp_path / "scores.npz").known.outputs["logits"])
    np.testing.assert_array_equal(*logits)
