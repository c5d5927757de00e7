"""Measure `predict --timeline` on the far task's test clips joined into long videos.

    python benchmarks/timeline.py DATA/video accuracy [--preset fast]
    python benchmarks/timeline.py DATA/video hour --preset fast

`hour` reads /proc, so it needs Linux.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from fit_tasks import Clips, task_clips
from recognizer import Bench
from watched import below, megabytes

from mpu_action import Recognizer
from mpu_action.arrays import Arrays
from mpu_action.backbones.motion.descriptor import descriptor
from mpu_action.backbones.motion.moments import MOMENTS_PER_CLIP
from mpu_action.backbones.presets import PRESETS
from mpu_action.labels.lists import recording_of
from mpu_action.model.folder import read_model
from mpu_action.model.model import Model
from mpu_action.report.tables import Table, as_text
from mpu_action.timeline.segments import Segment, Window, segments_of
from mpu_action.video.reader import VideoReader
from mpu_action.video.workers import Workers

TICK = Fraction(1, 30_000)
HD_FPS = 30
# The first is a video. The others are `without_cuts`.
JOINS = ("shuffled", "shuffled-no-cuts", "recordings-no-cuts")


def ordered(clips: Iterable[Path], by_recording: bool) -> list[Path]:
    paths = sorted(clips)
    keys = [recording_of(path.name) if by_recording else path.name for path in paths]
    ranks = {key: rank for rank, key in enumerate(np.random.default_rng(0).permutation(sorted(set(keys))))}
    return [path for _, path in sorted(zip(map(ranks.get, keys), paths, strict=True))]


def pictures_of(clips: Iterable[Path]) -> Iterator[tuple[Path, float, np.ndarray]]:
    """Each frame with its clip and the seconds that it lasts."""
    for path in clips:
        with VideoReader(path) as reader:
            yield from ((path, 1 / reader.fps, each) for each in reader.read(range(reader.frame_count)))


def encode(path: Path, frames: Iterable[tuple[float, np.ndarray]], size: tuple[int, int], crf: int) -> None:
    """H.264, from each picture and the seconds that it lasts."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", HD_FPS, {"preset": "veryfast", "crf": str(crf)})
        stream.width, stream.height = size
        stream.codec_context.time_base, now_s = TICK, 0.0
        for length_s, picture in frames:
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(now_s / TICK), TICK
            container.mux(stream.encode(frame))
            now_s += length_s
        container.mux(stream.encode())


def fitted(bench: Bench, train: Clips) -> Path:
    if not (folder := bench.work / bench.preset).exists():
        Recognizer(bench.model(train)).save(folder)
    return folder


