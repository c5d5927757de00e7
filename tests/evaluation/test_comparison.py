import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from synthetic_scores import UCE_ROWS, synthetic_scores

from mpu_action.errors import InputError
from mpu_action.evaluation.bootstrap import Bootstrap, Column, fingerprint
from mpu_action.evaluation.comparison import Source, compare, compare_sources
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.open_f1 import OpenF1
from mpu_action.evaluation.score_file import save_scores
from mpu_action.evaluation.settings import Settings
from mpu_action.evaluation.significance import holm, seed_noise, t_test

AUROC = Column("auroc", "unknown")


@pytest.fixture
def compared(tmp_path):
    """Compares Scores objects, and returns their one benchmark."""
    numbers = itertools.count()

    def benchmark(*runs, resamples=200, **options):
        paths = [tmp_path / f"run{next(numbers)}" for _ in runs]
        for path, scores in zip(paths, runs, strict=True):
            save_scores(path / "scores.npz", scores)
        (found,) = compare(paths, resamples=resamples, **options)
        return found

    return benchmark


def energy_run(seed, label="A", config=None, **options):
    run = {"config": config or label, "seed": seed}
    return synthetic_scores(
        seed, scorer="energy", methods={label: "energy"}, evidence=None, run=run, **options
    )


def resampled(scores, change):
    """With each set's samples picked by the row numbers `change(count)`."""

    def picked(part):
        rows = change(len(part.ids))
        columns = {name: getattr(part, name)[rows] for name in ("ids", "groups", "labels")}
        return replace(part, **columns, outputs={name: values[rows] for name, values in part.outputs.items()})

    return replace(scores, sets=tuple(map(picked, scores.sets)))


def test_seeds_share_a_row_in_the_order_given(compared):
    runs = [synthetic_scores(seed) for seed in range(3)]
    benchmark = compared(energy_run(0, "Z"), *runs)
    assert [(row.label, len(row.entries)) for row in benchmark.rows] == [
        ("Z", 1),
        *((each, 3) for each in UCE_ROWS),
    ]
    values = [evaluate(run).main.figures_against()["auroc"] for run in runs]
    estimate = benchmark.rows[-1].estimates[AUROC]
    assert (estimate.mean, estimate.std) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert estimate.interval[0] < estimate.mean < estimate.interval[1]
    assert benchmark.reference == "UCE + MPU"


@pytest.mark.parametrize(
    "other",
    [
        energy_run(1, config="B"),
        energy_run(1, size=64),
        energy_run(0, noise=2),
        energy_run(1, keep=0.5),
        replace(energy_run(1), run={"config": "A"}),
        replace(energy_run(1), run={"config": "A", "seed": 1, "recipe": "another"}),
        replace(energy_run(1), sets=(energy_run(1, size=64).sets[0], *energy_run(1).sets[1:])),
    ],
    ids=["config", "samples", "same seed", "threshold rule", "no seed", "recipe", "training list"],
)
def test_one_label_from_different_experiments_is_never_merged(compared, other):
    benchmark = compared(energy_run(0), other, resamples=0)
    assert len({row.label for row in benchmark.rows}) == 2 and "A has 2 rows" in benchmark.notes[0]


def test_other_samples_are_not_paired(compared):
    benchmark = compared(energy_run(0), energy_run(1, "B", size=64))
    assert benchmark.differences == () and "other samples" in benchmark.notes[0]


def test_pairing_does_not_depend_on_the_order_of_samples_or_the_name_of_a_set(compared):
    shuffled = resampled(energy_run(0, "B"), np.random.default_rng(0).permutation)
    shuffled = replace(shuffled, sets=(*shuffled.sets[:-1], replace(shuffled.sets[-1], name="hmdb")))
    benchmark = compared(energy_run(0), shuffled)
    assert benchmark.unknown_sets == ("unknown",) and len(benchmark.differences) == 4
    for difference in benchmark.differences:
        assert difference.interval == pytest.approx((0, 0), abs=1e-9) and difference.p == 1


def test_copies_of_a_clip_do_not_narrow_the_interval(compared):
    def width(scores):
        return np.ptp(compared(scores, resamples=500).rows[0].estimates[AUROC].interval)

    copies = resampled(energy_run(0), lambda count: np.arange(count).repeat(9))
    ungrouped = replace(
        copies, sets=tuple(replace(part, groups=np.arange(864).astype(str)) for part in copies.sets)
    )
    assert width(copies) == pytest.approx(width(energy_run(0)), rel=0.2)
    assert width(ungrouped) < width(copies) / 4


