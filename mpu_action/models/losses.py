"""The registered evidential losses, for video and image heads. Each gets its head's evidence settings."""

from typing import Any, TypeVar

from mmaction.registry import MODELS
from mmengine.logging import MessageHub
from torch import Tensor, nn

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence, alpha_of, edl, log_alpha_of, uce_loss
from mpu_action.evidential.dear import euc_loss, log_loss


def current_epoch() -> int:
    """Counted from 0, and 0 outside a Runner."""
    return MessageHub.get_current_instance().get_info("epoch", 0)


class EvidentialLoss(nn.Module):
    """The base of the losses that an evidential head takes. A sub-class implements `terms`."""

    def __init__(self, evidence: Evidence, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.evidence = evidence
        self.loss_weight = loss_weight

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Each term for each sample (N,). MMEngine adds up those whose name has "loss" in it."""
        raise NotImplementedError

    def forward(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        terms = self.terms(logits, labels)
        if not (isinstance(terms, dict) and any("loss" in name for name in terms)):
            raise InputError(f'{type(self).__name__}.terms must give a dict with "loss" in one of its keys')
        return {name: self.loss_weight * term.mean() for name, term in terms.items()}


_Loss = TypeVar("_Loss", bound=type[EvidentialLoss])


def register_loss(loss: _Loss) -> _Loss:
    """A class decorator that lets a head's `loss_cls` name an `EvidentialLoss`, by the name of its class."""
    if not (isinstance(loss, type) and issubclass(loss, EvidentialLoss)):
        raise InputError(f"register_loss takes a sub-class of EvidentialLoss, not {loss!r}")
    # A notebook's cell may run twice, and so a module may replace its own.
    if (MODELS.get(loss.__name__) or loss).__module__ != loss.__module__:
        raise InputError(f"there is already a loss or another part named {loss.__name__!r}")
    MODELS.register_module(module=loss, force=True)
    return loss


@register_loss
class UCELoss(EvidentialLoss):
    """ψ(S) − ψ(α_y), with no KL term."""

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss_uce": uce_loss(logits, labels, self.evidence)}


@register_loss
class DEARLoss(EvidentialLoss):
    """log S − log α_y, plus evidential uncertainty calibration (EUC) from `euc_from_epoch` on.

    EUC takes evidence from wrong samples. Where nearly all are wrong at first, it takes all there is, and
    exp evidence leaves no gradient to recover with; starting it later avoids that.
    """

    def __init__(self, evidence: Evidence, loss_weight: float = 1.0, euc_from_epoch: int = 0) -> None:
        super().__init__(evidence, loss_weight)
        self.euc_from_epoch = euc_from_epoch

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        log_alpha = log_alpha_of(logits, self.evidence)
        terms = {"loss_log": log_loss(log_alpha, labels)}
        if current_epoch() >= self.euc_from_epoch:
            progress = current_epoch() / MessageHub.get_current_instance().get_info("max_epochs", 1)
            terms["loss_euc"] = euc_loss(log_alpha, labels, progress, self.evidence.prior)
        return terms


class _AnnealedKLLoss(EvidentialLoss):
    """A fit to the label, plus `kl_weight`·min(1, epoch/`anneal_epochs`)·KL of the misleading evidence."""

    def __init__(
        self, evidence: Evidence, kl_weight: float = 1.0, anneal_epochs: int = 10, loss_weight: float = 1.0
    ) -> None:
        super().__init__(evidence, loss_weight)
        if kl_weight < 0 or anneal_epochs < 0:
            raise InputError(f"kl_weight={kl_weight} and anneal_epochs={anneal_epochs} must not be negative")
        self.kl_weight = kl_weight
        self.anneal_epochs = anneal_epochs

    def fit_terms(self, logits: Tensor, alpha: Tensor, labels: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        alpha = alpha_of(logits, self.evidence)
        terms = self.fit_terms(logits, alpha, labels)
        if self.kl_weight:
            ramp = min(1.0, current_epoch() / self.anneal_epochs) if self.anneal_epochs else 1.0
            kl = edl.misleading_evidence(alpha, labels, self.evidence.prior)
            terms["loss_kl"] = self.kl_weight * ramp * kl
        return terms


@register_loss
class EDLLoss(_AnnealedKLLoss):
    """EDL: the expected squared error. Published with softplus evidence."""

    def fit_terms(self, logits: Tensor, alpha: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss_error": edl.expected_squared_error(alpha, labels)}


@register_loss
class FisherEDLLoss(_AnnealedKLLoss):
    """I-EDL: EDL's error weighted by the Fisher information, less `fisher_weight`·its log determinant."""

    def __init__(self, evidence: Evidence, fisher_weight: float = 0.05, **kwargs: Any) -> None:
        super().__init__(evidence, **kwargs)
        self.fisher_weight = fisher_weight

    def fit_terms(self, logits: Tensor, alpha: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {
            "loss_error": edl.fisher_weighted_error(alpha, labels),
            "loss_fisher": -self.fisher_weight * edl.fisher_log_determinant(alpha),
        }


@register_loss
class RelaxedEDLLoss(_AnnealedKLLoss):
    """The squared error of α/S alone. R-EDL has a prior of 0.1; Re-EDL has one of 0.8 and `kl_weight=0`."""

    def fit_terms(self, logits: Tensor, alpha: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss_error": edl.squared_error(alpha, labels)}


@register_loss
class REDLoss(_AnnealedKLLoss):
    """RED: log S − log α_y, less the reward for correct evidence. Published with exp evidence."""

    def fit_terms(self, logits: Tensor, alpha: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {
            "loss_log": log_loss(alpha.log(), labels),
            "loss_correct": -edl.correct_evidence(logits, alpha, labels),
        }
