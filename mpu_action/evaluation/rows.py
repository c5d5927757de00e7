"""The rows of a comparison: which runs are seeds of one experiment, and their means and intervals."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from mpu_action.evaluation.bootstrap import Bootstrap, Column, fingerprint
from mpu_action.evaluation.evaluate import Evaluation
from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.score_file import SCORES_NAME
from mpu_action.formats import REPORT

LEVEL = 0.05  # of significance, for intervals and tests
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    evaluation: Evaluation  # its sets keep their ids and labels, but not their bulky outputs
    fingerprints: dict[str, str]  # of the known and unknown sets, by name

    @property
    def name(self) -> str:
        folder = self.path.parent.parent if self.path.parent.name == REPORT else self.path.parent
        return str(folder if self.path.name == SCORES_NAME else self.path)


@dataclass(frozen=True, eq=False)
class Entry:
    """One method in one run."""

    run: Run
    method: MethodResult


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
    def is_own_scorer(self) -> bool:
        return self.scorer == self.runs[0].evaluation.scores.scorer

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


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """The items grouped by `key`, in the order in which each key first appears."""
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def sort_into_rows(entries: Sequence[Entry]) -> tuple[dict[str, tuple[Entry, ...]], list[str]]:
    """Group the seeds of each experiment by row label, with a note for each label that had to be split."""
    rows: list[list[Entry]] = []
    for group in grouped(entries, _experiment):
        seeds = [entry.run.evaluation.scores.run.get("seed") for entry in group]
        are_seeds = None not in seeds and len(set(map(str, seeds))) == len(seeds)
        rows += [group] if are_seeds else [[entry] for entry in group]

    uses = Counter(row[0].method.label for row in rows)
    config_uses = Counter((row[0].method.label, _config(row[0])) for row in rows)
    labelled: dict[str, tuple[Entry, ...]] = {}
    for row in rows:
        label, config = row[0].method.label, _config(row[0])
        if uses[label] > 1:
            label += f" ({config if config and config_uses[label, config] == 1 else row[0].run.name})"
        while label in labelled:
            label += "′"
        labelled[label] = tuple(row)
    notes = [
        f"{label} has {count} rows: runs share a row only if they are distinct seeds of one config, with the "
        "same settings, training samples and test samples."
        for label, count in uses.items()
        if count > 1
    ]
    return labelled, notes


def _config(entry: Entry) -> str:
    return str(entry.run.evaluation.scores.run.get("config") or "")


def _experiment(entry: Entry) -> Hashable:
    scores = entry.run.evaluation.scores
    return (
        entry.method.label,
        entry.method.scorer,
        entry.method.threshold_from,
        _config(entry) or entry.run,
        str(scores.run.get("recipe")),
        scores.evidence,
        str(scores.scorer_settings.get(entry.method.scorer)),
        scores.keep,
        frozenset(entry.run.fingerprints.items()),
        # An image run's seed also draws its training split.
        tuple(map(fingerprint, scores.with_role("train"))) if scores.protocol == "video" else None,
    )
