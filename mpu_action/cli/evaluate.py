"""`mpu-action evaluate`: figures from a score file, with no model."""

import argparse
import sys

from mpu_action.cli.scoring_options import add_settings, check_scorers, finite_number, settings_from
from mpu_action.errors import InputError
from mpu_action.files import as_path

HELP = "Give the open-set figures of a score file, ours or DEAR's, or of your own arrays."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scores",
        type=as_path,
        metavar="SCORES",
        help="a score file, a run's folder, a model from `fit`, or an .npz of known_logits, known_labels and "
        "unknown_logits",
    )
    add_settings(parser)
    parser.add_argument(
        "--threshold",
        type=finite_number,
        metavar="T",
        help="answer 'unknown' above this uncertainty, in the scorer's units, instead of finding a threshold",
    )
    parser.add_argument(
        "--out", type=as_path, metavar="DIR", help="also save the figures and the report here"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, with figures in percent")


def run(args: argparse.Namespace) -> None:
    from mpu_action.evaluation.evaluate import evaluate
    from mpu_action.evaluation.score_file import load_scores
    from mpu_action.report.results import metrics_json, write_evaluation
    from mpu_action.report.text import evaluation_text

    check_scorers(args.scorer, [args.scores])
    scores = load_scores(args.scores)
    try:
        evaluation = evaluate(scores, args.scorer, args.threshold, settings_from(args))
    except InputError as error:
        raise InputError(f"{args.scores}: {error}") from error
    text = write_evaluation(evaluation, args.out) if args.out else evaluation_text(evaluation)
    if args.json:
        for note in evaluation.notes:
            print(f"Note: {note}", file=sys.stderr)
    print(metrics_json(evaluation) if args.json else text)
