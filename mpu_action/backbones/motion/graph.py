"""The motion backbone's network in operations that ONNX has, for pictures of any shape."""

from fractions import Fraction

import torch
from torch import Tensor
from torch.nn import functional

from mpu_action.arrays import Arrays
from mpu_action.backbones.motion.inputs import MotionSettings
from mpu_action.backbones.motion.moments import size_with_area
from mpu_action.backbones.motion.network import MovingPartsNetwork
from mpu_action.backbones.torch_session import ready_to_predict

_ANY_LENGTH = 1000  # pictures are squeezed to a far smaller ratio of sides


class AnyShapeNetwork(MovingPartsNetwork):
    """ONNX has no adaptive pooling, stable sort or smooth scaling, but each is simple with matrices."""

    prefix_tokens: Tensor
    positions: Tensor
    scalers: Tensor

    @torch.no_grad()
    def __init__(self, settings: MotionSettings, weights: Arrays) -> None:
        super().__init__(settings)
        ready_to_predict(self, weights, "cpu")
        if self.is_transformer:
            side, prefix = self.timm.patch_embed.grid_size[0], self.timm.num_prefix_tokens
            tokens = self.timm._pos_embed(torch.zeros(1, side, side, self.timm.num_features))
            self.register_buffer("prefix_tokens", tokens[:, :prefix].clone())
            self.register_buffer("positions", tokens[0, prefix:].reshape(side, -1).clone())
            longest = max(size_with_area(1, _ANY_LENGTH, settings.pixels, settings.side_multiple))
            self.most_patches = longest // self.timm.patch_embed.patch_size[0]
            self.register_buffer("scalers", _bicubic_scalers(side, self.most_patches))

    def _positioned(self, grid: Tensor) -> Tensor:
        _, rows, columns, channels = grid.shape
        down, across = (self.scalers[torch.arange(n) + n * self.most_patches] for n in (rows, columns))
        positions = across @ (down @ self.positions).unflatten(1, (-1, channels))
        return torch.cat([self.prefix_tokens.expand(len(grid), -1, -1), (grid + positions).flatten(1, 2)], 1)

    @staticmethod
    def _pooled(maps: Tensor, rows: int, columns: int) -> Tensor:
        return _averager(maps.shape[1], rows) @ maps @ _averager(maps.shape[2], columns).T

    def _fastest(self, speed: Tensor) -> Tensor:
        count, share = speed.shape[1], Fraction(self.patch_share).limit_denominator(1000)
        places, mine, other = torch.arange(count), speed[:, :, None], speed[:, None]
        ahead = (other > mine) | ((other == mine) & (places < places[:, None]))
        kept = (count * share.numerator + share.denominator - 1) // share.denominator
        return ahead.float().sum(2).topk(kept, dim=1, largest=False).indices


def _averager(length: int, bins: int) -> Tensor:
    """The matrix (bins, length) of adaptive average pooling along one axis."""
    places, starts = torch.arange(length), torch.arange(bins)[:, None] * length
    inside = (((places + 1) * bins > starts) & (places * bins < starts + length)).float()
    return inside / inside.sum(1, keepdim=True)


def _bicubic_scalers(length: int, most: int) -> Tensor:
    """For each n, from row n·most on, the n rows that scale `length` positions to n as timm does."""
    table, identity = torch.zeros(most + 1, most, length), torch.eye(length)[None, None]
    for n in range(1, most + 1):
        table[n, :n] = functional.interpolate(identity, (n, length), mode="bicubic", antialias=True)[0, 0]
    return table.flatten(0, 1)
