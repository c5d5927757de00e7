"""A comparison laid out as the papers' tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpu_action.evaluation.bootstrap import Column
from mpu_action.evaluation.comparison import Benchmark
from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.rows import Estimate, Row
from mpu_action.report.tables import MISSING, Table, number
from mpu_action.report.text import conventions
from mpu_action.scoring.scorer import SCORERS

_POSTER_MEASURES = ("mpu", "de", "mi", "voe")
_DATASET_TITLES = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "svhn": "SVHN",
    "gtsrb": "GTSRB",
    "places365": "Places365",
    "food101": "Food-101",
}
_OVER_SEEDS = "± is the sample standard deviation over seeds."


def benchmark_tables(benchmark: Benchmark) -> list[Table]:
    """The tables that have something to show, with the papers' first."""
    if benchmark.protocol == "video":
        tables = [_video_table(benchmark, name) for name in benchmark.unknown_sets or [None]]
    else:
        tables = [_image_table(benchmark), _image_auroc_table(benchmark)]
        if benchmark.dataset == "cifar100":
            tables = [*_measure_tables(benchmark), *tables]
    tables += [_interval_table(benchmark), _difference_table(benchmark), _claims_table(benchmark)]
    return [table for table in tables if table.rows and len(table.header) > 1]


def figure_records(benchmarks: Sequence[Benchmark]) -> list[Sequence[str | float | None]]:
    """A header, then a record of every figure for each method and unknown set."""
    with_interval = ("accuracy", "misclassification_ap", "open_maf1", "thresholded_auc", "auroc", "ood_ap")
    header = ["benchmark", "method", "scorer", "seeds", "unknown_set", *FIGURES]
    header += [f"{key}_seed_std" for key in FIGURES]
    header += [f"{key}_{end}" for key in with_interval for end in ("low", "high")]
    records: list[Sequence[str | float | None]] = [header]
    for benchmark in benchmarks:
        for row in (*benchmark.rows, *_further_measure_rows(benchmark)):
            for name in [name for name in row.sets if name is not None or len(row.sets) == 1]:
                found = {key: value for (key, of), value in row.estimates.items() if of in (None, name)}
                means = [found[key].mean if key in found else None for key in FIGURES]
                spreads = [found[key].std if key in found else None for key in FIGURES]
                intervals = [found[key].interval if key in found else None for key in with_interval]
                ends = [end for interval in intervals for end in interval or (None, None)]
                records.append(
                    [benchmark.name, row.label, row.scorer, len(row.entries), name, *means, *spreads, *ends]
                )
    return records


def difference_records(benchmarks: Sequence[Benchmark]) -> list[Sequence[str | float | None]]:
    """A header, then a record for each paired test."""
    header = "benchmark method reference figure unknown_set difference low high p p_holm real"
    records: list[Sequence[str | float | None]] = [header.split()]
    for benchmark in benchmarks:
        for each in benchmark.differences:
            result = (each.points, *each.interval, each.p, each.p_holm, "yes" if each.real else "no")
            records.append([benchmark.name, each.label, benchmark.reference, *each.column, *result])
    return records


def _further_measure_rows(benchmark: Benchmark) -> list[Row]:
    shown = {(row.runs, row.scorer) for row in benchmark.rows}
    return [
        replace(row, label=f"{label} + {SCORERS[measure].title}")
        for label, rows in benchmark.measures.items()
        for measure, row in rows.items()
        if (row.runs, measure) not in shown
    ]


def column_title(benchmark: Benchmark, column: Column) -> str:
    """The figure's title, followed by its unknown set if the benchmark has several."""
    several = column.unknown_set is not None and len(benchmark.unknown_sets) > 1
    return FIGURES[column.figure].title + (f" →{column.unknown_set}" if several else "")


def _title(dataset: str) -> str:
    return _DATASET_TITLES.get(dataset, dataset)


def _titled(benchmark: Benchmark, text: str) -> str:
    """`text` with the data set's name before it, unless that is just "known"."""
    return text[0].upper() + text[1:] if benchmark.name == "known" else f"{_title(benchmark.name)}: {text}"


