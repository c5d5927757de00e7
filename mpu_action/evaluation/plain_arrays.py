"""A user's own outputs as plain arrays, such as `known_logits`. docs/evaluation.md lists the keys."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.errors import InputError, some
from mpu_action.scoring.evidence import EVIDENCE_FUNCTIONS, Evidence
from mpu_action.scoring.scorer import STORED
from mpu_action.scoring.scores import ScoredSet, Scores

PLAIN_KEYS = ("known_logits", "known_labels", "unknown_logits")
_SOURCE = "arrays"
_ROLES = ("train", "calibration", "known", "unknown")
_FIELDS = ("logits", "labels", "features", "groups", "ids", "uncertainty")
_ABOUT_THE_RUN = ("class_names", "evidence", "prior", "weight", "method", "seed", "class_split")
_SET_KEY = re.compile(rf"({'|'.join(_ROLES)}|unknown_.+)_({'|'.join(_FIELDS)})")


def are_plain_arrays(keys: Iterable[str]) -> bool:
    return any(key.lower().startswith(_ROLES) for key in keys)


def is_plain(scores: Scores) -> bool:
    return scores.run.get("source") == _SOURCE


def is_absent(scores: Scores, part: ScoredSet, field: str) -> bool:
    """Whether the user left out a set's labels, groups or ids, so that it only has stand-ins."""
    return is_plain(scores) and f"{part.name}/{field}" in scores.run.get("absent", ())


def as_arrays(given: Mapping[Any, Any]) -> Arrays:
    """Arrays from lists, pandas columns and tensors on any device."""
    arrays = {}
    for key in given:
        try:
            if (value := given[key]) is not None:
                arrays[str(key)] = _as_array(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{key} is not one plain array; if it is batches, join them ({error})") from None
    return arrays


def _as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    array = np.asarray(value)
    return np.asarray(array.tolist()) if array.dtype == object else array


def plain_scores(arrays: Arrays, name: str | None) -> Scores:
    """Read the arrays as one run. `name` is its method's, unless they hold one."""
    by_set = _sorted_into_sets(arrays)
    by_set.setdefault("known", {})
    for prefix, fields in by_set.items():
        needed = ["logits", *["labels"] * (prefix == "known" or (prefix == "train" and "features" in fields))]
        if missing := [f"{prefix}_{field}" for field in needed if field not in fields]:
            raise InputError(f"it lacks {' and '.join(missing)}; it holds {', '.join(arrays)}")
    classes = _numbers("known_logits", by_set["known"]["logits"], 2).shape[1]
    class_names = _class_names(arrays.get("class_names"), classes)
    sets = tuple(_scored_set(prefix, fields, class_names) for prefix, fields in by_set.items())

    function = _single(arrays, "evidence", "US") or "exp"
    if function not in (*EVIDENCE_FUNCTIONS, "none"):
        raise InputError(f"evidence is {function!r}; choose from {', '.join(EVIDENCE_FUNCTIONS)}, none")
    prior = _single(arrays, "prior", "fiu")
    evidence = None if function == "none" else Evidence(function, prior=1.0 if prior is None else prior)
    is_scored = "uncertainty" in by_set["known"]
    method = _single(arrays, "method", "US")
    run = {
        "source": _SOURCE,
        "method": method or name,
        "config": method,  # runs that name one method may be its seeds
        "seed": _single(arrays, "seed", "iu"),
        "class_split": _single(arrays, "class_split", "iu"),
        "absent": [
            f"{part.name}/{field}"
            for part, fields in zip(sets, by_set.values(), strict=True)
            for field in ("labels", "groups", "ids")
            if field not in fields
        ],
    }
    return Scores(
        class_names,
        sets,
        scorer=STORED if is_scored else "softmax" if evidence is None else "mpu",
        methods={run["method"] or "Own score": STORED} if is_scored else {},
        evidence=evidence,
        last_layer=_last_layer(arrays, by_set["known"].get("features"), classes),
        threshold_from="calibration" if "calibration" in by_set else "train",
        run={key: value for key, value in run.items() if value is not None},
    )


def _sorted_into_sets(arrays: Arrays) -> dict[str, Arrays]:
    by_set: dict[str, Arrays] = {}
    for key, values in arrays.items():
        if found := _SET_KEY.fullmatch(key):
            by_set.setdefault(found[1], {})[found[2]] = values
        elif key not in _ABOUT_THE_RUN:
            keys = [*(f"{role}_{field}" for role in _ROLES for field in _FIELDS), *_ABOUT_THE_RUN]
            close = difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0.8)
            raise InputError(
                f"the key {key!r} is not known{f'; did you mean {close[0]}?' if close else '.'} A key is "
                f"one of {', '.join(_ROLES)} and unknown_NAME, then _ and one of {', '.join(_FIELDS)}; or "
                f"else one of {', '.join(_ABOUT_THE_RUN)}"
            )
    return dict(sorted(by_set.items(), key=lambda item: _ROLES.index(item[0].partition("_")[0])))


