"""Pretrained image networks as backbones, and where their weights come from."""

import difflib
from dataclasses import asdict
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from mpu_action.errors import InputError
from mpu_action.frames.inputs import ImageSettings, network_inputs
from mpu_action.frames.moments import Clip
from mpu_action.recognizer.backbone import Arrays

DINOV2_ARCHITECTURES = {
    f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")
}
_CPU_FRAMES_AT_ONCE = 2  # their activations stay in the cache
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class ImageBackbone:
    """`settings` has the `name` it was asked for by, and in `image` the fields of `ImageSettings`."""

    def __init__(self, settings: dict[str, Any], weights: Arrays) -> None:
        self.settings = settings
        self.weights = weights
        self.image = ImageSettings(**settings["image"])
        self._network: Any = None

    def start(self) -> None:
        import torch

        from mpu_action.frames.network import MovingPartsNetwork
        from mpu_action.recognizer.torch_weights import ready_to_predict

        if self._network is None:
            try:
                import cv2  # noqa: F401
            except ImportError:
                from mpu_action import compat  # noqa: F401 (it raises the error that says how to mend OpenCV)
            network = MovingPartsNetwork(self.image)
            ready_to_predict(network.timm, self.weights)
            network.speed_up()
            self._network = network.eval().to(next(network.parameters()).device)
            self._threads = torch.get_num_threads()

    def features(self, clip: Clip, numbers: np.ndarray | None = None) -> Arrays:
        """A row for each moment: those at these frame numbers, or else 8 spread over the clip."""
        inputs = network_inputs(clip, self.image, numbers)
        return {**self._see(inputs), "motion": inputs["motion"]}

    def _see(self, inputs: Arrays) -> Arrays:
        import torch

        from mpu_action.recognizer.torch_weights import on_one_core
        from mpu_action.speed import mixed_precision

        device, pictures, speed = self._network.mean.device, inputs["pictures"], inputs["speed"]
        size = _CPU_FRAMES_AT_ONCE if device.type == "cpu" else len(pictures)
        with on_one_core(self._threads), mixed_precision():
            batches = (torch.from_numpy(each).to(device).split(size) for each in (pictures, speed))
            parts = list(map(self._network, *batches))
        return {name: torch.cat([part[name] for part in parts]).float().cpu().numpy() for name in parts[0]}


def dinov2(name: str, patch_share: float = 1.0) -> ImageBackbone:
    """Meta's weights under timm's names, which spares installing `transformers`."""
    published, weights = load_file(_download(name)), {}
    for key, values in published.items():
        if any(part in key for part in ("mask_token", ".key.", ".value.")):
            continue
        if ".query." in key:
            values = np.concatenate(
                [published[key.replace("query", each)] for each in ("query", "key", "value")]
            )
        for theirs, ours in _TIMM_NAMES.items():
            key = key.replace(theirs, ours)
        weights[key] = values
    return image_backbone(name, ImageSettings(DINOV2_ARCHITECTURES[name], patch_share=patch_share), weights)


def from_timm(name: str) -> ImageBackbone:
    import timm

    from mpu_action.frames.network import is_plain_transformer
    from mpu_action.recognizer.torch_weights import as_arrays

    name = name.removeprefix("timm:").removeprefix("timm/")
    if ":" in name or not timm.is_model(name):
        similar = difflib.get_close_matches(name, [*timm.list_models(pretrained=True), *DINOV2_ARCHITECTURES])
        hint = f". Did you mean {' or '.join(similar)}?" if similar else ""
        raise InputError(f"the backbone {name!r} is neither a timm model nor a checkpoint file{hint}")
    try:
        model: Any = timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:
        raise _no_weights(name, error) from None
    config = model.pretrained_cfg
    shape: dict[str, Any] = {"pixels": 224 * 224, "side_multiple": 32}
    if is_plain_transformer(model):
        patch = model.patch_embed.patch_size[0]
        shape = {
            "pixels": max(12 * 16 * patch**2 if patch <= 16 else 0, ImageSettings.pixels),
            "side_multiple": patch,
        }
    elif config.get("fixed_input_size"):
        shape = {"pixels": config["input_size"][-1] ** 2, "side_multiple": 1, "square": True}
    settings = ImageSettings(name, mean=config["mean"], std=config["std"], **shape)
    return image_backbone(name, settings, as_arrays(model.state_dict()))


def image_backbone(name: str, settings: ImageSettings, weights: Arrays) -> ImageBackbone:
    return ImageBackbone({"kind": "image", "name": name, "image": asdict(settings)}, weights)


def _download(name: str) -> str:
    """Once the weights are on this machine, the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, "model.safetensors"), str):
        return cached
    try:
        return hf_hub_download(name, "model.safetensors")
    except Exception as error:
        raise _no_weights(name, error) from None


def _no_weights(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"cannot get the pretrained weights of {name} from Hugging Face: {cause}")
