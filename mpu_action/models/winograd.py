"""A 3×3 convolution with 49 products for each 5×5 tile in place of 225 (Lavin and Gray, CVPR 2016).

cuDNN has such kernels, and torch's CPU back end has none. The rounding error is about 3e-6 of the output.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

_TILE, _SPAN = 5, 7  # of a tile's outputs and of its inputs
_POINTS = (0, 1, -1, 0.5, -0.5, 2)  # and infinity
_KERNEL_VALUES_AT_ONCE = 1 << 16  # so that transformed kernels stay in the cache


def winograd_pays(inputs: Tensor, weight: Tensor) -> bool:
    """The transforms need many channels and tiles to share their cost, and tiles that are mostly full."""
    frames, _, height, width = inputs.shape
    tiles = math.ceil(height / _TILE) * math.ceil(width / _TILE)
    return min(weight.shape[:2]) >= 128 and frames * tiles >= 32 and tiles * _SPAN**2 <= 3 * height * width


def winograd_convolution(inputs: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(inputs, weight, padding=1)` for float32 on the CPU, in the channels_last layout."""
    frames, channels, height, width = inputs.shape
    (into_rows, from_rows), (into_columns, from_columns) = _axis_transforms(height), _axis_transforms(width)
    down, across = len(into_rows) // _SPAN, len(into_columns) // _SPAN

    tiles = _each_times(into_rows, inputs.permute(0, 2, 3, 1).flatten(2))
    tiles = _each_times(into_columns, tiles.view(-1, width, channels))
    tiles = tiles.view(frames, _SPAN, down, _SPAN, across, channels).permute(1, 3, 0, 2, 4, 5)
    products = _Products.apply(tiles.reshape(_SPAN**2, -1, channels), weight)
    products = products.view(_SPAN, _SPAN, frames, down, across, -1).permute(2, 0, 3, 1, 4, 5)
    outputs = _each_times(from_columns, products.reshape(-1, len(into_columns), len(weight)))
    outputs = _each_times(from_rows, outputs.view(frames, len(into_rows), -1))
    return outputs.view(frames, height, width, -1).permute(0, 3, 1, 2)


class _Products(torch.autograd.Function):
    """Transformed tiles (49, T, C) times the transformed kernels, which are too large to keep: (49, T, K)."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, weight)
        return torch.cat(
            [tiles @ kernels.permute(1, 2, 0) for _, kernels in _transformed_kernels(weight)], dim=2
        )

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        tiles, weight = ctx.saved_tensors
        of_tiles = tiles.new_zeros(tiles.shape)
        of_weight = weight.new_empty(len(weight), 9, weight.shape[1])
        for part, kernels in _transformed_kernels(weight):
            gradient = gradients[0][:, :, part]
            of_tiles.baddbmm_(gradient, kernels.transpose(0, 1))
            of_kernels = torch.bmm(gradient.mT, tiles, out=kernels.view(_SPAN**2, len(kernels), -1))
            _each_times(_kernel_transform().T, of_kernels.transpose(0, 1), out=of_weight[part])
        return of_tiles, of_weight.unflatten(1, (3, 3)).permute(0, 3, 1, 2)


def _transformed_kernels(weight: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """A few output channels at a time, as (K, 49, C), each in the memory of the last."""
    channels = weight.shape[1]
    step = min(len(weight), math.ceil(_KERNEL_VALUES_AT_ONCE / channels))
    scratch = weight.new_empty(step, _SPAN**2, channels)
    for start in range(0, len(weight), step):
        part = slice(start, start + step)
        kernels = weight[part].permute(0, 2, 3, 1).flatten(1, 2)
        yield part, _each_times(_kernel_transform(), kernels, out=scratch[: len(kernels)])


def _each_times(matrix: Tensor, batch: Tensor, out: Tensor | None = None) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch, out=out)  # `matmul` would copy the batch


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


@cache
def _kernel_transform() -> Tensor:
    return torch.tensor(np.kron(_powers(3), _powers(3)), dtype=torch.float32)


@cache
def _axis_transforms(length: int) -> tuple[Tensor, Tensor]:
    """Into all tiles along one axis, zero padding included, (7 × tiles, length); and the way back."""
    count = math.ceil(length / _TILE)
    into, back = np.zeros((_SPAN, count, count * _TILE + 2)), np.zeros((_SPAN, count, count * _TILE))
    for tile in range(count):
        into[:, tile, tile * _TILE : tile * _TILE + _SPAN] = np.linalg.inv(_powers(_SPAN)).T
        back[:, tile, tile * _TILE : (tile + 1) * _TILE] = _powers(_TILE)
    matrices = into[..., 1 : length + 1].reshape(-1, length), back[..., :length].reshape(-1, length).T
    return torch.tensor(matrices[0], dtype=torch.float32), torch.tensor(matrices[1], dtype=torch.float32)
