"""A cluster bootstrap of the metrics, which resamples whole recordings as their clips fail together."""

import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mpu_action.evaluation.method import MethodResult, official_weights
from mpu_action.evaluation.open_f1 import DRAWS, OpenF1
from mpu_action.evaluation.ranking import Ranking, rank_first_lower, rank_second_higher
from mpu_action.scoring.scores import ScoredSet, Scores

_WEIGHTS_AT_ONCE = 100_000  # small enough to stay in the processor's cache
_MANY_UNKNOWN_CLASSES = 60


class Column(NamedTuple):
    figure: str  # a key of FIGURES
    unknown_set: str | None = None  # None for the figures of the known set alone


def fingerprint(part: ScoredSet) -> str:
    """A hash that is equal for sets of the same samples, recordings and labels, in whatever order."""
    samples = sorted(zip(part.ids.tolist(), part.groups.tolist(), part.labels.tolist(), strict=True))
    return hashlib.sha256(ascii((part.role, part.official_size, samples)).encode()).hexdigest()


class Bootstrap:
    """Resamples test sets. Sets with the same fingerprint get the same resamples, so tests are paired."""

    def __init__(self, resamples: int) -> None:
        self.resamples = resamples
        self._times_drawn: dict[str, np.ndarray] = {}

    def figures(
        self, scores: Scores, method: MethodResult, fingerprints: dict[str, str]
    ) -> dict[Column, np.ndarray]:
        """The protocol's headline figures in each resample, in percent. A set of one recording gives none."""
        found: dict[Column, np.ndarray] = {}
        for unknown in (None, *scores.with_role("unknown")):
            parts = [scores.known] if unknown is None else [scores.known, unknown]
            if self.resamples == 0 or any(len(np.unique(part.groups)) < 2 for part in parts):
                continue
            statistics = _known(scores, method) if unknown is None else _open_set(scores, method, unknown)
            blocks = [
                [statistic(weights) for statistic in statistics.values()]
                for weights in self._weights(parts, fingerprints)
            ]
            for figure, shares in zip(statistics, np.concatenate(blocks, axis=1), strict=True):
                found[Column(figure, None if unknown is None else unknown.name)] = 100 * shares
        return found

    def _weights(self, parts: list[ScoredSet], fingerprints: dict[str, str]) -> Iterator[np.ndarray]:
        """Blocks (B, N) of how often each sample is drawn, with the sets' samples concatenated."""
        recordings = [np.unique(part.groups, return_inverse=True)[1] for part in parts]
        counts = [
            self._draw(fingerprints[part.name], index.max() + 1)
            for part, index in zip(parts, recordings, strict=True)
        ]
        step = max(1, _WEIGHTS_AT_ONCE // sum(map(len, recordings)))
        for start in range(0, self.resamples, step):
            blocks = [
                drawn[start : start + step].take(index, axis=1)
                for drawn, index in zip(counts, recordings, strict=True)
            ]
            yield np.concatenate(blocks, axis=1).astype(np.float64)

    def _draw(self, key: str, recordings: int) -> np.ndarray:
        if key not in self._times_drawn:
            random = np.random.default_rng(int(key, 16))
            draws = (random.integers(recordings, size=recordings) for _ in range(self.resamples))
            self._times_drawn[key] = np.stack(
                [np.bincount(draw, minlength=recordings).astype(np.uint8) for draw in draws]
            )
        return self._times_drawn[key]


_Statistics = dict[str, Callable[[np.ndarray], np.ndarray]]


def _mean(flags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ flags / weights.sum(axis=1)


def _known(scores: Scores, method: MethodResult) -> _Statistics:
    answers = method.answers[scores.known.name]
    correct = answers.predictions == scores.known.labels
    statistics: _Statistics = {"accuracy": lambda weights: _mean(correct, weights)}
    if scores.protocol == "image":
        statistics["misclassification_ap"] = Ranking(-answers.uncertainty, correct).average_precision
    return statistics


def _open_set(scores: Scores, method: MethodResult, part: ScoredSet) -> _Statistics:
    known, unknown = method.answers[scores.known.name], method.answers[part.name]
    if scores.protocol == "image":
        ranking = rank_first_lower(known.uncertainty, unknown.uncertainty)
        official = official_weights(scores.known, part)
        return {"ood_ap": lambda weights: ranking.average_precision(weights * official)}

    statistics: _Statistics = {"auroc": rank_second_higher(known.uncertainty, unknown.uncertainty).auroc}
    if known.decisions is None or unknown.decisions is None:
        return statistics
    classes, size = len(scores.class_names), len(known.decisions)
    kept, rejected = known.decisions < classes, unknown.decisions == classes
    f1 = OpenF1(scores.known.labels, known.decisions, part.labels, unknown.decisions, classes)
    # With hundreds of unknown classes, one draw of each size varies as the ten do, at a tenth of the cost.
    draws = 1 if f1.unknown_classes > _MANY_UNKNOWN_CLASSES else DRAWS
    offset = f1.curve().open_maf1 - f1.curve(draws=draws).open_maf1
    statistics["open_maf1"] = lambda weights: np.array(
        [offset + f1.curve(row[:size], row[size:], draws).open_maf1 for row in weights]
    )
    statistics["thresholded_auc"] = lambda weights: (
        (_mean(kept, weights[:, :size]) + _mean(rejected, weights[:, size:])) / 2
    )
    return statistics
