"""Between a model's folder and `train` and `test`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mpu_action.engine.checkpoints import RECORD_KEY, Checkpoint, read_checkpoint
from mpu_action.engine.test import PlannedTest
from mpu_action.errors import InputError
from mpu_action.evaluation.method import evaluate_method
from mpu_action.files import as_path
from mpu_action.recognizer.checkpoint_backbone import TIMM_PREFIX, CheckpointBackbone
from mpu_action.recognizer.heads import CheckpointHead
from mpu_action.recognizer.model_folder import Model, check_destination, read_model, write_model
from mpu_action.scoring.scores import ScoredSet, Scores
from mpu_action.video.reader import VideoReader

_CLIPS_TO_MEASURE = 64


class ModelSaver:
    """`test --save-model`. Make it before the test, so that what cannot be saved is refused at once."""

    def __init__(self, folder: Path, plan: PlannedTest) -> None:
        check_destination(folder)
        self.folder = folder
        config, checkpoint = plan.config, plan.checkpoint
        if config.model.cls_head.get("scorer") == "openmax":
            raise InputError(
                "a saved model answers by a threshold, and OpenMax has none: choose another scorer"
            )
        self.backbone = CheckpointBackbone.of(config.as_json_values(), checkpoint, whole=True)

    def save(self, scores: Scores) -> str:
        """Returns the text to print."""
        threshold = evaluate_method(scores, scores.scorer, scores.scorer).threshold
        assert threshold is not None
        head = CheckpointHead.from_scores(scores)
        training = {
            "threshold_from": scores.threshold_from,
            "run": scores.run,
            "clip_s": _median_length_s(*scores.with_role("train")),
        }
        write_model(
            self.folder, Model(scores.class_names, self.backbone, head, threshold, scores.keep, training)
        )
        text = f"Saved the model in {self.folder}."
        if scores.threshold_from == "train":
            text += (
                " Its threshold comes from the training clips, so it will reject more new known clips than "
                "asked; --threshold-from calibration avoids that."
            )
        return text


def _median_length_s(clips: ScoredSet) -> float:
    """From a sample that is spread evenly over the list, and so over its classes."""
    lengths = []
    for place in np.linspace(0, len(clips.ids) - 1, min(len(clips.ids), _CLIPS_TO_MEASURE)):
        with VideoReader(Path(clips.root or "", clips.ids[round(place)])) as clip:
            lengths.append(clip.frame_count / clip.fps)
    return float(np.median(lengths))


def read_weights(source: str | Path, class_order: tuple[str, ...] | None = None) -> Checkpoint:
    """A checkpoint or a model's folder, whose head takes `class_order` if it has those classes."""
    folder = as_path(source)
    return _as_checkpoint(folder, class_order) if folder.is_dir() else read_checkpoint(source)


def _as_checkpoint(folder: Path, class_order: tuple[str, ...] | None) -> Checkpoint:
    """A model's weights under the names that training uses."""
    model = read_model(folder)
    settings, weights, head = model.backbone.settings, model.backbone.weights, model.head.arrays
    config: dict[str, Any]
    if settings["kind"] == "image":
        config = {"model": {"type": "FrameRecognizer", "backbone": {"image": settings["image"]}}}
        weights = {TIMM_PREFIX + key: values for key, values in weights.items()}
        weights |= {f"backbone.{key}": head[key] for key in ("centre", "scale")}
        weights |= {f"cls_head.fc_cls.{key}": head[key] for key in ("weight", "bias")}
    else:
        config = {
            "model": settings["model"],
            "test_dataloader": {"dataset": {"pipeline": settings["pipeline"]}},
        }
        if not settings["whole"]:  # that head is for the classes of the checkpoint, and not of this model
            weights = {key: values for key, values in weights.items() if key.startswith("backbone.")}
    names = model.class_names
    if class_order is not None and sorted(class_order) == sorted(names):
        rows, names = [names.index(name) for name in class_order], class_order
        weights = weights | {key: weights[key][rows] for key in weights if key.startswith("cls_head.fc_cls.")}
    meta = {RECORD_KEY: {"class_names": list(names), "config": config}}
    return Checkpoint(str(folder), {"meta": meta}, {key: torch.from_numpy(weights[key]) for key in weights})
