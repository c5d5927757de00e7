"""Synthetic clips whose classes differ only in motion, and a lossless video writer."""

import os
from pathlib import Path

import av
import numpy as np

from mpu_action.files import atomic_path
from mpu_action.labels.prepared import UNKNOWN, ClipList, PreparedDataset, load_prepared, write_prepared

_DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}  # rows, columns
_UNKNOWN_MOTIONS = ("still", "shaking", "morphing")
_SIDE = 64
_FRAMES = 16
_BLOB_RADIUS = 3.0  # pixels; a step between two sampled frames must not jump over a whole blob


def write_video(path: str | os.PathLike[str], frames: np.ndarray, fps: int = 25) -> None:
    """Write uint8 RGB frames (T, H, W, 3) without loss, to an .avi, .mkv, .mov or .mp4 file."""
    path = Path(path)
    with atomic_path(path) as scratch, av.open(str(scratch.absolute()), "w") as container:
        if path.suffix.lower() == ".avi":  # the quickest to decode
            stream = container.add_stream("utvideo", rate=fps)
            stream.pix_fmt = "gbrp"
        else:
            stream = container.add_stream("libx264rgb", rate=fps, options={"qp": "0", "preset": "ultrafast"})
            stream.pix_fmt = "rgb24"
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = frames.shape[1:3]
        stream.codec_context.thread_count = 1
        reformatter = av.video.reformatter.VideoReformatter()
        for picture in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            container.mux(stream.encode(reformatter.reformat(frame, format=stream.pix_fmt, threads=1)))
        container.mux(stream.encode())


def write_synthetic_dataset(
    folder: str | os.PathLike[str], seed: int = 0, *, train: int = 24, calibration: int = 12, test: int = 12
) -> PreparedDataset:
    """Write a prepared folder with its videos, each 16 frames of 64×64, and return it.

    A random texture that wraps around the edges slides left, right, up or down (known), or is still,
    shaking or morphing (unknown). Any one frame has the same distribution in every class. Flipping a clip
    changes its class, so train without flips.

    Args:
        train, calibration, test: clips for each class. With calibration=0 there is no calibration list.
    """
    folder = Path(folder)
    root = folder / "videos"
    lists = {}
    counts = {"train": train, "calibration": calibration, "known": test, "unknown": test}
    for role_number, (role, count) in enumerate(counts.items()):
        entries = []
        for label, motion in enumerate(_UNKNOWN_MOTIONS if role == "unknown" else _DIRECTIONS):
            for number in range(count):
                path = f"{motion}/{role}_{number:03}.avi"
                rng = np.random.default_rng([seed, role_number, label, number])
                write_video(root / path, _clip(motion, rng))
                entries.append((path, label))
        if entries:
            lists[role] = ClipList.new(folder, role, root, entries)
    write_prepared(folder, PreparedDataset(list(_DIRECTIONS), {UNKNOWN: list(_UNKNOWN_MOTIONS)}, lists))
    return load_prepared(folder)


def _clip(motion: str, rng: np.random.Generator) -> np.ndarray:
    texture = _texture(rng)
    steps = np.arange(_FRAMES)
    if motion == "morphing":
        # cos² + sin² = 1, so each blend of two Gaussian textures is again such a texture.
        angles = (steps * rng.uniform(0.2, 0.4)).reshape(-1, 1, 1, 1)
        frames = np.cos(angles) * texture + np.sin(angles) * _texture(rng)
    else:
        if motion == "shaking":
            offsets = rng.integers(-3, 4, size=(_FRAMES, 2))
        else:
            offsets = np.outer(steps * rng.uniform(1, 2), _DIRECTIONS.get(motion, (0, 0))).round().astype(int)
        frames = np.stack([np.roll(texture, offset, axis=(0, 1)) for offset in offsets])
    return (128 + 50 * frames).clip(0, 255).astype(np.uint8)


def _texture(rng: np.random.Generator) -> np.ndarray:
    """Blurred colour noise (H, W, 3) of unit variance, with no seam where it wraps around."""
    frequencies = np.fft.fftfreq(_SIDE)
    blur = np.exp(-2 * (np.pi * _BLOB_RADIUS * frequencies) ** 2)
    blur = np.outer(blur, blur)
    spectrum = np.fft.fft2(rng.standard_normal((3, _SIDE, _SIDE))) * blur / np.sqrt(np.mean(blur**2))
    return np.fft.ifft2(spectrum).real.transpose(1, 2, 0)
