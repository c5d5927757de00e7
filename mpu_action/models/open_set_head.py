"""What all open-set video heads share. A head is one method class joined to the I3D or the TSM layout."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from mmaction.models.heads import BaseHead, I3DHead, TSMHead
from mmaction.structures import ActionDataSample
from torch import Tensor, nn

from mpu_action.errors import InputError
from mpu_action.evidential.evidence import at_least_float32
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.scorer import SCORERS

# The field of a predicted sample that holds its row of `ScoredSet.outputs`.
OUTPUTS_FIELD = "open_set_outputs"


def checked_scorer(name: str) -> str:
    if name not in SCORERS:
        raise InputError(f"the scorer is {name!r}; choose from {', '.join(SCORERS)}")
    return name


def last_layer_of(layer: nn.Linear) -> dict[str, Tensor]:
    bias = layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
    return {"weight": layer.weight.detach(), "bias": bias.detach()}


def fixed_generator() -> torch.Generator:
    """A generator with a fixed seed, so that a sample's random passes depend on neither batch nor order."""
    return torch.Generator().manual_seed(0)


@lru_cache(maxsize=4)  # once drawn, they are constants to an export
@torch.inference_mode(False)
def fixed_draws(draw: Callable[..., Tensor], *shapes: tuple[int, ...]) -> list[Tensor]:
    generator = fixed_generator()
    return [draw(shape, generator=generator) for shape in shapes]


class OpenSetHead(BaseHead):
    """Keeps the raw outputs that scorers need. Stock heads keep only probabilities, which hide evidence.

    Testing asks any model's `cls_head` for `num_classes`, `scorer`, `evidence` and `last_layer()`.
    """

    evidence: Evidence | None = None
    dropout: nn.Dropout | None
    fc_cls: nn.Linear

    def __init__(self, num_classes: int, in_channels: int, scorer: str, **kwargs: Any) -> None:
        if kwargs.get("multi_class"):
            raise InputError("open-set heads give one label a clip, so multi_class must be False")
        kwargs["topk"] = tuple(k for k in kwargs.get("topk", (1, 5)) if k <= num_classes)
        super().__init__(num_classes=num_classes, in_channels=in_channels, **kwargs)
        self.scorer = checked_scorer(scorer)

    def feature_maps(self, feats: Tensor) -> Tensor:
        """The backbone's output as (views, C, T, H, W)."""
        raise NotImplementedError

    def pool(self, feats: Tensor) -> Tensor:
        """Pool the backbone's output to (views, steps, C). Dropout acts on each step separately."""
        raise NotImplementedError

    def dropped(self, pooled: Tensor) -> Tensor:
        return pooled if self.dropout is None else self.dropout(pooled)

    def forward(self, x: Tensor, **kwargs: Any) -> Tensor:
        """Logits (views, K) in float32: half precision would round them into ties."""
        with torch.autocast(x.device.type, enabled=False):
            return self.fc_cls(self.dropped(self.pool(at_least_float32(x))).mean(1))

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        """`ScoredSet.outputs` for a batch, from pooled features (videos, views, steps, C)."""
        view_logits = self.fc_cls(pooled.mean(2))
        return {
            "features": pooled.mean((1, 2)),
            "logits": view_logits.mean(1),
            "probabilities": view_logits.softmax(-1).mean(1),
        }

    def predict(self, feats: Tensor, data_samples: list[ActionDataSample], **kwargs: Any) -> list:
        with torch.autocast(feats.device.type, enabled=False):
            pooled = self.pool(at_least_float32(feats))
            outputs = self.outputs(pooled.unflatten(0, (len(data_samples), -1)))
        for index, sample in enumerate(data_samples):
            probabilities = outputs["probabilities"][index]
            sample.set_pred_score(probabilities)
            sample.set_pred_label(probabilities.argmax(-1, keepdim=True))
            sample.set_field({name: values[index] for name, values in outputs.items()}, OUTPUTS_FIELD)
        return data_samples

    def last_layer(self) -> dict[str, Tensor]:
        return last_layer_of(self.fc_cls)


class I3DLayout(OpenSetHead, I3DHead):
    """For backbones that give (views, C, T, H, W). Takes the arguments of `I3DHead`."""

    def feature_maps(self, feats: Tensor) -> Tensor:
        return feats

    def pool(self, feats: Tensor) -> Tensor:
        return feats.mean((2, 3, 4))[:, None]


class TSMLayout(OpenSetHead, TSMHead):
    """For backbones that give (views × segments, C, H, W). Takes the arguments of `TSMHead`."""

    def feature_maps(self, feats: Tensor) -> Tensor:
        return self._by_view(feats).transpose(1, 2)

    def pool(self, feats: Tensor) -> Tensor:
        return self._by_view(feats.mean((2, 3)))

    def _by_view(self, frames: Tensor) -> Tensor:
        halved = self.is_shift and self.temporal_pool
        return frames.unflatten(0, (-1, self.num_segments // 2 if halved else self.num_segments))
