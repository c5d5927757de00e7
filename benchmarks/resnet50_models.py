"""The I3D and TSM that the speed benchmarks share: ImageNet ResNet-50 under a head for the far task."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from recognizer import Clips, task_clips

from mpu_action.cli.main import main as mpu_action
from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import load_config
from mpu_action.engine.standalone import StandaloneModel
from mpu_action.engine.weights import load_for_fine_tuning
from mpu_action.recognizer.backbone import Arrays, Backbone
from mpu_action.recognizer.checkpoint_backbone import CheckpointBackbone
from mpu_action.recognizer.heads import EVIDENCE, CheckpointHead
from mpu_action.recognizer.model_folder import Model, is_model_folder, write_model
from mpu_action.recognizer.uce_layer import train_layer
from mpu_action.recognizer.validation import conformal_threshold
from mpu_action.recognizer.workers import Workers
from mpu_action.scoring.calibration import group_folds
from mpu_action.video.errors import VideoError
from mpu_action.video.lists import recording_of

ARCHITECTURES = ("i3d", "tsm")


def split_training_clips(videos: Path) -> tuple[Clips, list[Path]]:
    """Half of the far task's training recordings fit the head, and a tenth calibrate."""
    train, _, _ = task_clips("far", videos)
    paths, labels = np.array(list(train)), np.unique(list(train.values()), return_inverse=True)[1]
    folds = group_folds(np.array([recording_of(path.name) for path in train]), labels, 10)
    return {path: train[path] for path in paths[folds % 2 == 0]}, list(paths[folds == 1])


def outputs_of(backbone: Backbone, clips: Iterable[Path]) -> list[Arrays]:
    with Workers() as workers:
        results = [result for _, result in workers.features(backbone, clips)]
    if errors := [each for each in results if isinstance(each, VideoError)]:
        raise errors[0]
    return results  # type: ignore[return-value]


def with_middle_crop(settings: dict[str, Any]) -> dict[str, Any]:
    """A third of I3D's work."""
    return json.loads(json.dumps(settings).replace('"ThreeCrop"', '"CenterCrop"'))


def random_network(architecture: str, classes: int) -> tuple[dict[str, Any], Any]:
    """The config, and the recognizer that it describes."""
    config = load_config(f"{architecture}_r50_uce", {"model.cls_head.num_classes": classes}).as_json_values()
    return config, StandaloneModel(config["model"], []).module


def mpu_head(classes: int) -> CheckpointHead:
    settings = {"kind": "checkpoint", "scorer": "mpu", "classes": classes, "evidence": asdict(EVIDENCE)}
    return CheckpointHead(settings, {})


def untrained_model(architecture: str, work: Path) -> Path:
    """As `saved_model` with random weights, for timing where the model hub is out of reach."""
    folder, names = work / "untrained" / architecture, tuple("abcdefghij")
    torch.manual_seed(0)
    config, network = random_network(architecture, len(names))
    weights = network.state_dict()
    backbone = CheckpointBackbone.of(config, Checkpoint(architecture, {}, weights), whole=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"state_dict": weights}, folder.with_suffix(".pth"))
    write_model(folder, Model(names, backbone, mpu_head(len(names)), 0.5, 0.95))
    return folder


def saved_model(architecture: str, videos: Path, work: Path) -> Path:
    """Made once in `work`, with its weights beside it as a checkpoint."""
    folder = work / architecture
    if is_model_folder(folder):
        return folder
    train, calibration = split_training_clips(videos)
    names, labels = np.unique(list(train.values()), return_inverse=True)
    config, network = random_network(architecture, len(names))
    load_for_fine_tuning(network, "timm:resnet50.a1_in1k", None)

    def backbone() -> CheckpointBackbone:
        return CheckpointBackbone.of(config, Checkpoint(architecture, {}, network.state_dict()), whole=True)

    def middle_outputs(clips: Iterable[Path]) -> list[Arrays]:
        whole = backbone()
        return outputs_of(CheckpointBackbone(with_middle_crop(whole.settings), whole.weights), clips)

    features = np.stack([each["features"] for each in middle_outputs(train)])
    centre, scale = features.mean(axis=0), features.var(axis=0).sum() ** -0.5
    weight, bias = train_layer((features - centre) * scale, labels, len(names), EVIDENCE.prior)
    layer = {"weight": weight * scale, "bias": bias - weight @ centre * scale}
    network.cls_head.fc_cls.load_state_dict({name: torch.from_numpy(each) for name, each in layer.items()})

    head = mpu_head(len(names))
    threshold = conformal_threshold(
        np.array([head.judge(each)[1] for each in middle_outputs(calibration)]), 0.95
    )
    work.mkdir(parents=True, exist_ok=True)
    torch.save({"state_dict": network.state_dict()}, folder.with_suffix(".pth"))
    write_model(folder, Model(tuple(names.tolist()), backbone(), head, threshold, 0.95))
    return folder


def exported(model: Path, precision: str, clips: Iterable[Path], *flags: str) -> Path:
    """A copy of the model with that export, made once."""
    folder = model.with_name("-".join([model.name, precision, *(flag.lstrip("-") for flag in flags)]))
    if not (folder / "export").exists():
        shutil.copytree(model, folder, dirs_exist_ok=True)
        calibration = ["--clips", *map(str, clips)] if precision != "float32" or flags else []
        if mpu_action(["export", str(folder), "--precision", precision, *calibration, *flags]):
            raise SystemExit(1)
    return folder
