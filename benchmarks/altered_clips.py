"""Copies of real clips as another light or camera would give them, and clips that show no action."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from mpu_action.files import atomic_path
from mpu_action.video.reader import VideoReader

Change = Callable[[np.ndarray], np.ndarray]  # of frames (T, H, W, 3)


def _noise(frames: np.ndarray, level: float) -> np.ndarray:
    return level * np.random.default_rng(int(frames[0].sum())).standard_normal(frames.shape, np.float32)


def _portrait(frames: np.ndarray) -> np.ndarray:
    width = frames.shape[1] * 9 // 32 * 2
    return frames[:, :, (frames.shape[2] - width) // 2 :][:, :, :width]


def _narrowed(frames: np.ndarray) -> np.ndarray:
    return np.stack([cv2.resize(each, (each.shape[1] * 3 // 8 * 2, each.shape[0])) for each in frames])


def _panned(frames: np.ndarray) -> np.ndarray:
    count, still = len(frames), frames[len(frames) // 2]
    return np.stack([still[:, step : step - count // 2 * 2 - 2] for step in range(count)])


CAMERAS: dict[str, Change] = {
    "dark": lambda frames: 90 * (frames / np.float32(255)) ** 1.5 + _noise(frames, 1.5),
    "tinted": lambda frames: frames * np.array([1.15, 0.95, 0.7], np.float32),
    "grey": lambda frames: (frames @ np.array([0.299, 0.587, 0.114], np.float32))[..., None].repeat(3, 3),
    "letterboxed": lambda frames: np.pad(frames, ((0, 0), (40, 40), (0, 0), (0, 0))),
    "portrait": _portrait,
    "non-square pixels": _narrowed,
}
NONSENSE: dict[str, Change] = {
    "noise": lambda frames: 128 + _noise(frames, 60),
    "black": np.zeros_like,
    "frozen still": lambda frames: frames[[len(frames) // 2] * len(frames)],
    "panned still": _panned,
}
_CHANGES = {**CAMERAS, **NONSENSE, "reversed": lambda frames: frames[::-1]}


def altered(path: Path, change: str, work: Path) -> Path:
    """The changed copy of a clip, in H.264. It is made once."""
    copy = work / "altered" / change / f"{path.stem}.mp4"
    if copy.is_file():
        return copy
    with VideoReader(path) as reader:
        frames, fps = _CHANGES[change](reader.read(range(reader.frame_count))), reader.fps
    with atomic_path(copy) as scratch, av.open(str(scratch), "w") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "14"})
        stream.height, stream.width = frames.shape[1:3]
        if change == "non-square pixels":
            stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for picture in np.ascontiguousarray(frames.clip(0, 255), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return copy
