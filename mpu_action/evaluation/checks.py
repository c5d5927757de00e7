"""Validation of a run's scores, done once so that no metric has to check its input."""

from collections import Counter
from typing import get_args

import numpy as np

from mpu_action.errors import InputError
from mpu_action.scoring.recorded import check_recorded
from mpu_action.scoring.scores import Role, ScoredSet, Scores

# Each output's axes after the first. None is any size.
_K = "classes"
_AXES: dict[str, tuple[str | None, ...]] = {
    "features": (None,),
    "logits": (_K,),
    "probabilities": (_K,),
    "pass_probabilities": (None, _K),
    "log_alpha": (_K,),
    "kernel": (_K,),
    "prediction": (),
    "confidence": (),
    "uncertainty": (),
    "train_row": (),
    "fold": (),
}


def check_scores(scores: Scores) -> None:
    """Raise an InputError that names the first thing wrong."""
    classes = len(scores.class_names)
    roles = Counter(part.role for part in scores.sets)
    names = [part.name for part in scores.sets]
    _require(classes >= 2, f"there must be at least two known classes, not {classes}")
    _require(roles["known"] == 1, f"there must be one known test set, not {roles['known']}")
    _require(max(roles["train"], roles["calibration"]) <= 1, "there are two train or calibration sets")
    _require(len(set(names)) == len(names), f"the sets' names repeat: {', '.join(names)}")
    _require(scores.protocol in ("video", "image"), f"the protocol {scores.protocol!r} is not video or image")
    _require(
        scores.threshold_from in ("train", "calibration"),
        f"the threshold comes from {scores.threshold_from!r}, which is not train or calibration",
    )
    _require(
        isinstance(scores.class_split, int | None), f"the class split {scores.class_split!r} is not a seed"
    )
    for part in scores.sets:
        _check_set(part, classes)
        if part.is_cross_validated:
            _check_folds(scores, part, roles["reference"])
    check_recorded(scores)
    widths = {part.outputs["features"].shape[1] for part in scores.sets if "features" in part.outputs}
    _require(len(widths) <= 1, f"the sets' features differ in width: {sorted(widths)}")
    if (weight := scores.last_layer.get("weight")) is not None:
        _require(
            weight.ndim == 2 and len(weight) == classes and _finite(weight),
            f"the last layer, of shape {weight.shape}, is not one finite row for each of {classes} classes",
        )


def _check_set(part: ScoredSet, classes: int) -> None:
    where = f"the set {part.name!r}"
    count = part.ids.size
    _require(part.role in get_args(Role), f"{where} has the unknown role {part.role!r}")
    _require(count > 0, f"{where} has no samples" + (": all were skipped" if part.skipped else ""))
    _require(
        part.ids.shape == part.groups.shape == part.labels.shape == (count,),
        f"{where} has {count} ids, {part.groups.size} groups and {part.labels.size} labels",
    )
    _require(part.labels.dtype.kind in "iu", f"{where} has labels that are not whole numbers")
    limit = len(part.class_names) if part.role == "unknown" else classes
    _require(
        limit == 0 or 0 <= part.labels.min() <= part.labels.max() < limit,
        f"{where} has labels from {part.labels.min()} to {part.labels.max()}, for {limit} classes",
    )
    _require(
        part.official_size is None or part.official_size > 0,
        f"{where} has an official size of {part.official_size}",
    )
    _require(
        any(_K in _AXES.get(name, ()) for name in part.outputs)
        or part.outputs.keys() >= {"prediction", "confidence", "uncertainty"},
        f"{where} holds no output that names a class",
    )
    for name, axes in _AXES.items():
        if (values := part.outputs.get(name)) is None:
            continue
        sizes = zip(values.shape[1:], axes, strict=False)
        _require(
            values.ndim == 1 + len(axes)
            and len(values) == count
            and all(size == classes if axis == _K else size > 0 for size, axis in sizes),
            f"{where} has {name} of shape {values.shape}, for {count} samples and {classes} classes",
        )
        _require(_finite(values), f"{where} has {name} values that are not finite; did training diverge?")


def _check_folds(scores: Scores, part: ScoredSet, references: int) -> None:
    train, folds = scores.with_role("train"), scores.folds
    _require(
        folds is not None
        and (folds.dtype, folds.shape[1:]) == (bool, train and train[0].ids.shape)
        and np.isin(part.outputs["fold"], range(len(folds))).all().item()
        and (part.role != "unknown" or references == 1),
        f"the folds of the set {part.name!r} do not fit the train set",
    )


def _finite(values: np.ndarray) -> bool:
    return values.dtype.kind in "fiu" and bool(np.isfinite(values).all())


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)
