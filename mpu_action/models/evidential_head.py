"""Heads whose logits are evidence for a Dirichlet."""

from collections.abc import Mapping
from typing import Any

import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from torch import Tensor

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence, log_alpha_of
from mpu_action.models.debias import ContrastiveDebiasing
from mpu_action.models.losses import EvidentialLoss
from mpu_action.models.open_set_head import OpenSetHead, labels_of
from mpu_action.models.pooling import Feats
from mpu_action.scoring.dirichlet import MEASURES
from mpu_action.scoring.registering import IMPORT_HINT


def evidential_loss_config(loss: Mapping[str, Any] | None, evidence: Evidence) -> dict[str, Any]:
    """The config of `loss` (UCE by default), checked, with the head's evidence settings."""
    config = {"type": "UCELoss", **(loss or {}), "evidence": evidence}
    loss_class = MODELS.get(config["type"])
    if not (isinstance(loss_class, type) and issubclass(loss_class, EvidentialLoss)):
        hint = f". {IMPORT_HINT}" * (loss_class is None)
        raise InputError(
            f"an evidential head needs an evidential loss such as UCELoss, not {config['type']}{hint}"
        )
    return config


@MODELS.register_module()
class EvidentialHead(OpenSetHead):
    """Averages the logits over views and only then computes α. `pred_score` is α/S.

    Args:
        scorer: the model's own uncertainty. A Dirichlet measure is also set as `pred_uncertainty`.
        evidence: the arguments of `Evidence`.
        loss_cls: an evidential loss; UCE by default.
        debias: the arguments of DEAR's `ContrastiveDebiasing`, or None for none.
    """

    evidence: Evidence
    _before_neck: Feats | None = None

    def __init__(
        self,
        scorer: str = "mpu",
        evidence: Mapping[str, Any] | None = None,
        loss_cls: Mapping[str, Any] | None = None,
        debias: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        settings = Evidence(**(evidence or {}))
        loss = evidential_loss_config(loss_cls, settings)
        super().__init__(scorer=scorer, loss_cls=loss, **kwargs)
        self.evidence = settings
        self.debias = None
        if debias is not None:
            arguments = {"in_channels": self.in_channels, **debias}
            self.debias = ContrastiveDebiasing(num_classes=self.num_classes, evidence=settings, **arguments)

    def join(self, recognizer: Any) -> None:
        super().join(recognizer)
        if self.debias is not None and recognizer.with_neck:  # TPN pools away the time that debiasing needs
            recognizer.neck.register_forward_pre_hook(self._keep_backbone_maps)

    def _keep_backbone_maps(self, neck: Any, arguments: tuple[Feats, ...]) -> None:
        self._before_neck = arguments[0] if self.training else None

    def loss(self, feats: Feats, data_samples: list[ActionDataSample], **kwargs: Any) -> dict[str, Tensor]:
        losses = super().loss(feats, data_samples, **kwargs)
        if self.debias is not None:
            maps = self.feature_maps(feats if self._before_neck is None else self._before_neck, **kwargs)
            self._before_neck = None
            losses.update(self.debias(maps, labels_of(data_samples, maps[0].device)))
        return losses

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        outputs = super().outputs(pooled)
        return {**outputs, "probabilities": log_alpha_of(outputs["logits"], self.evidence).softmax(-1)}

    def predict(self, feats: Feats, data_samples: list[ActionDataSample], **kwargs: Any) -> list:
        samples = super().predict(feats, data_samples, **kwargs)
        if self.scorer in MEASURES:
            logits = torch.stack([sample.open_set_outputs["logits"] for sample in samples])
            uncertainties = MEASURES[self.scorer](self.evidence.log_alpha(logits.detach().cpu().numpy()))
            for sample, uncertainty in zip(samples, uncertainties, strict=True):
                sample.pred_uncertainty = float(uncertainty)
        return samples
