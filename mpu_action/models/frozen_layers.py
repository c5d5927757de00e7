"""A backbone that starts with frozen layers, whose output a run may cache."""

from torch import Tensor, nn


class FrozenLayers:
    """Splits `forward` in two. It takes pixels, or else what `forward_frozen` gave for them.

    The frozen layers must treat all frames of a view alike, since PSL shuffles their output.
    """

    def frozen_modules(self) -> list[nn.Module]:
        raise NotImplementedError

    def forward_frozen(self, pixels: Tensor) -> Tensor:
        """The frozen layers' output, in the layout of `pixels` but with more than three channels."""
        raise NotImplementedError

    def forward_trained(self, activations: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        return self.forward_trained(self.forward_frozen(inputs) if inputs.shape[1] == 3 else inputs)
