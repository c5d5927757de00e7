"""The features of each window of a long video. No window reaches across a cut."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpu_action.frames.moments import MOMENTS_PER_CLIP, safe_short_side
from mpu_action.frames.picking import Triple, as_clip, pick_moments
from mpu_action.recognizer.backbone import Arrays, Backbone
from mpu_action.recognizer.image_backbone import ImageBackbone
from mpu_action.recognizer.videos import Frames
from mpu_action.recognizer.workers import Workers
from mpu_action.video.shots import shots
from mpu_action.video.stream import Shown

_SHORTEST_SHOT = 0.25  # in windows
_SUB_CLIPS_A_WINDOW = 2
_SUB_CLIP_SHORT_SIDE = 360  # at most, for a pipeline that would decode at full size


class Window(NamedTuple):
    start_s: float  # of the time that it speaks for: its middle, and for a shot's first also all before
    opens_shot: bool
    features: Arrays


class _Place(NamedTuple):
    shot_start_s: float
    number: int  # within the shot


def windows_at_once(backbone: Backbone) -> int:
    """How many windows overlap."""
    return MOMENTS_PER_CLIP if isinstance(backbone, ImageBackbone) else _SUB_CLIPS_A_WINDOW


def short_side_for(backbone: Backbone, shape: tuple[int, int]) -> int:
    """The size at which the backbone would read a clip of this height and width."""
    if isinstance(backbone, ImageBackbone):
        return safe_short_side(*shape, backbone.image.short_side)
    steps = backbone.settings.get("pipeline", ())
    asked = next((step.get("short_side") for step in steps if step["type"] == "DecodeFrames"), None)
    return safe_short_side(*shape, asked) if asked else min(*shape, _SUB_CLIP_SHORT_SIDE)


def windows(
    frames: Iterable[Shown], window_s: float, backbone: Backbone, workers: Workers
) -> Iterator[Window]:
    """In order, from a backbone that has been started."""
    split = shots(frames, _SHORTEST_SHOT * window_s, pause_s=window_s)
    if isinstance(backbone, ImageBackbone):
        described = _from_shared_moments(split, window_s, backbone, workers)
    else:
        described = workers.each(
            lambda item: (item[0], backbone.features(item[1])), _sub_clips(split, window_s)
        )
    stride_s = window_s / windows_at_once(backbone)
    for (shot_start_s, number), features in described:
        offset_s = window_s / 2 + (number - 0.5) * stride_s if number else 0
        yield Window(shot_start_s + offset_s, number == 0, features)


def _from_shared_moments(
    split: Iterable[Iterator[Shown]], window_s: float, backbone: ImageBackbone, workers: Workers
) -> Iterator[tuple[_Place, Arrays]]:
    """Each moment goes through the backbone once, and completes one window."""

    def moments() -> Iterator[tuple[_Place, Triple]]:
        for shot in split:
            first = next(shot)
            for number, triple in enumerate(pick_moments(itertools.chain([first], shot), window_s)):
                yield _Place(first.start_s, number), triple

    def describe(batch: list[tuple[_Place, Triple]]) -> list[tuple[_Place, Arrays]]:
        clip, rows = as_clip([triple for _, triple in batch])
        features = backbone.features(clip, np.arange(clip.frame_count))
        return [
            (place, {name: values[row] for name, values in features.items()})
            for (place, _), row in zip(batch, rows, strict=True)
        ]

    upcoming = moments()
    batches = iter(lambda: list(itertools.islice(upcoming, MOMENTS_PER_CLIP)), [])
    recent: deque[Arrays] = deque(maxlen=MOMENTS_PER_CLIP)
    for place, row in itertools.chain.from_iterable(workers.each(describe, batches)):
        recent.append(row)
        if (number := place.number + 1 - MOMENTS_PER_CLIP) >= 0:
            features = {name: np.stack([each[name] for each in recent]) for name in row}
            yield _Place(place.shot_start_s, number), features


def _sub_clips(split: Iterable[Iterator[Shown]], window_s: float) -> Iterator[tuple[_Place, "_SubClip"]]:
    stride_s = window_s / _SUB_CLIPS_A_WINDOW
    for shot in split:
        held = deque([next(shot)])
        shot_start_s, number = held[0].start_s, 0
        for frame in shot:
            held.append(frame)
            while (start_s := shot_start_s + number * stride_s) + window_s <= frame.end_s + 1e-6:
                while held[0].end_s <= start_s + 1e-6:
                    held.popleft()
                yield _Place(shot_start_s, number), _SubClip(held, start_s, window_s)
                number += 1
        if number == 0:
            length_s = min(held[-1].end_s - shot_start_s, window_s)
            yield _Place(shot_start_s, 0), _SubClip(held, shot_start_s, length_s)


class _SubClip:
    """A `Clip` of what is on the screen at even steps, since a pipeline counts in frames."""

    def __init__(self, frames: Sequence[Shown], start_s: float, length_s: float) -> None:
        starts, pictures = np.array([each.start_s for each in frames]), [each.picture for each in frames]
        self.frame_count = max(1, int((starts < start_s + length_s - 1e-6).sum()))
        self.fps = self.frame_count / length_s
        times_s = start_s + (np.arange(self.frame_count) + 0.5) / self.fps
        self._pictures = [pictures[place - 1] for place in starts.searchsorted(times_s, "right")]

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray:
        chosen = Frames([self._pictures[index] for index in indices], self.fps)
        return chosen.read(list(range(len(indices))), short_side)
