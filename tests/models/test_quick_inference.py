import pytest
import torch
from tiny_networks import tiny_network

from mpu_action.models.quick_inference import ready_for_inference

VIEW = {"i3d": (1, 3, 16, 32, 40), "tsm": (8, 3, 32, 40)}


@pytest.mark.parametrize(
    ("architecture", "view"), [*VIEW.items(), *(("i3d", (1, 3, steps, 32, 32)) for steps in (9, 10, 11))]
)
@torch.no_grad()
def test_the_outputs_stay_the_same_without_batch_norm(architecture, view):
    _, network = tiny_network(architecture)
    first, second = torch.randn(2, *view)
    inputs = torch.cat([first, first, second, first])
    expected = network.backbone(inputs)
    ready_for_inference(network)
    torch.testing.assert_close(network.eval().backbone(inputs), expected, atol=1e-4, rtol=1e-4)
    assert not any("running_mean" in key for key in network.state_dict())


@pytest.mark.parametrize("architecture", VIEW)
@torch.no_grad()
def test_a_repeated_view_runs_once(architecture):
    (_, network), runs = tiny_network(architecture), []
    ready_for_inference(network)
    network.backbone.layer1.register_forward_hook(lambda *_: runs.append(1))
    network.backbone(torch.cat([torch.randn(VIEW[architecture])] * 10))
    assert len(runs) == 1
