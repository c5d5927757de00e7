"""The rows of a comparison: which runs repeat one experiment, and their means and intervals."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mpu_action.evaluation.bootstrap import Bootstrap, Column, fingerprint
from mpu_action.evaluation.evaluate import Evaluation
from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.threshold_rule import ThresholdRule

LEVEL = 0.05  # of significance, for intervals and tests
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Run:
    name: str  # of its folder or file
    evaluation: Evaluation  # its sets keep their ids and labels, but not their bulky outputs
    fingerprints: dict[str, str]  # of the known and unknown sets, by name
    notes: tuple[str, ...]  # on this run alone


@dataclass(frozen=True, eq=False)
class Entry:
    """One method in one run."""

    run: Run
    method: MethodResult


@dataclass(frozen=True)
class Estimate:
    """One figure of one row, in percent."""

    values: tuple[float, ...]  # one for each seed or, with several class splits, each split's mean
    resampled: np.ndarray | None = None  # (B,): the mean of those, in each bootstrap resample

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def std(self) -> float | None:
        """The sample standard deviation of the values, if there are several."""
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
    entries: tuple[Entry, ...]  # one for each run, with its curves and per-sample answers
    estimates: dict[Column, Estimate]  # the figures that every run has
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

    @property
    def splits(self) -> list[list[Entry]]:
        """The seeds of each class split. Classes that were not drawn are one split."""
        return grouped(self.entries, _class_split)

    @property
    def rule(self) -> ThresholdRule | None:
        return self.entries[0].method.rule


def estimated_row(
    label: str, entries: tuple[Entry, ...], sets: dict[str | None, str], bootstrap: Bootstrap
) -> Row:
    splits = grouped(entries, _class_split)
    repeats = splits if len(splits) > 1 else [[entry] for entry in entries]
    resampled = {
        entry: bootstrap.figures(entry.run.evaluation.scores, entry.method, entry.run.fingerprints)
        for entry in entries
    }

    def means(of_entry: dict[Entry, Any]) -> np.ndarray | None:
        if any(value is None for value in of_entry.values()):
            return None
        return np.array([np.mean([of_entry[entry] for entry in repeat], axis=0) for repeat in repeats])

    estimates = {}
    for column, name in sets.items():
        figures = {
            entry: (entry.method if column is None else entry.method.unknown[name]).figures
            for entry in entries
        }
        for figure in figures[entries[0]]:
            own_column = Column(figure, None if column is None else name)
            values = means({entry: each[figure] for entry, each in figures.items()})
            draws = means({entry: each.get(own_column) for entry, each in resampled.items()})
            if values is not None:
                estimates[Column(figure, column)] = Estimate(
                    tuple(values.tolist()), None if draws is None else draws.mean(axis=0)
                )
    return Row(label, entries, estimates, sets)


def contenders(rows: Sequence[Row], column: Column) -> list[Row]:
    """The rows that can be ranked in a column, best first: at a threshold, those of the commonest rule."""
    figure = FIGURES[column.figure]
    found = [row for row in rows if column in row.estimates]
    if figure.thresholded:
        found = max(grouped(found, lambda row: row.rule), key=len, default=[])
    return sorted(found, key=lambda row: row.estimates[column].mean, reverse=figure.higher_is_better)


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """The items grouped by `key`, in the order in which each key first appears."""
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def sort_into_rows(entries: Sequence[Entry]) -> tuple[dict[str, tuple[Entry, ...]], list[str]]:
    """Group the runs of each experiment by row label, with a note for each label that has several rows."""
    rows: list[list[Entry]] = []
    for group in grouped(entries, _experiment):
        if all(map(_are_seeds, grouped(group, _class_split))):
            rows.append(sorted(group, key=lambda entry: _class_split(entry) or 0))
        else:
            for alike in grouped(group, _samples):
                rows += [alike] if _are_seeds(alike) else [[entry] for entry in alike]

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
        "same settings and, within a class split, the same training and test samples."
        for label, count in uses.items()
        if count > 1
    ]
    return labelled, notes


def _config(entry: Entry) -> str:
    return str(entry.run.evaluation.scores.run.get("config") or "")


def _class_split(entry: Entry) -> int | None:
    return entry.run.evaluation.scores.class_split


def _are_seeds(entries: Sequence[Entry]) -> bool:
    """Whether the runs saw the same samples, and differ in their seeds."""
    seeds = [entry.run.evaluation.scores.run.get("seed") for entry in entries]
    distinct = None not in seeds and len(set(map(str, seeds))) == len(seeds)
    return len(entries) == 1 or (distinct and len(set(map(_samples, entries))) == 1)


def _experiment(entry: Entry) -> Hashable:
    """What the runs of one row share, whatever their seed and class split."""
    scores, rule = entry.run.evaluation.scores, entry.method.rule
    return (
        entry.method.label,
        entry.method.scorer,
        rule and rule.kind,
        _config(entry) or entry.run,
        str(scores.run.get("recipe")),
        scores.evidence,
        str(scores.scorer_settings.get(entry.method.scorer)),
        scores.keep,
        frozenset(entry.run.fingerprints),
    )


def _samples(entry: Entry) -> Hashable:
    scores = entry.run.evaluation.scores
    return (
        scores.class_split,
        frozenset(entry.run.fingerprints.items()),
        # An image run's seed also draws its training split.
        tuple(map(fingerprint, scores.with_role("train"))) if scores.protocol == "video" else None,
    )
