"""A video's frames from first to last. Each is decoded once, and nothing is kept or counted beforehand."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import av
from av.video.frame import VideoFrame

from mpu_action.video.clips import ASSUMED_FPS, Clip
from mpu_action.video.clock import Clock, TimedFrame
from mpu_action.video.container import check_file, naming_the_file, open_video, pixel_aspect
from mpu_action.video.errors import VideoError
from mpu_action.video.pictures import PictureConverter
from mpu_action.video.pyav_frames import CUT_MID_FRAME, NO_FRAME, decode_packets
from mpu_action.video.reader import VideoReader


class Stream(Protocol):
    """Frames that come once and in order, as from a `FileStream`."""

    shape: tuple[int, int]
    stated_s: float | None

    def frames(self, short_side: int) -> Iterator[TimedFrame]: ...


class FileStream:
    """Reads a local file once. Close it afterwards. Its arguments are those of `VideoReader`.

    Attributes:
        shape: the upright height and width.
        stated_s: the length that the header claims, if any. It is good for a progress bar only.
        origin_s, rate_assumed: see `Clock`.
    """

    def __init__(self, path: Path, fps: float = ASSUMED_FPS, square_pixels: bool = True) -> None:
        self._path = path
        check_file(path, whole=False)  # what a cut-off file still holds is worth reading
        try:
            self._container, self._stream = open_video(path)
        except VideoError:
            check_file(path)
            raise
        self._damage: VideoError | None = None
        self._decoded = self._decode()
        try:
            if (first := next(self._decoded, None)) is None:
                raise self._damage or VideoError(path, NO_FRAME)
        except BaseException:
            self.close()
            raise
        self._decoded = itertools.chain([first], self._decoded)
        self._converter = PictureConverter(first, pixel_aspect(self._stream) if square_pixels else 1)
        self.shape = self._converter.shape(None)
        self.stated_s = (self._container.duration or 0) / av.time_base or None
        self._clock = Clock(self._container, self._stream, first.pts, fps)
        self.origin_s, self.rate_assumed = self._clock.origin_s, self._clock.rate_assumed

    def close(self) -> None:
        self._container.close()

    def frames(self, short_side: int) -> Iterator[TimedFrame]:
        """Yield upright, scaled frames with a player's times. Damage raises after the last good frame."""
        with naming_the_file(self._path):
            yield from self._clock.timed(
                (frame.pts, frame.duration, self._converter.convert(frame, short_side))
                for frame in self._decoded
            )
        if self._damage:
            raise self._damage

    def _decode(self) -> Iterator[VideoFrame]:
        """Decode until the end or damage, which is kept for later so that buffered frames are not lost."""
        try:
            try:
                with naming_the_file(self._path):
                    yield from decode_packets(self._stream, self._whole_packets())
            finally:
                check_file(self._path)  # a cut is the plainer cause
        except VideoError as error:
            self._damage = error

    def _whole_packets(self) -> Iterator[av.Packet]:
        ends_mid_packet = False
        for packet in self._container.demux(self._stream):
            ends_mid_packet = packet.is_corrupt if packet.size else ends_mid_packet
            yield packet
        if ends_mid_packet:
            raise VideoError(self._path, CUT_MID_FRAME)


class ClipStream:
    """A `Stream` of frames that play at an even rate: an array, or a folder of raw frames."""

    origin_s, rate_assumed = 0.0, True

    def __init__(self, clip: Clip) -> None:
        self._clip = clip
        self.shape: tuple[int, int] = clip.read([0]).shape[1:3]
        self.stated_s: float | None = clip.frame_count / clip.fps

    def close(self) -> None:
        pass

    def frames(self, short_side: int) -> Iterator[TimedFrame]:
        fps = self._clip.fps
        for number in range(self._clip.frame_count):
            yield TimedFrame(number / fps, (number + 1) / fps, self._clip.read([number], short_side)[0])


def open_stream(path: Path, fps: float = ASSUMED_FPS, square_pixels: bool = True) -> FileStream | ClipStream:
    if os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return ClipStream(VideoReader(path, fps=fps))
    return FileStream(path, fps, square_pixels)
