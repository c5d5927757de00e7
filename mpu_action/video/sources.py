"""Finding the videos that a user gave: files, folders of them, or arrays of frames."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.files import as_path
from mpu_action.folders import files_under
from mpu_action.video.clips import Frames
from mpu_action.video.container import check_file
from mpu_action.video.errors import VideoError

_SUFFIX_TEXT = """.3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v .mjpeg
.mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m"""
SUFFIXES = frozenset(_SUFFIX_TEXT.split())


Video = Path | Frames


def as_video(given: Any, fps: float) -> Video:
    return as_path(given) if isinstance(given, str | os.PathLike) else Frames(given, fps)


def each_video(given: Any, fps: float) -> Iterator[Video | VideoError]:
    """The videos in a path, an array or an iterable of them. A folder without any gives an error."""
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
