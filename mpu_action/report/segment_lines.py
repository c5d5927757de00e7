"""A timeline's lines as a table, CSV, JSON or WebVTT. Each is complete by itself, so they can be streamed."""

import html
import json
from collections.abc import Callable, Sequence
from typing import Any

from mpu_action.report.tables_formats import as_csv
from mpu_action.text import printable

UNKNOWN = "(unknown)"
_COLUMNS = ("path", "start_s", "end_s", "label", "closest", "uncertainty", "error")
Row = dict[str, Any]  # `path`, and either a segment's fields or `error`


def segment_lines(style: str, class_names: Sequence[str]) -> tuple[str | None, Callable[[Row], str]]:
    """The header, if the style has one, and what makes each row's text."""
    if style == "json":
        return None, json.dumps
    if style == "csv":
        return ",".join(_COLUMNS), _csv_line
    if style == "vtt":
        return "WEBVTT", _cue
    return _table(class_names)


def clock(seconds: float) -> str:
    """As 01:02:03.400."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _csv_line(row: Row) -> str:
    # As numbers, times would be cut to 6 digits.
    cells = row | {key: f"{row[key]:.3f}" for key in ("start_s", "end_s") if key in row}
    return as_csv([[cells.get(column) for column in _COLUMNS]]).removesuffix("\r\n")


def _cue(row: Row) -> str:
    def text(words: str) -> str:
        return html.escape(printable(words), quote=False)

    if "error" in row:
        return f"\nNOTE {text(row['error'])}"
    return f"\n{clock(row['start_s'])} --> {clock(row['end_s'])}\n{text(row['label'] or UNKNOWN)}"


def _table(class_names: Sequence[str]) -> tuple[str, Callable[[Row], str]]:
    width = max(len(name) for name in (*class_names, UNKNOWN))

    def cells(start: str, end: str, label: str, closest: str, uncertainty: str, path: str) -> str:
        return printable(
            f"{start:12}  {end:12}  {label:{width}}  {closest:{width}}  {uncertainty:>11}  {path}"
        )

    def line(row: Row) -> str:
        if "error" in row:
            return cells("", "", "(error)", "", "", f"{row['path']}: {row['error']}")
        start, end, uncertainty = clock(row["start_s"]), clock(row["end_s"]), f"{row['uncertainty']:#.3g}"
        return cells(start, end, row["label"] or UNKNOWN, row["closest"], uncertainty, row["path"])

    return cells("start", "end", "label", "closest", "uncertainty", "path"), line
