"""DEAR's contrastive evidence debiasing (CED), which is used in training only."""

from collections.abc import Sequence

import torch
from mmengine.logging import MMLogger
from torch import Tensor, nn

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence, log_alpha_of
from mpu_action.evidential.dear import SMALLEST_HSIC_BATCH, hsic, log_loss

_KERNEL = 3


def _branch(channels: int, num_classes: int, steps: int, side: int, dropout_ratio: float) -> nn.Sequential:
    convolution = nn.Conv3d(
        channels, 2 * channels, (steps, side, side), (1, 2, 2), (0, side // 2, side // 2), bias=False
    )
    classifier = nn.Linear(2 * channels, num_classes)
    nn.init.normal_(classifier.weight, std=0.01)
    nn.init.zeros_(classifier.bias)
    return nn.Sequential(
        convolution,
        nn.BatchNorm3d(2 * channels),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Dropout(dropout_ratio),
        classifier,
    )


class ContrastiveDebiasing(nn.Module):
    """Sets a branch that sees motion against two that cannot: on shuffled and on single frames.

    Args:
        in_channels: the width of the map to read, which picks one where the backbone gives several.
        spatial_kernel: on a 1×1 map, a kernel of 1 computes the same with a ninth of the weights.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        evidence: Evidence,
        loss_weight: float = 0.1,
        dropout_ratio: float = 0.5,
        spatial_kernel: int = _KERNEL,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self._has_run = False
        self.evidence = evidence
        self.loss_weight = loss_weight
        self.ordered = _branch(in_channels, num_classes, _KERNEL, spatial_kernel, dropout_ratio)
        self.shuffled = _branch(in_channels, num_classes, _KERNEL, spatial_kernel, dropout_ratio)
        self.per_frame = _branch(in_channels, num_classes, 1, spatial_kernel, dropout_ratio)

    def forward(self, maps: Sequence[Tensor], labels: Tensor) -> dict[str, Tensor]:
        """The weighted losses, from the backbone's maps, each (N, C, T, H, W)."""
        feature_maps = self._map_to_read(maps)
        steps = feature_maps.shape[2]
        if len(labels) < SMALLEST_HSIC_BATCH and not self._has_run:  # only the last batch may be smaller
            MMLogger.get_current_instance().warning(
                f"A batch has {len(labels)} clips on each device, and CED's HSIC term is zero under "
                f"{SMALLEST_HSIC_BATCH}, so this run does not debias. DEAR trains with 8 on one GPU."
            )
        self._has_run = True
        logits = (
            self.ordered(feature_maps),
            self.shuffled(feature_maps[:, :, torch.randperm(steps)]),
            self.per_frame(feature_maps),
        )
        log_alphas = [log_alpha_of(each, self.evidence) for each in logits]
        ordered, shuffled, per_frame = (each.exp() for each in log_alphas)
        fit = torch.stack([log_loss(each, labels).mean() for each in log_alphas]).sum()
        return {
            "loss_ced_log": self.loss_weight * fit,
            "loss_ced_hsic": -self.loss_weight * (hsic(ordered, shuffled) + hsic(ordered, per_frame)),
        }

    def _map_to_read(self, maps: Sequence[Tensor]) -> Tensor:
        by_width = {each.shape[1]: each for each in maps}
        if (chosen := by_width.get(self.in_channels)) is None:
            raise InputError(
                f"debiasing reads one map, and none has {self.in_channels} channels: "
                f"set the head's debias.in_channels to {' or '.join(map(str, by_width))}"
            )
        if chosen.shape[2] < _KERNEL:
            raise InputError(
                f"debiasing needs {_KERNEL} time steps in the backbone's output, and there are "
                f"{chosen.shape[2]}: sample more frames, lower the temporal strides, or set debias=None"
            )
        return chosen
