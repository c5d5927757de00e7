"""A comparison laid out as the papers' tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from mpu_action.errors import InputError
from mpu_action.evaluation.bootstrap import Column
from mpu_action.evaluation.comparison import Benchmark
from mpu_action.evaluation.figures import FIGURES, OPEN_SET_FIGURES
from mpu_action.evaluation.rows import Estimate, Row, contenders, grouped
from mpu_action.evaluation.significance import Difference
from mpu_action.report.tables import MISSING, Table, number
from mpu_action.report.text import RULE_TITLE, conventions, rule_conventions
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
# The columns that describe a row, with their titles. All others are FIGURES.
_FACTS = {"threshold_rule": RULE_TITLE, "splits": "Splits", "seeds": "Seeds"}
_KEPT, _RULE = Column("known_kept"), Column("threshold_rule")


def benchmark_tables(benchmark: Benchmark, columns: Sequence[str] = ()) -> list[Table]:
    """The tables that have something to show. First come the papers', or else one of the chosen `columns`."""
    if columns:
        tables = [paper_table(benchmark, columns)]
    elif benchmark.protocol == "video":
        tables = [_video_table(benchmark, name) for name in benchmark.unknown_sets or [None]]
    else:
        tables = [_image_table(benchmark), _image_auroc_table(benchmark)]
        if benchmark.dataset == "cifar100":
            tables = [*_measure_tables(benchmark), *tables]
    several = benchmark.protocol == "video" and len(benchmark.unknown_sets) > 1  # too wide for one table
    views = [_against(benchmark, name) for name in benchmark.unknown_sets] if several else [benchmark]
    tables += [*map(_interval_table, views), *map(_difference_table, views)]
    tables += [_lead_table(benchmark), _claims_table(benchmark)]
    return [table for table in tables if table.rows and len(table.header) > 1]


def _against(benchmark: Benchmark, unknown_set: str) -> Benchmark:
    return replace(benchmark, name=f"{benchmark.name} → {unknown_set}", unknown_sets=(unknown_set,))


def paper_table(benchmark: Benchmark, columns: Sequence[str] = ()) -> Table:
    """One table with the unknown sets side by side, of the papers' columns or of the chosen ones.

    A chosen column is a key of FIGURES or _FACTS. An open-set figure stands for each unknown set, or is
    followed by a colon and the name of one.
    """
    if columns:
        named = dict.fromkeys(each for name in columns for each in _columns_named(benchmark, name))
        # The figures of each unknown set stand together, and the rest keep their places around them.
        runs = (list(run) for _, run in groupby(named, lambda each: each.unknown_set is None))
        chosen = [each for run in runs for same in grouped(run, lambda of: of.unknown_set) for each in same]
    else:
        chosen = [each for each in _main_columns(benchmark, benchmark.unknown_sets) if _has(benchmark, each)]
    sets = list(dict.fromkeys(each.unknown_set for each in chosen if each.unknown_set))
    if not columns or len({row.rule for row in benchmark.rows if row.rule}) > 1:
        chosen = _with_rule(chosen)
    title = " → ".join(filter(None, [_title(benchmark.name), ", ".join(map(_title, sets))]))
    headings = {each: _figure_title(each) for each in chosen}
    table = _means_table(f"{title}, in percent", benchmark.rows, headings)
    if len(sets) < 2:
        return table
    return replace(table, spans=("", *(_title(each.unknown_set or "") for each in chosen)))


def _columns_named(benchmark: Benchmark, name: str) -> list[Column]:
    key, colon, unknown_set = (part.strip() for part in name.partition(":"))
    key = key.lower()
    if key not in FIGURES | _FACTS:
        raise InputError(f"there is no column {key!r}; choose from {', '.join(FIGURES | _FACTS)}")
    if key not in OPEN_SET_FIGURES:
        if colon:
            raise InputError(f"the column {key} does not depend on an unknown set; leave out :{unknown_set}")
        columns = [Column(key)]
    elif colon and unknown_set not in benchmark.unknown_sets:
        sets = ", ".join(benchmark.unknown_sets) or "none"
        raise InputError(f"{benchmark.name} has no unknown set {unknown_set!r}; it has {sets}")
    else:
        columns = [Column(key, each) for each in ([unknown_set] if colon else benchmark.unknown_sets)]
    if not any(_has(benchmark, column) for column in columns):
        raise InputError(
            f"no run on {benchmark.name} has the figure {key}; `evaluate` on one says what it lacks"
        )
    return columns


def _has(benchmark: Benchmark, column: Column) -> bool:
    return column.figure in _FACTS or any(column in row.estimates for row in benchmark.rows)


def _is_thresholded(column: Column) -> bool:
    return column.figure in FIGURES and FIGURES[column.figure].thresholded


