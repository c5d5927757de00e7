"""DUQ (van Amersfoort et al., ICML 2020): one kernel for each class, round a moving centroid."""

from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.dist import all_reduce
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.image.heads import ImageHead


@MODELS.register_module()
class DUQHead(ImageHead):
    """A class's kernel is exp(−mean((W_c·f − centroid_c)²) / 2σ²), with σ the `length_scale`.

    The loss is each kernel's binary cross-entropy, plus `penalty_weight`·(‖∇ₓ Σ kernels‖ − 1)².
    """

    ranked_by = "kernel"
    counts: Tensor
    sums: Tensor

    def __init__(
        self,
        scorer: str = "kernel",
        centroid_size: int = 512,
        length_scale: float = 0.1,
        centroid_momentum: float = 0.999,
        penalty_weight: float = 0.75,
        **kwargs: Any,
    ) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.length_scale = length_scale
        self.centroid_momentum = centroid_momentum
        self.penalty_weight = penalty_weight
        self.needs_input_gradient = penalty_weight > 0
        self.embed = nn.Linear(self.width, self.num_classes * centroid_size, bias=False)
        # Samples must start within reach of the centroids, where the kernels have a slope.
        nn.init.normal_(self.embed.weight, std=length_scale / self.width**0.5)
        # As if a usual batch, of 13 images a class, had put the centroids where they start.
        self.register_buffer("counts", torch.full((self.num_classes, 1), 13.0))
        noise = torch.randn(self.num_classes, centroid_size)
        self.register_buffer("sums", self.counts * noise * length_scale / 2)

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        embeddings = self._embeddings(self.trunk(features))
        log_kernel = self._log_kernel(embeddings)
        is_true = functional.one_hot(labels, self.num_classes).to(log_kernel)
        log_complement = (-log_kernel.clamp(max=-1e-7).expm1()).log()
        losses = {"loss_bce": -(is_true * log_kernel + (1 - is_true) * log_complement).mean()}
        if self.needs_input_gradient:
            (slope,) = torch.autograd.grad(log_kernel.exp().sum(), inputs, create_graph=True)
            losses["loss_penalty"] = self.penalty_weight * (slope.flatten(1).norm(dim=1) - 1).square().mean()
        self._move_centroids(embeddings.detach(), is_true)
        return losses

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        features = self.trunk(features)
        return {"features": features, "kernel": self._log_kernel(self._embeddings(features)).exp()}

    def _embeddings(self, features: Tensor) -> Tensor:
        return self.embed(features).unflatten(1, self.sums.shape)

    def _log_kernel(self, embeddings: Tensor) -> Tensor:
        return -(embeddings - self.sums / self.counts).square().mean(-1) / (2 * self.length_scale**2)

    def _move_centroids(self, embeddings: Tensor, is_true: Tensor) -> None:
        counts, sums = is_true.sum(0)[:, None], torch.einsum("nk,nkd->kd", is_true, embeddings).contiguous()
        for average, batch in ((self.counts, counts), (self.sums, sums)):
            all_reduce(batch)
            average.lerp_(batch, 1 - self.centroid_momentum)
