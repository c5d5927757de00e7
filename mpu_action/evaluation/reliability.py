"""Confidence calibration: the bins of a reliability diagram, and the expected calibration error."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reliability:
    """B equal bins of confidence, each (low, high]. An empty bin's means are NaN."""

    counts: np.ndarray  # (B,)
    confidence: np.ndarray  # (B,) mean, from 0 to 1
    accuracy: np.ndarray  # (B,)

    @property
    def calibration_error(self) -> float:
        return float(np.nansum(self.counts * np.abs(self.accuracy - self.confidence)) / self.counts.sum())


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> Reliability:
    index = np.searchsorted(np.arange(1, bins) / bins, confidence)
    counts = np.bincount(index, minlength=bins)
    divisors = np.where(counts > 0, counts, np.nan)
    return Reliability(counts, *(np.bincount(index, each, bins) / divisors for each in (confidence, correct)))
