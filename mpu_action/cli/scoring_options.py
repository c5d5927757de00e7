"""The options that `evaluate` and `compare` share."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from mpu_action.evaluation.class_lists import OVERLAPS
from mpu_action.evaluation.settings import Settings
from mpu_action.scoring.registering import IMPORT_HINT
from mpu_action.scoring.scorer import ALL_SCORERS, SCORERS, STORED


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scorer",
        action="append",
        default=[],
        type=str.lower,
        metavar="NAME",
        help=f"one of {', '.join(SCORERS)}; {STORED} for the uncertainty in a DEAR file or your arrays; "
        "all for every one that applies. May be repeated (default: the run's own)",
    )
    parser.add_argument(
        "--threshold-from",
        choices=["train", "calibration"],
        help="find the threshold on the training set, as DEAR does, or on the held-out calibration set "
        "(default: as the run's config says)",
    )
    parser.add_argument(
        "--keep", type=_share, metavar="SHARE", help="the share of that set to keep, such as 0.95"
    )
    parser.add_argument(
        "--exclude",
        type=str.lower,
        choices=list(OVERLAPS),
        help="leave out the HMDB-51 classes that overlap UCF-101: PSL's 8 or SOAR's 12",
    )
    parser.add_argument(
        "--clamp", type=_clamp, metavar="C", help="limit logits to ±C before exp evidence, or 'none'"
    )


def settings_from(args: argparse.Namespace) -> Settings:
    return Settings(args.threshold_from, args.keep, args.exclude, args.clamp)


def check_scorers(names: Sequence[str], runs: Sequence[Path]) -> None:
    """Refuse a name as argparse would, unless it is a plug-in's whose scores one of the runs has stored."""
    from mpu_action.evaluation.score_file import load_scores

    choices = [*SCORERS, STORED, ALL_SCORERS]
    for name in names:
        if name not in choices and not any(name in load_scores(run).recorded for run in runs):
            cause = f"invalid choice: {name!r} (choose from {', '.join(choices)}). {IMPORT_HINT}"
            raise argparse.ArgumentError(None, f"argument --scorer: {cause}")


def finite_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")
    return value


def _share(text: str) -> float:
    if not 0 < (value := finite_number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most 1; for 95% give 0.95")
    return value


def _clamp(text: str) -> float:
    if text.lower() == "none":
        return math.inf
    if (value := finite_number(text)) <= 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number or 'none'")
    return value
