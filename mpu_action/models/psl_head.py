"""Prototypical similarity learning (PSL; Cen et al., CVPR 2023)."""

from functools import partial
from typing import Any

import torch
from mmaction.models.recognizers import Recognizer2D
from mmaction.registry import MODELS
from mmengine import dist
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OpenSetHead, last_layer_of


@MODELS.register_module()
class PSLHead(OpenSetHead):
    """An MLP gives a unit vector, and the rows of `fc_cls` are the classes' prototypes.

    The loss keeps a clip at the cosine `similarity`, and no closer, to its prototype, to the other clips
    of its class and to a copy of itself with shuffled frames. It has no dropout.
    """

    def __init__(
        self,
        scorer: str = "psl",
        hidden_channels: int = 1024,
        out_channels: int = 128,
        temperature: float = 0.2,
        similarity: float = 0.7,
        **kwargs: Any,
    ) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.temperature, self.similarity = temperature, similarity
        self.mlp = nn.Sequential(
            nn.Linear(self.width, hidden_channels),
            nn.BatchNorm1d(hidden_channels),
            nn.ReLU(),
            nn.Linear(hidden_channels, out_channels),
        )
        self.fc_cls = nn.Linear(out_channels, self.num_classes, bias=False)

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.normal_(self.fc_cls.weight, mean=0.005, std=0.005)

    def join(self, recognizer: Any) -> None:
        super().join(recognizer)
        recognizer.loss = partial(_loss_with_shuffled_copies, recognizer)

    def embed(self, pooled: Tensor) -> Tensor:
        """A unit vector for each view, from pooled features (views, steps, C)."""
        return functional.normalize(self.mlp(pooled.mean(1)), dim=-1)

    def prototypes(self) -> Tensor:
        return functional.normalize(self.fc_cls.weight, dim=-1)

    def logits(self, pooled: Tensor) -> Tensor:
        return self.embed(pooled) @ self.prototypes().T / self.temperature

    def losses(self, pooled: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The batch's second half holds the shuffled copies of its first."""
        if labels.ndim > 1:
            raise InputError("PSL needs one class a clip, so it cannot train with mixup or other blending")
        if not labels.equal(labels[: len(labels) // 2].repeat(2)):
            raise InputError("PSLHead needs a Recognizer2D or Recognizer3D, to make its shuffled copies")
        (clips, copies), labels = self.embed(pooled).chunk(2), labels.chunk(2)[0]
        cosines = clips @ self.prototypes().T
        is_target = labels[:, None] == torch.arange(self.num_classes, device=labels.device)
        to_prototypes = torch.where(is_target, 1 - self._miss(cosines), cosines)
        to_copy = self._miss((clips * copies).sum(-1, keepdim=True))
        logits = torch.cat([to_prototypes, self._to_other_clips(clips, labels), to_copy], dim=1)
        loss = functional.cross_entropy(logits / self.temperature, labels)
        return {**self.accuracies(cosines, labels), "loss_psl": loss}

    def _miss(self, cosines: Tensor) -> Tensor:
        return (cosines - self.similarity).abs()

    def _to_other_clips(self, clips: Tensor, labels: Tensor) -> Tensor:
        """The logits against the batches of all devices."""
        others, other_labels = _Gather.apply(clips), torch.cat(dist.all_gather(labels))
        cosines = clips @ others.T
        logits = torch.where(labels[:, None] == other_labels, self._miss(cosines), cosines)
        places = torch.arange(len(others), device=clips.device)
        return logits.masked_fill(places.split(len(clips))[dist.get_rank()][:, None] == places, -torch.inf)

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        views = self.embed(pooled.flatten(0, 1)).unflatten(0, pooled.shape[:2])
        view_logits, embeddings = views @ self.prototypes().T / self.temperature, views.mean(1)
        return {
            "features": embeddings,
            "embeddings": embeddings,  # the name that offers PSL's own score
            "logits": view_logits.mean(1),
            "probabilities": view_logits.softmax(-1).mean(1),
        }

    def last_layer(self) -> dict[str, Tensor]:
        return {**last_layer_of(self.fc_cls), "weight": self.prototypes().detach() / self.temperature}


class _Gather(torch.autograd.Function):
    """The rows of all devices, each of which gets back the gradients that all devices have for its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        return torch.cat(dist.all_gather(rows))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        total = gradients[0].contiguous().clone()
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size())[dist.get_rank()]


def _loss_with_shuffled_copies(recognizer: Any, inputs: Tensor, data_samples: list, **kwargs: Any) -> Any:
    # A video is (T, C, H, W) under a `Recognizer2D`, and else (views, C, T, ...).
    time = 0 if isinstance(recognizer, Recognizer2D) else 2
    copies = [each.index_select(time, torch.randperm(each.shape[time]).to(each.device)) for each in inputs]
    return type(recognizer).loss(recognizer, torch.stack([*inputs, *copies]), [*data_samples] * 2, **kwargs)
