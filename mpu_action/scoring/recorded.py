"""The uncertainties of plug-in scorers, kept in a score file so that it opens without the plug-in."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.errors import InputError
from mpu_action.scoring.answers import Answers
from mpu_action.scoring.scorer import SCORERS, STORED, Scorer, outputs_of, scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores

# The members of a scorer that `Scores.recorded` holds, with their types there.
_DESCRIBED: dict[str, Any] = {"title": str, "unit": str, "cross_fitted_share": float, "plugins": list | tuple}


@dataclass(frozen=True)
class RecordedScorer(Scorer):
    """Stands in for a scorer, with the uncertainties that it gave when the run was saved."""

    name: str  # type: ignore[misc]
    title: str  # type: ignore[misc]
    unit: str = ""  # type: ignore[misc]
    cross_fitted_share: float = 0.0
    plugins: tuple[str, ...] = ()
    evidence: str | None = None  # the settings that they hold for, if they may depend on those

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        if self.evidence not in (None, repr(scores.evidence)):
            return "its plug-in to score with another clamp: pass --import"
        if _output(self.name) not in part.outputs:
            return f"its plug-in to score the set {part.name!r}: pass --import"
        return None

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return outputs[_output(self.name)]

    def score(self, scores: Scores, part: ScoredSet) -> Answers:
        return self.answers(outputs_of(scores, part), self.uncertainty(part.outputs))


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


def with_recorded_scorers(scores: Scores) -> Scores:
    """The scores with the uncertainties of each scorer that the run names and that needs a plug-in."""
    recorded, outputs = dict(scores.recorded), {part.name: dict(part.outputs) for part in scores.sets}
    for name in dict.fromkeys((scores.scorer, *scores.methods.values(), *scores.scorer_settings)):
        # A faulty plug-in must not cost the inference. Evaluating the saved run meets the fault again.
        with suppress(Exception):
            scorer = scorer_for(scores, name)
            if name in recorded or not scorer.plugins or scorer.decides:
                continue
            fitted = scorer.fit(scores)
            parts = [part for part in scores.sets if not fitted.missing(scores, part)]
            for part, answers in [(part, fitted.score(scores, part)) for part in parts]:
                outputs[part.name][_output(name)] = answers.uncertainty
            needs = {*scorer.reads, *scorer.learns_from}
            evidence = repr(scores.evidence) if needs & {"log_alpha", "probabilities"} or not needs else None
            recorded[name] = {key: getattr(scorer, key) for key in _DESCRIBED} | {"evidence": evidence}
    sets = tuple(replace(part, outputs=outputs[part.name]) for part in scores.sets)
    return replace(scores, sets=sets, recorded=recorded)


def check_recorded(scores: Scores) -> None:
    """Refuse recorded uncertainties that lack their description or do not fit their set."""
    kinds = _DESCRIBED | {"evidence": str | None}
    for name, described in scores.recorded.items():
        held = [(part, part.outputs[_output(name)]) for part in scores.sets if _output(name) in part.outputs]
        if not (
            isinstance(described, dict)
            and described.keys() == kinds.keys()
            and all(isinstance(described[key], kind) for key, kind in kinds.items())
            and all(isinstance(plugin, str) for plugin in described["plugins"])
            and all((values.shape, values.dtype.kind) == (part.ids.shape, "f") for part, values in held)
            and all(np.isfinite(values).all() for _, values in held)
        ):
            raise InputError(f"the file is damaged: the recorded scores of the scorer {name!r} do not fit")


def _output(name: str) -> str:
    return f"recorded/{name}"
