"""Laying out a plot's panels and saving it. The layout is arithmetic, so each format is drawn only once."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, features

from mpu_action.files import atomic_path
from mpu_action.report.lettering import font_families, lettered, widest_in

FONT_SIZE = 9
KNOWN_COLOUR = "#1f6fb2"
UNKNOWN_COLOURS = ("#d55e00", "#8e44ad", "#009e73", "#b8860b", "#cc79a7", "#555555")
GUIDE_COLOUR = "#8a919a"
_LINE_COLOURS = (KNOWN_COLOUR, "#e69f00", "#009e73", "#d55e00", "#8e44ad", "#56b4e9", "#222222")
_LINE_STYLES = ("-", "--", ":", "-.")

_DPI = 180
_LEGEND_ROW_IN = 0.185
_LEGEND_LETTERS = 46
_LEGEND_KEY_IN = 0.42  # an entry's sample of the line, with the space around it
_STYLE = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1,  # a fixed place is not measured
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GUIDE_COLOUR,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": GUIDE_COLOUR,
    "ytick.color": GUIDE_COLOUR,
    "xtick.labelcolor": "#333333",
    "ytick.labelcolor": "#333333",
    "grid.color": "#e8eaed",
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


@dataclass(frozen=True)
class Panel:
    """One axes of a plot. `draw` fills it, and artists marked with `in_legend` get a legend below."""

    title: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    panels: Sequence[Panel]
    columns: int = 2
    axes_in: tuple[float, float] = (3.45, 2.45)  # width, height
    margins_in: tuple[float, float, float, float] = (0.68, 0.52, 0.17, 0.38)  # left, bottom, right, top


@dataclass(frozen=True)
class Picture:
    title: str
    uri: str
    width: int
    height: int


def embedded(title: str, image: Image.Image, is_photo: bool = False) -> Picture:
    # For a plot, lossless WebP is half the size of PNG and quicker to write.
    kind = "jpeg" if is_photo else "webp" if features.check("webp") else "png"
    encoded = io.BytesIO()
    image.save(encoded, kind, **({"lossless": True, "method": 1, "quality": 20} if kind == "webp" else {}))
    return Picture(
        title, f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}", *image.size
    )


def line_style(number: int) -> dict[str, Any]:
    """Neighbouring lines differ in colour and in dashes, since curves often lie on top of each other."""
    colours = len(_LINE_COLOURS)
    return {"color": _LINE_COLOURS[number % colours], "linestyle": _LINE_STYLES[number % len(_LINE_STYLES)]}


def save_plot(plot: Plot, path: Path) -> list[Picture]:
    """Write `path`.png and .pdf. Returns each panel on its own, so that a narrow page can stack them."""
    with matplotlib.style.context(["default", _STYLE, {"font.family": list(font_families())}]):
        figure, cells = _laid_out(plot)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        with atomic_path(path.with_suffix(".png")) as scratch:
            image.save(scratch, dpi=(_DPI, _DPI), compress_level=3)
        with atomic_path(path.with_suffix(".pdf")) as scratch:
            figure.savefig(scratch, metadata={"CreationDate": None})
    return [embedded(panel.title, image.crop(cell)) for panel, cell in zip(plot.panels, cells, strict=True)]


def _laid_out(plot: Plot) -> tuple[Figure, list[tuple[int, int, int, int]]]:
    """The figure, and each panel's box in pixels from its top left corner."""
    figure = Figure(dpi=_DPI)
    all_axes = [figure.add_axes((0, 0, 1, 1)) for _ in plot.panels]
    for panel, axes in zip(plot.panels, all_axes, strict=True):
        axes.set_title(lettered(panel.title, int(13 * plot.axes_in[0])))
        axes.locator_params(nbins=6)
        panel.draw(axes)
    legend_height = _LEGEND_ROW_IN * max(_add_legend(axes, plot) for axes in all_axes)

    (width, height), (left, bottom, right, top) = plot.axes_in, plot.margins_in
    cell_width, cell_height = left + width + right, top + height + bottom + legend_height + 0.08
    columns = min(plot.columns, len(all_axes))
    rows = math.ceil(len(all_axes) / columns)
    figure.set_size_inches(columns * cell_width, rows * cell_height)
    cells = []
    for number, axes in enumerate(all_axes):
        x, y = number % columns * cell_width, number // columns * cell_height
        box = np.array([x + left, rows * cell_height - y - top - height, width, height])
        axes.set_position(tuple(box / np.tile(figure.get_size_inches(), 2)))
        # Fixed places spare matplotlib from measuring every tick label first.
        axes.xaxis.set_label_coords(0.5, -(bottom - 0.23) / height)
        axes.yaxis.set_label_coords(-(left - 0.22) / width, 0.5)
        cells.append(
            (int(x * _DPI), int(y * _DPI), int((x + cell_width) * _DPI), int((y + cell_height) * _DPI))
        )
    return figure, cells


def _add_legend(axes: Axes, plot: Plot) -> int:
    """Add a legend below the axes, and return its number of rows."""
    handles = [artist for artist in (*axes.patches, *axes.lines) if artist.get_gid() == "legend"]
    if not handles:
        return 0
    labels = [lettered(str(handle.get_label()), _LEGEND_LETTERS) for handle in handles]
    (width, height), (left, bottom, right, _) = plot.axes_in, plot.margins_in
    entry_width = _LEGEND_KEY_IN + widest_in(labels, matplotlib.rcParams["legend.fontsize"])
    columns = max(1, int((left + width + right - 0.1) / entry_width))
    legend = axes.legend(
        handles,
        ["."] * len(handles),  # the real labels come after, as matplotlib drops those that start with _
        ncols=columns,
        loc="upper left",
        bbox_to_anchor=(-(left - 0.12) / width, -bottom / height),
        borderpad=0,
        borderaxespad=0,
        columnspacing=1,
        handletextpad=0.5,
        labelspacing=0.45,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return math.ceil(len(handles) / columns)


def in_legend(label: str) -> dict[str, Any]:
    """Keyword arguments that put a line or a patch into its panel's legend."""
    return {"label": label, "gid": "legend"}
