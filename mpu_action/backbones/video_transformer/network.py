"""The part of each video model that turns frames into one vector."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig, AutoModel

# What X-CLIP has for text, ViViT for an untrained pooling and V-JEPA 2 for its pretraining.
UNUSED = (
    *("text_model", "text_projection", "logit_scale"),
    *("prompts_generator", "prompts_visual_layernorm", "prompts_visual_projection"),
    *("pooler", "predictor"),
)


def architecture_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config's numbers and names of layers. Its other text can name code for `transformers` to fetch."""
    kept = {}
    for key, value in config.items():
        if key in ("vision_config", "text_config"):
            kept[key] = architecture_of(value)
        elif (isinstance(value, str) and key.endswith(("_act", "_type"))) or all(
            isinstance(each, int | float) for each in (value if isinstance(value, list | tuple) else [value])
        ):
            kept[key] = value
    return {key: value for key, value in kept.items() if not key.startswith("_") and key != "return_dict"}


class _NoRandomWeights(TorchFunctionMode):
    """Skips the seconds spent drawing weights that will be replaced. It affects this thread alone."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            tensor = args[0] if args else kwargs["tensor"]
            tensor.detach().zero_()  # `trunc_normal_` draws again for as long as a value is out of range
            return tensor
        return function(*args, **(kwargs or {}))


class VideoTransformer(nn.Module):
    gain: Tensor
    offset: Tensor

    def __init__(self, config: Mapping[str, Any], gain: Sequence[float], offset: Sequence[float]) -> None:
        super().__init__()
        with _NoRandomWeights():
            self.model = AutoModel.from_config(AutoConfig.for_model(**architecture_of(config)))
        for name in UNUSED:
            if hasattr(self.model, name):
                setattr(self.model, name, None)
        self.register_buffer("gain", torch.tensor(gain), persistent=False)
        self.register_buffer("offset", torch.tensor(offset), persistent=False)

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        """`features` (D,), from RGB frames (T, H, W, 3) in uint8."""
        pixels = (frames.float() * self.gain + self.offset).permute(0, 3, 1, 2)[None].contiguous()
        match self.model.config.model_type:
            case "xclip":
                return {"features": self.model.get_video_features(pixels).pooler_output[0]}
            case "vjepa2":
                return {"features": self.model.get_vision_features(pixels)[0].mean(0)}
            case "videomae":
                return {"features": self.model(pixels).last_hidden_state[0].mean(0)}
        return {"features": self.model(pixels).last_hidden_state[0, 0]}  # the class token
