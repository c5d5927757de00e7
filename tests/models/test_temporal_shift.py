import copy

import pytest
import torch
from torch import nn

from mpu_action.models.temporal_shift import TemporalShift, use_quick_shift


def stock_and_quick(segments, shift_div):
    stock = TemporalShift(nn.Identity(), segments, shift_div)
    quick = copy.deepcopy(stock)
    use_quick_shift(quick)
    return stock, quick


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("segments", "channels", "shift_div"), [(4, 16, 8), (3, 10, 3), (1, 8, 4), (2, 4, 8)]
)
def test_values_and_gradients_are_those_of_the_stock_shift(layout, segments, channels, shift_div):
    frames = torch.randn(2 * segments, channels, 3, 5).to(memory_format=layout).requires_grad_()
    upstream = torch.randn_like(frames)
    stock, quick = (module(frames) for module in stock_and_quick(segments, shift_div))
    (stock_gradient,), (gradient,) = (torch.autograd.grad(each, frames, upstream) for each in (stock, quick))
    assert quick.equal(stock)
    torch.testing.assert_close(gradient, stock_gradient)
    assert quick.is_contiguous(memory_format=layout) and gradient.is_contiguous(memory_format=layout)


def test_an_exported_graph_shifts_too():
    stock, quick = stock_and_quick(4, 4)
    exported = torch.export.export(quick, (torch.zeros(4, 8, 2, 2),)).module()
    frames = torch.randn(4, 8, 2, 2)
    assert exported(frames).equal(stock(frames))
