"""Pipeline steps that take the place of `DecordInit` and `DecordDecode`, on our video reader."""

from collections.abc import Sequence
from typing import Any

from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform

from mpu_action.video.reader import VideoReader

_OUR_STEPS = {
    f"{decoder}{stock}": ours
    for decoder in ("Decord", "PyAV", "OpenCV")
    for stock, ours in (("Init", "OpenVideo"), ("Decode", "DecodeFrames"))
} | {"RawFrameDecode": "DecodeFrames"}


def with_our_decoding(pipeline: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Gives a pipeline from a stock config our reader, which does not trust headers."""
    steps = [{"type": _OUR_STEPS[step["type"]]} if step["type"] in _OUR_STEPS else step for step in pipeline]
    # A pipeline for raw frames opens nothing, since its list tells it the number of frames.
    is_for_raw_frames = any(step["type"] == "RawFrameDecode" for step in pipeline)
    return [{"type": "OpenVideo"}, *steps] if is_for_raw_frames else steps


def with_stored_pixels(pipeline: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The pipeline with our reader, leaving pixels that are not square as they are stored."""
    steps = with_our_decoding(pipeline)
    return [{**step, "square_pixels": False} if step["type"] == "OpenVideo" else step for step in steps]


@TRANSFORMS.register_module()
class OpenVideo(BaseTransform):
    """Reads `filename`; adds `video_reader`, `total_frames` (those that really decode) and `avg_fps`."""

    def __init__(self, decoder: Any = "auto", square_pixels: bool = True) -> None:
        self.decoder = decoder
        self.square_pixels = square_pixels

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        reader = VideoReader(results["filename"], decoder=self.decoder, square_pixels=self.square_pixels)
        results.update(video_reader=reader, total_frames=reader.frame_count, avg_fps=reader.fps)
        return results


@TRANSFORMS.register_module()
class DecodeFrames(BaseTransform):
    """Reads `video_reader` and `frame_inds`; adds `imgs`, upright RGB, scaled to any `short_side`."""

    def __init__(self, short_side: int | None = None) -> None:
        self.short_side = short_side

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        with results.pop("video_reader") as reader:
            frames = reader.read(results["frame_inds"].ravel().tolist(), short_side=self.short_side)
        results.update(imgs=list(frames), original_shape=frames.shape[1:3], img_shape=frames.shape[1:3])
        return results
