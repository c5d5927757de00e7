"""What is chosen for a GPU. tests/test_gpu.py runs those choices where there is one."""

import pytest
import torch

from mpu_action.cli.main import build_parser
from mpu_action.engine.config import RunConfig
from mpu_action.engine.precision import set_training_precision
from mpu_action.engine.runner import QuietRunner

SCALING = {"type": "AmpOptimWrapper", "loss_scale": 512.0}


@pytest.mark.parametrize(
    ("gpu", "flags", "given", "expected"),
    [
        (True, [], {}, {"type": "AmpOptimWrapper"}),
        (True, ["--no-amp"], {}, {}),
        (True, [], SCALING, SCALING),
        (True, ["--no-amp"], SCALING, {"type": "OptimWrapper"}),
        (True, [], {"type": "ApexOptimWrapper"}, {"type": "ApexOptimWrapper"}),
        (False, [], {}, {}),
        (False, [], SCALING, {"type": "OptimWrapper"}),
        (False, ["--amp"], SCALING, {"type": "_BFloat16OptimWrapper"}),
    ],
)
def test_mixed_precision_is_the_default_on_a_gpu_alone(monkeypatch, gpu, flags, given, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    config = RunConfig({"optim_wrapper": {"optimizer": {}, **given}})
    set_training_precision(config, build_parser().parse_args(["train", "any", *flags]).amp)
    assert config.optim_wrapper == {"optimizer": {}, **expected}


@pytest.mark.parametrize(
    ("gpu", "given", "pinned"), [(True, {}, True), (True, {"pin_memory": False}, False), (False, {}, False)]
)
def test_memory_is_pinned_for_a_gpu_unless_the_config_says_no(monkeypatch, gpu, given, pinned):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    assert QuietRunner.build_dataloader({"dataset": range(2), "sampler": None, **given}).pin_memory is pinned
