"""Backbones for 32×32 images. Each gives features (N, `out_channels`)."""

from collections.abc import Sequence

import torch
from mmaction.registry import MODELS
from scipy import fft
from torch import Tensor, nn
from torchvision.models import resnet, vgg


@MODELS.register_module()
class CifarVGG16(nn.Sequential):
    """The convolutions of VGG-16 with batch norm, which bring 32×32 down to 1×1."""

    out_channels = 512

    def __init__(self) -> None:
        super().__init__(*vgg.make_layers(vgg.cfgs["D"], batch_norm=True), nn.Flatten())
        for layer in self:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))


@MODELS.register_module()
class CifarResNet18(resnet.ResNet):
    """ResNet-18 with a stem that keeps the resolution."""

    out_channels = 512

    def __init__(self) -> None:
        super().__init__(resnet.BasicBlock, [2, 2, 2, 2])
        self.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        self.maxpool = nn.Identity()
        self.fc = nn.Identity()


@MODELS.register_module()
class CifarMiniNet(nn.Sequential):
    """Five convolutions, at 16×16, 8×8 and 4×4, behind a fixed whitening layer: sized for a CPU."""

    def __init__(self, widths: Sequence[int] = (32, 64, 128)) -> None:
        first, second, third = widths
        stem = _Whitening()
        super().__init__(
            stem,
            *_convolution(len(stem.filters), first),
            *_convolution(first, second, pool=True),
            *_convolution(second, second),
            *_convolution(second, third, pool=True),
            *_convolution(third, third),
            nn.MaxPool2d(4),
            nn.Flatten(),
        )
        self.out_channels = third


class _Whitening(nn.Module):
    """The 4×4 cosine transform of brightness and colour, at stride 2, with each channel scaled to variance 1.

    It decorrelates photographs nearly as their own principal components do, and needs no fitting.
    """

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        waves, colours = (
            torch.tensor(fft.dct(torch.eye(size).numpy(), norm="ortho", axis=0)) for size in (4, 3)
        )
        filters = torch.einsum("ac,uy,vx->auvcyx", colours, waves, waves)
        # Colour varies slowly, so only its four lowest frequencies are kept.
        self.register_buffer(
            "filters", torch.cat([filters[0].flatten(0, 1), filters[1:, :2, :2].flatten(0, 2)])
        )
        self.norm = nn.BatchNorm2d(len(self.filters), eps=0.01, affine=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.norm(nn.functional.conv2d(inputs, self.filters, stride=2, padding=1))


def _convolution(in_channels: int, out_channels: int, pool: bool = False) -> list[nn.Module]:
    convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
    nn.init.dirac_(convolution.weight[:in_channels])  # passing the input on shortens training
    pooling = [nn.MaxPool2d(2)] if pool else []
    return [convolution, *pooling, nn.BatchNorm2d(out_channels, momentum=0.3), nn.GELU()]
