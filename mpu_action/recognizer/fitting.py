"""`fit`, from labelled examples to a calibrated model and its estimate of itself."""

from pathlib import Path

import numpy as np

from mpu_action.errors import some
from mpu_action.frames.descriptor import descriptor
from mpu_action.recognizer import screening
from mpu_action.recognizer.backbone import Backbone
from mpu_action.recognizer.cache import FeatureCache
from mpu_action.recognizer.estimate import HeldOut, scored_set
from mpu_action.recognizer.examples import Example
from mpu_action.recognizer.extraction import with_features
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.recordings import find_recordings
from mpu_action.recognizer.validation import (
    Judged,
    TrainingSet,
    as_unknowns,
    calibrated_head,
    recordings_needed,
    with_best_order_weight,
)
from mpu_action.recognizer.workers import Workers


def fit_model(
    examples: list[Example],
    unknown: list[Example],
    backbone: Backbone,
    scorer: str,
    keep: float,
    cache_root: Path,
    notes: Notes,
) -> tuple[Model, HeldOut]:
    cache, asked = FeatureCache(cache_root, backbone), [example.label for example in examples]
    with Workers() as workers:
        examples = screening.distinct(screening.readable(examples, cache, workers, notes), notes)
        examples = screening.learnable(examples, asked, notes)
        screening.note_small_classes(examples, notes)
        screening.note_class_of_unknowns(examples, notes)
        unknown = _not_among(screening.readable(unknown, cache, workers, notes), examples, notes)
        extracted = with_features([*examples, *unknown], backbone, cache, workers, notes)
        features = {example.digest: arrays for example, arrays in extracted}
    decoded = [example for example in examples if example.digest in features]
    examples = screening.learnable(decoded, [example.label for example in examples], notes)
    unknown = [example for example in unknown if example.digest in features]

    rows = [features[example.digest] for example in examples]
    class_names = tuple(sorted({example.label for example in examples}))
    labels = np.array([class_names.index(example.label) for example in examples])
    scenes = np.stack([row["scene"].mean(axis=0) for row in rows])
    groups = _recordings(examples, labels, scenes, class_names, notes)
    parts = _splittable(groups, labels, class_names, notes)
    if (recordings := len(set(groups))) < recordings_needed(keep):
        notes(
            f"Too few clips to promise that {100 * keep:g}% of new known clips are kept: that takes "
            f"{recordings_needed(keep)} separate recordings, and there are {recordings}."
        )
    data = TrainingSet(np.stack([descriptor(row) for row in rows]), labels, parts, scenes.shape[1], scorer)
    data = with_best_order_weight(data)
    head, threshold, held_out = calibrated_head(data, keep)

    sets = [scored_set("held-out clips", "known", examples, groups, held_out)]
    if unknown:
        logits, terms = head.logits_and_terms(
            np.stack([descriptor(features[each.digest]) for each in unknown])
        )
        judged = Judged(logits, head.uncertainty(terms))
        sets.append(scored_set("unknown clips", "unknown", unknown, np.arange(len(unknown)), judged))
    if (left_out := as_unknowns(data, keep, threshold)) is not None:
        sets.append(scored_set("left-out actions", "unknown", examples, groups, left_out))
    report = HeldOut(
        class_names, tuple(sets), scorer, threshold, keep, backbone.settings["name"], tuple(notes.texts)
    )
    training = {
        "clip_s": float(np.median([row["duration_s"] for row in rows])),
        "order_weight": data.order_weight,
        "estimate": report.figures(),
    }
    return Model(class_names, backbone, head, threshold, keep, training), report


def _not_among(unknown: list[Example], examples: list[Example], note: Notes) -> list[Example]:
    known = {example.digest for example in examples}
    if both := [example.name for example in unknown if example.digest in known]:
        note(f"Left out of the unknown clips, since they are training clips too: {some(both)}.")
    return [example for example in unknown if example.digest not in known]


def _recordings(
    examples: list[Example], labels: np.ndarray, scenes: np.ndarray, class_names: tuple[str, ...], note: Notes
) -> np.ndarray:
    parted: set[int] = set()
    groups = find_recordings([each.group for each in examples], labels, scenes, on_limit=parted.update)
    if parted:
        names = some([repr(class_names[label]) for label in sorted(parted)])
        note(
            f"Over a third of the clips of {names} look alike, as from one fixed camera, so some held-out "
            "clips had a look-alike among the training clips. The estimate and the threshold hold for that "
            "setting only. To allow for new people or places, give a group column or --group-pattern."
        )
    return groups


def _splittable(
    groups: np.ndarray, labels: np.ndarray, class_names: tuple[str, ...], note: Notes
) -> np.ndarray:
    """A class with one recording cannot be held out whole, so each of its clips counts as one."""
    single = [label for label in range(len(class_names)) if len(set(groups[labels == label])) == 1]
    if single:
        note(
            f"All clips of {some([repr(class_names[label]) for label in single])} come from one recording. "
            "Clips from other recordings will be misnamed and rejected more often than the estimate says."
        )
    return np.where(np.isin(labels, single), len(groups) + np.arange(len(groups)), groups)
