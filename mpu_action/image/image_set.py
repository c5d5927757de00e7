"""A set of 32×32 images in memory, and its two forms on disk: an `.npz` file and a folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mpu_action.arrays import read_arrays
from mpu_action.errors import InputError
from mpu_action.folders import files_under
from mpu_action.progress import progress_bar

SIDE = 32
_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Checking, training and testing each ask for the same sets, and a suite does so for every run.
_SETS_KEPT = 16


@dataclass(frozen=True)
class ImageSet:
    source: Path
    images: np.ndarray  # (N, 32, 32, 3) uint8
    ids: np.ndarray  # (N,) str: a row's number, or a path inside the folder
    labels: np.ndarray | None = None  # (N,) int64, into `class_names`
    class_names: tuple[str, ...] = ()
    unreadable: dict[int, str] = field(default_factory=dict)  # row -> cause; such rows are black


def as_pixels(image: Image.Image) -> np.ndarray:
    """(32, 32, 3) uint8, squashed as by torchvision's `Resize((32, 32))`, which the published tables used."""
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def read_npz(path: Path) -> ImageSet:
    """Read `images` (N, H, W, 3) uint8, and for known sets `labels` (N,) and optionally `classes` (K,)."""
    return _read_npz(path, _stamps([path]))


def read_folder(folder: Path) -> ImageSet:
    """Read the images at any depth. If all lie in sub-folders, the top-level folders are the classes."""
    files: list[Path] = []
    for found in files_under(folder, _SUFFIXES):
        if isinstance(found, OSError):
            raise found
        files.append(found)
    if not files:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))})")
    return _read_folder(folder, tuple(files), _stamps(files))


def _stamps(files: Sequence[Path]) -> tuple[tuple[int, int, int], ...]:
    return tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files))


@lru_cache(_SETS_KEPT)
def _read_npz(path: Path, stamps: object) -> ImageSet:
    arrays = read_arrays(path, only=("images", "labels", "classes"))
    images = arrays.get("images")
    if images is None:
        raise InputError(f"{path}: it has no array named `images`")
    if not (images.dtype == np.uint8 and images.ndim == 4 and images.shape[-1] == 3 and images.size):
        raise InputError(f"{path}: `images` is {images.dtype} {images.shape}; it must be uint8 (N, H, W, 3)")
    if images.shape[1:3] != (SIDE, SIDE):
        images = np.stack([as_pixels(Image.fromarray(image)) for image in images])
    ids = np.arange(len(images)).astype(str)
    if "labels" not in arrays or ("classes" not in arrays and np.all(arrays["labels"] == -1)):
        return ImageSet(path, images, ids)  # many OOD sets label every image -1
    labels = arrays["labels"].ravel()
    if labels.dtype.kind not in "iu" or len(labels) != len(images):
        raise InputError(f"{path}: `labels` must be one whole number for each of the {len(images):,} images")
    names = arrays.get("classes", np.arange(min(int(labels.max()) + 1, 10**5))).ravel().astype(str)
    if labels.min() < 0 or labels.max() >= len(names):
        raise InputError(
            f"{path}: `labels` runs from {labels.min()} to {labels.max()}; "
            f"it must count {len(names)} classes from 0"
        )
    return ImageSet(path, images, ids, labels.astype(np.int64), tuple(names.tolist()))


@lru_cache(_SETS_KEPT)
def _read_folder(folder: Path, files: tuple[Path, ...], stamps: object) -> ImageSet:
    images = np.zeros((len(files), SIDE, SIDE, 3), np.uint8)
    unreadable = {}
    with progress_bar(f"read {folder.name}", len(files), "image") as bar:
        for row, file in enumerate(files):
            try:
                with Image.open(file) as image:
                    images[row] = as_pixels(ImageOps.exif_transpose(image))
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
                unreadable[row] = f"cannot read this image ({error})"
            bar.update()
    inside = [file.relative_to(folder) for file in files]
    ids = np.array([path.as_posix() for path in inside])
    if any(len(path.parts) == 1 for path in inside):
        return ImageSet(folder, images, ids, unreadable=unreadable)
    names, labels = np.unique([path.parts[0] for path in inside], return_inverse=True)
    return ImageSet(folder, images, ids, labels.astype(np.int64), tuple(names.tolist()), unreadable)
