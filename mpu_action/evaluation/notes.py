"""What a reader must know about a run's figures, as sentences."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from mpu_action.evaluation.method import MethodResult
from mpu_action.evaluation.plain_arrays import is_plain
from mpu_action.evaluation.settings import Settings
from mpu_action.scoring.recorded import RecordedScorer, scorer_for
from mpu_action.scoring.scores import ScoredSet, Scores


def data_notes(scores: Scores) -> list[str]:
    """Notes on samples that were unreadable, cross-validated or in the training list, and the run's own."""
    notes = [
        f"{len(part.skipped):,} of the {len(part.skipped) + len(part.ids):,} samples of {part.name} "
        "could not be read and are in no figure."
        for part in scores.sets
        if part.skipped
    ]
    notes += _leak_notes(scores)
    if isinstance(warnings := scores.run.get("warnings"), list):
        notes += map(str, warnings)
    if any(part.is_cross_validated for part in scores.sets):
        clip = "held-out clip" if scores.known.is_cross_validated else "training clip that set the threshold"
        notes.append(
            f"Each {clip} was scored by a head trained without its recording, and each clip of a "
            "left-out action by a head trained without that action."
        )
    return notes


def settings_notes(settings: Settings) -> list[str]:
    paper = settings.exclude and settings.exclude.upper()
    notes = [f"The unknown classes that overlap UCF-101 by {paper}'s list are left out."] if paper else []
    if settings.clamp is not None:
        clamp = "no clamp" if settings.clamp == np.inf else f"the clamp ±{settings.clamp:g}"
        notes.append(f"Exp evidence is scored with {clamp}, whatever it was trained with.")
    return notes


def method_notes(scores: Scores, methods: Sequence[MethodResult]) -> list[str]:
    """Notes on why some metrics are missing or misleading."""
    notes = scorer_notes(scores, methods) + rule_notes([scores], methods)
    if not scores.with_role("unknown"):
        notes.append("There is no unknown set, so there are only closed-set figures.")
    undecided = [method for method in methods if method.threshold_from is None and scores.protocol == "video"]
    if source := scores.with_role(scores.threshold_from):
        for method in undecided:
            needs = scorer_for(scores, method.scorer).lacks(scores, source)
            notes.append(f"{method.label} has no threshold: it needs {needs}.")
    elif undecided:
        others = [part.role for part in scores.sets if part.role in ("train", "calibration")]
        others = [role for role in others if role != scores.threshold_from]
        cause = (
            "DEAR's files hold no threshold or training scores"
            if scores.run.get("source") == "DEAR"
            else f"There are no {scores.threshold_from} scores to find a threshold on"
        )
        remedy = "--threshold T" + (f" or --threshold-from {others[0]}" if others else "")
        if is_plain(scores) and not others:
            remedy += ", or add calibration_logits or train_logits"
        notes.append(f'{cause}. For Open maF1, the thresholded "AUC" and the kept shares, give {remedy}.')
    return notes


def rule_notes(runs: Sequence[Scores], methods: Sequence[MethodResult]) -> list[str]:
    """Warn that the methods' thresholded figures do not compare, if they follow several rules."""
    rules = {method.rule for method in methods if method.rule}
    if len(rules) < 2 or runs[0].protocol != "video" or not runs[0].with_role("unknown"):
        return []
    note = (
        'The thresholds follow different rules. Open maF1 and the thresholded "AUC" change with the share of '
        "known clips that a rule keeps, so they compare only within one rule; AUROC needs no threshold."
    )
    if len({rule for rule in rules if rule.keep}) > 1:
        both = " and one --keep" * (len({scores.keep for scores in runs}) > 1)
        held_out = "" if all(scores.with_role("calibration") for scores in runs) else "With a held-out set, "
        note += f" {held_out}--threshold-from calibration{both} puts all found thresholds under one rule."
    return [note]


def scorer_notes(scores: Scores, methods: Sequence[MethodResult]) -> list[str]:
    """Notes on what the methods' uncertainties and thresholds rest on."""
    scorers = [scorer_for(scores, method.scorer) for method in methods]
    notes = [
        f"The plug-in for {', '.join(scorer.plugins)} is not imported, so {scorer.title} shows its "
        "stored scores."
        for scorer in scorers
        if isinstance(scorer, RecordedScorer)
    ]
    if is_plain(scores):
        reads_dirichlet = any("log_alpha" in scorer.reads for scorer in scorers)
        notes += _plain_array_notes(scores, reads_dirichlet, any(method.rule for method in methods))
    return notes + _threshold_notes(methods)


def _plain_array_notes(scores: Scores, reads_dirichlet: bool, decides: bool) -> list[str]:
    """What was assumed of a user's arrays."""
    notes = [
        f"The set {part.name!r} has no labels that differ, so Open maF1 takes it for one class, which is not "
        "the papers' figure; give each sample's own class as its label."
        for part in scores.with_role("unknown")
        if decides and len(part.class_names) == 1
    ]
    if np.allclose(np.logaddexp.reduce(scores.known.outputs["logits"], axis=1), 0, atol=1e-2):
        notes.append(
            "The logits are log-probabilities. They have lost their size, on which the Dirichlet measures, "
            "energy and max logit rest: for those, give the logits before the softmax."
        )
    if reads_dirichlet and (evidence := scores.evidence):
        note = f"The logits are read as a Dirichlet with α = {evidence.function}(logit) + {evidence.prior:g}"
        if evidence.function == "exp" and evidence.clamp is not None:
            share = (scores.known.outputs["logits"].max(axis=1) >= evidence.clamp).mean()
            note += f", clamped to ±{evidence.clamp:g}, which {share:.0%} of the known samples reach"
            note += "; --clamp none lifts that" if share else ""
        notes.append(f"{note}.")
    return notes


def _threshold_notes(methods: Sequence[MethodResult]) -> list[str]:
    """Warn of a given threshold outside the range of the scores, which likely belongs to another scorer."""
    notes = []
    for method in methods:
        if method.threshold is None or method.threshold_from != "given":
            continue
        values = np.concatenate([answers.uncertainty for answers in method.answers.values()])
        if not values.min() <= method.threshold <= values.max():
            effect = "keeps" if method.threshold > values.max() else "rejects"
            notes.append(
                f"The threshold {method.threshold:g} {effect} every sample: the scores of {method.label} "
                f"({method.unit}) run from {values.min():.4g} to {values.max():.4g}."
            )
    return notes


def _leak_notes(scores: Scores) -> list[str]:
    def files(part: ScoredSet) -> list[PurePath]:
        return [] if part.root is None else [PurePath(part.root, name) for name in part.ids.tolist()]

    trained_on = {file for part in scores.with_role("train") for file in files(part)}
    return [
        f"{count:,} of the {len(part.ids):,} videos of {part.name} are also in the training list, so the "
        "figures do not show how the model does on new ones."
        for part in scores.sets
        if part.role != "train"
        and not part.is_cross_validated
        and (count := sum(file in trained_on for file in files(part)))
    ]
