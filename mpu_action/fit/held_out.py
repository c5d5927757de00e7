"""The score file of a fit: the training clips, and how heads that had not seen them scored them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.fit.cross_validation import EVIDENCE, Fold, TrainingSet
from mpu_action.labels.examples import Example
from mpu_action.scoring.probabilities import softmax
from mpu_action.scoring.scores import Role, ScoredSet


def scored_set(
    name: str,
    role: Role,
    examples: Sequence[Example],
    groups: np.ndarray,
    outputs: Arrays,
    class_names: tuple[str, ...],
) -> ScoredSet:
    """The examples as a set whose labels index `class_names`."""
    labels = np.array([class_names.index(example.label) for example in examples])
    ids, root = [example.name for example in examples], None
    if all(isinstance(example.video, Path) for example in examples):
        paths = [os.path.abspath(name) for name in ids]  # noqa: PTH100 (links keep their own names)
        root = os.path.commonpath([Path(path).parent for path in paths])
        ids = [Path(path).relative_to(root).as_posix() for path in paths]
    stored = {name: outputs[name] for name in ("features", "logits", "probabilities")}
    own_names = class_names if role == "unknown" else ()
    return ScoredSet(name, role, np.array(ids), groups.astype(str), labels, stored, own_names, root)


def cross_validated_sets(
    data: TrainingSet, train: ScoredSet, class_names: tuple[str, ...], on_head: Callable[[], object]
) -> tuple[list[ScoredSet], np.ndarray]:
    """The held-out clips and, given enough classes, the left-out actions; and `Scores.folds` for them."""
    by_recording, by_class = data.recording_folds(), data.class_folds()
    folds = [*by_recording, *by_class]
    logits = np.empty((len(folds), len(data.labels), data.classes), np.float32)
    for number, fold in enumerate(folds):
        logits[number] = data.logits(fold)
        on_head()

    def scored(name: str, role: Role, some: list[Fold], first: int) -> ScoredSet:
        masks = np.stack([fold.unknown if role == "unknown" else fold.known for fold in some])
        rows, numbers = np.nonzero(masks.T)
        outputs: Arrays = {
            "train_row": rows,
            "fold": numbers + first,
            "logits": logits[numbers + first, rows],
        }
        outputs["probabilities"] = softmax(EVIDENCE.log_alpha(outputs["logits"]))
        part = train if len(rows) == len(train.ids) else train.take(rows)
        names = class_names if role == "unknown" else ()
        return replace(part, name=name, role=role, outputs=part.outputs | outputs, class_names=names)

    held_out = scored("held-out clips", "known", by_recording, 0)
    sets = [held_out, replace(held_out, name="calibration clips", role="calibration")]
    if by_class:
        sets.append(scored("left-out actions", "unknown", by_class, len(by_recording)))
        sets.append(scored("clips beside left-out actions", "reference", by_class, len(by_recording)))
    return sets, np.stack([fold.trained_on for fold in folds])
