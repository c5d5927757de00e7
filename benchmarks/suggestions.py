"""Measure how often the names that `discover` suggests fit, from Kinetics-400's list and from a user's own.

    python benchmarks/suggestions.py DATA/video [--work-dir DIR]

The model knows the near task's six actions. The footage is its unknown clips, and DATA/footage/outdoors.
A group counts as the action of most of its clips. Which Kinetics names fit each action is model-labelled.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from fit_tasks import task_clips
from recognizer import Bench

from mpu_action.backbones.presets import DEFAULT_PRESET
from mpu_action.discover.discovery import discover
from mpu_action.discover.suggestions import with_suggestions
from mpu_action.evaluation.class_lists import UCF101
from mpu_action.progress import Notes
from mpu_action.report.tables import Table, as_text
from mpu_action.video.workers import Workers

# For each action, the starts of the Kinetics names that fit it. Kinetics has no handstand.
FITTING = {
    "Basketball": ("shooting basketball", "playing basketball", "dribbling basketball"),
    "Biking": ("riding a bike", "riding mountain bike", "biking through snow"),
    "Diving": ("springboard diving", "diving cliff"),
    "SkyDiving": ("skydiving",),
    "Surfing": ("surfing water",),
    "Swing": ("swinging on something",),
    "WalkingWithDog": ("walking the dog",),
    "HandstandWalking": (),
    "Lunges": ("lunge",),
    "TrampolineJumping": ("bouncing on trampoline",),
    "WallPushups": ("push up",),
}


def spelt_out(name: str) -> str:
    return "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in name).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="the folder that holds UCF-101 and its splits")
    parser.add_argument("--work-dir", type=Path, help="keeps the features, as for recognizer.py")
    args = parser.parse_args()
    train, _, unknown = task_clips("near", args.root)
    outdoors = sorted(args.root.resolve().with_name("footage").glob("outdoors/*/*"))
    with tempfile.TemporaryDirectory() as scratch, Workers() as workers:
        bench, notes = Bench(DEFAULT_PRESET, args.work_dir or Path(scratch)), Notes(quiet=False)
        model = bench.model(train)
        for title, paths in (("outdoors", outdoors), ("near", list(unknown))):
            found, rows = discover(model, paths, None, bench.work / "cache", workers, notes), []
            kinetics, own = (
                with_suggestions(found, model.backbone, names, notes).groups
                for names in ((), [spelt_out(name) for name in UCF101])
            )
            for group, same in zip(kinetics, own, strict=True):
                if group.number:
                    ((action, count),) = Counter(Path(path).parent.name for path in group.paths).most_common(
                        1
                    )
                    fits = any(name.startswith(FITTING[action]) for name in group.suggestions)
                    marks = (
                        "yes" if each else "no" for each in (fits, spelt_out(action) in same.suggestions)
                    )
                    rows.append(
                        (action, f"{count} of {len(group.clips)}", *marks, " / ".join(group.suggestions))
                    )
            header = ("Action", "Its clips", "Kinetics fits", "UCF-101's fits", "From Kinetics")
            heading = f"{title}: {found.rejected} of {found.total} clips rejected"
            print(as_text(Table(heading, header, tuple(rows), text_columns=(0, 4))), end="\n\n")


if __name__ == "__main__":
    main()
