"""`mpu-action predict` on ten times the videos, and on videos of ten times the length.

python benchmarks/scaling.py DATA/formats/SOX5yA1l24A.mp4 MODEL...
"""

import argparse
import sys
import tempfile
from pathlib import Path

from timeline import repeat
from watched import watched

from mpu_action.report.tables import Table, as_text

VIDEOS = 5


def rows(model: Path, short: Path, long: Path) -> list[tuple[str, ...]]:
    def predict(videos: list[Path]) -> tuple[float, float]:
        run = watched([sys.executable, "-m", "mpu_action", "predict", model, *videos])
        return run.seconds, run.peak_mb

    alone_s, _ = predict([short])
    cases = {
        f"{VIDEOS} videos": [short] * VIDEOS,
        "10× the videos": [short] * 10 * VIDEOS,
        "10× the length": [long] * VIDEOS,
    }
    results: list[tuple[str, ...]] = []
    for name, videos in cases.items():
        seconds, peak_mb = predict(videos)
        each_s = (seconds - alone_s) / (len(videos) - 1)
        results.append((model.name, name, f"{seconds:.1f}", f"{each_s:.2f}", f"{peak_mb:.0f}"))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        repeat(args.video, long := Path(work, "long.mp4"), 10)
        cells = tuple(row for model in args.models for row in rows(model, args.video, long))
    header = ("Model", "Input", "Seconds", "For each further video", "Peak MB")
    print(as_text(Table("The whole command", header, cells, text_columns=(0, 1))))


if __name__ == "__main__":
    main()