def test_each_resample_gives_the_figures_of_its_recordings():
    scores = energy_run(0)
    method, bootstrap = evaluate(scores).main, Bootstrap(3)
    parts, keys = scores.sets[2:], {part.name: fingerprint(part) for part in scores.sets}
    figures = bootstrap.figures(scores, method, keys)
    for number, weights in enumerate(next(bootstrap._weights(parts, keys)).astype(int)):
        assert (weights.reshape(-1, 4) == weights[::4, None]).all() and weights[:96].sum() == 96
        known, unknown = np.arange(96).repeat(weights[:96]), np.arange(96).repeat(weights[96:])
        a, b = method.answers["known"], method.answers["unknown"]
        truth = np.repeat([0, 1], 96)
        f1 = OpenF1(
            parts[0].labels[known], a.decisions[known], parts[1].labels[unknown], b.decisions[unknown], 4
        )
        expected = {
            "accuracy": (a.predictions == parts[0].labels)[known].mean(),
            "auroc": metrics.roc_auc_score(truth, np.append(a.uncertainty[known], b.uncertainty[unknown])),
            "thresholded_auc": metrics.roc_auc_score(
                truth, np.append(a.decisions[known], b.decisions[unknown]) == 4
            ),
            "open_maf1": f1.curve().open_maf1,
        }
        assert {column.figure: values[number] / 100 for column, values in figures.items()} == pytest.approx(
            expected
        )


def test_a_true_difference_is_real_and_chance_seldom_is(compared):
    def auroc_difference(*runs):
        return next(each for each in compared(*runs, resamples=100).differences if each.column == AUROC)

    worse = auroc_difference(energy_run(0, noise=0.5), energy_run(1, "B", noise=3))
    assert worse.real and worse.interval[0] < worse.points < worse.interval[1] < 0
    chance = [auroc_difference(energy_run(seed), energy_run(100 + seed, "B")).p for seed in range(30)]
    assert stats.kstest(chance, "uniform").pvalue > 0.01


def test_seeds_that_disagree_make_a_difference_unclear(compared):
    def is_real(noises):
        others = [energy_run(seed, "B", size=400, noise=noise) for seed, noise in enumerate(noises)]
        benchmark = compared(energy_run(9, size=400, noise=0.5), *others, resamples=100)
        return next(each.real for each in benchmark.differences if each.column == AUROC)

    assert is_real([1.5, 1.5, 1.5]) and not is_real([0.5, 0.5, 9])


def test_one_recording_gives_no_interval(compared):
    scores = energy_run(0)
    one = replace(scores, sets=tuple(replace(part, groups=np.full(96, "all")) for part in scores.sets))
    assert compared(one).rows[0].estimates[AUROC].interval is None


def test_the_test_is_welchs_and_the_correction_holms():
    a, b = [1.0, 2.5, 2.0, 4.0], [4.2, 4.9, 5.1]
    expected = stats.ttest_ind(a, b, equal_var=False)
    p, half_width = t_test(np.mean(a) - np.mean(b), seed_noise(a) + seed_noise(b))
    assert (p, 2 * half_width) == pytest.approx((expected.pvalue, np.ptp(expected.confidence_interval())))
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("scorers", "given"), [(["knn"], [True]), (["knn", "energy"], [False, True])])
def test_a_threshold_goes_to_the_only_scorer_or_else_the_runs_own(compared, tmp_path, scorers, given):
    benchmark = compared(energy_run(0), scorers=scorers, thresholds={tmp_path / "run0": 1e6}, resamples=0)
    assert [row.entries[0].method.threshold == 1e6 for row in benchmark.rows] == given
    assert "keeps every sample" in benchmark.notes[0]


