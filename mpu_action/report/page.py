"""Writing report.html, one file that needs no network, and the folder of its figures."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mpu_action.files import write_text
from mpu_action.report.canvas import Plot, save_plot
from mpu_action.report.confusion import confusion, confusion_plot
from mpu_action.report.links import video_link
from mpu_action.report.mistakes import passing_classes, worst_mistakes
from mpu_action.report.operating_point import OperatingPoint
from mpu_action.report.rendering import render
from mpu_action.report.slider import sweep


def shared_context(
    point: OperatingPoint, others: Sequence[OperatingPoint], plots: list[Plot], folder: Path, prefix: str = ""
) -> dict[str, Any]:
    """Save the figures, and return what both kinds of report show of `point`. The slider adds `others`."""
    matrix = confusion(point)
    plots = [*plots, confusion_plot(matrix)]
    return {
        "pictures": {plot.name: save_plot(plot, folder / "figures" / (prefix + plot.name)) for plot in plots},
        "point": point,
        "sweeps": [sweep(each) for each in (point, *others)],
        "matrix": matrix,
        "passing": passing_classes(point),
        "mistakes": worst_mistakes(point),
    }


def write_page(template: str, out_dir: Path, **context: Any) -> None:
    """Write `report.html`. Its template can call `link(video)` for a video's URL."""
    write_text(out_dir / "report.html", render(template, link=partial(video_link, folder=out_dir), **context))
