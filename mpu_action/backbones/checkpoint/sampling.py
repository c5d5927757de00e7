"""Which frames MMAction2's samplers take in a test, as plain arithmetic."""

from typing import Any

import numpy as np

SAMPLERS = ("SampleFrames", "DenseSampleFrames", "UniformSample")


def frame_numbers(sampler: dict[str, Any], frame_count: int, fps: float | None = None) -> np.ndarray:
    """All clips end to end, for a pipeline step whose type is in SAMPLERS. `target_fps` needs `fps`."""
    if sampler["type"] == "UniformSample":
        return _uniform_numbers(sampler, frame_count)
    length, interval = sampler["clip_len"], sampler.get("frame_interval", 1)
    steps, span = np.arange(length) * interval, (length - 1) * interval + 1
    if target_fps := sampler.get("target_fps"):
        span = max(1, length * interval * (fps / target_fps if fps else 1))
        steps = np.linspace(0, span - 1, length).astype(int)
    if sampler["type"] == "DenseSampleFrames":
        starts = _dense_starts(sampler, frame_count)
    else:
        starts = _even_starts(sampler, frame_count, span)
    clips = starts[:, None] + steps
    if sampler.get("out_of_bound_opt", "loop") == "loop":
        clips = clips % frame_count
    else:
        inside = clips < frame_count
        clips = np.where(inside, clips, (clips * inside).max(axis=1, keepdims=True))
    return clips.ravel().astype(int)


def _even_starts(sampler: dict[str, Any], frame_count: int, span: float) -> np.ndarray:
    count, twice = sampler.get("num_clips", 1), sampler.get("twice_sample", False)
    if sampler["clip_len"] == 1:
        length = frame_count / count
        edges = np.arange(count) * length
        return np.concatenate([edges + length / 2, edges]) if twice else edges + length / 2
    latest = max(frame_count - span, 0)
    if count == 1:
        return np.array([latest // 2])
    gap = np.floor(latest / (count - 1)) if sampler.get("target_fps") else latest / (count - 1)
    return np.round(np.arange(2 * count if twice else count) * gap)


def _dense_starts(sampler: dict[str, Any], frame_count: int) -> np.ndarray:
    span, count = sampler.get("sample_range", 64), sampler.get("num_clips", 1)
    windows = np.linspace(0, max(frame_count - span, 0), sampler.get("num_sample_positions", 10), dtype=int)
    return (windows[:, None] + np.arange(count) * (span // count)).ravel() % frame_count


def _uniform_numbers(sampler: dict[str, Any], frame_count: int) -> np.ndarray:
    segment, count = (frame_count - 1) / sampler["clip_len"], sampler.get("num_clips", 1)
    offsets = (segment / (count + 1) * np.arange(1, count + 1)).astype(int)
    return (offsets[:, None] + np.round(segment * np.arange(sampler["clip_len"])).astype(int)).ravel()
