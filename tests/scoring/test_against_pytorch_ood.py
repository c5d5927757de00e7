"""pytorch-ood scales some scores by a constant, which each test undoes."""

import numpy as np
import pytest
import torch
from pytorch_ood import detector
from synthetic_scores import synthetic_scores

from mpu_action.scoring.features import Mahalanobis, RelativeMahalanobis, unit_length
from mpu_action.scoring.scorer import SCORERS

SCORES = synthetic_scores(size=2000)
TRAIN, UNKNOWN = SCORES.with_role("train")[0], SCORES.with_role("unknown")[0]
TRAIN_FEATURES, FEATURES = (torch.from_numpy(part.outputs["features"]) for part in (TRAIN, UNKNOWN))
LABELS, LOGITS = torch.from_numpy(TRAIN.labels), torch.from_numpy(UNKNOWN.outputs["logits"])
CLASSES = len(SCORES.class_names)


def ours(name):
    return SCORERS[name]().fit(SCORES).score(SCORES, UNKNOWN).uncertainty


def test_energy_and_max_logit():
    assert ours("energy") == pytest.approx(detector.EnergyBased.score(LOGITS).numpy(), abs=1e-5)
    assert ours("max_logit") == pytest.approx(detector.MaxLogit.score(LOGITS).numpy())


def test_gen():
    unclipped = (LOGITS.softmax(dim=1).min(dim=1).values > 1e-7).numpy()  # it clips probabilities there
    assert unclipped.sum() > 500
    expected = CLASSES * detector.GEN.score(LOGITS.double()).numpy()
    assert ours("gen")[unclipped] == pytest.approx(expected[unclipped])


def test_knn():
    theirs = detector.KNN(None, k=2).fit_features(TRAIN_FEATURES, LABELS)
    assert ours("knn") == pytest.approx(theirs.predict_features(FEATURES).numpy(), abs=1e-5)


def test_fdbd():
    head = torch.nn.Linear(FEATURES.shape[1], CLASSES)
    head.load_state_dict({name: torch.from_numpy(values) for name, values in SCORES.last_layer.items()})
    theirs = detector.fDBD(torch.nn.Identity(), head).fit_features(TRAIN_FEATURES)
    assert ours("fdbd") == pytest.approx((CLASSES - 1) * theirs.predict_features(FEATURES).numpy(), rel=1e-4)


@pytest.mark.parametrize(
    ("model", "reference", "scale"),
    [(Mahalanobis, detector.Mahalanobis, 2), (RelativeMahalanobis, detector.RMD, 1)],
)
def test_mahalanobis_and_rmds_without_shrinkage(model, reference, scale):
    train, queries = (
        torch.from_numpy(unit_length(each).astype(np.float32)) for each in (TRAIN_FEATURES, FEATURES)
    )
    expected = scale * len(train) * reference(None).fit_features(train, LABELS).predict_features(queries)
    fitted = model.fit(TRAIN_FEATURES.numpy(), TRAIN.labels, shrinkage=0)
    assert fitted.uncertainty(FEATURES.numpy()) == pytest.approx(expected.numpy(), abs=1e-3)
