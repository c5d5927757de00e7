"""When a file's frames are on the screen. The reader and the stream share it, so a file has one length."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

_MOST_REORDERED = 16  # H.264's limit
_CLOCK_RESET_S = 1.0  # a longer step back is a new recording, joined to the last
_TICK_S = 1e-3
# These formats have no timestamps, and FFmpeg gives them all an average rate of 25. The codec may know it.
UNTIMED_FORMATS = ("h264", "hevc", "jpeg_pipe", "mjpeg", "mpegvideo")
_HIGHEST_FPS = 500  # above it, a codec's "rate" is the tick of its clock


class TimedFrame(NamedTuple):
    """A picture, and when it is on the screen. It ends where the next starts."""

    start_s: float
    end_s: float
    picture: np.ndarray  # (H, W, 3) uint8 RGB


class _Stamped(NamedTuple):
    time_s: float | None  # as the file has it
    length_s: float
    picture: Any


class Clock:
    """A player's times for the frames of one video stream.

    Attributes:
        fps: the rate that the file states, or else the one that was given.
        rate_assumed: the file states none.
        origin_s: the file's own timestamp at 0 s, which is where the pictures or the sound begin.
    """

    def __init__(
        self, container: InputContainer, stream: VideoStream, first_pts: int | None, assumed_fps: float
    ) -> None:
        kind = container.format.name
        rate: Fraction | None
        if kind in UNTIMED_FORMATS:
            rate = stream.codec_context.framerate
            rate = rate if rate and rate <= _HIGHEST_FPS else None
        else:
            rate = stream.guessed_rate if kind == "m4v" else stream.average_rate or stream.guessed_rate
        self.fps = float(rate or assumed_fps)
        self.unit_s = 0.0 if kind in UNTIMED_FORMATS else float(stream.time_base or 0)  # of a timestamp
        self.rate_assumed = not rate and (not self.unit_s or first_pts is None)
        self._in_decoding_order = kind == "avi"
        sound_starts_s = [
            max(0.0, float(each.start_time * each.time_base))
            for each in container.streams.audio
            if each.start_time is not None and each.time_base
        ]
        self.origin_s = min([(first_pts or 0) * self.unit_s, *sound_starts_s])

    def timed(self, frames: Iterable[tuple[int | None, int | None, Any]]) -> Iterator[TimedFrame]:
        """Times that rise from 0, for frames given as their timestamp, their duration and a picture."""
        stamped: Iterable[_Stamped] = (
            _Stamped(
                pts * self.unit_s if self.unit_s and pts is not None else None, self._length_s(ticks), picture
            )
            for pts, ticks, picture in frames
        )
        return _on_one_clock(
            _with_sorted_times(stamped) if self._in_decoding_order else stamped, self.origin_s
        )

    def _length_s(self, ticks: int | None) -> float:
        length_s = (ticks or 0) * self.unit_s
        return length_s if length_s > _TICK_S else 1 / self.fps  # some recorders write 1 ms for any frame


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
