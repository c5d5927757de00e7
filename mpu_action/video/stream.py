"""A video's frames from first to last. Each is decoded once, and nothing is kept or counted beforehand."""

import heapq
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import av
import numpy as np
from av.video.frame import VideoFrame

from mpu_action.video.clips import Clip
from mpu_action.video.container import check_file, naming_the_file, open_video, stated_fps
from mpu_action.video.errors import VideoError
from mpu_action.video.pictures import PictureConverter
from mpu_action.video.pyav_frames import CUT_MID_FRAME, NO_FRAME, decode_packets
from mpu_action.video.reader import VideoReader

_MOST_REORDERED = 16  # H.264's limit
_CLOCK_RESET_S = 1.0  # a longer step back is a new recording, joined to the last
_TICK_S = 1e-3


class TimedFrame(NamedTuple):
    """A picture, and when it is on the screen. It ends where the next starts."""

    start_s: float
    end_s: float
    picture: np.ndarray  # (H, W, 3) uint8 RGB


class Stream(Protocol):
    """Frames that come once and in order, as from a `FileStream`."""

    shape: tuple[int, int]
    stated_s: float | None

    def frames(self, short_side: int) -> Iterator[TimedFrame]: ...


class FileStream:
    """Reads a local file once. Close it afterwards.

    Attributes:
        shape: the upright height and width.
        stated_s: the length that the header claims, if any. It is good for a progress bar only.
        origin_s: the file's own timestamp at 0 s, which is where the pictures or the sound begin.
    """

    def __init__(self, path: Path) -> None:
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
        self._converter = PictureConverter(first)
        self.shape = self._converter.shape(None)
        self.stated_s = (self._container.duration or 0) / av.time_base or None
        self._unit_s = float(self._stream.time_base or 0)
        self.origin_s = min((first.pts or 0) * self._unit_s, self._sound_start_s())

    def close(self) -> None:
        self._container.close()

    def frames(self, short_side: int) -> Iterator[TimedFrame]:
        """Yield upright, scaled frames with a player's times. Damage raises after the last good frame."""
        unit, usual_s = self._unit_s, 1 / stated_fps(self._stream)
        stamped: Iterable[_Stamped] = (
            _Stamped(
                frame.pts * unit if unit and frame.pts is not None else None,
                (frame.duration or 0) * unit or usual_s,
                self._converter.convert(frame, short_side),
            )
            for frame in self._decoded
        )
        if self._container.format.name == "avi":
            stamped = _with_sorted_times(stamped)
        yield from _on_one_clock(stamped, self.origin_s)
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

    def _sound_start_s(self) -> float:
        starts = [
            max(0.0, float(each.start_time * each.time_base))
            for each in self._container.streams.audio
            if each.start_time is not None and each.time_base
        ]
        return min(starts, default=np.inf)


class _Stamped(NamedTuple):
    time_s: float | None  # as the file has it
    length_s: float
    picture: np.ndarray


def _with_sorted_times(frames: Iterable[_Stamped]) -> Iterator[_Stamped]:
    """Sort the timestamps: AVI stamps frames in decoding order, which differs if there are B-frames."""
    times: list[float] = []
    waiting: deque[_Stamped] = deque()
    for frame in itertools.chain(frames, [None]):
        if frame is not None:
            waiting.append(frame)
            if frame.time_s is not None:
                heapq.heappush(times, frame.time_s)
        while len(waiting) > (_MOST_REORDERED if frame else 0):
            first = waiting.popleft()
            yield first if first.time_s is None else first._replace(time_s=heapq.heappop(times))


def _on_one_clock(frames: Iterable[_Stamped], origin_s: float) -> Iterator[TimedFrame]:
    """Give the frames times that rise from 0, even where their timestamps are missing or jump back."""
    upcoming = iter(frames)
    last = next(upcoming)
    start_s, now_s = 0.0, max(0.0, (last.time_s or 0.0) - origin_s)
    for frame in upcoming:
        if frame.time_s is None:
            now_s += last.length_s
        elif frame.time_s - origin_s < now_s - _CLOCK_RESET_S:
            now_s += last.length_s
            origin_s = frame.time_s - now_s
        else:
            now_s = max(frame.time_s - origin_s, now_s + _TICK_S)
        yield TimedFrame(start_s, now_s, last.picture)
        start_s, last = now_s, frame
    yield TimedFrame(start_s, now_s + last.length_s, last.picture)


class ClipStream:
    """A `Stream` of frames that play at an even rate: an array, or a folder of raw frames."""

    origin_s = 0.0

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


def open_stream(path: Path) -> FileStream | ClipStream:
    return ClipStream(VideoReader(path)) if os.path.isdir(path) else FileStream(path)  # noqa: PTH112
