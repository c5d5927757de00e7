"""Whether a difference between two methods is more than the noise of the test set and of training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

LEVEL = 0.05


class Noise(NamedTuple):
    """One independent part of a difference's variance."""

    variance: float
    degrees_of_freedom: int


def seed_noise(values: Sequence[float]) -> list[Noise]:
    """The variance of a mean over seeds. One seed tells nothing about it."""
    return [Noise(float(np.var(values, ddof=1)) / len(values), len(values) - 1)] if len(values) > 1 else []


def t_test(difference: float, noise: Sequence[Noise]) -> tuple[float, float]:
    """The two-sided p-value and the half-width of the 95% interval, by Welch and Satterthwaite."""
    variance = sum(part.variance for part in noise)
    if variance < 1e-18:
        return float(abs(difference) < 1e-9), 0.0
    freedom = variance**2 / sum(part.variance**2 / part.degrees_of_freedom for part in noise)
    error = np.sqrt(variance)
    p = 2 * scipy.special.stdtr(freedom, -abs(difference) / error)
    return float(p), float(scipy.special.stdtrit(freedom, 1 - LEVEL / 2) * error)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them all stays under the level."""
    values = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)), 1)
    return adjusted.tolist()
