"""Reciprocal point learning (Chen et al., ECCV 2020), in the form that DEAR's benchmark uses."""

from typing import Any

import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from torch import Tensor, nn

from mpu_action.evidential.evidence import at_least_float32
from mpu_action.models.open_set_head import I3DLayout, OpenSetHead, TSMLayout


class RPLHead(OpenSetHead):
    """The rows of a bias-free layer are the reciprocal points; a learnt radius bounds the features."""

    def __init__(self, scorer: str = "softmax", radius_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.fc_cls = nn.Linear(self.in_channels, self.num_classes, bias=False)
        self.radius = nn.Parameter(torch.zeros(1))
        self.radius_weight = radius_weight

    def loss(self, feats: Tensor, data_samples: list[ActionDataSample], **kwargs: Any) -> dict[str, Tensor]:
        squared_error = (self.pool(at_least_float32(feats)) - self.radius).square().mean()
        losses = super().loss(feats, data_samples, **kwargs)
        return {**losses, "loss_radius": self.radius_weight * squared_error / 2}


@MODELS.register_module()
class RPLI3DHead(RPLHead, I3DLayout):
    pass


@MODELS.register_module()
class RPLTSMHead(RPLHead, TSMLayout):
    pass
