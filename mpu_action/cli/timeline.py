"""`predict --timeline`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from mpu_action.errors import InputError
from mpu_action.model.model import Model
from mpu_action.progress import Notes
from mpu_action.report.answer_lines import SEGMENT_COLUMNS, Row, line_format
from mpu_action.report.timeline_page import VideoTimeline, check_page, write_timeline_page
from mpu_action.text import printable
from mpu_action.timeline.streaming import timeline as segments_of_video
from mpu_action.video.errors import VideoError
from mpu_action.video.isolated_reader import IsolatedReader
from mpu_action.video.sources import each_video
from mpu_action.video.workers import Workers


def print_timelines(model: Model, workers: Workers, style: str, args: argparse.Namespace) -> tuple[int, int]:
    """Print each video's segments. Returns how many videos could not be read to the end, and the total."""
    videos = list(each_video(args.videos, args.fps, Notes(quiet=False)))
    if args.vtt and len(videos) > 1:
        raise InputError(f"subtitles are for one video, and there are {len(videos)}; run --vtt on each")
    if args.page:
        check_page(args.page)
    if args.vtt and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as the format demands
    header, line = line_format(style, SEGMENT_COLUMNS, model.class_names)
    if header:
        print(header, flush=True)
    timelines: list[VideoTimeline] = []
    try:
        for video in videos:
            assert isinstance(video, Path | VideoError)
            timelines.append(timeline := VideoTimeline(video if isinstance(video, Path) else video.path))
            for row in _rows(model, workers, video):
                if "error" in row:
                    timeline.problem = row["error"]
                elif args.page:
                    timeline.segments.append(row)
                with tqdm.external_write_mode():
                    print(line({"path": str(timeline.path), **row}), flush=True)
            if timeline.problem and args.vtt:  # nobody reads the subtitles' note
                print(printable(f"{timeline.path}: {timeline.problem}"), file=sys.stderr)
    except BaseException:
        if timelines:
            timelines[-1].problem = "the command was interrupted"
        raise
    finally:
        if any(each.segments for each in timelines):
            _write_page(args.page, timelines, args.model)
    return sum(each.problem is not None for each in timelines), len(videos)


def _write_page(page: Path, timelines: list[VideoTimeline], model: Path) -> None:
    with closing(IsolatedReader()) as reader:
        for timeline in timelines:
            if timeline.segments:
                with suppress(VideoError):
                    timeline.origin_s = reader.stream(timeline.path).origin_s
    write_timeline_page(page, timelines, str(model))
    print(printable(f"Wrote {page}"), file=sys.stderr)


def _rows(model: Model, workers: Workers, video: Path | VideoError) -> Iterator[Row]:
    try:
        if isinstance(video, VideoError):
            raise video
        yield from map(asdict, segments_of_video(model, workers, video, quiet=False))
    except VideoError as error:
        yield {"error": error.cause}
