"""Writing report.html, one file that needs no network, and the folder of its figures."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from mpu_action import __version__
from mpu_action.files import write_text
from mpu_action.report.canvas import Picture, Plot, save_plot


def save_figures(plots: Iterable[Plot], out_dir: Path, prefix: str = "") -> dict[str, list[Picture]]:
    """Returns each plot's panels, by its name."""
    return {plot.name: save_plot(plot, out_dir / "figures" / f"{prefix}{plot.name}") for plot in plots}


def write_page(template: str, out_dir: Path, **context: Any) -> None:
    write_text(
        out_dir / "report.html", _templates().get_template(template).render(version=__version__, **context)
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mpu_action.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent_of"] = lambda part, whole: f"{100 * part / whole:.1f}%"
    return environment
