"""A model from `fit` as parts registered with MMAction2, so that `train` can fine-tune it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mpu_action import compat  # noqa: F401  # isort: skip
from mmaction.registry import MODELS, TRANSFORMS
from mmaction.structures import ActionDataSample
from mmcv.transforms import BaseTransform
from mmengine.model import BaseModel
from torch import Tensor, nn

from mpu_action.backbones.catalogue import restore_backbone
from mpu_action.backbones.parts import Part, clip_norms
from mpu_action.backbones.torch_session import as_arrays
from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import LOADERS, RunConfig, pipeline_of
from mpu_action.errors import InputError
from mpu_action.model.convert import fitted_parts
from mpu_action.models.evidential_head import EvidentialHead
from mpu_action.models.open_set_head import OUTPUTS_FIELD


@TRANSFORMS.register_module()
class ReadNetworkInputs(BaseTransform):
    """Follows `OpenVideo` and ends the pipeline, with what the backbone whose record is `network` samples."""

    def __init__(self, network: Mapping[str, Any], augment: bool = False) -> None:
        backbone = restore_backbone(network, {})
        self.read = backbone.training_inputs if augment else backbone.network_inputs

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        with results["video_reader"] as clip:
            inputs = {name: torch.from_numpy(values) for name, values in self.read(clip).items()}
        return {"inputs": inputs, "data_samples": ActionDataSample().set_gt_label(results["label"])}


@MODELS.register_module()
class FrameBackbone(nn.Module):
    """Gives each clip's standardised vector.

    Args:
        network, parts, clips_features: `train` and `test` take these from the weights that they load.
        frozen_share: this share of the network's weight tensors, counted from the input, does not learn.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self,
        network: Mapping[str, Any],
        parts: Sequence[Any],
        clips_features: bool,
        frozen_share: float = 0.0,
    ) -> None:
        super().__init__()
        backbone = restore_backbone(network, {})
        self.network = backbone.build_network()
        backbone.freeze(self.network, frozen_share)
        self.parts, self.clips_features = [Part(**each) for each in parts], clips_features
        self.width = sum(part.width for part in self.parts)
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def train(self, mode: bool = True) -> "FrameBackbone":
        """Batch norm stays as it is, since the network sees one clip at a time."""
        return super().train(False)

    def forward(self, inputs: Mapping[str, list[Tensor]]) -> Tensor:
        """Vectors (N, D), from a list for each of the network's inputs. The clips' shapes may differ."""
        clips = (dict(zip(inputs, values, strict=True)) for values in zip(*inputs.values(), strict=True))
        vectors = torch.stack([self.network(**clip)["features"].float() for clip in clips])
        return (vectors - self.centre) * self.scale


@MODELS.register_module()
class EvidentialFrameHead(EvidentialHead):
    """The name under which checkpoints of a fine-tuned model know their head."""


@MODELS.register_module()
class FrameRecognizer(BaseModel):
    def __init__(self, backbone: Mapping[str, Any], cls_head: Mapping[str, Any]) -> None:
        super().__init__()
        self.backbone = MODELS.build(dict(backbone))
        self.cls_head = MODELS.build({**cls_head, "in_channels": self.backbone.width})

    @staticmethod
    def complete_config(config: RunConfig, start: Checkpoint | None) -> None:
        """Take the network, its preprocessing and the scorer from the weights that a run starts from."""
        if start is None:
            raise InputError(
                f"{config.filename} fine-tunes a model from `mpu-action fit`: pass --load-from MODEL"
            )
        trained = start.record.get("config", {}).get("model", {})
        if (fitted := fitted_parts(trained, as_arrays(start.weights))) is None:
            raise InputError(
                f"{start.source} has no network from `mpu-action fit` for {config.filename}: "
                "use the config that its backbone was trained with"
            )
        config.model.backbone.update(network=fitted[0].record(), **fitted[1].record())
        config.model.cls_head.setdefault(
            "scorer", start.record.get("scorer") or trained["cls_head"]["scorer"]
        )
        for loader in LOADERS:
            for step in pipeline_of(config, loader) or ():
                if step["type"] == ReadNetworkInputs.__name__:
                    step["network"] = config.model.backbone.network

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "tensor") -> Any:
        points = self.backbone(inputs)
        clipped = clip_norms(points, self.backbone.parts, torch)
        if mode != "predict":
            return self.cls_head(clipped) if mode == "tensor" else self.cls_head.loss(clipped, data_samples)
        samples = self.cls_head.predict(clipped, data_samples)
        for sample, features in zip(
            samples, clipped if self.backbone.clips_features else points, strict=True
        ):
            sample.get(OUTPUTS_FIELD)["features"] = features  # as `LinearLayer` gives them
        return samples
