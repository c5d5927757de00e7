"""Quicker arithmetic for training a TSM on the CPU. Modules, weights and their names stay as they are."""

from functools import partial
from typing import Any

import torch
from mmaction.models.backbones import ResNetTSM
from mmcv.cnn import Conv2d, ConvModule
from torch import Tensor, nn

from mpu_action.models.temporal_shift import convolution_of
from mpu_action.models.winograd import winograd_convolution, winograd_pays
from mpu_action.speed import folded_weights


def use_quick_training(model: nn.Module) -> None:
    """Loss and gradients stay the same to rounding. Validation, GPUs and mixed precision are not affected."""
    backbone = getattr(model, "backbone", None)
    if not isinstance(backbone, ResNetTSM):
        return
    for unit in backbone.modules():
        if _is_convolution_and_norm(unit):
            unit.forward = partial(_unit_forward, unit)
    if type(backbone).forward is ResNetTSM.forward and not backbone.temporal_pool:
        backbone.forward = partial(_backbone_forward, backbone)


def _is_cpu_training(inputs: Tensor) -> bool:
    is_plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_plain and torch.is_grad_enabled() and not torch.compiler.is_compiling()


def _is_convolution_and_norm(unit: Any) -> bool:
    return (
        type(unit) is ConvModule
        and unit.order == ("conv", "norm", "act")
        and type(unit.norm) is nn.BatchNorm2d
        and type(convolution_of(unit)) in (nn.Conv2d, Conv2d)
        and convolution_of(unit).padding_mode == "zeros"
        and not (unit.with_explicit_padding or unit.with_spectral_norm)
    )


def _unit_forward(unit: Any, inputs: Tensor) -> Tensor:
    if not _is_cpu_training(inputs):
        return ConvModule.forward(unit, inputs)
    convolution, norm = convolution_of(unit), unit.norm
    if convolution is not unit.conv:
        inputs = unit.conv.shift(inputs, unit.conv.num_segments, unit.conv.shift_div)
    if _is_frozen(unit) and norm.track_running_stats:
        outputs = _convolve(convolution, inputs, *folded_weights(convolution, norm))
    else:
        outputs = norm(_convolve(convolution, inputs, convolution.weight, convolution.bias))
    return unit.activate(outputs) if unit.with_activation else outputs


def _convolve(layer: nn.Conv2d, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_plain = layer.stride == layer.padding == layer.dilation == (1, 1) and layer.groups == 1
    if is_plain and layer.kernel_size == (3, 3) and winograd_pays(inputs, weight):
        outputs = winograd_convolution(inputs, weight)
        return outputs if bias is None else outputs.add_(bias[:, None, None])
    return nn.functional.conv2d(
        inputs, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups
    )


def _is_frozen(module: nn.Module) -> bool:
    norms = (each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm))
    return not (
        any(norm.training for norm in norms) or any(each.requires_grad for each in module.parameters())
    )


def _backbone_forward(backbone: Any, inputs: Tensor) -> Any:
    """The frozen start sees one clip at a time, whose large early activations then stay in the cache."""
    stages = [getattr(backbone, name) for name in backbone.res_layers]
    early = [backbone.conv1, backbone.maxpool, *stages[:1]]
    gives_last_stage = tuple(backbone.out_indices) == (len(stages) - 1,)
    if not (gives_last_stage and _is_cpu_training(inputs) and all(map(_is_frozen, early))):
        return ResNetTSM.forward(backbone, inputs)
    outputs = torch.cat(list(map(nn.Sequential(*early), inputs.split(backbone.num_segments))))
    return nn.Sequential(*stages[1:])(outputs)
