"""Reading whatever a backbone returns: a map, a tuple of maps, tokens or a vector."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeAlias

import torch
from torch import Tensor

from mpu_action.errors import InputError
from mpu_action.evidential.evidence import at_least_float32

# Each tensor has a row for each view, or under a `Recognizer2D` for each frame.
Feats: TypeAlias = Tensor | Sequence[Tensor]


def as_maps(feats: Feats, frames: int) -> list[Tensor]:
    """Each of a backbone's outputs as (views, C, T, H, W), where `frames` rows make one view."""
    if not isinstance(feats, Tensor):
        return [each for part in feats for each in as_maps(part, frames)]
    if feats.ndim == 5:
        return [feats]
    if feats.ndim == 3:  # tokens (rows, L, C)
        feats = feats.transpose(1, 2)
    planes = feats[(..., *[None] * (4 - feats.ndim))]
    return [planes.unflatten(0, (-1, frames)).transpose(1, 2)]


def pooled_steps(maps: Sequence[Tensor], channels: int, keep_steps: bool) -> Tensor:
    """The mean over space, and unless `keep_steps` over time, as (views, steps, `channels`) in float32.

    Maps are joined from the last one backwards until they have `channels`. That is the last stage of a
    backbone that gives several, and SlowFast's two pathways in the order of its own head.
    """
    widths = list(accumulate(each.shape[1] for each in reversed(maps)))
    if channels not in widths:
        raise InputError(
            f"the head's in_channels is {channels}, but the backbone gives {' or '.join(map(str, widths))}"
        )
    used = [at_least_float32(each) for each in reversed(maps[-1 - widths.index(channels) :])]
    means = [each.mean((3, 4)).mT if keep_steps else each.mean((2, 3, 4))[:, None] for each in used]
    return torch.cat(means, dim=-1)
