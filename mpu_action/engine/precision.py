"""Mixed precision: on by default on a GPU, and off on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.optim import OptimWrapper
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


@OPTIM_WRAPPERS.register_module()
class _BFloat16OptimWrapper(OptimWrapper):
    """Mixed precision on a CPU, which MMEngine refuses. bfloat16's range makes loss scaling needless."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield
