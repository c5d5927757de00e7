"""Open maF1 (DEAR, ICCV 2021): macro-F1 over K + 1 labels as ever more unknown classes join the test set."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

DRAWS = 10


@dataclass(frozen=True)
class OpennessCurve:
    """One point for each number of unknown classes from 1 to C, as shares from 0 to 1."""

    openness: np.ndarray
    mean: np.ndarray  # of the macro-F1 over the draws
    std: np.ndarray

    @property
    def open_maf1(self) -> float:
        return float(np.average(self.mean, weights=self.openness))

    @property
    def open_maf1_std(self) -> float:
        return float(np.average(self.std, weights=self.openness))


class OpenF1:
    """Macro-F1 by openness, from sums of per-class counts. Decisions run from 0 to K, which is unknown."""

    def __init__(
        self,
        known_labels: np.ndarray,
        known_decisions: np.ndarray,
        unknown_labels: np.ndarray,
        unknown_decisions: np.ndarray,
        classes: int,
    ) -> None:
        self._labels, self._decisions, self._classes = known_labels, known_decisions, classes
        present, index = np.unique(unknown_labels, return_inverse=True)
        self.unknown_classes = len(present)
        self._cells = index * (classes + 1) + unknown_decisions

    def curve(
        self,
        known_weights: np.ndarray | None = None,
        unknown_weights: np.ndarray | None = None,
        draws: int = DRAWS,
    ) -> OpennessCurve:
        """The openness curve with optional sample weights, over the first `draws` of the protocol's ten."""
        labels, unknown = self._classes + 1, self.unknown_classes
        weights = np.ones(len(self._labels)) if known_weights is None else known_weights
        correct = np.bincount(self._labels, weights * (self._labels == self._decisions), labels)
        sizes = np.bincount(self._labels, weights, labels) + np.bincount(self._decisions, weights, labels)
        by_class = np.bincount(self._cells, unknown_weights, unknown * labels).reshape(unknown, labels)

        drawn = _drawn_classes(unknown)[:, :draws].reshape(-1, unknown) @ by_class.astype(np.float64)
        hits = np.tile(correct, (len(drawn), 1))
        hits[:, -1] = drawn[:, -1]
        true_plus_predicted = sizes + drawn
        true_plus_predicted[:, -1] += drawn.sum(axis=1)
        # As in scikit-learn, a label that is neither true nor predicted anywhere does not count.
        occurs = true_plus_predicted > 0
        f1 = 2 * hits / np.where(occurs, true_plus_predicted, 1)
        macro = (f1.sum(axis=1) / occurs.sum(axis=1)).reshape(unknown, draws)
        openness = 1 - np.sqrt(2 * self._classes / (2 * self._classes + np.arange(1, unknown + 1)))
        return OpennessCurve(openness, macro.mean(axis=1), macro.std(axis=1))


@lru_cache(maxsize=4)
def _drawn_classes(count: int) -> np.ndarray:
    """(C, DRAWS, C): 1 where a draw of i + 1 classes holds the class. DEAR's draws, from seed 123."""
    random = np.random.RandomState(123)
    chosen = np.zeros((count, DRAWS, count))
    for size in range(1, count + 1):
        for draw in range(DRAWS):
            chosen[size - 1, draw, random.choice(count, size, replace=False)] = 1
    return chosen
