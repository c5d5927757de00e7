from dataclasses import asdict

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf

from mpu_action.scoring.features import Mahalanobis, NearestNeighbours, RelativeMahalanobis, unit_length


@pytest.mark.parametrize(("count", "width"), [(200, 10), (30, 80)])
def test_mahalanobis_and_rmds_match_the_dense_ledoit_wolf_covariance(count, width):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 5 % 3
    features = (random.normal(size=(count, width)) + labels[:, None]) * np.linspace(0.1, 3, width)
    queries = random.normal(size=(15, width))
    points = unit_length(features)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(3)])
    covariance, _ = ledoit_wolf(points - means[labels], assume_centered=True)
    expected = cdist(unit_length(queries), means, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2

    model = Mahalanobis.fit(features, labels)
    assert model.distances(queries) == pytest.approx(expected, rel=1e-8)
    assert len(model.axes) == min(count - 3, width)
    stored = Mahalanobis(**{name: array.astype(np.float32) for name, array in asdict(model).items()})
    assert stored.uncertainty(queries) == pytest.approx(expected.min(axis=1), rel=1e-4)

    total = covariance + np.cov(means[labels].T, bias=True)
    background = (
        cdist(unit_length(queries), [points.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(total)) ** 2
    )
    relative = RelativeMahalanobis.fit(features, labels).uncertainty(queries)
    assert relative == pytest.approx((expected - background).min(axis=1), rel=1e-6)


@pytest.mark.parametrize("labels", [[0, 1, 2], [0, 0, 1], [0, 0, 0]])
def test_mahalanobis_orders_sensibly_with_next_to_no_data(labels):
    model = Mahalanobis.fit(np.eye(3, 5), labels)
    near, far, zeros = model.uncertainty([[1, 0, 0, 0.01, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]])
    assert near < far < np.inf and np.isfinite(zeros)


def test_the_neighbour_count_scales_with_the_training_set():
    assert [NearestNeighbours.fit(np.ones((count, 2))).k for count in (337, 9537, 50_000)] == [1, 10, 50]


def test_whitening_wide_features_gives_the_distances_of_the_principal_axes(monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(200) % 4
    features = rng.normal(size=(250, 40)) @ rng.normal(size=(40, 40))
    expected = [
        each.fit(features[:200], labels).uncertainty(features[200:])
        for each in (Mahalanobis, RelativeMahalanobis)
    ]
    monkeypatch.setattr("mpu_action.scoring.features._MOST_AXES", 10)
    assert Mahalanobis.fit(features[:200], labels).axes.dtype == np.float32
    found = [
        each.fit(features[:200], labels).uncertainty(features[200:])
        for each in (Mahalanobis, RelativeMahalanobis)
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
