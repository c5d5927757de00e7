"""`fit` and `evaluate --out` when they are killed, meet a full disk, or meet each other."""

import errno
import itertools
import json
import shutil

import pytest
from disk_steps import as_killed_at_each_step

from mpu_action import Recognizer
from mpu_action.evaluation.score_file import load_scores
from mpu_action.files import locked
from mpu_action.model.folder import read_model


@pytest.fixture
def model(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "doors")


def in_turn(values):
    return [value for value, _ in itertools.groupby(values)]


def test_a_model_and_its_report_are_in_service_at_every_moment_of_a_fit(model, sorted_clips, command):
    killed = as_killed_at_each_step(
        model, lambda out: command("fit", sorted_clips, "--out", out, "--keep", 0.5)
    )
    found = [(read_model(each, with_backbone_weights=False).keep, load_scores(each).keep) for each in killed]
    assert in_turn(found) == [(0.95, 0.95), (0.5, 0.5)]
    assert "<h1>doors: " in (model / "report/report.html").read_text("utf-8")
    assert (model / "report/fit.json").is_file() and not list(model.rglob(".*"))


def test_results_are_all_old_or_all_new_after_a_kill(model, command):
    def evaluate(out):
        assert command("evaluate", model, "--out", out, "--threshold", 7)[0] == 0

    def origins(folder):
        with locked(folder):  # as the next run would
            texts = [(folder / name).read_text("utf-8") for name in ("summary.txt", "report.html")]
            metrics = json.loads((folder / "metrics.json").read_text("utf-8"))
        return {metrics["threshold"] == 7, *("with --threshold." in text for text in texts)}

    assert in_turn(map(origins, as_killed_at_each_step(model / "report", evaluate))) == [{False}, {True}]


def test_a_disk_that_fills_up_at_the_report_leaves_the_old_model(model, sorted_clips, command, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numpy.savez", full)  # the cache has every clip already
    status, _, error = command("fit", sorted_clips, "--out", model, "--keep", 0.5)
    assert status == 1 and error.endswith(f"No space left on device: '{model / 'report/scores.npz'}'\n")
    assert read_model(model).keep == 0.95 and not [*model.glob(".*"), *model.glob("previous-*")]


def test_a_second_fit_on_one_folder_is_refused_before_it_starts(
    fitted, sorted_clips, command, monkeypatch, tmp_path
):
    arguments, second = ("fit", sorted_clips, "--out", tmp_path / "model"), []

    def slow_fit(*_, **__):
        monkeypatch.setattr(Recognizer, "fit", lambda *_, **__: pytest.fail("the second fit started"))
        second.extend(command(*arguments))
        return fitted

    monkeypatch.setattr(Recognizer, "fit", slow_fit)
    assert command(*arguments)[0] == 0 and read_model(tmp_path / "model")
    assert second[0] == 1 and "another run is writing here" in second[2]
