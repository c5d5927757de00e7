"""Choosing a shot's moments by their timestamps, as its frames go by."""

import bisect
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpu_action.backbones.motion.moments import FLOW_STEP_S, MOMENTS_PER_CLIP, PickedFrames
from mpu_action.video.clock import TimedFrame

_MOST_HELD = 128  # of the first window's frames, however long it is
_SLACK_S = 1e-6  # so that rounding never decides between two frames


class Triple(NamedTuple):
    """A moment's frame, between the two that its flow is measured against."""

    before: TimedFrame
    frame: TimedFrame
    after: TimedFrame


def pick_moments(shot: Iterable[TimedFrame], window_s: float) -> Iterator[Triple]:
    """A shot's moments, MOMENTS_PER_CLIP to a window. A shorter shot has as many, as a clip would."""
    upcoming = _triples(shot)
    first = next(upcoming)
    start_s, opening, last = first.frame.start_s, [first], first
    for last in upcoming:
        if last.frame.end_s - opening[-1].frame.end_s >= window_s / _MOST_HELD:
            opening.append(last)
        if last.frame.end_s - start_s > window_s:
            break
    else:
        starts = [each.frame.start_s for each in opening]
        for time_s in itertools.islice(_middles(start_s, last.frame.end_s - start_s), MOMENTS_PER_CLIP):
            yield opening[bisect.bisect(starts, time_s) - 1]
        return
    times = _middles(start_s, window_s)
    time_s = next(times)
    for triple in itertools.chain(opening, [last], upcoming):
        while time_s < triple.frame.end_s:
            yield triple
            time_s = next(times)


def as_clip(triples: Sequence[Triple]) -> tuple[PickedFrames, np.ndarray]:
    """A clip with one frame for each distinct moment, and each triple's number in it."""
    frames = {each.start_s: each.picture for triple in triples for each in triple}
    times_s, places = np.unique(
        [[each.start_s for each in triple] for triple in triples], return_inverse=True
    )
    distinct, numbers = np.unique(places.reshape(-1, 3), axis=0, return_inverse=True)
    return PickedFrames(np.stack([frames[time] for time in times_s]), times_s, distinct), numbers.ravel()


def _middles(start_s: float, window_s: float) -> Iterator[float]:
    return (start_s + (part + 0.5) * window_s / MOMENTS_PER_CLIP + _SLACK_S for part in itertools.count())


def _triples(shot: Iterable[TimedFrame]) -> Iterator[Triple]:
    earlier: deque[TimedFrame] = deque()  # in both, the nearest frame comes first
    later: deque[TimedFrame] = deque()
    for newest in itertools.chain(shot, [None]):
        if newest:
            later.append(newest)
        while later and (not newest or newest.start_s - later[0].start_s >= FLOW_STEP_S):
            frame = later.popleft()
            yield Triple(_a_step_from(frame, earlier), frame, _a_step_from(frame, later))
            earlier.appendleft(frame)
            while len(earlier) > 1 and frame.start_s - earlier[-2].start_s >= FLOW_STEP_S:
                earlier.pop()


def _a_step_from(frame: TimedFrame, others: deque[TimedFrame]) -> TimedFrame:
    """The frame nearest to FLOW_STEP_S away. A tie goes to the even count, as in `read_moments`."""
    misses = [
        (round(abs(abs(other.start_s - frame.start_s) - FLOW_STEP_S), 5), (place + 1) % 2, place)
        for place, other in enumerate(others)
    ]
    return others[min(misses)[2]] if others else frame