def _with_rule(columns: Sequence[Column]) -> list[Column]:
    """The columns with the kept share and the threshold rule after the last thresholded figure, if any."""
    places = [place for place, column in enumerate(columns, start=1) if _is_thresholded(column)]
    if not places:
        return list(columns)
    if len({column.unknown_set for column in columns} - {None}) > 1:  # they belong to none of the sets
        places = [place for place, column in enumerate(columns, start=1) if column.unknown_set]
    added = [column for column in (_KEPT, _RULE) if column not in columns]
    return [*columns[: places[-1]], *added, *columns[places[-1] :]]


def _with_counts(benchmark: Benchmark, columns: Sequence[Column]) -> list[Column]:
    several = any(len(row.splits) > 1 for row in benchmark.rows)
    return [*columns, *[Column("splits")] * several, Column("seeds")]


def _figure_title(column: Column) -> str:
    return _FACTS.get(column.figure) or FIGURES[column.figure].title


def column_title(benchmark: Benchmark, column: Column) -> str:
    """The figure's title, followed by its unknown set if the benchmark has several."""
    several = column.unknown_set is not None and len(benchmark.unknown_sets) > 1
    return _figure_title(column) + (f" →{column.unknown_set}" if several else "")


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
    if column.figure in _FACTS:
        seeds = " to ".join(map(str, sorted({each(map(len, row.splits)) for each in (min, max)})))
        facts = {"threshold_rule": row.rule or MISSING, "splits": len(row.splits), "seeds": seeds}
        return str(facts[column.figure])
    if (estimate := row.estimates.get(column)) is None:
        return MISSING
    over_draws = row.estimates.get(column._replace(figure=f"{column.figure}_std"))
    return number(estimate.mean, over_draws.mean if estimate.std is None and over_draws else estimate.std)


def _best(estimates: Sequence[Estimate | None]) -> list[int]:
    """The indices of the highest mean, to the printed digits, or none if all the means are equal."""
    means = {place: round(estimate.mean, 2) for place, estimate in enumerate(estimates) if estimate}
    highest = [place for place, mean in means.items() if mean == max(means.values())]
    return highest if len(highest) < len(means) else []


def _best_rows(rows: Sequence[Row], column: Column) -> list[Row]:
    if column.figure in _FACTS or column == _KEPT:
        return []
    ranked = contenders(rows, column)
    means = [round(row.estimates[column].mean, 2) for row in ranked]
    return ranked[: means.count(means[0])] if len(set(means)) > 1 else []


def _means_table(title: str, rows: Sequence[Row], columns: dict[Column, str]) -> Table:
    cells = tuple((row.label, *(_cell(row, column) for column in columns)) for row in rows)
    places = {row.label: y for y, row in enumerate(rows)}
    best = frozenset(
        (places[row.label], x)
        for x, column in enumerate(columns, start=1)
        for row in _best_rows(rows, column)
    )
    notes = [*conventions(dict.fromkeys(each.figure for each in columns if each.figure in FIGURES))]
    if _RULE in columns:
        notes += rule_conventions(row.rule for row in rows)
    notes += ranking_notes(rows, columns)
    notes += _spread_notes(rows, columns)
    text_columns = (0, *(x for x, column in enumerate(columns, start=1) if column == _RULE))
    return Table(title, ("Method", *columns.values()), cells, tuple(notes), text_columns, best)


def _spread_notes(rows: Sequence[Row], columns: Iterable[Column]) -> list[str]:
    """What ± means in these rows."""
    notes = []
    if any(len(row.splits) > 1 for row in rows):
        notes.append("± is the sample standard deviation over class splits, of each split's mean over seeds.")
    if any(len(row.splits) == 1 < len(row.entries) for row in rows):
        notes.append(f"{'With one split, ' if notes else ''}± is the sample standard deviation over seeds.")
    drawn = [column for column in columns if column.figure == "open_maf1"]
    if any(len(row.entries) == 1 and column in row.estimates for row in rows for column in drawn):
        notes.append("With one seed, Open maF1's ± is the papers': over the draws of unknown classes.")
    return notes


def _main_columns(benchmark: Benchmark, unknown_sets: Sequence[str]) -> list[Column]:
    if benchmark.protocol == "image":
        open_set, known = ["ood_ap"], ["accuracy", "misclassification_ap"]
    else:
        open_set, known = ["open_maf1", "thresholded_auc", "auroc"], ["accuracy"]
    return [*(Column(key, name) for name in unknown_sets for key in open_set), *map(Column, known)]


def _video_table(benchmark: Benchmark, unknown_set: str | None) -> Table:
    columns = _with_rule(_main_columns(benchmark, [] if unknown_set is None else [unknown_set]))
    rows = [row for row in benchmark.rows if unknown_set in row.sets or len(row.sets) == 1]
    title = " → ".join(filter(None, [benchmark.name, unknown_set]))
    headings = {column: _figure_title(column) for column in _with_counts(benchmark, columns)}
    return _means_table(f"{title}, in percent", rows, headings)


