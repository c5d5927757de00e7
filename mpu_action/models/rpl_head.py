"""Reciprocal point learning (Chen et al., ECCV 2020), in the form that DEAR's benchmark uses."""

from typing import Any

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mpu_action.models.open_set_head import OpenSetHead


@MODELS.register_module()
class RPLHead(OpenSetHead):
    """The rows of a bias-free layer are the reciprocal points; a learnt radius bounds the features."""

    def __init__(self, scorer: str = "softmax", radius_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.fc_cls = nn.Linear(self.width, self.num_classes, bias=False)
        self.radius = nn.Parameter(torch.zeros(1))
        self.radius_weight = radius_weight

    def losses(self, pooled: Tensor, labels: Tensor) -> dict[str, Tensor]:
        squared_error = (pooled - self.radius).square().mean()
        return {**super().losses(pooled, labels), "loss_radius": self.radius_weight * squared_error / 2}
