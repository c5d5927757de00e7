"""Each metric against scikit-learn or a slow, obvious version, with and without ties."""

from itertools import combinations

import numpy as np
import pytest
from sklearn import metrics

from mpu_action.evaluation.open_f1 import OpenF1
from mpu_action.evaluation.optimisation import concordance
from mpu_action.evaluation.ranking import Ranking, oscr_curve
from mpu_action.evaluation.reliability import reliability


@pytest.fixture(params=[(0, 9), (1, 9), (2, 1), (3, 0), (4, 0), (5, -3)], ids=str)
def sample(request):
    """Scores and labels. Rounding to fewer digits makes more ties, and the last has nothing but ties."""
    seed, digits = request.param
    random = np.random.default_rng(seed)
    positive = random.random(70) < 0.4
    return np.round(random.normal(size=70) + positive, digits), positive


def test_ranking_figures_match_scikit_learn(sample):
    scores, positive = sample
    ranking = Ranking(scores, positive)
    precision, recall, _ = metrics.precision_recall_curve(positive, scores)
    fpr, tpr, _ = metrics.roc_curve(positive, scores)
    assert ranking.auroc() == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert ranking.roc().area() == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert ranking.average_precision() == pytest.approx(metrics.average_precision_score(positive, scores))
    assert ranking.precision_recall_area() == pytest.approx(metrics.auc(recall, precision))
    for target in (0.3, 0.8, 0.95):
        assert ranking.fpr_nearest(target) == pytest.approx(fpr[np.abs(tpr - target).argmin()])
        cut = max(score for score in scores if (scores[positive] >= score).mean() >= target)
        assert ranking.fpr_reaching(target) == pytest.approx((scores[~positive] >= cut).mean())


def test_weights_count_as_repeated_samples(sample):
    scores, positive = sample
    weights = np.random.default_rng(0).integers(3, size=(4, len(scores)))
    repeated = [(np.repeat(positive, row), np.repeat(scores, row)) for row in weights]
    ranking = Ranking(scores, positive)
    assert ranking.auroc(weights) == pytest.approx([metrics.roc_auc_score(*each) for each in repeated])
    assert ranking.average_precision(weights) == pytest.approx(
        [metrics.average_precision_score(*each) for each in repeated]
    )


def test_one_class_alone_has_no_auroc():
    everyone, scores = np.ones(3, dtype=bool), np.arange(3.0)
    assert np.isnan(Ranking(scores, everyone).auroc()) and Ranking(scores, everyone).average_precision() == 1
    assert np.isnan(Ranking(scores, ~everyone).average_precision())


def test_oscr_is_the_chance_that_a_known_sample_is_right_and_ranked_below_an_unknown_one(sample):
    scores, is_unknown = sample
    known, unknown = scores[~is_unknown], scores[is_unknown]
    correct = np.arange(len(known)) % 4 > 0
    pairs = [
        right * ((a < b) + (a == b) / 2) for a, right in zip(known, correct, strict=True) for b in unknown
    ]
    assert oscr_curve(known, correct, unknown).area() == pytest.approx(np.mean(pairs))


def test_concordance_counts_pairs(sample):
    uncertainty, _ = sample
    loss = np.round(uncertainty + np.random.default_rng(9).normal(size=len(uncertainty)), 1)
    agreement = [
        (1 + np.sign(loss[i] - loss[j]) * np.sign(uncertainty[i] - uncertainty[j])) / 2
        for i, j in combinations(range(len(loss)), 2)
        if loss[i] != loss[j]
    ]
    assert concordance(loss, uncertainty) == pytest.approx(np.mean(agreement))
    assert concordance(np.ones(4), np.arange(4.0)) is None


def test_calibration_error_by_hand():
    bins = reliability(np.array([0, 0.5, 0.6, 1, 1]), np.array([0, 1, 1, 1, 0], dtype=bool), bins=4)
    assert bins.counts.tolist() == [1, 1, 1, 2]
    assert bins.calibration_error == pytest.approx((0 + 0.5 + 0.4 + 2 * 0.5) / 5)
    assert reliability(np.array([0.9]), np.array([True])).calibration_error == pytest.approx(0.1)


@pytest.mark.parametrize("used_classes", [6, 4])
def test_open_maf1_equals_the_plain_loop(used_classes):
    classes, random = 6, np.random.default_rng(0)
    answers = [*range(used_classes), classes]
    labels = random.integers(used_classes, size=80)
    decisions = np.where(random.random(80) < 0.7, labels, random.choice(answers, 80))
    unknown_classes = np.array([0, 2, 3, 7])  # with the gaps that leaving classes out makes
    unknown_labels, unknown_decisions = random.choice(unknown_classes, 50), random.choice(answers, 50)

    draws, f1 = np.random.RandomState(123), np.empty((4, 10))
    for size, draw in np.ndindex(f1.shape):
        chosen = np.isin(unknown_labels, unknown_classes[draws.choice(4, size + 1, replace=False)])
        truth = np.append(labels, np.full(chosen.sum(), classes))
        f1[size, draw] = metrics.f1_score(
            truth, np.append(decisions, unknown_decisions[chosen]), average="macro"
        )
    openness = 1 - np.sqrt(2 * classes / (2 * classes + np.arange(1, 5)))

    curve = OpenF1(labels, decisions, unknown_labels, unknown_decisions, classes).curve()
    assert curve.mean == pytest.approx(f1.mean(axis=1))
    assert curve.open_maf1 == pytest.approx(openness @ f1.mean(axis=1) / openness.sum())
    assert curve.open_maf1_std == pytest.approx(openness @ f1.std(axis=1) / openness.sum())


def test_open_maf1_weights_count_as_repeated_samples():
    random = np.random.default_rng(0)
    known, unknown = random.integers([[4], [5]], size=(2, 60)), random.integers([[3], [5]], size=(2, 40))
    known_weights, unknown_weights = random.integers(3, size=60), random.integers(3, size=40)
    repeated = OpenF1(*known.repeat(known_weights, axis=1), *unknown.repeat(unknown_weights, axis=1), 4)
    assert OpenF1(*known, *unknown, 4).curve(known_weights, unknown_weights).mean == pytest.approx(
        repeated.curve().mean
    )
