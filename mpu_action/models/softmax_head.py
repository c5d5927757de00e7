"""The cross-entropy head that SoftMax, OpenMax and MC Dropout share."""

from typing import Any

import torch
from mmaction.registry import MODELS
from torch import Tensor

from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OpenSetHead, fixed_draws


@MODELS.register_module()
class SoftmaxHead(OpenSetHead):
    """A cross-entropy head that also makes `passes` MC Dropout passes through its last layer.

    By default those are 10, or none where it has no dropout.
    """

    def __init__(self, scorer: str = "softmax", passes: int | None = None, **kwargs: Any) -> None:
        super().__init__(scorer=scorer, **kwargs)
        if passes is None:
            passes = 10 if self.dropout_ratio else 0
        if passes and not 0 < self.dropout_ratio < 1:
            raise InputError(f"passes={passes} needs a dropout_ratio between 0 and 1; or set passes=0")
        self.passes = passes

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        outputs = super().outputs(pooled)
        if self.passes:
            (kept,) = fixed_draws(torch.rand, (self.passes, *pooled.shape[1:]))
            masks = (kept >= self.dropout_ratio).to(pooled) / (1 - self.dropout_ratio)
            passes = [self.fc_cls((pooled * mask).mean(2)).softmax(-1).mean(1) for mask in masks]
            outputs["pass_probabilities"] = torch.stack(passes, dim=1)
        return outputs
