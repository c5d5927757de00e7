"""Running whole videos through a backbone."""

from collections.abc import Iterable, Iterator

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.base import Backbone
from mpu_action.video.clips import Clip
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import Video
from mpu_action.video.workers import Workers


def embed_videos(
    backbone: Backbone, videos: Iterable[Video | VideoError], workers: Workers
) -> Iterator[tuple[Video | VideoError, Arrays | VideoError]]:
    """Each video with what `embed` gives and its `duration_s`, or with the error that it met."""

    def with_duration(clip: Clip) -> Arrays:
        return {**backbone.embed(clip), "duration_s": np.array([clip.frame_count / clip.fps])}

    backbone.start()
    yield from workers.map(with_duration, videos)
