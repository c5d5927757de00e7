import argparse
import itertools
from pathlib import Path

from mpu_action.errors import InputError

HELP = "Train and test a small TSM on synthetic clips whose classes differ only in motion."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder (default: work_dirs/demo)")


def run(args: argparse.Namespace) -> None:
    from mpu_action.engine.config import load_config
    from mpu_action.engine.test import save_results, score_checkpoint
    from mpu_action.engine.train import train
    from mpu_action.labels.synthetic import write_synthetic_dataset

    out = args.out or _first_free_folder()
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty: choose a new folder")
    print(f"Writing synthetic clips to {out / 'clips'}", flush=True)
    write_synthetic_dataset(out / "clips")
    config = load_config("demo", {"work_dir": str(out), "data.root": str(out / "clips")})
    scores = score_checkpoint(config, train(config))
    assert scores is not None  # there is one process
    print(save_results(scores, out))


def _first_free_folder() -> Path:
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("work_dirs") / name).exists())
