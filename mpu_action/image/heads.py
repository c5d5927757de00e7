"""The base class of image heads, and the evidential and softmax heads."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence
from mpu_action.models.evidential_head import evidential_loss_config
from mpu_action.models.open_set_head import checked_scorer, fixed_generator, last_layer_of


class ImageHead(nn.Module):
    """A head whose `trunk` has dropout, a linear layer and ReLU for each `hidden` width, or just dropout."""

    evidence: Evidence | None = None
    ranked_by = "logits"  # the output whose largest entry names the class
    needs_input_gradient = False

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        scorer: str,
        hidden: Sequence[int] = (),
        dropout_ratio: float = 0.0,
    ) -> None:
        super().__init__()
        if not 0 <= dropout_ratio < 1:
            raise InputError(f"dropout_ratio is {dropout_ratio}; it must be at least 0 and below 1")
        self.num_classes = num_classes
        self.scorer = checked_scorer(scorer)
        self.dropout_ratio = dropout_ratio
        self.width = in_channels
        layers: list[nn.Module] = []
        for width in hidden:
            layers += [nn.Dropout(dropout_ratio), nn.Linear(self.width, width), nn.ReLU()]
            self.width = width
        self.trunk = nn.Sequential(*(layers or [nn.Dropout(dropout_ratio)]))

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        """Named losses, from the backbone's `features` (N, C) of `inputs`. MMEngine sums the "loss…" ones."""
        raise NotImplementedError

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        """`ScoredSet.outputs` for a batch."""
        raise NotImplementedError

    def last_layer(self) -> dict[str, Tensor]:
        return {}


class _LinearHead(ImageHead):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fc_cls = nn.Linear(self.width, self.num_classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.fc_cls(self.trunk(features))

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        features = self.trunk(features)
        return {"features": features, "logits": self.fc_cls(features)}

    def last_layer(self) -> dict[str, Tensor]:
        return last_layer_of(self.fc_cls)


@MODELS.register_module()
class EvidentialImageHead(_LinearHead):
    """An image head whose logits are evidence. `evidence` and `loss_cls` are as in `EvidentialHead`."""

    def __init__(
        self,
        scorer: str = "mpu",
        evidence: Mapping[str, Any] | None = None,
        loss_cls: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.evidence = Evidence(**(evidence or {}))
        self.loss_cls = MODELS.build(evidential_loss_config(loss_cls, self.evidence))

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        return self.loss_cls(self(features), labels)


@MODELS.register_module()
class SoftmaxImageHead(_LinearHead):
    """Cross-entropy. With `passes` through the head it is MC Dropout, and `probabilities` is their mean."""

    ranked_by = "probabilities"

    def __init__(self, scorer: str = "softmax", passes: int = 0, **kwargs: Any) -> None:
        super().__init__(scorer=scorer, **kwargs)
        if passes and not self.dropout_ratio:
            raise InputError(f"passes={passes} needs a dropout_ratio above 0; or set passes=0")
        self.passes = passes

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        return {"loss_cls": functional.cross_entropy(self(features), labels)}

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        outputs = super().outputs(features)
        logits = self._logits_of_passes(features) if self.passes else outputs["logits"][:, None]
        return {**outputs, "probabilities": logits.softmax(-1).mean(1)}

    def _logits_of_passes(self, features: Tensor) -> Tensor:
        generator = fixed_generator()
        values = features[:, None]
        for layer in self.trunk:
            if isinstance(layer, nn.Dropout):
                kept = torch.rand((self.passes, values.shape[-1]), generator=generator) >= layer.p
                values = values * kept.to(values) / (1 - layer.p)
            else:
                values = layer(values)
        return self.fc_cls(values)
