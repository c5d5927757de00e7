from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy import stats
from sklearn.metrics import roc_auc_score
from synthetic_scores import synthetic_scores

from mpu_action.errors import InputError
from mpu_action.evaluation.method import evaluate_method
from mpu_action.scoring import probabilities
from mpu_action.scoring.folds import group_folds, match_quantiles
from mpu_action.scoring.recorded import applicable_scorers
from mpu_action.scoring.scorer import SCORERS, outputs_of, scorer_named
from mpu_action.scoring.thresholds import dear_threshold

SCORES = synthetic_scores(noise=0.4)


def fitted(name, scores):
    """The function that scores a set of this run."""
    return partial(scorer_named(name, scores.scorer_settings).fit(scores).score, scores)


def without(scores, *roles):
    return replace(scores, sets=tuple(part for part in scores.sets if part.role not in roles))


def holding(outputs, scores=SCORES, **fields):
    sets = tuple(replace(part, outputs=outputs(part.outputs)) for part in scores.sets)
    return replace(scores, sets=sets, **fields)


def with_embeddings(scores):
    return holding(lambda outputs: outputs | {"embeddings": outputs["features"]}, scores)


@pytest.mark.parametrize("name", [name for name in SCORERS if name != "kernel"])
def test_unknown_samples_are_the_more_uncertain(name):
    scores = with_embeddings(synthetic_scores(size=800, noise=0.4))
    score = fitted(name, scores)
    known, unknown = score(scores.known), score(scores.with_role("unknown")[0])
    assert roc_auc_score(np.repeat([0, 1], 800), np.append(known.uncertainty, unknown.uncertainty)) > 0.7
    assert (known.predictions == scores.known.labels).mean() > 0.95


@pytest.mark.parametrize("name", ["openmax", "knn", "mahalanobis", "rmds", "fdbd", "fusion"])
def test_fitting_never_looks_at_the_test_sets(name):
    other = synthetic_scores(seed=5, noise=3)
    swapped = replace(SCORES, sets=(*without(SCORES, "known", "unknown").sets, *other.sets[2:]))
    ours, theirs = (fitted(name, each)(SCORES.known).uncertainty for each in (SCORES, swapped))
    assert (ours == theirs).all()


@pytest.mark.parametrize("name", ["knn", "mahalanobis", "fusion"])
def test_a_threshold_from_the_training_set_holds_for_new_recordings(name):
    scores = without(synthetic_scores(size=240, width=100), "calibration")
    score, (train,) = fitted(name, scores), scores.with_role("train")

    def kept(reference):
        return (score(scores.known).uncertainty <= dear_threshold(score(reference).uncertainty, 0.95)).mean()

    assert kept(train) > 0.85
    assert kept(replace(train, role="known")) < 0.5  # the same samples, not cross-fitted


@pytest.mark.parametrize("role", ["calibration", "train"])
def test_fusion_sums_z_scores_from_samples_that_its_fit_did_not_see(role):
    scores = SCORES if role == "calibration" else without(SCORES, "calibration")
    terms = [fitted(name, scores) for name in ("mpu", "mahalanobis")]
    reference = scores.with_role(role)[0]
    expected = sum(stats.zmap(term(scores.known).uncertainty, term(reference).uncertainty) for term in terms)
    assert fitted("fusion", scores)(scores.known).uncertainty == pytest.approx(expected)


def test_the_terms_and_weights_of_fusion_are_settings():
    terms = [{"scorer": "energy", "weight": 2}, {"scorer": "knn", "weight": 0.25, "columns": [0, 5]}]
    scores = replace(SCORES, scorer_settings={"fusion": {"terms": terms}})
    narrow, (reference,) = (
        holding(lambda all: all | {"features": all["features"][:, :5]}),
        SCORES.with_role("calibration"),
    )
    energy, knn = fitted("energy", SCORES), fitted("knn", narrow)
    expected = 2 * stats.zmap(energy(SCORES.known).uncertainty, energy(reference).uncertainty)
    expected += (
        stats.zmap(knn(narrow.known).uncertainty, knn(narrow.with_role("calibration")[0]).uncertainty) / 4
    )
    assert fitted("fusion", scores)(scores.known).uncertainty == pytest.approx(expected)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ([], "each name a scorer"),
        (["mpu"], "each name a scorer"),
        ([{"scorer": "mpu", "weight": "1"}], "settings of the scorer 'fusion' are wrong"),
        ([{"scorer": "nothing"}], "no scorer 'nothing'"),
        ([{"scorer": "knn", "k": 3}], "settings of the scorer 'knn' are wrong"),
        ([{"scorer": "knn", "columns": [0, 9999]}], "lie beyond"),
    ],
)
def test_wrong_terms_are_explained(terms, cause):
    with pytest.raises(InputError, match=cause):
        fitted("fusion", replace(SCORES, scorer_settings={"fusion": {"terms": terms}}))


@pytest.mark.parametrize("name", [name for name in SCORERS if name != "kernel"])
def test_a_scorer_is_restored_from_its_saved_state(name):
    scores = with_embeddings(SCORES)
    state = scorer_named(name).fit(scores).state
    stored = load(save({key: np.require(values, requirements="C") for key, values in state.items()}))
    restored = replace(scorer_named(name), state=stored).uncertainty(outputs_of(scores, scores.known))
    assert (restored == fitted(name, scores)(scores.known).uncertainty).all()


