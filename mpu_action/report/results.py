"""The files that testing, evaluating and comparing leave in a folder."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mpu_action.evaluation.comparison import Benchmark, compare
from mpu_action.evaluation.evaluate import Evaluation, evaluate
from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.method import MethodResult
from mpu_action.files import set_aside, write_text
from mpu_action.formats import VERSIONS
from mpu_action.report.tables import Table, as_text
from mpu_action.report.tables_comparison import benchmark_tables, difference_records, figure_records
from mpu_action.report.tables_formats import as_csv, as_latex, as_markdown, latex_comment, markdown_text
from mpu_action.report.text import evaluation_text
from mpu_action.scoring.scores import Scores
from mpu_action.text import printable

_PAGE_NAMES = ("figures", "report.html")
RESULT_NAMES = ("metrics.json", "summary.txt", *_PAGE_NAMES)


def write_results(scores: Scores, out_dir: Path) -> str:
    """Evaluate a run, write RESULT_NAMES into `out_dir`, and return the text to print."""
    return write_evaluation(evaluate(scores), out_dir)


def write_evaluation(evaluation: Evaluation, out_dir: Path) -> str:
    """Write RESULT_NAMES into `out_dir`, and return the text to print."""
    from mpu_action.report.run_page import write_run_page  # matplotlib loads only when files are wanted

    text = evaluation_text(evaluation)
    write_text(out_dir / "metrics.json", metrics_json(evaluation) + "\n")
    write_text(out_dir / "summary.txt", text + "\n")
    write_run_page(evaluation, out_dir)
    return f"{text}\n\nSaved in {out_dir}: {', '.join(RESULT_NAMES)}"


def write_comparison(paths: Sequence[Path | str], out_dir: Path) -> str:
    """Compare score files or run folders, write the results into `out_dir`, and return the text."""
    return save_comparison(compare(paths), out_dir)


def save_comparison(benchmarks: Sequence[Benchmark], out_dir: Path) -> str:
    """Write the tables and the report into `out_dir`, with earlier ones set aside, and return the text."""
    from mpu_action.report.comparison_page import write_comparison_page

    text = comparison_text(benchmarks)
    latex = _rendered(benchmarks, as_latex, latex_comment)
    contents = {
        "comparison.txt": f"{text}\n",
        "comparison.md": _rendered(benchmarks, as_markdown, markdown_text) + "\n",
        "comparison.tex": f"% Needs \\usepackage{{booktabs}}.\n\n{latex}\n",
        "comparison.csv": as_csv(figure_records(benchmarks)),
        "differences.csv": as_csv(difference_records(benchmarks)),
    }
    names = (*contents, *_PAGE_NAMES)
    set_aside(out_dir, names)
    for name, content in contents.items():
        write_text(out_dir / name, content)
    write_comparison_page(benchmarks, out_dir)
    return f"{text}\n\nSaved in {out_dir}: {', '.join(names)}"


def comparison_text(benchmarks: Sequence[Benchmark]) -> str:
    return _rendered(benchmarks, as_text, printable)


def _rendered(
    benchmarks: Sequence[Benchmark], table: Callable[[Table], str], note: Callable[[str], str]
) -> str:
    blocks: list[str] = []
    for benchmark in benchmarks:
        blocks += map(table, benchmark_tables(benchmark))
        blocks += [note(f"Note: {each}") for each in benchmark.notes]
    return "\n\n".join(blocks)


def metrics_json(evaluation: Evaluation) -> str:
    """One object: the main method's figures at the top, against the first unknown set, and all else below."""
    scores, main = evaluation.scores, evaluation.main
    document = {
        "format": "mpu-action metrics",
        "version": VERSIONS["metrics"],
        "method": main.label,
        **_overview(main),
        "unknown_set": next(iter(main.unknown), None),
        "keep": scores.keep if main.threshold_from == scores.threshold_from else None,
        "excluded": evaluation.settings.exclude,
        "evidence": scores.evidence and asdict(scores.evidence),
        "protocol": scores.protocol,
        "skipped": sum(len(part.skipped) for part in scores.sets),
        "methods": {method.label: _details(method) for method in evaluation.methods},
        "measures": {name: _details(method) for name, method in evaluation.measures.items()},
        "margins": {name: margins.summary() for name, margins in evaluation.margins.items()},
        "sets": {
            part.name: {
                "role": part.role,
                "samples": len(part.ids),
                "official_size": part.official_size,
                "skipped": part.skipped,
            }
            for part in scores.sets
        },
        "run": scores.run,
        "notes": evaluation.notes,
        "conventions": {key: figure.convention for key, figure in FIGURES.items()},
    }
    return json.dumps(document, indent=2)


def _overview(method: MethodResult) -> dict[str, Any]:
    return {
        "scorer": method.scorer,
        "threshold": method.threshold,
        "threshold_from": method.threshold_from,
        **method.figures_against(),
    }


def _details(method: MethodResult) -> dict[str, Any]:
    shifts = [
        {"corruption": each.corruption, "level": each.level, "mean_uncertainty": each.mean_uncertainty}
        | each.figures
        for each in method.shifts
    ]
    unknown_sets = {name: result.figures for name, result in method.unknown.items()}
    return _overview(method) | {"unknown_sets": unknown_sets, "shifts": shifts}
