"""Cross-validation by recording. It sets the threshold, and estimates how the model will do on new clips."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpu_action.recognizer.heads import EVIDENCE, FittedHead
from mpu_action.scoring.calibration import group_folds
from mpu_action.scoring.dirichlet import uce_loss

# With many folds, each fold's model is nearly the final one, so their scores can set its threshold.
_FOLDS = 10
_FOLDS_OF_MANY_CLIPS = 5
_MANY_CLIPS = 2000
_CLASS_FOLDS = 5
_ORDER_WEIGHTS = (1.0, 3.0, 9.0)
_ORDER_FOLDS = 4


@dataclass(frozen=True)
class TrainingSet:
    descriptors: np.ndarray  # (N, D)
    labels: np.ndarray  # (N,)
    groups: np.ndarray  # (N,)
    channels: int  # of the backbone
    scorer: str
    order_weight: float = 1.0

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def folds(self) -> np.ndarray:
        count = _FOLDS_OF_MANY_CLIPS if len(self.labels) > _MANY_CLIPS else _FOLDS
        return group_folds(self.groups, self.labels, count)

    def head(self, rows: np.ndarray | slice, classes: np.ndarray | None = None) -> FittedHead:
        """Trained on these rows, for these of the classes or all."""
        classes = np.arange(self.classes) if classes is None else classes
        labels = np.searchsorted(classes, self.labels[rows])
        return FittedHead.train(
            self.descriptors[rows], labels, len(classes), self.channels, self.scorer, self.order_weight
        )

    def held_out(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's `logits_and_terms`, from the head of the other folds."""
        logits, terms = np.empty((len(folds), self.classes)), np.empty((len(folds), 2))
        for fold in np.unique(folds):
            out = folds == fold
            logits[out], terms[out] = self.head(~out).logits_and_terms(self.descriptors[out])
        return logits, terms


@dataclass(frozen=True)
class Judged:
    logits: np.ndarray  # (N, K); −inf for a class that was left out
    uncertainty: np.ndarray  # (N,)


def with_best_order_weight(data: TrainingSet) -> TrainingSet:
    """Only order tells sitting down from standing up, but to many other actions it is noise."""
    folds = group_folds(data.groups, data.labels, _ORDER_FOLDS)

    def held_out_loss(weight: float) -> float:
        logits, _ = replace(data, scorer="mpu", order_weight=weight).held_out(folds)
        return float(uce_loss(EVIDENCE.log_alpha(logits), data.labels).mean())

    return replace(data, order_weight=min(_ORDER_WEIGHTS, key=held_out_loss))


def calibrated_head(data: TrainingSet, keep: float) -> tuple[FittedHead, float, Judged]:
    """The head of all clips, its threshold, and each clip as judged by a head without its recording."""
    logits, terms = data.held_out(data.folds())
    head = data.head(slice(None)).standardised(terms)
    uncertainty = head.uncertainty(terms)
    return head, conformal_threshold(uncertainty, keep), Judged(logits, uncertainty)


def as_unknowns(data: TrainingSet, keep: float, threshold: float) -> Judged | None:
    """Each clip as judged by a head that never saw its class; None where too few classes would be left.

    Those heads have a threshold of their own, so the uncertainties are shifted to put it at `threshold`.
    """
    folds = data.folds()
    class_folds = min(_CLASS_FOLDS, data.classes, int(folds.max()) + 1)
    if data.classes - math.ceil(data.classes / class_folds) < 2:
        return None
    terms = np.empty((len(folds), 2))
    logits, known_terms = np.full((len(folds), data.classes), -np.inf), []
    for fold in np.unique(folds):
        classes = np.flatnonzero(np.arange(data.classes) % class_folds != fold % class_folds)
        known = np.isin(data.labels, classes)
        if not (known & (folds != fold)).any():
            return None
        head = data.head(known & (folds != fold), classes)
        known_terms.append(head.logits_and_terms(data.descriptors[known & (folds == fold)])[1])
        if fold < class_folds:
            logits[np.ix_(~known, classes)], terms[~known] = head.logits_and_terms(data.descriptors[~known])
    reference = np.concatenate(known_terms)
    if len(reference) < 2:
        return None
    head = head.standardised(reference)
    shift = threshold - conformal_threshold(head.uncertainty(reference), keep)
    return Judged(logits, head.uncertainty(terms) + shift)


def conformal_threshold(uncertainty: np.ndarray, keep: float) -> float:
    """A new clip like these is at or below it with a chance of at least `keep`, given enough of them."""
    rank = math.ceil(round(keep * (len(uncertainty) + 1), 9))
    return float(np.sort(uncertainty)[min(rank, len(uncertainty)) - 1])


def recordings_needed(keep: float) -> int:
    """With fewer, even the highest held-out uncertainty is too low a threshold."""
    return math.ceil(round(keep / (1 - keep), 9))


def kept_range(recordings: int, keep: float) -> tuple[float, float]:
    """Where the true share of kept clips lies 9 times in 10, counting each recording once."""
    from scipy.special import betaincinv

    rank = min(keep * (recordings + 1), recordings)
    low, high = betaincinv(rank, recordings + 1 - rank, [0.05, 0.95])
    return float(low), float(high)
