"""Backbones whose network is an ONNX session. They import neither torch nor MMAction2."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mpu_action.frames.inputs import ImageSettings, network_inputs
from mpu_action.frames.moments import MOMENTS_PER_CLIP, Clip
from mpu_action.recognizer.backbone import Arrays, Backbone
from mpu_action.recognizer.checkpoint_backbone import with_motion
from mpu_action.recognizer.decoder import IsolatedReader
from mpu_action.recognizer.early_stop import EarlyStop
from mpu_action.recognizer.image_backbone import ImageBackbone
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.workers import worker_count
from mpu_action.runtime.engines import Session
from mpu_action.runtime.views import ViewReader
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.probabilities import softmax


class OnnxImageBackbone(ImageBackbone):
    def __init__(self, model: Model, session: Session) -> None:
        super().__init__(model.backbone.settings, {})
        self._session = session

    def start(self) -> None: ...

    def _see(self, inputs: Arrays) -> Arrays:
        """The graph takes one clip's number of moments at a time. Its logits serve other programs."""
        count, parts = len(inputs["pictures"]), []
        for start in range(0, count, MOMENTS_PER_CLIP):
            rows = np.arange(start, start + MOMENTS_PER_CLIP).clip(max=count - 1)
            parts.append(self._session({name: values[rows] for name, values in inputs.items()}))
        return {name: np.concatenate([part[name] for part in parts])[:count] for name in ("moving", "scene")}


class OnnxCheckpointBackbone:
    """For I3D and TSM it runs one view at a time. A fine-tuned model of `fit` has a single view."""

    def __init__(
        self, model: Model, session: Session, view_frames: int | None, stop: EarlyStop | None
    ) -> None:
        self.settings = model.backbone.settings
        self.weights: Arrays = {}
        self._session, self._stop = session, stop or EarlyStop([], model.head, model.threshold)
        self._view_frames, self._threads = view_frames, ThreadPoolExecutor(worker_count())
        self._evidence = (settings := model.head.settings.get("evidence")) and Evidence(**settings)

    def start(self) -> None: ...

    def features(self, clip: Clip) -> Arrays:
        _, outputs = self._stop.first_decided(self.after_each_view(clip))
        return outputs if self.settings["whole"] else with_motion(outputs["steps"], clip)

    def after_each_view(self, clip: Clip) -> Iterator[Arrays]:
        """The mean outputs of the views so far."""
        sums: Arrays = {}
        seen = 0
        views, counts = zip(*graph_inputs(self.settings, self._view_frames, clip), strict=True)
        # Side by side, unless the later ones may not be needed.
        results = map(self._session, views) if self._stop.slacks else self._threads.map(self._session, views)
        for result, repeats in zip(results, counts, strict=True):
            seen += repeats
            for name, values in result.items():
                sums[name] = sums.get(name, 0) + repeats * values
            outputs = {name: values / seen for name, values in sums.items()}
            if self._evidence:
                outputs["probabilities"] = softmax(self._evidence.log_alpha(outputs["logits"][None]))[0]
            yield outputs


def graph_inputs(
    settings: dict[str, Any], view_frames: int | None, clip: Clip
) -> Iterator[tuple[Arrays, int]]:
    """For a backbone with these settings, each distinct view and how often it counts."""
    if view_frames:
        read = ViewReader(settings["pipeline"], view_frames).read
        views = clip.apply(read) if isinstance(clip, IsolatedReader) else read(clip)
        yield from (({"frames": view.pixels()}, view.repeats) for view in views)
    else:
        image = settings["image"] if settings["kind"] == "image" else settings["model"]["backbone"]["image"]
        yield network_inputs(clip, ImageSettings(**image)), 1


def onnx_backbone(
    model: Model, session: Session, view_frames: int | None, stop: EarlyStop | None = None
) -> Backbone:
    if isinstance(model.backbone, ImageBackbone):
        return OnnxImageBackbone(model, session)
    return OnnxCheckpointBackbone(model, session, view_frames, stop)
