"""The counts that the report shows, against a case small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_scores import synthetic_scores

from mpu_action.evaluation.evaluate import evaluate
from mpu_action.report import confusion as confusion_module
from mpu_action.report.confusion import confusion
from mpu_action.report.mistakes import Passing, passing_classes, worst_mistakes
from mpu_action.report.operating_point import OperatingPoint
from mpu_action.report.slider import sweep


def point_of(scores, *scorers, threshold=None):
    return OperatingPoint(scores, evaluate(scores, scorers, threshold).main)


@pytest.fixture
def point(tiny_scores):
    return point_of(tiny_scores, threshold=0.5)


def test_a_sample_at_the_threshold_is_kept(point):
    assert point.known_counts() == {"total": 6, "correct": 2, "wrong": 2, "rejected": 2}
    assert point.unknown_counts() == {"unknown": {"total": 5, "caught": 2}}
    assert not point.is_example


def test_a_run_without_a_threshold_is_shown_at_an_example(tiny_scores):
    point = point_of(replace(tiny_scores, keep=0.7))
    assert point.is_example
    assert point.known_counts()["rejected"] == 1
    assert "no threshold" in point.origin()
    assert "70% of the known test clips" in point.origin()


def test_openmax_is_shown_with_its_own_decisions():
    point = point_of(synthetic_scores(), "openmax")
    counts = point.known_counts()
    assert 100 * counts["correct"] / counts["total"] == pytest.approx(
        point.method.figures["known_kept_and_right"]
    )
    assert "by itself" in point.origin()


def test_only_a_threshold_that_rejects_most_known_clips_brings_a_warning(tiny_scores):
    assert point_of(tiny_scores, threshold=0.3).strictness_warning() is None  # half of them
    warning = point_of(tiny_scores, threshold=0.2).strictness_warning()
    assert "rejects most known clips: 66.7%" in warning and "higher --threshold" in warning


@pytest.mark.parametrize(
    ("settings", "roles", "remedy"),
    [
        ({"threshold_from": "train"}, ("train", "calibration"), "evaluate --threshold-from calibration"),
        ({"threshold_from": "train"}, ("train",), "prepare --hold-out"),
        ({"threshold_from": "train", "protocol": "image"}, ("train",), "data.validation_share"),
        ({"threshold_from": "calibration"}, ("calibration",), "differ from the held-out clips"),
        ({"keep": 0.2}, (), "keep 20% of them: raise --keep"),
    ],
)
def test_the_remedy_fits_where_the_threshold_came_from(settings, roles, remedy):
    scores = synthetic_scores(size=32, **settings)
    sure = {"logits": np.tile([9.0, -9, -9, -9], (32, 1))}
    others = [replace(scores.known, name=role, role=role, outputs=sure) for role in roles]
    doubtful = replace(scores.known, outputs={"logits": np.linspace(0, 1, 128).reshape(32, 4)})
    assert remedy in point_of(replace(scores, sets=(*others, doubtful)), "mpu").strictness_warning()


def test_the_confusion_matrix_has_an_unknown_row_and_column(point):
    matrix = confusion(point)
    assert matrix.names == ("run", "sit", "unknown")
    assert matrix.counts.tolist() == [[1, 2, 0], [0, 1, 2], [1, 2, 2]]
    assert matrix.commonest_mix_ups() == [("run", "sit", 2)]


def test_too_many_classes_are_folded_and_none_is_lost(monkeypatch):
    point = point_of(synthetic_scores(classes=6, noise=1.5))
    whole = confusion(point).counts
    errors = (whole.sum(axis=1) - whole.diagonal())[:-1]
    monkeypatch.setattr(confusion_module, "MOST_CLASSES", 3)
    folded = confusion(point)
    shown = list(folded.labels[:3])
    assert folded.names[3:] == ("3 other classes", "unknown")
    assert sorted(errors[shown]) == sorted(errors)[3:]
    assert folded.counts[:3, :3].tolist() == whole[np.ix_(shown, shown)].tolist()
    assert folded.counts.sum() == whole.sum()


def test_unknown_classes_are_ranked_by_the_share_that_passes(point):
    assert passing_classes(point) == [
        Passing("golf", 2, 2, [("sit", 2)]),
        Passing("wave", 3, 1, [("run", 1)]),
    ]


def test_an_unknown_set_without_class_names_is_one_row(tiny_scores):
    known, unknown = tiny_scores.sets
    scores = replace(tiny_scores, sets=(known, replace(unknown, name="SVHN", class_names=())))
    assert passing_classes(point_of(scores, threshold=0.5)) == [
        Passing("SVHN", 5, 3, [("sit", 2), ("run", 1)])
    ]


def test_the_worst_mistakes_come_first_with_one_for_each_recording(point):
    found = {
        kind: [(each.sample_id, each.truth, each.answer) for each in mistakes]
        for kind, mistakes in worst_mistakes(point).items()
    }
    assert found == {
        "passed": [("unknown1", "golf", "sit"), ("unknown0", "golf", "sit"), ("unknown2", "wave", "run")],
        "misnamed": [("known2", "run", "sit")],
        "rejected": [("known5", "sit", "run"), ("known4", "sit", "sit")],
    }


@pytest.mark.parametrize("threshold", [0.5, -3, 7])
def test_the_slider_runs_from_rejecting_all_to_keeping_all(tiny_scores, threshold):
    data = sweep(point_of(tiny_scores, threshold=threshold))
    assert data["known"]["kept"] == [0, 1, 1, 2, 3, 3, 4, 5, 5, 5, 6]
    assert data["known"]["correct"] == [0, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3]
    assert data["unknown"][0]["kept"] == [0, 0, 1, 1, 1, 2, 3, 3, 4, 5, 5]
    assert float(data["thresholds"][data["start"]]) == threshold


@pytest.mark.parametrize("spacing", [0, 1e-16, 1e-9, 1e6])
def test_the_slider_stays_exact_however_close_the_scores_are(tiny_scores, spacing):
    def spaced(part):
        steps = np.round(10 * part.outputs["uncertainty"])
        return replace(part, outputs=part.outputs | {"uncertainty": 0.3 + spacing * steps})

    scores = replace(tiny_scores, sets=tuple(map(spaced, tiny_scores.sets)))
    data = sweep(point_of(scores))
    distinct = np.unique(np.concatenate([part.outputs["uncertainty"] for part in scores.sets]))
    assert [(distinct <= float(text)).sum() for text in data["thresholds"]] == list(range(len(distinct) + 1))
