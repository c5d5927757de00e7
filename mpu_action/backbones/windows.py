"""The overlapping windows of a long video, as clips. No window reaches across a cut."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpu_action.video.clips import Clip, Frames
from mpu_action.video.clock import TimedFrame

Shots = Iterable[Iterator[TimedFrame]]


class Place(NamedTuple):
    """Where a window lies."""

    shot_start_s: float
    number: int  # within the shot


def sliding_windows(shots: Shots, window_s: float, at_once: int) -> Iterator[tuple[Place, Clip]]:
    """Windows of which `at_once` overlap. A shot shorter than a window is one."""
    stride_s = window_s / at_once
    for shot in shots:
        held = deque([next(shot)])
        shot_start_s, number = held[0].start_s, 0
        for frame in shot:
            held.append(frame)
            while (start_s := shot_start_s + number * stride_s) + window_s <= frame.end_s + 1e-6:
                while held[0].end_s <= start_s + 1e-6:
                    held.popleft()
                yield Place(shot_start_s, number), _SubClip(held, start_s, window_s)
                number += 1
        if number == 0:
            length_s = min(held[-1].end_s - shot_start_s, window_s)
            yield Place(shot_start_s, 0), _SubClip(held, shot_start_s, length_s)


class _SubClip:
    """A `Clip` of what is on the screen at even steps, since a pipeline counts in frames."""

    def __init__(self, frames: Sequence[TimedFrame], start_s: float, length_s: float) -> None:
        starts, pictures = np.array([each.start_s for each in frames]), [each.picture for each in frames]
        self.frame_count = max(1, int((starts < start_s + length_s - 1e-6).sum()))
        self.fps = self.frame_count / length_s
        times_s = start_s + (np.arange(self.frame_count) + 0.5) / self.fps
        self._pictures = [pictures[place - 1] for place in starts.searchsorted(times_s, "right")]

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray:
        chosen = Frames([self._pictures[index] for index in indices], self.fps)
        return chosen.read(list(range(len(indices))), short_side)
