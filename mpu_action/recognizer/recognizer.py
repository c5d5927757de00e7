"""The Python interface."""

import math
import os
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.recognizer.backbone import choose_backbone
from mpu_action.recognizer.cache import default_cache
from mpu_action.recognizer.examples import Example, example_of, gather, with_named_groups
from mpu_action.recognizer.exported import open_model
from mpu_action.recognizer.heads import FIT_SCORERS
from mpu_action.recognizer.model_folder import MANIFEST, REPORT, Model, write_model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.segments import Segment
from mpu_action.recognizer.videos import as_video, each_video
from mpu_action.recognizer.workers import Workers
from mpu_action.video.errors import VideoError

if TYPE_CHECKING:
    from mpu_action.recognizer.estimate import HeldOut

PathLike = str | os.PathLike[str]
_DEFAULT_FPS = 25.0
_DEFAULT_CLIP_S = 3.0  # about what most action data sets and video networks take


@dataclass(frozen=True)
class Prediction:
    path: str | None  # None for an array of frames
    label: str | None  # None for unknown
    closest: str  # the best known action, however unlikely
    uncertainty: float
    threshold: float  # the answer is unknown if the uncertainty is above it


class Recognizer:
    """Names the actions that it has learnt, and answers None to the rest. Get one from `fit` or `load`.

    A video is a path, or RGB frames as a uint8 array (frames, height, width, 3) that play at `fps`.
    """

    def __init__(self, model: Model, held_out: "HeldOut | None" = None) -> None:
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
            preset: "quality", the default, or "fast".
            backbone: in place of a preset, a timm model or a checkpoint from `mpu-action train`.
            scorer: "fusion" of MPU and a feature distance, or plain "mpu".
            keep: the share of new clips of known actions to accept.
            unknown: videos or folders of other actions. They change the estimate, and never the model.
            cache: where to keep the clips' features; by default ~/.cache/mpu-action.
            quiet: show no progress or warnings. `estimate["warnings"]` still has them.
        """
        from mpu_action.recognizer.fitting import fit_model

        if not 0 < keep < 1:
            raise InputError(f"the share to keep is {keep:g}; it must lie between 0 and 1, such as 0.95")
        if scorer not in FIT_SCORERS:
            raise InputError(f"the scorer is {scorer!r}; choose from {', '.join(FIT_SCORERS)}")
        notes = Notes(quiet)
        examples = with_named_groups(gather(videos, labels, groups, fps, notes), group_pattern, notes)
        others = [] if unknown is None else _unknown_examples(unknown, fps)
        network = choose_backbone(preset, None if backbone is None else os.fspath(backbone))
        cache_root = default_cache() if cache is None else as_path(cache)
        return cls(*fit_model(examples, others, network, scorer, float(keep), cache_root, notes))

    @classmethod
    def load(cls, folder: PathLike, *, runtime: str = "auto") -> "Recognizer":
        """`runtime` is "openvino", "onnxruntime" or "torch". "auto" takes the first of those that works."""
        return cls(open_model(as_path(folder), runtime))

    def save(self, folder: PathLike) -> None:
        """Write the model and, after `fit`, its report. An earlier model there moves to a sub-folder."""
        path = as_path(folder)
        write_model(path, self._model)
        if self._held_out is not None:
            self._held_out.write_report(path / REPORT)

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
        """For a video, a folder or an iterable of them. An unreadable file raises `VideoError`."""
        predictions = []
        for result in self.predict_each(videos, fps=fps):
            if isinstance(result, VideoError):
                raise result
            predictions.append(result)
        return predictions

    def predict_each(self, videos: Any, *, fps: float = _DEFAULT_FPS) -> Iterator[Prediction | VideoError]:
        """As `predict`, but it yields each answer when it is ready, and for an unreadable file the error."""
        return (result for result, _ in self._with_durations(videos, fps))

    def timeline(self, video: Any, *, fps: float = _DEFAULT_FPS, quiet: bool = False) -> Iterator[Segment]:
        """The segments of one video of any length, as they are found. Together they cover all of it.

        A damaged file yields the segments up to the damage and then raises `VideoError`. With `quiet`,
        no progress or warning goes to stderr.
        """
        from mpu_action.recognizer.timeline import timeline

        source = as_video(video, fps)
        if self._model.training.get("clip_s") is None:
            Notes(quiet)(
                f"The model does not say how long its clips were, so windows last {self._clip_s:g} s."
            )
        yield from timeline(self._model, self._workers, source, self._clip_s, quiet)

    @property
    def _clip_s(self) -> float:
        stored = self._model.training.get("clip_s")
        if stored is not None and not (isinstance(stored, int | float) and 0 < stored < math.inf):
            raise InputError(f"the model's {MANIFEST} is damaged: clip_s is {stored!r}, not a length of time")
        return stored or _DEFAULT_CLIP_S

    def _with_durations(
        self, videos: Any, fps: float = _DEFAULT_FPS
    ) -> Iterator[tuple[Prediction | VideoError, float]]:
        model = self._model
        for video, features in self._workers.features(model.backbone, each_video(videos, fps)):
            if isinstance(features, VideoError):
                yield features, 0.0
                continue
            number, uncertainty = model.head.judge(features)
            closest = model.class_names[number]
            label = closest if uncertainty <= model.threshold else None
            path = str(video) if isinstance(video, Path) else None
            yield (
                Prediction(path, label, closest, uncertainty, model.threshold),
                features["duration_s"].item(),
            )


def _unknown_examples(videos: Any, fps: float) -> list[Example]:
    examples = []
    for number, video in enumerate(each_video(videos, fps)):
        if isinstance(video, VideoError):
            raise video
        if isinstance(video, Path) and not os.path.lexists(video):
            raise VideoError(video, "no such file or folder")
        examples.append(
            example_of(video, number, video.parent.name if isinstance(video, Path) else "unknown")
        )
    return examples
