"""The named parts of a backbone's vector, which the head scales and limits apart."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Part:
    name: str
    width: int
    # Its total over the training clips once it is scaled, and so its weight. With 0 the head ignores the
    # part, and scorers get it unscaled.
    variance: float = 1.0
    ordered: bool = False  # it tells a clip from its reverse; cross-validation chooses how much that counts


def columns_of(parts: Sequence[Part]) -> dict[str, slice]:
    """Where each part lies in the vector, by its name."""
    ends = itertools.accumulate(part.width for part in parts)
    return {part.name: slice(end - part.width, end) for part, end in zip(parts, ends, strict=True)}


def clip_norms(points: Any, parts: Sequence[Part], xp: Any = np) -> Any:
    """Standardised vectors (N, D), with no part longer than is usual in the training clips.

    A linear head grows surer the further out a point lies, which is just where unknown clips are.
    `xp` is `numpy` or `torch`.
    """
    clipped = []
    for part, columns in zip(parts, columns_of(parts).values(), strict=True):
        excess = (points[:, columns] ** 2).sum(1)[:, None] / (part.variance or 1)
        clipped.append(points[:, columns] * (bool(part.variance) / excess.clip(1) ** 0.5))
    return xp.concatenate(clipped, 1)


def distance_term(start: int, stop: int) -> dict[str, Any]:
    """Fusion's usual term beside MPU: the Mahalanobis distance on these columns, as good as unnormalised."""
    return {"scorer": "mahalanobis", "weight": 0.5, "columns": [start, stop], "constant_coordinate": 30.0}


def constant_like(constant: np.ndarray, values: Any, xp: Any) -> Any:
    """A NumPy constant, ready for arithmetic with `values`, which may be a torch tensor."""
    return constant if xp is np else xp.from_numpy(constant).to(values)
