"""`mpu-action prepare`: the official data sets become a prepared folder."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.labels import official
from mpu_action.labels.prepared import DEFAULT_FOLDERS, PreparedDataset, write_prepared
from mpu_action.labels.tasks import TASKS, build_task, with_calibration

HELP = "Turn UCF-101, HMDB-51 and their official split files into lists to train and test on."

_PARTS = (official.UCF101_VIDEOS, official.HMDB51_VIDEOS, official.UCF101_SPLITS, official.HMDB51_SPLITS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "root",
        metavar="ROOT",
        type=as_path,
        nargs="?",
        help=f"the folder that holds {', '.join(part.names[0] for part in _PARTS)}",
    )
    for part in _PARTS:
        parser.add_argument(
            part.option, dest=part.option, metavar="DIR", type=as_path, help=f"{part.title}, if not in ROOT"
        )
    parser.add_argument("--split", type=int, choices=(1, 2, 3), default=1, help="official split (default: 1)")
    parser.add_argument(
        "--task",
        choices=TASKS,
        default="full",
        help="full: UCF-101 known, HMDB-51 unknown (the default); far: 10 and 12 of their classes; "
        "near: 6 classes of UCF-101 known, 4 similar ones unknown",
    )
    parser.add_argument(
        "--hold-out",
        metavar="SHARE",
        type=_share,
        help="move this share of the training clips, such as 0.2, to a calibration list, in whole recordings",
    )
    parser.add_argument(
        "--allow-missing", action="store_true", help="go on with a partial copy of the videos"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=as_path, help=f"default, by task: {', '.join(DEFAULT_FOLDERS.values())}"
    )


def run(args: argparse.Namespace) -> None:
    out = args.out or Path(DEFAULT_FOLDERS[args.task])
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file, and --out needs a folder")
    folders = {part: getattr(args, part.option) for part in _PARTS}
    dataset, missing = build_task(TASKS[args.task], args.split, args.root, folders, out)
    if any(missing.values()):
        shortfall = _describe_missing(dataset, missing)
        if not args.allow_missing:
            raise InputError(f"{shortfall}\nComplete the copy, or add --allow-missing to go on without them.")
        print(f"{shortfall}\nResults on a partial copy do not compare with published ones.", file=sys.stderr)
    if args.hold_out:
        dataset = with_calibration(dataset, args.hold_out)
    write_prepared(out, dataset)

    print(f"Prepared the {args.task} task, split {args.split}, in {out}")
    for role, listed in dataset.lists.items():
        classes = len(dataset.unknown_class_names if role == "unknown" else dataset.class_names)
        present = len({clip.label for clip in listed.clips})
        coverage = f"{classes}" if present == classes else f"{present} of {classes}"
        print(f"  {listed.file.name:<16}{len(listed.clips):>6,} clips in {coverage} classes")


def _describe_missing(dataset: PreparedDataset, missing: dict[str, list[Path]]) -> str:
    counts = ", ".join(
        f"{len(paths):,} of {len(paths) + len(dataset.lists[role].clips):,} {role}"
        for role, paths in missing.items()
    )
    first = next(path for paths in missing.values() for path in paths)
    return f"Listed videos are missing: {counts}. The first is {first}"


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.2, not {text!r}")
