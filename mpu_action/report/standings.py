"""Who leads a comparison: in words, and as a plot of each method's figure with its interval."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from mpu_action.evaluation.bootstrap import Column
from mpu_action.evaluation.comparison import Benchmark
from mpu_action.evaluation.rows import Row, contenders
from mpu_action.report.canvas import FONT_SIZE, KNOWN_COLOUR, Panel, Plot
from mpu_action.report.lettering import lettered, widest_in
from mpu_action.report.tables_comparison import column_title

_LABEL_LETTERS = 30


def leading_columns(benchmark: Benchmark) -> list[Column]:
    """The columns that the papers rank methods by, without those that no row has."""
    keys = ("auroc", "open_maf1") if benchmark.protocol == "video" else ("ood_ap",)
    columns = [Column(key, name) for name in benchmark.unknown_sets for key in keys] or [Column("accuracy")]
    return [column for column in columns if any(column in row.estimates for row in benchmark.rows)]


def verdicts(benchmark: Benchmark) -> list[str]:
    """For each leading column: the highest row, and which differences are real."""
    sentences = []
    for column in leading_columns(benchmark):
        ranked = contenders(benchmark.rows, column)
        means = {row.label: row.estimates[column].mean for row in ranked}
        having = sum(column in row.estimates for row in benchmark.rows)
        title = column_title(benchmark, column)
        if len(ranked) < 2:
            sentences += [f"{title}: not ranked, as no two methods share a threshold rule."] * (having > 1)
            continue
        best = round(max(means.values()), 2)
        leaders = [label for label, mean in means.items() if round(mean, 2) == best]
        verb = "is highest" if len(leaders) == 1 else "are level at the top"
        among = f", under the rule {ranked[0].rule}" if len(ranked) < having else ""
        opening = f"{title}{among}: {_listed(leaders)} {verb}, with {best:.2f}%."
        sentences.append(" ".join([opening, *_test_sentences(benchmark, column)]))
    return sentences


def _test_sentences(benchmark: Benchmark, column: Column) -> Iterator[str]:
    for lead in benchmark.leads:
        if lead.column == column and benchmark.reference not in (lead.label, lead.against):
            verdict = "is clear" if lead.real else "may be chance"
            yield f"The lead of {lead.label} over the runner-up, {lead.against}, {verdict}."
    tests = [each for each in benchmark.differences if each.column == column and each.same_rule]
    for word, sign in (("better", 1), ("worse", -1)):
        if labels := [each.label for each in tests if each.real and sign * each.points > 0]:
            yield f"Clearly {word} than {benchmark.reference}: {_listed(labels)}."
    if unclear := sum(not each.real for each in tests):
        which = "Every" if unclear == len(tests) else "Every other"
        yield f"{which} tested difference from {benchmark.reference} may be chance."


def standings_plot(benchmark: Benchmark, rows: Sequence[Row]) -> Plot:
    labels = [lettered(row.label, _LABEL_LETTERS) for row in rows]
    panels = [
        Panel(
            column_title(benchmark, column),
            partial(_draw, rows, labels, column, contenders(benchmark.rows, column)),
        )
        for column in leading_columns(benchmark)
    ]
    left = 0.25 + widest_in(labels, FONT_SIZE)
    size = (max(2.4, 4 - left), 0.3 + 0.22 * len(rows))
    return Plot("standings", panels, 3, size, (left, 0.52, 0.2, 0.38))


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _draw(rows: Sequence[Row], labels: list[str], column: Column, ranked: Sequence[Row], axes: Axes) -> None:
    found = [row.estimates.get(column) for row in rows]
    means = np.array([each.mean if each else np.nan for each in found])
    ends = np.array([(each and each.interval) or (np.nan, np.nan) for each in found])
    places = np.arange(len(rows))
    axes.hlines(places, ends[:, 0], ends[:, 1], color=KNOWN_COLOUR, alpha=0.45, linewidth=3)
    axes.plot(means, places, "o", color=KNOWN_COLOUR, markersize=5)
    apart = ~np.isin([row.label for row in rows], [row.label for row in ranked]) & ~np.isnan(means)
    if apart.any():
        axes.plot(means[apart], places[apart], "o", color="white", markersize=3)
    axes.set_yticks(places, labels)
    axes.locator_params(axis="x", nbins=5)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="%" if np.isnan(ends).all() else "%, with its 95% interval")
    axes.grid()
