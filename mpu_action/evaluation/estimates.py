"""A table row's figures: their means over seeds, and their bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

from mpu_action.evaluation.bootstrap import Bootstrap, Column
from mpu_action.evaluation.rows import Entry, Run
from mpu_action.evaluation.significance import LEVEL


@dataclass(frozen=True)
class Estimate:
    """One figure of one row, in percent."""

    values: tuple[float, ...]  # one for each seed
    resampled: np.ndarray | None = None  # (B,): the mean over the seeds, in each bootstrap resample

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def std(self) -> float | None:
        """The sample standard deviation over the seeds, if there are several."""
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% percentile interval."""
        if self.resampled is None:
            return None
        low, high = np.nanpercentile(self.resampled, [50 * LEVEL, 100 - 50 * LEVEL])
        return float(low), float(high)


@dataclass(frozen=True)
class Row:
    label: str
    entries: tuple[Entry, ...]  # one for each seed, with its curves and per-sample answers
    estimates: dict[Column, Estimate]  # the figures that every seed has
    sets: dict[str | None, str]  # a column's `unknown_set` -> that set's name in these runs

    @property
    def scorer(self) -> str:
        return self.entries[0].method.scorer

    @property
    def runs(self) -> tuple[Run, ...]:
        return tuple(entry.run for entry in self.entries)


def estimated_row(
    label: str, entries: tuple[Entry, ...], sets: dict[str | None, str], bootstrap: Bootstrap
) -> Row:
    resampled = [
        bootstrap.figures(entry.run.evaluation.scores, entry.method, entry.run.fingerprints)
        for entry in entries
    ]
    estimates = {}
    for column, name in sets.items():
        seeds = [
            (entry.method if column is None else entry.method.unknown[name]).figures for entry in entries
        ]
        for figure in seeds[0]:
            values = tuple(value for figures in seeds if (value := figures[figure]) is not None)
            own_column = Column(figure, None if column is None else name)
            draws = [each[own_column] for each in resampled if own_column in each]
            if len(values) == len(entries):
                estimates[Column(figure, column)] = Estimate(
                    values, np.mean(draws, axis=0) if draws else None
                )
    return Row(label, entries, estimates, sets)
