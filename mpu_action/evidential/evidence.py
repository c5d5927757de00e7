"""From logits to Dirichlet parameters, in at least float32: exp overflows float16 even when it is clamped."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mpu_action.scoring.evidence import Evidence

DEFAULT_EVIDENCE = Evidence()


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _clamped(logits: Tensor, evidence: Evidence) -> Tensor:
    logits = at_least_float32(logits)
    return logits if evidence.clamp is None else logits.clamp(-evidence.clamp, evidence.clamp)


def evidence_of(logits: Tensor, evidence: Evidence = DEFAULT_EVIDENCE) -> Tensor:
    """e ≥ 0, in the shape of `logits`."""
    if evidence.function == "exp":
        return _clamped(logits, evidence).exp()
    activation = functional.softplus if evidence.function == "softplus" else functional.relu
    return activation(at_least_float32(logits))


def alpha_of(logits: Tensor, evidence: Evidence = DEFAULT_EVIDENCE) -> Tensor:
    """α = e + prior."""
    return evidence_of(logits, evidence) + evidence.prior


def log_alpha_of(logits: Tensor, evidence: Evidence = DEFAULT_EVIDENCE) -> Tensor:
    """log α, which stays finite where unclamped exp evidence overflows."""
    if evidence.function != "exp":
        return alpha_of(logits, evidence).log()
    logits = _clamped(logits, evidence)
    return torch.logaddexp(logits, logits.new_tensor(math.log(evidence.prior)))


def as_distribution(labels: Tensor, like: Tensor) -> Tensor:
    """Class indices (N,) as one-hot rows shaped `like` (N, K). Soft labels, as from mixup, pass through."""
    if labels.shape != like.shape:
        labels = functional.one_hot(labels, like.shape[-1])
    return labels.to(like.dtype)
