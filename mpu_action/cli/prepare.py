"""`mpu-action prepare`: the official data sets, or a user's own videos, become a prepared folder."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mpu_action.cli.fit import add_list_arguments
from mpu_action.errors import InputError, some
from mpu_action.files import as_path
from mpu_action.labels import official
from mpu_action.labels.prepared import (
    DEFAULT_FOLDERS,
    DEFAULT_TEST_SHARE,
    PreparedDataset,
    class_split_folder,
    is_prepared,
    list_file,
    write_class_splits,
    write_prepared,
)
from mpu_action.labels.tasks import TASKS
from mpu_action.progress import Notes
from mpu_action.text import printable

if TYPE_CHECKING:
    from mpu_action.labels.preparing import Preparation

HELP = "Turn your own videos, or UCF-101 and HMDB-51 with their split files, into lists to train and test on."

_PARTS = (official.UCF101_VIDEOS, official.HMDB51_VIDEOS, official.UCF101_SPLITS, official.HMDB51_SPLITS)
_OFFICIAL_FLAGS = ("--task", "--split", *(part.option for part in _PARTS))
_OWN_FLAGS = ("--unknown-classes", "--draw-unknown", "--seeds", "--test-share", "--group-pattern")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        type=as_path,
        nargs="*",
        help="class folders or CSV files, as `fit` takes them; a prepared folder; or the folder that holds "
        + ", ".join(part.names[0] for part in _PARTS),
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=as_path,
        help=f"the folder to write (for the official tasks by default {', '.join(DEFAULT_FOLDERS.values())})",
    )
    parser.add_argument(
        "--hold-out",
        metavar="SHARE",
        type=_share,
        help="move this share of the training clips, such as 0.2, to a calibration list, in whole recordings",
    )
    parser.add_argument(
        "--unknown",
        metavar="[NAME=]PATH",
        type=_named_path,
        action="append",
        default=[],
        help="a further unknown set, from a folder or a list; give it once for each set",
    )
    parser.add_argument(
        "--overlap",
        choices=("refuse", "drop", "keep"),
        default="refuse",
        help="what to do with unknown classes and clips that are known too (default: refuse)",
    )
    parser.add_argument(
        "--allow-missing", action="store_true", help="go on with a partial copy of the videos"
    )

    own = parser.add_argument_group("your own videos")
    classes = own.add_mutually_exclusive_group()
    classes.add_argument("--unknown-classes", metavar="NAME", nargs="+", help="make these classes unknown")
    classes.add_argument(
        "--draw-unknown",
        metavar="N",
        type=_whole_number,
        help="draw this many classes as unknown, once for each seed, and write DIR/split-SEED",
    )
    own.add_argument(
        "--seeds", metavar="SEED", type=_whole_number, nargs="+", help="of the draws (default: 0)"
    )
    own.add_argument(
        "--test-share",
        metavar="SHARE",
        type=_share,
        help=f"of each class, in whole groups, unless the clips have a split (default: {DEFAULT_TEST_SHARE})",
    )
    add_list_arguments(own, "each clip is a group of its own")

    benchmark = parser.add_argument_group("UCF-101 and HMDB-51")
    benchmark.add_argument(
        "--task",
        choices=TASKS,
        help="full: UCF-101 known, HMDB-51 unknown (the default); far: 10 and 12 of their classes; "
        "near: 6 classes of UCF-101 known, 4 similar ones unknown",
    )
    benchmark.add_argument("--split", type=int, choices=(1, 2, 3), help="official split (default: 1)")
    for part in _PARTS:
        benchmark.add_argument(
            part.option, metavar="DIR", type=as_path, help=f"{part.title}, if not in SOURCE"
        )


def run(args: argparse.Namespace) -> None:
    from mpu_action.labels.preparing import Preparation

    if args.out and args.out.exists() and not args.out.is_dir():
        raise InputError(f"{args.out}: this is a file, and --out needs a folder")
    if absent := [source for source in args.sources if not source.exists()]:
        raise InputError(f"{absent[0]}: no such folder or CSV file")
    how = Preparation(
        args.unknown, args.hold_out, args.overlap, args.allow_missing, args.encoding, Notes(False)
    )
    root = args.sources[0] if args.sources else None
    if root is None or _given(args, _OFFICIAL_FLAGS) or _holds_the_benchmark(args):
        _prepare_official(args, how)
    elif args.out is None:
        raise InputError(
            f"give --out for the lists of {root}; only a folder that holds UCF-101 has a default"
        )
    elif len(args.sources) == 1 and is_prepared(root):
        _refuse(args, _OWN_FLAGS, f"{root} is a prepared folder, whose classes and clips are split already")
        _write(args.out, how.extended(root), "Prepared")
    else:
        _prepare_own(args, how)


def _prepare_official(args: argparse.Namespace, how: "Preparation") -> None:
    _refuse(args, _OWN_FLAGS, "the official tasks have their own classes and splits")
    if len(args.sources) > 1:
        raise InputError(
            "the official tasks take one folder; name their other folders with the flags for them"
        )
    task, split = args.task or "full", args.split or 1
    out = args.out or Path(DEFAULT_FOLDERS[task])
    folders = {part: _value(args, part.option) for part in _PARTS}
    dataset = how.official(TASKS[task], split, args.sources[0] if args.sources else None, folders, out)
    _write(out, dataset, f"Prepared the {task} task, split {split},")


def _prepare_own(args: argparse.Namespace, how: "Preparation") -> None:
    if any(source.resolve() == args.out.resolve() for source in args.sources):
        raise InputError(f"{args.out} holds the class folders; give the lists an --out of their own")
    if not args.draw_unknown:
        _refuse(args, ("--seeds", "--draw-unknown"), "a draw needs --draw-unknown with 1 or more classes")
    pool = how.pool(args.sources, args.group_pattern, args.test_share)
    if not args.draw_unknown:
        _write(args.out, how.named(pool, args.unknown_classes or []), "Prepared")
        return
    datasets = how.drawn(pool, args.draw_unknown, args.seeds or [0])
    write_class_splits(args.out, list(datasets.values()))
    for seed, dataset in datasets.items():
        _describe(class_split_folder(args.out, seed), dataset, f"Prepared class split {seed}")


def _holds_the_benchmark(args: argparse.Namespace) -> bool:
    return len(args.sources) == 1 and any(part.found_in(args.sources[0]) for part in _PARTS)


def _write(out: Path, dataset: PreparedDataset, title: str) -> None:
    write_prepared(out, dataset)
    _describe(out, dataset, title)


def _describe(out: Path, dataset: PreparedDataset, title: str) -> None:
    print(printable(f"{title} in {out}"))
    width = max(16, *(len(list_file(out, name).name) for name in dataset.lists))
    for name, listed in dataset.lists.items():
        classes, present = dataset.classes_of(name), len({clip.label for clip in listed.clips})
        coverage = f"{present}" if present == len(classes) else f"{present} of {len(classes)}"
        line = f"  {list_file(out, name).name:<{width}}{len(listed.clips):>7,} clips in {coverage} classes"
        print(printable(f"{line}: {some(classes)}" if name in dataset.unknown_classes else line))


def _value(args: argparse.Namespace, flag: str) -> Path | None:
    return getattr(args, flag.removeprefix("--").replace("-", "_"))


def _given(args: argparse.Namespace, flags: tuple[str, ...]) -> list[str]:
    return [flag for flag in flags if _value(args, flag) is not None]


def _refuse(args: argparse.Namespace, flags: tuple[str, ...], reason: str) -> None:
    if given := _given(args, flags):
        raise InputError(f"{given[0]} does not apply: {reason}")


def _named_path(text: str) -> tuple[str, Path]:
    """NAME=PATH, or a path alone, which is named after its last part."""
    name, equals, path = text.partition("=")
    if equals and not as_path(text).exists():
        return name, as_path(path)
    whole = as_path(text).resolve()
    return whole.name if whole.is_dir() else whole.stem, as_path(text)


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.2, not {text!r}")
