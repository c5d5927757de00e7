"""The output of `predict` as a table, CSV, JSON or WebVTT, formatted row by row so that it can stream."""

import html
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mpu_action.report.tables_formats import as_csv
from mpu_action.text import printable

UNKNOWN = "(unknown)"
CLIP_COLUMNS = ("path", "label", "closest", "uncertainty", "threshold", "error")
SEGMENT_COLUMNS = ("path", "start_s", "end_s", "label", "closest", "uncertainty", "error")
Row = dict[str, Any]  # `path`, and either `error` or the fields of a prediction or a segment
Formatter = Callable[[Row], str]


def line_format(style: str, columns: Sequence[str], class_names: Sequence[str]) -> tuple[str, Formatter]:
    """The header, which is empty for JSON, and the function that formats each row."""
    if style == "json":
        return "", json.dumps
    if style == "csv":
        return ",".join(columns), partial(_csv_line, columns)
    if style == "vtt":
        return "WEBVTT", _cue
    return _table(columns, class_names)


def clock(seconds: float) -> str:
    """As 01:02:03.400."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _csv_line(columns: Sequence[str], row: Row) -> str:
    # As numbers, times would be cut to 6 digits.
    cells = row | {key: f"{row[key]:.3f}" for key in ("start_s", "end_s") if key in row}
    return as_csv([[cells.get(column) for column in columns]]).removesuffix("\r\n")


def _cue(row: Row) -> str:
    def text(words: str) -> str:
        return html.escape(printable(words), quote=False)

    if "error" in row:
        return f"\nNOTE {text(row['error'])}"
    return f"\n{clock(row['start_s'])} --> {clock(row['end_s'])}\n{text(row['label'] or UNKNOWN)}"


def _table(columns: Sequence[str], class_names: Sequence[str]) -> tuple[str, Formatter]:
    """The path comes last, so that rows line up although each is printed as soon as it is known."""
    width = max(len(name) for name in (*class_names, UNKNOWN))
    widths = dict(start_s=12, end_s=12, label=width, closest=width, uncertainty=">11", threshold=">9")

    def aligned(cells: Row) -> str:
        padded = [f"{cells.get(key, ''):{widths[key]}}" for key in columns if key in widths]
        return printable("  ".join([*padded, cells["path"]]))

    def line(row: Row) -> str:
        if "error" in row:
            return aligned({"label": "(error)", "path": f"{row['path']}: {row['error']}"})
        times = {key: clock(row[key]) for key in ("start_s", "end_s") if key in row}
        scores = {key: f"{row[key]:#.3g}" for key in ("uncertainty", "threshold") if key in row}
        return aligned(row | times | scores | {"label": row["label"] or UNKNOWN})

    return aligned({key: key.removesuffix("_s") for key in columns}), line
