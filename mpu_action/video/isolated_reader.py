"""Decoding in a process of its own, so that a decoder that hangs or crashes costs one file."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.video.errors import UnfitClipError, VideoError
from mpu_action.video.reader import VideoReader
from mpu_action.video.stream import TimedFrame, open_stream

PATIENCE_S = 60.0
_PATIENCE_S_PER_BYTE = 1e-6  # counting the frames of some formats means decoding all of them
_FRAMES_PER_REPLY = 8
# Ctrl-C is the parent's to handle. A new session would also lose the parent's share of the CPU on Linux.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"start_new_session": True}
)
# Not `multiprocessing`, which would run the user's script again unless it guards its main code.
_PROGRAM = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {__name__} import serve; serve()"


class IsolatedReader:
    """A `Clip` or a `Stream` for one file after another. One thread uses it, but any may close it."""

    frame_count: int
    fps: float
    shape: tuple[int, int]
    stated_s: float | None
    origin_s: float

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def open(self, path: Path) -> "IsolatedReader":
        self._path, self._patience_s = path, PATIENCE_S
        with contextlib.suppress(OSError, ValueError):  # the reader says what is wrong
            self._patience_s += path.stat().st_size * _PATIENCE_S_PER_BYTE
        self.frame_count, self.fps = self._ask("open", VideoReader, path.absolute(), "frame_count", "fps")
        return self

    def read(self, indices: list[int], short_side: int | None = None) -> np.ndarray:
        return self.apply(methodcaller("read", indices, short_side))

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """Call `function` on the reader in the decoder's process, so that large frames stay off the pipe."""
        return self._ask("apply", function)

    def stream(self, path: Path) -> "IsolatedReader":
        self._path, self._patience_s = path, PATIENCE_S
        facts = self._ask("open", open_stream, path.absolute(), "shape", "stated_s", "origin_s")
        self.shape, self.stated_s, self.origin_s = facts
        return self

    def frames(self, short_side: int) -> Iterator[TimedFrame]:
        self._ask("start", short_side)
        while some := self._ask("advance"):
            yield from some

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(OSError), process:  # closes its pipes and waits
                pass

    def _ask(self, *request: Any) -> Any:
        if self._closed:
            raise VideoError(self._path, "reading was stopped")
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-I", "-c", _PROGRAM, json.dumps([str(each) for each in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            **_OWN_GROUP,
        )
        assert process.stdin and process.stdout
        gave_up = threading.Event()

        def give_up() -> None:
            gave_up.set()
            process.kill()

        timer = threading.Timer(self._patience_s, give_up)
        try:
            timer.start()  # in here, since a timer that Ctrl-C left running would hold up the exit
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            cause, answer = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._stop()
            hung = f"the decoder gave no answer in {self._patience_s:.0f} s"
            cause = hung if gave_up.is_set() else "the decoder crashed"
        finally:
            timer.cancel()
        if cause:
            raise VideoError(self._path, cause)
        return answer


class _Files:
    """The decoder process's side: a method for each request."""

    _file: Any = None
    _batches: Iterator[list[TimedFrame]]

    def open(self, kind: Callable[..., Any], path: Path, *attributes: str) -> tuple[Any, ...]:
        if self._file is not None:
            self._file.close()
        self._file = kind(path)
        return attrgetter(*attributes)(self._file)

    def apply(self, function: Callable[[Any], Any]) -> Any:
        return function(self._file)

    def start(self, short_side: int) -> None:
        self._batches = _in_batches(self._file.frames(short_side))

    def advance(self) -> list[TimedFrame]:
        return next(self._batches, [])


def _in_batches(frames: Iterator[TimedFrame]) -> Iterator[list[TimedFrame]]:
    """Group frames into lists. The frames before an error are yielded first, and then it is raised."""
    batch = []
    try:
        for frame in frames:
            batch.append(frame)
            if len(batch) == _FRAMES_PER_REPLY:
                yield batch
                batch = []
    except VideoError:
        if batch:
            yield batch
        raise
    yield batch


def serve() -> None:
    """Answer each request on stdin with (cause of failure, answer), until stdin ends."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the answers
    files = _Files()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            action, *arguments = pickle.load(sys.stdin.buffer)
            reply: tuple[str | None, Any]
            try:
                reply = None, getattr(files, action)(*arguments)
            except VideoError as error:
                reply = error.cause, None
            except UnfitClipError as error:
                reply = str(error), None
            except Exception as error:
                reply = f"the decoder failed ({type(error).__name__}: {error})", None
            pickle.dump(reply, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
