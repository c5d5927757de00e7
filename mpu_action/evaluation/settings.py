"""Evaluating a run under other settings than it was tested with, which needs no new inference."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from mpu_action.errors import InputError
from mpu_action.evaluation.class_lists import OVERLAPS
from mpu_action.evaluation.plain_arrays import is_plain
from mpu_action.labels.lists import HMDB51_CLASSES
from mpu_action.scoring.scores import ScoredSet, Scores


@dataclass(frozen=True)
class Settings:
    """Overrides of a run's settings. A field that is None keeps the run's own value."""

    threshold_from: Literal["train", "calibration"] | None = None
    keep: float | None = None
    exclude: str | None = None  # a key of OVERLAPS
    clamp: float | None = None  # infinity for no clamp

    def __post_init__(self) -> None:
        if self.threshold_from not in (None, "train", "calibration"):
            raise InputError(f"threshold_from is {self.threshold_from!r}; choose train or calibration")
        if self.keep is not None and not (isinstance(self.keep, Real) and 0 < self.keep <= 1):
            raise InputError(f"keep is {self.keep!r}; it must be above 0 and at most 1, such as 0.95")

    def apply(self, scores: Scores) -> Scores:
        if self.threshold_from is not None or self.keep is not None:
            source = self.threshold_from or scores.threshold_from
            if not scores.with_role(source):
                raise InputError(f"it holds no {source} set to find a threshold on")
            scores = replace(
                scores, threshold_from=source, keep=scores.keep if self.keep is None else self.keep
            )
        if self.clamp is not None:
            if scores.evidence is None or not takes_clamp(scores):
                raise InputError("the clamp applies to the logits of exp evidence, and it holds none")
            evidence = replace(scores.evidence, clamp=None if self.clamp == np.inf else self.clamp)
            scores = replace(scores, evidence=evidence)
        if self.exclude is not None:
            scores = _without_overlap(scores, self.exclude)
        return scores


def takes_clamp(scores: Scores) -> bool:
    """Whether the run's Dirichlet is worked out from logits by exp evidence."""
    is_exp = scores.evidence is not None and scores.evidence.function == "exp"
    return is_exp and "log_alpha" not in scores.known.outputs


def _without_overlap(scores: Scores, paper: str) -> Scores:
    if paper not in OVERLAPS:
        raise InputError(f"there is no list of classes {paper!r}; choose from {', '.join(OVERLAPS)}")
    # Another set may have a "walk" or "fencing" too, which the papers do not leave out.
    shared = {
        part.name: {name.lower() for name in part.class_names}.intersection(HMDB51_CLASSES)
        for part in scores.with_role("unknown")
    }
    most = max(map(len, shared.values()), default=0)
    hmdb51 = [name for name, names in shared.items() if len(names) == most and names & {*OVERLAPS[paper]}]
    if not hmdb51:
        raise InputError(
            f"its unknown sets have none of the HMDB-51 classes that {paper.upper()} leaves out "
            f"({', '.join(OVERLAPS[paper])})" + "; give their labels as names" * is_plain(scores)
        )
    sets = (_without(part, OVERLAPS[paper]) if part.name in hmdb51 else part for part in scores.sets)
    return replace(scores, sets=tuple(sets))


def _without(part: ScoredSet, names: tuple[str, ...]) -> ScoredSet:
    dropped = [label for label, name in enumerate(part.class_names) if name.lower() in names]
    kept = ~np.isin(part.labels, dropped)
    if not kept.any():
        raise InputError(f"the set {part.name!r} has only overlapping classes, so nothing would be left")
    official_size = part.official_size and max(1, round(part.official_size * kept.mean()))
    return replace(part.take(kept), official_size=official_size)
