"""Streaming through a video of any length: frames, shots, windows, answers and segments."""

import math
from collections.abc import Iterator
from contextlib import closing

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from mpu_action.progress import progress_bar
from mpu_action.recognizer.decoder import IsolatedReader
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.segments import Answer, Segment, segments_of
from mpu_action.recognizer.videos import Frames, Video
from mpu_action.recognizer.windows import short_side_for, windows, windows_at_once
from mpu_action.recognizer.workers import Workers
from mpu_action.video.errors import UnfitClipError, VideoError
from mpu_action.video.stream import Shown, Stream

_FRAMES_AT_ONCE = 16  # of an array


def timeline(model: Model, workers: Workers, video: Video, window_s: float, quiet: bool) -> Iterator[Segment]:
    # A reader of its own: an interrupted one is of no further use, and the caller may predict meanwhile.
    with closing(IsolatedReader()) as reader:
        stream = _ArrayStream(video) if isinstance(video, Frames) else reader.stream(video)
        model.backbone.start()
        total_s = math.ceil(stream.stated_s or 0)
        with tqdm(disable=True) if quiet else progress_bar("timeline", total_s, "s") as bar:
            reading = _Reading(stream, short_side_for(model.backbone, stream.shape), bar)
            answers = _answers(model, workers, reading, window_s)
            try:
                yield from segments_of(answers, model.class_names, window_s, windows_at_once(model.backbone))
            except UnfitClipError as error:
                if isinstance(video, Frames):
                    raise
                raise VideoError(video, str(error)) from None
    if reading.stopped_by:
        raise reading.stopped_by


class _Reading:
    """It ends quietly at damage, so that each later stage hands on what it still holds."""

    def __init__(self, stream: Stream, short_side: int, bar: tqdm) -> None:
        self._frames, self._bar = stream.frames(short_side), bar
        self.end_s = 0.0
        self.stopped_by: BaseException | None = None

    def __iter__(self) -> Iterator[Shown]:
        try:
            for frame in self._frames:
                self._bar.update(math.ceil(frame.end_s) - math.ceil(self.end_s))
                self.end_s = frame.end_s
                yield frame
            self._bar.total = self._bar.n  # headers are often a little off
        except VideoError as error:
            self.stopped_by = VideoError(error.path, f"{error.cause}; read up to {self.end_s:.1f} s")


def _answers(model: Model, workers: Workers, reading: _Reading, window_s: float) -> Iterator[Answer]:
    last, libraries = None, ThreadpoolController()
    try:
        for window in windows(reading, window_s, model.backbone, workers):
            if last:
                yield last._replace(end_s=window.start_s)
            with libraries.limit(limits=1, user_api="blas"):  # idle threads would spin, and slow the workers
                closest, uncertainty = model.head.judge(window.features)
            is_known = uncertainty <= model.threshold
            last = Answer(window.start_s, math.nan, window.opens_shot, closest, uncertainty, is_known)
    except KeyboardInterrupt as interrupt:  # the segment in progress may hold hours of work
        reading.stopped_by = interrupt
        return
    if last:
        yield last._replace(end_s=reading.end_s)


class _ArrayStream:
    def __init__(self, video: Frames) -> None:
        self._video = video
        self.shape: tuple[int, int] = video.frames.shape[1:3]
        self.stated_s: float | None = video.frame_count / video.fps

    def frames(self, short_side: int) -> Iterator[Shown]:
        count, fps = self._video.frame_count, self._video.fps
        for first in range(0, count, _FRAMES_AT_ONCE):
            numbers = list(range(first, min(first + _FRAMES_AT_ONCE, count)))
            for number, picture in zip(numbers, self._video.read(numbers, short_side), strict=True):
                yield Shown(number / fps, (number + 1) / fps, picture)
