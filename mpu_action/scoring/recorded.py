"""The answers of plug-in scorers, kept in a score file so that it opens where the plug-in is missing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays, add_prefix, strip_prefix
from mpu_action.errors import InputError
from mpu_action.scoring.answers import Answers
from mpu_action.scoring.scorer import SCORERS, STORED, Scorer, scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores

_DESCRIBED = ("title", "unit", "decides", "cross_fitted_share", "plugins")


@dataclass(frozen=True)
class RecordedScorer(Scorer):
    """Stands in for a scorer, with the answers that it gave when the run was saved."""

    name: str  # type: ignore[misc]
    title: str  # type: ignore[misc]
    unit: str = ""  # type: ignore[misc]
    decides: bool = False  # type: ignore[misc]
    cross_fitted_share: float = 0.0
    plugins: tuple[str, ...] = ()
    evidence: str | None = None  # that which it read the Dirichlet with, if it read one

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        if self.evidence not in (None, repr(scores.evidence)):
            return "its plug-in to score with another clamp: pass --import"
        if f"{_prefix(self.name)}uncertainty" not in part.outputs:
            return f"its plug-in to score the set {part.name!r}: pass --import"
        return None

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return outputs[f"{_prefix(self.name)}uncertainty"]

    def score(self, scores: Scores, part: ScoredSet) -> Answers:
        held = strip_prefix(_prefix(self.name), part.outputs)
        return Answers(
            held["uncertainty"], held["predictions"], held.get("confidence"), held.get("decisions")
        )


def scorer_for(scores: Scores, name: str) -> Scorer:
    """The scorer with a run's settings or, if a plug-in that it needs is not imported, its stand-in."""
    described = scores.recorded.get(name)
    if described is None or all(plugin in SCORERS for plugin in described["plugins"]):
        return scorer_named(name, scores.scorer_settings)
    return RecordedScorer(name=name, **described)


def applicable_scorers(scores: Scores) -> list[str]:
    """The names of all scorers that have what they need."""
    names = dict.fromkeys((STORED, *SCORERS, *scores.recorded))
    return [name for name in names if not scorer_for(scores, name).lacks(scores)]


def with_recorded_answers(scores: Scores) -> Scores:
    """The scores with the answers of each scorer that the run names and that needs a plug-in."""
    recorded, outputs = dict(scores.recorded), {part.name: dict(part.outputs) for part in scores.sets}
    for name in dict.fromkeys((scores.scorer, *scores.methods.values(), *scores.scorer_settings)):
        # A faulty plug-in must not cost the inference. Evaluating the saved run meets the fault again.
        with suppress(Exception):
            if name not in recorded and (scorer := scorer_for(scores, name)).plugins:
                fitted = scorer.fit(scores)
                parts = [part for part in scores.sets if not fitted.missing(scores, part)]
                answers = {part.name: fitted.score(scores, part) for part in parts}
                for set_name, each in answers.items():
                    held = {field: values for field, values in vars(each).items() if values is not None}
                    outputs[set_name] |= add_prefix(_prefix(name), held)
                evidence = (
                    repr(scores.evidence) if "log_alpha" in (*scorer.reads, *scorer.learns_from) else None
                )
                recorded[name] = {key: getattr(scorer, key) for key in _DESCRIBED} | {"evidence": evidence}
    sets = tuple(replace(part, outputs=outputs[part.name]) for part in scores.sets)
    return replace(scores, sets=sets, recorded=recorded)


def check_recorded(scores: Scores) -> None:
    """Refuse recorded answers that do not fit their description or their set."""
    for name, described in scores.recorded.items():
        if not _is_description(described) or not all(_fits(name, part, scores) for part in scores.sets):
            raise InputError(f"the file is damaged: the recorded answers of the scorer {name!r} do not fit")


def _is_description(described: Any) -> bool:
    kinds = dict(zip(_DESCRIBED, (str, str, bool, float, list | tuple), strict=True), evidence=str | None)
    return (
        isinstance(described, dict)
        and described.keys() == kinds.keys()
        and all(isinstance(described[key], kind) for key, kind in kinds.items())  # type: ignore[arg-type]
        and all(isinstance(plugin, str) for plugin in described["plugins"])
    )


def _fits(name: str, part: ScoredSet, scores: Scores) -> bool:
    held, classes = strip_prefix(_prefix(name), part.outputs), len(scores.class_names)
    labels = {"predictions": classes, "decisions": classes + 1}
    return (not held or held.keys() >= {"uncertainty", "predictions"}) and all(
        values.shape == part.ids.shape
        and values.dtype.kind in ("iu" if field in labels else "f")
        and (np.isin(values, range(labels[field])) if field in labels else np.isfinite(values)).all()
        for field, values in held.items()
    )


def _prefix(name: str) -> str:
    return f"recorded/{name}/"
