"""Dirichlet measures, scorers and thresholds, on NumPy and SciPy."""

from mpu_action.scoring import scorers, fusion, stillness  # noqa: F401  # isort: skip (they register the scorers)
from mpu_action.scoring.dirichlet import differential_entropy, mutual_information, vacuity
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.mpu import mpu

__all__ = ["Evidence", "differential_entropy", "mpu", "mutual_information", "vacuity"]
