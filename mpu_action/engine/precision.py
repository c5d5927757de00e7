"""Mixed precision: on by default on a GPU, and off on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, ApexOptimWrapper, OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS

from mpu_action.engine.config import RunConfig

_PLAIN, _SCALING = "OptimWrapper", "AmpOptimWrapper"


def uses_amp(amp: bool | None) -> bool:
    return torch.cuda.is_available() if amp is None else amp


def set_training_precision(config: RunConfig, amp: bool | None) -> None:
    """Set the optimizer wrapper for `amp`. With None, a config that names a custom wrapper keeps it."""
    wrapper = config.get("optim_wrapper") or {}
    given, on_gpu = wrapper.get("type", _PLAIN), torch.cuda.is_available()
    if amp is None and (given not in (_PLAIN, _SCALING) or "optimizer" not in wrapper):
        return
    if uses_amp(amp):
        wrapper["type"] = _SCALING if on_gpu else _BFloat16OptimWrapper.__name__
    elif given == _SCALING:
        wrapper["type"] = _PLAIN
    if given == _SCALING != wrapper["type"]:
        for key in ("loss_scale", "dtype", "use_fsdp"):
            wrapper.pop(key, None)


def describe_training(runner: Any) -> str:
    """A sentence on the device, precision and batch that a built runner really has."""
    device, wrapper = next(runner.model.parameters()).device, runner.optim_wrapper
    if device.type == "cpu":
        where = f"the CPU ({torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)})"
    else:
        where = f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    if isinstance(wrapper, AmpOptimWrapper):
        precision = f"mixed precision ({str(wrapper.cast_dtype or 'float16').removeprefix('torch.')})"
    elif isinstance(wrapper, _BFloat16OptimWrapper) and device.type == "cpu":
        precision = "mixed precision (bfloat16)"
    else:
        precision = "Apex's precision" if isinstance(wrapper, ApexOptimWrapper) else "float32"
    sentence = f"Training on {where} in {precision}"
    if size := runner.train_dataloader.batch_size:
        sentence += f", with batches of {size * runner.world_size}"
    if runner.world_size > 1:
        sentence += f", shared among {runner.world_size} processes"
    return f"{sentence}."


@OPTIM_WRAPPERS.register_module()
class _BFloat16OptimWrapper(OptimWrapper):
    """Mixed precision on a CPU, which MMEngine refuses. bfloat16's range makes loss scaling needless."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield
