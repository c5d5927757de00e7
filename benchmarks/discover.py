"""Measure the whole loop of `discover`, naming and `fit` on the near task.

    python benchmarks/discover.py DATA/video [--preset fast] [--stand-ins]

The unsorted footage is the training clips of the four unknown classes, and each group is named after the
class of most of its clips. --stand-ins compares ways of grouping on the six known classes' training clips.
"""

import argparse
import csv
import itertools
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from fit_tasks import Clips, task_clips
from recognizer import Bench
from sklearn.cluster import HDBSCAN, AgglomerativeClustering
from sklearn.metrics import normalized_mutual_info_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix

from mpu_action.arrays import Arrays
from mpu_action.backbones.presets import PRESETS
from mpu_action.discover.clustering import find_groups
from mpu_action.model.folder import read_model
from mpu_action.model.model import Model
from mpu_action.report.tables import Table, as_text
from mpu_action.scoring.features import unit_length


def command(*arguments: object) -> tuple[str, float]:
    """What `mpu-action` printed, and the seconds that it took."""
    start, words = time.perf_counter(), [sys.executable, "-m", "mpu_action", *map(str, arguments)]
    output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, time.perf_counter() - start


def write_csv(file: Path, rows: Iterable[Iterable[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as opened:
        csv.writer(opened).writerows(rows)


def agreement(truth: Sequence[str], groups: Sequence[object]) -> tuple[float, float]:
    """Purity and NMI, in percent."""
    purity = contingency_matrix(truth, groups).max(axis=0).sum() / len(truth)
    return 100 * purity, 100 * normalized_mutual_info_score(truth, groups)


def name_groups(sheet: Path, truth: dict[str, str]) -> tuple[list[str], list[str]]:
    """Fill one cell for each group. Returns each rejected clip's class and group."""
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    clips = [(truth[Path(row["path"]).name], row["discovered_group"]) for row in rows if row["link"]]
    for row in (row for row in rows if not row["link"]):
        classes = Counter(label for label, group in clips if group == row["discovered_group"])
        row["label"] = classes.most_common(1)[0][0]
        print(f"Group {row['discovered_group']}: {dict(classes.most_common())}", file=sys.stderr)
    write_csv(sheet, [rows[0].keys(), *(row.values() for row in rows)])
    return [label for label, _ in clips], [group for _, group in clips]


def test_row(
    name: str, model: Model, test: Clips, known: set[str], features: dict[Path, Arrays]
) -> tuple[str, ...]:
    answers = model.answers([features[path] for path in test])
    right = np.array(model.class_names)[answers.predictions] == list(test.values())
    old = np.array([label in known for label in test.values()])
    shares = (right, right[old], right[~old], right & (answers.decisions == answers.predictions))
    return (name, str(len(model.class_names)), *(f"{100 * each.mean():.1f}" for each in shares))


def rejected_points(model: Model, clips: Clips, features: dict[Path, Arrays]) -> tuple[list[str], np.ndarray]:
    """The classes of the rejected clips, and what `discover` groups them by."""
    paths = [path for path in clips if model.predict(features[path]).label is None]
    return [clips[path] for path in paths], np.stack(
        [unit_length(model.head.last_layer_input(features[path])) for path in paths]
    )


def whole_loop(bench: Bench, root: Path, work: Path) -> list[Table]:
    (everything, test, unrelated), (train, _, _) = task_clips("far", root), task_clips("near", root)
    footage = {path: label for path, label in everything.items() if path not in train}
    features = bench.features([*test, *everything, *unrelated])
    write_csv(work / "train.csv", train.items())
    (work / "footage").mkdir()
    for path in footage:
        shutil.copy(path, work / "footage")

    options = ("--preset", bench.preset, "--cache", bench.work / "cache")
    command("fit", work / "train.csv", "--out", work / "model", *options)
    output, discover_s = command("discover", work / "model", work / "footage", "--out", work / "review")
    truth, groups = name_groups(work / "review/names.csv", {path.name: footage[path] for path in footage})
    _, refit_s = command(*shlex.split(output.rpartition("Next:")[2])[1:])

    models = {
        "before": read_model(work / "model"),
        "after naming the groups": read_model(work / "model_v2"),
        "with full labels": bench.model(everything),
    }
    purity, nmi = agreement(truth, groups)
    classes, points = rejected_points(models["with full labels"], unrelated, features)
    others = tuple(
        (name, *(f"{each:.1f}" for each in agreement(classes, found)), str(max(found)))
        for name, count in (("found", None), ("told", len(set(classes))))
        for found in [find_groups(points, count).tolist()]
    )
    title = f"The far task's {len(classes)} rejected unknown clips, of {len(set(classes))} classes"
    figures = (
        ("Footage rejected", f"{100 * len(truth) / len(footage):.1f}% ({len(truth)} of {len(footage)})"),
        ("Groups", str(len(set(groups) - {""}))),
        ("Clips in no group", str(groups.count(""))),
        ("Purity", f"{purity:.1f}"),
        ("NMI", f"{nmi:.1f}"),
        ("discover, from cached features", f"{discover_s:.1f} s"),
        ("fit with the names, from cached features", f"{refit_s:.1f} s"),
    )
    header = ("Model", "Classes", "Accuracy", "on the old", "on the new", "Kept and right")
    rows = tuple(test_row(name, model, test, set(train.values()), features) for name, model in models.items())
    return [
        Table(f"Preset {bench.preset}", ("Figure", "Measured"), figures),
        Table(f"The {len(test)} test clips of all ten classes", header, rows),
        Table(title, ("Number of groups", "Purity", "NMI", "Groups"), others),
    ]


def by_silhouette(linkage: str, metric: str) -> Callable[[np.ndarray], np.ndarray]:
    def grouped(points: np.ndarray) -> np.ndarray:
        counts = range(2, max(2, int(len(points) ** 0.5)) + 1)
        tries = (
            AgglomerativeClustering(n, metric=metric, linkage=linkage).fit_predict(points) for n in counts
        )
        return max(tries, key=lambda groups: silhouette_score(points, groups, metric="cosine"))

    return grouped


def stand_ins(bench: Bench, root: Path) -> list[Table]:
    """Two, three or four known classes are hidden from the model, in every third of the possible ways."""
    train, _, _ = task_clips("near", root)
    features, classes = bench.features(list(train)), sorted(set(train.values()))
    methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "spectral, by eigengap (discover)": find_groups,
        "average linkage, by silhouette": by_silhouette("average", "cosine"),
        "Ward, by silhouette": by_silhouette("ward", "euclidean"),
        "HDBSCAN": HDBSCAN(min_samples=3, copy=True).fit_predict,
    }
    choices = [each for count in (2, 3, 4) for each in itertools.combinations(classes, count)][::3]
    results = []
    for hidden in choices:
        model = bench.model({path: label for path, label in train.items() if label not in hidden})
        footage = {path: label for path, label in train.items() if label in hidden}
        truth, points = rejected_points(model, footage, features)
        found = [method(points).tolist() for method in methods.values()]
        results.append([(*agreement(truth, each), len(set(each))) for each in found])
    means = np.mean(results, axis=0)
    rows = tuple((name, *(f"{each:.1f}" for each in row)) for name, row in zip(methods, means, strict=True))
    title = f"Means over {len(choices)} choices of {np.mean([*map(len, choices)]):.1f} hidden classes"
    return [Table(title, ("Method", "Purity", "NMI", "Groups"), rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="the folder that holds UCF-101 and its splits")
    parser.add_argument("--preset", choices=PRESETS, default="quality")
    parser.add_argument("--stand-ins", action="store_true", help="compare ways of grouping instead")
    parser.add_argument("--work-dir", type=Path, help="keeps the features, as for recognizer.py")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.preset, args.work_dir or Path(scratch))
        tables = (
            stand_ins(bench, args.root) if args.stand_ins else whole_loop(bench, args.root, Path(scratch))
        )
    print("\n\n".join(map(as_text, tables)))


if __name__ == "__main__":
    main()
