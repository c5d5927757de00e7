"""A prepared folder: the class names and clip lists of one open-set task. See docs/data.md."""

import json
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mpu_action.errors import InputError
from mpu_action.files import as_path, set_aside, write_text
from mpu_action.folders import spellings
from mpu_action.formats import VERSIONS, check_version
from mpu_action.labels.lists import ListedClip, read_class_names, read_list
from mpu_action.text import read_json

ROLES = ("train", "calibration", "known", "unknown")
DEFAULT_FOLDERS = {"full": "data/ucf101_hmdb51", "far": "data/far", "near": "data/near"}

_MANIFEST = "dataset.json"
_CLASSES = "classes.txt"
_UNKNOWN_CLASSES = "unknown_classes.txt"


@dataclass(frozen=True)
class ClipList:
    """The clips of the list `file`. Each one's video is `root / clip.path`."""

    file: Path
    root: Path
    clips: list[ListedClip]

    @classmethod
    def new(cls, folder: Path, role: str, root: Path, entries: Iterable[tuple[str, int]]) -> "ClipList":
        """A list to be written to the prepared `folder`, from each clip's path and label."""
        clips = [ListedClip(path, label, line) for line, (path, label) in enumerate(entries, 1)]
        return cls(list_file(folder, role), root, clips)


@dataclass(frozen=True)
class PreparedDataset:
    """`lists` has the keys train, known and unknown, and calibration if clips were held out.

    The labels of the unknown list index `unknown_class_names`; all others index `class_names`.
    """

    class_names: list[str]
    unknown_class_names: list[str]
    lists: dict[str, ClipList]


def list_file(folder: Path, role: str) -> Path:
    return folder / f"{role}.txt"


def load_prepared(folder: str | os.PathLike[str]) -> PreparedDataset:
    """Read and check a prepared folder's text files. No video is opened."""
    folder = as_path(folder)
    if not (folder / _MANIFEST).is_file():
        problem = f"not a prepared folder, as it has no {_MANIFEST}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. {_how_to_prepare(folder)}")
    roots = _read_roots(folder / _MANIFEST)
    class_names = read_class_names(folder / _CLASSES)
    unknown_class_names = read_class_names(folder / _UNKNOWN_CLASSES)
    lists = {}
    for role in ROLES:
        file = list_file(folder, role)
        if role != "calibration" or file.exists():
            names = unknown_class_names if role == "unknown" else class_names
            clips = [_as_on_disk(clip, roots[role]) for clip in read_list(file, len(names))]
            lists[role] = ClipList(file, roots[role], clips)
    return PreparedDataset(class_names, unknown_class_names, lists)


def write_prepared(folder: Path, dataset: PreparedDataset) -> None:
    """Write a prepared folder. If it holds a different one, that is moved to a sub-folder first."""
    roots = {role: _stored_root(clips.root, folder) for role, clips in dataset.lists.items()}
    texts = {_CLASSES: _lines(dataset.class_names), _UNKNOWN_CLASSES: _lines(dataset.unknown_class_names)}
    for role, clips in dataset.lists.items():
        texts[list_file(folder, role).name] = _lines(f"{clip.path} {clip.label}" for clip in clips.clips)
    # Last in and first out, so that an interrupted run never leaves a folder that loads.
    texts[_MANIFEST] = json.dumps({"version": VERSIONS["prepared folder"], "roots": roots}, indent=2) + "\n"
    names = [_MANIFEST, _CLASSES, _UNKNOWN_CLASSES, *(list_file(folder, role).name for role in ROLES)]
    existing = [name for name in names if (folder / name).exists()]
    if any(name not in texts or (folder / name).read_bytes() != texts[name].encode() for name in existing):
        set_aside(folder, existing)
    for name, text in texts.items():
        write_text(folder / name, text)


def _as_on_disk(clip: ListedClip, root: Path) -> ListedClip:
    if clip.path.isascii():
        return clip
    found = (each for each in spellings(clip.path) if os.path.exists(root / each))  # noqa: PTH110
    return replace(clip, path=next(found, clip.path))


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _stored_root(root: Path, folder: Path) -> str:
    """The root as the manifest stores it: relative if it lies inside `folder`, and otherwise absolute."""
    root, folder = root.resolve(), folder.resolve()
    return (root.relative_to(folder) if root.is_relative_to(folder) else root).as_posix()


def _read_roots(manifest: Path) -> dict[str, Path]:
    content = read_json(manifest)
    check_version(manifest, "prepared folder", content.get("version") if isinstance(content, dict) else None)
    roots = content.get("roots")
    if (
        not isinstance(roots, dict)
        or {*roots, "calibration"} != set(ROLES)
        or not all(isinstance(root, str) for root in roots.values())
    ):
        raise InputError(
            f'{manifest}: "roots" must give the video folders of "train", "known" and "unknown", '
            f'and may give that of "calibration", but it is {json.dumps(roots)}'
        )
    roots = {"calibration": roots["train"], **roots}
    return {role: manifest.parent / as_path(root) for role, root in roots.items()}


def _how_to_prepare(folder: Path) -> str:
    task = next(
        (task for task, default in DEFAULT_FOLDERS.items() if Path(default).name == folder.name), "full"
    )
    options = "" if task == "full" else f" --task {task} --allow-missing"
    if folder != Path(DEFAULT_FOLDERS[task]):
        options += f" --out {shlex.quote(str(folder))}"
    return f"Make it with `mpu-action prepare ROOT{options}`, where ROOT holds UCF-101 and HMDB-51."
