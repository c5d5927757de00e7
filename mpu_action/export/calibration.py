"""Running an export beside the float32 graph on the user's clips, to calibrate it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.engines import open_session
from mpu_action.errors import InputError
from mpu_action.model.early_stop import FEWEST_CLIPS, EarlyStop
from mpu_action.model.export_folder import Export
from mpu_action.model.model import Model
from mpu_action.progress import Notes
from mpu_action.scoring.answers import Answers
from mpu_action.video.clips import Clip
from mpu_action.video.sources import Video, each_video
from mpu_action.video.workers import Workers, worker_count

_MOST_CHANGED = 0.02
ENOUGH_CLIPS = round(1 / _MOST_CHANGED)
_RANGE_CLIPS = 24
_NEAREST_SHARE = 0.2
_FEWEST_NEAREST = 5
Result = TypeVar("Result")


class Calibration:
    def __init__(
        self, model: Model, engine: str, clips: Sequence[Path], workers: Workers, notes: Notes
    ) -> None:
        self.model, self.engine, self.workers, self.notes = model, engine, workers, notes
        self.videos: list[Any] = list(dict.fromkeys(each_video(clips, workers.fps, notes)))
        self._each("check", lambda clip: None, self.videos)

    def sample_inputs(self) -> list[Arrays]:
        """The graph's inputs for a few clips, spread evenly over the list of videos."""
        places = np.linspace(0, len(self.videos) - 1, min(len(self.videos), _RANGE_CLIPS)).round().astype(int)
        videos = [self.videos[place] for place in places]
        return list(self._each("read", self.model.backbone.network_inputs, videos).values())

    def calibrated(self, precision: str, graphs: dict[str, bytes], early_stop: bool) -> Export:
        exact = quick = self._outputs("float32", graphs["float32"], early_stop and precision == "float32")
        if precision != "float32":
            quick = self._outputs(precision, graphs.get(precision, graphs["float32"]), early_stop)
        clips = list(quick.values())
        before = _answers(self.model, [exact[video][-1] for video in quick])
        chosen = [outputs[-1] for outputs in clips]
        after = _answers(self.model, chosen)
        shift = threshold_shift(before.uncertainty, after.uncertainty, self.model.threshold)
        shifted = replace(self.model, threshold=self.model.threshold + shift)
        slacks: list[list[float]] = []
        check: dict[str, Any] = {}
        if early_stop:
            stop = EarlyStop.calibrated(clips, shifted)
            if not (slacks := stop.slacks):
                raise InputError(
                    f"stopping early takes {FEWEST_CLIPS} clips that have several different views, and these "
                    "are too short, or the model takes one view"
                )
            stops = [stop.first_decided(outputs) for outputs in clips]
            chosen = [outputs for _, outputs in stops]
            check["views_run"] = sum(views for views, _ in stops) / sum(map(len, clips))
        check |= changes(before, _answers(shifted, chosen), len(self.model.class_names))
        self._warn(check)
        return Export(precision, shift, slacks, check)

    def _outputs(self, precision: str, graph: bytes, after_each_view: bool) -> dict[Video, list[Arrays]]:
        session = open_session(self.engine, graph, precision, worker_count())
        backbone = self.model.backbone.with_session(session)

        def run(clip: Clip) -> list[Arrays]:
            return list(backbone.embed_by_view(clip)) if after_each_view else [backbone.embed(clip)]

        return self._each(precision, run, self.videos)

    def _each(
        self, title: str, function: Callable[[Clip], Result], videos: list[Video]
    ) -> dict[Video, Result]:
        """The function's result for each video. A file that turns out to be damaged is dropped for good."""
        results = self.workers.readable(
            function, videos, title, self.notes, square_pixels=self.model.backbone.square_pixels
        )
        self.videos = [video for video in self.videos if video in results or video not in videos]
        if len(self.videos) < FEWEST_CLIPS or not results:
            raise InputError(
                f"calibrating takes at least {FEWEST_CLIPS} readable videos after --clips, and there are "
                f"{len(self.videos)}. {ENOUGH_CLIPS} or more that are like those you will predict work best"
            )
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


def threshold_shift(before: np.ndarray, after: np.ndarray, threshold: float) -> float:
    """How far the quantiles nearest to the threshold have moved, so that the same share of clips is kept.

    It needs no labels, and the clips may be any mix of known and unknown ones.
    """
    before, after = np.sort(before), np.sort(after)
    count = max(_FEWEST_NEAREST, round(_NEAREST_SHARE * len(before)))
    nearest = np.argsort(np.abs(before - threshold))[:count]
    return float(np.median((after - before)[nearest]))


def _answers(model: Model, clips: list[Arrays]) -> Answers:
    answers = model.answers(clips)
    if not np.isfinite(answers.uncertainty).all():
        raise InputError("the export's scores are not finite; choose another precision")
    return answers


def changes(before: Answers, after: Answers, unknown: int) -> dict[str, Any]:
    return {
        "clips": len(before.predictions),
        "rejected_before": int(np.sum(before.decisions == unknown)),
        "rejected_after": int(np.sum(after.decisions == unknown)),
        "decisions_changed": int(np.sum(before.decisions != after.decisions)),
        "closest_changed": int(np.sum(before.predictions != after.predictions)),
    }
