"""The margin-aware predictive uncertainty (MPU) of a Dirichlet.

MPU = (K − 1)·α_ŷ − Σ_{j≠ŷ} α_j = K·max α − S is a confidence: the sum of the top class's leads over the
others. Evidence for a rival lowers it, where vacuity counts all evidence as certainty.
"""

import numpy as np
from numpy.typing import ArrayLike


def mpu_confidence(log_alpha: ArrayLike) -> np.ndarray:
    """MPU itself, K·max α − S, (N,), from log α (N, K). Higher is more confident."""
    return np.exp(_log_mpu(log_alpha))


def mpu(log_alpha: ArrayLike) -> np.ndarray:
    """The uncertainty −log(1 + MPU), (N,), from log α (N, K). It is finite even where α would overflow."""
    return 0.0 - np.logaddexp(0, _log_mpu(log_alpha))


def _log_mpu(log_alpha: ArrayLike) -> np.ndarray:
    values = np.asarray(log_alpha, dtype=np.float64)
    top = values.max(axis=-1)
    relative_margin = -np.expm1(values - top[..., None]).sum(axis=-1)
    with np.errstate(divide="ignore"):
        return top + np.log(relative_margin)
