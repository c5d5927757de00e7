"""Sorting many runs' methods into the rows of a table: seeds of one experiment together, all else apart."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mpu_action.evaluation.bootstrap import fingerprint
from mpu_action.evaluation.evaluate import Evaluation
from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.score_file import SCORES_NAME
from mpu_action.formats import REPORT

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


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """In the order in which each key first appears."""
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def sort_into_rows(entries: Sequence[Entry]) -> tuple[dict[str, tuple[Entry, ...]], list[str]]:
    """Row label -> its seeds, and a note for each label that had to be split."""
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
