"""A prepared folder: the class names and clip lists of one open-set task. See docs/data.md."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError
from mpu_action.files import as_path, replacing, write_text
from mpu_action.formats import VERSIONS, check_version
from mpu_action.labels.lists import ListedClip, read_class_names, read_list, recording_of
from mpu_action.progress import Notes
from mpu_action.text import Note, read_json

KNOWN_LISTS = ("train", "calibration", "known")  # any other list is an unknown set
UNKNOWN = "unknown"  # the name of an unknown set that was given none
DEFAULT_FOLDERS = {"full": "data/ucf101_hmdb51", "far": "data/far", "near": "data/near"}
DEFAULT_TEST_SHARE = 0.3

_MANIFEST = "dataset.json"
_CLASSES = "classes.txt"
_GROUPS = "groups.json"
_SET_NAME = re.compile(r"\w([\w .+()-]{0,60}[\w+)])?")
_SPLIT_FOLDER = re.compile(r"split-(\d+)")


@dataclass(frozen=True)
class ClipList:
    """The clips of the list `file`. Each one's video is `root / clip.path`."""

    file: Path
    root: Path
    clips: list[ListedClip]

    @classmethod
    def new(cls, folder: Path, name: str, root: Path, entries: Iterable[tuple[str, int]]) -> "ClipList":
        """A list to be written to the prepared `folder`, from each clip's path and label."""
        clips = [ListedClip(path, label, line) for line, (path, label) in enumerate(entries, 1)]
        return cls(list_file(folder, name), root, clips)


@dataclass(frozen=True)
class ClassSplit:
    """A draw of the unknown classes. Draws from the same data, made in the same way, share their `pool`."""

    seed: int
    pool: str


@dataclass(frozen=True)
class PreparedDataset:
    """`lists` has the keys train and known, calibration if clips were held out, and each unknown set's name.

    The labels of an unknown set index its entry in `unknown_classes`; all others index `class_names`.
    """

    class_names: list[str]
    unknown_classes: dict[str, list[str]]
    lists: dict[str, ClipList]
    class_split: ClassSplit | None = None

    def classes_of(self, name: str) -> list[str]:
        """The class names that a list's labels index."""
        return self.unknown_classes.get(name, self.class_names)

    def with_unknown_set(self, name: str, class_names: list[str], clips: ClipList) -> "PreparedDataset":
        _check_set_names([*self.unknown_classes, name], "--unknown")
        return replace(
            self, unknown_classes=self.unknown_classes | {name: class_names}, lists=self.lists | {name: clips}
        )


def list_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.txt"


def is_prepared(folder: Path) -> bool:
    """Whether the folder has our manifest. Other tools write files of that name too."""
    with suppress(InputError):
        content = read_json(folder / _MANIFEST)
        return isinstance(content, dict) and content.keys() >= {"version", "roots"}
    return False


def class_split_folder(folder: Path, seed: int) -> Path:
    return folder / f"split-{seed}"


def class_split_folders(folder: Path) -> list[Path]:
    """The prepared folders that a draw of classes left in `folder`, by seed."""
    found = (path.parent for path in folder.glob(f"split-*/{_MANIFEST}"))
    seeds = {each: int(named[1]) for each in found if (named := _SPLIT_FOLDER.fullmatch(each.name))}
    return sorted(seeds, key=seeds.__getitem__)


