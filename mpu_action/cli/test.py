import argparse
from pathlib import Path

from mpu_action.cli.run_options import add_run_options, config_from

HELP = "Score a checkpoint on the known and unknown sets, find the threshold and write the results."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    parser.add_argument("checkpoint", nargs="?", help="a path or URL (default: the work folder's)")
    parser.add_argument(
        "--threshold-from",
        choices=("train", "calibration"),
        help="the training videos, as DEAR does, or the held-out ones (default: the config's)",
    )
    parser.add_argument(
        "--skip-unreadable",
        action="store_const",
        const=True,
        help="go on past videos that cannot be read, and count them in the results",
    )
    parser.add_argument("--seed", type=int, help="seeds a test pipeline that has random steps")
    parser.add_argument("--save-model", type=Path, metavar="DIR", help="also write a model for `predict`")
    add_run_options(parser)


def run(args: argparse.Namespace) -> None:
    from mpu_action.engine.test import plan_test, report_scores, run_test, store_scores
    from mpu_action.model.from_training import ModelSaver, read_weights

    flags = {"open_set.threshold_from": args.threshold_from, "data.skip_unreadable": args.skip_unreadable}
    config = config_from(args, flags)
    plan = plan_test(config, args.checkpoint, read_weights)
    saver = ModelSaver(args.save_model, plan) if args.save_model else None
    scores = run_test(plan, args.amp)
    if scores is not None:
        store_scores(scores, Path(config.work_dir))
        saved = [] if saver is None else [saver.save(scores)]  # unlike the report, it would need a new test
        print(report_scores(scores, Path(config.work_dir)), *saved, sep="\n")
