"""Dirichlet measures, scorers and calibration, on NumPy and SciPy."""

from mpu_action.scoring.dirichlet import differential_entropy, mpu, mutual_information, vacuity
from mpu_action.scoring.evidence import Evidence

__all__ = ["Evidence", "differential_entropy", "mpu", "mutual_information", "vacuity"]
