"""BNN SVI: a last layer trained with Bayes by backprop (Blundell et al., 2015)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional

from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OpenSetHead, fixed_draws

_SPIKE_STD = math.exp(-6)
_TRAINING_SAMPLES = 2


class BayesianLinear(nn.Linear):
    """`weight` and `bias` are the means μ; their standard deviations are softplus ρ."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.weight_rho = nn.Parameter(torch.empty_like(self.weight))
        self.bias_rho = nn.Parameter(torch.empty_like(self.bias))
        self.reset_posterior()

    def reset_posterior(self) -> None:
        for mean, rho in self._posterior():
            nn.init.uniform_(mean, -0.2, 0.2)
            nn.init.uniform_(rho, -5, -4)

    def _posterior(self) -> list[tuple[Tensor, Tensor]]:
        return [(self.weight, self.weight_rho), (self.bias, self.bias_rho)]

    def sample(self, noise: Iterator[Tensor] | None = None) -> list[Tensor]:
        """One draw of the weight and the bias, from any given standard normal `noise` for each."""
        return [
            mean + functional.softplus(rho) * (next(noise) if noise else torch.randn(mean.shape)).to(mean)
            for mean, rho in self._posterior()
        ]

    def divergence(self, drawn: list[Tensor]) -> Tensor:
        """log q − log p at a draw, which averages to the KL. The prior is half N(0, 1), half a spike."""
        total = self.weight.new_zeros(())
        for values, (mean, rho) in zip(drawn, self._posterior(), strict=True):
            posterior = Normal(mean, functional.softplus(rho)).log_prob(values)
            slab, spike = (Normal(0.0, std).log_prob(values) for std in (1.0, _SPIKE_STD))
            total = total + (posterior - torch.logaddexp(slab, spike) + math.log(2)).sum()
        return total


@MODELS.register_module()
class BayesianHead(OpenSetHead):
    """Predicts with the mean of `passes` draws of the last layer."""

    fc_cls: BayesianLinear

    def __init__(
        self, scorer: str = "bald", passes: int = 10, kl_weight: float = 1e-6, **kwargs: Any
    ) -> None:
        super().__init__(scorer=scorer, **kwargs)
        if passes < 2:
            raise InputError(f"passes is {passes}; a Bayesian head needs at least 2")
        self.fc_cls = BayesianLinear(self.width, self.num_classes)
        self.passes = passes
        self.kl_weight = kl_weight

    def init_weights(self) -> None:
        super().init_weights()
        self.fc_cls.reset_posterior()

    def losses(self, pooled: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features, samples = self.dropout(pooled).mean(1), []
        for _ in range(_TRAINING_SAMPLES):
            drawn = self.fc_cls.sample()
            losses = self.losses_of_logits(functional.linear(features, *drawn), labels)
            samples.append({**losses, "loss_kl": self.kl_weight * self.fc_cls.divergence(drawn)})
        return {name: torch.stack([each[name] for each in samples]).mean() for name in samples[0]}

    def outputs(self, pooled: Tensor) -> dict[str, Tensor]:
        noise = iter(
            fixed_draws(torch.randn, *[self.fc_cls.weight.shape, self.fc_cls.bias.shape] * self.passes)
        )
        view_features = pooled.mean(2)
        draws = (self.fc_cls.sample(noise) for _ in range(self.passes))
        passes = torch.stack([functional.linear(view_features, *d).softmax(-1).mean(1) for d in draws], dim=1)
        return {**super().outputs(pooled), "probabilities": passes.mean(1), "pass_probabilities": passes}
