"""Plots of the method's two claims: consistency with the UCE loss, and wide margins."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.optimisation import Margins
from mpu_action.report.canvas import GUIDE_COLOUR, KNOWN_COLOUR, Panel, Plot, in_legend
from mpu_action.report.distributions import Bins, bin_count, draw_histogram

_CONSISTENCY_BARS = {
    "consistency": ("all known", KNOWN_COLOUR),
    "consistency_correct": ("named rightly", "#9cc7e8"),
}


def consistency_plot(measures: Sequence[MethodResult]) -> Plot:
    return Plot("consistency", [Panel("Consistency with the UCE loss", partial(_draw_consistency, measures))])


def margin_plot(margins: Mapping[str, Margins]) -> Plot:
    """By set name, with the known test set last."""
    kinds = {"Logit": ({name: each.logit for name, each in margins.items()}, "Lead over the nearest rival")}
    geometric = {name: each.geometric for name, each in margins.items() if each.geometric is not None}
    if geometric:
        kinds["Geometric"] = (geometric, "Distance to the boundary / spread of features")
    return Plot(
        "margins", [Panel(f"{kind} margins", partial(_draw_margins, *each)) for kind, each in kinds.items()]
    )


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


def _draw_margins(sets: Mapping[str, np.ndarray], meaning: str, axes: Axes) -> None:
    finite = {name: values[np.isfinite(values)] for name, values in sets.items()}
    finite = {name: values for name, values in finite.items() if len(values)}
    pooled = np.concatenate([*finite.values(), [0.0]])
    bins = Bins.linear(pooled, bin_count(*sets.values()))
    for (name, values), colour in zip(reversed(finite.items()), (KNOWN_COLOUR, GUIDE_COLOUR), strict=False):
        draw_histogram(axes, bins, values, name, colour, True)
    axes.axvline(0, color="#222222", linestyle="--", linewidth=1, **in_legend("left of it: named wrongly"))
    axes.set(xlabel=meaning, ylabel="% of the set")
