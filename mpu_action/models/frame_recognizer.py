"""The model of `mpu-action fit` as registered parts, so that `train` can fine-tune it.

Importing timm takes seconds, so only configs that name this module in `custom_imports` pay for it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmaction.registry import MODELS, TRANSFORMS
from mmaction.structures import ActionDataSample
from mmcv.transforms import BaseTransform
from mmengine.model import BaseModel
from torch import Tensor, nn

from mpu_action.frames.descriptor import descriptor, limited, part_slices
from mpu_action.frames.inputs import ImageSettings, network_inputs
from mpu_action.frames.moments import MOMENTS_PER_CLIP
from mpu_action.frames.network import MovingPartsNetwork
from mpu_action.models.evidential_head import EvidentialHead


@TRANSFORMS.register_module()
class ReadMoments(BaseTransform):
    """Follows `OpenVideo` and ends the pipeline. `jitter` takes a random frame from each part of the clip."""

    def __init__(self, image: Mapping[str, Any], jitter: bool = False) -> None:
        self.image = ImageSettings(**image)
        self.jitter = jitter

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        with results["video_reader"] as clip:
            numbers = None
            if self.jitter:
                places = np.arange(MOMENTS_PER_CLIP) + np.random.random(MOMENTS_PER_CLIP)
                numbers = (places * clip.frame_count / MOMENTS_PER_CLIP).astype(int)
            inputs = network_inputs(clip, self.image, numbers)
        return {
            "inputs": {name: torch.from_numpy(values) for name, values in inputs.items()},
            "data_samples": ActionDataSample().set_gt_label(results["label"]),
        }


@MODELS.register_module()
class FrameBackbone(nn.Module):
    """Gives each clip's descriptor, ready for the head.

    Args:
        image: the fields of `ImageSettings`. `train` and `test` take them from the weights they load.
        frozen_share: this share of the network's weight tensors, counted from the input, does not learn.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, image: Mapping[str, Any], frozen_share: float = 0.0) -> None:
        super().__init__()
        self.network = MovingPartsNetwork(ImageSettings(**image))
        self.channels = self.network.timm.num_features
        self.width = max(part.stop for part in part_slices(self.channels).values())
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))
        parameters = list(self.network.parameters())
        for parameter in parameters[: round(frozen_share * len(parameters))]:
            parameter.requires_grad = False

    def train(self, mode: bool = True) -> "FrameBackbone":
        """Batch norm stays as it is, since the network sees one clip at a time."""
        return super().train(False)

    def forward(self, inputs: Mapping[str, list[Tensor]]) -> Tensor:
        """(N, D), from a list for each of `network_inputs`. The clips' shapes may differ."""
        points = []
        for pictures, speed, motion in zip(
            inputs["pictures"], inputs["speed"], inputs["motion"], strict=True
        ):
            features = {name: each.float() for name, each in self.network(pictures, speed).items()}
            with torch.autocast(motion.device.type, enabled=False):
                points.append((descriptor({**features, "motion": motion}, torch) - self.centre) * self.scale)
        return limited(torch.stack(points), self.channels, torch)


@MODELS.register_module()
class EvidentialFrameHead(EvidentialHead):
    def __init__(self, num_classes: int, in_channels: int, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self.dropout = None
        self.fc_cls = nn.Linear(in_channels, num_classes)

    def pool(self, feats: Tensor) -> Tensor:
        return feats[:, None]


@MODELS.register_module()
class FrameRecognizer(BaseModel):
    def __init__(self, backbone: Mapping[str, Any], cls_head: Mapping[str, Any]) -> None:
        super().__init__()
        self.backbone = MODELS.build(dict(backbone))
        self.cls_head = MODELS.build({**cls_head, "in_channels": self.backbone.width})

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "tensor") -> Any:
        points = self.backbone(inputs)
        if mode == "tensor":
            return self.cls_head(points)
        return (self.cls_head.loss if mode == "loss" else self.cls_head.predict)(points, data_samples)
