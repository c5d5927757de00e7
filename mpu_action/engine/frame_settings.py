"""A `FrameRecognizer` takes its image network and preprocessing from the weights that it starts from."""

from collections.abc import Callable

from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import LOADERS, RunConfig, pipeline_of
from mpu_action.errors import InputError


def take_frame_settings(config: RunConfig, weights: Callable[[], Checkpoint | None]) -> None:
    """Other models' configs stay as they are, and `weights` is not called for them."""
    if config.model.get("type") != "FrameRecognizer":
        return
    if (checkpoint := weights()) is None:
        raise InputError(
            f"{config.filename} fine-tunes a model from `mpu-action fit`: pass --load-from MODEL"
        )
    image = checkpoint.record.get("config", {}).get("model", {}).get("backbone", {}).get("image")
    if image is None:
        raise InputError(
            f"{checkpoint.source} has no image network for {config.filename}: "
            "use the config that its backbone was trained with"
        )
    config.model.backbone.image = image
    for loader in LOADERS:
        for step in pipeline_of(config, loader) or ():
            if step["type"] == "ReadMoments":
                step["image"] = image
