"""The image classifier: a backbone and a head in one MMEngine model."""

from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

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

    @staticmethod
    def complete_config(config: Any, start: Any) -> None:
        """To test or resume a NatPN checkpoint that has no `encoder`, give the head its layers."""
        if start is None or start.source == config.get("load_from"):
            return
        head, stored = (
            config.model.cls_head,
            start.record.get("config", {}).get("model", {}).get("cls_head", {}),
        )
        if head.get("type") == stored.get("type") == "NatPNHead" and "encoder" not in stored:
            head.pop("encoder", None)
            head.flow_depth = stored.get("flow_depth", 8)

    @property
    def has_final_fit(self) -> bool:
        return getattr(self.cls_head, "fine_tune_steps", 0) > 0

    def final_fit(self, dataset: Dataset) -> dict[str, Tensor]:
        """Fine-tune the head on the training images as a test sees them, and return its weights."""
        self.eval()
        with torch.no_grad():
            batches = (self.data_preprocessor(batch) for batch in DataLoader(dataset, 256))
            features = torch.cat([self.backbone(batch["inputs"]) for batch in batches])
        self.cls_head.fine_tune(features)
        return {key: value.cpu() for key, value in self.cls_head.state_dict(prefix="cls_head.").items()}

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
