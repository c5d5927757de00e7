"""Draws images/simplex.png, the picture in method.md. Run it as `python docs/draw_simplex.py`."""

from pathlib import Path

import numpy as np
import scipy
from matplotlib.figure import Figure

from mpu_action.scoring.dirichlet import MEASURES, uce_loss

STRENGTHS = (12, 60)
CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
STEPS = 150


def draw() -> Figure:
    shares = np.array([(a, b, STEPS - a - b) for a in range(STEPS + 1) for b in range(STEPS + 1 - a)]) / STEPS
    x, y = (shares @ CORNERS).T
    log_alpha = np.log([1 + (strength - 3) * shares for strength in STRENGTHS])
    columns = {
        "UCE loss": uce_loss(log_alpha, log_alpha.argmax(axis=-1)),
        **{title: MEASURES[title.lower()](log_alpha) for title in ("VoE", "MI", "DE", "MPU")},
    }
    figure = Figure(figsize=(9, 4), layout="constrained")
    grid = figure.subplots(len(STRENGTHS), len(columns))
    for column, (title, values) in zip(grid.T, columns.items(), strict=True):
        # Only the order matters to a threshold. Rounding keeps equal values tied.
        ranks = scipy.stats.rankdata(values.round(10)).reshape(values.shape) / values.size
        column[0].set_title(title)
        for axes, row in zip(column, ranks, strict=True):
            shading = axes.tricontourf(x, y, row, levels=np.linspace(0, 1, 16), cmap="RdYlBu_r")
            axes.set_aspect("equal")
            axes.set_axis_off()
    for axes, strength in zip(grid[:, 0], STRENGTHS, strict=True):
        axes.text(0, 0.6, f"S = {strength}", ha="center", size=11)
    bar = figure.colorbar(shading, ax=grid, location="bottom", shrink=0.45, aspect=35, ticks=[])
    bar.set_ticks([0, 1], labels=["lowest loss, most certain", "highest loss, least certain"])
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).parent / "images" / "simplex.png", dpi=110)
