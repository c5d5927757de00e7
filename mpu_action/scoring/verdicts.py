"""Reading a head's outputs: its Dirichlet, the class it names and how sure it is."""

from dataclasses import dataclass

import numpy as np

from mpu_action.scoring.probabilities import softmax
from mpu_action.scoring.scores import ScoredSet, Scores


@dataclass(frozen=True)
class Verdicts:
    """What one scorer makes of one set of N samples."""

    uncertainty: np.ndarray  # (N,) float64: higher is more likely unknown
    predictions: np.ndarray  # (N,) int: the best known class, whatever the uncertainty
    confidence: np.ndarray | None  # (N,): that class's probability, from heads that give one
    decisions: np.ndarray | None = None  # (N,) int: the final answer, K for unknown; None with no threshold


def has_dirichlet(scores: Scores, part: ScoredSet) -> bool:
    return "log_alpha" in part.outputs or (scores.evidence is not None and "logits" in part.outputs)


def log_alpha_of(scores: Scores, part: ScoredSet) -> np.ndarray:
    """(N, K) in float64, for a set that `has_dirichlet`."""
    if "log_alpha" in part.outputs or scores.evidence is None:
        return part.outputs["log_alpha"].astype(np.float64)
    return scores.evidence.log_alpha(part.outputs["logits"])


def probabilities_of(part: ScoredSet) -> np.ndarray:
    """The softmax output (N, K), of a set with probabilities, passes or logits."""
    if "probabilities" in part.outputs:
        return part.outputs["probabilities"].astype(np.float64)
    if "pass_probabilities" in part.outputs:
        return part.outputs["pass_probabilities"].mean(axis=1, dtype=np.float64)
    return softmax(part.outputs["logits"])


def classify(scores: Scores, part: ScoredSet) -> tuple[np.ndarray, np.ndarray | None]:
    """The model's own predictions (N,) and their probabilities (N,), if it gives any."""
    outputs = part.outputs
    if "prediction" in outputs:
        return outputs["prediction"], outputs["confidence"]
    if "kernel" in outputs:
        return outputs["kernel"].argmax(axis=1), None
    if has_dirichlet(scores, part):
        # Raw logits settle the ties that the clamp or ReLU makes in α.
        ranked = outputs["log_alpha"] if "log_alpha" in outputs else outputs["logits"]
        return ranked.argmax(axis=1), softmax(log_alpha_of(scores, part)).max(axis=1)
    probabilities = probabilities_of(part)
    return probabilities.argmax(axis=1), probabilities.max(axis=1)
