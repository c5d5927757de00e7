"""The Python interface."""

import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from mpu_action.backbones.presets import DEFAULT_PRESET
from mpu_action.files import as_path
from mpu_action.fit.cache import default_cache
from mpu_action.formats import REPORT
from mpu_action.labels.examples import gather, unlabelled_examples, with_named_groups
from mpu_action.model.folder import write_model
from mpu_action.model.loading import open_model
from mpu_action.model.model import Model, Prediction
from mpu_action.progress import Notes
from mpu_action.scoring.scores import Scores
from mpu_action.timeline.segments import Segment
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import as_video, each_video
from mpu_action.video.workers import Workers

PathLike = str | os.PathLike[str]
_DEFAULT_FPS = 25.0


class Recognizer:
    """Names the actions that it has learnt, and answers None to the rest. Get one from `fit` or `load`.

    A video is a path, or RGB frames as a uint8 array (frames, height, width, 3) that play at `fps`.
    """

    def __init__(self, model: Model, held_out: Scores | None = None) -> None:
        self._model = model
        self._held_out = held_out
        self._workers = Workers()  # they start with the first file, and stay for the next call
        weakref.finalize(self, self._workers.close)

    @classmethod
    def fit(
        cls,
        videos: Any,
        labels: Sequence[Any] | None = None,
        *,
        groups: Sequence[Any] | None = None,
        group_pattern: str | None = None,
        preset: str | None = None,
        backbone: PathLike | None = None,
        scorer: str = "fusion",
        keep: float = 0.95,
        unknown: Any = None,
        cache: PathLike | None = None,
        fps: float = _DEFAULT_FPS,
        quiet: bool = False,
    ) -> "Recognizer":
        """Learn from labelled videos. Those that cannot be used are left out, with a warning on stderr.

        Args:
            videos: a folder with a sub-folder for each action, a CSV file, or a list of those. With `labels`,
                a list of videos.
            groups: with `labels`, each video's recording.
            group_pattern: a regular expression that finds the recording in a file's name.
            preset: "best", the default, or the quicker "quality" or "fast".
            backbone: in place of a preset, a Hugging Face video model, a timm model, or a checkpoint.
            scorer: "fusion" of MPU and a feature distance, "mpu" alone, or another of docs/scorers.md.
            keep: the share of new clips of known actions to accept.
            unknown: videos or folders of other actions. They change the estimate, and never the model.
            cache: where to keep the clips' features; by default ~/.cache/mpu-action.
            quiet: show no progress or warnings. `estimate["warnings"]` still has them.
        """
        from mpu_action.fit.fitting import fit_model
        from mpu_action.fit.options import FitOptions

        options = FitOptions(
            preset=preset or (DEFAULT_PRESET if backbone is None else None),
            backbone=None if backbone is None else os.fspath(backbone),
            scorer=scorer,
            keep=float(keep),
            cache=default_cache() if cache is None else as_path(cache),
        )
        notes = Notes(quiet)
        examples = with_named_groups(gather(videos, labels, groups, fps, notes), group_pattern, notes)
        others = [] if unknown is None else unlabelled_examples(unknown, fps)
        return cls(*fit_model(examples, others, options, notes))

    @classmethod
    def load(cls, folder: PathLike, *, runtime: str = "auto") -> "Recognizer":
        """Open a model. "auto" takes the first `runtime` that works of "openvino", "onnxruntime", "torch"."""
        return cls(open_model(as_path(folder), runtime))

    def save(self, folder: PathLike) -> None:
        """Write the model and, after `fit`, its report. An earlier model there moves to a sub-folder."""
        path = as_path(folder)
        write_model(path, self._model)
        if self._held_out is not None:
            from mpu_action.fit.estimate import write_report

            write_report(path / REPORT, self._held_out, self.estimate["warnings"])

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._model.class_names

    @property
    def threshold(self) -> float:
        return self._model.threshold

    @property
    def estimate(self) -> dict[str, Any]:
        """The figures that `fit` prints. Empty for a model from `mpu-action test`."""
        return self._model.training.get("estimate", {})

    def predict(self, videos: Any, *, fps: float = _DEFAULT_FPS) -> list[Prediction]:
        """Answer for a video, a folder or an iterable of them. An unreadable file raises `VideoError`."""
        predictions = []
        for result in self.predict_each(videos, fps=fps):
            if isinstance(result, VideoError):
                raise result
            predictions.append(result)
        return predictions

    def predict_each(self, videos: Any, *, fps: float = _DEFAULT_FPS) -> Iterator[Prediction | VideoError]:
        """As `predict`, but it yields each answer when it is ready, and for an unreadable file the error."""
        return (result for result, _ in self._model.predict_videos(each_video(videos, fps), self._workers))

    def timeline(self, video: Any, *, fps: float = _DEFAULT_FPS, quiet: bool = False) -> Iterator[Segment]:
        """The segments of one video of any length, as they are found. Together they cover all of it.

        A damaged file yields the segments up to the damage and then raises `VideoError`. With `quiet`,
        no progress or warning goes to stderr.
        """
        from mpu_action.timeline.streaming import timeline

        yield from timeline(self._model, self._workers, as_video(video, fps), quiet)
