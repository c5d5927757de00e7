"""Synthetic videos of any length, for the timeline's tests."""

from fractions import Fraction

import av
import numpy as np

from mpu_action.labels.synthetic import _DIRECTIONS, _texture


def sliding(direction, count, seed=0):
    """A texture that moves as in the synthetic classes, or for any other name stands still."""
    return moving([(direction, count)], seed)


def moving(parts, seed=0):
    """One texture that takes each (direction, frame count) in turn, with no cut between them."""
    texture = (128 + 50 * _texture(np.random.default_rng(seed))).clip(0, 255).astype(np.uint8)
    steps = np.concatenate([[_DIRECTIONS.get(direction, (0, 0))] * count for direction, count in parts])
    offsets = np.floor(1.5 * steps.cumsum(axis=0)).astype(int)
    return np.stack([np.roll(texture, offset, axis=(0, 1)) for offset in offsets])


def encode_at(path, pictures, times_s=None, codec="libx264", options=None):
    """At 25 frames a second, or at these times."""
    unit = Fraction(1, 25 if times_s is None else 1000)
    quality = {"crf": "12", "preset": "veryfast"} if codec == "libx264" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=quality | (options or {}))
        stream.height, stream.width = pictures[0].shape[:2]
        stream.codec_context.time_base, stream.codec_context.thread_count = unit, 1
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = number if times_s is None else round(times_s[number] / unit), unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
