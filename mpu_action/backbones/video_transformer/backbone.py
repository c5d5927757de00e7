"""A video model of the `transformers` library, on evenly spread frames with its own preprocessing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.base import Backbone, register_backbone
from mpu_action.backbones.hub import download
from mpu_action.backbones.presets import XCLIP
from mpu_action.errors import InputError, require_opencv
from mpu_action.files import as_path
from mpu_action.text import read_json
from mpu_action.video.clips import Clip, read_scaled, spread_evenly

MODEL_TYPES = ("xclip", "videomae", "timesformer", "vivit", "vjepa2")
_HUB_NAME = re.compile(r"(?!timm/|facebook/dinov2-)[\w.-]+/[\w.-]+")


@dataclass(frozen=True)
class VideoTransformerSettings:
    config: dict[str, Any]  # the architecture, as `transformers` describes it
    frames: int
    height: int
    width: int
    short_side: int | None  # frames are scaled to this and cropped in the middle; None squeezes them whole
    gain: Sequence[float]  # a channel's value from 0 to 255 becomes value · gain + offset
    offset: Sequence[float]

    def __post_init__(self) -> None:
        if self.config["model_type"] not in MODEL_TYPES:
            raise ValueError(f"the model type {self.config['model_type']!r} is not known")
        if not all(0 < each <= 1024 for each in (self.frames, self.height, self.width, self.short_side or 1)):
            raise ValueError("the number of frames or a side is out of range")


@register_backbone
class VideoTransformerBackbone(Backbone[VideoTransformerSettings]):
    kind, settings_type = "video transformer", VideoTransformerSettings

    @classmethod
    def from_name(cls, name: str) -> "VideoTransformerBackbone | None":
        if (folder := _folder_of(name)) is None:
            return None
        from mpu_action.backbones.video_transformer.pretrained import read_pretrained

        settings, weights = read_pretrained(folder)
        return cls(name, VideoTransformerSettings(**settings), weights)

    def network_inputs(self, clip: Clip) -> Arrays:
        require_opencv()
        import cv2

        height, width, short_side = self.settings.height, self.settings.width, self.settings.short_side
        numbers = spread_evenly(clip.frame_count, self.settings.frames).tolist()
        frames = read_scaled(clip, numbers, short_side or min(height, width))
        if short_side is not None:
            scale = min(frames.shape[1:3]) / short_side  # under 1 only for a thin strip
            rows, columns = (max(1, round(side * scale)) for side in (height, width))
            top, left = max(0, frames.shape[1] - rows) // 2, max(0, frames.shape[2] - columns) // 2
            frames = frames[:, top : top + rows, left : left + columns]
        resized = [cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames]
        return {"frames": np.stack(resized)}

    def build_network(self) -> Any:
        from mpu_action.backbones.video_transformer.network import VideoTransformer

        return VideoTransformer(self.settings.config, self.settings.gain, self.settings.offset)

    def ranks_names(self) -> bool:
        # A model's folder holds no text tower, and must not choose what is downloaded in its place.
        return self.name == XCLIP

    def name_scores(self, vectors: np.ndarray, names: Sequence[str]) -> np.ndarray:
        from mpu_action.backbones.video_transformer.pretrained import embed_texts

        for file_name in ("tokenizer.json", "tokenizer_config.json"):
            download(XCLIP, file_name)
        return vectors @ embed_texts(_downloaded(XCLIP), names).T


def _folder_of(name: str) -> Path | None:
    """The local folder of a video model, or None if the name is for another kind of backbone."""
    folder = as_path(name)
    if not (is_local := (folder / "config.json").is_file()) and not _HUB_NAME.fullmatch(name):
        return None
    if not is_local and folder.exists():
        raise InputError(f"{folder}: this is not a Hugging Face model, as it has no config.json")
    config = read_json(folder / "config.json" if is_local else download(name, "config.json"))
    if (found := config.get("model_type") if isinstance(config, dict) else None) not in MODEL_TYPES:
        raise InputError(
            f"{name}: its model type is {found!r}, and --backbone takes {', '.join(MODEL_TYPES)}"
        )
    return folder if is_local else _downloaded(name)


def _downloaded(name: str) -> Path:
    download(name, "config.json")
    download(name, "video_preprocessor_config.json", "preprocessor_config.json")
    return download(name, "model.safetensors", "pytorch_model.bin").parent
