"""Augmentation and the optimiser."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from mpu_action.image.muon import ConvMuon
from mpu_action.image.preprocessor import ImagePreprocessor

IMAGE = np.random.default_rng(0).integers(1, 256, (32, 32, 3), dtype=np.uint8)


def processed(preprocessor, image, count, training=True):
    torch.manual_seed(0)
    batch = {"inputs": torch.tensor(image).expand(count, -1, -1, -1), "labels": torch.zeros(count)}
    return preprocessor(batch, training)["inputs"].permute(0, 2, 3, 1).numpy()


def test_testing_only_scales():
    preprocessor = ImagePreprocessor((0.1, 0.2, 0.3), (0.5, 1, 2), padding=4, max_degrees=15)
    expected = (IMAGE / 255 - (0.1, 0.2, 0.3)) / (0.5, 1, 2)
    np.testing.assert_allclose(processed(preprocessor, IMAGE, 4, training=False), [expected] * 4, atol=1e-6)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_each_image_gets_its_own_flip_and_crop(mode):
    found = processed(ImagePreprocessor(padding=1, padding_mode=mode), IMAGE, 200)
    padded = [np.pad(image, ((1, 1), (1, 1), (0, 0)), mode) for image in (IMAGE, IMAGE[:, ::-1])]
    possible = {each[y : y + 32, x : x + 32].tobytes() for each in padded for y in range(3) for x in range(3)}
    assert {np.rint(255 * image).astype(np.uint8).tobytes() for image in found} == possible


def test_rotations_fill_their_range():
    bar = np.zeros((32, 32, 3), np.uint8)
    bar[15:17] = 255
    found = processed(ImagePreprocessor(max_degrees=15), bar, 200)
    degrees = [np.degrees(np.arctan(np.polyfit(*np.nonzero(image[..., 0])[::-1], 1)[0])) for image in found]
    assert (min(degrees), max(degrees)) == pytest.approx((-15, 15), abs=1)


def take_step(network, optimiser, seed):
    generator = torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        weight.grad = torch.randn(weight.shape, generator=generator)
    optimiser.step()


def test_filters_move_along_the_orthogonalised_gradient():
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 4, 3, bias=False).to(memory_format=torch.channels_last)
    before = layer.weight.detach().clone()
    optimiser = ConvMuon(layer.parameters(), lr=0.2, filter_step=0.02)
    optimiser.param_groups[0]["lr"] = 0.1
    gradient = torch.randn(4, 72) * torch.tensor([[1], [1], [0.2], [0.1]])
    layer.weight.grad = gradient.view(4, 8, 3, 3).contiguous(memory_format=torch.channels_last)
    optimiser.step()
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    move = (before - layer.weight.detach()).flatten()
    assert torch.cosine_similarity(move, (left @ right).flatten(), dim=0) > 0.95
    assert torch.cosine_similarity(move, gradient.flatten(), dim=0) < 0.9
    assert (move.norm() / before.norm()).item() == pytest.approx(0.01, rel=0.02)
    assert layer.weight.norm().item() == pytest.approx(before.norm().item())


def test_all_else_is_adamw_and_the_state_resumes():
    network = nn.Conv2d(2, 2, 3)
    plain = copy.deepcopy(network)
    optimiser, adam = ConvMuon(network.parameters(), lr=0.1), torch.optim.AdamW(plain.parameters(), lr=0.1)
    take_step(network, optimiser, 0)
    take_step(plain, adam, 0)
    resumed = copy.deepcopy(network)
    again = ConvMuon(resumed.parameters(), lr=0.1)
    again.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    for pair in ((network, optimiser), (plain, adam), (resumed, again)):
        take_step(*pair, 1)
    assert torch.equal(network.bias, plain.bias)
    assert torch.equal(network.weight, resumed.weight)
