"""The official layouts and split files of UCF-101 and HMDB-51."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mpu_action.errors import InputError
from mpu_action.text import read_lines

_HMDB51_MARKS = {"0": "unused", "1": "train", "2": "test"}


@dataclass(frozen=True)
class Part:
    """A folder of a data set: what it is, the option that gives it, and the names it goes by."""

    title: str
    option: str
    names: tuple[str, ...]

    def locate(self, root: Path | None, given: Path | None) -> Path:
        """The folder that was given, or else the one found in `root` or one level below it."""
        if given:
            if not given.is_dir():
                raise InputError(f"{given}: no such folder (given as {self.option})")
            return given
        if root is None:
            raise InputError(f"give ROOT, or the folder of {self.title} with {self.option}")
        if not root.is_dir():
            raise InputError(f"{root}: no such folder")
        if (found := self.found_in(root)) is None:
            raise InputError(
                f"{root} has no folder {self.names[0]} with {self.title}; give it with {self.option}"
            )
        return found

    def found_in(self, root: Path) -> Path | None:
        folders = sorted(root.glob("*/")) + sorted(root.glob("*/*/"))
        named = (each for name in self.names for each in folders if each.name.casefold() == name.casefold())
        return next((folder for folder in named if folder.is_dir()), None)


UCF101_VIDEOS = Part("UCF-101's videos", "--ucf101", ("UCF-101", "UCF101"))
UCF101_SPLITS = Part("UCF-101's split files", "--ucf101-splits", ("ucfTrainTestlist",))
HMDB51_VIDEOS = Part("HMDB-51's videos", "--hmdb51", ("hmdb51", "hmdb51_org", "HMDB-51"))
HMDB51_SPLITS = Part("HMDB-51's split files", "--hmdb51-splits", ("testTrainMulti_7030_splits",))


def ucf101_classes(splits: Path, encoding: str | None) -> list[str]:
    """The names in classInd.txt, in the order of their numbers."""
    file = splits / "classInd.txt"
    names: dict[int, str] = {}
    for number, line in read_lines(file, encoding):
        words = line.split()
        is_numbered_name = len(words) == 2 and words[0].isdecimal()
        if not is_numbered_name or int(words[0]) in names or words[1] in names.values():
            raise InputError(f"{file}, line {number}: expected a new number and class, but found {line!r}")
        names[int(words[0])] = words[1]
    return [names[number] for number in sorted(names)]


def ucf101_videos(splits: Path, subset: str, split: int, encoding: str | None) -> dict[str, list[str]]:
    """The file names in a "train" or "test" list, by class."""
    file = splits / f"{subset}list{split:02}.txt"
    videos: dict[str, list[str]] = {name: [] for name in ucf101_classes(splits, encoding)}
    classes = {name.casefold(): name for name in videos}
    for number, line in read_lines(file, encoding):
        # The folder gives the class, since the test lists have no labels.
        folder, _, name = line.split()[0].replace("\\", "/").partition("/")
        if folder.casefold() not in classes or not name:
            raise InputError(
                f"{file}, line {number}: expected Class/video.avi with a class of classInd.txt, "
                f"but found {line!r}"
            )
        videos[classes[folder.casefold()]].append(name)
    return videos


def hmdb51_test_videos(splits: Path, class_name: str, split: int, encoding: str | None) -> list[str]:
    """The file names in one class's test set."""
    file = splits / f"{class_name}_test_split{split}.txt"
    names = []
    for number, line in read_lines(file, encoding):
        words = line.rsplit(maxsplit=1)
        if len(words) != 2 or words[1] not in _HMDB51_MARKS:
            raise InputError(f"{file}, line {number}: expected a video and 0, 1 or 2, but found {line!r}")
        if _HMDB51_MARKS[words[1]] == "test":
            names.append(words[0])
    return names


class VideoFolder:
    """Finds listed videos in a copy of a data set, whose folders may differ in letter case or depth."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_name: dict[str, str] = {}
        visited = set()
        for folder, subfolders, names in os.walk(root, followlinks=True):
            visited.add(Path(folder).resolve())
            subfolders[:] = sorted(name for name in subfolders if Path(folder, name).resolve() not in visited)
            relative = PurePosixPath(Path(folder).relative_to(root))
            for name in (*sorted(names), *subfolders):
                if name.casefold() not in self._by_name:  # millions of raw frames have a few names
                    self._by_name[name.casefold()] = str(relative / name)

    def find(self, class_name: str, name: str) -> str | None:
        """The path below the root of the video, or else of its raw frames. Its name alone identifies it."""
        for wanted, exists in ((name, Path.is_file), (name.removesuffix(".avi"), Path.is_dir)):
            for path in (f"{class_name}/{wanted}", self._by_name.get(wanted.casefold())):
                if path and exists(self.root / path):
                    return path
        return None
