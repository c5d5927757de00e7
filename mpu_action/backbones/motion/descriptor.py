"""From the features of a clip's moments to the one vector that the head reads.

NumPy arrays and torch tensors pass through the same code, so predicting and fine-tuning cannot disagree.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from mpu_action.backbones.motion.flow_grid import CELL_VALUES, GRID
from mpu_action.backbones.parts import Part, constant_like

# Each part's variance over the training clips once it is scaled, chosen by cross-validation.
# Saved models rely on all of this module: a change to it needs a new version of their format.
VARIANCES = {
    "look": 0.2,  # of what moves
    "scene": 0.15,
    "change": 0.55,  # the directions in which that look varies over the clip
    "trend": 0.04,  # its signed slope, which tells an action from its reverse
    "flow": 0.04,
    "flow_spread": 0.03,
    "flow_jumps": 0.02,
    "direction": 0.02,
    "extent": 0.02,
    "drift": 0.02,
}
_BY_CHANNEL = ("look", "scene", "trend")
_ORDERED = ("trend", "direction", "drift")  # the others are the same for a clip and its reverse
_CHANGE_WIDTH = 4096
_TINY = 1e-12


def describe(features: Mapping[str, Any], xp: Any = np) -> dict[str, Any]:
    """One clip's vector for each part of VARIANCES. `xp` is `numpy` or `torch`.

    `features` has `moving` (T, C) and `scene` (T, C) from a network, and `motion` from `motion_features`.
    """
    look, motion = features["moving"], features["motion"].reshape(-1, CELL_VALUES + 4)
    cells, size, drift = motion[:, :CELL_VALUES], motion[:, CELL_VALUES:-2], motion[:, -2:]
    amount = cells.sum(1).mean(0)[None] + 1e-3
    sided = (cells / amount) ** 0.5
    flow = (_either_way(cells, xp) / amount) ** 0.5
    drifts = xp.concatenate([drift.mean(0), _spread(drift), _slope(drift, xp)])
    return {
        "look": look.mean(0),
        "scene": features["scene"].mean(0),
        "change": _covariance_sketch(look, xp),
        "trend": _slope(_unit(look - look.mean(0)), xp),
        "flow": flow.mean(0),
        "flow_spread": _spread(flow),
        "flow_jumps": abs(flow[1:] - flow[:-1]).mean(0),
        "direction": xp.concatenate([sided.mean(0), _slope(sided, xp)]),
        "extent": xp.concatenate([size.mean(0), _spread(size), xp.log(amount) / 4]),
        "drift": xp.arcsinh(drifts),
    }


def descriptor(features: Mapping[str, Any], xp: Any = np) -> Any:
    """The parts that `describe` gives, end to end in one vector (D,)."""
    return xp.concatenate(list(describe(features, xp).values()))


def descriptor_parts(width: int) -> tuple[Part, ...]:
    """The parts of a descriptor of this width, which grows with the channels of its network."""
    blank = np.zeros((2, 1), np.float32)
    one_channel = describe({"moving": blank, "scene": blank, "motion": np.zeros((2, CELL_VALUES + 4))})
    widths = {name: len(values) for name, values in one_channel.items()}
    widths |= dict.fromkeys(_BY_CHANNEL, 1 + (width - sum(widths.values())) // len(_BY_CHANNEL))
    return tuple(Part(name, widths[name], VARIANCES[name], name in _ORDERED) for name in VARIANCES)


def _either_way(cells: Any, xp: Any) -> Any:
    """The flow down, up and sideways in each cell, which is the same for a clip and its mirror image."""
    grid = cells.reshape(-1, GRID, GRID, 4)
    folded = xp.stack([grid[..., 0], grid[..., 1], grid[..., 2] + grid[..., 3]], -1)
    return (folded + xp.flip(folded, (2,)))[:, :, : GRID // 2].reshape(len(cells), -1)


def _covariance_sketch(values: Any, xp: Any) -> Any:
    """Random features whose dot products approximate those of whole covariances (Kar and Karnick, 2012)."""
    deviations = _unit(values - values.mean(0))
    first, second = (
        deviations @ constant_like(signs, values, xp) for signs in _random_signs(values.shape[1])
    )
    return _unit((first * second).sum(0))


@cache
def _random_signs(channels: int) -> np.ndarray:
    """Signs (2, channels, _CHANGE_WIDTH), drawn from a hash since a generator's stream may change."""
    stream = hashlib.shake_128(b"mpu-action").digest(2 * channels * _CHANGE_WIDTH // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(2, channels, _CHANGE_WIDTH)
    return bits.astype(np.float32) * 2 - 1


def _unit(values: Any) -> Any:
    # The constant keeps the rounding noise of a still clip from growing to full length.
    return values / ((values**2).sum() + 1e-6) ** 0.5


def _spread(values: Any) -> Any:
    return (((values - values.mean(0)) ** 2).mean(0) + _TINY) ** 0.5


def _slope(values: Any, xp: Any) -> Any:
    times = np.linspace(-1, 1, len(values), dtype=np.float32)
    return constant_like(times / len(times), values, xp) @ values
