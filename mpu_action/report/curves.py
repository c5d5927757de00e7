"""The plots of the metrics: ROC, OSCR, openness, reliability, consistency and the corruption test."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.method import MethodResult, OpenSetResult
from mpu_action.report.canvas import GUIDE_COLOUR, KNOWN_COLOUR, Panel, Plot, in_legend, line_style
from mpu_action.report.tables import number

# For each panel, by a suffix of its title: its lines, by label.
OpenSetLines = Mapping[str, Mapping[str, OpenSetResult]]

_PERCENT = (-1, 101)
_CONSISTENCY_BARS = {
    "consistency": ("all known", KNOWN_COLOUR),
    "consistency_correct": ("correct", "#9cc7e8"),
}


def open_set_plots(panels: OpenSetLines, with_openness: bool) -> list[Plot]:
    kinds = {"roc": ("ROC", _draw_roc), "oscr": ("OSCR", _draw_oscr)}
    if with_openness and any(result.openness for lines in panels.values() for result in lines.values()):
        kinds["openness"] = ("Open maF1 by openness", _draw_openness)
    return [
        Plot(name, [Panel(f"{title}{suffix}", partial(draw, lines)) for suffix, lines in panels.items()], 3)
        for name, (title, draw) in kinds.items()
        if panels
    ]


def reliability_plot(methods: Mapping[str, MethodResult]) -> Plot:
    """The reliability diagram. `methods` are by label, and each must have a `reliability`."""
    return Plot("reliability", [Panel("Reliability", partial(_draw_reliability, methods))])


def consistency_plot(measures: Sequence[MethodResult]) -> Plot:
    return Plot("consistency", [Panel("Consistency with the UCE loss", partial(_draw_consistency, measures))])


def shift_plot(methods: Sequence[MethodResult], with_accuracy: bool = True) -> Plot:
    """Metrics by level, a column for each corruption. `with_accuracy` adds the first method's accuracy."""
    corruptions = list(dict.fromkeys(shift.corruption for method in methods for shift in method.shifts))
    titles = {"auroc": "corrupted against clean", "misclassification_ap": "finding its own errors"}
    panels = [
        Panel(f"{corruption}: {title}", partial(_draw_shift, methods, corruption, key, with_accuracy))
        for key, title in titles.items()
        for corruption in corruptions
    ]
    return Plot("corruptions", panels, columns=len(corruptions), axes_in=(3.45, 2.1))


def _draw_roc(lines: Mapping[str, OpenSetResult], axes: Axes) -> None:
    _draw_diagonal(axes)
    for index, (label, result) in enumerate(lines.items()):
        legend = in_legend(f"{label}: {number(result.figures['auroc'])}")
        axes.plot(100 * result.roc.x, 100 * result.roc.y, **line_style(index), **legend)
    axes.set(xlabel="Known rejected, %", ylabel="Unknown caught, %", xlim=_PERCENT, ylim=_PERCENT)
    axes.grid()


def _draw_oscr(lines: Mapping[str, OpenSetResult], axes: Axes) -> None:
    for index, (label, result) in enumerate(lines.items()):
        legend = in_legend(f"{label}: {number(result.figures['oscr'])}")
        axes.plot(100 * result.oscr.x, 100 * result.oscr.y, **line_style(index), **legend)
    axes.set(
        xlabel="Unknown let through, %", ylabel="Known kept and correct, %", xlim=_PERCENT, ylim=_PERCENT
    )
    axes.grid()


def _draw_openness(lines: Mapping[str, OpenSetResult], axes: Axes) -> None:
    for index, (label, result) in enumerate(lines.items()):
        if (curve := result.openness) is None:
            continue
        x, mean, std, style = 100 * curve.openness, 100 * curve.mean, 100 * curve.std, line_style(index)
        legend = in_legend(f"{label}: {number(result.figures['open_maf1'])}")
        axes.plot(x, mean, marker="o" if len(x) <= 15 else "", markersize=3, **style, **legend)
        axes.fill_between(x, mean - std, mean + std, color=style["color"], alpha=0.12, linewidth=0)
    axes.set(xlabel="Openness, %", ylabel="Macro-F1, %")
    axes.grid()


def _draw_reliability(methods: Mapping[str, MethodResult], axes: Axes) -> None:
    _draw_diagonal(axes)
    for index, (label, method) in enumerate(methods.items()):
        if (bins := method.reliability) is None:
            continue
        filled, style = bins.counts > 0, line_style(index)
        x, y = 100 * bins.confidence[filled], 100 * bins.accuracy[filled]
        legend = in_legend(f"{label}: ECE {number(method.figures['calibration_error'])}")
        axes.plot(x, y, linewidth=1, alpha=0.55, **style, **legend)
        areas = 7 + 250 * bins.counts[filled] / bins.counts.sum()
        axes.scatter(x, y, areas, color=style["color"], alpha=0.7, linewidths=0, clip_on=False)
    axes.set(xlabel="Stated probability, %", ylabel="Accuracy, %", xlim=_PERCENT, ylim=_PERCENT)
    axes.grid()


def _draw_consistency(measures: Sequence[MethodResult], axes: Axes) -> None:
    places = np.arange(len(measures))
    for offset, (key, (label, colour)) in zip((-0.21, 0.21), _CONSISTENCY_BARS.items(), strict=True):
        heights = np.array([measure.figures[key] for measure in measures], dtype=float)
        bars = axes.bar(places + offset, np.nan_to_num(heights), 0.4, color=colour)
        bars[0].set(**in_legend(label))
        axes.bar_label(
            bars, ["" if np.isnan(each) else f"{each:.1f}" for each in heights], padding=2, fontsize=8
        )
    axes.axhline(50, color="#222222", linestyle="--", linewidth=1, **in_legend("chance"))
    axes.set_xticks(places, [measure.label for measure in measures])
    axes.set(ylabel="Pairs ordered as by the loss, %", ylim=(0, 108))


def _draw_shift(
    methods: Sequence[MethodResult], corruption: str, key: str, with_accuracy: bool, axes: Axes
) -> None:
    def draw(method: MethodResult, figure: str, label: str, **style: Any) -> None:
        values = {each.level: each.figures[figure] for each in method.shifts if each.corruption == corruption}
        heights = np.array(list(values.values()), dtype=float)
        axes.plot(list(values), heights, marker="o", markersize=3, **style, **in_legend(label))

    for index, method in enumerate(methods):
        draw(method, key, method.label, **line_style(index))
    levels = {each.level for method in methods for each in method.shifts if each.corruption == corruption}
    if with_accuracy and key == "misclassification_ap":
        draw(methods[0], "accuracy", "accuracy (chance level)", color=GUIDE_COLOUR, linewidth=1)
    axes.set_xticks(sorted(levels), [str(level or "clean") for level in sorted(levels)])
    axes.set(xlabel="Level", ylabel=f"{FIGURES[key].title}, %")
    axes.grid()


def _draw_diagonal(axes: Axes) -> None:
    axes.plot((0, 100), (0, 100), color=GUIDE_COLOUR, linewidth=0.8)
