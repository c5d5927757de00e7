"""Streaming through a video of any length: frames, shots, windows, answers and segments."""

import math
from collections.abc import Iterator
from contextlib import closing

from tqdm import tqdm

from mpu_action.model.model import Model
from mpu_action.progress import Notes, progress_bar
from mpu_action.timeline.segments import Segment, Window, segments_of
from mpu_action.video.clips import Frames
from mpu_action.video.clock import TimedFrame
from mpu_action.video.errors import UnfitClipError, VideoError
from mpu_action.video.isolated_reader import IsolatedReader
from mpu_action.video.shots import shots
from mpu_action.video.sources import Video
from mpu_action.video.stream import ClipStream, Stream
from mpu_action.video.workers import Workers

_SHORTEST_SHOT = 0.25  # in windows


def timeline(model: Model, workers: Workers, video: Video, quiet: bool) -> Iterator[Segment]:
    """The segments of one video. A window lasts as long as the model's training clips."""
    window_s = model.clip_s
    if model.training.get("clip_s") is None:
        Notes(quiet)(f"The model does not say how long its clips were, so windows last {window_s:g} s.")
    # A reader of its own: an interrupted one is of no further use, and the caller may predict meanwhile.
    with closing(IsolatedReader()) as reader:
        stream: Stream
        if isinstance(video, Frames):
            stream = ClipStream(video)
        else:
            stream = reader.stream(video, workers.fps, model.backbone.square_pixels)
            if reader.rate_assumed:
                workers.note_assumed_rate(video)
        model.start()
        total_s = math.ceil(stream.stated_s or 0)
        with tqdm(disable=True) if quiet else progress_bar("timeline", total_s, "s") as bar:
            reading = _Reading(stream, model.backbone.timeline_short_side(*stream.shape), bar)
            windows = _windows(model, workers, reading, window_s)
            try:
                yield from segments_of(windows, model.class_names, window_s, model.backbone.windows_at_once)
            except UnfitClipError as error:
                if isinstance(video, Frames):
                    raise
                raise VideoError(video, str(error)) from None
    if reading.stopped_by:
        raise reading.stopped_by


class _Reading:
    """A stream's frames. Damage ends them and is kept in `stopped_by`, so that later stages can flush."""

    def __init__(self, stream: Stream, short_side: int, bar: tqdm) -> None:
        self._frames, self._bar = stream.frames(short_side), bar
        self.end_s = 0.0
        self.stopped_by: BaseException | None = None

    def __iter__(self) -> Iterator[TimedFrame]:
        try:
            for frame in self._frames:
                self._bar.update(math.ceil(frame.end_s) - math.ceil(self.end_s))
                self.end_s = frame.end_s
                yield frame
            self._bar.total = self._bar.n  # headers are often a little off
        except VideoError as error:
            self.stopped_by = VideoError(error.path, f"{error.cause}; read up to {self.end_s:.1f} s")


def _windows(model: Model, workers: Workers, reading: _Reading, window_s: float) -> Iterator[Window]:
    split = shots(reading, _SHORTEST_SHOT * window_s, pause_s=window_s)
    last, stride_s = None, window_s / model.backbone.windows_at_once
    try:
        for (shot_start_s, number), clip in model.backbone.embed_windows(split, window_s, workers):
            # A shot's first window also speaks for all before its middle.
            start_s = shot_start_s + (window_s / 2 + (number - 0.5) * stride_s if number else 0)
            if last:
                yield last._replace(end_s=start_s)
            last = Window(start_s, math.nan, number == 0, model.predict(clip))
    except KeyboardInterrupt as interrupt:  # the segment in progress may hold hours of work
        reading.stopped_by = interrupt
        return
    if last:
        yield last._replace(end_s=reading.end_s)
