"""A comparison's figures and tests as records, for CSV files and data frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mpu_action.evaluation.comparison import Benchmark
from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.rows import Row
from mpu_action.scoring.scorer import SCORERS

Records = list[Sequence[str | float | None]]  # a header, then the values of each record
_WITH_INTERVAL = ("accuracy", "misclassification_ap", "open_maf1", "thresholded_auc", "auroc", "ood_ap")


def figure_records(benchmarks: Sequence[Benchmark]) -> Records:
    """A record of every figure for each method and unknown set."""
    header = ["benchmark", "method", "scorer", "seeds", "unknown_set", *FIGURES]
    header += [f"{key}_seed_std" for key in FIGURES]
    header += [f"{key}_{end}" for key in _WITH_INTERVAL for end in ("low", "high")]
    header += ["threshold_rule", "splits", *(f"{key}_split_std" for key in FIGURES)]
    records: Records = [header]
    for benchmark in benchmarks:
        for row in (*benchmark.rows, *_further_measure_rows(benchmark)):
            records += ([benchmark.name, *values] for values in _row_records(row))
    return records


def difference_records(benchmarks: Sequence[Benchmark], leads: bool = False) -> Records:
    """A record for each test against the reference or, with `leads`, of a leader against its runner-up."""
    header = "benchmark method reference figure unknown_set difference low high p p_holm real same_rule"
    records: Records = [header.split()]
    for benchmark in benchmarks:
        for each in benchmark.leads if leads else benchmark.differences:
            result = (each.points, *each.interval, each.p, each.p_holm)
            flags = ("yes" if flag else "no" for flag in (each.real, each.same_rule))
            records.append([benchmark.name, each.label, each.against, *each.column, *result, *flags])
    return records


def _row_records(row: Row) -> Iterator[list[str | float | None]]:
    splits, seeds = len(row.splits), min(map(len, row.splits))
    for name in [name for name in row.sets if name is not None or len(row.sets) == 1]:
        found = {key: value for (key, of), value in row.estimates.items() if of in (None, name)}
        means = [found[key].mean if key in found else None for key in FIGURES]
        spreads = [found[key].std if key in found else None for key in FIGURES]
        empty: list[float | None] = [None] * len(FIGURES)
        over_seeds, over_splits = (spreads, empty) if splits == 1 else (empty, spreads)
        intervals = [found[key].interval if key in found else None for key in _WITH_INTERVAL]
        ends = [end for interval in intervals for end in interval or (None, None)]
        rule = None if row.rule is None else str(row.rule)
        yield [row.label, row.scorer, seeds, name, *means, *over_seeds, *ends, rule, splits, *over_splits]


def _further_measure_rows(benchmark: Benchmark) -> list[Row]:
    shown = {(row.runs, row.scorer) for row in benchmark.rows}
    return [
        replace(row, label=f"{label} + {SCORERS[measure].title}")
        for label, rows in benchmark.measures.items()
        for measure, row in rows.items()
        if (row.runs, measure) not in shown
    ]
