"""What all open-set video heads share, on any backbone."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from mmaction.models.heads import BaseHead
from mmaction.models.recognizers import BaseRecognizer
from mmaction.structures import ActionDataSample
from mmengine.model import normal_init
from torch import Tensor, nn

from mpu_action.errors import InputError
from mpu_action.evidential.evidence import as_distribution
from mpu_action.models.pooling import Feats, as_maps, pooled_steps
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.registering import IMPORT_HINT
from mpu_action.scoring.scorer import SCORERS

# The field of a predicted sample that holds its row of `ScoredSet.outputs`.
OUTPUTS_FIELD = "open_set_outputs"
_TSM_SEGMENTS = 8
_X3D_WIDTH = 2048


def checked_scorer(name: str) -> str:
    if name not in SCORERS:
        raise InputError(f"the scorer is {name!r}; choose from {', '.join(SCORERS)}. {IMPORT_HINT}")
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


def labels_of(data_samples: Sequence[ActionDataSample], device: torch.device) -> Tensor:
    """Class indices (N,), or the soft labels (N, K) that mixup leaves."""
    return torch.stack([sample.gt_label for sample in data_samples]).squeeze(1).to(device)


class OpenSetHead(BaseHead):
    """Keeps the raw outputs that scorers need. Stock heads keep only probabilities, which hide evidence.

    It takes the arguments of MMAction2's heads, so that it can stand in for any of them. Testing asks any
    model's `cls_head` for `num_classes`, `scorer`, `evidence` and `last_layer()`.

    Args:
        num_segments: the frames of one view under a `Recognizer2D`. Without it a video is one view, as in
            TSN, unless `is_shift` is given: MMAction2's TSM configs set that, and count on 8.
        fc1_bias: adds X3D's hidden layer, with or without a bias.
        spatial_type, consensus: only averaging is offered.
    """

    evidence: Evidence | None = None

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        scorer: str,
        dropout_ratio: float = 0.0,
        init_std: float = 0.01,
        num_segments: int | None = None,
        is_shift: bool | None = None,
        temporal_pool: bool = False,
        fc1_bias: bool | None = None,
        spatial_type: str | None = "avg",
        consensus: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("multi_class"):
            raise InputError("open-set heads give one label a clip, so multi_class must be False")
        if spatial_type == "max":
            raise InputError("open-set heads average over space, so spatial_type cannot be 'max'")
        kwargs["topk"] = tuple(k for k in kwargs.get("topk", (1, 5)) if k <= num_classes)
        super().__init__(num_classes=num_classes, in_channels=in_channels, **kwargs)
        self.scorer = checked_scorer(scorer)
        self.dropout_ratio, self.init_std = dropout_ratio, init_std
        self.view_steps = num_segments or (None if is_shift is None else _TSM_SEGMENTS)
        if self.view_steps and temporal_pool and is_shift is not False:
            self.view_steps //= 2
        self.dropout = nn.Dropout(dropout_ratio)
        self.fc1 = None if fc1_bias is None else nn.Linear(in_channels, _X3D_WIDTH, bias=fc1_bias)
        self.width = in_channels if self.fc1 is None else _X3D_WIDTH
        self.fc_cls = nn.Linear(self.width, num_classes)

    def init_weights(self) -> None:
        for layer in filter(None, (self.fc1, self.fc_cls)):
            normal_init(layer, std=self.init_std)

    def join(self, recognizer: Any) -> None:
        """Called when a recognizer takes this head, which is after it has its backbone and any neck."""
        # TPN's second classifier has a class count of its own, which a config leaves at that of Kinetics.
        aux_head = getattr(getattr(recognizer, "neck", None), "aux_head", None)
        if aux_head is not None and aux_head.fc.out_features < self.num_classes:
            aux_head.fc = nn.Linear(aux_head.fc.in_features, self.num_classes)

    def feature_maps(self, feats: Feats, num_segs: int = 1, **kwargs: Any) -> list[Tensor]:
        """The backbone's outputs as (views, C, T, H, W). `num_segs` counts a video's rows."""
        return as_maps(feats, self.view_steps or num_segs)

    def pool(self, feats: Feats, **kwargs: Any) -> Tensor:
        """Features (views, steps, `width`). Only TSM keeps its steps, since dropout acts on each of them."""
        maps = self.feature_maps(feats, **kwargs)
        pooled = pooled_steps(maps, self.in_channels, keep_steps=self.view_steps is not None)
        return pooled if self.fc1 is None else self.fc1(pooled).relu()

    def logits(self, pooled: Tensor) -> Tensor:
        """Those of each view (views, K), with dropout in training."""
        return self.fc_cls(self.dropout(pooled).mean(1))

    def forward(self, x: Feats, **kwargs: Any) -> Tensor:
        with self._in_float32():
            return self.logits(self.pool(x, **kwargs))

    def loss(self, feats: Feats, data_samples: list[ActionDataSample], **kwargs: Any) -> dict[str, Tensor]:
        with self._in_float32():
            pooled = self.pool(feats, **kwargs)
            return self.losses(pooled, labels_of(data_samples, pooled.device))

    def losses(self, pooled: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The method's loss terms, and figures for the log, from pooled features (N, steps, C)."""
        return self.losses_of_logits(self.logits(pooled), labels)

    def losses_of_logits(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """As `BaseHead.loss_by_feat`, whose accuracies are in float64, which Apple's GPU does not have."""
        figures, smoothing = self.accuracies(logits, labels), self.label_smooth_eps
        if smoothing:
            labels = (1 - smoothing) * as_distribution(labels, logits) + smoothing / self.num_classes
        terms = self.loss_cls(logits, labels)
        return figures | (terms if isinstance(terms, dict) else {"loss_cls": terms})

    def accuracies(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if labels.ndim > 1:
            return {}
        is_label = logits.argsort(-1, descending=True) == labels[:, None]
        return {f"top{k}_acc": is_label[:, :k].any(-1).float().mean() for k in self.topk}

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        """`ScoredSet.outputs` for a batch, from pooled features (videos, views, steps, C)."""
        view_logits = self.fc_cls(pooled.mean(2))
        return {
            "features": pooled.mean((1, 2)),
            "logits": view_logits.mean(1),
            "probabilities": view_logits.softmax(-1).mean(1),
        }

    def predict(self, feats: Feats, data_samples: list[ActionDataSample], **kwargs: Any) -> list:
        with self._in_float32():
            outputs = self.outputs(self.pool(feats, **kwargs).unflatten(0, (len(data_samples), -1)))
        for index, sample in enumerate(data_samples):
            probabilities = outputs["probabilities"][index]
            sample.set_pred_score(probabilities)
            sample.set_pred_label(probabilities.argmax(-1, keepdim=True))
            sample.set_field({name: values[index] for name, values in outputs.items()}, OUTPUTS_FIELD)
        return data_samples

    def last_layer(self) -> dict[str, Tensor]:
        return last_layer_of(self.fc_cls)

    def _in_float32(self) -> torch.autocast:
        """Half precision would round the logits into ties."""
        return torch.autocast(self.fc_cls.weight.device.type, enabled=False)


def _join_recognizer(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    if isinstance(child, OpenSetHead) and isinstance(parent, BaseRecognizer):
        child.join(parent)


# MMAction2 shows a head only the last features, and some methods need more of the recognizer than that.
nn.modules.module.register_module_module_registration_hook(_join_recognizer)
