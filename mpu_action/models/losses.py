"""Evidential losses as registered modules. The head that builds one hands it its evidence settings."""

from mmaction.registry import MODELS
from mmengine.logging import MessageHub
from torch import Tensor, nn

from mpu_action.evidential import Evidence, log_alpha_of, uce_loss
from mpu_action.evidential.dear import euc_loss, log_loss


def current_epoch() -> int:
    """Counted from 0, and 0 outside a Runner."""
    return MessageHub.get_current_instance().get_info("epoch", 0)


def training_progress() -> float:
    """The share of all epochs that is done."""
    return current_epoch() / MessageHub.get_current_instance().get_info("max_epochs", 1)


class EvidentialLoss(nn.Module):
    def __init__(self, evidence: Evidence, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.evidence = evidence
        self.loss_weight = loss_weight

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Each term for each sample (N,). MMEngine adds up those whose name has "loss" in it."""
        raise NotImplementedError

    def forward(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {name: self.loss_weight * term.mean() for name, term in self.terms(logits, labels).items()}


@MODELS.register_module()
class UCELoss(EvidentialLoss):
    """ψ(S) − ψ(α_y), with no KL term."""

    def terms(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss_uce": uce_loss(logits, labels, self.evidence)}


@MODELS.register_module()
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
            terms["loss_euc"] = euc_loss(log_alpha, labels, training_progress(), self.evidence.prior)
        return terms
