"""What `fit` says about its model, all from clips that the judging head had not seen."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.evaluation.ranking import rank_second_higher
from mpu_action.recognizer.examples import Example
from mpu_action.recognizer.heads import EVIDENCE
from mpu_action.recognizer.validation import Judged, kept_range
from mpu_action.scoring.probabilities import softmax
from mpu_action.scoring.scorers import SCORERS, STORED
from mpu_action.scoring.scores import Role, ScoredSet, Scores


def scored_set(
    name: str, role: Role, examples: Sequence[Example], groups: np.ndarray, judged: Judged
) -> ScoredSet:
    """Many heads judged these clips, so the set holds their verdicts and not one model's outputs."""
    class_names, labels = np.unique([example.label for example in examples], return_inverse=True)
    ids, root = [example.name for example in examples], None
    if all(isinstance(example.video, Path) for example in examples):
        paths = [os.path.abspath(name) for name in ids]  # noqa: PTH100 (links keep their own names)
        root = os.path.commonpath([Path(path).parent for path in paths])
        ids = [Path(path).relative_to(root).as_posix() for path in paths]
    outputs = {
        "prediction": judged.logits.argmax(axis=1),
        "confidence": softmax(EVIDENCE.log_alpha(judged.logits)).max(axis=1),
        "uncertainty": judged.uncertainty,
    }
    own_names = tuple(class_names.tolist()) if role == "unknown" else ()
    return ScoredSet(name, role, np.array(ids), groups.astype(str), labels, outputs, own_names, root)


@dataclass(frozen=True)
class HeldOut:
    class_names: tuple[str, ...]
    sets: tuple[ScoredSet, ...]  # the known one first
    scorer: str
    threshold: float
    keep: float
    backbone: str
    notes: tuple[str, ...]

    def figures(self) -> dict[str, Any]:
        """Shares from 0 to 1, as JSON values."""
        known, *unknown = self.sets
        correct = known.outputs["prediction"] == known.labels
        uncertainty, recordings = known.outputs["uncertainty"], len(set(known.groups))
        return {
            "accuracy": float(correct.mean()),
            "recordings": recordings,
            "classes": {
                name: {"clips": len(right := correct[known.labels == label]), "accuracy": float(right.mean())}
                for label, name in enumerate(self.class_names)
            },
            "known_kept_range": list(kept_range(recordings, self.keep)),
            "unknown": {
                part.name: {
                    "clips": len(part.ids),
                    "rejected": float((part.outputs["uncertainty"] > self.threshold).mean()),
                    "auroc": float(rank_second_higher(uncertainty, part.outputs["uncertainty"]).auroc()),
                }
                for part in unknown
            },
            "warnings": list(self.notes),
        }

    def write_report(self, folder: Path) -> None:
        from mpu_action.evaluation.evaluate import evaluate
        from mpu_action.report.results import write_evaluation

        method = f"UCE + {SCORERS[self.scorer].title}"
        origin = f"The threshold was chosen to keep {100 * self.keep:g}% of the held-out clips."
        run = {"method": "fit", "backbone": self.backbone, "threshold": origin}
        scores = Scores(self.class_names, self.sets, STORED, {method: STORED}, keep=self.keep, run=run)
        evaluation = evaluate(scores, threshold=self.threshold)
        method_note = (
            "Each held-out clip was judged by a head trained without its recording, and each clip of a "
            "left-out action by a head trained without that action."
        )
        write_evaluation(replace(evaluation, notes=(method_note, *self.notes, *evaluation.notes)), folder)
