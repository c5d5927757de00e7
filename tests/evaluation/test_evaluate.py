import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from synthetic_scores import UCE_ROWS, synthetic_scores

from mpu_action.cli.main import main
from mpu_action.errors import InputError
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.optimisation import margins
from mpu_action.evaluation.score_file import save_scores
from mpu_action.evaluation.settings import Settings

SCORES = synthetic_scores()
TRAIN, CALIBRATION, KNOWN, UNKNOWN = SCORES.sets


def alpha(part, clamp=10):
    return np.exp(np.clip(part.outputs["logits"].astype(float), -clamp, clamp)) + 1


def mpu(part, clamp=10):
    return -np.log1p(4 * alpha(part, clamp).max(axis=1) - alpha(part, clamp).sum(axis=1))


@pytest.mark.parametrize(
    ("settings", "reference", "rank", "clamp"),
    [
        (Settings(), TRAIN, 91, 10),
        (Settings(threshold_from="calibration", keep=0.5), CALIBRATION, 48, 10),
        (Settings(clamp=np.inf), TRAIN, 91, np.inf),
        (Settings(clamp=6), TRAIN, 91, 6),
    ],
)
def test_the_figures_of_a_run(settings, reference, rank, clamp):
    evaluation = evaluate(SCORES, settings=settings)
    assert [(method.label, method.scorer) for method in evaluation.methods] == list(UCE_ROWS.items())

    threshold = np.sort(mpu(reference, clamp))[rank]
    uncertainty, is_unknown = np.append(mpu(KNOWN, clamp), mpu(UNKNOWN, clamp)), np.repeat([0, 1], 96)
    rejected, correct = uncertainty > threshold, KNOWN.outputs["logits"].argmax(axis=1) == KNOWN.labels
    expected = {
        "accuracy": correct.mean(),
        "known_kept": (~rejected[:96]).mean(),
        "known_kept_and_right": (~rejected[:96] & correct).mean(),
        "unknown_rejected": rejected[96:].mean(),
        "thresholded_auc": metrics.roc_auc_score(is_unknown, rejected),
        "auroc": metrics.roc_auc_score(is_unknown, uncertainty),
        "misclassification_ap": metrics.average_precision_score(correct, -uncertainty[:96]),
        "misclassification_auroc": metrics.roc_auc_score(~correct, uncertainty[:96]),
    }
    figures = evaluation.main.figures_against()
    assert evaluation.main.threshold == pytest.approx(threshold)
    assert {key: figures[key] / 100 for key in expected} == pytest.approx(expected, abs=2e-3)


def test_a_sample_at_the_threshold_is_kept():
    highest = evaluate(SCORES).main.answers["known"].uncertainty.max()
    (method,) = evaluate(SCORES, threshold=highest).methods
    assert (method.scorer, method.threshold_from, method.figures["known_kept"]) == ("mpu", "given", 100)


def test_consistency_is_against_each_samples_uce_loss():
    loss = special.digamma(alpha(KNOWN).sum(axis=1)) - special.digamma(alpha(KNOWN)[range(96), KNOWN.labels])
    signs = np.sign(loss[:, None] - loss) * np.sign(mpu(KNOWN)[:, None] - mpu(KNOWN))
    assert evaluate(SCORES).main.figures["consistency"] == pytest.approx(
        50 + 50 * signs.sum() / 96 / 95, abs=0.1
    )


def test_margins_by_hand():
    features, weight = np.array([[3.0, 0], [-3, 0], [3, 0], [-3, 0]]), np.array([[4.0, 0], [0, 0], [0, 1]])
    part = replace(
        KNOWN, labels=np.array([0, 0, 0, 0]), outputs={"features": features, "logits": features @ weight.T}
    )
    found = margins(replace(SCORES, last_layer={"weight": weight}), part)
    assert found.logit.tolist() == [12, -12, 12, -12] and found.at_clamp == 50
    assert found.geometric[:2] == pytest.approx([12 / np.sqrt(17) / 3, -1])


def test_openmax_decides_without_a_threshold():
    method = evaluate(
        replace(SCORES, threshold_from="calibration", sets=(TRAIN, KNOWN, UNKNOWN)), ["openmax"]
    ).main
    assert (method.threshold, method.threshold_from) == (None, "scorer")
    assert method.figures_against()["unknown_rejected"] > 100 - method.figures["known_kept"] > 0