def _image_table(benchmark: Benchmark) -> Table:
    columns = _with_counts(benchmark, _main_columns(benchmark, benchmark.unknown_sets))
    table = _means_table(
        f"{_title(benchmark.name)}: OOD AP against each unknown set, in percent",
        benchmark.rows,
        {column: _heading(benchmark, column) for column in columns},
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
        deltas.append((f"Δ ({label} vs VoE)", *(gain(mpu, voe, column) for column in columns)))
    return replace(table, rows=(*table.rows, *deltas))


def _image_auroc_table(benchmark: Benchmark) -> Table:
    columns = {Column("auroc", name): f"→{_title(name)}" for name in benchmark.unknown_sets}
    title = f"{_title(benchmark.name)}: AUROC against each unknown set, in percent"
    counts = {column: _figure_title(column) for column in _with_counts(benchmark, [])}
    return _means_table(title, benchmark.rows if columns else [], columns | counts)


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
    columns = _with_rule(_main_columns(benchmark, benchmark.unknown_sets))
    columns = [column for column in columns if any(column in row for row in cells.values())]
    header = ("Method", *(_heading(benchmark, column) for column in columns))
    rows = tuple((label, *(row.get(column, MISSING) for column in columns)) for label, row in cells.items())
    text_columns = (0, *(x for x, column in enumerate(columns, start=1) if column == _RULE))
    return Table(_titled(benchmark, title), header, rows, tuple(notes), text_columns)


def _interval_table(benchmark: Benchmark) -> Table:
    def intervals(row: Row) -> dict[Column, str]:
        found = {column: estimate.interval for column, estimate in row.estimates.items()}
        return {column: f"{ends[0]:.1f} to {ends[1]:.1f}" for column, ends in found.items() if ends}

    cells = {row.label: intervals(row) for row in benchmark.rows}
    units = "test sets' whole recordings" if benchmark.protocol == "video" else "test images"
    notes = [f"From {benchmark.resamples:,} resamples of the {units}, with models and thresholds held fixed."]
    if any(len(row.splits) > 1 for row in benchmark.rows):
        notes.append("Each class split is resampled apart, so these are too narrow if splits share samples.")
    return _sparse_table(benchmark, "95% intervals", cells, notes)


def _tested(difference: Difference) -> str:
    p = "p<0.001" if difference.p_holm < 0.001 else f"p={difference.p_holm:.3f}"
    verdict = f"{'real' if difference.real else 'unclear'}, {p}" if difference.same_rule else "other rule"
    return f"{number(difference.points, sign='+')} ({verdict})"


def _difference_table(benchmark: Benchmark) -> Table:
    rows = {row.label: row for row in benchmark.rows}
    reference = rows[benchmark.reference]
    cells: dict[str, dict[Column, str]] = {}
    for each in benchmark.differences:
        row = rows[each.label]
        cells.setdefault(each.label, {})[each.column] = _tested(each)
        if _is_thresholded(each.column):
            kept = number(row.estimates[_KEPT].mean - reference.estimates[_KEPT].mean, sign="+")
            cells[each.label] |= {_KEPT: kept, _RULE: _cell(row, _RULE)}
    tests = len({each.key for each in (*benchmark.differences, *benchmark.leads) if each.same_rule})
    by_split = ", split by split" if len(reference.splits) > 1 else ""
    notes = [
        f"Paired on the same test samples{by_split}. Real: p < 0.05 after Holm's correction for {tests} "
        "tests. Unclear: it may be chance, which does not show that the two are equal."
    ]
    if not all(each.same_rule for each in benchmark.differences):
        notes.append(
            f"Other rule: not tested, since the rule of {reference.label} is {reference.rule}, and the "
            "difference may come from the rules alone."
        )
    if any(len(row.entries) == 1 for row in benchmark.rows):
        notes.append("A row with one seed stands for that one trained model: another seed may differ.")
    return _sparse_table(benchmark, f"each method less {benchmark.reference}, in points", cells, notes)


def _lead_table(benchmark: Benchmark) -> Table:
    leads = {each.column: each for each in benchmark.leads}
    columns = [column for column in _main_columns(benchmark, benchmark.unknown_sets) if column in leads]
    rows = tuple(
        (column_title(benchmark, column), leads[column].label, leads[column].against, _tested(leads[column]))
        for column in columns
    )
    notes = ["Tested and corrected together with the differences above."]
    notes += ranking_notes(benchmark.rows, columns)
    title = _titled(benchmark, "the leader less the runner-up, in points")
    return Table(title, ("Figure", "Leader", "Runner-up", "Lead"), rows, tuple(notes), (0, 1, 2))


def ranking_notes(rows: Sequence[Row], columns: Iterable[Column]) -> list[str]:
    """Which rows are ranked at the threshold, if that is not all that have one."""
    rules = {
        str(ranked[0].rule): None
        for column in filter(_is_thresholded, columns)
        if len(ranked := contenders(rows, column)) < sum(column in row.estimates for row in rows)
    }
    return [
        f"Figures at the threshold are ranked only among the rows with the rule {rule}." for rule in rules
    ]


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
