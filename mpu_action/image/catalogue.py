"""Finding a set of images by name: an `.npz` file, a folder, or one of torchvision's data sets."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from mpu_action.errors import InputError
from mpu_action.files import atomic_path
from mpu_action.image.image_set import ImageSet, as_pixels, read_folder, read_npz
from mpu_action.progress import progress_bar


@dataclass(frozen=True)
class OfficialSet:
    title: str
    size: int
    dataset: Callable[..., Any]  # torchvision's, less `root` and `download`
    warning: str = ""  # said before a download starts


OFFICIAL_SETS = {
    "cifar10_train": OfficialSet("CIFAR-10", 50_000, partial(datasets.CIFAR10, train=True)),
    "cifar10_test": OfficialSet("CIFAR-10", 10_000, partial(datasets.CIFAR10, train=False)),
    "cifar100_train": OfficialSet("CIFAR-100", 50_000, partial(datasets.CIFAR100, train=True)),
    "cifar100_test": OfficialSet("CIFAR-100", 10_000, partial(datasets.CIFAR100, train=False)),
    "svhn_test": OfficialSet("SVHN", 26_032, partial(datasets.SVHN, split="test")),
    "gtsrb_test": OfficialSet("GTSRB", 12_630, partial(datasets.GTSRB, split="test")),
    "places365_val": OfficialSet("Places365", 36_500, partial(datasets.Places365, split="val", small=True)),
    "food101_test": OfficialSet(
        "Food-101",
        25_250,
        partial(datasets.Food101, split="test"),
        " It is a download of about 5 GB: to go without it, stop now and leave food101 out of data.unknown.",
    ),
}


def held_out_split(name: str) -> str:
    """The stem of a data set's test images. Places365 is tested on its validation images."""
    return f"{name}_val" if f"{name}_val" in OFFICIAL_SETS else f"{name}_test"


def find_set(root: Path, stem: str, download: bool) -> ImageSet:
    """`root/<stem>.npz`, else the folder `root/<stem>`, else torchvision's files in `root`."""
    arrays, folder = root / f"{stem}.npz", root / stem
    if arrays.is_file():
        return read_npz(arrays)
    if folder.is_dir():
        return read_folder(folder)
    remedy = f"put its images in {arrays} or in the folder {folder}"
    if stem not in OFFICIAL_SETS:
        raise InputError(f"the set {stem} is missing: {remedy}")
    official = OFFICIAL_SETS[stem]
    try:
        if download:
            notice = f"Getting {official.title} through torchvision, in {root}.{official.warning}"
            print(notice, file=sys.stderr, flush=True)
        dataset = official.dataset(str(root), download=download)
        images, labels = _decoded(dataset, stem)
    except (OSError, RuntimeError, ValueError, KeyError, EOFError, HTTPException) as error:
        if download:
            raise InputError(f"cannot get {official.title} ({error}). Try again, or {remedy}") from None
        raise InputError(
            f"{official.title} is missing from {root}, or is not whole. "
            f"Download it with --cfg-options data.download=True, or {remedy}"
        ) from None
    class_names = tuple(dataset.classes) if isinstance(dataset, datasets.CIFAR10) else ()
    if not os.access(root, os.W_OK):
        names = class_names or tuple(map(str, range(labels.max() + 1)))
        return ImageSet(root, images, np.arange(len(images)).astype(str), labels, names)
    classes = {"classes": np.array(class_names)} if class_names else {}
    with atomic_path(arrays) as scratch:  # decoding Food-101 again would take minutes a run
        np.savez(scratch, images=images, labels=labels, **classes)  # type: ignore[arg-type]
    return read_npz(arrays)


def _decoded(dataset: Any, stem: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = [], []
    with progress_bar(f"read {stem}", len(dataset), "image") as bar:
        for index in range(len(dataset)):
            image, label = dataset[index]
            images.append(as_pixels(image))
            labels.append(label)
            bar.update()
    return np.stack(images), np.array(labels, dtype=np.int64)
