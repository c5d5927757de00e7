"""Whether a difference between two methods is more than the noise of the test set and of training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from mpu_action.evaluation.bootstrap import Column
from mpu_action.evaluation.rows import LEVEL, Row


@dataclass(frozen=True)
class Difference:
    """A row's metric minus the reference row's, in percentage points, with its paired test."""

    label: str
    column: Column
    points: float
    interval: tuple[float, float]  # 95%, for this difference alone
    p: float
    p_holm: float  # adjusted for all the benchmark's differences

    @property
    def real(self) -> bool:
        return self.p_holm < LEVEL


def paired_differences(rows: list[Row], reference: Row) -> tuple[list[Difference], list[str]]:
    """Test each row against the reference. Also returns the labels of rows tested on other samples."""
    found: list[Difference] = []
    unpaired = []
    for row in rows:
        same = [column for column in row.sets if _same_samples(row, reference, column)]
        if len(same) < len(row.sets.keys() & reference.sets.keys()):
            unpaired.append(row.label)
        columns = [column for column in row.estimates if column.unknown_set in same and row is not reference]
        found += filter(None, (_difference(row, reference, column) for column in columns))
    adjusted = holm([difference.p for difference in found])
    return [replace(each, p_holm=p) for each, p in zip(found, adjusted, strict=True)], unpaired


def _same_samples(row: Row, other: Row, unknown_set: str | None) -> bool:
    return unknown_set in other.sets and all(
        row.runs[0].fingerprints[row.sets[name]] == other.runs[0].fingerprints[other.sets[name]]
        for name in (None, unknown_set)
    )


def _difference(row: Row, reference: Row, column: Column) -> Difference | None:
    ours, theirs = row.estimates[column], reference.estimates.get(column)
    if theirs is None or ours.resampled is None or theirs.resampled is None:
        return None
    if ours.values == theirs.values and column.figure == "accuracy" and row.runs == reference.runs:
        return None  # one model's predictions under two scorers
    names = (row.sets[None], row.sets[column.unknown_set])
    recordings = min(
        len(np.unique(part.groups)) for part in row.runs[0].evaluation.scores.sets if part.name in names
    )
    # The bootstrap understates a variance by (n − 1)/n, which matters with few recordings.
    variance = float(np.nanvar(ours.resampled - theirs.resampled)) * recordings / (recordings - 1)
    noise = [Noise(variance, recordings - 1)]
    if row.runs == reference.runs:
        noise += seed_noise(np.subtract(ours.values, theirs.values).tolist())
    else:
        noise += seed_noise(ours.values) + seed_noise(theirs.values)
    points = ours.mean - theirs.mean
    p, half_width = t_test(points, noise)
    return Difference(row.label, column, points, (points - half_width, points + half_width), p, p)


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
    """The p-values after Holm's correction, which controls the family-wise error rate."""
    values = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)), 1)
    return adjusted.tolist()
