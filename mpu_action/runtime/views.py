"""A test pipeline without MMAction2. It gives the same pixels, and handles each frame once for all views."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpu_action.errors import InputError
from mpu_action.frames.moments import Clip
from mpu_action.runtime.sampling import SAMPLERS, frame_numbers

Step = dict[str, Any]

_CROPS = ("CenterCrop", "ThreeCrop", "TenCrop")
_NO_EFFECT_ON_PIXELS = ("OpenVideo", "FormatShape", "PackActionInputs")
# Settings that are followed only at these values.
_REQUIRED = {"test_mode": True, "temporal_jitter": False, "target_fps": None, "interpolation": "bilinear"}
_FRAMES_AT_ONCE = 8  # at their full size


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
                    f"{' or '.join(SAMPLERS)}, DecodeFrames, Resize and one of {', '.join(_CROPS)}"
                )
            given = {"test_mode": False, **step} if place == 0 else step
            if wrong := [key for key, value in _REQUIRED.items() if given.get(key, value) != value]:
                raise InputError(f"an export needs {wrong[0]}={_REQUIRED[wrong[0]]} in {step['type']}")
        self._sampler, self._decoding, *self._resizes = steps

    @property
    def has_one_size(self) -> bool:
        """Whatever the video's shape."""
        return self._crop is not None or any(not step.get("keep_ratio", True) for step in self._resizes)

    def read(self, clip: Clip) -> list[View]:
        """The distinct views, so ordered that the first few already cover the video."""
        numbers = frame_numbers(self._sampler, clip.frame_count)
        wanted = np.unique(numbers).tolist()
        pictures: dict[int, np.ndarray] = {}
        for start in range(0, len(wanted), _FRAMES_AT_ONCE):
            batch = wanted[start : start + _FRAMES_AT_ONCE]
            decoded = clip.read(batch, short_side=self._decoding.get("short_side"))
            pictures.update(zip(batch, map(self._resized, decoded), strict=True))

        moments = Counter(map(tuple, numbers.reshape(-1, self.view_frames).tolist()))
        boxes = Counter(_boxes(self._crop, *pictures[wanted[0]].shape[:2]))
        return [
            View(tuple(box.cut(pictures[number]) for number in each), moments[each] * boxes[box])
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


def _boxes(crop: Step | None, rows: int, columns: int) -> list[_Box]:
    """The middle one first."""
    if crop is None:
        return [_Box(0, 0, rows, columns)]
    width, height = np.broadcast_to(crop["crop_size"], 2).tolist()
    down, across = rows - height, columns - width
    if min(down, across) < 0:
        raise InputError(f"the model's {crop['type']} of {width}×{height} does not fit {columns}×{rows}")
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
