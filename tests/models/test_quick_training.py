import copy

import pytest
import torch
from torch import nn

from mpu_action.models import quick_training  # isort: skip
from mmaction.models.backbones import ResNetTSM

from mpu_action.models.winograd import winograd_convolution


def error_of(found, exact):
    return float((found.detach() - exact.detach()).norm() / exact.detach().norm())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("height", "width"), [(5, 5), (10, 15), (7, 13), (1, 2)])
def test_winograd_s_convolution_and_its_gradients_are_torch_s(layout, height, width):
    torch.manual_seed(0)
    shapes = (2, 200, height, width), (340, 200, 3, 3)  # the kernels go in two unequal parts
    given = [torch.randn(shape).to(memory_format=layout).requires_grad_() for shape in shapes]
    exact = nn.functional.conv2d(*(each.double() for each in given), padding=1)
    upstream = torch.randn_like(exact)
    found = winograd_convolution(*given)
    assert found.shape == exact.shape and error_of(found, exact) < 2e-5
    gradients = (torch.autograd.grad(each, given, upstream.to(each.dtype)) for each in (found, exact))
    assert max(map(error_of, *gradients)) < 2e-5


def stock_and_quick(**settings):
    torch.manual_seed(0)
    stock = nn.Module()
    stock.backbone = ResNetTSM(18, num_segments=4, pretrained2d=False, **settings)
    for module in list(stock.modules()):
        if isinstance(module, nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(values, 0.5, 1)
        for name, child in module.named_children():
            if isinstance(child, nn.ReLU):  # at its kink, rounding switches a gradient on or off
                setattr(module, name, nn.Softplus())
    quick = copy.deepcopy(stock)
    quick_training.use_quick_training(quick)
    return stock.train().backbone, quick.train().backbone


@pytest.mark.parametrize(
    "settings", [{"frozen_stages": 2}, {}, {"norm_eval": True}, {"frozen_stages": 1, "shift_place": "block"}]
)
def test_a_training_step_is_the_stock_one_to_rounding(settings, monkeypatch):
    calls = []
    monkeypatch.setattr(
        quick_training, "winograd_convolution", lambda *given: calls.append(1) or winograd_convolution(*given)
    )
    stock, quick = stock_and_quick(**settings)
    frames, upstream = torch.randn(8, 3, 80, 72), torch.randn(8, 512, 3, 3)
    expected, found = stock(frames), quick(frames)
    assert calls and error_of(found, expected) < 1e-4
    for outputs in (expected, found):
        outputs.backward(upstream)
    for theirs, ours in zip(stock.parameters(), quick.parameters(), strict=True):
        assert ours.grad is None if theirs.grad is None else error_of(ours.grad, theirs.grad) < 1e-3
    torch.testing.assert_close(quick.state_dict(), stock.state_dict(), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_validation_keeps_the_stock_arithmetic():
    stock, quick = stock_and_quick(frozen_stages=2)
    frames = torch.randn(8, 3, 80, 72)
    assert quick(frames).equal(stock(frames))
