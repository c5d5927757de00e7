"""The CPU-sized image recipes' Muon beside a grid of AdamW, with the same epochs and schedule.

    python benchmarks/optimisers.py DATA/images [cifar10_mini_uce ...] [--seeds N] [--jobs N]

A run counts with its last epoch's validation accuracy, in float32. No test image is read.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from mpu_action.engine.config import load_config, parse_options
from mpu_action.engine.train import train
from mpu_action.report.tables import Table, as_text

CONFIGS = ("cifar10_mini_uce", "cifar100_mini_uce")
LEARNING_RATES = (0.001, 0.003, 0.01, 0.03)
WEIGHT_DECAYS = (0, 0.1, 0.5)  # with 0, AdamW is Adam


def validation_accuracy(
    name: str, options: dict[str, Any], optimiser: dict[str, Any] | None, seed: int
) -> float:
    """In percent."""
    with tempfile.TemporaryDirectory() as work, contextlib.redirect_stdout(io.StringIO()):
        config = load_config(name, {**options, "work_dir": work, "randomness.seed": seed})
        config.optim_wrapper.optimizer = optimiser or config.optim_wrapper.optimizer
        train(config, amp=False)
        (log,) = Path(work).glob("*/vis_data/scalars.json")
        records = map(json.loads, log.read_text().splitlines())
        return 100 * [record["acc/top1"] for record in records if "acc/top1" in record][-1]


def row(optimiser: str, accuracies: list[float]) -> tuple[str, ...]:
    mean, deviation = statistics.fmean(accuracies), statistics.stdev(accuracies)
    return optimiser, f"{mean:.1f} ± {deviation:.1f}", ", ".join(f"{each:.1f}" for each in accuracies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("configs", nargs="*", default=CONFIGS)
    parser.add_argument("--seeds", type=int, default=5, help="how many, at least 2")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--rates", type=float, nargs="+", default=LEARNING_RATES, help="for AdamW")
    parser.add_argument("--decays", type=float, nargs="+", default=WEIGHT_DECAYS, help="for AdamW")
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error("a standard deviation takes at least 2 seeds")
    options = {"data.root": args.data, **parse_options(args.cfg_options)}
    optimisers = {"Muon, as shipped": None} | {
        f"AdamW, lr {lr}, decay {decay}": {"type": "AdamW", "lr": lr, "weight_decay": decay}
        for decay in args.decays
        for lr in args.rates
    }
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        for name in args.configs:
            runs = {
                each: [
                    pool.submit(validation_accuracy, name, options, optimiser, seed)
                    for seed in range(args.seeds)
                ]
                for each, optimiser in optimisers.items()
            }
            rows = tuple(row(each, [run.result() for run in seeds]) for each, seeds in runs.items())
            header = ("Optimiser", "Validation accuracy, mean ± SD", "Each seed")
            print(as_text(Table(name, header, rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
