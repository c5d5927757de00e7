"""The features of many clips, through the cache that `fit` and `discover` share."""

from collections.abc import Iterator

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.base import Backbone
from mpu_action.backbones.cache import FeatureCache
from mpu_action.backbones.embedding import embed_videos
from mpu_action.errors import InputError
from mpu_action.labels.examples import Example
from mpu_action.notes import Notes
from mpu_action.video.errors import VideoError
from mpu_action.video.workers import Workers


def with_features(
    examples: list[Example], backbone: Backbone, cache: FeatureCache, workers: Workers, notes: Notes
) -> Iterator[tuple[Example, Arrays]]:
    """Each distinct clip with its features, the cached ones first. The network starts only if needed.

    Each is stored as soon as it is computed, so an interruption loses nothing.
    """
    unique, new = {example.digest: example for example in examples}, []
    for digest, example in unique.items():
        if (stored := cache.get(digest)) is None:
            new.append(example)
        else:
            yield example, stored
    if not new:
        return
    backbone.start()  # before the bar, whose estimate of the time left it would spoil
    results = embed_videos(backbone, [example.video for example in new], workers)
    with notes.bar("features", len(unique), done=len(unique) - len(new)) as bar:
        for example, (_, result) in zip(new, results, strict=True):
            if isinstance(result, VideoError):
                notes(f"Left out {result}")
            elif not all(np.isfinite(values).all() for values in result.values()):
                raise InputError(f"{backbone.name}: its features of {example.name} are not finite")
            else:
                cache.put(example.digest, result)
                yield example, result
            bar.update()
