"""`fit`, from labelled examples to a calibrated model and its estimate of itself."""

from pathlib import Path

import numpy as np

from mpu_action.errors import InputError
from mpu_action.frames.descriptor import descriptor
from mpu_action.recognizer import screening
from mpu_action.recognizer.backbone import Arrays, Backbone
from mpu_action.recognizer.cache import FeatureCache
from mpu_action.recognizer.estimate import HeldOut, scored_set
from mpu_action.recognizer.examples import Example
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.notes import Notes, some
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
from mpu_action.video.errors import VideoError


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
        features = _features([*examples, *unknown], backbone, cache, workers, notes)
    decoded = [example for example in examples if example.digest in features]
    examples = screening.learnable(decoded, [example.label for example in examples], notes)
    unknown = [example for example in unknown if example.digest in features]

    rows = [features[example.digest] for example in examples]
    class_names = tuple(sorted({example.label for example in examples}))
    labels = np.array([class_names.index(example.label) for example in examples])
    scenes = np.stack([row["scene"].mean(axis=0) for row in rows])
    groups = find_recordings([each.group for each in examples], labels, scenes)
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


def _features(
    examples: list[Example], backbone: Backbone, cache: FeatureCache, workers: Workers, notes: Notes
) -> dict[str, Arrays]:
    """By digest. Each is stored as soon as it is computed, so an interrupted fit loses nothing."""
    unique = {example.digest: example for example in examples}
    features = {digest: stored for digest in unique if (stored := cache.get(digest)) is not None}
    if new := [example for digest, example in unique.items() if digest not in features]:
        backbone.start()  # before the bar, whose estimate of the time left it would spoil
        results = workers.features(backbone, [example.video for example in new])
        with notes.bar("features", len(unique), done=len(features)) as bar:
            for example, (_, result) in zip(new, results, strict=True):
                if isinstance(result, VideoError):
                    notes(f"Left out {result}")
                elif not all(np.isfinite(values).all() for values in result.values()):
                    raise InputError(
                        f"{backbone.settings['name']}: its features of {example.name} are not finite"
                    )
                else:
                    cache.put(example.digest, result)
                    features[example.digest] = result
                bar.update()
    return features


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
