"""A table of text cells, and its plain-text form."""

from dataclasses import dataclass
from itertools import zip_longest

from mpu_action.text import printable

MISSING = "–"


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()
    text_columns: tuple[int, ...] = (0,)  # aligned left; the others hold numbers
    best: frozenset[tuple[int, int]] = frozenset()  # (row, column) of the cells to set in bold
    spans: tuple[str, ...] = ()  # for each column, a heading that it shares with its neighbours, or ""

    @property
    def flat_header(self) -> tuple[str, ...]:
        """The header in one line, for formats that cannot span columns."""
        pairs = zip_longest(self.header, self.spans)
        return tuple(f"{title} →{span}" if span else title for title, span in pairs)


def number(value: float | None, spread: float | None = None, sign: str = "") -> str:
    if value is None:
        return MISSING
    # Adding 0.0 turns −0.0 into 0.0.
    return f"{round(value, 2) + 0.0:{sign}.2f}" + ("" if spread is None else f" ± {spread:.2f}")


def as_text(table: Table) -> str:
    lines = [[printable(cell) for cell in row] for row in (table.flat_header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = [
        "  ".join(
            cell.ljust(width) if column in table.text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]
    return "\n".join([printable(table.title), *body, *map(printable, table.notes)])
