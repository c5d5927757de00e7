"""The features of many clips, through the cache that `fit` and `discover` share."""

from collections.abc import Iterator

import numpy as np

from mpu_action.errors import InputError
from mpu_action.recognizer.backbone import Arrays, Backbone
from mpu_action.recognizer.cache import FeatureCache
from mpu_action.recognizer.examples import Example
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.workers import Workers
from mpu_action.video.errors import VideoError


def with_features(
    examples: list[Example], backbone: Backbone, cache: FeatureCache, workers: Workers, notes: Notes
) -> Iterator[tuple[Example, Arrays]]:
    """One example of each digest, the cached ones first. The network starts only if any are left.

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
    results = workers.features(backbone, [example.video for example in new])
    with notes.bar("features", len(unique), done=len(unique) - len(new)) as bar:
        for example, (_, result) in zip(new, results, strict=True):
            if isinstance(result, VideoError):
                notes(f"Left out {result}")
            elif not all(np.isfinite(values).all() for values in result.values()):
                raise InputError(
                    f"{backbone.settings['name']}: its features of {example.name} are not finite"
                )
            else:
                cache.put(example.digest, result)
                yield example, result
            bar.update()
