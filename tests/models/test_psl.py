import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from process_pair import run_script
from scipy import special
from torch import nn

import mpu_action.models  # noqa: F401  # isort: skip
from mmaction.models.recognizers import Recognizer2D, Recognizer3D
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample

from mpu_action.errors import InputError
from mpu_action.scoring.scorer import scorer_named

HEAD = {"type": "PSLHead", "num_classes": 3, "in_channels": 4, "hidden_channels": 16, "out_channels": 8}


def samples(labels):
    return [ActionDataSample().set_gt_label(label) for label in labels]


def test_the_loss_is_the_papers_term_by_term():
    torch.manual_seed(0)
    head, labels = MODELS.build(HEAD).eval(), [0, 1, 0, 2, 0]
    feats = torch.randn(10, 4) * 3
    with torch.no_grad():
        clips, copies = np.split(head.embed(feats[:, None]).numpy(), 2)
        prototypes = head.prototypes().numpy()
    expected = []
    for place, (clip, label) in enumerate(zip(clips, labels, strict=True)):
        target = 1 - abs(clip @ prototypes[label] - 0.7)
        rivals = [clip @ each for number, each in enumerate(prototypes) if number != label]
        for other in set(range(5)) - {place}:
            cosine = clip @ clips[other]
            rivals.append(abs(cosine - 0.7) if labels[other] == label else cosine)
        rivals.append(abs(clip @ copies[place] - 0.7))
        expected.append(-special.log_softmax(np.array([target, *rivals]) / 0.2)[0])
    assert np.allclose(np.linalg.norm([*clips, *prototypes], axis=1), 1)
    assert head.loss(feats, samples(labels * 2))["loss_psl"].item() == pytest.approx(np.mean(expected))
    with pytest.raises(InputError, match="shuffled copies"):
        head.loss(feats[:5], samples(labels))


def test_training_holds_clips_at_the_similarity_to_their_prototypes():
    torch.manual_seed(0)
    head, labels = MODELS.build({**HEAD, "hidden_channels": 64, "out_channels": 32}), torch.arange(24) % 3
    head.init_weights()
    optimizer = torch.optim.Adam(head.parameters(), lr=0.003)
    for _ in range(200):
        pooled = (3 * torch.eye(4)[labels] + torch.randn(2, 24, 4) / 2).flatten(0, 1)[:, None]
        optimizer.zero_grad()
        head.losses(pooled, labels.repeat(2))["loss_psl"].backward()
        optimizer.step()
    best = (head.eval().logits(pooled[:24]) * head.temperature).max(-1)
    assert best.indices.equal(labels) and best.values.mean().item() == pytest.approx(0.7, abs=0.05)


class Watching(nn.Module):
    def forward(self, inputs):
        self.seen = inputs
        return inputs.flatten(2).mean(2)


@pytest.mark.parametrize(
    ("recognizer", "shape", "time"),
    [
        (Recognizer2D, (3, 8, 4, 2, 2), 1),
        (Recognizer3D, (3, 1, 4, 8, 2, 2), 3),
        (Recognizer3D, (3, 1, 4, 8, 5), 3),
        (Recognizer3D, (3, 1, 4, 8), 3),
    ],
)
def test_training_alone_adds_a_copy_of_each_clip_with_whole_frames_shuffled(recognizer, shape, time):
    torch.manual_seed(0)
    preprocessor = {"type": "mmaction.ActionDataPreprocessor"}
    model = copy.deepcopy(recognizer({"type": Watching}, HEAD, data_preprocessor=preprocessor))
    inputs = torch.randn(shape)
    assert model(inputs, samples([0, 1, 2]), mode="loss")["loss_psl"].isfinite()
    clips, copies = model.backbone.seen.reshape(2, *shape).movedim(time + 1, 2).flatten(3)
    assert clips.equal(inputs.movedim(time, 1).flatten(2))
    orders = (copies[:, :, None] == clips[:, None]).all(-1).nonzero()[:, 2].reshape(3, 8).tolist()
    assert all(sorted(order) == list(range(8)) != order for order in orders) and orders[0] != orders[1]
    model.eval()(inputs, samples([0, 1, 2]), mode="predict")
    assert model.backbone.seen.numel() == inputs.numel()


def test_the_stored_layer_gives_the_logits_of_the_stored_features():
    head = MODELS.build(HEAD).eval()
    (sample,) = head.predict(torch.randn(3, 4), samples([0]))
    outputs = sample.open_set_outputs
    torch.testing.assert_close(head.last_layer()["weight"] @ outputs["features"], outputs["logits"])


@pytest.mark.parametrize("count", [200, 6])
def test_the_score_is_the_distance_under_the_pseudo_inverse(count):
    random = np.random.default_rng(0)
    train, test = (random.normal(1, np.arange(1, 9), (rows, 8)) for rows in (count, 5))
    scorer = type(scorer_named("psl"))(state=scorer_named("psl").learn({"embeddings": train}))
    unit_train, unit_test = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (train, test))
    fitted, new = ((each - unit_train.mean(0)) / unit_train.std(0) for each in (unit_train, unit_test))
    precision = np.linalg.pinv(np.cov(fitted.T, bias=True), 1e-12)
    expected = np.einsum("ij,jk,ik->i", new, precision, new)
    np.testing.assert_allclose(scorer.uncertainty({"embeddings": test}), expected, rtol=1e-6)


HALF_OF_A_BATCH = """
import os, socket, torch
import mpu_action.models
from mmaction.registry import MODELS

torch.manual_seed(0)
head, pooled, labels = MODELS.build(HEAD).eval(), torch.randn(2, 6, 1, 4), torch.tensor([0, 1, 0, 0, 1, 2])

def gradient(rows):
    loss = head.losses(pooled[:, rows].flatten(0, 1), labels[rows].repeat(2))["loss_psl"]
    return torch.autograd.grad(loss, head.mlp[0].weight)[0]

os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
whole = gradient(slice(None))
torch.distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)
own = gradient(slice(3 * rank, 3 * rank + 3))
torch.distributed.all_reduce(own)
torch.testing.assert_close(own / 2, whole)
"""


@pytest.mark.full
def test_two_processes_have_the_gradient_of_one_with_both_batches(tmp_path):
    names = {"HEAD": HEAD, "meeting": (tmp_path / "meeting").as_uri()}
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda rank: run_script(HALF_OF_A_BATCH, rank=rank, **names), (0, 1))) == [
            0,
            0,
        ]
