"""The shipped configs, through the commands that users run."""

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub

from mpu_action.cli.main import main
from mpu_action.engine.checkpoints import read_checkpoint
from mpu_action.engine.config import load_config, shipped_configs
from mpu_action.engine.test import score_checkpoint
from mpu_action.engine.train import train
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores

from mmaction.registry import MODELS  # isort: skip

METHODS = ("duq", "edl", "iedl", "mcdropout", "natpn", "postn", "red", "redl", "reedl", "uce")
OFFICIAL_SIZES = {"svhn": 26032, "cifar100": 10000, "gtsrb": 12630, "places365": 36500, "food101": 25250}
FULL = [name for name in shipped_configs() if name.startswith("cifar") and "_mini_" not in name]
NARROW = {"data.download": False, "model.backbone.widths": [8, 16, 32], "train_dataloader.batch_size": 32}


@pytest.mark.parametrize(
    "method", [pytest.param(each, marks=() if each == "uce" else pytest.mark.full) for each in METHODS]
)
def test_each_method_learns(shared_data, tmp_path, method):
    options = {**NARROW, "data.root": str(shared_data / "images"), "work_dir": str(tmp_path)}
    options |= {"data.max_train": 1010, "data.max_test": 500, "data.unknown": [], "data.shifts": False}
    options |= {"train_cfg.max_epochs": 5 if method in ("natpn", "postn") else 2}  # flows start slowly
    options |= {"model.cls_head.fine_tune_steps": 50} if method == "natpn" else {}
    config = load_config(f"cifar10_mini_{method}", options)
    evaluation = evaluate(score_checkpoint(config, train(config)))
    assert evaluation.main.figures["accuracy"] > 16  # chance is 10 ± 1.3
    assert len(evaluation.measures) == (0 if method in ("duq", "mcdropout") else 4)


def test_one_command_gives_the_table(shared_data, tmp_path):
    options = {**NARROW, "data.max_train": 100, "data.max_test": 50, "train_cfg.max_epochs": 1}
    command = [
        "suite",
        "cifar10_mini_[du]*",
        "--data",
        str(shared_data / "images"),
        "--work-dir",
        str(tmp_path),
    ]
    assert main([*command, "--cfg-options", *(f"{key}={value}" for key, value in options.items())]) == 0
    table = (tmp_path / "comparison/comparison.md").read_text()
    for label in ("DUQ", "UCE + VoE", "UCE + MI", "UCE + DE", "UCE + MPU", "Δ"):
        assert f"| {label}" in table

    scores = load_scores(tmp_path / "cifar10_mini_uce/seed-0")
    assert {part.name: part.official_size for part in scores.with_role("unknown")} == OFFICIAL_SIZES
    assert len(scores.with_role("shifted")) == 15
    page = (tmp_path / "cifar10_mini_uce/seed-0/report.html").read_text()
    assert page.count('alt="Image ') == page.count('class="card mistake"') > 0
    assert "also in the training list" not in page
    outputs, layer = scores.known.outputs, scores.last_layer
    np.testing.assert_allclose(
        outputs["features"] @ layer["weight"].T + layer["bias"], outputs["logits"], atol=1e-4
    )


@pytest.mark.parametrize("method", ["uce", "duq", "postn"])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, arrays, method):
    arrays("pets_train", 40, ["cat", "dog"])
    options = {"data.root": str(tmp_path), "data.known": "pets", "model.backbone.widths": (4, 4, 4)}
    options |= {"train_cfg.max_epochs": 2, "train_dataloader.batch_size": 16}
    options |= {"default_hooks.checkpoint.max_keep_ckpts": -1}
    for name, resume in (("whole", False), ("resumed", tmp_path / "whole/epoch_1.pth")):
        train(load_config(f"cifar10_mini_{method}", {**options, "work_dir": str(tmp_path / name)}), resume)
    whole, resumed = (
        torch.load(tmp_path / name / "epoch_2.pth")["state_dict"] for name in ("whole", "resumed")
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_natpn_s_flow_is_fine_tuned_once_and_earlier_heads_still_load(tmp_path, arrays):
    for stem in ("pets_train", "pets_test"):
        arrays(stem, 40, ["cat", "dog"])
    options = {
        "data.root": str(tmp_path),
        "data.known": "pets",
        "data.unknown": [],
        "work_dir": str(tmp_path),
    }
    options |= {"model.backbone.widths": (4, 4, 4), "train_dataloader.batch_size": 16}
    options |= {"train_cfg.max_epochs": 2, "model.cls_head.fine_tune_steps": 3}
    shipped, earlier = (load_config("cifar10_mini_natpn", options) for _ in range(2))
    del earlier.model.cls_head.encoder
    earlier.model.cls_head.flow_depth = 8
    tested, last = read_checkpoint(train(earlier)), read_checkpoint(tmp_path / "epoch_2.pth")
    changed = {key for key, value in tested.weights.items() if not torch.equal(value, last.weights[key])}
    assert changed == {f"cls_head.flows.{name}" for name in ("centres", "widths", "strengths")}
    assert read_checkpoint(train(earlier, resume=True)).digest() == tested.digest()
    found, expected = (score_checkpoint(config).known.outputs["log_alpha"] for config in (shipped, earlier))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", FULL)
def test_full_recipes_follow_the_protocol_and_give_gradients(name):
    config = load_config(name)
    assert (config.train_cfg.max_epochs, config.train_dataloader.batch_size) == (200, 64)
    assert config.data.known == config.open_set.run.dataset == name.partition("_")[0]
    assert config.data.known not in config.data.unknown and len(config.data.unknown) == 5
    hub = MessageHub.get_instance(name)
    hub.update_info_dict({"epoch": 5, "dataset_meta": {"class_counts": [4750] * 10}})
    config.model.cls_head.num_classes = 10
    model = MODELS.build(config.model)
    batch = {"inputs": torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8), "labels": torch.arange(4)}
    sum(model(**model.data_preprocessor(batch, True), mode="loss").values()).backward()
    gradient = next(model.parameters()).grad
    assert gradient.isfinite().all() and gradient.abs().max() > 0
