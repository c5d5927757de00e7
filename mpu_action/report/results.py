"""The files that testing, evaluating and comparing leave in a folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mpu_action.evaluation.evaluate import Evaluation, evaluate
from mpu_action.evaluation.figures import FIGURES
from mpu_action.evaluation.method import MethodResult
from mpu_action.files import write_text
from mpu_action.report.text import evaluation_text
from mpu_action.scoring.scores import Scores

RESULT_NAMES = ("metrics.json", "summary.txt")


def write_results(scores: Scores, out_dir: Path) -> str:
    """Evaluate a run, write RESULT_NAMES into `out_dir`, and return the text to print."""
    return write_evaluation(evaluate(scores), out_dir)


def write_evaluation(evaluation: Evaluation, out_dir: Path) -> str:
    """Write RESULT_NAMES into `out_dir`, and return the text to print."""
    text = evaluation_text(evaluation)
    write_text(out_dir / "metrics.json", metrics_json(evaluation) + "\n")
    write_text(out_dir / "summary.txt", text + "\n")
    return f"{text}\n\nSaved in {out_dir}: {', '.join(RESULT_NAMES)}"


def metrics_json(evaluation: Evaluation) -> str:
    """One object: the main method's figures at the top, against the first unknown set, and all else below."""
    scores, main = evaluation.scores, evaluation.main
    document = {
        "format": "mpu-action metrics",
        "version": 1,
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
