"""The built-in scorers but fusion. Their formulas are in the modules that they call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.errors import InputError
from mpu_action.scoring import dirichlet, probabilities
from mpu_action.scoring.answers import Answers, probabilities_of
from mpu_action.scoring.features import Mahalanobis, NearestNeighbours, RelativeMahalanobis, fdbd
from mpu_action.scoring.mpu import mpu
from mpu_action.scoring.openmax import OpenMax
from mpu_action.scoring.scorer import Scorer, register_scorer, scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores


def _register_formula(name: str, title: str, unit: str, output: str, formula: Callable[[Any], Any]) -> None:
    """Register a scorer that learns nothing, and is a function of one output."""
    members = {"name": name, "title": title, "unit": unit, "reads": (output,), "__module__": __name__}
    methods = {
        "uncertainty": lambda _, given: formula(given[output]),
        "__reduce__": lambda _: (scorer_named, (name,)),  # pickle cannot find the class by its name
    }
    register_scorer(type(title, (Scorer,), {**members, **methods}))


class _SummaryMeasure(Scorer):
    """A measure that also follows from max α/S and K/S, which DEAR's files store."""

    reads = ("log_alpha",)

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        if "prediction" not in part.outputs:
            return super().missing(scores, part)
        # Nothing in those files marks an evidential model. But every α is at least 1, which leaves the
        # largest between S/K and S − (K − 1).
        classes, rounding = len(scores.class_names), 1e-5
        vacuity, top = part.outputs["uncertainty"], part.outputs["confidence"]
        possible = (vacuity > 0) & (top >= 1 / classes - rounding)
        possible &= top <= 1 - vacuity * (1 - 1 / classes) + rounding
        if possible.all():
            return None
        return (
            f"an evidential model's results, but no Dirichlet over {classes} classes gives the confidence "
            f"and uncertainty of {(~possible).sum():,} of the {len(possible):,} samples of {part.name!r}"
        )


@register_scorer
class MPU(_SummaryMeasure):
    name, title, unit = "mpu", "MPU", "−log(1 + MPU)"

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        if "log_alpha" in outputs:
            return mpu(outputs["log_alpha"])
        classes = outputs["class_count"]
        strength = classes / outputs["uncertainty"]
        return -np.log1p(strength * np.maximum(classes * outputs["confidence"] - 1, 0))


@register_scorer
class Vacuity(_SummaryMeasure):
    name, title, unit = "voe", "VoE", "vacuity K/S"

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return dirichlet.vacuity(outputs["log_alpha"]) if "log_alpha" in outputs else outputs["uncertainty"]


_register_formula("mi", "MI", "mutual information, nats", "log_alpha", dirichlet.mutual_information)
_register_formula("de", "DE", "differential entropy, nats", "log_alpha", dirichlet.differential_entropy)


@register_scorer
class Softmax(Scorer):
    name, title, unit = "softmax", "SoftMax", "1 − max probability"
    _ANY_OF = ("probabilities", "pass_probabilities", "logits", "confidence")

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        if part.outputs.keys() & self._ANY_OF:
            return None
        return f"{' or '.join(self._ANY_OF)}, but the set {part.name!r} holds only {', '.join(part.outputs)}"

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        if "confidence" in outputs:
            return 1 - outputs["confidence"]
        return probabilities.one_minus_max(probabilities_of(outputs))


@register_scorer
class BALD(Scorer):
    name, title, unit = "bald", "BALD", "disagreement of the passes, nats"
    reads = ("pass_probabilities",)

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return probabilities.bald(outputs["pass_probabilities"])

    def answers(self, outputs: Arrays, uncertainty: np.ndarray) -> Answers:
        return super().answers({"pass_probabilities": outputs["pass_probabilities"]}, uncertainty)


