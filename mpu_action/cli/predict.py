import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mpu_action.backbones.engines import RUNTIMES
from mpu_action.cli.video_options import add_fps_argument
from mpu_action.files import as_path
from mpu_action.report.answer_lines import CLIP_COLUMNS, line_format
from mpu_action.text import printable

if TYPE_CHECKING:
    from mpu_action.model.model import Model
    from mpu_action.video.workers import Workers

HELP = "Name the action in each video, or answer 'unknown'."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a folder from `fit`, or from `test --save-model`")
    parser.add_argument(
        "videos", nargs="+", type=Path, help="video files, folders of raw frames, or folders to search"
    )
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
    add_fps_argument(parser)
    parser.add_argument(
        "--runtime",
        choices=RUNTIMES,
        default="auto",
        help="what runs the network (default: the fastest that the model and this machine have)",
    )


def run(args: argparse.Namespace) -> int:
    from mpu_action.model.loading import open_model
    from mpu_action.video.workers import Workers

    model = open_model(as_path(args.model), args.runtime)
    style = next((name for name in ("json", "csv", "vtt") if getattr(args, name)), "table")
    with Workers(fps=args.fps) as workers:
        if args.timeline or args.vtt or args.page:
            from threadpoolctl import threadpool_limits

            from mpu_action.cli.timeline import print_timelines

            with threadpool_limits(1, "blas"):  # its idle threads would spin, and slow the workers
                failed, count = print_timelines(model, workers, style, args)
        else:
            failed, count = _print_answers(model, workers, style, args.videos)
    if failed:
        print(f"mpu-action: error: {failed} of {count} could not be read", file=sys.stderr)
    return 1 if failed else 0


def _print_answers(model: "Model", workers: "Workers", style: str, videos: list[Path]) -> tuple[int, int]:
    from mpu_action.progress import Notes
    from mpu_action.video.errors import VideoError
    from mpu_action.video.sources import each_video

    header, line = line_format(style, CLIP_COLUMNS, model.class_names)
    if header:
        print(header)
    count = failed = 0
    hinted = False
    for result, duration_s in model.predict_videos(
        each_video(videos, workers.fps, Notes(quiet=False)), workers
    ):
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
