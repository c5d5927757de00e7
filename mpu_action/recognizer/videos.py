"""A video is a file or an array of frames."""

import hashlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.folders import files_under
from mpu_action.video.container import check_file
from mpu_action.video.errors import VideoError
from mpu_action.video.pictures import PictureConverter

_SUFFIX_TEXT = """.3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v .mjpeg
.mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m"""
SUFFIXES = frozenset(_SUFFIX_TEXT.split())
_LONG_IN_CLIPS = 4
_LONG_S = 10.0


class Frames:
    """A `Clip` in memory. It scales as the file reader does, so the same pixels give the same answer."""

    def __init__(self, frames: Any, fps: float) -> None:
        self.frames = np.asarray(frames)
        shape = self.frames.shape
        if self.frames.dtype != np.uint8 or len(shape) != 4 or shape[-1] != 3 or 0 in shape:
            raise InputError(
                "a video is a path, or RGB frames as uint8 of shape (frames, height, width, 3), "
                f"not {self.frames.dtype} of shape {shape}"
            )
        if not 0 < fps < math.inf:
            raise InputError(f"fps is {fps}; it must be a positive number")
        self.frame_count, self.fps = len(self.frames), float(fps)

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray:
        frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(self.frames[i]), "rgb24") for i in indices]
        converter = PictureConverter(frames[0])
        return np.stack([converter.convert(frame, short_side) for frame in frames])


Video = Path | Frames


def as_video(given: Any, fps: float) -> Video:
    return as_path(given) if isinstance(given, str | os.PathLike) else Frames(given, fps)


def each_video(given: Any, fps: float) -> Iterator[Video | VideoError]:
    """From one path or array, or an iterable of them. A folder gives its videos, or else an error."""
    # An array of 1 dimension is a column of paths, and one of 5 a batch of clips.
    is_one = isinstance(given, str | os.PathLike) or getattr(given, "ndim", 1) not in (1, 5)
    for each in [given] if is_one else given:
        video = as_video(each, fps)
        if isinstance(video, Frames) or not os.path.isdir(video):  # noqa: PTH112 (Path's may raise)
            yield video
            continue
        found = videos_under(video)
        yield next(found, VideoError(video, "the folder holds no video files"))
        yield from found


def videos_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path | VideoError]:
    for found in files_under(folder, SUFFIXES, above):
        if isinstance(found, OSError):
            yield VideoError(found.filename or folder, f"the folder cannot be read ({found.strerror})")
        else:
            yield found


def is_long(duration_s: float, clip_s: float) -> bool:
    """Whether a video probably holds several actions, for a model whose clips lasted `clip_s`."""
    return duration_s > max(_LONG_S, _LONG_IN_CLIPS * clip_s)


def content_digest(video: Video) -> str:
    digest = hashlib.sha256()
    if isinstance(video, Frames):
        digest.update(repr((video.frames.shape, video.fps)).encode())
        for frame in video.frames:
            digest.update(np.ascontiguousarray(frame).data)
        return digest.hexdigest()
    check_file(video)
    try:
        with video.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except OSError as error:
        raise VideoError(video, f"cannot be read ({error.strerror})") from None
    return digest.hexdigest()
