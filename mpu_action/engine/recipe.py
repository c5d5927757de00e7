"""How a checkpoint was trained, set against the config that now uses it."""

from typing import Any

from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import RunConfig, digest_of, pipeline_of
from mpu_action.errors import InputError

Settings = dict[str, Any]  # a config as JSON values


def require_same_method(config: RunConfig, checkpoint: Checkpoint) -> None:
    """Many methods have weights of the same shape, which would load and be reported under the wrong name."""
    trained = _method(checkpoint.record.get("config") or {})
    now = _method(config.as_json_values())
    if trained["head"] in (None, "TSMHead", "I3DHead"):  # stock heads can be tested only under ours
        return
    for part, value in trained.items():
        if value != now[part]:
            raise InputError(
                f"{checkpoint.source} was trained with the {part} {value}, but {config.filename} has "
                f"{now[part]}: use the config that it was trained with"
            )


def recipe_of(config: RunConfig, checkpoint: Checkpoint, stopped_at: int | None) -> str:
    """The same for runs that differ only in their seed and folders, so that only those are averaged."""
    now = config.as_json_values()
    trained = checkpoint.record.get("config") or now
    keys = ("model", "load_from", "optim_wrapper", "param_scheduler", "train_cfg")
    batch_size = (trained.get("train_dataloader") or {}).get("batch_size")
    pipelines = [pipeline_of(trained, "train_dataloader"), pipeline_of(now, "test_dataloader")]
    return digest_of([stopped_at, batch_size, pipelines, *(trained.get(key) for key in keys)])


def _method(settings: Settings) -> dict[str, str | None]:
    head = settings.get("model", {}).get("cls_head", {})
    return {
        "head": head.get("type"),
        "loss": (head.get("loss_cls") or {}).get("type", "UCELoss"),
        "evidence": (head.get("evidence") or {}).get("function", "exp"),
    }
