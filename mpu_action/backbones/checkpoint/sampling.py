"""Which frames MMAction2's samplers take in a test, as plain arithmetic."""

from typing import Any

import numpy as np

SAMPLERS = ("SampleFrames", "DenseSampleFrames")


def frame_numbers(sampler: dict[str, Any], frame_count: int) -> np.ndarray:
    """All clips end to end, for a pipeline step whose type is in SAMPLERS."""
    steps = np.arange(sampler["clip_len"]) * sampler.get("frame_interval", 1)
    if sampler["type"] == "DenseSampleFrames":
        starts = _dense_starts(sampler, frame_count)
    else:
        starts = _even_starts(sampler, frame_count, span=int(steps[-1]) + 1)
    clips = starts[:, None] + steps
    if sampler.get("out_of_bound_opt", "loop") == "loop":
        clips = clips % frame_count
    else:
        inside = clips < frame_count
        clips = np.where(inside, clips, (clips * inside).max(axis=1, keepdims=True))
    return clips.ravel().astype(int)


def _even_starts(sampler: dict[str, Any], frame_count: int, span: int) -> np.ndarray:
    count, twice = sampler.get("num_clips", 1), sampler.get("twice_sample", False)
    if sampler["clip_len"] == 1:
        length = frame_count / count
        edges = np.arange(count) * length
        return np.concatenate([edges + length / 2, edges]) if twice else edges + length / 2
    latest = max(frame_count - span, 0)
    if count == 1:
        return np.array([latest // 2])
    return np.round(np.arange(2 * count if twice else count) * (latest / (count - 1)))


def _dense_starts(sampler: dict[str, Any], frame_count: int) -> np.ndarray:
    span, count = sampler.get("sample_range", 64), sampler.get("num_clips", 1)
    windows = np.linspace(0, max(frame_count - span, 0), sampler.get("num_sample_positions", 10), dtype=int)
    return (windows[:, None] + np.arange(count) * (span // count)).ravel() % frame_count
