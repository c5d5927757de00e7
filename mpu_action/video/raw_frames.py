"""A folder of numbered pictures as one video, like the raw frames that MMAction2 extracts."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageOps

from mpu_action.folders import visible_entries
from mpu_action.video.container import check_size
from mpu_action.video.errors import VideoError

_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})(\D*\.(?:jpe?g|png|bmp|webp|tiff?|p[gp]m))", re.IGNORECASE)
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
_FLOW = re.compile(r"(flow[_-]?)?[xy][_-]?")  # MMAction2 puts optical flow beside the frames
_LEAST_SHARE = 0.9  # of the numbers from first to last. Photos have more gaps.


def numbered_pictures(entries: Iterable[Path]) -> list[Path]:
    """The frames among a folder's entries, in order, or none if they are not one evenly numbered series."""
    series = defaultdict(list)
    for entry in entries:
        if (name := _NUMBERED.fullmatch(entry.name)) and not _FLOW.fullmatch(name[1]):
            series[name[1], name[3].lower()].append((int(name[2]), entry))
    candidates = [sorted(each) for each in series.values() if len(each) > 1]
    if len(candidates) != 1:
        return []
    steps = np.diff([number for number, _ in candidates[0]])
    if len(steps) == 1 and steps[0] != 1:  # any two photos would be evenly numbered
        return []
    is_even = steps.min() > 0 and len(steps) + 1 >= _LEAST_SHARE * (steps.sum() / steps.min() + 1)
    return [entry for _, entry in candidates[0]] if is_even else []


def frame_files(folder: Path) -> list[Path]:
    try:
        files = numbered_pictures(visible_entries(folder))
    except OSError as error:
        raise VideoError(folder, f"the folder cannot be read ({error.strerror})") from None
    if not files:
        raise VideoError(
            folder, "this folder is no video: that takes one series of pictures, such as img_00001.jpg and on"
        )
    return files


class RawFrames:
    """Random access by number to a folder's pictures, as `PyAVFrames` gives to a file's frames."""

    rate_assumed = True
    pixel_aspect = 1.0

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self.fps = path, fps
        self._files = frame_files(path)
        self.times_s = np.arange(len(self)) / fps
        self.duration_s = len(self) / fps
        self.first = self.frame(0)

    def __len__(self) -> int:
        return len(self._files)

    def close(self) -> None:
        pass

    def frame(self, number: int) -> VideoFrame:
        file = self._files[number]
        try:
            if not file.is_file():  # a pipe would never answer
                raise VideoError(self.path, f"its frame {file.name} is not a file")
            with Image.open(file, formats=_FORMATS) as image:
                check_size(self.path, *image.size)
                upright = ImageOps.exif_transpose(image)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or "it is damaged or cut off"
            raise VideoError(self.path, f"its frame {file.name} cannot be read: {cause}") from None
        if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return VideoFrame.from_ndarray(np.asarray(upright.convert("RGB")), "rgb24")
