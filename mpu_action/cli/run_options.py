"""The flags that `train`, `test` and `suite` share."""

import argparse
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpu_action.engine.config import RunConfig


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="DIR",
        help="a prepared folder, a CSV with a split column, or a folder of image sets",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="of lists that are not Unicode, such as cp1251 (default: a guess)"
    )
    parser.add_argument(
        "--amp", action=argparse.BooleanOptionalAction, help="use mixed precision (default: on a GPU alone)"
    )
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings of the config, such as train_cfg.max_epochs=2",
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", metavar="DIR", help="the run's folder (default: work_dirs/CONFIG)")
    add_config_options(parser)
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), help="for many processes")
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help=argparse.SUPPRESS)


def options_from(args: argparse.Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    """`--cfg-options`, and those of `flags` (config key -> value) that were given."""
    from mpu_action.engine.config import parse_options

    flags = {"data.root": args.data, "data.encoding": args.encoding, **flags}
    return parse_options(args.cfg_options) | {key: value for key, value in flags.items() if value is not None}


def config_from(args: argparse.Namespace, flags: dict[str, Any]) -> "RunConfig":
    from mpu_action.engine.config import load_config

    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    flags = {"work_dir": args.work_dir, "launcher": args.launcher, "randomness.seed": args.seed, **flags}
    return load_config(args.config, options_from(args, flags))
