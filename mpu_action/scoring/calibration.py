"""Thresholds, and the folds that keep a fitted scorer from grading its own training samples."""

import numpy as np
from numpy.typing import ArrayLike

from mpu_action.errors import InputError


def threshold_keeping(uncertainty: ArrayLike, keep: float) -> float:
    """DEAR's threshold, sorted(u)[int(keep·N)]. A sample is unknown if its uncertainty is above it."""
    if not 0 < keep <= 1:
        raise InputError(f"the share to keep is {keep}; it must be above 0 and at most 1, such as 0.95")
    ascending = np.sort(np.asarray(uncertainty, dtype=np.float64))
    return float(ascending[min(int(keep * len(ascending)), len(ascending) - 1)])


def group_folds(groups: np.ndarray, labels: np.ndarray, count: int = 5) -> np.ndarray:
    """Each sample's fold (N,). A recording stays whole, and each class's recordings are dealt out evenly."""
    _, first, index = np.unique(groups, return_index=True, return_inverse=True)
    place_in_deal = np.argsort(np.argsort(labels[first], kind="stable"))
    return place_in_deal[index] % count
