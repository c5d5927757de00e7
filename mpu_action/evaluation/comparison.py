"""Several runs side by side: means over seeds, bootstrap intervals and paired tests, as plain data."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.errors import InputError, some
from mpu_action.evaluation.bootstrap import Bootstrap, fingerprint
from mpu_action.evaluation.evaluate import evaluate, table_rows
from mpu_action.evaluation.method import evaluate_method
from mpu_action.evaluation.notes import data_notes, rule_notes, scorer_notes, settings_notes
from mpu_action.evaluation.plain_arrays import is_absent, is_plain
from mpu_action.evaluation.rows import Entry, Row, Run, estimated_row, grouped, sort_into_rows
from mpu_action.evaluation.score_file import SCORES_NAME, load_scores, score_path
from mpu_action.evaluation.settings import Settings, takes_clamp
from mpu_action.evaluation.significance import Difference, paired_differences, unpaired_rows
from mpu_action.formats import REPORT
from mpu_action.scoring.dirichlet import MEASURES
from mpu_action.scoring.scores import ScoredSet, Scores


@dataclass(frozen=True)
class Benchmark:
    """The runs of one table: they share their known classes, or the pool that those were drawn from."""

    name: str
    protocol: str
    dataset: str | None  # as the image runs name it, such as "cifar100"
    unknown_sets: tuple[str, ...]
    rows: tuple[Row, ...]
    measures: dict[str, dict[str, Row]]  # images only: Dirichlet method -> measure -> its row
    reference: str  # the label of the row that the others are tested against
    differences: tuple[Difference, ...]  # from the reference
    leads: tuple[Difference, ...]  # of each column's leader over its runner-up
    resamples: int  # of the bootstrap behind the intervals and the differences
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """A run to compare. It is loaded when its turn comes, as many runs' features would not fit in memory."""

    name: str
    load: Callable[[], Scores]
    threshold: float | None = None  # for the only scorer compared, or else the run's own


def file_sources(paths: Sequence[Path | str], thresholds: Mapping[Any, float] | None = None) -> list[Source]:
    """Score files or run folders, with the `thresholds` that are given for some of them."""
    files = [score_path(path) for path in paths]
    resolved = [file.resolve() for file in files]
    if twice := [file for file in files if resolved.count(file.resolve()) > 1]:
        raise InputError(f"{twice[0]} is given twice")
    given = {score_path(path).resolve(): value for path, value in (thresholds or {}).items()}
    if strays := given.keys() - resolved:
        raise InputError(f"{min(strays)} has a threshold, but is not among the files to compare")
    return [Source(_run_name(file), partial(load_scores, file), given.get(file.resolve())) for file in files]


def compare(
    paths: Sequence[Path | str],
    scorers: Sequence[str] = (),
    thresholds: Mapping[Path, float] | None = None,
    settings: Settings | None = None,
    reference: str | None = None,
    resamples: int = 1000,
) -> tuple[Benchmark, ...]:
    """Compare score files or run folders."""
    return compare_sources(file_sources(paths, thresholds), scorers, settings, reference, resamples)


def compare_sources(
    sources: Sequence[Source],
    scorers: Sequence[str] = (),
    settings: Settings | None = None,
    reference: str | None = None,
    resamples: int = 1000,
) -> tuple[Benchmark, ...]:
    """The `reference` is a row's label; by default it is the first row scored by MPU, or else the first."""
    if not sources:
        raise InputError("there is nothing to compare")
    recordings: dict[Any, np.ndarray] = {}
    runs = [_run(source, scorers, settings, recordings) for source in sources]
    if settings and settings.clamp and not any(run.evaluation.settings.clamp for run in runs):
        raise InputError("the clamp applies to the logits of exp evidence, and no run holds any")
    bootstrap = Bootstrap(resamples)
    benchmarks = tuple(_benchmark(group, reference, bootstrap) for group in grouped(runs, _known_classes))
    names = [benchmark.name for benchmark in benchmarks]
    benchmarks = tuple(
        replace(each, name=f"{each.name}, class list {number}") if names.count(each.name) > 1 else each
        for number, each in enumerate(benchmarks, start=1)
    )
    if reference is not None and all(benchmark.reference != reference for benchmark in benchmarks):
        labels = ", ".join(repr(row.label) for benchmark in benchmarks for row in benchmark.rows)
        raise InputError(f"there is no row {reference!r} to use as the reference; the rows are {labels}")
    return benchmarks


def _run(
    source: Source, scorers: Sequence[str], settings: Settings | None, recordings: dict[Any, np.ndarray]
) -> Run:
    scores, threshold = source.load(), source.threshold
    if settings and not takes_clamp(scores):
        settings = replace(settings, clamp=None)
    try:
        compared = list(table_rows(scores, scorers).values())
        thresholded = compared[0] if len(compared) == 1 else scores.scorer
        if threshold is not None and thresholded not in compared:
            raise InputError(
                f"one threshold cannot serve {' and '.join(compared)}: compare one scorer, or add its own "
                f"scorer, {scores.scorer}, which then gets the threshold"
            )
        evaluation = evaluate(scores, scorers, settings=settings)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    scores = evaluation.scores
    methods = tuple(
        evaluate_method(scores, method.label, method.scorer, threshold)
        if threshold is not None and method.scorer == thresholded
        else method
        for method in evaluation.methods
    )
    notes = (*data_notes(scores), *scorer_notes(scores, methods))
    light = replace(scores, sets=tuple(_light(part, recordings) for part in scores.sets))
    fingerprints = {part.name: fingerprint(part) for part in _tested_sets(light)}
    return Run(source.name, replace(evaluation, scores=light, methods=methods), fingerprints, notes)


