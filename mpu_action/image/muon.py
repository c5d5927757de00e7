"""The optimiser of the CPU-sized recipes.

torch's and timm's Muon work in bfloat16, which most CPUs only emulate, and torch's refuses convolutions.
"""

from collections.abc import Iterable
from typing import Any

import torch
from mmaction.registry import OPTIMIZERS
from torch import Tensor

# Of the quintic that drives singular values towards 1 (Jordan et al., 2024).
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Muon for the filters of convolutions, which batch norm must follow, and AdamW for all else.

    A filter bank keeps its norm and moves by `filter_step` of it, which a schedule scales as it does `lr`.
    """

    def __init__(
        self, params: Iterable[Any], filter_step: float = 0.1, filter_momentum: float = 0.7, **kwargs: Any
    ) -> None:
        super().__init__(params, **kwargs)
        self.filter_step = filter_step
        self.filter_momentum = filter_momentum

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim == 4 and weight.grad is not None:
                    self._turn(weight, weight.grad, self.filter_step * group["lr"] / self.defaults["lr"])
                    weight.grad = None  # so that AdamW passes it by
        super().step()

    def _turn(self, weight: Tensor, gradient: Tensor, share: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(
                step=torch.zeros(()), momentum=torch.zeros_like(weight)
            )  # AdamW loads none without a step
        momentum = state["momentum"].mul_(self.filter_momentum).add_(gradient)
        direction = _orthogonalised(gradient.add(momentum, alpha=self.filter_momentum).flatten(1))
        norm = weight.norm()
        weight.sub_(direction.view(weight.shape) * (share * norm / direction.norm().clamp(min=1e-12)))
        weight.mul_(norm / weight.norm())


def _orthogonalised(matrix: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-30)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
