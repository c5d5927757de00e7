"""Tables as Markdown, LaTeX and CSV, escaped so that no name is read as markup or as a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from mpu_action.errors import InputError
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
    "′": "$'$",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "`": r"\textasciigrave{}",
}
# pdflatex knows Greek letters only as mathematics, and has no command for those that look like Latin ones.
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _LATEX[_letter] = f"$\\{_name.title() if _letter.isupper() else _name.lower()}$"


def as_markdown(table: Table) -> str:
    rule = [":--" if column in table.text_columns else "--:" for column in range(len(table.header))]
    lines = [list(map(markdown_text, table.flat_header)), rule, *_cells(table, markdown_text, "**{}**")]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = "\n".join(f"- {markdown_text(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [f"### {markdown_text(table.title)}", grid, notes]))


def as_latex(table: Table, label: str | None = None) -> str:
    """A floating table, which needs the booktabs package. The title is its caption; notes are comments."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
        raise InputError(
            f"the label {label!r} may hold only ASCII letters, digits and :._/+-, as in tab:main"
        )
    alignment = "".join("l" if column in table.text_columns else "r" for column in range(len(table.header)))
    rows = [" & ".join(row) + r" \\" for row in _cells(table, latex_text, r"\textbf{{{}}}")]
    return "\n".join(
        [
            *map(latex_comment, table.notes),
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex_text(table.title)}}}",
            *([] if label is None else [rf"\label{{{label}}}"]),
            r"\smallskip",
            r"\providecommand{\resizebox}[3]{#3}% With graphicx, a table that is too wide shrinks to fit.",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            *_latex_spans(table.spans),
            " & ".join(map(latex_text, table.header)) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _latex_spans(spans: Sequence[str]) -> list[str]:
    cells, rules, start = [], [], 1
    for title, columns in groupby(spans):
        width = len(list(columns))
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(title)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if title else []
        start += width
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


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
    # macOS keeps the accents of folder names apart from their letters, which pdflatex cannot read.
    composed = unicodedata.normalize("NFC", printable(text))
    return re.sub(r'(?P<opening>(?<!\S)")|(?P<hyphen>-(?=-))|.', _latex_letter, composed)


def _latex_letter(found: re.Match[str]) -> str:
    return {"opening": "``", "hyphen": "-{}"}.get(found.lastgroup or "") or _LATEX.get(found[0], found[0])


def latex_comment(text: str) -> str:
    return f"% {printable(text)}"


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold.format(escape(cell)) if (y, x) in table.best else escape(cell) for x, cell in enumerate(row)]
        for y, row in enumerate(table.rows)
    ]
