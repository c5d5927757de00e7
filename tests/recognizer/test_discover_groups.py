import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from mpu_action.discover import clustering
from mpu_action.discover.clustering import find_groups, typical_first
from mpu_action.scoring.features import unit_length


def actions(rng, sizes, twins=4):
    """Clips of one recording are far more alike than those of one action."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    action, recording, clip = rng.normal(size=(3, len(labels), 300))
    points = action[labels] + 1.2 * recording[np.arange(len(labels)) // twins] + 0.5 * clip
    order = rng.permutation(len(labels))
    return unit_length(points)[order].astype(np.float32), labels[order]


@pytest.mark.parametrize("sizes", [(40, 20), (60, 40, 28, 16), (20,) * 15])
def test_it_finds_the_actions_and_not_the_recordings(rng, sizes):
    points, labels = actions(rng, sizes)
    groups = find_groups(points)
    assert adjusted_rand_score(labels, groups) == 1
    assert np.bincount(groups).tolist() == [0, *sizes]


def test_clips_beyond_the_limit_join_the_groups_of_the_first(rng, monkeypatch):
    monkeypatch.setattr(clustering, "_MOST_LINKED", 90)
    points, labels = actions(rng, (120, 100, 80))
    assert adjusted_rand_score(labels, find_groups(points)) == 1


def test_the_number_may_be_given(rng):
    points, _ = actions(rng, (40, 40))
    assert [find_groups(points, count).max() for count in (1, 5)] == [1, 5]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6, 7, 12])
def test_few_or_equal_clips_make_no_group_too_small_to_learn(rng, count):
    for points in (unit_length(rng.normal(size=(count, 8))), np.full((count, 4), 0.5), np.zeros((count, 4))):
        for asked in (None, 50):
            sizes = np.bincount(find_groups(points, asked))
            assert sizes.sum() == count and (sizes[1:] >= 3).all()
        assert sorted(typical_first(points)) == list(range(count))


def test_the_typical_clips_come_from_several_recordings_and_a_stray_is_last(rng):
    recordings = np.repeat([0, 1, 2], [10, 6, 6])
    points = rng.normal(size=200) + rng.normal(size=(3, 200))[recordings] + 0.1 * rng.normal(size=(22, 200))
    order = typical_first(unit_length(np.vstack([points, rng.normal(size=200)])))
    assert recordings[order[0]] == 0 and set(recordings[order[:3]]) == {0, 1, 2}
    assert order[-1] == 22
