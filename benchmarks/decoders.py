"""Compare the video reader with plain decord and plain PyAV: right frames, and CPU time.

    python benchmarks/decoders.py DATA

DATA holds video/ (UCF-101 and HMDB-51 clips) and formats/ (assorted files). Each reader opens a video, counts
its frames and returns 8 of them, evenly spaced. The truth is FFmpeg's output when it decodes every frame
in order, turned upright.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import av
import decord
import numpy as np

from mpu_action.video.reader import VideoReader

# Two FFmpeg versions round colours differently, most of all from 10 bits. This is the mean over a frame.
TOLERATED_LEVELS = 3

Reading = tuple[int, np.ndarray]  # the frame count, and the sampled frames


def sampled(count: int) -> list[int]:
    return np.linspace(0, count - 1, 8).round().astype(int).tolist()


def truth(path: Path) -> Reading:
    with av.open(str(path), metadata_errors="ignore") as container:
        count = sum(1 for _ in container.decode(video=0))
    numbers = sampled(count)
    with av.open(str(path), metadata_errors="ignore") as container:
        pictures = {
            number: np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            for number, frame in enumerate(container.decode(video=0))
            if number in numbers
        }
    return count, np.stack([pictures[number] for number in numbers])


def our_reader(decoder: str, path: Path) -> Reading:
    with VideoReader(path, decoder) as reader:
        return reader.frame_count, reader.read(sampled(reader.frame_count))


def plain_decord(path: Path) -> Reading:
    reader = decord.VideoReader(str(path), num_threads=1)
    return len(reader), reader.get_batch(sampled(len(reader))).asnumpy()


def plain_pyav(path: Path) -> Reading:
    """Trusts the header's count, as MMAction2's PyAVInit does."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        numbers = sampled(stream.frames)
        frames = enumerate(container.decode(stream))
        pictures = {number: frame.to_ndarray(format="rgb24") for number, frame in frames if number in numbers}
        return stream.frames, np.stack([pictures[number] for number in numbers])


READERS: dict[str, Callable[[Path], Reading]] = {
    "VideoReader, pyav": partial(our_reader, "pyav"),
    "VideoReader, decord": partial(our_reader, "decord"),
    "plain decord": plain_decord,
    "plain PyAV": plain_pyav,
}


def agrees(reading: Reading, expected: Reading) -> bool:
    if (reading[0], reading[1].shape) != (expected[0], expected[1].shape):
        return False
    return bool(
        np.abs(reading[1].astype(np.int16) - expected[1]).mean(axis=(1, 2, 3)).max() <= TOLERATED_LEVELS
    )


def compare(title: str, paths: Sequence[Path]) -> None:
    outcomes: dict[str, list[str]] = {name: [] for name in READERS}
    seconds: dict[str, list[float]] = {name: [] for name in READERS}
    for path in paths:
        expected = truth(path)
        for name, read in READERS.items():
            start = time.process_time()
            try:
                reading = read(path)
            except Exception:  # the peers fail in many ways, and each counts the same
                reading = None
            seconds[name].append(time.process_time() - start)
            outcomes[name].append(
                "failed" if not reading else "right" if agrees(reading, expected) else "wrong"
            )

    timed = np.all([np.array(each) != "failed" for each in outcomes.values()], axis=0)
    mean_ms = {name: 1000 * np.array(each)[timed].mean() for name, each in seconds.items()}
    print(f"\n{title}: {len(paths)} videos, timed on the {timed.sum()} that no reader fails on")
    print(f"{'':<22}{'right':>6}{'wrong':>7}{'failed':>8}{'CPU ms':>9}{'÷ plain decord':>16}")
    for name, each in outcomes.items():
        counts = f"{each.count('right'):>6}{each.count('wrong'):>7}{each.count('failed'):>8}"
        print(f"{name:<22}{counts}{mean_ms[name]:>9.1f}{mean_ms[name] / mean_ms['plain decord']:>16.2f}")


def looped(source: Path, target: Path, times: int) -> Path:
    """A long video: the packets of a short one, repeated."""
    with av.open(str(target), "w") as output:
        offset = 0
        for _ in range(times):
            with av.open(str(source)) as container:
                original = container.streams.video[0]
                stream = output.streams.video[0] if offset else output.add_stream_from_template(original)
                for packet in container.demux(original):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts += offset
                        packet.dts += offset
                        packet.stream = stream
                        output.mux(packet)
                offset += original.duration or 0
    return target


def has_video(path: Path) -> bool:
    return path.suffix not in (".csv", ".mp3")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", metavar="DATA", type=Path)
    data = parser.parse_args().data
    if hasattr(os, "sched_setaffinity"):  # on one core FFmpeg starts no threads of its own
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    warnings.filterwarnings("ignore", "decord is unreliable")
    decord.logging.set_level(decord.logging.QUIET)

    compare("UCF-101 and HMDB-51 clips", sorted(data.glob("video/*/*/*.avi")))
    compare("Assorted formats", sorted(filter(has_video, data.glob("formats/*"))))
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            "2 minutes of H.264", [looped(data / "formats/SOX5yA1l24A.mp4", Path(scratch, "long.mp4"), 11)]
        )


if __name__ == "__main__":
    main()
