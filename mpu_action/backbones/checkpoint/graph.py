"""A trained I3D or TSM with its head, for one view."""

from typing import Any

import torch
from mmaction.models.backbones.resnet_tsm import TemporalShift
from mmaction.models.recognizers import Recognizer2D, Recognizer3D
from torch import Tensor, nn
from torch.nn import functional

from mpu_action.errors import InputError
from mpu_action.models.quick_inference import simplify


class ViewGraph(nn.Module):
    """From RGB `frames` (T, H, W, 3) in uint8 to the head's `outputs`, or to the backbone's `steps` (T′, C).

    A video's outputs are the mean over its views.
    """

    def __init__(self, recognizer: Any, outputs: tuple[str, ...]) -> None:
        super().__init__()
        if type(recognizer) not in (Recognizer2D, Recognizer3D) or recognizer.with_neck:
            raise InputError("only a Recognizer2D or Recognizer3D without a neck can be exported")
        simplify(recognizer)
        for module in recognizer.modules():
            if type(module) is TemporalShift:
                module.shift = _shift_one_view
        self.recognizer, self.outputs = recognizer, outputs

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        recognizer, in_3d = self.recognizer, type(self.recognizer) is Recognizer3D
        pixels = _normalised(frames, recognizer.data_preprocessor)
        maps = recognizer.backbone(
            pixels[None].permute(0, 4, 1, 2, 3) if in_3d else pixels.permute(0, 3, 1, 2)
        )
        if self.outputs == ("steps",):
            return {"steps": maps.mean((3, 4))[0].T if in_3d else maps.mean((2, 3))}
        outputs = recognizer.cls_head.outputs(
            recognizer.cls_head.pool(maps, num_segs=1 if in_3d else len(frames))[None]
        )
        return {name: outputs[name][0] for name in self.outputs}


def _normalised(frames: Tensor, preprocessor: Any) -> Tensor:
    pixels = frames.flip(-1).float() if preprocessor.to_rgb else frames.float()
    if not hasattr(preprocessor, "mean"):
        return pixels
    return (pixels - preprocessor.mean.flatten()) / preprocessor.std.flatten()


def _shift_one_view(frames: Tensor, num_segments: int, shift_div: int) -> Tensor:
    """TSM's shift with no reshaping, so that runtimes keep their own memory layout."""
    fold, in_space = frames.shape[1] // shift_div, (0,) * 6
    from_next = functional.pad(frames[1:, :fold], (*in_space, 0, 1))
    from_previous = functional.pad(frames[:-1, fold : 2 * fold], (*in_space, 1, 0))
    return torch.cat([from_next, from_previous, frames[:, 2 * fold :]], dim=1)
