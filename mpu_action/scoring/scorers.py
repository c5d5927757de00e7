"""The scorers by name. Each turns stored outputs into an uncertainty: higher is more likely unknown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol

import numpy as np

from mpu_action.errors import InputError
from mpu_action.scoring import probabilities
from mpu_action.scoring.calibration import group_folds
from mpu_action.scoring.dirichlet import MEASURES
from mpu_action.scoring.features import Mahalanobis, NearestNeighbours, RelativeMahalanobis, fdbd
from mpu_action.scoring.openmax import OpenMax
from mpu_action.scoring.scores import ScoredSet, Scores
from mpu_action.scoring.verdicts import Verdicts, classify, has_dirichlet, log_alpha_of, probabilities_of

Judge = Callable[[ScoredSet], Verdicts]
_Uncertainty = Callable[[ScoredSet], np.ndarray]
_Need = Callable[[Scores, ScoredSet], str | None]  # says what is lacking, if anything is


@dataclass(frozen=True)
class Scorer:
    title: str
    unit: str  # what its uncertainty, and so its threshold, is
    needs: tuple[_Need, ...]
    build: Callable[[Scores], Judge]
    decides: bool = False  # answers "unknown" with no threshold

    def lacks(self, scores: Scores, parts: Iterable[ScoredSet] | None = None) -> str | None:
        """Why it cannot score `parts` (by default the known and unknown sets), or None if it can."""
        if parts is None:
            parts = [part for part in scores.sets if part.role in ("known", "unknown")]
        causes = (need(scores, part) for part in parts for need in self.needs)
        return next((cause for cause in causes if cause), None)

    def fit(self, scores: Scores) -> Judge:
        """Learn from the train set, if it needs to, and return the function that judges a set."""
        if cause := self.lacks(scores):
            raise InputError(f"the {self.title} scorer needs {cause}")
        return self.build(scores)


def _output(*names: str) -> _Need:
    def need(scores: Scores, part: ScoredSet) -> str | None:
        if any(name in part.outputs for name in names):
            return None
        return f"{' or '.join(names)}, but the set {part.name!r} holds only {', '.join(part.outputs)}"

    return need


def _training(*names: str) -> _Need:
    def need(scores: Scores, part: ScoredSet) -> str | None:
        train = scores.with_role("train")
        if not train:
            return "the training set's features, and this run did not score its training set"
        if len(np.unique(train[0].groups)) < 2:
            return "a training set of at least two recordings"
        return next(filter(None, (_output(name)(scores, train[0]) for name in names)), None)

    return need


def _last_layer(scores: Scores, part: ScoredSet) -> str | None:
    return (
        None if "weight" in scores.last_layer else "the weights of a linear last layer, which are not stored"
    )


def _dirichlet(scores: Scores, part: ScoredSet) -> str | None:
    if has_dirichlet(scores, part):
        return None
    if "uncertainty" in part.outputs:
        return "every class's α, and DEAR's files hold only the largest and the sum"
    return "a Dirichlet, and this model is not evidential"


def _dirichlet_or_summary(scores: Scores, part: ScoredSet) -> str | None:
    """DEAR stores max α/S and K/S, but nothing in its files marks whether the model was evidential."""
    if "uncertainty" not in part.outputs:
        return _dirichlet(scores, part)
    classes, rounding = len(scores.class_names), 1e-5
    vacuity, top = part.outputs["uncertainty"], part.outputs["confidence"]
    # Every α is at least 1, which leaves the largest between S/K and S − (K − 1).
    possible = (
        (vacuity > 0) & (top >= 1 / classes - rounding) & (top <= 1 - vacuity * (1 - 1 / classes) + rounding)
    )
    if possible.all():
        return None
    return (
        f"an evidential model's results, but no Dirichlet over {classes} classes gives the confidence and "
        f"uncertainty of {(~possible).sum():,} of the {len(possible):,} samples of {part.name!r}"
    )


def _ranking(fit: Callable[[Scores], _Uncertainty]) -> Callable[[Scores], Judge]:
    """A scorer that gives an uncertainty and leaves naming the class to the model."""

    def build(scores: Scores) -> Judge:
        uncertainty = fit(scores)
        return lambda part: Verdicts(uncertainty(part), *classify(scores, part))

    return build


def _of_output(name: str, function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Scores], Judge]:
    return _ranking(lambda scores: lambda part: function(part.outputs[name]))


def _measure(name: str, scores: Scores) -> _Uncertainty:
    def uncertainty(part: ScoredSet) -> np.ndarray:
        if has_dirichlet(scores, part):
            return MEASURES[name](log_alpha_of(scores, part))
        classes, vacuity = len(scores.class_names), part.outputs["uncertainty"]
        if name == "voe":
            return vacuity
        return -np.log1p(classes / vacuity * np.maximum(classes * part.outputs["confidence"] - 1, 0))

    return uncertainty


def _softmax(part: ScoredSet) -> np.ndarray:
    if "confidence" in part.outputs:
        return 1 - part.outputs["confidence"]
    return probabilities.one_minus_max(probabilities_of(part))


def _bald(part: ScoredSet) -> Verdicts:
    passes = part.outputs["pass_probabilities"]
    mean = passes.mean(axis=1, dtype=np.float64)
    return Verdicts(probabilities.bald(passes), mean.argmax(axis=1), mean.max(axis=1))


def _openmax(scores: Scores) -> Judge:
    (train,) = scores.with_role("train")
    model = OpenMax.fit(train.outputs["features"], train.outputs["logits"], train.labels)

    def judge(part: ScoredSet) -> Verdicts:
        revised = model.probabilities(part.outputs["features"], part.outputs["logits"])
        return Verdicts(revised[:, -1], *classify(scores, part), decisions=revised.argmax(axis=1))

    return judge


class _Distance(Protocol):
    def uncertainty(self, features: np.ndarray) -> np.ndarray: ...


def _cross_fitted(fit: Callable[[np.ndarray, np.ndarray], _Distance], scores: Scores) -> _Uncertainty:
    """A distance to the train set. Its own samples are scored by fits that left their recording out."""
    (train,) = scores.with_role("train")
    features = train.outputs["features"]
    model = fit(features, train.labels)

    @cache
    def out_of_fold() -> np.ndarray:
        folds, uncertainty = group_folds(train.groups, train.labels), np.empty(len(features))
        for fold in np.unique(folds):
            out = folds == fold
            uncertainty[out] = fit(features[~out], train.labels[~out]).uncertainty(features[out])
        return uncertainty

    return lambda part: out_of_fold() if part.role == "train" else model.uncertainty(part.outputs["features"])


def _distance(fit: Callable[[np.ndarray, np.ndarray], _Distance]) -> Callable[[Scores], Judge]:
    return _ranking(partial(_cross_fitted, fit))


def _fdbd(scores: Scores) -> _Uncertainty:
    mean = scores.with_role("train")[0].outputs["features"].mean(axis=0, dtype=np.float64)
    weight = scores.last_layer["weight"]
    return lambda part: fdbd(part.outputs["features"], part.outputs["logits"], weight, mean)


def _fusion(scores: Scores) -> _Uncertainty:
    candidates = (*scores.with_role("calibration"), *scores.with_role("train"))
    usable = [
        part for part in candidates if len(part.ids) > 1 and not SCORERS["fusion"].lacks(scores, [part])
    ]
    if not usable:
        raise InputError("the fusion scorer needs the features and the Dirichlet of the training set")
    terms = (_measure("mpu", scores), _cross_fitted(Mahalanobis.fit, scores))
    references = [term(usable[0]) for term in terms]
    return lambda part: np.sum(
        [
            (term(part) - reference.mean()) / (reference.std() if np.ptp(reference) > 0 else 1)
            for term, reference in zip(terms, references, strict=True)
        ],
        axis=0,
    )


_LOGITS = (_output("logits"),)
_FEATURES = (_output("features"), _training("features"))

SCORERS: dict[str, Scorer] = {
    "mpu": Scorer("MPU", "−log(1 + MPU)", (_dirichlet_or_summary,), _ranking(partial(_measure, "mpu"))),
    "voe": Scorer("VoE", "vacuity K/S", (_dirichlet_or_summary,), _ranking(partial(_measure, "voe"))),
    "mi": Scorer("MI", "mutual information, nats", (_dirichlet,), _ranking(partial(_measure, "mi"))),
    "de": Scorer("DE", "differential entropy, nats", (_dirichlet,), _ranking(partial(_measure, "de"))),
    "softmax": Scorer(
        "SoftMax",
        "1 − max probability",
        (_output("probabilities", "pass_probabilities", "logits", "confidence"),),
        _ranking(lambda scores: _softmax),
    ),
    "bald": Scorer(
        "BALD", "disagreement of the passes, nats", (_output("pass_probabilities"),), lambda scores: _bald
    ),
    "openmax": Scorer(
        "OpenMax",
        "probability of unknown",
        (*_FEATURES, *_LOGITS, _training("logits")),
        _openmax,
        decides=True,
    ),
    "kernel": Scorer(
        "Kernel", "−max kernel value", (_output("kernel"),), _of_output("kernel", probabilities.negative_max)
    ),
    "knn": Scorer(
        "KNN",
        "distance to the k-th nearest training feature",
        _FEATURES,
        _distance(lambda features, labels: NearestNeighbours.fit(features)),
    ),
    "mahalanobis": Scorer(
        "Mahalanobis", "squared distance to the nearest class", _FEATURES, _distance(Mahalanobis.fit)
    ),
    "rmds": Scorer("RMDS", "relative squared distance", _FEATURES, _distance(RelativeMahalanobis.fit)),
    "fdbd": Scorer(
        "fDBD", "−relative distance to the boundaries", (*_FEATURES, *_LOGITS, _last_layer), _ranking(_fdbd)
    ),
    "gen": Scorer(
        "GEN", "generalised entropy", _LOGITS, _of_output("logits", probabilities.generalised_entropy)
    ),
    "energy": Scorer(
        "Energy", "−logsumexp of the logits", _LOGITS, _of_output("logits", probabilities.energy)
    ),
    "max_logit": Scorer("Max logit", "−max logit", _LOGITS, _of_output("logits", probabilities.negative_max)),
    "fusion": Scorer(
        "Fusion", "MPU's and Mahalanobis's z-scores, summed", (_dirichlet, *_FEATURES), _ranking(_fusion)
    ),
}

# DEAR's result files come scored already. No model of ours can name this one.
STORED = "stored"
_STORED_SCORER = Scorer(
    "Stored", "the model's own uncertainty", (_output("uncertainty"),), _of_output("uncertainty", np.asarray)
)


def scorer_named(name: str) -> Scorer:
    if name == STORED:
        return _STORED_SCORER
    if name not in SCORERS:
        raise InputError(f"there is no scorer {name!r}; choose from {', '.join(SCORERS)}")
    return SCORERS[name]


def applicable_scorers(scores: Scores) -> list[str]:
    """The names of all scorers that have what they need."""
    return [name for name in (STORED, *SCORERS) if not scorer_named(name).lacks(scores)]
