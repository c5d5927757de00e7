"""Whether a stated probability of p is right in p of the cases."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reliability:
    """B bins of confidence, each (low, high]. An empty bin's means are NaN."""

    edges: np.ndarray  # (B + 1,)
    counts: np.ndarray  # (B,)
    confidence: np.ndarray  # (B,) mean, from 0 to 1
    accuracy: np.ndarray  # (B,)

    @property
    def calibration_error(self) -> float:
        return float(np.nansum(self.counts * np.abs(self.accuracy - self.confidence)) / self.counts.sum())


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> Reliability:
    edges = np.arange(bins + 1) / bins
    index = np.searchsorted(edges[1:-1], confidence)
    counts = np.bincount(index, minlength=bins)
    divisors = np.where(counts > 0, counts, np.nan)
    return Reliability(
        edges,
        counts,
        np.bincount(index, confidence, bins) / divisors,
        np.bincount(index, correct, bins) / divisors,
    )