def _scored_set(prefix: str, fields: Arrays, class_names: tuple[str, ...]) -> ScoredSet:
    role, _, name = prefix.partition("_")
    name = name or role
    logits = _numbers(f"{prefix}_logits", fields["logits"], 2)
    if logits.shape[1] != len(class_names):
        raise InputError(
            f"{prefix}_logits has {logits.shape[1]} columns, and known_logits {len(class_names)}"
        )
    if logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-3):
        raise InputError(f"the rows of {prefix}_logits are probabilities; give the logits before the softmax")
    read = {"logits": logits}
    for field, values in fields.items():
        key = f"{prefix}_{field}"
        if field in ("features", "uncertainty"):
            read[field] = _numbers(key, values, 2 if field == "features" else 1)
        elif field != "logits":
            read[field] = _column(key, values)
        if len(read[field]) != len(logits):
            raise InputError(f"{key} has {len(read[field]):,} rows, and {prefix}_logits {len(logits):,}")

    ids = read.pop("ids", np.arange(len(logits))).astype(str)
    groups, labels = read.pop("groups", ids).astype(str), read.pop("labels", None)
    own_names: tuple[str, ...] = ()
    if role == "unknown":
        found, labels = np.unique(np.full(len(ids), name) if labels is None else labels, return_inverse=True)
        own_names = tuple(
            each if isinstance(each, str) else f"{name} class {each:g}" for each in found.tolist()
        )
    else:
        labels = logits.argmax(axis=1) if labels is None else _labels(f"{prefix}_labels", labels, class_names)
    if "uncertainty" in read:
        read["uncertainty"] = read["uncertainty"].astype(np.float64)
    return ScoredSet(name, role, ids, groups, labels, read, own_names)  # type: ignore[arg-type]


def _column(key: str, values: np.ndarray) -> np.ndarray:
    """One number or name for each sample."""
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        hint = "; for one-hot labels take .argmax(1)" if key.endswith("labels") and values.ndim == 2 else ""
        raise InputError(f"{key} has the shape {values.shape}; it must be (N,), one for each sample{hint}")
    column = values.reshape(-1)
    if column.dtype.kind in "US":
        return np.char.decode(column, "utf-8", "replace") if column.dtype.kind == "S" else column
    _require_finite(key, column)
    return column


def _numbers(key: str, values: np.ndarray, dimensions: int) -> np.ndarray:
    if dimensions == 1:
        values = _column(key, values)
    elif values.ndim != 2 or 0 in values.shape:
        hint = "; average over the views first" if values.ndim > 2 else ""
        raise InputError(f"{key} has the shape {values.shape}; it must have one row for each sample{hint}")
    _require_finite(key, values)
    return values.astype(np.result_type(values, np.float32), copy=False)


def _require_finite(key: str, values: np.ndarray) -> None:
    if values.dtype.kind not in "fiu":
        raise InputError(f"{key} holds values of the type {values.dtype}; it must hold numbers")
    if len(rows := np.unique(np.nonzero(~np.isfinite(values))[0])):
        raise InputError(
            f"{key} has NaN or infinity in {len(rows):,} of its rows: {some(rows.astype(str).tolist())}"
        )


def _labels(key: str, labels: np.ndarray, class_names: tuple[str, ...]) -> np.ndarray:
    if labels.dtype.kind == "U":
        number_of = {name: number for number, name in enumerate(class_names)}
        if strays := sorted(set(labels.tolist()) - number_of.keys()):
            raise InputError(
                f"{key} has {some(list(map(repr, strays)))}, which class_names must list in the logits' order"
            )
        return np.array([number_of[name] for name in labels.tolist()])
    if (labels != labels.round()).any():
        raise InputError(f"{key} holds values that are not whole numbers")
    if labels.min() < 0 or labels.max() >= len(class_names):
        raise InputError(
            f"{key} runs from {labels.min():g} to {labels.max():g}, and the {len(class_names)} columns of "
            f"the logits are the classes 0 to {len(class_names) - 1}"
        )
    return labels.astype(np.int64)


def _class_names(given: np.ndarray | None, classes: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"class {label}" for label in range(classes))
    names = tuple(_column("class_names", given).astype(str).tolist())
    if len(names) != classes or len(set(names)) != classes:
        raise InputError(f"class_names must be {classes} different names, one for each column of the logits")
    return names


def _last_layer(arrays: Arrays, features: np.ndarray | None, classes: int) -> Arrays:
    if "weight" not in arrays:
        return {}
    weight = _numbers("weight", arrays["weight"], 2)
    if weight.shape != (expected := (classes, (weight if features is None else features).shape[1])):
        raise InputError(f"weight has the shape {weight.shape}; it must be {expected}, classes by features")
    return {"weight": weight}


def _single(arrays: Arrays, key: str, kinds: str) -> Any:
    """The one value under a key, or None without the key. `kinds` are NumPy's letters for its type."""
    if key not in arrays:
        return None
    if arrays[key].size != 1 or arrays[key].dtype.kind not in kinds:
        what = "name" if "U" in kinds else "number" if "f" in kinds else "whole number"
        raise InputError(f"{key} must be one {what}")
    return _column(key, arrays[key].reshape(1)).item()
