"""Fusion: a weighted sum of other scorers' z-scores."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays, add_prefix, strip_prefix
from mpu_action.errors import InputError
from mpu_action.scoring.scorer import Scorer, register_scorer, scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores


@register_scorer
@dataclass(frozen=True)
class Fusion(Scorer):
    """Each of `terms` has a `scorer`, perhaps a `weight`, and any settings of that scorer.

    The state holds the terms' `means` and `deviations` on known samples that they were not fitted to, and
    each term's own state after its number.
    """

    name, title, unit = "fusion", "Fusion", "weighted sum of z-scores"

    terms: Sequence[Mapping[str, Any]] = ({"scorer": "mpu"}, {"scorer": "mahalanobis"})

    def __post_init__(self) -> None:
        if not self.terms or not all(isinstance(term, Mapping) and "scorer" in term for term in self.terms):
            raise ValueError("terms must be a list of dicts that each name a scorer")
        if not all(math.isfinite(term.get("weight", 1)) for term in self.terms):
            raise ValueError("a term's weight must be a finite number")

    @cached_property
    def scorers(self) -> list[Scorer]:
        """The scorer of each term, with its state."""
        scorers = []
        for number, term in enumerate(self.terms):
            settings = {key: value for key, value in term.items() if key not in ("scorer", "weight")}
            settings["state"] = strip_prefix(f"{number}.", self.state)
            scorers.append(scorer_named(term["scorer"], {term["scorer"]: settings}))
        return scorers

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for scorer in self.scorers for name in scorer.reads)

    @property
    def cross_fitted_share(self) -> float:
        return float(np.mean([scorer.cross_fitted_share for scorer in self.scorers]))

    @property
    def plugins(self) -> tuple[str, ...]:
        return tuple(name for scorer in self.scorers for name in scorer.plugins)

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        return next(filter(None, (scorer.missing(scores, part) for scorer in self.scorers)), None)

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return self._sum(scorer.uncertainty(outputs) for scorer in self.scorers)

    def held_out_uncertainty(self, scores: Scores, part: ScoredSet) -> np.ndarray:
        return self._sum(scorer.held_out_uncertainty(scores, part) for scorer in self.scorers)

    def _fitted(self, scores: Scores, *unused: Any) -> Scorer:
        candidates = (*scores.with_role("calibration"), *scores.with_role("train"))
        usable = [part for part in candidates if len(part.ids) > 1 and not self.missing(scores, part)]
        if not usable:
            raise InputError("the Fusion scorer needs a calibration or train set to standardise its terms on")
        fitted = [scorer.fit(scores) for scorer in self.scorers]
        values = np.stack([scorer.held_out_uncertainty(scores, usable[0]) for scorer in fitted])
        varies = np.ptp(values, axis=1) > 0
        state = {"means": values.mean(axis=1), "deviations": np.where(varies, values.std(axis=1), 1.0)}
        for number, scorer in enumerate(fitted):
            state |= add_prefix(f"{number}.", scorer.state)
        return replace(self, state=state)

    def _sum(self, uncertainties: Iterable[np.ndarray]) -> np.ndarray:
        weights = np.array([term.get("weight", 1.0) for term in self.terms])
        return (np.column_stack(list(uncertainties)) - self.state["means"]) @ (
            weights / self.state["deviations"]
        )
