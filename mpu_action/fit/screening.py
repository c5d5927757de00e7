"""Finding what is wrong with the examples, and leaving those out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mpu_action.errors import InputError, some
from mpu_action.fit.cache import FeatureCache
from mpu_action.labels.examples import Example
from mpu_action.progress import Notes
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import content_digest
from mpu_action.video.workers import Workers

FEWEST_CLIPS = 3
_FEW_CLIPS = 10


def readable(examples: list[Example], cache: FeatureCache, workers: Workers, note: Notes) -> list[Example]:
    """The examples that open, with their digests. A clip that is in the cache is not opened again."""
    hashed = []
    for example in examples:
        try:
            hashed.append(replace(example, digest=content_digest(example.video)))
        except VideoError as error:
            note(f"Left out {error}")
    new = [example.video for example in hashed if not cache.has(example.digest)]
    broken = set(new) - workers.readable(lambda clip: None, new, "check", note).keys() if new else set()
    return [example for example in hashed if example.video not in broken]


def distinct(examples: list[Example], note: Notes) -> list[Example]:
    """One of each clip, and none of a clip under two labels, in an order that does not depend on names."""
    copies = defaultdict(list)
    for example in examples:
        copies[example.digest].append(example)
    kept, repeats = [], []
    for same in copies.values():
        if len({example.label for example in same}) > 1:
            places = " and ".join(f"{example.name} ({example.label})" for example in same)
            note(f"Left out one clip that has several labels: {places}.")
        else:
            kept.append(same[0])
            repeats += [example.name for example in same[1:]]
    if repeats:
        note(f"Left out copies of other clips: {some(repeats)}.")
    return sorted(kept, key=lambda example: (example.label, example.digest))


def learnable(examples: list[Example], labels: Iterable[str], note: Notes) -> list[Example]:
    """The examples whose class has enough clips. `labels` are the classes that were asked for."""
    sizes = Counter(example.label for example in examples)
    for label in sorted(set(labels)):
        if sizes[label] < FEWEST_CLIPS:
            note(
                f"The model will not know {label!r}: an action needs {FEWEST_CLIPS} usable clips, "
                f"and it has {sizes[label]}."
            )
    kept = [example for example in examples if sizes[example.label] >= FEWEST_CLIPS]
    if len({example.label for example in kept}) < 2:
        found = some([f"{size} of {label!r}" for label, size in sizes.most_common()]) or "none"
        raise InputError(
            f"a model needs two actions with {FEWEST_CLIPS} usable clips each, and there are {found}"
        )
    return kept


def note_class_of_unknowns(examples: list[Example], note: Notes) -> None:
    for label in sorted({example.label for example in examples if example.label.casefold() == "unknown"}):
        note(
            f"{label!r} will be learnt as an action like any other. To measure how many of its clips are "
            "rejected, move them elsewhere and pass them with --unknown."
        )


def note_small_classes(examples: list[Example], note: Notes) -> None:
    sizes = Counter(example.label for example in examples)
    if small := [f"{label!r} ({size})" for label, size in sizes.items() if size < _FEW_CLIPS]:
        note(f"Too few clips to learn well: {', '.join(small)}. A few dozen for each action work best.")