def test_image_runs_weight_subsets_back_and_measure_shifts():
    scores = synthetic_scores(
        protocol="image",
        unknown=("svhn", "gtsrb"),
        shifts=("noise-2", "noise-1", "blur-1"),
        methods={"EDL": "voe"},
        threshold_from="calibration",
    )
    _, calibration, known, svhn, gtsrb, noise_2, *others = scores.sets
    subsets = (replace(known, official_size=192), replace(svhn, official_size=576))
    evaluation = evaluate(replace(scores, sets=(calibration, *subsets, gtsrb, noise_2, *others)))
    result = evaluation.measures["mpu"]

    def average_precision(unknown, repeats):
        confidence = -np.append(np.repeat(mpu(known), 2), np.repeat(mpu(unknown), repeats))
        return 100 * metrics.average_precision_score(np.arange(len(confidence)) < 192, confidence)

    assert result.unknown["svhn"].figures["ood_ap"] == pytest.approx(average_precision(svhn, 6))
    assert result.unknown["gtsrb"].figures["ood_ap"] == pytest.approx(average_precision(gtsrb, 1))
    levels = [(shift.corruption, shift.level) for shift in result.shifts]
    assert levels == [("noise", 0), ("noise", 1), ("noise", 2), ("blur", 0), ("blur", 1)]
    correct = noise_2.outputs["logits"].argmax(axis=1) == noise_2.labels
    assert result.shifts[2].mean_uncertainty == pytest.approx(mpu(noise_2).mean())
    assert result.shifts[2].figures == pytest.approx(
        {
            "accuracy": 100 * correct.mean(),
            "misclassification_ap": 100 * metrics.average_precision_score(correct, -mpu(noise_2)),
            "auroc": 100 * metrics.roc_auc_score(np.repeat([0, 1], 96), np.append(mpu(known), mpu(noise_2))),
        },
        abs=0.05,
    )


def test_leaving_out_classes_goes_by_name():
    kept = {
        each: evaluate(SCORES, settings=Settings(exclude=each)).scores.sets[-1] for each in ("psl", "soar")
    }
    assert (set(kept["psl"].labels), set(kept["soar"].labels)) == ({1, 2}, {2})
    other = replace(SCORES, sets=(KNOWN, replace(UNKNOWN, class_names=("a", "b", "c"))))
    with pytest.raises(InputError, match="none of the HMDB-51 classes"):
        evaluate(other, settings=Settings(exclude="psl"))


def test_leaving_out_hmdb51_s_classes_spares_another_set_with_one_of_their_names():
    street = replace(UNKNOWN, name="street", class_names=("cycle", "walk", "queue"))
    scores = evaluate(
        replace(SCORES, sets=(KNOWN, street, UNKNOWN)), settings=Settings(exclude="soar")
    ).scores
    assert [set(part.labels) for part in scores.with_role("unknown")] == [{0, 1, 2}, {2}]


def run(tmp_path, capsys, options="", scores=SCORES):
    save_scores(tmp_path / "scores.npz", scores)
    status = main(["evaluate", str(tmp_path), *options.split()])
    return status, *capsys.readouterr()


def test_a_cross_fitted_threshold_is_not_called_dear_s(tmp_path, capsys):
    assert "DEAR's rule" in run(tmp_path, capsys, "--threshold-from train --scorer mpu")[1]
    assert "DEAR's rule" not in run(tmp_path, capsys, "--threshold-from train --scorer knn")[1]


def test_skipped_samples_are_counted(tmp_path, capsys):
    scores = replace(
        SCORES, sets=(TRAIN, replace(KNOWN, skipped={"a.avi": "empty", "b.avi": "cut"}), UNKNOWN)
    )
    assert "2 of the 98 samples of known could not be read" in run(tmp_path, capsys, "", scores)[1]
    assert json.loads(run(tmp_path, capsys, "--json", scores)[1])["skipped"] == 2


def test_videos_that_were_also_trained_on_are_counted():
    train = replace(TRAIN, root="/videos")
    known = replace(KNOWN, root="/videos/train", ids=np.array([f"{row + 90}.avi" for row in range(96)]))
    (note,) = evaluate(replace(SCORES, sets=(train, known, replace(UNKNOWN, root="/videos")))).notes
    assert note.startswith("6 of the 96 videos of known are also in the training list")


