"""DEAR's result files: `{ind,ood}_{conf,unctt,pred,label}`, one value a video, with no names or ids."""

from collections.abc import Mapping

import numpy as np

from mpu_action.errors import InputError
from mpu_action.evaluation.class_lists import UCF101
from mpu_action.labels.lists import HMDB51_CLASSES
from mpu_action.scoring.scorer import STORED
from mpu_action.scoring.scores import Role, ScoredSet, Scores

DEAR_KEYS = tuple(f"{side}_{kind}" for side in ("ind", "ood") for kind in ("conf", "unctt", "pred", "label"))
_MOST_CLASSES = 100_000
_ROUNDING = 1e-3


def dear_scores(arrays: Mapping[str, np.ndarray], name: str) -> Scores:
    """Read the arrays as one method called `name`. 101 and 51 classes are taken for UCF-101 and HMDB-51."""
    if "ind_openmax" in arrays:
        raise InputError(
            "this file is from DEAR's OpenMax script, whose layout is not read; for that baseline, "
            "test the checkpoint with a softmax config such as tsm_r50_softmax"
        )
    if missing := [key for key in DEAR_KEYS if key not in arrays]:
        raise InputError(f"this DEAR result file lacks {', '.join(missing)}")
    columns = {key: _column(key, arrays[key]) for key in DEAR_KEYS}
    classes = 1 + max(columns[key].max() for key in ("ind_label", "ind_pred", "ood_pred"))
    known_names = _names(classes, UCF101)
    unknown_names = _names(1 + columns["ood_label"].max(), HMDB51_CLASSES if known_names == UCF101 else ())

    def scored(side: str, title: str, role: Role, class_names: tuple[str, ...]) -> ScoredSet:
        labels = columns[f"{side}_label"]
        ids = np.array([f"{side}_{row}" for row in range(len(labels))])
        outputs = {
            "prediction": columns[f"{side}_pred"],
            "confidence": columns[f"{side}_conf"],
            "uncertainty": columns[f"{side}_unctt"],
        }
        return ScoredSet(title, role, ids, ids, labels, outputs, class_names)

    sets = (
        scored("ind", "UCF-101" if known_names == UCF101 else "known", "known", ()),
        scored("ood", "HMDB-51" if unknown_names == HMDB51_CLASSES else "unknown", "unknown", unknown_names),
    )
    run = {"source": "DEAR", "method": name}
    return Scores(known_names, sets, scorer=STORED, methods={name: STORED}, run=run)


def _column(key: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiu" or values.size == 0 or values.shape[1:] not in ((), (1,)):
        raise InputError(f"{key} is {values.dtype} of shape {values.shape}; it must be one number a video")
    column = values.reshape(-1).astype(np.float64)
    if key.endswith("conf") and ((column < 0) | (column > 1 + _ROUNDING)).any():
        raise InputError(f"{key} runs from {column.min():g} to {column.max():g}; it must hold probabilities")
    if key.endswith(("conf", "unctt")):
        return column
    if not ((column >= 0) & (column < _MOST_CLASSES) & (column == column.round())).all():
        raise InputError(f"{key} holds values that are not class numbers")
    return column.astype(np.int64)


def _names(count: int, usual: tuple[str, ...]) -> tuple[str, ...]:
    return usual if count == len(usual) else tuple(f"class {label}" for label in range(count))
