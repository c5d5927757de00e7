"""Uncertainty cross-entropy: the expected cross-entropy under the predicted Dirichlet."""

import torch
from torch import Tensor

from mpu_action.evidential.evidence import DEFAULT_EVIDENCE, as_distribution, log_alpha_of
from mpu_action.scoring.evidence import Evidence

# Past this log x, ψ(x) = log x − 1/(2x) to the last digit of a float64.
_ASYMPTOTIC_FROM = 18.0


def _digamma_of_exp(log_x: Tensor) -> Tensor:
    exact = torch.digamma(log_x.clamp(max=_ASYMPTOTIC_FROM).exp())
    return torch.where(log_x < _ASYMPTOTIC_FROM, exact, log_x - 0.5 * torch.exp(-log_x))


def uce_of_log_alpha(log_alpha: Tensor, labels: Tensor) -> Tensor:
    """ψ(S) − ψ(α_y) for each sample: (N, K) → (N,)."""
    log_strength = log_alpha.logsumexp(-1, keepdim=True)
    per_class = _digamma_of_exp(log_strength) - _digamma_of_exp(log_alpha)
    return (as_distribution(labels, log_alpha) * per_class).sum(-1)


def uce_loss(logits: Tensor, labels: Tensor, evidence: Evidence = DEFAULT_EVIDENCE) -> Tensor:
    """The loss of each sample (N,), from logits (N, K) and class indices (N,) or soft labels (N, K)."""
    return uce_of_log_alpha(log_alpha_of(logits, evidence), labels)
