"""Checks for settings that MMAction2 accepts and then crashes on, or quietly gets wrong."""

import re
from importlib.util import find_spec
from typing import Any

from mmaction.models import heads
from mmaction.registry import OPTIMIZERS

from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import LOADERS, RunConfig, pipeline_of
from mpu_action.errors import InputError


def check_tsm_settings(config: RunConfig) -> None:
    backbone = config.model.get("backbone") or {}
    if "TSM" not in str(backbone.get("type")):
        return
    segments = backbone.get("num_segments", 8)
    counts = {"model.cls_head.num_segments": config.model.cls_head.get("num_segments", 8)}
    for loader in LOADERS:
        for step in pipeline_of(config, loader) or ():
            if step.get("type") in ("SampleFrames", "DenseSampleFrames"):
                key = "num_clips" if step.get("clip_len") == 1 else "clip_len"
                counts[f"{key} in {loader}"] = step.get(key, 1)
    for setting, count in counts.items():
        if count != segments:
            raise InputError(
                f"{config.filename}: {setting} is {count}, but the backbone has {segments} segments"
            )
    if (config.model.get("test_cfg") or {}).get("max_testing_views"):
        raise InputError(
            f"{config.filename}: max_testing_views is broken for TSM in MMAction2; "
            "lower test_dataloader.batch_size or the number of views"
        )


def check_optimizer(config: RunConfig) -> None:
    """Refuse an unknown optimizer, for which MMEngine would only say "None is not a callable object"."""
    name = ((config.get("optim_wrapper") or {}).get("optimizer") or {}).get("type")
    if isinstance(name, str) and OPTIMIZERS.get(name) is None:
        raise InputError(f"{config.filename}: there is no optimizer named {name!r}")


def check_decoder(config: RunConfig) -> None:
    """Refuse a stock data set's decord steps where decord is absent, as it is on ARM machines."""
    for loader in () if config.get("data") or find_spec("decord") else LOADERS:
        if any(step.get("type") == "DecordInit" for step in pipeline_of(config, loader) or ()):
            raise InputError(
                f"{config.filename}: {loader} reads with decord, which is not installed. "
                "Use the steps PyAVInit and PyAVDecode, or pass --data"
            )


def require_same_method(config: RunConfig, checkpoint: Checkpoint) -> None:
    """Refuse another method's checkpoint, whose weights could load and be reported under the wrong name."""
    trained = _method(checkpoint.record.get("config") or {})
    now = _method(config.as_json_values())
    if trained["head"] is None or trained["head"] in heads.__all__:  # stock heads are tested under ours
        return
    for part, value in trained.items():
        if value != now[part]:
            raise InputError(
                f"{checkpoint.source} was trained with the {part} {value}, but {config.filename} has "
                f"{now[part]}: use the config that it was trained with"
            )


def _method(json_config: dict[str, Any]) -> dict[str, str | None]:
    head = json_config.get("model", {}).get("cls_head", {})
    return {
        "head": re.sub(r"(?<=.)(I3D|TSM)Head$", "Head", head["type"]) if "type" in head else None,
        "loss": (head.get("loss_cls") or {}).get("type", "UCELoss"),
        "evidence": (head.get("evidence") or {}).get("function", "exp"),
    }
