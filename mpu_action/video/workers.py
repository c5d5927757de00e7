"""The one loop that works on many videos at once, for fitting and for predicting."""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from mpu_action.progress import Notes
from mpu_action.video.clips import Clip, Frames
from mpu_action.video.errors import UnfitClipError, VideoError
from mpu_action.video.isolated_reader import IsolatedReader
from mpu_action.video.sources import Video

_MOST_WORKERS = 16
Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers(AbstractContextManager["Workers"]):
    """Runs one clip per core, each with a decoder process. Use it in a `with` block, or close it.

    That is quicker than sharing each clip among the cores, and no result depends on the other clips.
    """

    def __init__(self) -> None:
        self._readers = [IsolatedReader() for _ in range(worker_count())]
        self._idle: queue.LifoQueue[IsolatedReader] = queue.LifoQueue()
        for reader in self._readers:
            self._idle.put(reader)
        self._threads = ThreadPoolExecutor(len(self._readers))

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for reader in self._readers:
            reader.close()

    def map(
        self, function: Callable[[Clip], Result], videos: Iterable[Video | VideoError]
    ) -> Iterator[tuple[Video | VideoError, Result | VideoError]]:
        """Yield each video with the result of `function` on it, in order, working only a few ahead."""
        return self.each(lambda video: (video, self._apply(function, video)), videos)

    def readable(
        self,
        function: Callable[[Clip], Result],
        videos: Sequence[Any],
        title: str,
        notes: Notes,
        warning: str = "Left out",
    ) -> dict[Any, Result]:
        """The result for each video that can be read, with a progress bar and a warning for the others."""
        results = {}
        with notes.bar(title, len(videos)) as bar:
            for video, result in self.map(function, videos):
                if isinstance(result, VideoError):
                    notes(f"{warning} {result}")
                else:
                    results[video] = result
                bar.update()
        return results

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order. Unlike `map`, it opens no files."""
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._threads.submit(function, item))
                while pending and (len(pending) > 2 * len(self._readers) or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def _apply(self, function: Callable[[Clip], Result], video: Video | VideoError) -> Result | VideoError:
        if isinstance(video, VideoError):
            return video
        reader = self._idle.get()
        try:
            return function(video if isinstance(video, Frames) else reader.open(video))
        except VideoError as error:
            return error.with_traceback(None)
        except UnfitClipError as error:
            if isinstance(video, Frames):
                raise
            return VideoError(video, str(error))
        finally:
            self._idle.put(reader)


def worker_count() -> int:
    """The number of workers: OMP_NUM_THREADS, or else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)
