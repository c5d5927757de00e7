"""Additions to MMAction2's TSM: backbones that train in minutes, and a faster temporal shift."""

from typing import Any

import torch
from mmaction.models.backbones.resnet_tsm import ResNetTSM, TemporalShift
from mmaction.registry import MODELS
from torch import Tensor, nn

from mpu_action.models.frozen_layers import FrozenLayers
from mpu_action.progress import LOGGER


@MODELS.register_module()
class ResNetTSMShallow(ResNetTSM):
    """`ResNetTSM` accepts `num_stages` under 4, and then fails on the stages that it did not build."""

    def make_temporal_shift(self) -> None:
        for stage in range(self.num_stages + 1, 5):
            self.add_module(f"layer{stage}", nn.Sequential())
        super().make_temporal_shift()


@MODELS.register_module()
class ResNetTSMLate(FrozenLayers, ResNetTSM):
    """Shifts only in the stages that train, since frozen ImageNet weights cannot adapt to a shift."""

    @staticmethod
    def complete_config(config: Any, start: Any) -> None:
        """Give a checkpoint that shifts in every stage the backbone that it was trained with."""
        trained = {} if start is None else start.record.get("config", {}).get("model", {}).get("backbone", {})
        if trained.get("type") == "ResNetTSM":
            config.model.backbone.update(type="ResNetTSM", frozen_stages=trained.get("frozen_stages", -1))
            config.frozen_cache = None
            LOGGER.warning(
                f"{start.source} shifts in every stage, so this run does too, with no frozen_cache."
            )

    def make_temporal_shift(self) -> None:
        frozen = {name: getattr(self, name) for name in self._frozen_names()}
        for name in frozen:
            self.add_module(name, nn.Sequential())
        super().make_temporal_shift()
        for name, stage in frozen.items():
            self.add_module(name, stage)

    def frozen_modules(self) -> list[nn.Module]:
        return [] if self.frozen_stages < 0 else self._early()

    def forward_frozen(self, pixels: Tensor) -> Tensor:
        return nn.Sequential(*self._early())(pixels)

    def forward_trained(self, activations: Tensor) -> Tensor:
        for name in self.res_layers[len(self._frozen_names()) :]:
            activations = getattr(self, name)(activations)
        return activations

    def _early(self) -> list[nn.Module]:
        return [self.conv1, self.maxpool, *(getattr(self, name) for name in self._frozen_names())]

    def _frozen_names(self) -> list[str]:
        return self.res_layers[: max(self.frozen_stages, 0)]


def use_quick_shift(model: nn.Module) -> None:
    """Shift with one copy. MMAction2's shift takes several, and loses the channels_last layout on the way.

    Values, gradients, module types and state-dict keys stay as they are.
    """
    for module in model.modules():
        if type(module) is TemporalShift:  # a sub-class may shift in its own way
            module.shift = _quick_shift  # type: ignore[assignment]


def convolution_of(unit: Any) -> Any:
    """Of a `ConvModule`, where TSM may have wrapped it in a shift."""
    return unit.conv.net if type(unit.conv) is TemporalShift else unit.conv


def _quick_shift(frames: Tensor, num_segments: int, shift_div: int = 3) -> Tensor:
    if torch.jit.is_tracing() or torch.compiler.is_compiling():  # a graph would hold slow scatters
        return TemporalShift.shift(frames, num_segments, shift_div)
    fold = frames.shape[1] // shift_div
    return _Shift.apply(frames, num_segments, slice(0, fold), slice(fold, 2 * fold))


class _Shift(torch.autograd.Function):
    """Two ranges of channels come from the next and from the previous frame of the same view."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, segments: int, from_next: slice, from_previous: slice) -> Tensor:
        ctx.reverse = segments, from_previous, from_next
        shifted = torch.empty_like(frames)
        source, target = frames.unflatten(0, (-1, segments)), shifted.unflatten(0, (-1, segments))
        unmoved = slice(max(from_next.stop, from_previous.stop), None)
        target[:, :, unmoved] = source[:, :, unmoved]
        target[:, :-1, from_next] = source[:, 1:, from_next]
        target[:, -1, from_next] = 0
        target[:, 1:, from_previous] = source[:, :-1, from_previous]
        target[:, 0, from_previous] = 0
        return shifted

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return _Shift.apply(gradients[0], *ctx.reverse), None, None, None
