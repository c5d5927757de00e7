"""DEAR's contrastive evidence debiasing (CED), which is used in training only."""

import torch
from torch import Tensor, nn

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence, log_alpha_of
from mpu_action.evidential.dear import hsic, log_loss

_KERNEL = 3


def _branch(channels: int, num_classes: int, time_kernel: int, dropout_ratio: float) -> nn.Sequential:
    convolution = nn.Conv3d(
        channels, 2 * channels, (time_kernel, _KERNEL, _KERNEL), (1, 2, 2), (0, 1, 1), bias=False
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
    """Sets a branch that sees motion against two that cannot: on shuffled and on single frames."""

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        evidence: Evidence,
        loss_weight: float = 0.1,
        dropout_ratio: float = 0.5,
    ) -> None:
        super().__init__()
        self.evidence = evidence
        self.loss_weight = loss_weight
        self.ordered = _branch(in_channels, num_classes, _KERNEL, dropout_ratio)
        self.shuffled = _branch(in_channels, num_classes, _KERNEL, dropout_ratio)
        self.per_frame = _branch(in_channels, num_classes, 1, dropout_ratio)

    def forward(self, feature_maps: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The weighted losses, from the backbone's (N, C, T, H, W)."""
        steps = feature_maps.shape[2]
        if steps < _KERNEL:
            raise InputError(
                f"debiasing needs {_KERNEL} time steps in the backbone's output, and there are {steps}: "
                "sample more frames or lower the temporal strides"
            )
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
