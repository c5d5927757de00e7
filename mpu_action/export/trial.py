"""Running an export beside the float32 graph on the user's clips, to calibrate it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mpu_action.errors import InputError
from mpu_action.export.recalibration import Answers, changes, threshold_shift
from mpu_action.frames.moments import Clip
from mpu_action.recognizer.backbone import Arrays
from mpu_action.recognizer.early_stop import FEWEST_CLIPS, EarlyStop
from mpu_action.recognizer.export_folder import Export
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.onnx_backbones import graph_inputs, onnx_backbone
from mpu_action.recognizer.videos import Video
from mpu_action.recognizer.workers import Workers, worker_count
from mpu_action.runtime.engines import open_session
from mpu_action.video.errors import VideoError

_MOST_CHANGED = 0.02
ENOUGH_CLIPS = round(1 / _MOST_CHANGED)
_RANGE_CLIPS = 24
Result = TypeVar("Result")


def require_enough(clips: int) -> None:
    if clips < FEWEST_CLIPS:
        raise InputError(
            f"calibrating takes at least {FEWEST_CLIPS} readable videos after --clips, and there are "
            f"{clips}. {ENOUGH_CLIPS} or more that are like those you will predict work best"
        )


@dataclass
class Trial:
    model: Model
    engine: str
    view_frames: int | None
    videos: list[Video]
    workers: Workers
    notes: Notes

    def sample_inputs(self) -> list[Arrays]:
        """The first view of clips from all over the list."""
        places = np.linspace(0, len(self.videos) - 1, min(len(self.videos), _RANGE_CLIPS)).round().astype(int)

        def first_view(clip: Clip) -> Arrays:
            return next(graph_inputs(self.model.backbone.settings, self.view_frames, clip))[0]

        return list(self._each("read", first_view, [self.videos[place] for place in places]).values())

    def calibrated(self, precision: str, graphs: dict[str, bytes], early_stop: bool) -> Export:
        exact = quick = self._outputs("float32", graphs["float32"], early_stop and precision == "float32")
        if precision != "float32":
            quick = self._outputs(precision, graphs.get(precision, graphs["float32"]), early_stop)
        clips = list(quick.values())
        before = Answers.of(self.model.head, [exact[video][-1] for video in quick])
        after = Answers.of(self.model.head, [outputs[-1] for outputs in clips])
        shift = threshold_shift(before.uncertainty, after.uncertainty, self.model.threshold)
        slacks: list[list[float]] = []
        check: dict[str, Any] = {}
        if early_stop:
            stop = EarlyStop.calibrated(clips, self.model.head, self.model.threshold + shift)
            if not (slacks := stop.slacks):
                raise InputError(
                    f"stopping early takes {FEWEST_CLIPS} clips that have several different views, and these "
                    "are too short, or the model takes one view"
                )
            stops = [stop.first_decided(outputs) for outputs in clips]
            after = Answers.of(self.model.head, [outputs for _, outputs in stops])
            check["views_run"] = sum(views for views, _ in stops) / sum(map(len, clips))
        check |= changes(before, after, self.model.threshold, shift)
        self._warn(check)
        return Export(precision, shift, self.view_frames, slacks, check)

    def _outputs(self, precision: str, graph: bytes, after_each_view: bool) -> dict[Video, list[Arrays]]:
        session = open_session(self.engine, graph, precision, worker_count())
        backbone: Any = onnx_backbone(self.model, session, self.view_frames)

        def run(clip: Clip) -> list[Arrays]:
            return list(backbone.after_each_view(clip)) if after_each_view else [backbone.features(clip)]

        outputs = self._each(precision, run, self.videos)
        require_enough(len(outputs))
        return outputs

    def _each(
        self, title: str, function: Callable[[Clip], Result], videos: list[Video]
    ) -> dict[Video, Result]:
        """A file that turns out to be damaged is dropped for good."""
        results = {}
        with self.notes.bar(title, len(videos)) as bar:
            for video, (_, result) in zip(videos, self.workers.map(function, videos), strict=True):
                if isinstance(result, VideoError):
                    self.notes(f"Left out {result}")
                    self.videos = [each for each in self.videos if each != video]
                else:
                    results[video] = result
                bar.update()
        if not results:
            raise InputError("none of the videos after --clips can be decoded")
        return results

    def _warn(self, check: dict[str, Any]) -> None:
        clips, changed = check["clips"], check["decisions_changed"]
        if changed > _MOST_CHANGED * clips:
            self.notes(
                f"{changed / clips:.1%} of the decisions changed, which is over {_MOST_CHANGED:.0%}. "
                "`mpu-action export` with no flags keeps them all."
            )
        if clips < ENOUGH_CLIPS:
            self.notes(f"{clips} clips are too few to show a change in {_MOST_CHANGED:.0%} of the decisions.")
        if check["rejected_before"] in (0, clips):
            self.notes(
                "The model names all of these clips, or none. If they lie far from the threshold, as "
                "training clips do, new clips will change more often. Add new ones, known and unknown."
            )