def without_cuts(model: Model, clips: list[Arrays]) -> list[Segment]:
    """As if each action turned into the next within one shot: the clips' own moments, end to end."""
    count = MOMENTS_PER_CLIP
    moments = {name: np.concatenate([clip[name] for clip in clips]) for name in ("moving", "scene", "motion")}
    lengths_s = np.repeat([clip["duration_s"] / count for clip in clips], count)
    middles_s = lengths_s.cumsum() - lengths_s / 2
    edges_s, answers = [0, *middles_s[count // 2 : -count // 2], lengths_s.sum()], []
    for first, span in enumerate(itertools.pairwise(edges_s)):
        window = descriptor({name: rows[first:][:count] for name, rows in moments.items()})
        answers.append(Window(*span, first == 0, model.predict({"features": window})))
    return list(segments_of(answers, model.class_names, model.training["clip_s"], count))


def moments_of(model: Model, features: dict[Path, Arrays]) -> dict[Path, Any]:
    """Each clip's moments, which only the motion backbone has, and its length."""
    backbone: Any = model.backbone
    backbone.start()
    with Workers() as workers:
        pooled: Any = workers.map(lambda clip: backbone.pooled(backbone.network_inputs(clip)), features)
        return {path: features[path] | moments for path, moments in pooled}


def accuracy(bench: Bench, root: Path, joins: list[str]) -> Table:
    train, known, unknown = task_clips("far", root)
    model, truth = read_model(fitted(bench, train)), known | dict.fromkeys(unknown)
    features = bench.features(list(truth))
    alone = {path: model.predict(features[path]).label for path in truth}
    moments = moments_of(model, features) if set(joins) - {"shuffled"} else {}

    def row(name: str, clips: list[Path], starts_s: Iterable[float], labels: list[str | None]) -> tuple:
        """Compared every millisecond."""
        ends_s = np.cumsum([features[path]["duration_s"] for path in clips])
        times_s = np.arange(0.0005, ends_s[-1], 0.001)
        true = np.array([truth[path] or "" for path in clips])[ends_s.searchsorted(times_s)]
        said = np.array([label or "" for label in labels])[np.searchsorted(list(starts_s), times_s) - 1]
        shares = [(said == true)[part].mean() for part in (slice(None), true != "", true == "")]
        changes = [f"{(each[1:] != each[:-1]).sum()}" for each in (said, true)]
        cells = (name, *(f"{100 * share:.1f}" for share in shares), *changes)
        print(cells, file=sys.stderr, flush=True)  # in case the run is cut off
        return cells

    clips = ordered(truth, by_recording=False)
    lengths_s = [features[path]["duration_s"].item() for path in clips]
    rows = [row("clip by clip", clips, np.cumsum([0, *lengths_s[:-1]]), [alone[path] for path in clips])]
    for name in joins:
        clips = ordered(truth, by_recording=name.startswith("recordings"))
        if name == "shuffled":
            encode(bench.work / "joined.mp4", (each[1:] for each in pictures_of(clips)), (320, 240), crf=16)
            segments = list(Recognizer(model).timeline(bench.work / "joined.mp4"))
        else:
            segments = without_cuts(model, [moments[path] for path in clips])
        rows.append(row(name, clips, [each.start_s for each in segments], [each.label for each in segments]))
    header = ("Answers", "Time right", "of known", "of unknown", "Changes", "True changes")
    title = f"Preset {bench.preset}: {len(clips)} clips, {sum(lengths_s):.0f} s"
    return Table(title, header, tuple(rows))


def at_hd_rate(clips: list[Path]) -> Iterator[tuple[float, np.ndarray]]:
    """Frames are repeated where needed, so that each clip plays at its own speed."""
    owed = 0.0
    for _, length_s, picture in pictures_of(clips):
        count, owed = divmod(owed + length_s * HD_FPS, 1)
        yield from [(1 / HD_FPS, picture)] * int(count)


def repeat(video: Path, path: Path, times: int) -> None:
    """The same packets again and again, which spares encoding."""
    with VideoReader(video) as clip:
        length_s = clip.frame_count / clip.fps
    with av.open(str(path), "w") as target:
        for number in range(times):
            with av.open(str(video)) as source:
                if number == 0:
                    stream = target.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(number * length_s / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        target.mux(packet)


def memory_mb(pid: int) -> dict[int, tuple[float, ...]]:
    """The peak and the present resident size of a process and of all below it."""
    sizes = {
        each: (megabytes(f"{each}/status", "VmHWM"), megabytes(f"{each}/status", "VmRSS"))
        for each in (pid, *below(pid))
    }
    return {each: size for each, size in sizes.items() if all(size)}  # the others have just ended


def measured_run(model: Path, video: Path) -> dict[str, float]:
    """The whole command, from starting Python."""
    out, working = video.with_suffix(".jsonl"), 0.0
    peaks: dict[int, float] = {}
    command = [sys.executable, "-m", "mpu_action", "predict", str(model), str(video), "--timeline", "--json"]
    before, start = os.times(), time.perf_counter()
    with out.open("w") as file, subprocess.Popen([*command, "--runtime", "torch"], stdout=file) as process:
        while process.poll() is None:
            sizes = memory_mb(process.pid)
            if out.stat().st_size:  # loading is over
                peaks |= {pid: peak for pid, (peak, _) in sizes.items()}
                working = max(working, sum(present for _, present in sizes.values()))
            time.sleep(0.2)
    wall_s, after = time.perf_counter() - start, os.times()
    if process.returncode or len(peaks) < 2:
        sys.exit(f"the command failed on {video}, or its decoder was not seen")
    video_s = json.loads(out.read_text().splitlines()[-1])["end_s"]
    return {
        "Video, s": video_s,
        "Run, s": wall_s,
        "Times real time": video_s / wall_s,
        "Cores busy": (sum(after[2:4]) - sum(before[2:4])) / wall_s,
        "Sum of the processes' peaks, MB": sum(peaks.values()),
        "of which the decoder, MB": sum(peaks.values()) - peaks[process.pid],
        "Most in use after loading, MB": working,
    }


def hour(bench: Bench, root: Path, minutes: int) -> Table:
    train, known, _ = task_clips("far", root)
    model, minute, long = fitted(bench, train), bench.work / "minute.mp4", bench.work / "long.mp4"
    if not minute.exists():
        frames = at_hd_rate(ordered(known, by_recording=False))
        encode(minute, itertools.islice(frames, 60 * HD_FPS), (1280, 720), crf=23)
    repeat(minute, long, minutes)
    short_run, long_run = measured_run(model, minute), measured_run(model, long)
    rows = tuple(
        (name, f"{short:.1f}", f"{long_run[name]:.1f}", f"{long_run[name] / short:.3f}")
        for name, short in short_run.items()
    )
    title = f"Preset {bench.preset}, 720p at {HD_FPS} frames a second, {os.cpu_count()} cores"
    return Table(title, ("Figure", "1 minute", f"{minutes} minutes", "Ratio"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="the folder that holds UCF-101, hmdb51 and their splits")
    parser.add_argument("what", choices=("accuracy", "hour"))
    parser.add_argument("--preset", choices=PRESETS, default="quality")
    parser.add_argument("--joins", nargs="+", choices=JOINS, default=list(JOINS), help="for accuracy")
    parser.add_argument("--minutes", type=int, default=60, help="for hour")
    parser.add_argument("--work-dir", type=Path, help="keeps the model, the features and the joined videos")
    args = parser.parse_args()
    if args.preset == "best":  # its windows share no moments that could be put end to end
        args.joins = ["shuffled"]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.preset, args.work_dir or Path(scratch))
        is_hour = args.what == "hour"
        print(
            as_text(
                hour(bench, args.root, args.minutes) if is_hour else accuracy(bench, args.root, args.joins)
            )
        )


if __name__ == "__main__":
    main()
