"""Stock MMAction2 beside each of our paths, from file to answer, with the same weights and views.

    python benchmarks/inference.py DATA [i3d tsm] [--rounds N] [--copies N] [--untrained] [--work DIR]

DATA holds `formats/`, whose full-length clips are timed, and `video/`, for the head and the calibration.
The paths in torch use a GPU if there is one: stock in float32 and ours in float16, as each does by default.
"""

import argparse
import json
import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from resnet50_models import ARCHITECTURES, exported, saved_model, split_training_clips, untrained_model
from watched import watched

from mpu_action.backbones.engines import why_not
from mpu_action.report.tables import MISSING, Table, as_text

# Those of formats/ that last seconds, and whose frames stock MMAction2 counts rightly.
VIDEOS = ("v_SoccerJuggling_g23_c01.avi", "SOX5yA1l24A.mp4", "flipping_a_pancake.mkv", "demo_skeleton.mp4")
HEADER = (
    "Path",
    "Videos/s",
    "Speed",
    "First answer, s",
    "Sooner",
    "Peak MB",
    "Decode, preprocess, network, s",
    "Logits off by",
    "Videos/s in each round",
)


@dataclass(frozen=True)
class Measured:
    videos_per_s: float
    first_answer_s: float
    peak_mb: float
    split: dict[str, float]
    logits: np.ndarray


def measure(path: str, model: Path, videos: list[Path]) -> Measured:
    run = watched([sys.executable, Path(__file__).with_name("inference_paths.py"), path, model, *videos])
    lines = [json.loads(line) for line in run.output.splitlines() if line.startswith('{"at"')]
    first, *answers = [line for line in lines if "logits" in line][: 1 + len(videos)]
    return Measured(
        len(answers) / (answers[-1]["at"] - first["at"]),
        first["at"] - run.started_at,
        run.peak_mb,
        lines[-1].get("split", {}),
        np.array([line["logits"] for line in answers]),
    )


def median(runs: list[Measured]) -> Measured:
    return Measured(
        statistics.median(run.videos_per_s for run in runs),
        statistics.median(run.first_answer_s for run in runs),
        statistics.median(run.peak_mb for run in runs),
        {part: statistics.median(run.split[part] for run in runs) for part in runs[0].split},
        runs[0].logits,
    )


def copies_of_videos(data: Path, work: Path, copies: int) -> list[Path]:
    """Each under a name of its own, since a list of clips may not repeat one."""
    (folder := work / "videos").mkdir(parents=True, exist_ok=True)
    return [
        shutil.copyfile(data / "formats" / name, folder / f"{copy}-{name}")
        for copy in range(copies)
        for name in VIDEOS
    ]


def table(architecture: str, data: Path, work: Path, rounds: int, copies: int, untrained: bool) -> Table:
    model = (
        untrained_model(architecture, work) if untrained else saved_model(architecture, data / "video", work)
    )
    paths = {
        "stock inference_recognizer": ("stock_inference", model),
        "stock test loop": ("stock_test", model),
        "test": ("our_test", model),
        "predict, torch": ("torch", model),
    }
    if not untrained:
        _, clips = split_training_clips(data / "video")
        paths["predict, ONNX Runtime"] = ("onnxruntime", exported(model, "float32", clips))
        for precision in ("float32", "bfloat16", "int8"):
            if not why_not(precision, "openvino"):
                paths[f"predict, OpenVINO {precision}"] = ("openvino", exported(model, precision, clips))
    videos = copies_of_videos(data, work, copies)
    runs = [{name: measure(*path, videos) for name, path in paths.items()} for _ in range(rounds)]
    results = {name: median([run[name] for run in runs]) for name in paths}
    stock = list(results.values())[:2]
    rows = tuple(
        (
            name,
            f"{each.videos_per_s:.3f}",
            f"{each.videos_per_s / max(other.videos_per_s for other in stock):.2f}×",
            f"{each.first_answer_s:.1f}",
            f"{min(other.first_answer_s for other in stock) / each.first_answer_s:.1f}×",
            f"{each.peak_mb:.0f}",
            ", ".join(f"{seconds:.2f}" for seconds in each.split.values()) or MISSING,
            f"{np.abs(each.logits - stock[0].logits).max():.0e}",
            ", ".join(f"{run[name].videos_per_s:.3f}" for run in runs),
        )
        for name, each in results.items()
    )
    notes = (
        f"Medians of {rounds} rounds of {len(videos)} videos.",
        "Ratios are to the better of the two stock paths. The split is of the first video, run alone.",
        f"The largest logit is {np.abs(stock[0].logits).max():.1f}.",
    )
    return Table(f"{architecture.upper()}-R50", HEADER, rows, notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES)
    parser.add_argument("--work", type=Path, default=Path("work_dirs/speed"), help="keeps models and exports")
    parser.add_argument("--rounds", type=int, default=3, help="each path's median counts")
    parser.add_argument(
        "--copies", type=int, default=1, help="of each video; loaders with many cores read ahead"
    )
    parser.add_argument(
        "--untrained", action="store_true", help="random weights and no exports; needs no video/"
    )
    args = parser.parse_args()
    for architecture in args.architectures:
        result = table(
            architecture, args.data, args.work.absolute(), args.rounds, args.copies, args.untrained
        )
        print(as_text(result), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
