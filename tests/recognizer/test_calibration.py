import numpy as np
import pytest
import torch

from mpu_action import Recognizer
from mpu_action.backbones.motion.backbone import MotionBackbone
from mpu_action.backbones.motion.descriptor import descriptor, descriptor_parts
from mpu_action.backbones.parts import Part, clip_norms, columns_of
from mpu_action.evidential import uce_loss
from mpu_action.fit.cross_validation import EVIDENCE, TrainingSet
from mpu_action.fit.recordings import find_recordings
from mpu_action.fit.uce_layer import WEIGHT_DECAY, train_layer
from mpu_action.scoring.thresholds import conformal_threshold, samples_needed

CHANNELS = 16
WIDTH = len(
    descriptor(dict.fromkeys(("moving", "scene"), np.ones((8, CHANNELS))) | {"motion": np.ones((8, 2, 68))})
)
PARTS = descriptor_parts(WIDTH)


@pytest.mark.parametrize("width", [5, 60])
def test_the_layer_is_a_minimum_of_the_training_loss(rng, width):
    labels = np.arange(30) % 3
    features = (rng.normal(size=(30, width)) + np.eye(3, width)[labels]) / np.sqrt(width)
    layer = [
        torch.tensor(each, dtype=torch.float64, requires_grad=True)
        for each in train_layer(features, labels, 3, 1)
    ]
    loss = uce_loss(torch.tensor(features) @ layer[0].T + layer[1], torch.tensor(labels), EVIDENCE).mean()
    (loss + WEIGHT_DECAY / 2 * sum(each.square().sum() for each in layer)).backward()
    assert max(each.grad.abs().max() for each in layer) < 1e-4


def test_the_threshold_is_the_conformal_quantile():
    assert conformal_threshold(np.arange(1.0, 100), 0.95) == 95
    assert conformal_threshold(np.arange(1.0, 101), 0.95) == 96
    assert conformal_threshold(np.arange(1.0, 11), 0.95) == 10
    assert [samples_needed(keep) for keep in (0.8, 0.9, 0.95, 0.99)] == [4, 9, 19, 99]


@pytest.mark.full
def test_the_share_holds_on_new_recordings_only_if_near_duplicates_stay_together(rng, monkeypatch, tmp_path):
    width = WIDTH
    centres = 0.3 * rng.normal(size=(3, width))

    def recordings(count, clips):
        groups = np.repeat(np.arange(count), clips)
        noise = rng.normal(size=(count, width))[groups] + 0.2 * rng.normal(size=(len(groups), width))
        return (centres[groups % 3] + noise).astype(np.float32), groups % 3, groups

    descriptors, labels, groups = recordings(90, 2)
    new = recordings(400, 1)[0]

    # Each clip is one pixel that holds the number of its vector.
    vectors = np.concatenate([descriptors, new])
    clips = [np.uint8([[[[number // 256, number % 256, 0]]]]) for number in range(len(vectors))]
    monkeypatch.setattr(
        MotionBackbone, "embed", lambda self, clip: {"features": vectors[clip.frames.ravel() @ [256, 1, 0]]}
    )

    def kept(groups):
        model = Recognizer.fit(clips[:180], labels, groups=groups, keep=0.8, cache=tmp_path, quiet=True)
        return np.mean([answer.label is not None for answer in model.predict(clips[180:])])

    assert (find_recordings([None] * 180, labels, descriptors) == 2 * groups).all()
    assert 0.72 < kept(groups) < 0.92
    assert kept(np.arange(180)) < 0.3


def test_one_fixed_camera_still_leaves_recordings_to_hold_out(rng):
    labels = np.arange(60) // 30
    scenes = np.eye(2, 8)[labels] + 0.01 * rng.normal(size=(60, 8))
    sizes = np.bincount(find_recordings([None] * 60, labels, scenes))
    assert sizes.max() == 10


def test_given_groups_are_not_merged_with_each_other(rng):
    scenes = rng.normal(size=(12, 200))
    scenes[[1, 3]] = scenes[[0, 2]]
    groups = find_recordings(["a", "b", "c", *[None] * 9], np.zeros(12, int), scenes)
    assert groups[:5].tolist() == [0, 1, 2, 2, 4]


def test_only_the_signed_parts_change_when_time_is_reversed(rng):
    look = rng.normal(size=(8, CHANNELS)).astype(np.float32)
    forwards, backwards = (
        descriptor({"moving": each, "scene": each, "motion": np.zeros((8, 2, 68), np.float32)})
        for each in (look, look[::-1])
    )
    trend = columns_of(PARTS)["trend"]
    assert np.abs(forwards[trend]).max() > 0.01
    backwards[trend] *= -1
    np.testing.assert_allclose(forwards, backwards, atol=1e-6)


def test_going_further_out_gives_the_head_nothing_more(rng):
    points = rng.normal(size=(1, WIDTH))
    np.testing.assert_allclose(clip_norms(100 * points, PARTS), clip_norms(points, PARTS))
    np.testing.assert_allclose(clip_norms(points / 1e4, PARTS), points / 1e4)


def test_rare_actions_get_a_bias_that_balanced_data_does_not_notice(rng, monkeypatch):
    centres, parts = 0.2 * rng.normal(size=(6, 400)), (Part("features", 400),)

    def clips(counts):
        labels = np.repeat(np.arange(6), counts)
        return (centres[labels] + rng.normal(size=(len(labels), 400))).astype(np.float32), labels

    (vectors, labels), (new, truth) = clips([60, 60, 3, 3, 3, 3]), clips([100] * 6)

    def accuracies(rows):
        layer = TrainingSet(vectors[rows], labels[rows], rows, parts).layer()
        right = layer(new)["logits"].argmax(axis=1) == truth
        return right[truth < 2].mean(), right[truth >= 2].mean()

    uneven, even = np.arange(132), np.r_[0:3, 60:63, 120:132]
    (common, rare), balanced = accuracies(uneven), accuracies(even)
    monkeypatch.setattr("mpu_action.fit.cross_validation._RARE_CLASS_BIAS", 0)
    assert rare > accuracies(uneven)[1] + 0.2 and common > 0.9 and balanced == accuracies(even)


def test_many_clips_train_the_same_layer_in_float32(rng, monkeypatch):
    labels = np.arange(30) % 3
    features = (rng.normal(size=(30, 60)) + np.eye(3, 60)[labels]) / 8
    exact = train_layer(features, labels, 3, 1)
    monkeypatch.setattr("mpu_action.fit.uce_layer._MOST_EIGENVECTORS", 0)
    np.testing.assert_allclose(train_layer(features, labels, 3, 1)[0], exact[0], atol=0.02)
