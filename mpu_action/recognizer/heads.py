"""From a backbone's features to the closest class and an uncertainty, in NumPy alone."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np

from mpu_action.frames.descriptor import ORDERED_PARTS, balance, descriptor, limited, part_slices
from mpu_action.recognizer.backbone import Arrays, under
from mpu_action.scoring.dirichlet import mpu
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.features import Mahalanobis
from mpu_action.scoring.scorers import scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores

FIT_SCORERS = ("fusion", "mpu")
EVIDENCE = Evidence("exp", clamp=None)
_DISTANCE = "distance."
_TERM_WEIGHTS = (1.0, 0.5)  # of MPU and the distance, chosen by cross-validation
_LIFT = 30.0


class Head(Protocol):
    """`settings` (JSON values, with `kind`, `scorer` and `classes`) and `arrays` are all of it."""

    settings: dict[str, Any]
    arrays: Arrays

    def judge(self, features: Arrays) -> tuple[int, float]:
        """One clip's closest class and its uncertainty."""


@dataclass
class FittedHead:
    """What `fit` makes. `arrays` holds:

    centre, scale (D,): of the descriptor
    weight (K, D), bias (K,): the evidential layer
    term_means, term_weights (2,): how MPU's uncertainty and the distance are summed
    distance.*: the arrays of `Mahalanobis`, for fusion only
    """

    settings: dict[str, Any]
    arrays: Arrays

    def __post_init__(self) -> None:
        width = max(part.stop for part in part_slices(self.settings["channels"]).values())
        if self.arrays["weight"].shape != (self.settings["classes"], width):
            raise ValueError("the head's settings do not fit its arrays")
        if self.settings["scorer"] != ("fusion" if under(_DISTANCE, self.arrays) else "mpu"):
            raise ValueError(f"the head was not fitted for the scorer {self.settings['scorer']!r}")

    @classmethod
    def train(
        cls,
        descriptors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        channels: int,
        scorer: str,
        order_weight: float,
    ) -> "FittedHead":
        """Its uncertainty is MPU's until it is `standardised`. `order_weight` multiplies ORDERED_PARTS."""
        from mpu_action.recognizer.uce_layer import train_layer

        centre, scale = balance(descriptors, channels)
        points, emphasis = (descriptors - centre) * scale, np.ones_like(scale)
        for name in ORDERED_PARTS:
            emphasis[part_slices(channels)[name]] = order_weight
        weight, bias = train_layer(limited(points, channels) * emphasis, labels, classes, EVIDENCE.prior)
        arrays = {"centre": centre, "scale": scale, "weight": weight * emphasis, "bias": bias}
        arrays |= {"term_means": np.zeros(2), "term_weights": np.array([1.0, 0.0])}
        if scorer == "fusion":
            distance = Mahalanobis.fit(_appearance(points, channels), labels)
            arrays |= {_DISTANCE + name: values.astype(np.float32) for name, values in vars(distance).items()}
        return cls({"kind": "fitted", "scorer": scorer, "classes": classes, "channels": channels}, arrays)

    def standardised(self, held_out_terms: np.ndarray) -> "FittedHead":
        """For fusion, scale both terms on known clips that were not trained on."""
        if self.settings["scorer"] != "fusion":
            return self
        deviations = held_out_terms.std(axis=0)
        weights = _TERM_WEIGHTS / np.where(deviations > 0, deviations, 1)
        arrays = {"term_means": held_out_terms.mean(axis=0), "term_weights": weights}
        return FittedHead(self.settings, self.arrays | arrays)

    def logits_and_terms(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits (N, K), and (N, 2): MPU's uncertainty and the distance to the nearest class."""
        points = ((descriptors - self.arrays["centre"]) * self.arrays["scale"]).astype(np.float64)
        logits = limited(points, self.settings["channels"]) @ self.arrays["weight"].T + self.arrays["bias"]
        distances = np.zeros(len(points))
        if self.settings["scorer"] == "fusion":
            distance = Mahalanobis(**under(_DISTANCE, self.arrays))
            distances = distance.uncertainty(_appearance(points, self.settings["channels"]))
        return logits, np.column_stack([mpu(EVIDENCE.log_alpha(logits)), distances])

    def uncertainty(self, terms: np.ndarray) -> np.ndarray:
        return (terms - self.arrays["term_means"]) @ self.arrays["term_weights"]

    def judge(self, features: Arrays) -> tuple[int, float]:
        logits, terms = self.logits_and_terms(descriptor(features)[None])
        return int(logits.argmax()), float(self.uncertainty(terms)[0])


class CheckpointHead:
    """A tested checkpoint's scorer, rebuilt from the stored outputs that it learns from."""

    def __init__(self, settings: dict[str, Any], arrays: Arrays) -> None:
        self.settings, self.arrays = settings, arrays
        sets = []
        for role in ("train", "calibration"):
            if part := under(f"{role}.", arrays):
                groups = part["groups"]
                sets.append(ScoredSet(role, role, groups, groups, part["labels"], under("outputs.", part)))
        evidence = settings["evidence"] and Evidence(**settings["evidence"])
        names = tuple(map(str, range(settings["classes"])))
        scores = Scores(names, tuple(sets), settings["scorer"], {}, evidence, under("last_layer.", arrays))
        self._judge = scorer_named(settings["scorer"]).build(scores)

    @classmethod
    def from_scores(cls, scores: Scores) -> "CheckpointHead":
        arrays = {f"last_layer.{name}": values for name, values in scores.last_layer.items()}
        if scorer_named(scores.scorer).lacks(replace(scores, sets=(scores.known,))):
            for part in (*scores.with_role("train"), *scores.with_role("calibration")):
                arrays[f"{part.role}.groups"] = np.unique(part.groups, return_inverse=True)[1]
                arrays[f"{part.role}.labels"] = part.labels
                arrays |= {f"{part.role}.outputs.{name}": values for name, values in part.outputs.items()}
        evidence = scores.evidence and asdict(scores.evidence)
        settings = {"kind": "checkpoint", "scorer": scores.scorer, "classes": len(scores.class_names)}
        return cls({**settings, "evidence": evidence}, arrays)

    def judge(self, features: Arrays) -> tuple[int, float]:
        one = np.zeros(1, dtype=int)
        outputs = {name: values[None] for name, values in features.items()}
        verdicts = self._judge(ScoredSet("new", "known", one, one, one, outputs))
        return int(verdicts.predictions[0]), float(verdicts.uncertainty[0])


def restore_head(settings: dict[str, Any], arrays: Arrays) -> Head:
    kinds: dict[str, Any] = {"fitted": FittedHead, "checkpoint": CheckpointHead}
    return kinds[settings["kind"]](settings, arrays)


def _appearance(points: np.ndarray, channels: int) -> np.ndarray:
    """What the distance is measured on. Flow varies too much between known clips to mark a stranger.

    `Mahalanobis` scales points to unit length, which would hide how far out they lie. Beside one long
    constant coordinate, that scaling is nearly the same for all.
    """
    return np.column_stack([points[:, : part_slices(channels)["change"].stop], np.full(len(points), _LIFT)])
