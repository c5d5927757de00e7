"""Measure `fit` on the mini benchmark: accuracy, rejection, calibration and time.

    python benchmarks/recognizer.py DATA/video [--preset fast]

Each of the 690 clips goes through the backbone once, and every row is computed from those features.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch

from mpu_action import Recognizer
from mpu_action.arrays import Arrays
from mpu_action.backbones.cache import FeatureCache
from mpu_action.backbones.catalogue import preset_backbone
from mpu_action.backbones.embedding import embed_videos
from mpu_action.backbones.motion.moments import MOMENTS_PER_CLIP
from mpu_action.backbones.presets import PRESETS
from mpu_action.evaluation.ranking import rank_second_higher
from mpu_action.labels.lists import recording_of
from mpu_action.labels.tasks import TASKS, build_task
from mpu_action.model.model import Model
from mpu_action.report.tables import Table, as_text
from mpu_action.scoring.thresholds import is_unknown
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import content_digest
from mpu_action.video.workers import Workers

SPLITS = 6
Clips = dict[Path, str]  # each one's label


@dataclass
class Bench:
    preset: str
    work: Path

    def __post_init__(self) -> None:
        self.backbone = preset_backbone(self.preset)
        self.cache = FeatureCache(self.work / "cache", self.backbone)

    def timed_fit(self, clips: Clips) -> float:
        """Seconds for the whole command, from starting Python to the written report."""
        listing = self.work / "train.csv"
        with listing.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(clips.items())
        with tempfile.TemporaryDirectory() as out:
            options = ["--out", out, "--preset", self.preset, "--cache", str(self.work / "cache")]
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "mpu_action", "fit", str(listing), *options], check=True)
            return time.perf_counter() - start

    def features(self, paths: list[Path]) -> dict[Path, Arrays]:
        digests = {path: content_digest(path) for path in paths}
        new = [path for path in paths if not self.cache.has(digests[path])]
        with Workers() as workers:
            for path, (_, result) in zip(new, embed_videos(self.backbone, new, workers), strict=True):
                if isinstance(result, VideoError):
                    raise result
                self.cache.put(digests[path], result)
        return {path: self.cache.get(digests[path]) or {} for path in paths}

    def model(self, clips: Clips, scorer: str) -> Model:
        options = {"preset": self.preset, "scorer": scorer, "cache": self.work / "cache", "quiet": True}
        return Recognizer.fit(list(clips), list(clips.values()), **options)._model  # type: ignore[arg-type]


def task_clips(name: str, root: Path) -> tuple[Clips, Clips, Clips]:
    dataset, _ = build_task(TASKS[name], 1, root, {}, Path())

    def clips(role: str) -> Clips:
        listing = dataset.lists[role]
        names = dataset.unknown_class_names if role == "unknown" else dataset.class_names
        return {(listing.root / clip.path).resolve(): names[clip.label] for clip in listing.clips}

    return clips("train"), clips("known"), clips("unknown")


def figures(model: Model, known: Clips, unknown: Clips, features: dict[Path, Arrays]) -> np.ndarray:
    """Accuracy, AUROC, known kept and unknown rejected, in percent."""
    sure, unsure = (model.answers([features[path] for path in clips]) for clips in (known, unknown))
    right = np.array(model.class_names)[sure.predictions] == list(known.values())
    auroc = rank_second_higher(sure.uncertainty, unsure.uncertainty).auroc()
    rejected = [is_unknown(each.uncertainty, model.threshold).mean() for each in (sure, unsure)]
    return 100 * np.array([right.mean(), auroc, 1 - rejected[0], rejected[1]])


def resplit(train: Clips, known: Clips, seed: int) -> tuple[Clips, Clips]:
    """All known clips, split anew by recording, with each class's training share as it was."""
    rng, clips, held_out = np.random.default_rng(seed), train | known, set()
    for label in sorted(set(clips.values())):
        recordings = [recording_of(path.name) for path in clips if clips[path] == label]
        left = sum(each == label for each in known.values())
        for recording in rng.permutation(sorted(set(recordings))):
            if left > recordings.count(recording) / 2:
                held_out.add(recording)
                left -= recordings.count(recording)
    test = {path: label for path, label in clips.items() if recording_of(path.name) in held_out}
    return {path: label for path, label in clips.items() if path not in test}, test