def _heading(benchmark: Benchmark, column: Column) -> str:
    if column.figure == "ood_ap":
        return f"→{_title(column.unknown_set or '')}"
    return column_title(benchmark, column)


def _cell(row: Row, column: Column) -> str:
    if (estimate := row.estimates.get(column)) is None:
        return MISSING
    over_draws = row.estimates.get(column._replace(figure=f"{column.figure}_std"))
    return number(estimate.mean, over_draws.mean if estimate.std is None and over_draws else estimate.std)


def _best(estimates: Sequence[Estimate | None]) -> list[int]:
    """The indices of the highest mean, to the printed digits, or none if all the means are equal."""
    means = {place: round(estimate.mean, 2) for place, estimate in enumerate(estimates) if estimate}
    highest = [place for place, mean in means.items() if mean == max(means.values())]
    return highest if len(highest) < len(means) else []


def _means_table(title: str, rows: Sequence[Row], columns: dict[Column, str], notes: Sequence[str]) -> Table:
    cells = tuple(
        (row.label, *(_cell(row, column) for column in columns), str(len(row.entries))) for row in rows
    )
    best = frozenset(
        (y, x)
        for x, column in enumerate(columns, start=1)
        for y in _best([row.estimates.get(column) for row in rows])
    )
    explained = conventions(dict.fromkeys(column.figure for column in columns))
    return Table(title, ("Method", *columns.values(), "Seeds"), cells, (*explained, *notes), best=best)


def _seed_notes(benchmark: Benchmark) -> list[str]:
    return [_OVER_SEEDS] if any(len(row.entries) > 1 for row in benchmark.rows) else []


def _main_columns(benchmark: Benchmark, unknown_sets: Sequence[str]) -> list[Column]:
    if benchmark.protocol == "image":
        open_set, known = ["ood_ap"], ["accuracy", "misclassification_ap"]
    else:
        open_set, known = ["open_maf1", "thresholded_auc", "auroc"], ["accuracy"]
    return [*(Column(key, name) for name in unknown_sets for key in open_set), *map(Column, known)]


def _video_table(benchmark: Benchmark, unknown_set: str | None) -> Table:
    columns = _main_columns(benchmark, [] if unknown_set is None else [unknown_set])
    rows = [row for row in benchmark.rows if unknown_set in row.sets or len(row.sets) == 1]
    notes = _seed_notes(benchmark)
    if any(len(row.entries) == 1 and Column("open_maf1", unknown_set) in row.estimates for row in rows):
        notes.append("With one seed, Open maF1's ± is the papers': over the draws of unknown classes.")
    title = " → ".join(filter(None, [benchmark.name, unknown_set]))
    headings = {column: FIGURES[column.figure].title for column in columns}
    return _means_table(f"{title}, in percent", rows, headings, notes)


def _image_table(benchmark: Benchmark) -> Table:
    columns = _main_columns(benchmark, benchmark.unknown_sets)
    table = _means_table(
        f"{_title(benchmark.name)}: OOD AP against each unknown set, in percent",
        benchmark.rows,
        {column: _heading(benchmark, column) for column in columns},
        _seed_notes(benchmark),
    )
    pairs = [
        (mpu, voe)
        for mpu in benchmark.rows
        for voe in benchmark.rows
        if (mpu.scorer, voe.scorer) == ("mpu", "voe") and mpu.runs == voe.runs
    ]

    def gain(mpu: Row, voe: Row, column: Column) -> str:
        if column.figure == "accuracy" or column not in mpu.estimates or column not in voe.estimates:
            return ""
        return number(mpu.estimates[column].mean - voe.estimates[column].mean, sign="+")

    deltas = []
    for mpu, voe in pairs:
        label = "MPU" if len(pairs) == 1 else mpu.label
        deltas.append((f"Δ ({label} vs VoE)", *(gain(mpu, voe, column) for column in columns), ""))
    return replace(table, rows=(*table.rows, *deltas))


