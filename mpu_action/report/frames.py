"""A few frames of a clip, or an image, for showing beside a mistake."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mpu_action.arrays import read_arrays
from mpu_action.errors import InputError
from mpu_action.report.canvas import Picture, embedded

_FRAMES = 3
_SHORT_SIDE = 120
_GAP = 4
_IMAGE_SIZE = (96, 96)
_LARGEST_STRIP = (720, 240)


def film_strip(root: str, clip_id: str) -> Picture | None:
    """Frames from the clip's start, middle and end, side by side. None if the video cannot be read."""
    from mpu_action.video.reader import VideoReader  # only runs that have videos load the decoder

    try:
        with VideoReader(Path(root) / clip_id) as video:
            numbers = ((np.arange(_FRAMES) + 0.5) * video.frame_count / _FRAMES).astype(int)
            frames = video.read(numbers, _SHORT_SIDE)
    except (InputError, OSError):
        return None
    spaced = np.pad(frames, ((0, 0), (0, 0), (0, _GAP), (0, 0)), constant_values=255)
    strip = Image.fromarray(np.hstack(list(spaced))[:, :-_GAP])
    strip.thumbnail(_LARGEST_STRIP)
    return embedded(f"Frames of {clip_id}", strip, is_photo=True)


def thumbnail(root: str, image_id: str) -> Picture | None:
    """A thumbnail of a file in the folder `root` or a row of the archive `root`, or None if unreadable."""
    source = Path(root)
    try:
        if source.is_dir():
            with Image.open(source / image_id) as opened:
                image = ImageOps.exif_transpose(opened).convert("RGB")
        else:
            image = Image.fromarray(_images(source, source.stat().st_mtime_ns)[int(image_id)])
    except (InputError, OSError, LookupError, TypeError, ValueError):
        return None
    return embedded(f"Image {image_id}", ImageOps.contain(image, _IMAGE_SIZE), is_photo=True)


@lru_cache(2)
def _images(archive: Path, stamp: int) -> np.ndarray:
    return read_arrays(archive, only=["images"])["images"]
