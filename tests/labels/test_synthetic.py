from itertools import pairwise

import numpy as np
import pytest

from mpu_action.labels.prepared import load_prepared
from mpu_action.labels.synthetic import write_synthetic_dataset
from mpu_action.video.reader import VideoReader


def videos(dataset, role):
    """Each class's clips, (N, 16, 64, 64, 3), by its name."""
    names = dataset.classes_of(role)
    by_class = {name: [] for name in names}
    for clip in dataset.lists[role].clips:
        with VideoReader(dataset.lists[role].root / clip.path) as reader:
            by_class[names[clip.label]].append(reader.read(range(reader.frame_count)))
    return {name: np.stack(clips) for name, clips in by_class.items()}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_synthetic_dataset(tmp_path_factory.mktemp("synthetic"), train=2, calibration=1, test=8)


def test_the_lists_are_complete_and_share_no_clip(dataset):
    counts = {role: len(listed.clips) for role, listed in dataset.lists.items()}
    assert counts == {"train": 8, "calibration": 4, "known": 32, "unknown": 24}
    clips = np.concatenate([clips for role in counts for clips in videos(dataset, role).values()])
    assert clips.shape == (68, 16, 64, 64, 3)
    assert len({clip[0].tobytes() for clip in clips}) == 68


def test_known_clips_move_as_they_are_named(dataset):
    motions = {"left": (-1, 1), "right": (1, 1), "up": (-1, 0), "down": (1, 0)}
    for name, clips in videos(dataset, "train").items():
        sign, axis = motions[name]
        for clip in clips:
            for before, after in pairwise(clip):
                assert any(np.array_equal(np.roll(before, sign * step, axis), after) for step in (1, 2))


def test_single_frames_look_alike_in_every_class(dataset):
    for name, clips in (videos(dataset, "known") | videos(dataset, "unknown")).items():
        for time in (0, 3, 15):
            frames = clips[:, time].astype(float)
            assert (frames.mean(), frames.std()) == pytest.approx((128, 49.5), abs=5), name
            for axis in (1, 2):  # no direction is smoother than the other, and the edges leave no seam
                assert np.diff(frames, axis=axis, append=frames.take([0], axis)).std() == pytest.approx(
                    11.5, abs=1
                )


def test_the_seed_decides_the_clips_and_the_folder_can_move(tmp_path):
    def clips(name, seed):
        write_synthetic_dataset(tmp_path / name, seed, train=1, calibration=0, test=1)
        dataset = load_prepared((tmp_path / name).rename(tmp_path / f"moved {name}"))
        assert "calibration" not in dataset.lists
        return videos(dataset, "train")["left"]

    first = clips("a", seed=1)
    assert np.array_equal(first, clips("b", seed=1))
    assert not np.array_equal(first, clips("c", seed=2))
