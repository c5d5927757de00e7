"""Every reported figure: its key in the JSON, its title and its convention. All are in percent."""

from dataclasses import dataclass

# None where a figure cannot be had, such as one that needs a threshold when there is none.
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Figure:
    title: str
    convention: str
    higher_is_better: bool = True
    thresholded: bool = False  # it changes with the rule that finds the threshold


# Of the known test set alone.
KNOWN_FIGURES = {
    "accuracy": Figure("Accuracy", "known samples classified correctly, with no threshold (closed set)"),
    "known_kept": Figure("Known kept", "known samples that are not rejected", thresholded=True),
    "known_kept_and_right": Figure(
        "Kept and correct", "known samples kept and classified correctly", thresholded=True
    ),
    "misclassification_ap": Figure("Mis. AP", "average precision, correct predictions positive"),
    "misclassification_auroc": Figure("Mis. AUROC", "AUROC of wrong against correct predictions"),
    "calibration_error": Figure(
        "ECE", "calibration error of the top probability, 15 equal-width bins", False
    ),
    "consistency": Figure(
        "Consistency", "pairs of known samples ordered as the UCE loss orders them; 50 is chance"
    ),
    "consistency_correct": Figure("Consistency, correct", "the same among the correctly classified samples"),
}

# Of the known test set against one unknown set.
OPEN_SET_FIGURES = {
    "open_maf1": Figure(
        "Open maF1", "DEAR's macro-F1 over K + 1 labels, weighted by openness", thresholded=True
    ),
    "open_maf1_std": Figure(
        "Open maF1 std", "over 10 draws of the unknown classes, weighted alike", False, thresholded=True
    ),
    "thresholded_auc": Figure(
        'Thresholded "AUC"',
        "the papers' AUC, which is the balanced accuracy at the threshold",
        thresholded=True,
    ),
    "auroc": Figure("AUROC", "area under the ROC curve of unknown against known, with no threshold"),
    "aupr": Figure("AUPR", "area under precision-recall, unknown positive, trapezoid (PSL)"),
    "fpr95": Figure("FPR95", "known rejected at the ROC point nearest 95% of unknown caught (PSL)", False),
    "fpr95_known_positive": Figure("FPR95, known positive", "unknown kept when 95% of known are kept", False),
    "oscr": Figure("OSCR", "area under known kept and correct against unknown kept"),
    "ood_ap": Figure("OOD AP", "average precision, known positive; subsets weighted to the official sizes"),
    "unknown_rejected": Figure("Unknown rejected", "unknown samples that are rejected", thresholded=True),
}

FIGURES = KNOWN_FIGURES | OPEN_SET_FIGURES
