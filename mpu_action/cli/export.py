import argparse
import shlex
from pathlib import Path

from mpu_action.backbones.engines import PRECISIONS
from mpu_action.cli.video_options import add_fps_argument
from mpu_action.errors import InputError
from mpu_action.report.tables import Table, as_text
from mpu_action.text import printable

HELP = "Add ONNX to a model's folder, so that `predict` starts and runs faster, without torch."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a folder from `fit`, or from `test --save-model`")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="the lower ones are faster, and move the scores a little (default: float32)",
    )
    parser.add_argument(
        "--clips",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="PATH",
        help="videos or folders like those you will predict, to calibrate on; they need no labels",
    )
    parser.add_argument(
        "--early-stop",
        action="store_true",
        help="for a model from `test --save-model`: skip a video's remaining views once the first ones "
        "are decisive",
    )
    add_fps_argument(parser)


def run(args: argparse.Namespace) -> None:
    from mpu_action.export.exporter import export_model
    from mpu_action.files import as_path
    from mpu_action.formats import EXPORT
    from mpu_action.model.folder import read_manifest
    from mpu_action.progress import Notes

    calibrates = args.precision != "float32" or args.early_stop
    if calibrates and not args.clips:
        raise InputError(
            "a lower precision and --early-stop are calibrated on your videos: add --clips FOLDER"
        )
    if args.clips and not calibrates:
        raise InputError("float32 changes no answer and needs no --clips; did you mean --precision int8?")
    folder = as_path(args.model)
    export = export_model(folder, args.precision, args.clips, args.early_stop, Notes(quiet=False), args.fps)
    if check := export.check:
        threshold, clips = read_manifest(folder)["threshold"], check["clips"]
        rows = [
            ("Decisions changed", f"{check['decisions_changed']} ({check['decisions_changed'] / clips:.1%})"),
            ("Closest class changed", f"{check['closest_changed']} ({check['closest_changed'] / clips:.1%})"),
            ("Rejected", f"{check['rejected_before']} -> {check['rejected_after']}"),
            ("Threshold", f"{threshold:#.4g} -> {threshold + export.threshold_shift:#.4g}"),
        ]
        if "views_run" in check:
            rows.append(("Views run", f"{check['views_run']:.0%}"))
        print(
            as_text(Table(f"Against float32, on {clips} clips", ("Figure", "Value"), tuple(rows))), end="\n\n"
        )
    print(printable(f"Wrote {folder / EXPORT} in {export.precision}."))
    print(printable(f"Next: mpu-action predict {shlex.quote(str(args.model))} VIDEO..."))
