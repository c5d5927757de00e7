"""What a backbone reads frames from, and the arithmetic of sampling them."""

import math
from typing import Any, Protocol

import av
import numpy as np

from mpu_action.errors import InputError
from mpu_action.video.pictures import PictureConverter

ASSUMED_FPS = 25.0  # of a video that states no rate; FFmpeg assumes the same


class Clip(Protocol):
    """Frames that can be read by number, as from a `VideoReader`."""

    frame_count: int
    fps: float

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray: ...


class Frames:
    """A `Clip` in memory. It scales as the file reader does, so the same pixels give the same answer."""

    def __init__(self, frames: Any, fps: float | None) -> None:
        try:
            self.frames = np.asarray(frames)
        except ValueError:
            raise InputError("the frames of a video must all have one shape, (height, width, 3)") from None
        shape = self.frames.shape
        if self.frames.dtype != np.uint8 or len(shape) != 4 or shape[-1] != 3 or 0 in shape:
            raise InputError(
                "a video is a path, or RGB frames as uint8 of shape (frames, height, width, 3), "
                f"not {self.frames.dtype} of shape {shape}"
            )
        self.frame_count, self.fps = len(self.frames), rate_to_assume(fps)
        self.duration_s = self.frame_count / self.fps

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray:
        frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(self.frames[i]), "rgb24") for i in indices]
        converter = PictureConverter(frames[0])
        return np.stack([converter.convert(frame, short_side) for frame in frames])


def rate_to_assume(fps: float | None) -> float:
    """The frame rate of videos that state none, given the user's `fps` if there is one."""
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps is {fps}; it must be a positive number")
    return ASSUMED_FPS if fps is None else float(fps)


def spread_evenly(frame_count: int, count: int) -> np.ndarray:
    """The numbers of the middle frames of `count` equal parts of a clip."""
    return (2 * np.arange(count) + 1) * frame_count // (2 * count)


def safe_short_side(height: int, width: int, short_side: int) -> int:
    """`short_side`, or less for a thin strip, which would fill the memory if it were scaled up that far."""
    elongation = int(2 * max(height, width) / min(height, width) + 0.5) / 2
    return max(2, int(short_side * min(1, 4 / elongation)))


def read_scaled(clip: Clip, numbers: list[int], short_side: int) -> np.ndarray:
    """Read the frames with these `numbers` as (T, H, W, 3), scaled to the `safe_short_side`."""
    rows, columns = clip.read(numbers[:1], short_side=2).shape[1:3]
    return clip.read(numbers, short_side=safe_short_side(rows, columns, short_side))
