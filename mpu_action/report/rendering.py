"""Filling in the HTML templates."""

from typing import Any

import jinja2

from mpu_action import __version__
from mpu_action.report.links import short_names

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mpu_action.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["thousands"] = "{:,}".format
_TEMPLATES.filters["short_names"] = short_names
_TEMPLATES.filters["percent_of"] = lambda part, whole: f"{100 * part / whole:.1f}%"


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **context)
