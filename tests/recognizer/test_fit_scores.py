"""The score file of a fit, and the scorers that it serves."""

import json
import shutil

import numpy as np
import pytest

from mpu_action import Recognizer
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores
from mpu_action.fit.options import served_scorers
from mpu_action.scoring.features import unit_length
from mpu_action.scoring.scorer import SCORERS


def test_the_head_serves_all_scorers_but_those_of_other_heads():
    assert set(SCORERS) - set(served_scorers()) == {"bald", "kernel", "openmax"}


@pytest.mark.parametrize("scorer", served_scorers())
def test_evaluating_under_a_scorer_gives_what_fitting_with_it_would(saved, sorted_clips, new_clips, scorer):
    recognizer = Recognizer.fit(sorted_clips, scorer=scorer, quiet=True)
    result = evaluate(load_scores(saved), [scorer]).main
    assert recognizer.threshold == pytest.approx(result.threshold)
    rejected = result.figures_against("left-out actions")["unknown_rejected"]
    assert 100 * recognizer.estimate["unknown"]["left-out actions"]["rejected"] == pytest.approx(rejected)
    assert np.mean([answer.label is not None for answer in recognizer.predict(new_clips[::2])]) >= 0.5


def test_no_clip_is_scored_with_its_own_recording_or_its_left_out_class(saved):
    scores = load_scores(saved)
    (train,), (left_out,) = scores.with_role("train"), scores.with_role("unknown")
    points, answers = unit_length(train.outputs["features"]), evaluate(scores, ["knn"]).main.answers
    for row, fold in enumerate(scores.known.outputs["fold"]):
        seen = scores.folds[fold]
        assert train.groups[row] not in train.groups[seen]
        nearest = np.linalg.norm(points[seen] - points[row], axis=1).min()
        assert answers["held-out clips"].uncertainty[row] == pytest.approx(nearest)
        assert train.labels[row] not in train.labels[scores.folds[left_out.outputs["fold"][row]]]
    assert (answers["left-out actions"].predictions != train.labels).all()


def test_evaluate_and_compare_need_no_video(own_clips, command, tmp_path):
    models = [tmp_path / name for name in ("quality", "fast")]
    for model in models:
        assert command("fit", own_clips, "--preset", model.name, "--out", model)[0] == 0
    shutil.rmtree(own_clips)
    status, out, _ = command("evaluate", models[0], "--json")
    assert status == 0 and json.loads(out)["threshold"] == Recognizer.load(models[0]).threshold
    assert "also in the training list" not in out
    status, out, _ = command("evaluate", models[0], "--scorer", "all", "--out", tmp_path / "all")
    assert status == 0 and "UCE + KNN" in out and "OpenMax" not in out
    status, out, _ = command("compare", *models, "--scorer", "knn", "--resamples", "100")
    assert status == 0 and all(f"UCE + KNN ({model})" in out for model in models)
    shutil.rmtree(models[0] / "report")
    status, _, error = command("evaluate", models[0])
    assert status == 1 and "has no report/scores.npz" in error


@pytest.mark.parametrize("damage", ["folds", "sets/1/outputs/fold", "sets/1/outputs/train_row"])
def test_damaged_folds_are_named(saved, command, tmp_path, damage):
    arrays = dict(np.load(saved / "report/scores.npz"))
    np.savez(tmp_path / "scores.npz", **arrays | {damage: arrays[damage] + 1000})
    status, _, error = command("evaluate", tmp_path)
    assert status == 1 and str(tmp_path / "scores.npz") in error
