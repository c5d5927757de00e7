"""Holding out clips of every class, in whole recordings."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from mpu_action.errors import InputError
from mpu_action.labels.lists import ListedClip
from mpu_action.labels.prepared import PreparedDataset


def held_out_recordings(clips: Iterable[ListedClip], share: float) -> set[str]:
    """Recordings that hold about `share` of each class's clips. The choice depends on the names alone.

    A class gives up at least one recording, and never its last. One recording may span several classes.
    """
    by_class: dict[int, Counter[str]] = {}
    classes_in: dict[str, set[int]] = {}
    for clip in clips:
        by_class.setdefault(clip.label, Counter())[clip.recording] += 1
        classes_in.setdefault(clip.recording, set()).add(clip.label)
    left = {label: len(sizes) for label, sizes in by_class.items()}
    chosen: set[str] = set()
    for _, sizes in sorted(by_class.items()):
        held = sum(sizes[recording] for recording in chosen & sizes.keys())
        wanted = share * sizes.total()
        for recording in sorted(sizes.keys() - chosen, key=shuffle_key):
            if held and wanted - held < sizes[recording] / 2:
                break
            if all(left[label] > 1 for label in classes_in[recording]):
                chosen.add(recording)
                held += sizes[recording]
                left |= {label: left[label] - 1 for label in classes_in[recording]}
    return chosen


def with_calibration(dataset: PreparedDataset, share: float) -> PreparedDataset:
    """Move about `share` of each class's training clips to a calibration list."""
    if "calibration" in dataset.lists:
        raise InputError("these clips have a calibration or val part already, so leave out --hold-out")
    train = dataset.lists["train"]
    if not (held_out := held_out_recordings(train.clips, share)):
        raise InputError("nothing can be held out: no class has training clips from two recordings")
    lists = {
        "train": replace(train, clips=[clip for clip in train.clips if clip.recording not in held_out]),
        "calibration": replace(train, clips=[clip for clip in train.clips if clip.recording in held_out]),
    }
    return replace(
        dataset, lists=lists | {name: each for name, each in dataset.lists.items() if name != "train"}
    )


def shuffle_key(name: str) -> bytes:
    """Sorting by this shuffles names in the same way on every machine and in every release."""
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()
