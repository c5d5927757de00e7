"""Finding the videos that a user gave: files, folders of raw frames, folders of either, or arrays."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.files import as_path
from mpu_action.folders import visible_entries
from mpu_action.video.clips import Frames
from mpu_action.video.container import check_file
from mpu_action.video.errors import VideoError
from mpu_action.video.raw_frames import frame_files, numbered_pictures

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


def is_frame_folder(path: Path) -> bool:
    """Whether the path is one video's raw frames: numbered pictures, with no video or folder beside them."""
    try:
        return _are_frames(visible_entries(path))
    except (OSError, ValueError):
        return False


def _are_frames(entries: list[Path]) -> bool:
    frames = set(numbered_pictures(entries))
    others = (entry for entry in entries if entry not in frames)
    return bool(frames) and not any(each.suffix.lower() in SUFFIXES or os.path.isdir(each) for each in others)  # noqa: PTH112


def videos_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path | VideoError]:
    """The video files and raw-frame folders at any depth, which may be `folder` itself.

    Links are followed, except back to a folder on the way or in `above`.
    """
    if (real := folder.resolve()) in above:
        return
    try:
        entries = visible_entries(folder)
    except OSError as error:
        yield VideoError(folder, f"the folder cannot be read ({error.strerror})")
        return
    if _are_frames(entries):
        yield folder
        return
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112
            yield from videos_under(entry, (*above, real))
        elif entry.suffix.lower() in SUFFIXES:
            yield entry


def content_digest(video: Video) -> str:
    digest = hashlib.sha256()
    if isinstance(video, Frames):
        digest.update(repr((video.frames.shape, video.fps)).encode())
        for frame in video.frames:
            digest.update(np.ascontiguousarray(frame).data)
        return digest.hexdigest()
    for path in frame_files(video) if os.path.isdir(video) else [video]:  # noqa: PTH112
        check_file(path)
        try:
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        except OSError as error:
            raise VideoError(path, f"cannot be read ({error.strerror})") from None
    return digest.hexdigest()
