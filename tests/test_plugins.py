"""`--import`, and runs whose plug-in is missing."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from plugin_use import plugins_forgotten
from synthetic_scores import synthetic_scores

import mpu_action
from mpu_action.cli.main import main
from mpu_action.cli.plugins import import_plugins
from mpu_action.evaluation.score_file import load_scores, save_scores
from mpu_action.scoring.scorer import SCORERS

TOY = Path(__file__).parent / "toys/toy_scorer.py"
SCORER = """
import numpy as np
from mpu_action.scoring import Scorer, register_scorer

@register_scorer
class Mine(Scorer):
    name, reads = "mine", ("log_alpha",)

    def uncertainty(self, outputs):
        return -outputs["log_alpha"].max(axis=1)
"""


@pytest.fixture(autouse=True)
def plugins_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scores("run/scores.npz", synthetic_scores())
    with plugins_forgotten(tmp_path, TOY.parent):
        yield


@pytest.fixture
def command(capsys):
    def run(*arguments):
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("file", "given"),
    [
        ("mine.py", "mine.py"),
        ("mine.py", "mine"),
        ("json.py", "./json.py"),
        ("my scorer-2.py", "my scorer-2.py"),
    ],
)
def test_a_file_or_a_module_of_any_name_is_imported_once(command, file, given):
    Path(file).write_text(SCORER + "print('imported')", encoding="utf-8-sig", newline="\r\n")
    status, out, _ = command("evaluate", "run", "--scorer", "mine", "--import", given, f"--import={file}")
    assert status == 0 and out.startswith("imported\nmine: of 96 known clips")
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Mine", "clas Mine", "mine.py, line 6: invalid syntax"),
        ("import numpy", "import nunpy", "mine.py, line 2: ModuleNotFoundError: No module named 'nunpy'"),
        ('"mine"', '"mpu"', "mine.py, line 5: there is already a scorer named 'mpu'"),
        ('"mine"', '"Mine"', "needs a `name` of small letters"),
        ('"mine"', '"all"', "is reserved"),
        ('",)', '")', "Mine.reads must be a tuple"),
        ("Mine(Scorer)", "Mine", "must derive from Scorer"),
        ("def uncertainty", "def score_it", "must implement uncertainty"),
        ("    def u", "    def learn(self, train): ...\n    def u", "needs `learns_from`"),
        (
            "    def u",
            "    learns_from = ('logits',)\n    def learn(self, _): ...\n    def u",
            "a dict of numeric",
        ),
        (".max(axis=1)", "", "of shape (96, 4) for 96 samples"),
        (".max(axis=1)", ".max(axis=1) * np.nan", "NaN or infinity for 96 of 96"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_fault(command, old, new, cause):
    Path("mine.py").write_text(SCORER.replace(old, new))
    status, _, error = command("evaluate", "run", "--import", "mine.py", "--scorer", "mine")
    assert status == 1 and cause in error and "Traceback" not in error


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("gone.py", "no such file"),
        ("gone.away", "no such module"),
        ("run/scores.npz", "this is not a .py file"),
    ],
)
def test_a_plugin_that_is_not_there(command, given, cause):
    status, _, error = command("predict", "model", "clip.mp4", "--import", given)
    assert status == 1 and f"--import {given}: {cause}" in error


def test_a_plugin_cannot_change_what_other_scorers_read():
    expected = mpu_action.evaluate("run", "knn")["auroc"]
    exec(SCORER.replace("return", 'outputs["features"] *= 0; return'), {"__name__": "careless"})
    assert mpu_action.evaluate("run", ["mine", "knn"])["methods"]["KNN"]["auroc"] == expected


def test_a_class_may_be_registered_again_as_in_a_notebook():
    for sign in "-+":
        exec(SCORER.replace("return -", f"return {sign}"), {"__name__": "__main__"})
    assert mpu_action.evaluate("run", "mine")["auroc"] < 50


def test_a_run_opens_without_its_plugin_with_the_same_figures(command):
    Path("mine.py").write_text(SCORER)
    import_plugins(["--import", str(TOY), "--import", "mine.py"])
    scores = synthetic_scores(
        scorer="nearest_mean",
        methods={"Near": "nearest_mean", "Mine": "mine", "Both": "fusion", "MPU": "mpu"},
        scorer_settings={"fusion": {"terms": [{"scorer": "mpu"}, {"scorer": "nearest_mean"}]}},
        shifts=("blur-1",),
    )
    save_scores("run/scores.npz", scores)
    variants = [{}, {"threshold_from": "calibration", "keep": 0.8}, {"exclude": "psl"}, {"scorer": "all"}]
    expected = [mpu_action.evaluate("run", **options)["methods"] for options in variants]

    del SCORERS["nearest_mean"], SCORERS["mine"], sys.modules["mine"]
    assert [mpu_action.evaluate("run", **options)["methods"] for options in variants] == expected
    for verb, *options in (["evaluate"], ["compare", "--resamples", 0]):
        status, out, _ = command(verb, "run", "--out", verb, *options)
        assert status == 0 and "The plug-in for nearest_mean is not imported" in out
    assert command("evaluate", "run", "--scorer", "mine")[1].startswith("Mine: of 96")
    with pytest.raises(SystemExit, match="2"):
        command("compare", "run", "--scorer", "yours")
    assert "mine" not in sys.modules
    status, _, error = command("evaluate", "run", "--clamp", 5)
    assert status == 1 and "the mine scorer needs its plug-in to score with another clamp" in error

    stored = load_scores("run")
    stored.known.outputs["recorded/mine"] = np.zeros(95)
    save_scores("run/scores.npz", stored)
    assert "the recorded scores of the scorer 'mine' do not fit" in command("evaluate", "run")[2]


def test_a_faulty_plugin_does_not_cost_the_score_file():
    exec(SCORER.replace(".max(", ".largest("), {"__name__": "faulty"})
    save_scores("run/scores.npz", replace(synthetic_scores(1), methods={"Mine": "mine"}))
    assert load_scores("run").run["seed"] == 1
    with pytest.raises(AttributeError, match="largest"):
        mpu_action.evaluate("run")