def _image_auroc_table(benchmark: Benchmark) -> Table:
    columns = {Column("auroc", name): f"→{_title(name)}" for name in benchmark.unknown_sets}
    title = f"{_title(benchmark.name)}: AUROC against each unknown set, in percent"
    return _means_table(title, benchmark.rows if columns else [], columns, ())


def _measure_tables(benchmark: Benchmark) -> list[Table]:
    name = _title(benchmark.name)
    titles = {Column("ood_ap", each): f"{name} → {_title(each)}: OOD AP" for each in benchmark.unknown_sets}
    titles[Column("misclassification_ap")] = f"{name}: misclassification AP"
    header = ("Method", *(SCORERS[measure].title for measure in _POSTER_MEASURES))
    lines = {label: [rows[each] for each in _POSTER_MEASURES] for label, rows in benchmark.measures.items()}
    return [
        Table(
            f"{title} by measure, in percent",
            header,
            tuple((label, *(_cell(row, column) for row in rows)) for label, rows in lines.items()),
            best=frozenset(
                (y, x + 1)
                for y, rows in enumerate(lines.values())
                for x in _best([row.estimates.get(column) for row in rows])
            ),
        )
        for column, title in titles.items()
    ]


def _sparse_table(
    benchmark: Benchmark, title: str, cells: dict[str, dict[Column, str]], notes: Sequence[str]
) -> Table:
    """A table of `cells`, by row label and column, with those of the main columns that have any."""
    columns = _main_columns(benchmark, benchmark.unknown_sets)
    columns = [column for column in columns if any(column in row for row in cells.values())]
    header = ("Method", *(_heading(benchmark, column) for column in columns))
    rows = tuple((label, *(row.get(column, MISSING) for column in columns)) for label, row in cells.items())
    return Table(_titled(benchmark, title), header, rows, tuple(notes))


def _interval_table(benchmark: Benchmark) -> Table:
    def intervals(row: Row) -> dict[Column, str]:
        found = {column: estimate.interval for column, estimate in row.estimates.items()}
        return {column: f"{ends[0]:.1f} to {ends[1]:.1f}" for column, ends in found.items() if ends}

    cells = {row.label: intervals(row) for row in benchmark.rows}
    units = "test sets' whole recordings" if benchmark.protocol == "video" else "test images"
    note = f"From {benchmark.resamples:,} resamples of the {units}, with models and thresholds held fixed."
    return _sparse_table(benchmark, "95% intervals", cells, [note])


def _difference_table(benchmark: Benchmark) -> Table:
    cells: dict[str, dict[Column, str]] = {}
    for each in benchmark.differences:
        p = "p<0.001" if each.p_holm < 0.001 else f"p={each.p_holm:.3f}"
        text = f"{number(each.points, sign='+')} ({'real' if each.real else 'unclear'}, {p})"
        cells.setdefault(each.label, {})[each.column] = text
    tests = len(benchmark.differences)
    notes = [
        f"Paired on the same test samples. Real: p < 0.05 after Holm's correction for {tests} tests. "
        "Unclear: it may be chance, which does not show that the two are equal."
    ]
    if any(len(row.entries) == 1 for row in benchmark.rows):
        notes.append("A row with one seed stands for that one trained model: another seed may differ.")
    return _sparse_table(benchmark, f"each method less {benchmark.reference}, in points", cells, notes)


def _claims_table(benchmark: Benchmark) -> Table:
    def margin(row: Row, key: str) -> str:
        margins = [run.evaluation.margins.get(row.sets[None]) for run in row.runs]
        values = [value for each in margins if each and (value := each.summary()[key]) is not None]
        return number(float(np.mean(values))) if values else MISSING

    keys = ("consistency", "consistency_correct")
    rows = tuple(
        (
            row.label,
            *(_cell(row, Column(key)) for key in keys),
            *(margin(row, key) for key in ("logit_median", "geometric_median")),
        )
        for row in benchmark.rows
        if Column("consistency") in row.estimates
    )
    return Table(
        _titled(benchmark, "consistency with the UCE loss, in percent, and median test margins"),
        ("Method", *(FIGURES[key].title for key in keys), "Logit margin", "Geometric margin"),
        rows,
        conventions(keys),
    )
