"""A video model of Hugging Face as the weights that a run starts from."""

import torch

from mpu_action.arrays import strip_prefix
from mpu_action.backbones.video_transformer.backbone import VideoTransformerBackbone
from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.errors import InputError

HUB_PREFIX = "hf:"


def read_hub_weights(source: str) -> Checkpoint:
    """The backbone in "hf:NAME" or "hf:FOLDER", under the names that `XCLIP` has for its weights."""
    if (backbone := VideoTransformerBackbone.from_name(source.removeprefix(HUB_PREFIX))) is None:
        raise InputError(f"{source}: this is neither a model's name on Hugging Face nor its folder")
    weights = strip_prefix("model.", backbone.weights)
    return Checkpoint(
        source, {}, {f"backbone.{key}": torch.from_numpy(each) for key, each in weights.items()}
    )
