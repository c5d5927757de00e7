"""PostN and NatPN (Charpentier et al., 2020 and 2022): evidence is a flow's density in a latent space."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.logging import MessageHub
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.errors import InputError
from mpu_action.evidential.edl import dirichlet_entropy
from mpu_action.evidential.uce import uce_of_log_alpha
from mpu_action.image.heads import ImageHead
from mpu_action.models.losses import current_epoch
from mpu_action.progress import progress_bar

_MAX_LOG_EVIDENCE = 30.0
_FINE_TUNE_RATE, _FINE_TUNE_BATCH = 0.05, 256


class RadialFlows(nn.Module):
    """`count` densities over one space, each `depth` of Pyro's radial layers on a standard normal."""

    def __init__(self, count: int, size: int, depth: int) -> None:
        super().__init__()
        bound = size**-0.5
        self.centres, self.widths, self.strengths = (
            nn.Parameter(torch.empty(depth, count, last).uniform_(-bound, bound)) for last in (size, 1, 1)
        )

    def forward(self, points: Tensor) -> Tensor:
        """(N, size) → the log densities (N, count), all in one pass."""
        from pyro.distributions.transforms.radial import ConditionedRadial  # half a second that few runs need

        points, log_stretch = points[:, None], points.new_zeros(())
        for parameters in zip(self.centres, self.widths, self.strengths, strict=True):
            layer = ConditionedRadial(parameters)
            moved = layer(points)
            points, log_stretch = moved, log_stretch + layer.log_abs_det_jacobian(points, moved)
        return log_stretch - (points.square() + math.log(2 * math.pi)).sum(-1) / 2


class _PosteriorHead(ImageHead):
    """α = 1 + evidence. The loss is UCE less `entropy_weight` times the Dirichlet's entropy."""

    ranked_by = "log_alpha"

    def __init__(self, scorer: str = "voe", entropy_weight: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(scorer=scorer, **kwargs)
        self.entropy_weight = entropy_weight

    def log_evidence(self, features: Tensor) -> Tensor:
        """(N, K), from the trunk's output."""
        raise NotImplementedError

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        log_alpha = self.outputs(features)["log_alpha"]
        return {
            "loss_uce": uce_of_log_alpha(log_alpha, labels).mean(),
            "loss_entropy": -self.entropy_weight * dirichlet_entropy(log_alpha.exp()).mean(),
        }

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        features = self.trunk(features)
        return {"features": features, "log_alpha": functional.softplus(self.log_evidence(features))}


@MODELS.register_module()
class PostNHead(_PosteriorHead):
    """Evidence is N_c·q(z | c), with one flow a class and N_c its number of training images."""

    class_counts: Tensor

    def __init__(self, latent_size: int = 6, flow_depth: int = 6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.latent = nn.Sequential(nn.Linear(self.width, latent_size), nn.BatchNorm1d(latent_size))
        self.flows = RadialFlows(self.num_classes, latent_size, flow_depth)
        self.register_buffer("class_counts", torch.ones(self.num_classes))

    def log_evidence(self, features: Tensor) -> Tensor:
        return self.class_counts.log() + self.flows(self.latent(features))

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        # The Runner posts the training set's `metainfo` here.
        counts = MessageHub.get_current_instance().get_info("dataset_meta", {}).get("class_counts")
        if counts is None:
            raise InputError("PostNHead needs `class_counts` in the training set's metainfo")
        self.class_counts.copy_(torch.tensor(counts).clamp(min=1))
        return super().loss(features, labels, inputs)


@MODELS.register_module()
class NatPNHead(_PosteriorHead):
    """Evidence is n·softmax, with log n = log q(z) + (latent_size/2)·log 4π from one flow.

    The flow alone learns, by maximum likelihood, for the first `warm_up_epochs` and for `fine_tune_steps`
    after training. Each `encoder` width puts a linear layer, leaky ReLU and batch norm before the latent.
    """

    def __init__(
        self,
        latent_size: int = 16,
        flow_depth: int = 8,
        warm_up_epochs: int = 3,
        fine_tune_steps: int = 1000,
        encoder: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for width in encoder:
            self.trunk.extend([nn.Linear(self.width, width), nn.LeakyReLU(), nn.BatchNorm1d(width)])
            self.width = width
        self.fine_tune_steps = fine_tune_steps
        self.latent = nn.Linear(self.width, latent_size)
        self.flows = RadialFlows(1, latent_size, flow_depth)
        self.fc_cls = nn.Linear(latent_size, self.num_classes)
        self.log_budget = latent_size / 2 * math.log(4 * math.pi)
        self.warm_up_epochs = warm_up_epochs

    def log_evidence(self, features: Tensor) -> Tensor:
        latent = self.latent(features)
        log_total = self.flows(latent) + self.log_budget
        clamped = log_total.detach().clamp(-_MAX_LOG_EVIDENCE, _MAX_LOG_EVIDENCE)
        # The clamp lets gradients through, as the authors' does.
        return clamped + (log_total - log_total.detach()) + self.fc_cls(latent).log_softmax(-1)

    def loss(self, features: Tensor, labels: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        if current_epoch() < self.warm_up_epochs:
            return {"loss_flow": -self.flows(self.latent(self.trunk(features)).detach()).mean()}
        return super().loss(features, labels, inputs)

    def fine_tune(self, features: Tensor) -> None:
        """Fit the flow to the latents of the training images, from the backbone's `features` (N, C).

        UCE hardly moves the flow once the evidence is large. It then stays one hill, whose top lies between
        the classes, so that doubtful images get the most evidence.
        """
        with torch.no_grad():
            latents = self.latent(self.trunk(features))
        optimizer = torch.optim.Adam(self.flows.parameters(), _FINE_TUNE_RATE)
        decay = torch.optim.lr_scheduler.PolynomialLR(optimizer, self.fine_tune_steps)
        with progress_bar("fine-tune the flow", self.fine_tune_steps, "step") as bar:
            for rows in torch.randint(len(latents), (self.fine_tune_steps, _FINE_TUNE_BATCH)):
                optimizer.zero_grad()
                self.flows(latents[rows]).mean().neg().backward()
                optimizer.step()
                decay.step()
                bar.update()
