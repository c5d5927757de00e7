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
from mpu_action.files import atomic_path, set_aside
from mpu_action.image.image_set import ImageSet, as_pixels, read_folder, read_npz
from mpu_action.progress import progress_bar

_FAILURES = (OSError, RuntimeError, ValueError, KeyError, EOFError, HTTPException)


@dataclass(frozen=True)
class OfficialSet:
    title: str
    size: int
    dataset: Callable[..., Any]  # torchvision's, less `root` and `download`
    warning: str = ""  # said before a download starts
    # An archive and the folder that it unpacks to, where torchvision takes any such folder for a whole one.
    unpacks: tuple[str, str] | None = None


OFFICIAL_SETS = {
    "cifar10_train": OfficialSet("CIFAR-10", 50_000, partial(datasets.CIFAR10, train=True)),
    "cifar10_test": OfficialSet("CIFAR-10", 10_000, partial(datasets.CIFAR10, train=False)),
    "cifar100_train": OfficialSet("CIFAR-100", 50_000, partial(datasets.CIFAR100, train=True)),
    "cifar100_test": OfficialSet("CIFAR-100", 10_000, partial(datasets.CIFAR100, train=False)),
    "svhn_test": OfficialSet("SVHN", 26_032, partial(datasets.SVHN, split="test")),
    "gtsrb_test": OfficialSet(
        "GTSRB",
        12_630,
        partial(datasets.GTSRB, split="test"),
        unpacks=("gtsrb/GTSRB_Final_Test_Images.zip", "gtsrb/GTSRB/Final_Test"),
    ),
    "places365_val": OfficialSet(
        "Places365",
        36_500,
        partial(datasets.Places365, split="val", small=True),
        unpacks=("val_256.tar", "val_256"),
    ),
    "food101_test": OfficialSet(
        "Food-101",
        25_250,
        partial(datasets.Food101, split="test"),
        " It is a download of about 5 GB: to go without it, stop now and leave food101 out of data.unknown.",
        unpacks=("food-101.tar.gz", "food-101"),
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
        dataset, images, labels = _read_official(official, root, stem, download)
    except _FAILURES as error:
        if official.unpacks and (unpacked := root / official.unpacks[1]).exists():
            remedy = f"{remedy}. If {unpacked} is not whole, remove it first"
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


def _read_official(
    official: OfficialSet, root: Path, stem: str, download: bool
) -> tuple[Any, np.ndarray, np.ndarray]:
    """torchvision's data set, its images and its labels. A half-unpacked archive is unpacked again."""
    try:
        return _decoded(official.dataset(str(root), download=download), stem)
    except _FAILURES as error:
        if not (download and official.unpacks and all((root / name).exists() for name in official.unpacks)):
            raise
        archive, folder = (root / name for name in official.unpacks)
        print(f"{folder} is not whole ({error}), so {archive.name} is unpacked again.", file=sys.stderr)
    set_aside(folder.parent, [folder.name])
    return _decoded(official.dataset(str(root), download=True), stem)


def _decoded(dataset: Any, stem: str) -> tuple[Any, np.ndarray, np.ndarray]:
    images, labels = [], []
    with progress_bar(f"read {stem}", len(dataset), "image") as bar:
        for index in range(len(dataset)):
            image, label = dataset[index]
            images.append(as_pixels(image))
            labels.append(label)
            bar.update()
    return dataset, np.stack(images), np.array(labels, dtype=np.int64)