def test_bad_requests(tmp_path):
    for name in "ab":
        save_scores(tmp_path / name / "scores.npz", energy_run(0))
    a, b = tmp_path / "a", tmp_path / "b"
    save_scores(a / "seed-0" / "scores.npz", energy_run(0))
    (a / "epoch_1.pth").touch()
    for paths, options, cause in [
        ([], {}, "nothing to compare"),
        ([a, a / "scores.npz"], {}, "given twice"),
        ([a], {"thresholds": {b: 1.0}}, "not among the files"),
        ([a], {"thresholds": {a: 1.0}, "scorers": ["knn", "gen"]}, "cannot serve knn and gen"),
        ([tmp_path], {}, r"its runs are .*\*.seed-\*"),
        ([a / "epoch_1.pth"], {}, "this is a checkpoint"),
        ([a], {"reference": "C"}, "the rows are 'A'"),
        ([a], {"scorers": ["mpu"]}, "a: the MPU scorer needs"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(paths, resamples=0, **options)


def split_run(split, seed, label="A", **options):
    """A run on drawn classes: each split has its own class names and clips."""
    scores = energy_run(10 * split + seed, label, **options)
    sets = tuple(replace(part, ids=np.char.add(f"{split}/", part.ids)) for part in scores.sets)
    run = {"config": label, "seed": seed, "class_split": split, "class_pool": "pool"}
    return replace(scores, sets=sets, class_names=tuple(f"{split} {name}" for name in "abcd"), run=run)


def auroc_of(scores):
    return evaluate(scores).main.figures_against()["auroc"]


def test_class_splits_share_a_row_and_weigh_alike_whatever_their_seeds(compared):
    runs = [split_run(1, 0), split_run(0, 0), split_run(0, 1), split_run(2, 0)]
    (row,) = compared(*runs).rows
    means = [(auroc_of(runs[1]) + auroc_of(runs[2])) / 2, auroc_of(runs[0]), auroc_of(runs[3])]
    assert row.estimates[AUROC].values == pytest.approx(means)
    assert row.estimates[AUROC].std == pytest.approx(np.std(means, ddof=1))
    assert list(map(len, row.splits)) == [2, 1, 1]


def test_rows_are_paired_split_by_split_and_only_on_the_same_splits(compared):
    noises = {0: 0.3, 1: 1.0, 2: 4.0}  # the splits differ far more than the methods
    ours = [split_run(split, 0, noise=noise) for split, noise in noises.items()]
    same = [replace(run, methods={"B": "energy"}, run=run.run | {"config": "B"}) for run in ours[::-1]]
    others = [split_run(split, 0, "C") for split in (0, 1, 3)]
    benchmark = compared(*ours, *same, *others)
    assert {each.label for each in benchmark.differences} == {"B"}
    assert all(each.interval == pytest.approx((0, 0), abs=1e-9) for each in benchmark.differences)
    assert "other class splits or samples than A" in benchmark.notes[0] and benchmark.notes[0].endswith("C.")


def test_splits_of_other_pools_get_their_own_tables():
    first, second = split_run(0, 0), split_run(1, 0)
    second = replace(second, run=second.run | {"class_pool": "another"})
    assert len(compare_sources([Source("a", lambda: first), Source("b", lambda: second)], resamples=0)) == 2


def test_no_difference_is_real_across_two_threshold_rules(compared):
    # The model is far surer of its training clips, so only a cross-fitted threshold keeps new ones.
    scores = synthetic_scores(size=400, noise=0.6, methods={"MPU": "mpu", "KNN": "knn", "Both": "fusion"})
    train = replace(
        scores.sets[0], outputs=scores.sets[0].outputs | {"logits": 9.0 * np.eye(4)[scores.sets[0].labels]}
    )
    scores = replace(scores, sets=(train, *scores.sets[1:]))
    benchmark = compared(scores)
    assert [str(row.rule) for row in benchmark.rows] == [
        "train 95%",
        "cross-fitted 95%",
        "partly cross-fitted 95%",
    ]
    tests = {each.column.figure: each for each in benchmark.differences if each.label == "KNN"}
    assert tests["open_maf1"].points > 13 and tests["open_maf1"].p < 1e-4
    assert not (tests["open_maf1"].real or tests["thresholded_auc"].real) and tests["auroc"].same_rule
    assert {lead.column.figure for lead in benchmark.leads} == {"auroc"}
    assert "--threshold-from calibration" in benchmark.notes[0]

    aligned = compared(scores, settings=Settings("calibration"))
    assert all(each.same_rule for each in aligned.differences) and not aligned.notes
    looser = compared(energy_run(0), energy_run(0, "B", keep=0.5))
    assert [each.same_rule for each in looser.differences if each.column.figure == "open_maf1"] == [False]


def test_the_leader_is_tested_against_the_runner_up(compared):
    runs = [energy_run(0, noise=4), energy_run(1, "B", noise=0.5), energy_run(2, "C", noise=0.6)]
    benchmark = compared(*runs)
    lead = next(each for each in benchmark.leads if each.column == AUROC)
    assert [lead.label, lead.against] == sorted("BC", key=lambda label: -auroc_of(runs["ABC".index(label)]))
    direct = compared(*runs, reference=lead.against).differences
    direct = next(each for each in direct if (each.label, each.column) == (lead.label, AUROC))
    assert (lead.points, lead.p) == pytest.approx((direct.points, direct.p)) and not lead.real
    assert all(each.real for each in benchmark.differences if each.column == AUROC)
    two = compared(*runs[:2])  # one test, seen from both sides, is corrected for once
    assert sorted(each.p_holm for each in two.leads) == pytest.approx(
        sorted(holm([each.p for each in two.leads]))
    )


def test_a_clamp_passes_over_runs_without_exp_evidence(compared):
    uce, lifted = synthetic_scores(methods={"UCE": "mpu"}), Settings(clamp=np.inf)
    rows = compared(energy_run(0), uce, settings=lifted, resamples=0).rows
    expected = [auroc_of(energy_run(0)), auroc_of(lifted.apply(uce))]
    assert [row.estimates[AUROC].mean for row in rows] == expected and expected[1] != auroc_of(uce)
    with pytest.raises(InputError, match="no run holds any"):
        compared(energy_run(0), settings=lifted)
