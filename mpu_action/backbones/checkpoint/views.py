"""A test pipeline without MMAction2. It gives the same pixels, and handles each frame once for all views."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpu_action.backbones.checkpoint.sampling import SAMPLERS, frame_numbers
from mpu_action.errors import InputError
from mpu_action.video.clips import Clip
from mpu_action.video.errors import UnfitClipError

Step = dict[str, Any]

_CROPS = ("CenterCrop", "ThreeCrop", "TenCrop")
_NO_EFFECT_ON_PIXELS = ("OpenVideo", "FormatShape", "PackActionInputs")
# Settings that are followed only at these values.
_REQUIRED = {"test_mode": True, "temporal_jitter": False, "interpolation": "bilinear"}
_FRAMES_AT_ONCE = 8  # at their full size
_LONGEST = 4  # a ratio of sides; of a longer picture, which may be huge, only the crops are kept


@dataclass(frozen=True)
class View:
    frames: tuple[np.ndarray, ...]  # each (H, W, 3) uint8, shared with other views
    repeats: int  # a short or square video gives the same view several times

    def pixels(self) -> np.ndarray:
        return np.stack(self.frames)


class ViewReader:
    """Follows a sampler, `DecodeFrames`, any `Resize` steps and one crop, and refuses all else."""

    def __init__(self, pipeline: Sequence[Step], view_frames: int) -> None:
        steps = [step for step in pipeline if step["type"] not in _NO_EFFECT_ON_PIXELS]
        self.view_frames = view_frames
        self._crop = steps.pop() if steps and steps[-1]["type"] in _CROPS else None
        for place, step in enumerate(steps):
            if step["type"] not in (SAMPLERS, ("DecodeFrames",), ("Resize",))[min(place, 2)]:
                raise InputError(
                    f"its test pipeline has {step['type']}, and an export can follow only "
                    f"one of {', '.join(SAMPLERS)}, then DecodeFrames, Resize and one of {', '.join(_CROPS)}"
                )
            given = {"test_mode": False, **step} if place == 0 else step
            if wrong := [key for key, value in _REQUIRED.items() if given.get(key, value) != value]:
                raise InputError(f"an export needs {wrong[0]}={_REQUIRED[wrong[0]]} in {step['type']}")
        self._sampler, self._decoding, *self._resizes = steps

    @property
    def has_one_size(self) -> bool:
        """Whatever the video's shape."""
        return self._crop is not None or any(not step.get("keep_ratio", True) for step in self._resizes)

    @property
    def least_shape(self) -> tuple[int, int] | None:
        """The height and width that a video needs, where it is cropped without being scaled."""
        if self._crop is None or self._resizes or self._decoding.get("short_side"):
            return None
        return _crop_shape(self._crop)

    def read(self, clip: Clip) -> list[View]:
        """The distinct views, so ordered that the first few already cover the video."""
        numbers = frame_numbers(self._sampler, clip.frame_count, clip.fps)
        wanted = np.unique(numbers).tolist()
        crops: dict[int, dict[_Box, np.ndarray]] = {}
        boxes: Counter[_Box] = Counter()
        for start in range(0, len(wanted), _FRAMES_AT_ONCE):
            batch = wanted[start : start + _FRAMES_AT_ONCE]
            decoded = clip.read(batch, short_side=self._decoding.get("short_side"))
            for number, picture in zip(batch, map(self._resized, decoded), strict=True):
                boxes = boxes or Counter(_boxes(self._crop, *picture.shape[:2]))
                is_strip = max(picture.shape[:2]) > _LONGEST * min(picture.shape[:2])
                crops[number] = {
                    box: box.cut(picture).copy() if is_strip else box.cut(picture) for box in boxes
                }

        moments = Counter(map(tuple, numbers.reshape(-1, self.view_frames).tolist()))
        return [
            View(tuple(crops[number][box] for number in each), moments[each] * boxes[box])
            for box in boxes
            for each in _spread_out(list(moments))
        ]

    def _resized(self, picture: np.ndarray) -> np.ndarray:
        import cv2

        for step in self._resizes:
            picture = cv2.resize(picture, _new_size(step, *picture.shape[:2]), interpolation=cv2.INTER_LINEAR)
        return picture


@dataclass(frozen=True)
class _Box:
    top: int
    left: int
    height: int
    width: int
    mirrored: bool = False

    def cut(self, picture: np.ndarray) -> np.ndarray:
        part = picture[self.top : self.top + self.height, self.left : self.left + self.width]
        return part[:, ::-1] if self.mirrored else part


def check_crop(step: Step, rows: int, columns: int) -> None:
    """MMAction2 would crash, or look at a corner of a picture that is too small. Other steps pass."""
    if step["type"] in _CROPS:
        height, width = _crop_shape(step)
        spare = min(rows - height, columns - width)
        if spare < 0 or (spare > 0 and step["type"] == "ThreeCrop"):
            raise UnfitClipError(
                f"the model's {step['type']} of {width}×{height} does not fit frames of {columns}×{rows}"
            )


def _crop_shape(crop: Step) -> tuple[int, int]:
    width, height = np.broadcast_to(crop["crop_size"], 2).tolist()
    return height, width


def _boxes(crop: Step | None, rows: int, columns: int) -> list[_Box]:
    """The middle one first."""
    if crop is None:
        return [_Box(0, 0, rows, columns)]
    check_crop(crop, rows, columns)
    height, width = _crop_shape(crop)
    down, across = rows - height, columns - width
    if crop["type"] == "CenterCrop":
        return [_Box(down // 2, across // 2, height, width)]
    if crop["type"] == "ThreeCrop":
        return [_Box(down // 2 * step, across // 2 * step, height, width) for step in (1, 0, 2)]
    return [
        _Box(down // 4 * row, across // 4 * column, height, width, mirrored)
        for row, column in ((2, 2), (0, 0), (4, 4), (0, 4), (4, 0))
        for mirrored in (False, True)
    ]


def _new_size(resize: Step, rows: int, columns: int) -> tuple[int, int]:
    """Width and height."""
    scale = resize["scale"]
    if not resize.get("keep_ratio", True):
        return scale[0], scale[1]
    if not isinstance(scale, float):
        longer, shorter = (np.inf, max(scale)) if min(scale) == -1 else (max(scale), min(scale))
        scale = min(longer / max(rows, columns), shorter / min(rows, columns))
    return int(columns * scale + 0.5), int(rows * scale + 0.5)


def _spread_out(items: list[Any]) -> list[Any]:
    """The middle one, then the middles of both halves, and so on."""
    ordered, parts = [], [items]
    for part in parts:
        if part:
            middle = len(part) // 2
            ordered.append(part[middle])
            parts += [part[:middle], part[middle + 1 :]]
    return ordered
