"""A user's own arrays, through the command line and from Python."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from synthetic_scores import synthetic_scores

import mpu_action
from mpu_action.cli.main import main
from mpu_action.evaluation.score_file import save_scores
from mpu_action.scoring import Evidence, mpu, mpu_confidence

SCORES = synthetic_scores()


def arrays_of(scores=SCORES):
    arrays = {"weight": scores.last_layer["weight"]}
    for part in scores.sets:
        prefix = part.name if part.name == part.role else f"unknown_{part.name}"
        given = {"labels": part.labels, "groups": part.groups}
        given |= {name: part.outputs[name] for name in ("logits", "features")}
        arrays |= {f"{prefix}_{field}": values for field, values in given.items()}
    return arrays


LEAST = {key: arrays_of()[key] for key in ("known_logits", "known_labels", "unknown_logits")}


@pytest.fixture
def evaluated(tmp_path, capsys):
    """Runs `evaluate --json` on arrays, and returns the status with the figures or the error."""

    def run(arrays, *options):
        np.savez(tmp_path / "mine.npz", **arrays)
        status = main(["evaluate", str(tmp_path / "mine.npz"), "--json", *options])
        out, error = capsys.readouterr()
        return status, error if status else json.loads(out)

    return run


def test_three_arrays_give_the_figures_of_the_posters_formula(evaluated):
    alpha = np.exp(np.concatenate([LEAST["known_logits"], LEAST["unknown_logits"]], dtype=float)) + 1
    confidence = 4 * alpha.max(axis=1) - alpha.sum(axis=1)
    assert mpu_confidence(np.log(alpha)) == pytest.approx(confidence, rel=1e-12)
    assert mpu(np.log(alpha)) == pytest.approx(-np.log1p(confidence))
    assert mpu_confidence(Evidence().log_alpha([[2, 2, 2]])).tolist() == [0]

    _, figures = evaluated(LEAST, "--scorer", "mpu", "--clamp", "none")
    assert figures["auroc"] == pytest.approx(100 * roc_auc_score(np.repeat([1, 0], 96), confidence), abs=0.05)
    assert figures["open_maf1"] is None and "add calibration_logits" in " ".join(figures["notes"])
    assert "clamped to ±10" in " ".join(evaluated(LEAST)[1]["notes"])


@pytest.mark.parametrize("source", ["train", "calibration"])
def test_arrays_give_what_the_score_file_gives(evaluated, tmp_path, source):
    scores = synthetic_scores(unknown=("HMDB-51", "MiT"))
    save_scores(tmp_path / "scores.npz", scores)
    scorers = ["mpu", "knn", "fusion", "fdbd", "openmax"]
    expected = mpu_action.evaluate(tmp_path, scorers, threshold_from=source)
    options = [word for name in scorers for word in ("--scorer", name)]
    _, figures = evaluated(arrays_of(scores), *options, "--threshold-from", source)
    assert list(figures["methods"].values()) == list(expected["methods"].values())
    assert list(figures["methods"]["mine + MPU"]["unknown_sets"]) == ["HMDB-51", "MiT"]


def test_ones_own_uncertainty_is_the_default_and_the_logits_still_score():
    own = {"known_uncertainty": np.arange(96), "unknown_uncertainty": np.arange(96)[:, None] + 48.0}
    held_out = {"calibration_logits": LEAST["known_logits"], "calibration_uncertainty": np.arange(96)}
    figures = mpu_action.evaluate(LEAST | own | held_out)
    assert (figures["scorer"], figures["threshold"], figures["auroc"]) == ("stored", 92, 87.5)
    assert "takes it for one class" in " ".join(figures["notes"])
    assert mpu_action.evaluate(LEAST | own, "mpu")["auroc"] == mpu_action.evaluate(LEAST)["auroc"]


def test_a_missing_threshold_is_explained_by_what_is_missing_and_once_for_all_runs():
    own = {"known_uncertainty": np.arange(96), "unknown_uncertainty": np.arange(96)}
    (note,) = mpu_action.evaluate(LEAST | own | {"train_logits": LEAST["known_logits"]})["notes"]
    assert "no threshold: it needs uncertainty, but the set 'train'" in note
    assert repr(mpu_action.compare({"A": [LEAST] * 3}, resamples=0)).count("no threshold; give") == 1


def test_tensors_lists_and_names_are_as_good_as_arrays():
    expected, names = mpu_action.evaluate(LEAST), np.array(list("abcd"), dtype=object)
    tensors = {key: torch.from_numpy(values) for key, values in LEAST.items()}
    tensors["known_logits"].requires_grad_()
    for given in (
        tensors | {"train_logits": None},
        {key: values.tolist() for key, values in LEAST.items()},
        LEAST | {"known_labels": LEAST["known_labels"][:, None].astype(float)},
        LEAST | {"known_labels": names[LEAST["known_labels"]], "class_names": names},
    ):
        figures = mpu_action.evaluate(given)
        assert (figures["auroc"], figures["accuracy"]) == (expected["auroc"], expected["accuracy"])
    rounded = mpu_action.evaluate(tensors | {"unknown_logits": tensors["unknown_logits"].bfloat16()})
    assert rounded["auroc"] == pytest.approx(expected["auroc"], abs=1)


def test_log_probabilities_and_one_label_for_all_unknown_samples_get_a_note():
    whole = arrays_of()
    logs = {key: torch.tensor(each).log_softmax(1) for key, each in whole.items() if key.endswith("logits")}
    for change, cause in ((logs, "log-probabilities"), ({"unknown_labels": np.full(96, -1)}, "one class")):
        assert cause in " ".join(mpu_action.evaluate(whole | change)["notes"])
        assert cause not in " ".join(mpu_action.evaluate(whole)["notes"])


def test_a_train_set_without_labels_gives_a_threshold_and_no_margins():
    figures = mpu_action.evaluate(LEAST | {"train_logits": arrays_of()["train_logits"]})
    assert figures["threshold"] == mpu_action.evaluate(arrays_of(), threshold_from="train")["threshold"]
    assert list(figures["margins"]) == ["known"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"known_labels": None}, "it lacks known_labels"),
        (
            {"known_labels": None, "known_label": [0]},
            "'known_label' is not known; did you mean known_labels?",
        ),
        ({"unkown_features": [[0]]}, "did you mean unknown_features?"),
        ({"train_features": [[0]]}, "it lacks train_logits and train_labels"),
        ({"known_logits": np.zeros((96, 3, 4))}, "average over the views"),
        ({"unknown_logits": np.zeros((0, 4))}, "unknown_logits has the shape (0, 4)"),
        ({"unknown_logits": np.zeros((9, 5))}, "unknown_logits has 5 columns, and known_logits 4"),
        ({"unknown_logits": np.full((9, 4), 0.25)}, "are probabilities"),
        ({"unknown_logits": [[0, 1, 2, 3], [0, np.nan, 1, 2]]}, "NaN or infinity in 1 of its rows: 1"),
        ({"unknown_logits": [list("abcd")]}, "it must hold numbers"),
        ({"unknown_groups": [1, 2]}, "unknown_groups has 2 rows, and unknown_logits 96"),
        ({"known_labels": LEAST["known_labels"] + 1}, "runs from 1 to 4"),
        ({"known_labels": LEAST["known_labels"] / 2}, "not whole numbers"),
        ({"known_labels": np.eye(4)[LEAST["known_labels"]]}, "one-hot"),
        ({"known_labels": ["golf"] * 96}, "class_names must list"),
        ({"known_groups": np.array(["a"] * 96, dtype=object)}, "pickled objects"),
        ({"known_uncertainty": np.zeros(96)}, "needs uncertainty, but the set 'unknown'"),
        ({"class_names": list("aabc")}, "4 different names"),
        ({"weight": np.zeros((12, 4))}, "it must be (4, 4)"),
        ({"evidence": "sigmoid"}, "choose from exp, softplus, relu, none"),
        ({"seed": [1, 2]}, "seed must be one whole number"),
    ],
)
def test_wrong_arrays_are_refused_by_name(evaluated, change, cause):
    status, error = evaluated({key: value for key, value in (LEAST | change).items() if value is not None})
    assert status == 1 and "mine.npz: " in error and cause in error


def test_comparing_named_runs_of_arrays_and_files(tmp_path):
    seeds = [arrays_of(synthetic_scores(seed)) for seed in range(3)]
    np.savez(tmp_path / "other.npz", **arrays_of(synthetic_scores(5, noise=3)))
    comparison = mpu_action.compare({"<b>Ours": seeds, "Other": tmp_path / "other.npz"}, resamples=100)
    ours, other = comparison.figures
    values = [mpu_action.evaluate(each)["auroc"] for each in seeds]
    assert (ours["method"], ours["seeds"], other["method"]) == ("<b>Ours + MPU", 3, "Other + MPU")
    assert (ours["auroc"], ours["auroc_seed_std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    for records, sign in ((comparison.differences, -1), (comparison.leaders, 1)):
        test = next(each for each in records if each["figure"] == "accuracy")
        assert test["difference"] == pytest.approx(sign * (ours["accuracy"] - other["accuracy"]))

    cell = f"{ours['auroc']:.2f} ± {ours['auroc_seed_std']:.2f}"
    html = comparison._repr_html_()
    assert (
        cell in repr(comparison) and f">{cell}</td>" in html and "&lt;b&gt;Ours" in html and "<b>" not in html
    )
    assert f">{values[0]:.2f}</td>" in mpu_action.evaluate(seeds[0])._repr_html_()
    listed = mpu_action.compare([seeds[0], tmp_path / "other.npz"], "energy", resamples=0)
    assert [each["method"] for each in listed.figures] == ["run 1 + Energy", "other + Energy"]


def test_files_that_name_their_method_and_seed_share_a_row(tmp_path):
    for seed in (0, 1):
        np.savez(tmp_path / f"{seed}.npz", **arrays_of(synthetic_scores(seed)), method="Ours", seed=seed)
    (row,) = mpu_action.compare(tmp_path.glob("*.npz"), resamples=0).figures
    assert (row["method"], row["seeds"]) == ("Ours + MPU", 2)


def test_results_of_arrays_are_saved_with_their_page(tmp_path):
    figures = mpu_action.evaluate(LEAST)
    figures.save(tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text("utf-8")) == dict(figures)
    assert f"{figures['auroc']:.2f}" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mpu_action.evaluate(LEAST["known_logits"]), "this is a ndarray"),
        (
            lambda: mpu_action.evaluate(LEAST | {"known_logits": [np.ones((2, 4)), np.ones((1, 4))]}),
            "join them",
        ),
        (lambda: mpu_action.evaluate(arrays_of(), exclude="psl"), "give their labels as names"),
        (lambda: mpu_action.evaluate(LEAST, keep=95), "keep is 95"),
        (lambda: mpu_action.evaluate(LEAST, threshold_from="test"), "choose train or calibration"),
        (lambda: mpu_action.evaluate(LEAST, threshold=np.nan), "finite"),
        (lambda: mpu_action.evaluate(LEAST, clamp=-1), "the clamp is -1"),
        (lambda: mpu_action.compare(LEAST), "the arrays of one run"),
        (lambda: mpu_action.compare({"A": []}), "A has no runs"),
        (lambda: mpu_action.compare({"A": LEAST}, threshold={"B": 1}), "not among the names"),
        (lambda: mpu_action.compare({"A": [LEAST, {"known_logits": [[0, 1]]}]}), r"A\[1\]: it lacks"),
    ],
)
def test_wrong_calls(call, cause):
    with pytest.raises(mpu_action.InputError, match=cause):
        call()
