"""Moving the threshold with the scores, and counting the answers that changed all the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpu_action.errors import InputError
from mpu_action.recognizer.backbone import Arrays
from mpu_action.recognizer.heads import Head

_NEAREST_SHARE = 0.2
_FEWEST_NEAREST = 5


@dataclass(frozen=True)
class Answers:
    closest: np.ndarray  # (N,)
    uncertainty: np.ndarray  # (N,)

    @classmethod
    def of(cls, head: Head, clips: Sequence[Arrays]) -> "Answers":
        answers = cls(*map(np.array, zip(*map(head.judge, clips), strict=True)))
        if not np.isfinite(answers.uncertainty).all():
            raise InputError("the export's scores are not finite; choose another precision")
        return answers

    def decisions(self, threshold: float) -> np.ndarray:
        """−1 for unknown."""
        return np.where(self.uncertainty <= threshold, self.closest, -1)


def threshold_shift(before: np.ndarray, after: np.ndarray, threshold: float) -> float:
    """How far the quantiles nearest to the threshold have moved, so that the same share of clips is kept.

    It needs no labels, and the clips may be any mix of known and unknown ones.
    """
    before, after = np.sort(before), np.sort(after)
    count = max(_FEWEST_NEAREST, round(_NEAREST_SHARE * len(before)))
    nearest = np.argsort(np.abs(before - threshold))[:count]
    return float(np.median((after - before)[nearest]))


def changes(before: Answers, after: Answers, threshold: float, shift: float) -> dict[str, Any]:
    old, new = before.decisions(threshold), after.decisions(threshold + shift)
    return {
        "clips": len(old),
        "rejected_before": int((old < 0).sum()),
        "rejected_after": int((new < 0).sum()),
        "decisions_changed": int((old != new).sum()),
        "closest_changed": int((before.closest != after.closest).sum()),
    }
