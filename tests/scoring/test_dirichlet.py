import mpmath
import numpy as np
import pytest
from scipy import special, stats

from mpu_action.scoring.dirichlet import MEASURES, differential_entropy, mutual_information, uce_loss, vacuity
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.mpu import mpu

UNCLAMPED = Evidence(clamp=None)


def textbook(log_alpha):
    """Every measure and the loss for class 0, straight from its formula, in as many digits as it needs."""
    with mpmath.workdps(60 + int(max(log_alpha))):
        alpha = [mpmath.exp(float(value)) for value in log_alpha]
        total, psi = sum(alpha), mpmath.digamma
        values = {
            "mpu": -mpmath.log1p(sum(max(alpha) - a for a in alpha)),
            "voe": len(alpha) / total,
            "mi": -sum(a / total * (mpmath.log(a / total) - psi(a + 1) + psi(total + 1)) for a in alpha),
            "de": sum(mpmath.loggamma(a) - (a - 1) * (psi(a) - psi(total)) for a in alpha)
            - mpmath.loggamma(total),
            "uce": psi(total) - psi(alpha[0]),
        }
        return {name: float(value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("logits", "prior"),
    [
        ([0, 0.1], 1),
        ([-30, -30, -30], 0.1),
        ([1.5, -2, 0.3], 0.8),
        ([3.89, 3.9, 0], 1),  # α on both sides of the switch to the series
        ([10, -10, -10, -10], 1),
        ([35, 2, -5], 1),
        ([40, 39.5, 38], 1),
        ([2, 90, 90], 1),
        ([300, -300, 7], 1),
        ([5, *np.linspace(-8, 8, 100)], 1),
    ],
)
def test_measures_and_loss_match_arbitrary_precision(logits, prior):
    log_alpha = Evidence(clamp=None, prior=prior).log_alpha([logits])
    ours = {name: measure(log_alpha)[0] for name, measure in MEASURES.items()}
    ours["uce"] = uce_loss(log_alpha, [0])[0]
    assert ours == pytest.approx(textbook(log_alpha[0]), rel=1e-11, abs=1e-300)


def test_logits_beyond_the_range_of_exp_stay_finite():
    log_alpha = UNCLAMPED.log_alpha([[1000, 0, 0], [60000, 0, 0]])
    assert mpu(log_alpha) == pytest.approx([-1000 - np.log(2), -60000 - np.log(2)])
    # Two α of 2 beside a huge one: twice the entropy of Gamma(2), less 2·log S.
    assert differential_entropy(log_alpha) == pytest.approx(2 * stats.gamma(2).entropy() - [2000, 120000])
    assert list(vacuity(log_alpha)) == list(mutual_information(log_alpha)) == [0, 0]


def test_half_precision_input_is_computed_in_double():
    log_alpha = np.array([[30, 1, 0.5]], dtype=np.float16)
    for measure in MEASURES.values():
        assert measure(log_alpha) == measure(log_alpha.astype(np.float64))


def test_entropy_matches_scipy():
    alpha = np.random.default_rng(0).uniform(0.1, 200, size=(20, 6))
    expected = [stats.dirichlet(row).entropy() for row in alpha]
    assert differential_entropy(np.log(alpha)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("alpha", [(1, 1, 1), (8, 2, 0.5), (60, 55, 3)])
def test_information_entropy_and_loss_match_monte_carlo(alpha):
    draws = np.random.default_rng(0).dirichlet(alpha, size=200_000)
    information = special.entr(draws.mean(axis=0)).sum() - special.entr(draws).sum(axis=1).mean()
    log_alpha = np.log([alpha])
    assert mutual_information(log_alpha) == pytest.approx(information, rel=0.01)
    assert differential_entropy(log_alpha) == pytest.approx(
        -stats.dirichlet(alpha).logpdf(draws.T).mean(), abs=0.01
    )
    assert uce_loss(log_alpha, [0]) == pytest.approx(-np.log(draws[:, 0]).mean(), rel=0.01)


@pytest.mark.parametrize("name", MEASURES)
def test_no_evidence_is_the_most_uncertain_and_class_order_does_not_matter(name):
    random = np.random.default_rng(1)
    log_alpha = UNCLAMPED.log_alpha(random.normal(size=(500, 7)) * random.uniform(1, 80, size=(500, 1)))
    measure = MEASURES[name]
    assert (measure(log_alpha) <= measure(np.zeros((1, 7))) + 1e-12).all()
    assert measure(random.permuted(log_alpha, axis=1)) == pytest.approx(measure(log_alpha), rel=1e-10, abs=0)


@pytest.mark.parametrize("name", MEASURES)
def test_uncertainty_falls_strictly_as_the_top_logit_grows(name):
    logits = np.column_stack([np.linspace(2, 600, 3000), np.zeros(3000), np.ones(3000)])
    assert (np.diff(MEASURES[name](UNCLAMPED.log_alpha(logits))) < 0).all()


def test_mpu_moves_with_the_loss_along_any_one_coordinate_of_a_correct_sample():
    random = np.random.default_rng(2)
    before = 1 + np.exp(random.uniform(-2, 6, size=(4000, 5)))
    after, moved = before.copy(), random.integers(5, size=4000)
    after[np.arange(4000), moved] = 1 + np.exp(random.uniform(-2, 6, size=4000))
    labels = before.argmax(axis=1)
    still_correct = after.argmax(axis=1) == labels

    def direction(function):
        return np.sign(function(np.log(after)) - function(np.log(before)))[still_correct]

    loss = direction(lambda log_alpha: uce_loss(log_alpha, labels))
    assert (direction(mpu) == loss).all()
    assert ((direction(vacuity) == loss) == (moved == labels)[still_correct]).all()


def test_consistency_between_any_two_samples_is_not_a_theorem():
    log_alpha = np.log([[10, 1, 1], [100, 40, 40], [10, 10, 1]])
    loss = uce_loss(log_alpha, [0, 0, 0])
    assert loss[:2] == pytest.approx([0.19, 0.59], abs=0.005)
    assert np.expm1(-mpu(log_alpha)) == pytest.approx([18, 120, 9])  # the second has more loss and more MPU
    assert loss[2] > loss[0] and vacuity(log_alpha)[2] < vacuity(log_alpha)[0]
