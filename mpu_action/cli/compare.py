"""`mpu-action compare`: the papers' tables from several runs."""

import argparse
from pathlib import Path

from mpu_action.cli.scoring_options import add_settings, check_scorers, finite_number, settings_from
from mpu_action.errors import InputError
from mpu_action.files import as_path

HELP = "Compare runs or score files: means over seeds and class splits, intervals and paired tests."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=as_path,
        metavar="RUN_OR_FILE",
        help="run folders, models from `fit`, our score files or DEAR's, or .npz files of plain arrays",
    )
    parser.add_argument(
        "--out",
        type=as_path,
        metavar="DIR",
        help="also save the tables here, as text, Markdown, CSV and LaTeX",
    )
    add_settings(parser)
    parser.add_argument(
        "--threshold",
        action="append",
        default=[],
        type=_file_threshold,
        metavar="FILE=T",
        help="a threshold for one file, as DEAR's need: for the only scorer compared, or else the "
        "file's own. May be repeated",
    )
    parser.add_argument(
        "--reference",
        metavar="LABEL",
        help="the row to test the others against (default: the first scored by MPU, or else the first)",
    )
    parser.add_argument(
        "--resamples",
        type=_resamples,
        default=1000,
        metavar="N",
        help="for the bootstrap; 0 leaves out the intervals and tests (default: %(default)s)",
    )
    parser.add_argument(
        "--columns",
        action="extend",
        default=[],
        type=lambda text: [name for name in text.split(",") if name.strip()],
        metavar="KEY,...",
        help="the main table's columns, such as auroc,open_maf1,accuracy; auroc:SET is for one unknown set",
    )
    parser.add_argument("--caption", metavar="TEXT", help="the caption in DIR/table.tex, as plain text")
    parser.add_argument("--label", metavar="KEY", help="the label in DIR/table.tex, such as tab:main")


def run(args: argparse.Namespace) -> None:
    from mpu_action.evaluation.comparison import compare
    from mpu_action.report.results import Layout, comparison_text, save_comparison

    if args.out is None and (args.caption or args.label):
        raise InputError("--caption and --label are for DIR/table.tex, so add --out DIR")
    check_scorers(args.scorer, args.runs)
    benchmarks = compare(
        args.runs, args.scorer, dict(args.threshold), settings_from(args), args.reference, args.resamples
    )
    layout = Layout(args.columns, args.caption, args.label)
    print(
        save_comparison(benchmarks, args.out, layout)
        if args.out
        else comparison_text(benchmarks, args.columns)
    )


def _file_threshold(text: str) -> tuple[Path, float]:
    file, _, value = text.rpartition("=")
    if not file:
        raise argparse.ArgumentTypeError(f"{text!r} names no file; write it as in result.npz=0.004549")
    return as_path(file), finite_number(value)


def _resamples(text: str) -> int:
    if not text.isdecimal() or 0 < int(text) < 100:
        raise argparse.ArgumentTypeError(f"{text!r} is neither 0 nor a whole number of at least 100")
    return int(text)