@pytest.mark.parametrize(
    ("scores", "name", "cause"),
    [
        (replace(SCORES, evidence=None), "mpu", "not evidential"),
        (without(SCORES, "train"), "knn", "did not score its training set"),
        (replace(SCORES, last_layer={}), "fdbd", "last layer"),
        (holding(lambda all: {"logits": all["logits"]}), "bald", "pass_probabilities.*holds only logits"),
        (SCORES, "kernel", "needs kernel"),
    ],
)
def test_a_scorer_says_what_it_lacks(scores, name, cause):
    assert name not in applicable_scorers(scores)
    with pytest.raises(InputError, match=cause):
        fitted(name, scores)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match="choose from mpu, voe"):
        scorer_named("entropy")


def test_heads_without_logits():
    kernel = holding(lambda all: {"kernel": all["probabilities"] * 1e-30}, evidence=None)
    answers = fitted("kernel", kernel)(kernel.known)
    assert (answers.uncertainty == -kernel.known.outputs["kernel"].max(axis=1)).all()
    assert (answers.predictions == SCORES.known.outputs["logits"].argmax(axis=1)).all()

    flow = holding(lambda all: {"log_alpha": SCORES.evidence.log_alpha(all["logits"])}, evidence=None)
    assert applicable_scorers(flow) == ["mpu", "voe", "mi", "de"]
    ours, theirs = (fitted("de", each)(each.known).uncertainty for each in (flow, SCORES))
    assert (ours == theirs).all()


def test_raw_logits_name_the_class_when_the_clamp_ties_two():
    tied = holding(lambda all: {"logits": np.tile([11.0, 14, 0, 0], (96, 1))})
    answers = fitted("mpu", tied)(tied.known)
    assert set(answers.predictions) == {1}
    assert answers.confidence == pytest.approx(0.5, abs=1e-4)


def test_softmax_prefers_the_probabilities_that_were_averaged_over_views():
    scores = holding(
        lambda all: all | {"probabilities": np.tile([0.1, 0.2, 0.6, 0.1], (96, 1))}, evidence=None
    )
    answers = fitted("softmax", scores)(scores.known)
    assert answers.uncertainty == pytest.approx(0.4) and set(answers.predictions) == {2}


def test_confident_samples_do_not_tie():
    softmax = probabilities.softmax([[40, 0], [50, 0]]).astype(np.float32)
    assert probabilities.one_minus_max(softmax) == pytest.approx(np.exp([-40, -50]), rel=1e-6, abs=0)
    assert probabilities.generalised_entropy([[40, 0], [50, 0]]) == pytest.approx(2 * np.exp([-4, -5]))


def test_gen_uses_the_100_largest_probabilities():
    assert probabilities.generalised_entropy(np.zeros((1, 400))) == pytest.approx(100 * (399 / 400**2) ** 0.1)


def test_bald_is_the_entropy_of_the_mean_less_the_mean_entropy():
    passes = np.random.default_rng(0).dirichlet([1, 2, 3], size=(8, 10))
    expected = stats.entropy(passes.mean(axis=1), axis=1) - stats.entropy(passes, axis=2).mean(axis=1)
    assert probabilities.bald(passes) == pytest.approx(expected)
    assert probabilities.bald([[[1, 0], [0, 1]], [[1, 0], [1, 0]]]) == pytest.approx([np.log(2), 0])


def test_the_threshold_is_dears():
    values = np.random.default_rng(0).permutation(40)
    assert [dear_threshold(values, keep) for keep in (0.95, 0.5, 1)] == [38, 20, 39]
    with pytest.raises(InputError, match="at most 1"):
        dear_threshold(values, 95)


@pytest.mark.parametrize(("source", "rank"), [("train", 20), ("calibration", 21)])
def test_held_out_clips_take_the_conformal_rule_and_training_clips_dears(source, rank):
    """With the 20th of 21, a new clip is kept 20 times in 22, and not 95 in 100."""
    sets = tuple(part.take(np.arange(21)) for part in SCORES.sets)
    result = evaluate_method(replace(SCORES, sets=sets, threshold_from=source, keep=0.95), "MPU", "mpu")
    (name,) = (part.name for part in SCORES.with_role(source))
    assert result.threshold == np.sort(result.answers[name].uncertainty)[rank - 1]


def test_matching_quantiles_keeps_ranks_also_beyond_the_largest():
    moved = match_quantiles(np.array([0, 1.5, 3, 7]), np.array([3, 1, 2]), np.array([10, 20, 40]))
    assert moved.tolist() == [10, 15, 40, 44]


def test_folds_keep_recordings_whole_and_spread_each_class():
    recordings = np.random.default_rng(0).permutation(np.repeat(np.arange(15), 3))
    folds = group_folds(recordings.astype(str), recordings % 3)
    assert all(len(set(folds[recordings == each])) == 1 for each in range(15))
    assert all(set(folds[recordings % 3 == label]) == set(range(5)) for label in range(3))


def test_stillness_has_a_floor_for_each_class_that_moves():
    scorer = scorer_named("stillness", {"stillness": {"column": 0, "highest_floor": 1.0}})
    amounts, labels = np.array([[0.2, 0.5, 0.6, 1, 2, 3, 8, 9, 9]]).T, np.repeat(range(3), 3)
    state = scorer.learn({"features": amounts, "labels": labels, "logits": np.eye(3)[labels]})
    assert state["floors"].tolist() == [0, 0.7, 1]
    outputs = {"features": np.full((3, 1), 0.8), "logits": np.eye(3)}
    assert replace(scorer, state=state).uncertainty(outputs).tolist() == [0, 0, 1]