def bare_forward_s(repeats: int = 6) -> list[float]:
    """Seconds for one clip's frames through stock timm, in eager float32 on all cores, after a warm-up."""
    model = timm.create_model("vit_small_patch14_dinov2", img_size=(168, 224), num_classes=0).eval()
    frames, seconds = torch.randn(MOMENTS_PER_CLIP, 3, 168, 224), []
    with torch.inference_mode():
        for _ in range(1 + repeats):
            start = time.perf_counter()
            model(frames)
            seconds.append(time.perf_counter() - start)
    return seconds[1:]


def time_rows(bench: Bench, train: Clips) -> list[tuple[str, ...]]:
    bare = bare_forward_s()
    first, second = bench.timed_fit(train), bench.timed_fit(train)
    whole = float(np.median(bare + bare_forward_s())) * len(train)
    print(f"First fit {first:.0f} s, second {second:.1f} s, bare forward {whole:.0f} s", flush=True)
    return [
        ("first fit, over the bare forward", f"{first / whole:.2f}×"),
        ("second fit, over the first", f"{second / first:.2f}×"),
    ]


def run(bench: Bench, root: Path) -> str:
    far, near = task_clips("far", root), task_clips("near", root)
    timed = [] if any(bench.cache.folder.iterdir()) else time_rows(bench, far[0])
    features = bench.features([path for clips in far for path in clips])

    def measure(train: Clips, known: Clips, unknown: Clips, scorer: str, name: str) -> np.ndarray:
        row = figures(bench.model(train, scorer), known, unknown, features)
        print(f"{name}, {scorer}: {row.round(1)}", file=sys.stderr, flush=True)  # in case the run is cut off
        return row

    results = {
        (task, scorer): measure(train, known, unknown, scorer, task)
        for task, (train, known, unknown) in (("far", far), ("near", near))
        for scorer in ("fusion", "mpu")
    }
    splits = [resplit(far[0], far[1], seed) for seed in range(SPLITS)]
    resplits = np.array([measure(train, known, far[2], "fusion", "new split") for train, known in splits])
    kept, rejected = resplits.mean(axis=0)[2:]
    summary = [
        ("far: accuracy", f"{results['far', 'fusion'][0]:.1f}"),
        ("far: AUROC", f"{results['far', 'fusion'][1]:.1f}"),
        ("near: AUROC", f"{results['near', 'fusion'][1]:.1f}"),
        (f"far: known kept, mean of {SPLITS} splits", f"{kept:.1f}"),
        (f"far: unknown rejected, mean of {SPLITS} splits", f"{rejected:.1f}"),
        *timed,
    ]
    details = {f"{task}, {scorer}": row for (task, scorer), row in results.items()}
    details |= {f"far, fusion, split {seed}": row for seed, row in enumerate(resplits)}
    rows = tuple((name, *(f"{value:.1f}" for value in row)) for name, row in details.items())
    tables = (
        Table("All runs", ("Run", "Accuracy", "AUROC", "Known kept", "Unknown rejected"), rows),
        Table(
            f"Preset {bench.preset}, {os.cpu_count()} cores",
            ("Figure", "Measured"),
            tuple(summary),
        ),
    )
    return "\n\n".join(map(as_text, tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="the folder that holds UCF-101, hmdb51 and their splits")
    parser.add_argument("--preset", choices=PRESETS, default="quality")
    parser.add_argument("--work-dir", type=Path, help="keeps the features; a second run leaves out the times")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(run(Bench(args.preset, args.work_dir or Path(scratch)), args.root))


if __name__ == "__main__":
    main()
