"""The motion backbone. Overlapping windows share their moments, so each goes through the network once."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.base import Backbone, Graph, Settings, ViewChooser, register_backbone
from mpu_action.backbones.engines import Session
from mpu_action.backbones.motion.descriptor import descriptor, descriptor_parts
from mpu_action.backbones.motion.inputs import MotionSettings, network_inputs
from mpu_action.backbones.motion.moments import MOMENTS_PER_CLIP
from mpu_action.backbones.motion.picking import Triple, as_clip, pick_moments
from mpu_action.backbones.parts import Part, distance_term
from mpu_action.backbones.windows import Place, Shots
from mpu_action.errors import require_opencv
from mpu_action.video.clips import Clip, safe_short_side
from mpu_action.video.workers import Workers


class DescriptorBackbone(Backbone[Settings]):
    """A backbone whose vector is the motion descriptor."""

    scene_part = "scene"

    def parts(self, width: int) -> tuple[Part, ...]:
        return descriptor_parts(width)

    def distance_terms(self, columns: Mapping[str, slice]) -> list[dict[str, Any]]:
        # Flow varies too much between known clips to mark an unknown one, so this is on appearance alone.
        return [distance_term(columns["look"].start, columns["change"].stop)]


@register_backbone
class MotionBackbone(DescriptorBackbone[MotionSettings]):
    """Describes 8 moments of a clip by a timm image network and their optical flow."""

    kind, settings_type = "motion", MotionSettings

    def network_inputs(self, clip: Clip) -> Arrays:
        return network_inputs(clip, self.settings)

    def training_inputs(self, clip: Clip) -> Arrays:
        places = np.arange(MOMENTS_PER_CLIP) + np.random.random(MOMENTS_PER_CLIP)
        return network_inputs(clip, self.settings, (places * clip.frame_count / MOMENTS_PER_CLIP).astype(int))

    def build_network(self) -> Any:
        from mpu_action.backbones.motion.network import MovingPartsNetwork

        return MovingPartsNetwork(self.settings)

    def start(self, device: str | None = None) -> None:
        if self._session is None:
            from mpu_action.backbones.torch_session import TorchSession, ready_to_predict

            require_opencv()
            network = ready_to_predict(self.build_network(), self.weights, device)
            network.speed_up()
            self._session = TorchSession(network, "pool_in_batches")

    def embed(self, clip: Clip) -> Arrays:
        return {"features": descriptor(self.pooled(self.network_inputs(clip)))}

    @property
    def windows_at_once(self) -> int:
        return MOMENTS_PER_CLIP if self.settings.shares_moments else super().windows_at_once

    def timeline_short_side(self, height: int, width: int) -> int:
        if not self.settings.shares_moments:
            return super().timeline_short_side(height, width)
        return safe_short_side(height, width, self.settings.short_side)

    def embed_windows(
        self, shots: Shots, window_s: float, workers: Workers
    ) -> Iterator[tuple[Place, Arrays]]:
        if not self.settings.shares_moments:
            yield from super().embed_windows(shots, window_s, workers)
            return
        upcoming = _moments(shots, window_s)
        batches = iter(lambda: list(itertools.islice(upcoming, MOMENTS_PER_CLIP)), [])
        recent: deque[Arrays] = deque(maxlen=MOMENTS_PER_CLIP)
        for place, row in itertools.chain.from_iterable(workers.each(self._pooled_rows, batches)):
            recent.append(row)  # each moment completes one window
            if (number := place.number + 1 - MOMENTS_PER_CLIP) >= 0:
                pooled = {name: np.stack([each[name] for each in recent]) for name in row}
                yield Place(place.shot_start_s, number), {"features": descriptor(pooled)}

    def graph(self, scorer_reads: Sequence[str]) -> Graph:
        from mpu_action.backbones.motion.graph import AnyShapeNetwork

        free_sides = ("speed",) if self.settings.square else ("pictures", "speed")
        return Graph(AnyShapeNetwork(self.settings, self.weights), free_sides)

    def with_session(self, session: Session, choose_views: ViewChooser | None = None) -> Backbone:
        return super().with_session(partial(_padded, session))

    def pooled(self, inputs: Arrays) -> Arrays:
        """What `descriptor` takes, with a row for each moment."""
        assert self._session is not None
        return {**self._session(inputs), "motion": inputs["motion"]}

    def _pooled_rows(self, batch: list[tuple[Place, Triple]]) -> list[tuple[Place, Arrays]]:
        clip, rows = as_clip([triple for _, triple in batch])
        pooled = self.pooled(network_inputs(clip, self.settings, np.arange(clip.frame_count)))
        return [
            (place, {name: values[row] for name, values in pooled.items()})
            for (place, _), row in zip(batch, rows, strict=True)
        ]


def _padded(session: Session, inputs: Mapping[str, np.ndarray]) -> Arrays:
    """Run the exported graph, which takes exactly one clip's number of moments."""
    count = len(inputs["pictures"])
    rows = np.arange(MOMENTS_PER_CLIP).clip(max=count - 1)
    outputs = session({name: values[rows] for name, values in inputs.items()})
    return {name: outputs[name][:count] for name in ("moving", "scene")}


def _moments(shots: Shots, window_s: float) -> Iterator[tuple[Place, Triple]]:
    for shot in shots:
        first = next(shot)
        for number, triple in enumerate(pick_moments(itertools.chain([first], shot), window_s)):
            yield Place(first.start_s, number), triple
