"""From a batch of uint8 images to the network's input. Augmenting whole batches needs no loader workers."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from torch import Tensor
from torch.nn import functional

from mpu_action.errors import InputError


@MODELS.register_module()
class ImagePreprocessor(BaseDataPreprocessor):
    """Gives (pixels in [0, 1] − `mean`) / `std`. In training an image is first flipped, cropped and rotated.

    Args:
        padding: how far the crop can move, in pixels.
        padding_mode: "constant" (black) or "reflect".
        max_degrees: how far the image can turn, either way.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
        flip: bool = True,
        padding: int = 0,
        padding_mode: str = "constant",
        max_degrees: float = 0,
    ) -> None:
        super().__init__()
        if padding_mode not in ("constant", "reflect"):
            raise InputError(f"padding_mode is {padding_mode!r}, not 'constant' or 'reflect'")
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(3, 1, 1), False)
        self.flip = flip
        self.padding = padding
        self.padding_mode = padding_mode
        self.max_degrees = max_degrees

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Tensor]:
        batch: Any = self.cast_data(data)
        with torch.autocast(self.mean.device.type, enabled=False):
            pixels = batch["inputs"].permute(0, 3, 1, 2) / 255
            if training and self.flip:
                flipped = torch.rand(len(pixels), 1, 1, 1, device=pixels.device) < 0.5
                pixels = torch.where(flipped, pixels.flip(3), pixels)
            if training and self.padding:
                pixels = self._cropped(pixels)
            if training and self.max_degrees:
                pixels = self._rotated(pixels)
            inputs = ((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return {"inputs": inputs, "labels": batch["labels"]}

    def _cropped(self, pixels: Tensor) -> Tensor:
        count, _, height, width = pixels.shape
        padded = functional.pad(pixels, [self.padding] * 4, self.padding_mode)
        top, left = torch.randint(2 * self.padding + 1, (2, count), device=pixels.device)
        windows = padded.unfold(2, height, 1).unfold(3, width, 1)
        return windows[torch.arange(count, device=pixels.device), :, top, left]

    def _rotated(self, pixels: Tensor) -> Tensor:
        angles = pixels.new_empty(len(pixels)).uniform_(-1, 1) * math.radians(self.max_degrees)
        cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
        turns = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(turns, list(pixels.shape), align_corners=False)
        return functional.grid_sample(pixels, grid, mode="nearest", align_corners=False)
