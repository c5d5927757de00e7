"""Classes and clips that are both known and unknown, which no model can rightly both accept and reject."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mpu_action.errors import InputError, some
from mpu_action.folders import visible_entries
from mpu_action.labels.clip_table import letters_of
from mpu_action.labels.lists import benchmark_of
from mpu_action.labels.prepared import KNOWN_LISTS, UNKNOWN, PreparedDataset
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import content_digest


@dataclass(frozen=True)
class Overlap:
    """What one unknown set shares with the known classes and clips."""

    set_name: str
    classes: list[str]  # as the unknown set spells them
    clips: list[str]  # their paths in the unknown set

    def __str__(self) -> str:
        parts = [
            f"the {kind} {some(names)}"
            for kind, names in (("classes", list(map(repr, self.classes))), ("clips", self.clips))
            if names
        ]
        where = "" if self.set_name == UNKNOWN else f" (in {self.set_name})"
        return f"Both known and unknown{where}: {', and '.join(parts)}."


def overlaps(dataset: PreparedDataset) -> list[Overlap]:
    """Classes overlap by name, and clips by content. UCF-101 against HMDB-51 is taken as published."""
    known_lists = [listed for name, listed in dataset.lists.items() if name in KNOWN_LISTS]
    known = [listed.root / clip.path for listed in known_lists for clip in listed.clips]
    # The class numbers of two lists have nothing to do with each other.
    known_classes = {letters_of(name) for name in dataset.class_names if not name.isdecimal()}
    is_ucf101 = all(benchmark_of(video.name) == "UCF-101" for video in known)
    found = []
    for name, class_names in dataset.unknown_classes.items():
        listed = dataset.lists[name]
        if is_ucf101 and all(benchmark_of(clip.path) == "HMDB-51" for clip in listed.clips):
            continue
        present = [class_names[label] for label in sorted({clip.label for clip in listed.clips})]
        videos = {clip.path: listed.root / clip.path for clip in listed.clips}
        digests = shared_digests(known, videos.values())
        seen = {digests[video] for video in known if video in digests}
        classes = [each for each in present if letters_of(each) in known_classes]
        clips = [path for path, video in videos.items() if digests.get(video) in seen]
        if classes or clips:
            found.append(Overlap(name, classes, clips))
    return found


def without_overlap(dataset: PreparedDataset, overlap: Overlap) -> PreparedDataset:
    """The data set with those classes and clips taken out of the unknown set."""
    name, paths = overlap.set_name, set(overlap.clips)
    before, listed = dataset.unknown_classes[name], dataset.lists[name]
    kept = [each for each in before if each not in overlap.classes]
    labels = {before.index(each): label for label, each in enumerate(kept)}
    clips = [
        replace(clip, label=labels[clip.label])
        for clip in listed.clips
        if clip.label in labels and clip.path not in paths
    ]
    if not clips:
        raise InputError(f"{overlap} Nothing else is in that unknown set")
    return replace(
        dataset,
        unknown_classes=dataset.unknown_classes | {name: kept},
        lists=dataset.lists | {name: replace(listed, clips=clips)},
    )


def shared_digests(first: Iterable[Path], second: Iterable[Path] | None = None) -> dict[Path, str]:
    """The content digests of the videos that may have a copy in the other group, or else in their own.

    Only videos that share their size with another are read. Those that cannot be read are left out.
    """
    ours, theirs = _by_size(first), None if second is None else _by_size(second)
    if theirs is None:
        suspects = [video for videos in ours.values() if len(videos) > 1 for video in videos]
    else:
        suspects = [video for size in ours.keys() & theirs.keys() for video in (*ours[size], *theirs[size])]
    digests = {}
    for video in dict.fromkeys(suspects):
        with suppress(VideoError):
            digests[video] = content_digest(video)
    return digests


def _by_size(videos: Iterable[Path]) -> dict[Hashable, list[Path]]:
    found: dict[Hashable, list[Path]] = {}
    for video in videos:
        with suppress(OSError, ValueError):
            files = visible_entries(video) if video.is_dir() else [video]
            found.setdefault((len(files), *(file.stat().st_size for file in files[-1:])), []).append(video)
    return found
