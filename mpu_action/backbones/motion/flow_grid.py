"""Which way each part of the moving region goes, wherever in the picture it is and whatever its size."""

import numpy as np

from mpu_action.backbones.motion.moments import Moments

GRID = 4
CELL_VALUES = GRID * GRID * 4
_REACH = 1.2  # the outer cells' distance from the centre of motion, in its standard deviations


def motion_features(moments: Moments) -> np.ndarray:
    """The flow into and out of each frame, summed in a grid: (T, 2, CELL_VALUES + 4).

    It holds how much goes down, up, right and left in each cell, the region's log size, and the drift.
    """
    flow = moments.flow
    speed = np.hypot(flow[..., 0], flow[..., 1])
    energy = speed**2 + 1e-9
    rows, height = _soft_cells(energy.sum(axis=-1))
    columns, width = _soft_cells(energy.sum(axis=-2))
    # Weighting by speed quietens the flow that noise makes in the background.
    emphasis = speed / np.maximum(speed.max(axis=(-2, -1), keepdims=True), 1e-6)
    right, down = flow[..., 0] * emphasis, flow[..., 1] * emphasis
    cells = [rows.swapaxes(-1, -2) @ np.maximum(each, 0) @ columns for each in (down, -down, right, -right)]
    amounts = np.stack(cells, axis=-1).reshape(*flow.shape[:2], CELL_VALUES) / speed[0, 0].size
    return np.concatenate([amounts, np.log(height), np.log(width), moments.drift], axis=-1, dtype=np.float32)


def _soft_cells(energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis (..., L): each position's share in each cell (..., L, GRID), and the spread (..., 1)."""
    shares = energy / energy.sum(axis=-1, keepdims=True, dtype=np.float64)
    positions = np.arange(energy.shape[-1])
    offsets = positions - (shares * positions).sum(axis=-1, keepdims=True)
    spread = np.sqrt((shares * offsets**2).sum(axis=-1, keepdims=True)) + 0.5
    distances = ((offsets / spread)[..., None] - np.linspace(-_REACH, _REACH, GRID)) * (GRID - 1) / _REACH
    nearness = np.exp(-0.5 * distances**2)
    return nearness / (nearness.sum(axis=-1, keepdims=True) + 1e-9), spread