@register_scorer
class OpenMaxScorer(Scorer):
    name, title, unit = "openmax", "OpenMax", "probability of unknown"
    reads = learns_from = ("features", "logits")
    cross_fits, decides = False, True

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        if part.is_cross_validated:
            return "test clips that one head scored, and these are cross-validated"
        return super().missing(scores, part)

    def learn(self, train: Arrays) -> Arrays:
        return vars(OpenMax.fit(train["features"], train["logits"], train["labels"]))

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return self._revised(outputs)[:, -1]

    def answers(self, outputs: Arrays, uncertainty: np.ndarray) -> Answers:
        return replace(super().answers(outputs, uncertainty), decisions=self._revised(outputs).argmax(axis=1))

    def _revised(self, outputs: Arrays) -> np.ndarray:
        return OpenMax(**self.state).probabilities(outputs["features"], outputs["logits"])


_register_formula("kernel", "Kernel", "−max kernel value", "kernel", probabilities.negative_max)


@dataclass(frozen=True)
class _FeatureDistance(Scorer):
    """A distance between L2-normalised features and the training set's.

    `columns`, a start and a stop, picks a range of the features. Normalising hides how far out a point lies;
    a long `constant_coordinate`, which is appended first, makes that scaling nearly the same for all.
    """

    distance: ClassVar[Any]
    reads = learns_from = ("features",)

    columns: tuple[int, int] | None = None
    constant_coordinate: float = 0.0

    def __post_init__(self) -> None:
        if self.columns is not None and not (
            len(self.columns) == 2 and 0 <= self.columns[0] < self.columns[1]
        ):
            raise ValueError(f"columns is {self.columns}; it takes a start and a larger stop")

    def learn(self, train: Arrays) -> Arrays:
        return vars(self.distance.fit(self._points(train), train["labels"]))

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return self._learnt.uncertainty(self._points(outputs))

    @cached_property
    def _learnt(self) -> Any:
        return self.distance(**self.state)

    def _points(self, outputs: Arrays) -> np.ndarray:
        points = outputs["features"]
        if self.columns is not None:
            if self.columns[1] > points.shape[1]:
                raise InputError(f"the columns {self.columns} lie beyond the {points.shape[1]} features")
            points = points[:, slice(*self.columns)]
        if self.constant_coordinate:
            points = np.column_stack([points, np.full(len(points), self.constant_coordinate, points.dtype)])
        return points


@register_scorer
class KNN(_FeatureDistance):
    name, title, unit = "knn", "KNN", "distance to the k-th nearest training feature"
    distance = NearestNeighbours

    def learn(self, train: Arrays) -> Arrays:
        return vars(NearestNeighbours.fit(self._points(train)))


@register_scorer
class MahalanobisScorer(_FeatureDistance):
    name, title, unit = "mahalanobis", "Mahalanobis", "squared distance to the nearest class"
    distance = Mahalanobis


@register_scorer
class RMDS(_FeatureDistance):
    name, title, unit = "rmds", "RMDS", "relative squared distance"
    distance = RelativeMahalanobis


@register_scorer
class FDBD(Scorer):
    name, title, unit = "fdbd", "fDBD", "−relative distance to the boundaries"
    reads, learns_from = ("features", "logits"), ("features",)
    cross_fits = False

    def missing(self, scores: Scores, part: ScoredSet) -> str | None:
        no_layer = (
            None
            if "weight" in scores.last_layer
            else "the weights of a linear last layer, which are not stored"
        )
        return super().missing(scores, part) or no_layer

    def learn(self, train: Arrays) -> Arrays:
        return {"weight": train["weight"], "train_mean": train["features"].mean(axis=0, dtype=np.float64)}

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        return fdbd(outputs["features"], outputs["logits"], **self.state)


_register_formula("gen", "GEN", "generalised entropy", "logits", probabilities.generalised_entropy)
_register_formula("energy", "Energy", "−logsumexp of the logits", "logits", probabilities.energy)
_register_formula("max_logit", "Max logit", "−max logit", "logits", probabilities.negative_max)
