"""How a head's logits become Dirichlet parameters, for scoring. `evidential` does the same on torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mpu_action.errors import InputError

EVIDENCE_FUNCTIONS = ("exp", "softplus", "relu")


@dataclass(frozen=True)
class Evidence:
    """α = function(logits) + prior. `clamp` limits the logits to ±clamp first, for exp evidence only."""

    function: str = "exp"
    clamp: float | None = 10.0
    prior: float = 1.0

    def __post_init__(self) -> None:
        if self.function not in EVIDENCE_FUNCTIONS:
            raise InputError(f"evidence is {self.function!r}; choose from {', '.join(EVIDENCE_FUNCTIONS)}")
        if self.clamp is not None and not (isinstance(self.clamp, int | float) and self.clamp > 0):
            raise InputError(f"the clamp is {self.clamp!r}; it must be a positive number or None")
        if not (isinstance(self.prior, int | float) and 0 < self.prior < np.inf):
            raise InputError(f"the prior is {self.prior!r}; it must be a positive number")

    def log_alpha(self, logits: ArrayLike) -> np.ndarray:
        """log α in float64, which stays finite where α itself would overflow."""
        values = np.asarray(logits, dtype=np.float64)
        if self.function == "exp":
            if self.clamp is not None:
                values = np.clip(values, -self.clamp, self.clamp)
            return np.logaddexp(values, np.log(self.prior))
        evidence = np.logaddexp(values, 0) if self.function == "softplus" else np.maximum(values, 0)
        return np.log(evidence + self.prior)
