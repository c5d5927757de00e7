"""The tasks on which `fit` is measured. Every split has a fixed seed."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpu_action.labels.lists import recording_of
from mpu_action.labels.tasks import TASKS, build_task
from mpu_action.scoring.folds import group_folds

SPLITS = 6
Clips = dict[Path, str]  # each one's label


class Split(NamedTuple):
    train: Clips
    known: Clips
    unknown: Clips
    groups: dict[Path, str] | None = None  # by default from UCF-101's file names


def task_clips(name: str, root: Path) -> tuple[Clips, Clips, Clips]:
    dataset, _ = build_task(TASKS[name], 1, root, {}, Path(), None)

    def clips(role: str) -> Clips:
        listing = dataset.lists[role]
        names = dataset.classes_of(role)
        return {(listing.root / clip.path).resolve(): names[clip.label] for clip in listing.clips}

    return clips("train"), clips("known"), clips("unknown")


def resplit(train: Clips, known: Clips, seed: int) -> tuple[Clips, Clips]:
    """All known clips, split anew by recording, with each class's training share as it was."""
    rng, clips, held_out = np.random.default_rng(seed), train | known, set()
    for label in sorted(set(clips.values())):
        recordings = [recording_of(path.name) for path in clips if clips[path] == label]
        left = sum(each == label for each in known.values())
        for recording in rng.permutation(sorted(set(recordings))):
            if left > recordings.count(recording) / 2:
                held_out.add(recording)
                left -= recordings.count(recording)
    test = {path: label for path, label in clips.items() if recording_of(path.name) in held_out}
    return {path: label for path, label in clips.items() if path not in test}, test


def few_clips(train: Clips, known: Clips, count: int, full_classes: int = 0) -> Iterator[Split]:
    """`count` clips of each action, but all of some. Only the actions with few clips are tested."""
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        chosen: Clips = {}
        labels = rng.permutation(sorted(set(train.values()))).tolist()
        for place, label in enumerate(labels):
            paths = sorted(path for path in train if train[path] == label)
            numbers = rng.permutation(len(paths))[: None if place < full_classes else count]
            chosen |= {paths[number]: label for number in numbers}
        yield Split(
            chosen, {path: label for path, label in known.items() if label in labels[full_classes:]}, {}
        )


def weizmann(footage: Path) -> Iterator[Split]:
    """Three people are held out, and three of the ten actions are unknown."""
    clips = {path.resolve(): path.parent.name for path in sorted(footage.glob("weizmann/*/*.avi"))}
    people = {path: path.name.partition("_")[0] for path in clips}
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        new, hidden = (set(rng.permutation(sorted(set(each.values())))[:3]) for each in (people, clips))
        parts = (
            {path: label for path, label in clips.items() if (people[path] in new, label in hidden) == wanted}
            for wanted in ((False, False), (True, False), (True, True))
        )
        yield Split(next(parts), next(parts), next(parts), people)


def fights(footage: Path) -> Iterator[Split]:
    """Three folds by source video. A clip whose source is not known counts as one of its own."""
    with (footage / "fights/clips.csv").open(encoding="utf-8") as file:
        rows = {(footage / "fights" / row["path"]).resolve(): row for row in csv.DictReader(file)}
    clips = {path: row["label"] for path, row in rows.items()}
    yield from three_folds(clips, {path: row["group"] or path.name for path, row in rows.items()})


def three_folds(clips: Clips, groups: dict[Path, str]) -> Iterator[Split]:
    folds = group_folds(np.array([groups[path] for path in clips]), np.array(list(clips.values())), 3)
    for fold in range(3):
        known = {path: clips[path] for path, its_fold in zip(clips, folds, strict=True) if its_fold == fold}
        yield Split({path: clips[path] for path in clips if path not in known}, known, {}, groups)