def load_prepared(
    folder: str | os.PathLike[str], encoding: str | None = None, note: Note | None = None
) -> PreparedDataset:
    """Read and check a prepared folder's text files. No video is opened."""
    folder, note = as_path(folder), note or Notes(quiet=False)
    if not (folder / _MANIFEST).is_file():
        if splits := class_split_folders(folder):
            raise InputError(
                f"{folder} holds class splits: give one, such as {splits[0]}, or run them all with `suite`"
            )
        problem = f"not a prepared folder, as it has no {_MANIFEST}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. {_how_to_prepare(folder)}")
    roots, class_split, version = _read_manifest(folder / _MANIFEST)
    dataset = PreparedDataset(
        read_class_names(folder / _CLASSES, encoding, note),
        {
            name: read_class_names(folder / _classes_file(name), encoding, note)
            for name in roots
            if name not in KNOWN_LISTS
        },
        {},
        class_split,
    )
    groups = _read_groups(folder / _GROUPS) if version > 1 else {}
    for name in (*KNOWN_LISTS, *dataset.unknown_classes):
        file, given = _stored_list(folder, name), groups.get(name, {})
        if name != "calibration" or file.exists():
            clips = read_list(file, dataset.classes_of(name), roots[name], encoding, note)
            clips = [replace(clip, group=given[clip.path]) if clip.path in given else clip for clip in clips]
            dataset.lists[name] = ClipList(file, roots[name], clips)
    return dataset


