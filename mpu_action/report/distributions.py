"""Histograms of the uncertainty and of the margins, on an axis that suits the values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.optimisation import Margins
from mpu_action.report.canvas import GUIDE_COLOUR, KNOWN_COLOUR, UNKNOWN_COLOURS, Panel, Plot, in_legend
from mpu_action.report.lettering import power_of_ten
from mpu_action.scoring.scores import Scores

_TAIL = 0.002  # the share at each end that joins the outermost bin, lest a few outliers squeeze the rest
_TALL_BIN = 30  # percent; ties at the clamp make such a spike, which would flatten all other bins


@dataclass(frozen=True)
class Bins:
    """Equal bins of the values or, if `logarithmic`, of their log10. Then zeros get a bin of their own."""

    edges: np.ndarray
    logarithmic: bool = False
    has_zeros: bool = False

    @classmethod
    def linear(cls, values: np.ndarray, count: int) -> "Bins":
        low, high = _central_range(values)
        if high - low <= 1e-9 * max(abs(low), abs(high)):
            low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
        return cls(np.linspace(low, high, count + 1))

    @classmethod
    def suiting(cls, values: np.ndarray, count: int) -> "Bins":
        """Logarithmic bins for non-negative values that span a factor of 100 or more, else linear ones."""
        positive = values[values > 0]
        # Rounding leaves some true zeros just below zero.
        if len(positive) == 0 or values.min() < -1e-4 * _central_range(values)[1]:
            return cls.linear(values, count)
        low, high = np.log10(_central_range(positive))
        if high - low < 2:
            return cls.linear(values, count)
        edges, has_zeros = np.linspace(low, high, count + 1), len(positive) < len(values)
        if has_zeros:
            edges = np.append(low - (edges[1] - low) * np.array([4, 3]), edges)
        return cls(edges, True, has_zeros)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Where the values lie on the axis."""
        if not self.logarithmic:
            return values
        places = np.log10(np.where(values > 0, values, 1))
        if not self.has_zeros:
            return np.where(values > 0, places, -np.inf)
        return np.where(values > 0, np.maximum(places, self.edges[2]), self.edges[:2].mean())

    def percent(self, values: np.ndarray) -> np.ndarray:
        places = np.clip(self.place(values), self.edges[0], self.edges[-1])
        return 100 * np.histogram(places, self.edges)[0] / len(values)

    def mark(self, axes: Axes) -> None:
        if not self.logarithmic:
            return
        low, high = math.ceil(self.edges[2 if self.has_zeros else 0]), math.floor(self.edges[-1])
        ticks = {
            float(power): power_of_ten(power) for power in range(high, low - 1, -((high - low) // 6 + 1))
        }
        if self.has_zeros:
            zero, room = self.edges[:2].mean(), np.ptp(self.edges) / 9
            ticks = {zero: "0"} | {place: label for place, label in ticks.items() if place > zero + room}
        axes.set_xticks(list(ticks), list(ticks.values()))


def distribution_plot(methods: Sequence[tuple[Scores, MethodResult]]) -> Plot:
    panels = [Panel(method.label, partial(_draw_uncertainty, scores, method)) for scores, method in methods]
    return Plot("distributions", panels, columns=2 if len(panels) == 4 else 3, axes_in=(3.45, 1.9))


def margin_plot(margins: Mapping[str, Margins]) -> Plot:
    """Histograms of the margins, which are given by set name with the known test set last."""
    kinds = {"Logit": ({name: each.logit for name, each in margins.items()}, "Lead over the nearest rival")}
    geometric = {name: each.geometric for name, each in margins.items() if each.geometric is not None}
    if geometric:
        kinds["Geometric"] = (geometric, "Distance to the boundary / spread of features")
    return Plot(
        "margins", [Panel(f"{kind} margins", partial(_draw_margins, *each)) for kind, each in kinds.items()]
    )


def _bin_count(*sets: np.ndarray) -> int:
    return int(np.clip(1.5 * math.sqrt(min(map(len, sets))), 14, 50))


def _draw_histogram(axes: Axes, bins: Bins, values: np.ndarray, label: str, colour: str, fill: bool) -> float:
    """Draw the histogram of `values`, and return the height of its tallest bin, in percent."""
    heights = bins.percent(values)
    axes.stairs(
        heights,
        bins.edges,
        fill=fill,
        facecolor=f"{colour}50",
        edgecolor=colour,
        linewidth=1.2,
        **in_legend(label),
    )
    return float(heights.max())


def _draw_uncertainty(scores: Scores, method: MethodResult, axes: Axes) -> None:
    known = method.answers[scores.known.name].uncertainty
    unknown = {name: method.answers[name].uncertainty for name in method.unknown}
    bins = Bins.suiting(np.concatenate([known, *unknown.values()]), _bin_count(known, *unknown.values()))
    tallest = _draw_histogram(axes, bins, known, _set_label(scores.known.name, "known"), KNOWN_COLOUR, True)
    for number, (name, values) in enumerate(unknown.items()):
        colour, label = UNKNOWN_COLOURS[number % len(UNKNOWN_COLOURS)], _set_label(name, "unknown")
        tallest = max(tallest, _draw_histogram(axes, bins, values, label, colour, len(unknown) == 1))
    if method.threshold is not None:
        place = np.clip(bins.place(np.array(method.threshold)), bins.edges[0], bins.edges[-1])
        axes.axvline(float(place), color="#222222", linestyle="--", linewidth=1, **in_legend("threshold"))
    bins.mark(axes)
    axes.set_xlabel(f"{method.unit}{', log scale' if bins.logarithmic else ''}")
    axes.set_ylabel("% of the set")
    if tallest > _TALL_BIN:
        axes.set_yscale(
            "function", functions=(lambda y: np.sign(y) * np.sqrt(np.abs(y)), lambda y: y * np.abs(y))
        )
        axes.set_yticks([0, 1, 5, 10, 25, 50, 100])
        axes.set_ylabel("% of the set, root scale")
    axes.set_ylim(0, 1.05 * tallest)


def _draw_margins(sets: Mapping[str, np.ndarray], meaning: str, axes: Axes) -> None:
    finite = {name: values[np.isfinite(values)] for name, values in sets.items()}
    finite = {name: values for name, values in finite.items() if len(values)}
    pooled = np.concatenate([*finite.values(), [0.0]])
    bins = Bins.linear(pooled, _bin_count(*sets.values()))
    for (name, values), colour in zip(reversed(finite.items()), (KNOWN_COLOUR, GUIDE_COLOUR), strict=False):
        _draw_histogram(axes, bins, values, name, colour, True)
    axes.axvline(0, color="#222222", linestyle="--", linewidth=1, **in_legend("left of it: misclassified"))
    axes.set(xlabel=meaning, ylabel="% of the set")


def _set_label(name: str, role: str) -> str:
    return name if name == role else f"{name} ({role})"


def _central_range(values: np.ndarray) -> tuple[float, float]:
    return np.quantile(values, _TAIL, method="lower"), np.quantile(values, 1 - _TAIL, method="higher")
