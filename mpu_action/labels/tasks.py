"""The open-set tasks that are made from UCF-101 and HMDB-51."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpu_action.errors import InputError
from mpu_action.labels import official
from mpu_action.labels.lists import HMDB51_CLASSES
from mpu_action.labels.prepared import UNKNOWN, ClipList, PreparedDataset

_NEAR_KNOWN = ("BodyWeightSquats", "HandstandPushups", "JumpRope", "JumpingJack", "PullUps", "PushUps")
_NEAR_UNKNOWN = ("HandstandWalking", "Lunges", "TrampolineJumping", "WallPushups")
_FAR_UNKNOWN = (
    *("catch", "climb_stairs", "golf", "jump", "kick_ball", "pick"),
    *("pour", "push", "run", "shoot_bow", "sit", "wave"),
)


@dataclass(frozen=True)
class Task:
    """The known classes of UCF-101 (None: all), and the unknown ones, of HMDB-51 or of UCF-101 too."""

    known: Sequence[str] | None
    unknown: Sequence[str]
    unknown_from_hmdb51: bool


TASKS = {
    "full": Task(None, HMDB51_CLASSES, unknown_from_hmdb51=True),
    "far": Task(_NEAR_KNOWN + _NEAR_UNKNOWN, _FAR_UNKNOWN, unknown_from_hmdb51=True),
    "near": Task(_NEAR_KNOWN, _NEAR_UNKNOWN, unknown_from_hmdb51=False),
}


def build_task(
    task: Task,
    split: int,
    root: Path | None,
    folders: Mapping[official.Part, Path | None],
    out: Path,
    encoding: str | None,
) -> tuple[PreparedDataset, dict[str, list[Path]]]:
    """List a task's videos, for writing to `out`. Parts that `folders` does not give are sought in `root`.

    Returns:
        The data set of the videos that are present, and for each of its lists the paths that are missing.
    """

    def locate(part: official.Part) -> Path:
        return part.locate(root, folders.get(part))

    ucf101, splits = official.VideoFolder(locate(official.UCF101_VIDEOS)), locate(official.UCF101_SPLITS)
    train, test = (official.ucf101_videos(splits, subset, split, encoding) for subset in ("train", "test"))
    needed = [*(task.known or ()), *(() if task.unknown_from_hmdb51 else task.unknown)]
    if absent := [name for name in needed if name not in train]:
        raise InputError(f"{splits / 'classInd.txt'} lacks classes that this task needs: {', '.join(absent)}")
    known = [name for name in train if task.known is None or name in task.known]

    # For each role: where its videos lie, the file names by class, and the classes in the labels' order.
    sources = {"train": (ucf101, train, known), "known": (ucf101, test, known)}
    if task.unknown_from_hmdb51:
        hmdb51, splits = official.VideoFolder(locate(official.HMDB51_VIDEOS)), locate(official.HMDB51_SPLITS)
        hmdb51_test = {
            name: official.hmdb51_test_videos(splits, name, split, encoding) for name in task.unknown
        }
        sources["unknown"] = (hmdb51, hmdb51_test, list(task.unknown))
    else:
        sources["unknown"] = (ucf101, test, list(task.unknown))

    lists = {}
    missing: dict[str, list[Path]] = {role: [] for role in sources}
    for role, (videos, names, classes) in sources.items():
        entries = []
        for label, class_name in enumerate(classes):
            for name in names[class_name]:
                if path := videos.find(class_name, name):
                    entries.append((path, label))
                else:
                    missing[role].append(videos.root / class_name / name)
        if not entries:
            packed = " Unpack its .rar archives first." if any(videos.root.glob("*.rar")) else ""
            raise InputError(f"{videos.root} holds none of the {len(missing[role]):,} {role} videos.{packed}")
        lists[role] = ClipList.new(out, role, videos.root, entries)
    return PreparedDataset(known, {UNKNOWN: list(task.unknown)}, lists), missing