def write_prepared(folder: Path, dataset: PreparedDataset) -> None:
    """Write a prepared folder. If it holds a different one, that is moved to a sub-folder."""
    texts = {_CLASSES: _class_lines(dataset.class_names)}
    texts |= {_classes_file(name): _class_lines(names) for name, names in dataset.unknown_classes.items()}
    groups: dict[str, dict[str, str]] = {}
    for name, listed in dataset.lists.items():
        texts[list_file(folder, name).name] = "".join(f"{clip.path} {clip.label}\n" for clip in listed.clips)
        for clip in (each for each in listed.clips if each.recording != recording_of(each.path)):
            groups.setdefault(name, {})[clip.path] = clip.group
    if groups:
        texts[_GROUPS] = json.dumps(groups, indent=2) + "\n"
    # Version 1 where it suffices, so that earlier releases read the folder too.
    is_plain = not groups and dataset.class_split is None and list(dataset.unknown_classes) == [UNKNOWN]
    manifest = {
        "version": 1 if is_plain else VERSIONS["prepared folder"],
        "roots": {name: _stored_root(listed.root, folder) for name, listed in dataset.lists.items()},
        **({"class_split": asdict(dataset.class_split)} if dataset.class_split else {}),
    }
    texts[_MANIFEST] = json.dumps(manifest, indent=2) + "\n"
    names = [*_own_files(folder), *texts]
    stored = {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
    if stored != {name: text.encode() for name, text in texts.items()}:
        with replacing(folder, names) as new:
            for name, text in texts.items():
                write_text(new / name, text)


def write_class_splits(folder: Path, datasets: list[PreparedDataset]) -> None:
    """Write each draw to a sub-folder. Earlier draws stay only if they are of the same pool."""
    splits = {dataset.class_split: dataset for dataset in datasets if dataset.class_split}
    pools = {split.pool for split in splits}
    stale = [each.name for each in class_split_folders(folder) if _pool_of(each) not in pools]
    if stale := [*(_own_files(folder) if is_prepared(folder) else ()), *stale]:
        with replacing(folder, stale):
            pass
    for split, dataset in splits.items():
        write_prepared(class_split_folder(folder, split.seed), dataset)


def _pool_of(folder: Path) -> str | None:
    with suppress(InputError):
        split = _read_manifest(folder / _MANIFEST)[1]
        return split.pool if split else None
    return None


def _own_files(folder: Path) -> list[str]:
    """The names of the files that make up what `folder` holds now, the manifest first."""
    unknown = [UNKNOWN]
    with suppress(InputError):
        unknown += [name for name in _read_manifest(folder / _MANIFEST)[0] if name not in KNOWN_LISTS]
    lists = [list_file(folder, name).name for name in (*KNOWN_LISTS, *unknown)]
    return [_MANIFEST, _CLASSES, _GROUPS, *lists, *map(_classes_file, unknown)]


def _stored_list(folder: Path, name: str) -> Path:
    """A list's file. All but the optional calibration list may also end in .csv."""
    file, table = list_file(folder, name), folder / f"{name}.csv"
    return table if name != "calibration" and table.exists() and not file.exists() else file


def _classes_file(unknown_set: str) -> str:
    return f"{unknown_set}_classes.txt"


def _class_lines(names: Iterable[str]) -> str:
    """One name a line, in quotes where reading would otherwise take something off it."""
    quoted = ('"' + each.replace('"', '""') + '"' if each[-1] in ',;"' else each for each in names)
    return "".join(f"{name}\n" for name in quoted)


def _check_set_names(names: list[str], source: object) -> None:
    """Refuse names of unknown sets that would not give each set files of its own, on any system."""
    taken = {*KNOWN_LISTS, "classes"}
    for name in names:
        if not _SET_NAME.fullmatch(name):
            raise InputError(
                f"{source}: an unknown set's name takes letters, digits, spaces and -_.+(), unlike {name!r}"
            )
        if name.casefold() in taken or name.casefold().endswith("_classes"):
            raise InputError(f"{source}: the name {name!r} is taken; give the unknown set another")
        taken.add(name.casefold())


def _stored_root(root: Path, folder: Path) -> str:
    """The root as the manifest stores it: relative if it lies inside `folder`, and otherwise absolute."""
    root, folder = root.resolve(), folder.resolve()
    return (root.relative_to(folder) if root.is_relative_to(folder) else root).as_posix()


def _read_manifest(manifest: Path) -> tuple[dict[str, Path], ClassSplit | None, int]:
    content = read_json(manifest)
    check_version(manifest, "prepared folder", content.get("version") if isinstance(content, dict) else None)
    roots, split = content.get("roots"), content.get("class_split")
    if not _is_map_of_texts(roots) or not {"train", "known"} <= roots.keys():
        raise InputError(
            f'{manifest}: "roots" must give the video folders of "train", "known" and each unknown set, '
            f'and may give that of "calibration", but it is {json.dumps(roots)}'
        )
    unknown = [name for name in roots if name not in KNOWN_LISTS]
    if content["version"] == 1 and unknown != [UNKNOWN]:
        raise InputError(
            f'{manifest}: in version 1, "roots" must give one unknown set, named "unknown"; '
            'for other sets, write "version": 2'
        )
    _check_set_names(unknown, manifest)
    types = {key: type(value) for key, value in split.items()} if isinstance(split, dict) else None
    if split is not None and types != {"seed": int, "pool": str}:
        raise InputError(f'{manifest}: "class_split" must give a whole "seed" and the name of a "pool"')
    roots = {"calibration": roots["train"], **roots}
    return (
        {name: manifest.parent / as_path(root) for name, root in roots.items()},
        split and ClassSplit(**split),
        content["version"],
    )


def _read_groups(file: Path) -> dict[str, dict[str, str]]:
    groups = read_json(file) if file.exists() else {}
    if not isinstance(groups, dict) or not all(map(_is_map_of_texts, groups.values())):
        raise InputError(
            f'{file}: expected the groups by list and path, as in {{"train": {{"a.mp4": "ann"}}}}'
        )
    return groups


def _is_map_of_texts(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, str) for each in value.values())


def _how_to_prepare(folder: Path) -> str:
    if folder.is_dir() and any(folder.glob("*/*")):
        return f"If it holds class folders, run `mpu-action prepare {shlex.quote(str(folder))} --out DIR`."
    task = next(
        (task for task, default in DEFAULT_FOLDERS.items() if Path(default).name == folder.name), "full"
    )
    options = "" if task == "full" else f" --task {task} --allow-missing"
    if folder != Path(DEFAULT_FOLDERS[task]):
        options += f" --out {shlex.quote(str(folder))}"
    return f"Make it with `mpu-action prepare ROOT{options}`, where ROOT holds UCF-101 and HMDB-51."
