import argparse
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpu_action.backbones.engines import RUNTIMES
from mpu_action.report.tables_formats import as_csv
from mpu_action.text import printable

if TYPE_CHECKING:
    from mpu_action.model.model import Model
    from mpu_action.video.workers import Workers

HELP = "Name the action in each video, or answer 'unknown'."

_COLUMNS = ("path", "label", "closest", "uncertainty", "threshold", "error")
_Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a folder from `fit`, or from `test --save-model`")
    parser.add_argument("videos", nargs="+", type=Path, help="video files, or folders to search")
    parser.add_argument(
        "--timeline", action="store_true", help="for long videos: say when each action starts and ends"
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print one JSON object a line")
    style.add_argument("--csv", action="store_true", help="print CSV, with an empty label for unknown")
    style.add_argument("--vtt", action="store_true", help="print one video's timeline as WebVTT subtitles")
    parser.add_argument(
        "--page", type=Path, metavar="FILE.html", help="also write a page whose timeline seeks the video"
    )
    parser.add_argument(
        "--runtime",
        choices=RUNTIMES,
        default="auto",
        help="what runs the network (default: the fastest that the model and this machine have)",
    )


def run(args: argparse.Namespace) -> int:
    from mpu_action.files import as_path
    from mpu_action.model.loading import open_model
    from mpu_action.video.workers import Workers

    model = open_model(as_path(args.model), args.runtime)
    with Workers() as workers:
        if args.timeline or args.vtt or args.page:
            from mpu_action.cli.timeline import print_timelines

            failed, count = print_timelines(model, workers, args)
        else:
            failed, count = _print_answers(model, workers, args)
    if failed:
        print(f"mpu-action: error: {failed} of {count} could not be read", file=sys.stderr)
    return 1 if failed else 0


def _print_answers(model: "Model", workers: "Workers", args: argparse.Namespace) -> tuple[int, int]:
    from mpu_action.video.errors import VideoError
    from mpu_action.video.sources import each_video

    line: Callable[[_Row], str] = json.dumps
    if args.csv:
        print(",".join(_COLUMNS))
        line = _csv_line
    elif not args.json:
        header, line = _table(model.class_names)
        print(header)
    count = failed = 0
    hinted = False
    for result, duration_s in model.predict_videos(each_video(args.videos, fps=1), workers):
        count += 1
        if isinstance(result, VideoError):
            failed += 1
            print(line({"path": str(result.path), "error": result.cause}), flush=True)
            continue
        print(line(asdict(result)), flush=True)
        if not hinted and model.is_long(duration_s):
            hinted = True
            hint = (
                f"Hint: {result.path} lasts {duration_s:.0f} s, far longer than a clip, and got one answer. "
                "Add --timeline to label each part of it."
            )
            print(printable(hint), file=sys.stderr)
    return failed, count


def _csv_line(row: _Row) -> str:
    return as_csv([[row.get(column) for column in _COLUMNS]]).removesuffix("\r\n")


def _table(class_names: Sequence[str]) -> tuple[str, Callable[[_Row], str]]:
    """The path comes last, so that rows line up although each is printed as soon as it is known."""
    width = max(len(name) for name in (*class_names, "(unknown)"))

    def cells(label: str, closest: str, uncertainty: str, threshold: str, path: str) -> str:
        return printable(f"{label:{width}}  {closest:{width}}  {uncertainty:>11}  {threshold:>9}  {path}")

    def line(row: _Row) -> str:
        if "error" in row:
            return cells("(error)", "", "", "", f"{row['path']}: {row['error']}")
        numbers = (f"{row[key]:#.3g}" for key in ("uncertainty", "threshold"))
        return cells(row["label"] or "(unknown)", row["closest"], next(numbers), next(numbers), row["path"])

    return cells("label", "closest", "uncertainty", "threshold", "path"), line
