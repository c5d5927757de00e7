"""The per-video scores that PSL's authors published for TSM on UCF-101 → HMDB-51."""

import json

import numpy as np
import pytest

from mpu_action.cli.main import main
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores
from mpu_action.evaluation.settings import Settings

DEAR, MC_DROPOUT = "TSM_EDLNoKLAvUCDebias_EDL_HMDB_result.npz", "TSM_DNN_BALD_HMDB_result.npz"


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        (
            DEAR,
            "--threshold 0.004549",
            dict(accuracy=94.48, open_maf1=84.71, open_maf1_std=0.20, thresholded_auc=78.65, auroc=78.54),
        ),
        (
            MC_DROPOUT,
            "--threshold 0.000022",
            dict(accuracy=95.06, open_maf1=71.52, open_maf1_std=0.18, thresholded_auc=73.84, auroc=81.89),
        ),
        (DEAR, "--threshold 0.004549", dict(known_kept=83.90, fpr95_known_positive=50.33)),
        (DEAR, "--threshold 1", dict(open_maf1=83.86, unknown_rejected=0)),
        (DEAR, "--scorer voe", dict(auroc=78.54, aupr=71.81, fpr95=91.88)),
        (DEAR, "--scorer mpu", dict(auroc=84.96, aupr=75.24, fpr95=72.09)),
        (DEAR, "--scorer voe --exclude psl", dict(auroc=84.16, aupr=75.54, fpr95=89.40)),
        (DEAR, "--scorer mpu --exclude psl", dict(auroc=89.57, aupr=78.55, fpr95=54.72)),
    ],
)
def test_the_reference_figures(shared_data, capsys, file, options, expected):
    assert main(["evaluate", str(shared_data / "scores" / file), "--json", *options.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert {key: printed[key] for key in expected} == pytest.approx(expected, abs=0.011)


def test_without_a_threshold_there_is_a_hint_and_the_figures_that_need_none(shared_data, capsys):
    assert main(["evaluate", str(shared_data / "scores" / MC_DROPOUT), "--json"]) == 0
    out, err = capsys.readouterr()
    printed = json.loads(out)
    assert printed["open_maf1"] is printed["thresholded_auc"] is None and printed["measures"] == {}
    assert printed["auroc"] == pytest.approx(81.89, abs=0.01) and "--threshold" in err


@pytest.mark.parametrize(
    ("file", "scorer", "cause"),
    [
        (MC_DROPOUT, "mpu", "no Dirichlet"),
        (MC_DROPOUT, "voe", "no Dirichlet"),
        (DEAR, "de", "every class's α"),
    ],
)
def test_measures_that_the_file_cannot_give_are_refused(shared_data, capsys, file, scorer, cause):
    assert main(["evaluate", str(shared_data / "scores" / file), "--scorer", scorer]) == 1
    error = capsys.readouterr().err
    assert file in error and cause in error


def test_the_overlapping_classes(shared_data):
    scores = load_scores(shared_data / "scores" / DEAR)
    psl, soar = (evaluate(scores, settings=Settings(exclude=each)).scores.sets[1] for each in ("psl", "soar"))
    assert np.setdiff1d(range(51), psl.labels).tolist() == [15, 26, 29, 30, 31, 34, 35, 43]
    assert (len(psl.ids), len(soar.ids)) == (1290, 1530 - 12 * 30)


def test_a_rescored_file_keeps_its_name(shared_data):
    scores = load_scores(shared_data / "scores" / DEAR)
    assert evaluate(scores, ["mpu"]).main.label == "TSM_EDLNoKLAvUCDebias_EDL_HMDB + MPU"


def test_confidences_in_percent_are_refused(shared_data, tmp_path, capsys):
    with np.load(shared_data / "scores" / DEAR) as arrays:
        np.savez(tmp_path / "percent.npz", **{**arrays, "ind_conf": 100 * arrays["ind_conf"]})
    assert main(["evaluate", str(tmp_path / "percent.npz")]) == 1
    assert "ind_conf runs from" in capsys.readouterr().err
