"""Dirichlet measures, scorers and thresholds, on NumPy and SciPy."""

from mpu_action.scoring import scorers, fusion, psl, stillness  # noqa: F401  # isort: skip (they register scorers)
from mpu_action.scoring.dirichlet import differential_entropy, mutual_information, vacuity
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.mpu import mpu, mpu_confidence
from mpu_action.scoring.scorer import Scorer, register_scorer

__all__ = [
    "Evidence",
    "Scorer",
    "differential_entropy",
    "mpu",
    "mpu_confidence",
    "mutual_information",
    "register_scorer",
    "vacuity",
]
