"""Folds, which keep a fitted head or scorer from scoring its own training samples."""

import numpy as np


def group_folds(groups: np.ndarray, labels: np.ndarray, count: int = 5) -> np.ndarray:
    """Each sample's fold (N,). A recording stays whole, and each class's recordings are dealt out evenly."""
    _, first, index = np.unique(groups, return_index=True, return_inverse=True)
    place_in_deal = np.argsort(np.argsort(labels[first], kind="stable"))
    return place_in_deal[index] % count


def match_quantiles(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Move values from the scale of the sample `source` to that of `target`, keeping their ranks."""
    knots = np.sort(source)
    inside = np.interp(values, knots, np.quantile(target, np.linspace(0, 1, len(knots))))
    return inside + np.maximum(values - knots[-1], 0)
