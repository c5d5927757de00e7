"""Score files made from Gaussian blobs, for tests of scoring, evaluation and reports."""

import numpy as np

from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.scores import ScoredSet, Scores

UCE_ROWS = {"UCE + VoE": "voe", "UCE + MI": "mi", "UCE + DE": "de", "UCE + MPU": "mpu"}
UNKNOWN_CLASSES = ("golf", "walk", "wave")


def synthetic_scores(
    seed=0, classes=4, size=96, width=12, noise=1.0, unknown=("unknown",), shifts=(), **fields
):
    """A run with every kind of set and output. Recordings have 4 clips. `fields` replace those of Scores.

    The samples' ids and labels do not depend on the seed, so two runs can be compared pair by pair.
    """
    world, random = np.random.default_rng(99), np.random.default_rng(seed)
    centres = world.normal(size=(classes + len(UNKNOWN_CLASSES), width))
    weight, bias = centres[:classes], -(centres[:classes] ** 2).sum(axis=1) / 2 + 3

    def scored(name, role, blur=1.0):
        recordings = np.arange(size) // 4
        labels = recordings % (len(UNKNOWN_CLASSES) if role == "unknown" else classes)
        offsets = random.normal(size=(size, width))[recordings] + 0.3 * random.normal(size=(size, width))
        features = centres[labels + classes * (role == "unknown")] + noise * blur * offsets
        logits = features @ weight.T + bias
        passes = np.exp(
            logits[:, None] + random.normal(size=(size, 3, classes)) - logits.max(axis=1)[:, None, None]
        )
        outputs = {
            "features": features,
            "logits": logits,
            "pass_probabilities": passes / passes.sum(axis=2, keepdims=True),
            "probabilities": np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)),
        }
        return ScoredSet(
            name,
            role,
            ids=np.array([f"{name}/{row}.avi" for row in range(size)]),
            groups=np.array([f"{name}/g{number}" for number in recordings]),
            labels=labels,
            outputs={key: values.astype(np.float32) for key, values in outputs.items()},
            class_names=UNKNOWN_CLASSES if role == "unknown" else (),
        )

    sets = (
        *(scored(role, role) for role in ("train", "calibration", "known")),
        *(scored(name, "unknown") for name in unknown),
        *(scored(name, "shifted", blur=1 + int(name[-1])) for name in shifts),
    )
    defaults = {
        "class_names": tuple(f"action {label}" for label in range(classes)),
        "sets": sets,
        "scorer": "mpu",
        "methods": UCE_ROWS,
        "evidence": Evidence(),
        "last_layer": {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)},
        "run": {"config": "synthetic", "seed": seed},
    }
    return Scores(**(defaults | fields))
