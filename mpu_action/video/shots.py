"""Splitting a stream of frames into shots: the stretches between one cut and the next."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from mpu_action.video.clock import TimedFrame

# At a cut the pixels change by this many levels of 255 on average, and by _TIMES_NEIGHBOURS as much as at any
# of the _NEIGHBOURS frames on either side. So neither quick motion nor a flash is one.
LEAST_CHANGE = 10.0
_TIMES_NEIGHBOURS = 2.0
_NEIGHBOURS = 6
_SAMPLED_SIDE = 40


def shots(frames: Iterable[TimedFrame], shortest_s: float, pause_s: float) -> Iterator[Iterator[TimedFrame]]:
    """Each shot's frames, to be used up before the next shot is taken.

    A cut within `shortest_s` of the last is passed over. A frame that stays for over `pause_s` is a shot.
    """

    def numbered() -> Iterator[tuple[int, TimedFrame]]:
        number, start_s, was_pause = 0, 0.0, False
        for frame, is_cut in _with_cuts(frames):
            is_pause = frame.end_s - frame.start_s > pause_s
            if is_pause or was_pause or (is_cut and frame.start_s - start_s >= shortest_s):
                number, start_s = number + 1, frame.start_s
            was_pause = is_pause
            yield number, frame

    for _, shot in itertools.groupby(numbered(), key=lambda pair: pair[0]):
        yield (frame for _, frame in shot)


def _with_cuts(frames: Iterable[TimedFrame]) -> Iterator[tuple[TimedFrame, bool]]:
    """Each frame, and whether a cut comes just before it."""
    nothing = [(None, 0.0)] * _NEIGHBOURS
    near: deque[tuple[TimedFrame | None, float]] = deque([(None, 0.0), *nothing * 2], 2 * _NEIGHBOURS + 1)
    for each in itertools.chain(_with_changes(frames), nothing):
        near.append(each)
        frame, change = near[_NEIGHBOURS]
        if frame is not None:
            rivals = sum(_TIMES_NEIGHBOURS * other > change for _, other in near) - 1
            yield frame, change >= LEAST_CHANGE and not rivals


def _with_changes(frames: Iterable[TimedFrame]) -> Iterator[tuple[TimedFrame, float]]:
    last = None
    for frame in frames:
        step = max(1, min(frame.picture.shape[:2]) // _SAMPLED_SIDE)
        sample = frame.picture[::step, ::step].astype(np.int16)
        yield frame, 0.0 if last is None else float(np.abs(sample - last).mean())
        last = sample