def _run_name(file: Path) -> str:
    folder = file.parent.parent if file.parent.name == REPORT else file.parent
    return str(folder if file.name == SCORES_NAME else file)


def _light(part: ScoredSet, recordings: dict[Any, np.ndarray]) -> ScoredSet:
    """The set without its bulky outputs. Fits of the same clips all take the first one's `recordings`.

    Each fit finds near-duplicates with its own backbone, and paired tests must resample the same groups.
    """
    if not part.is_cross_validated:
        return replace(part, outputs={})
    groups = recordings.setdefault((*part.ids, *part.labels), part.groups)
    return replace(part, groups=groups, outputs={"fold": part.outputs["fold"]})


def _known_classes(run: Run) -> Hashable:
    scores = run.evaluation.scores
    pool = (str(scores.run.get("class_pool")), len(scores.class_names))
    return (
        scores.protocol,
        str(scores.run.get("dataset")) * (scores.protocol == "image"),
        scores.class_names if scores.class_split is None else pool,
    )


def _benchmark(runs: list[Run], reference: str | None, bootstrap: Bootstrap) -> Benchmark:
    scores = runs[0].evaluation.scores
    dataset = scores.run.get("dataset") if scores.protocol == "image" else None
    sets = _line_up_sets(runs)
    labelled, notes = sort_into_rows(
        [Entry(run, method) for run in runs for method in run.evaluation.methods]
    )
    rows = [
        estimated_row(label, entries, sets[entries[0].run], bootstrap) for label, entries in labelled.items()
    ]
    baseline = min(rows, key=lambda row: (row.label != reference, row.scorer != "mpu"))
    differences, leads = paired_differences(rows, baseline)
    if unpaired := [row.label for row in unpaired_rows(rows, baseline)]:
        other = "samples" if scores.class_split is None else "class splits or samples"
        notes.append(
            f"Tested on other {other} than {baseline.label}, so not comparable with it there and left out of "
            f"those paired tests: {', '.join(unpaired)}."
        )
    methods = [row.entries[0].method for row in rows]
    return Benchmark(
        name=str(dataset or scores.known.name),
        protocol=scores.protocol,
        dataset=dataset and str(dataset),
        unknown_sets=tuple(dict.fromkeys(name for run in runs for name in sets[run] if name is not None)),
        rows=tuple(rows),
        measures=_measure_rows(runs, sets) if scores.protocol == "image" else {},
        reference=baseline.label,
        differences=tuple(differences),
        leads=tuple(leads),
        resamples=bootstrap.resamples,
        notes=(*notes, *_run_notes(runs), *rule_notes([run.evaluation.scores for run in runs], methods)),
    )


def _line_up_sets(runs: list[Run]) -> dict[Run, dict[str | None, str]]:
    """Match each run's sets to columns, as `Row.sets`: by name, or else by having the same classes."""
    columns: dict[str, tuple[str, ...]] = {}
    lined_up = {}
    for run in runs:
        scores = run.evaluation.scores
        sets: dict[str | None, str] = {None: scores.known.name}
        for part in scores.with_role("unknown"):
            free = [name for name in columns if name not in run.fingerprints and name not in sets]
            alike = [name for name in free if columns[name] == part.class_names and len(part.class_names) > 1]
            column = part.name if part.name in columns or not alike else alike[0]
            columns.setdefault(column, part.class_names)
            sets[column] = part.name
        lined_up[run] = sets
    return lined_up


def _measure_rows(runs: list[Run], sets: dict[Run, dict[str | None, str]]) -> dict[str, dict[str, Row]]:
    table: dict[str, dict[str, Row]] = {}
    for measure in MEASURES:
        entries = [
            Entry(run, replace(run.evaluation.measures[measure], label=_method_name(run)))
            for run in runs
            if measure in run.evaluation.measures
        ]
        for label, seeds in sort_into_rows(entries)[0].items():
            table.setdefault(label, {})[measure] = estimated_row(
                label, seeds, sets[seeds[0].run], Bootstrap(0)
            )
    return table


def _method_name(run: Run) -> str:
    return str(run.evaluation.scores.run.get("method") or run.evaluation.main.label)


def _run_notes(runs: list[Run]) -> list[str]:
    notes: list[str] = []
    undecided = [run.name for run in runs if run.evaluation.main.threshold_from is None]
    if undecided and runs[0].evaluation.scores.protocol == "video":
        has, it = ("has", "it") if len(undecided) == 1 else ("have", "each")
        notes.append(f"{some(undecided)} {has} no threshold; give {it} one with --threshold FILE=T.")
    about: dict[str, list[str]] = {}
    for run in runs:
        scores = run.evaluation.scores
        for note in run.notes:
            about.setdefault(note, []).append(run.name)
        notes += settings_notes(run.evaluation.settings)
        if scores.run.get("source") == "DEAR":
            notes.append(
                "DEAR's files name no videos or recordings. Their clips are resampled singly, which makes "
                "intervals too narrow, and two files with the same labels are taken for the same videos."
            )
        if is_plain(scores) and any(is_absent(scores, part, "ids") for part in _tested_sets(scores)):
            notes.append(
                "Arrays with no ids are taken for the same samples if their labels and groups agree."
            )
        if is_plain(scores) and any(is_absent(scores, part, "groups") for part in _tested_sets(scores)):
            notes.append(
                "Samples with no groups are resampled singly, which makes intervals too narrow if several "
                "come from one recording."
            )
    own = [note if len(names) == len(runs) > 1 else f"{some(names)}: {note}" for note, names in about.items()]
    return [*own, *dict.fromkeys(notes)]


def _tested_sets(scores: Scores) -> tuple[ScoredSet, ...]:
    return (scores.known, *scores.with_role("unknown"))
