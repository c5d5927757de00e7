"""The terms of DEAR's loss (Bao et al., ICCV 2021). Each takes log α (N, K)."""

import torch
from torch import Tensor

from mpu_action.evidential.evidence import as_distribution

_FIRST_EUC_WEIGHT = 0.01
SMALLEST_HSIC_BATCH = 4


def log_loss(log_alpha: Tensor, labels: Tensor) -> Tensor:
    """log S − log α_y for each sample."""
    return -(as_distribution(labels, log_alpha) * log_alpha.log_softmax(-1)).sum(-1)


def euc_loss(log_alpha: Tensor, labels: Tensor, progress: float, prior: float = 1.0) -> Tensor:
    """Evidential uncertainty calibration for each sample: be sure when right, and vacuous when wrong.

    The weight moves from the wrong samples to the right ones as `progress` runs from 0 to 1.
    """
    weight = _FIRST_EUC_WEIGHT ** (1 - progress)
    confidence, predicted = log_alpha.softmax(-1).max(-1)
    log_vacuity = log_alpha.new_tensor(log_alpha.shape[-1] * prior).log() - log_alpha.logsumexp(-1)
    log_certainty = (-log_vacuity.expm1()).clamp(min=1e-10).log()  # ReLU can give no evidence at all
    is_right = predicted == as_distribution(labels, log_alpha).argmax(-1)
    return -torch.where(
        is_right, weight * confidence * log_certainty, (1 - weight) * (1 - confidence) * log_vacuity
    )


def hsic(first: Tensor, second: Tensor) -> Tensor:
    """The biased Hilbert-Schmidt independence criterion of two (N, D) batches; RBF kernels with σ² = D."""
    count = len(first)
    if count < SMALLEST_HSIC_BATCH:
        return first.new_zeros(())
    return (_centred_kernel(first) * _centred_kernel(second).T).sum() / (count - 1) ** 2


def _centred_kernel(values: Tensor) -> Tensor:
    # Differences, not a Gram matrix, which cancels to noise at α near e¹⁰.
    squared_distances = (values[:, None] - values[None]).square().sum(-1)
    kernel = torch.exp(-squared_distances / (2 * values.shape[1]))
    return kernel - kernel.mean(0, keepdim=True)
