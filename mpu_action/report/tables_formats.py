"""Tables as Markdown, LaTeX and CSV, escaped so that no name is read as markup or as a formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence

from mpu_action.report.tables import Table
from mpu_action.text import printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    '"': "''",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "Δ": r"$\Delta$",
    "′": "$'$",
    "−": "$-$",
    "–": "--",
}


def as_markdown(table: Table) -> str:
    rule = [":--" if column in table.text_columns else "--:" for column in range(len(table.header))]
    lines = [list(map(markdown_text, table.header)), rule, *_cells(table, markdown_text, "**{}**")]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = "\n".join(f"- {markdown_text(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [f"### {markdown_text(table.title)}", grid, notes]))


def as_latex(table: Table) -> str:
    """A floating table, which needs the booktabs package. Its notes are comments."""
    alignment = "".join("l" if column in table.text_columns else "r" for column in range(len(table.header)))
    rows = [" & ".join(row) + r" \\" for row in _cells(table, latex_text, r"\textbf{{{}}}")]
    return "\n".join(
        [
            *map(latex_comment, table.notes),
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex_text(table.title)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(map(latex_text, table.header)) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def as_csv(rows: Iterable[Sequence[str | float | None]]) -> str:
    """The rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: str | float | None) -> str:
        if not isinstance(value, str):
            return "" if value is None else f"{value:.6g}"
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out).writerows(map(cell, row) for row in rows)
    return out.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", printable(text))


def latex_text(text: str) -> str:
    opening_quotes_turned = re.sub(r'(?<!\S)"', "``", printable(text))
    return "".join(_LATEX.get(char, char) for char in opening_quotes_turned)


def latex_comment(text: str) -> str:
    return f"% {printable(text)}"


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold.format(escape(cell)) if (y, x) in table.best else escape(cell) for x, cell in enumerate(row)]
        for y, row in enumerate(table.rows)
    ]
