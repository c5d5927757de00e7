"""Two networks side by side, for fine-tuning and export."""

import torch
from torch import Tensor, nn


class JoinedNetwork(nn.Module):
    def __init__(self, members: dict[str, nn.Module]) -> None:
        super().__init__()
        for name, network in members.items():
            self.add_module(name, network)

    def forward(self, own_motion: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        """The vector as `features`. The name of each other input starts with that of its member."""
        vectors = []
        for name, network in self.named_children():
            own = {key.partition(".")[2]: each for key, each in inputs.items() if key.startswith(f"{name}.")}
            vectors.append(network(**own)["features"].float())
        return {"features": torch.cat([*vectors, own_motion])}
