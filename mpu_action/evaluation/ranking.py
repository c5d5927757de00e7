"""Figures that need no threshold, as shares from 0 to 1.

They equal scikit-learn's. One sort serves them all, and every reweighting that a bootstrap asks for.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray

    def area(self) -> float:
        return float((np.diff(self.x) * (self.y[1:] + self.y[:-1])).sum() / 2)


class Ranking:
    """Samples from the highest score down, where a high score claims "positive". Ties move together.

    `weights`, where taken, are (N,), or (B, N) for B results at once.
    """

    def __init__(self, scores: np.ndarray, positive: np.ndarray) -> None:
        order = np.argsort(-scores, kind="stable")
        self._positives, self._negatives = order[positive[order]], order[~positive[order]]
        descending = scores[order]
        new_step = np.append(True, descending[1:] != descending[:-1])
        steps = np.cumsum(new_step)
        # How many positives and negatives lie at or above each distinct score, after a first 0.
        self._true = np.cumsum(np.bincount(steps[positive[order]], minlength=steps[-1] + 1))
        self._false = np.cumsum(np.bincount(steps[~positive[order]], minlength=steps[-1] + 1))
        self._step_of_positive = steps[positive[order]]
        self._size = len(scores)

    def roc(self, counted: np.ndarray | None = None) -> Curve:
        """The true-positive rate against the false-positive rate. Only `counted` (N,) positives raise it."""
        true = self._true if counted is None else _running_sums(counted[self._positives])[self._true]
        return Curve(self._false / self._false[-1], true / self._true[-1])

    def auroc(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The area under the ROC curve, or NaN unless there are both positives and negatives."""
        positives, negatives = self._split(weights)
        false, steps = _running_sums(negatives), self._step_of_positive
        outranked_by = false.take(self._false[steps - 1], axis=-1) + false.take(self._false[steps], axis=-1)
        pairs = positives.sum(axis=-1) * false[..., -1]
        return 1 - _share((positives * outranked_by).sum(axis=-1) / 2, pairs, np.nan)

    def average_precision(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The average precision, or NaN if there are no positives."""
        positives, negatives = self._split(weights)
        true = _running_sums(positives).take(self._true[self._step_of_positive], axis=-1)
        false = _running_sums(negatives).take(self._false[self._step_of_positive], axis=-1)
        precision = true / np.maximum(true + false, np.finfo(np.float64).tiny)
        return _share((positives * precision).sum(axis=-1), positives.sum(axis=-1), np.nan)

    def precision_recall_area(self) -> float:
        """The trapezoid area under the precision-recall curve from (0, 1); not the average precision."""
        true, false = self._true, self._false
        return Curve(true / true[-1], _share(true, true + false, 1)).area()

    def fpr_nearest(self, tpr: float) -> float:
        """The false-positive rate at the point of scikit-learn's `roc_curve` that is nearest to `tpr`."""
        true, false = self._true, self._false
        corner = np.ones(len(true), dtype=bool)
        corner[2:-1] = (np.diff(true[1:], 2) != 0) | (np.diff(false[1:], 2) != 0)
        return float(false[corner][np.abs(true[corner] / true[-1] - tpr).argmin()] / false[-1])

    def fpr_reaching(self, tpr: float) -> float:
        """The false-positive rate at the first point whose true-positive rate is at least `tpr`."""
        roc = self.roc()
        return float(roc.x[np.argmax(roc.y >= tpr)])

    def _split(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        amounts = np.ones(self._size) if weights is None else weights
        return amounts.take(self._positives, axis=-1), amounts.take(self._negatives, axis=-1)


def rank_second_higher(first: np.ndarray, second: np.ndarray) -> Ranking:
    """Rank two sets by falling uncertainty, with the second set as the positives."""
    return Ranking(np.concatenate([first, second]), np.arange(len(first) + len(second)) >= len(first))


def rank_first_lower(first: np.ndarray, second: np.ndarray) -> Ranking:
    """Rank two sets by rising uncertainty, with the first set as the positives."""
    return Ranking(-np.concatenate([first, second]), np.arange(len(first) + len(second)) < len(first))


def oscr_curve(known: np.ndarray, correct: np.ndarray, unknown: np.ndarray) -> Curve:
    """The OSCR curve of uncertainties: the share of known kept and correct against that of unknown kept."""
    return rank_first_lower(known, unknown).roc(np.append(correct, np.zeros(len(unknown))))


def _running_sums(amounts: np.ndarray) -> np.ndarray:
    """The cumulative sums (..., N + 1) along the last axis, starting with 0."""
    sums = np.zeros((*amounts.shape[:-1], amounts.shape[-1] + 1))
    np.cumsum(amounts, axis=-1, out=sums[..., 1:])
    return sums


def _share(part: np.ndarray, whole: np.ndarray, if_empty: float) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), if_empty, dtype=np.float64), where=whole > 0)
