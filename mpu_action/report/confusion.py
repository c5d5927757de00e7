"""The confusion matrix, with "unknown" as its last row and column."""

from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from mpu_action.report.canvas import FONT_SIZE, GUIDE_COLOUR, KNOWN_COLOUR, UNKNOWN_COLOURS, Panel, Plot
from mpu_action.report.lettering import lettered, widest_in
from mpu_action.report.operating_point import OperatingPoint

MOST_CLASSES = 120  # beyond this, the classes with the fewest errors share one row and column
_MOST_CLASSES_WITH_COUNTS = 20
_NAME_LETTERS = 22


@dataclass(frozen=True)
class Confusion:
    names: tuple[str, ...]  # of the M rows and columns
    labels: tuple[int | None, ...]  # each one's class, where it is one class
    counts: np.ndarray  # (M, M): the truth by row, the answer by column

    @property
    def strengths(self) -> np.ndarray:
        """Colour strengths (M, M): the square root of the share of the row, so that rare errors show."""
        return np.sqrt(self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1))

    def commonest_mix_ups(self, most: int = 10) -> list[tuple[str, str, int]]:
        """The most frequent confusions between two known classes, as (truth, answer, count)."""
        single = [place for place, label in enumerate(self.labels) if label is not None]
        cells = [(self.names[y], self.names[x], int(self.counts[y, x])) for y, x in permutations(single, 2)]
        return sorted((cell for cell in cells if cell[2]), key=lambda cell: -cell[2])[:most]


def confusion(point: OperatingPoint) -> Confusion:
    """The confusion matrix at the operating point. All unknown sets share the last row."""
    known, class_names = point.scores.known, point.scores.class_names
    classes = len(class_names)
    answers = np.concatenate([point.decisions(name) for name in (known.name, *point.method.unknown)])
    truths = np.append(known.labels, np.full(len(answers) - len(known.labels), classes)).astype(np.int64)
    errors = np.bincount(truths[truths != answers], minlength=classes + 1)[:classes]
    shown = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES])
    extra = [f"{classes - len(shown)} other classes"] if len(shown) < classes else []
    names = (*(class_names[label] for label in shown), *extra, "unknown")

    place = np.full(classes + 1, len(shown))
    place[shown], place[classes] = np.arange(len(shown)), len(names) - 1
    counts = np.zeros((len(names), len(names)), dtype=np.int64)
    np.add.at(counts, (place[truths], place[answers]), 1)
    return Confusion(names, (*shown.tolist(), *[None] * (len(extra) + 1)), counts)


def confusion_plot(matrix: Confusion) -> Plot:
    size = len(matrix.names)
    side = max(2.5, 0.3 * size) if size <= _MOST_CLASSES_WITH_COUNTS + 1 else max(6, 0.095 * size)
    font_size = min(FONT_SIZE, 0.9 * 72 * side / size)
    names = [
        lettered(name, _NAME_LETTERS, f"class {label}")
        for name, label in zip(matrix.names, matrix.labels, strict=True)
    ]
    margin = 0.42 + widest_in(names, font_size)
    panel = Panel("Confusion matrix", partial(_draw, matrix, names, font_size))
    return Plot("confusion", [panel], axes_in=(side, side), margins_in=(margin, margin, 0.2, 0.4))


def _draw(matrix: Confusion, names: list[str], font_size: float, axes: Axes) -> None:
    size, strengths = len(names), matrix.strengths
    correct, wrong = (
        LinearSegmentedColormap.from_list("", ["white", colour])(
            np.where(strengths > 0, 0.12 + 0.88 * strengths, 0)
        )
        for colour in (KNOWN_COLOUR, UNKNOWN_COLOURS[0])
    )
    axes.imshow(
        np.where(np.eye(size, dtype=bool)[..., None], correct, wrong), interpolation="none", aspect="auto"
    )
    rules = np.arange(10, size - 1, 10) - 0.5 if size > _MOST_CLASSES_WITH_COUNTS + 1 else np.empty(0)
    for draw_lines in (axes.hlines, axes.vlines):
        draw_lines(rules, -0.5, size - 0.5, color="#dfe2e6", linewidth=0.5)
        draw_lines([size - 1.5], -0.5, size - 0.5, color=GUIDE_COLOUR, linewidth=0.8)
    # Plain text, as a hundred ticks on each axis take seconds to make.
    for place, name in enumerate(names):
        axes.text(-0.5, place, f"{name} ", size=font_size, ha="right", va="center")
        axes.text(place, size - 0.5, f"{name} ", size=font_size, ha="center", va="top", rotation=90)
    if size <= _MOST_CLASSES_WITH_COUNTS + 1:
        for row, column in np.argwhere(matrix.counts):
            count = str(matrix.counts[row, column])
            colour = "white" if strengths[row, column] > 0.75 else "black"
            axes.text(
                column, row, count, size=min(8, 28 / len(count)), ha="center", va="center", color=colour
            )
    axes.set(xticks=[], yticks=[], xlabel="Answer", ylabel="Truth")
    axes.spines[:].set_visible(True)
