"""The score file of a fit, and the scorers that it serves."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mpu_action import Recognizer
from mpu_action.backbones.parts import Part
from mpu_action.evaluation.comparison import compare
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores, save_scores
from mpu_action.fit.cross_validation import TrainingSet
from mpu_action.fit.options import served_scorers
from mpu_action.scoring.features import unit_length
from mpu_action.scoring.scorer import SCORERS


def test_the_head_serves_all_scorers_but_those_of_other_heads():
    assert set(SCORERS) - set(served_scorers()) == {"bald", "kernel", "openmax", "psl"}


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
    features, answers = train.outputs["features"], evaluate(scores, ["knn"]).main.answers
    for row, fold in enumerate(scores.known.outputs["fold"]):
        seen = scores.folds[fold]
        assert train.groups[row] not in train.groups[seen]
        points = unit_length(features - features[seen].mean(axis=0))
        nearest = np.linalg.norm(points[seen] - points[row], axis=1).min()
        assert answers["held-out clips"].uncertainty[row] == pytest.approx(nearest, rel=1e-4)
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
    assert "also in the training list" not in out and "trained without its recording" in out
    shutil.rmtree(models[0] / "report")
    status, _, error = command("evaluate", models[0])
    assert status == 1 and "has no report/scores.npz" in error


@pytest.mark.parametrize("damage", ["folds", "sets/1/outputs/fold", "sets/1/outputs/train_row"])
def test_damaged_folds_are_named(saved, command, tmp_path, damage):
    arrays = dict(np.load(saved / "report/scores.npz"))
    np.savez(tmp_path / "scores.npz", **arrays | {damage: arrays[damage] + 1000})
    status, _, error = command("evaluate", tmp_path)
    assert status == 1 and str(tmp_path / "scores.npz") in error


def test_many_clips_take_fewer_folds_and_the_estimate_weighs_actions_alike(
    sorted_clips, monkeypatch, tmp_path
):
    monkeypatch.setattr("mpu_action.fit.cross_validation._MANY_CLIPS", 10)
    clips = sorted(sorted_clips.glob("*/*"))[3:]
    labels = [clip.parent.name for clip in clips]
    labels[-1] = labels[0]  # a wrong label, which a held-out head gets "wrong"
    recognizer = Recognizer.fit(clips, labels, groups=range(len(clips)), quiet=True)
    recognizer.save(tmp_path)
    estimate = recognizer.estimate
    assert len(load_scores(tmp_path).folds) == 5 + 1 and estimate["unknown"]["left-out actions"]["clips"] == 4
    by_action = np.mean([each["accuracy"] for each in estimate["classes"].values()])
    assert estimate["mean_class_accuracy"] == pytest.approx(by_action) and by_action != estimate["accuracy"]


def test_fits_that_found_other_recordings_are_still_tested_in_pairs(saved, tmp_path):
    scores = load_scores(saved)
    sets = tuple(replace(part, groups=np.char.add(part.groups, "x")) for part in scores.sets)
    save_scores(tmp_path / "other.npz", replace(scores, sets=sets))
    (benchmark,) = compare([saved, tmp_path / "other.npz"], resamples=100)
    assert {each.column.figure for each in benchmark.differences} >= {"accuracy", "auroc"}


@pytest.mark.parametrize("counts", [(3, 3, 3), (3, 12, 12)])
def test_features_that_say_nothing_are_not_estimated_to_be_accurate(counts):
    labels = np.repeat(range(3), counts)
    data = TrainingSet(
        np.ones((len(labels), 4), np.float32), labels, np.arange(len(labels)), (Part("all", 4),)
    )
    logits = sum(data.logits(fold) for fold in data.recording_folds())
    assert np.mean([(logits.argmax(axis=1) == each)[labels == each].mean() for each in range(3)]) <= 1 / 3
