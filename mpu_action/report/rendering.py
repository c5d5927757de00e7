"""Filling in the HTML templates."""

from functools import cache
from typing import Any

import jinja2

from mpu_action import __version__


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(version=__version__, **context)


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
