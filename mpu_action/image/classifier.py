"""The image classifier: a backbone and a head in one MMEngine model."""

from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor

from mpu_action.evidential.evidence import at_least_float32
from mpu_action.models.open_set_head import OUTPUTS_FIELD


@MODELS.register_module()
class ImageClassifier(BaseModel):
    """Takes batches as plain tensors, since a data sample for each image costs more than a small network."""

    def __init__(
        self, backbone: dict[str, Any], cls_head: dict[str, Any], data_preprocessor: dict[str, Any]
    ) -> None:
        super().__init__(data_preprocessor=MODELS.build(data_preprocessor))
        self.backbone = MODELS.build(backbone)
        self.cls_head = MODELS.build({**cls_head, "in_channels": self.backbone.out_channels})

    def forward(self, inputs: Tensor, labels: Tensor, mode: str = "predict") -> Any:
        """The named losses in the mode "loss", and otherwise one dict for each image."""
        if mode == "loss" and self.cls_head.needs_input_gradient:
            inputs = inputs.detach().requires_grad_()
        features = at_least_float32(self.backbone(inputs))
        with torch.autocast(features.device.type, enabled=False):
            if mode == "loss":
                return self.cls_head.loss(features, labels, inputs)
            outputs = {name: values.cpu() for name, values in self.cls_head.outputs(features).items()}
        ranked = outputs[self.cls_head.ranked_by]
        return [
            {OUTPUTS_FIELD: dict(zip(outputs, row, strict=True)), "pred_score": score, "gt_label": label}
            for score, label, *row in zip(ranked, labels.cpu()[:, None], *outputs.values(), strict=True)
        ]
