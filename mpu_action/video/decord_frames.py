"""Decoding with decord, for the videos that it gets right."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from mpu_action.errors import InputError
from mpu_action.video.errors import VideoError
from mpu_action.video.pyav_frames import PyAVFrames

_CODECS = ("h264", "hevc", "mpeg4", "vp9")
_ROUNDING_LEVELS = 2.0  # the mean difference that two FFmpeg versions' colour conversions may show


class DecordUnsuitable(Exception):
    """decord could return wrong frames for this video. The message completes "videos ..."."""


class DecordFrames:
    """decord's reader, opened only if it agrees with PyAV on the video's length and first picture."""

    def __init__(self, frames: PyAVFrames, first_picture: np.ndarray) -> None:
        if frames.codec not in _CODECS:
            raise DecordUnsuitable(f"coded with {frames.codec}")
        # decord takes every packet for a frame, and every key frame for a clean start.
        if not frames.counted_from_packets or frames.packets.trimmed or frames.packets.open_gop:
            raise DecordUnsuitable("whose packets do not map plainly to frames")
        try:
            import decord  # not earlier: importing it before CUDA starts can crash
        except (ImportError, OSError, RuntimeError) as error:
            raise InputError(f"decord cannot be loaded ({error}); use the decoder 'pyav'") from None

        self._path = frames.path
        self._errors = (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, UnicodeError)
        try:
            # By default decord puts a neighbour in the place of a frame that fails.
            self._reader = decord.VideoReader(str(frames.path.absolute()), num_threads=1, fault_tol=0)
            first = self._reader.next().asnumpy()
        except self._errors:
            raise DecordUnsuitable("that it fails to open") from None
        if len(self._reader) != len(frames):
            raise DecordUnsuitable("whose frames it miscounts")
        if first.shape != first_picture.shape or _mean_difference(first, first_picture) > _ROUNDING_LEVELS:
            raise DecordUnsuitable("whose colours or orientation it changes")

    def picture(self, number: int, shape: Sequence[int]) -> np.ndarray:
        """Return upright uint8 RGB with the height and width in `shape`."""
        try:
            self._reader.seek_accurate(number)
            picture = self._reader.next().asnumpy()
        except (*self._errors, StopIteration):
            raise VideoError(self._path, f"the file is damaged: frame {number} does not decode") from None
        if picture.shape[:2] == tuple(shape):
            return picture
        return np.asarray(Image.fromarray(picture).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _mean_difference(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.abs(one.astype(np.int16) - other).mean())
