"""The terms of the EDL family's losses, for each sample (N,), from α (N, K) and class indices or soft labels.

They subtract terms of size S·log S, so they are computed in float64 and returned in α's type.
"""

import torch
from torch import Tensor

from mpu_action.evidential.evidence import as_distribution


def squared_error(alpha: Tensor, labels: Tensor) -> Tensor:
    """Σ (y − p)², with p = α/S."""
    return (as_distribution(labels, alpha) - alpha / alpha.sum(-1, keepdim=True)).square().sum(-1)


def expected_squared_error(alpha: Tensor, labels: Tensor) -> Tensor:
    """Σ [(y − p)² + p(1 − p)/(S + 1)]: the squared error's mean over the Dirichlet (Sensoy et al., 2018)."""
    return _expected_squared_errors(alpha, labels).sum(-1)


def fisher_weighted_error(alpha: Tensor, labels: Tensor) -> Tensor:
    """`expected_squared_error` with each class weighted by ψ₁(α) (Deng et al., 2023)."""
    return (torch.polygamma(1, alpha) * _expected_squared_errors(alpha, labels)).sum(-1)


def fisher_log_determinant(alpha: Tensor) -> Tensor:
    """log det of the Dirichlet's Fisher information, diag ψ₁(α) − ψ₁(S)."""
    precise = _in_float64(alpha)
    trigamma = torch.polygamma(1, precise)
    shared = torch.polygamma(1, precise.sum(-1)) * trigamma.reciprocal().sum(-1)
    return (trigamma.log().sum(-1) + torch.log1p(-shared)).to(alpha.dtype)


def misleading_evidence(alpha: Tensor, labels: Tensor, prior: float) -> Tensor:
    """KL(Dir(e·(1 − y) + prior) ‖ Dir(prior)), which is zero where only the true class has evidence."""
    precise = _in_float64(alpha)
    wrong = (precise - prior) * (1 - as_distribution(labels, precise))
    flat = _dirichlet(torch.full_like(precise, prior))
    return torch.distributions.kl_divergence(_dirichlet(wrong + prior), flat).to(alpha.dtype)


def dirichlet_entropy(alpha: Tensor) -> Tensor:
    return _dirichlet(_in_float64(alpha)).entropy().to(alpha.dtype)


def correct_evidence(logits: Tensor, alpha: Tensor, labels: Tensor) -> Tensor:
    """(K/S)·z_y with K/S held fixed. It has a gradient where there is no evidence (Pandey and Yu, 2023)."""
    vacuity = alpha.shape[-1] / alpha.detach().sum(-1)
    return vacuity * (as_distribution(labels, alpha) * logits).sum(-1)


def _expected_squared_errors(alpha: Tensor, labels: Tensor) -> Tensor:
    strength = alpha.sum(-1, keepdim=True)
    mean = alpha / strength
    return (as_distribution(labels, alpha) - mean).square() + mean * (1 - mean) / (strength + 1)


def _dirichlet(alpha: Tensor) -> torch.distributions.Dirichlet:
    # Unchecked, so that a diverged run gives a loss of NaN, which training reports, and not a traceback.
    return torch.distributions.Dirichlet(alpha, validate_args=False)


def _in_float64(values: Tensor) -> Tensor:
    return values if values.device.type == "mps" else values.double()  # Apple's GPUs have no float64
