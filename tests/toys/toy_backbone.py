"""A backbone from outside the package: a random projection of how the picture moves."""

from dataclasses import dataclass

import numpy as np
import torch

from mpu_action.backbones import Backbone, register_backbone


@dataclass(frozen=True)
class ToySettings:
    frames: int = 6
    side: int = 32


class Correlator(torch.nn.Module):
    """Correlates each frame with the next one, shifted each way."""

    def __init__(self):
        super().__init__()
        self.projection = torch.nn.Linear(4, 12)

    def forward(self, frames):
        grey = frames.float().mean(-1)
        grey = (grey - grey.mean()) / (grey.std() + 1)
        shifts = [(grey[1:].roll(step, axis) * grey[:-1]).mean() for axis in (1, 2) for step in (-1, 1)]
        return {"features": self.projection(torch.stack(shifts) - torch.stack(shifts).mean())}


@register_backbone
class ToyBackbone(Backbone[ToySettings]):
    kind, settings_type = "toy", ToySettings

    @classmethod
    def from_name(cls, name):
        if name != "someone/toy":
            return None
        weight = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
        return cls(
            name, ToySettings(), {"projection.weight": weight, "projection.bias": np.zeros(12, np.float32)}
        )

    def network_inputs(self, clip):
        numbers = np.linspace(0, clip.frame_count - 1, self.settings.frames).round().astype(int)
        side = self.settings.side
        return {"frames": clip.read(numbers.tolist(), short_side=side)[:, :side, :side].copy()}

    def build_network(self):
        return Correlator()
