"""Rewrites of a trained model that leave its outputs as they are, to rounding."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmaction.models.backbones import ResNet3d, ResNetTSM
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.models.temporal_shift import convolution_of, use_quick_shift
from mpu_action.speed import fold_batch_norm, use_channels_last


def ready_for_inference(model: Any) -> None:
    """For a recognizer that will not be trained or saved again."""
    simplify(model)
    use_quick_shift(model)
    backbone = getattr(model, "backbone", None)
    if (rows := _rows_of_a_view(backbone)) and next(model.parameters()).device.type == "cpu":
        use_channels_last(backbone)  # type: ignore[arg-type]
        backbone.forward = partial(_each_distinct_view, backbone.forward, rows)  # type: ignore[union-attr]


def simplify(model: Any) -> None:
    """Takes out the arithmetic that a prediction does not need."""
    for module in reversed(list(model.eval().modules())):  # parts before their wholes
        if isinstance(module, ConvModule) and module.with_norm and module.order[:2] == ("conv", "norm"):
            if not module.with_spectral_norm:
                fold_batch_norm(convolution_of(module), module, module.norm_name)
        elif type(module) is ResNet3d:
            _skip_discarded_steps(module)
            if (first := module.conv1.conv).kernel_size[0] > 1 and first.dilation[0] == first.groups == 1:
                module.conv1.conv = _FramesAsChannels(first)


class _FramesAsChannels(nn.Module):
    """The same 3-D convolution, with its steps in time side by side. Three channels fill no vector unit."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.span = original.kernel_size[0]
        self.stride = original.stride[0]
        self.padding = original.padding[0]
        self.flat: Any = copy.deepcopy(original)
        self.flat.weight = nn.Parameter(original.weight.transpose(1, 2).flatten(1, 2)[:, :, None], False)
        self.flat.stride, self.flat.padding = (1, *original.stride[1:]), (0, *original.padding[1:])

    def forward(self, frames: Tensor) -> Tensor:
        frames = functional.pad(frames, (0, 0, 0, 0, self.padding, self.padding))
        starts = frames.shape[2] - self.span + 1
        return self.flat(torch.cat([frames[:, :, k : k + starts : self.stride] for k in range(self.span)], 1))


def _skip_discarded_steps(backbone: Any) -> None:
    """I3D's first pooling strides over time without pooling it, so it drops steps that cost a seventh."""
    first, pool = backbone.conv1.conv, backbone.maxpool
    if backbone.with_pool1 and pool.kernel_size[0] == 1:
        first.stride = (first.stride[0] * pool.stride[0], *first.stride[1:])
        pool.stride = (1, *pool.stride[1:])


def _rows_of_a_view(backbone: Any) -> int | None:
    """For the backbones that are known to keep views apart and to give one tensor."""
    if len(getattr(backbone, "out_indices", ())) != 1:
        return None
    if isinstance(backbone, ResNetTSM):
        return backbone.num_segments
    return 1 if type(backbone) is ResNet3d else None


def _each_distinct_view(forward: Callable[[Tensor], Tensor], rows: int, inputs: Tensor) -> Tensor:
    """One view's activations stay in the cache, and a short video's views are often the same frames."""
    outputs: list[Tensor] = []
    views = inputs.split(rows)
    for number, view in enumerate(views):
        outputs.append(outputs[-1] if number and view.equal(views[number - 1]) else forward(view))
    return torch.cat(outputs)
