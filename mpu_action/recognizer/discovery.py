"""`discover`, from unsorted videos to groups of the clips that a model rejects."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpu_action.errors import InputError, some
from mpu_action.recognizer import screening
from mpu_action.recognizer.cache import FeatureCache
from mpu_action.recognizer.clustering import MOST_GROUPS, comparable, find_groups, typical_first
from mpu_action.recognizer.examples import Example, example_of
from mpu_action.recognizer.extraction import with_features
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.videos import each_video, is_long
from mpu_action.recognizer.workers import Workers
from mpu_action.video.errors import VideoError


@dataclass(frozen=True)
class Rejected:
    path: Path
    closest: str


@dataclass(frozen=True)
class Group:
    number: int | None  # from 1; None for the clips that joined no group
    clips: tuple[Rejected, ...]  # the typical ones first

    @property
    def closest(self) -> list[tuple[str, int]]:
        """The known actions that its clips are closest to, with their counts, the commonest first."""
        return Counter(clip.closest for clip in self.clips).most_common()


@dataclass(frozen=True)
class Discovery:
    accepted: Counter[str]  # by known action
    groups: tuple[Group, ...]  # the largest first, and last any without a number

    @property
    def rejected(self) -> int:
        return sum(len(group.clips) for group in self.groups)

    @property
    def total(self) -> int:
        return self.accepted.total() + self.rejected


def discover(
    model: Model, videos: Sequence[Path], groups: int | None, cache_root: Path, workers: Workers, notes: Notes
) -> Discovery:
    """The result depends on the clips' content alone, and not on their names or order."""
    if groups is not None and not 1 <= groups <= MOST_GROUPS:
        raise InputError(f"the number of groups is {groups}; it must lie between 1 and {MOST_GROUPS}")
    found, cache = _found(videos, notes), FeatureCache(cache_root, model.backbone)
    examples = screening.distinct(screening.readable(found, cache, workers, notes), notes)
    accepted: Counter[str] = Counter()
    rejected, long, clip_s = {}, [], model.training.get("clip_s")
    for example, features in with_features(examples, model.backbone, cache, workers, notes):
        number, uncertainty = model.head.judge(features)
        if uncertainty <= model.threshold:
            accepted[model.class_names[number]] += 1
        else:
            clip = Rejected(Path(example.name), model.class_names[number])
            rejected[example.digest] = clip, comparable(model.head, features)
        if is_long(features["duration_s"][0], clip_s if isinstance(clip_s, float | int) else 0):
            long.append(example.name)
    if not accepted and not rejected:
        raise InputError(f"there is no readable video in {some(list(map(str, videos)))}")
    if long:
        notes(
            f"Each file counts as one clip of one action, but these are long: {some(sorted(long))}. "
            "`predict --timeline` shows where to cut them."
        )
    if not rejected:
        return Discovery(accepted, ())
    clips = [rejected[digest][0] for digest in sorted(rejected)]
    points = np.stack([rejected.pop(digest)[1] for digest in sorted(rejected)])
    return Discovery(accepted, _groups(clips, points, groups))


def _found(videos: Sequence[Path], note: Notes) -> list[Example]:
    examples = []
    for number, video in enumerate(each_video(videos, fps=1)):
        if isinstance(video, VideoError):
            note(f"Left out {video}")
        elif isinstance(video, Path) and not os.path.lexists(video):
            raise VideoError(video, "no such file or folder")
        else:
            examples.append(example_of(video, number, ""))
    return examples


def _groups(clips: list[Rejected], points: np.ndarray, count: int | None) -> tuple[Group, ...]:
    numbers, groups = find_groups(points, count), []
    for number in sorted(set(numbers.tolist()), key=lambda number: (number == 0, number)):
        members = np.flatnonzero(numbers == number)
        ordered = members[typical_first(points[members])]
        groups.append(Group(number or None, tuple(clips[each] for each in ordered)))
    return tuple(groups)
