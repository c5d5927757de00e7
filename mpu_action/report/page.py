"""Writing report.html, one file that needs no network, and the folder of its figures."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mpu_action.files import write_text
from mpu_action.report.canvas import Picture, Plot, save_plot
from mpu_action.report.rendering import render


def save_figures(plots: Iterable[Plot], out_dir: Path, prefix: str = "") -> dict[str, list[Picture]]:
    """Returns each plot's panels, by its name."""
    return {plot.name: save_plot(plot, out_dir / "figures" / f"{prefix}{plot.name}") for plot in plots}


def write_page(template: str, out_dir: Path, **context: Any) -> None:
    write_text(out_dir / "report.html", render(template, **context))