@pytest.mark.parametrize(("threshold", "effect"), [(0.5, "keeps"), (-99, "rejects")])
def test_a_threshold_in_other_units_is_pointed_out(threshold, effect):
    (note,) = evaluate(SCORES, threshold=threshold).notes
    assert f"{effect} every sample" in note and "−log(1 + MPU)" in note
    assert evaluate(SCORES, threshold=np.median(mpu(KNOWN))).notes == ()


def test_the_top_probability_follows_the_clamp():
    answers = evaluate(SCORES, ["softmax"], settings=Settings(clamp=2)).main.answers["known"]
    assert answers.uncertainty == pytest.approx(1 - alpha(KNOWN, 2).max(axis=1) / alpha(KNOWN, 2).sum(axis=1))


@pytest.mark.parametrize("scorer", ["mpu", "voe", "de"])
def test_the_printed_threshold_gives_the_same_figures_even_at_the_clamp(tmp_path, capsys, scorer):
    def saturated(part):
        logits = part.outputs["logits"]
        return replace(
            part, outputs={"logits": np.where(logits == logits.max(1)[:, None], 20, logits / 9 - 8)}
        )

    scores = replace(SCORES, sets=tuple(map(saturated, SCORES.sets)))
    text = run(tmp_path, capsys, f"--scorer {scorer} --keep 0.5", scores)[1]
    printed = text.partition("At the threshold")[2].splitlines()[3].split()[6]
    again = run(tmp_path, capsys, f"--scorer {scorer} --threshold {printed}", scores)[1]
    assert again.splitlines()[:2] == text.splitlines()[:2]


def test_a_run_with_only_a_known_set_gets_its_closed_set_figures(tmp_path, capsys):
    status, out, _ = run(tmp_path, capsys, "", replace(SCORES, sets=(KNOWN,)))
    assert status == 0 and "no unknown set" in out and "Accuracy" in out and "Open maF1  " not in out


def test_all_scorers_as_strict_json(tmp_path, capsys):
    perfect = synthetic_scores(noise=0.1)  # with no mistakes, some figures are undefined
    printed = json.loads(run(tmp_path, capsys, "--scorer all --json", perfect)[1], parse_constant=pytest.fail)
    assert len(printed["methods"]) == 15 and printed["method"] == "UCE + MPU"
    assert (printed["version"], printed["accuracy"], printed["misclassification_auroc"]) == (1, 100, None)


def test_earlier_results_are_set_aside(tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    (out / "metrics.json").write_text("mine")
    _, printed, _ = run(tmp_path, capsys, f"--scorer knn --json --out {out}")
    assert (out / "previous-1" / "metrics.json").read_text() == "mine"
    assert json.loads((out / "metrics.json").read_text()) == json.loads(printed)
    assert "KNN" in (out / "summary.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "scores", "cause"),
    [
        ("--threshold 1 --scorer all", SCORES, "one scorer's units"),
        ("--threshold 1 --keep 0.9", SCORES, "cannot apply"),
        ("--threshold-from calibration", replace(SCORES, sets=(KNOWN, UNKNOWN)), "no calibration set"),
        ("--clamp 5 --scorer energy", replace(SCORES, evidence=None), "exp evidence"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, capsys, options, scores, cause):
    status, out, error = run(tmp_path, capsys, options, scores)
    assert (status, out) == (1, "") and cause in error


@pytest.mark.parametrize("options", ["--keep 95", "--threshold nan", "--clamp -1", "--scorer entropy"])
def test_bad_values_are_refused(tmp_path, capsys, options):
    with pytest.raises(SystemExit, match="2"):
        run(tmp_path, capsys, options)


def test_evaluating_imports_no_deep_learning_package(tmp_path):
    save_scores(tmp_path / "scores.npz", SCORES)
    script = (
        "import sys; from mpu_action.cli.main import main; main(sys.argv[1:]); "
        "print(sys.modules.keys() & {'torch', 'mmaction', 'mmengine', 'mmcv'})"
    )
    command = [sys.executable, "-c", script, "evaluate", str(tmp_path), "--scorer", "all", "--json"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("}\nset()\n")
