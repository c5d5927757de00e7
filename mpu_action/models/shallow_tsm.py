"""A TSM small enough to learn from random weights in a minute."""

from mmaction.models.backbones import ResNetTSM
from mmaction.registry import MODELS
from torch import nn


@MODELS.register_module()
class ResNetTSMShallow(ResNetTSM):
    """`ResNetTSM` accepts `num_stages` under 4, and then fails on the stages that it did not build."""

    def make_temporal_shift(self) -> None:
        for stage in range(self.num_stages + 1, 5):
            self.add_module(f"layer{stage}", nn.Sequential())
        super().make_temporal_shift()
