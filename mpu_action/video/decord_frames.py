"""Decoding with decord, for the videos that it gets right."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from mpu_action.errors import InputError
from mpu_action.video.pyav_frames import PyAVFrames

_CODECS = ("h264", "hevc", "mpeg4", "vp9")
_ROUNDING_LEVELS = 2.0  # the mean difference that two FFmpeg versions' colour conversions may show
_OPENING_ATTEMPTS = 5  # on a busy machine, damage far ahead spoils a few in a hundred


class DecordUnsuitable(Exception):
    """decord could return wrong frames for this video. The message completes "videos ..."."""


class DecordFrames:
    """decord's reader, used only if it agrees with PyAV on the video's length and first picture.

    It never seeks: after a seek to a key frame that is not a clean start (open GOP, intra refresh),
    decord returns wrong frames with no error.

    Its errors say nothing about the frame that was asked for. Its thread decodes ahead, by as many
    packets as the scheduler allows, and once one of them fails the good frames before it are lost too.
    """

    _number: int
    _current: Any  # the frame with that number, as decord's array

    def __init__(self, frames: PyAVFrames, first_picture: np.ndarray) -> None:
        if frames.codec not in _CODECS:
            raise DecordUnsuitable(f"coded with {frames.codec}")
        if not frames.counted_from_packets or frames.packets.trimmed:  # decord takes each packet for a frame
            raise DecordUnsuitable("whose packets do not map plainly to frames")
        try:
            import decord  # not earlier: importing it before CUDA starts can crash
        except (ImportError, OSError, RuntimeError) as error:
            raise InputError(f"decord cannot be loaded ({error}); use the decoder 'pyav'") from None

        self._decord = decord
        self._errors = (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration)
        self._path = frames.path
        self._end = len(frames)  # frames from this one on are left to PyAV
        for _ in range(_OPENING_ATTEMPTS):
            with suppress(*self._errors, UnicodeError):
                self._restart()
                break
        else:
            raise DecordUnsuitable("that it fails to open")
        if len(self._reader) != len(frames):
            raise DecordUnsuitable("whose frames it miscounts")
        first = self._current.asnumpy().astype(np.int16)
        if first.shape != first_picture.shape or np.abs(first - first_picture).mean() > _ROUNDING_LEVELS:
            raise DecordUnsuitable("whose colours, shape or orientation it changes")

    def picture(self, number: int, shape: Sequence[int]) -> np.ndarray | None:
        """Return upright uint8 RGB with the height and width in `shape`, or None if decord fails."""
        if number >= self._end:
            return None
        try:
            if number < self._number:
                self._restart()
            while self._number < number:
                self._current = self._reader.next()
                self._number += 1
        except self._errors:
            # Or each later frame would be tried from the start. Earlier ones now restart the decoder.
            self._end = self._number = min(self._number + 1, number)
            return None
        picture = self._current.asnumpy()
        if picture.shape[:2] == tuple(shape):
            return picture
        return np.asarray(Image.fromarray(picture).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))

    def _restart(self) -> None:
        # By default decord puts a neighbour in the place of a frame that fails.
        self._reader = self._decord.VideoReader(str(self._path.absolute()), num_threads=1, fault_tol=0)
        self._current = self._reader.next()
        self._number = 0
