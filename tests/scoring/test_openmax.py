import mpmath
import numpy as np
import pytest
from scipy import optimize, special

from mpu_action.scoring.openmax import OpenMax, WeibullTail


def weibull_cdf(tail, distance):
    """The maximum-likelihood Weibull on libMR's shifted values, from its textbook equations."""
    with mpmath.workdps(40):
        values = [mpmath.mpf(float(each)) - min(tail) + 10000 for each in tail]

        def slope(shape):
            powers = [value**shape for value in values]
            weighted = sum(p * mpmath.log(v) for p, v in zip(powers, values, strict=True)) / sum(powers)
            return float(weighted - 1 / mpmath.mpf(shape) - sum(map(mpmath.log, values)) / len(values))

        shape = optimize.brentq(slope, 1e2, 1e9)
        scale_to_shape = sum(value**shape for value in values) / len(values)
        return float(1 - mpmath.exp(-((mpmath.mpf(distance) - min(tail) + 10000) ** shape) / scale_to_shape))


def test_the_tail_is_the_maximum_likelihood_weibull_of_the_20_largest():
    distances = np.random.default_rng(0).gamma(4, 0.05, size=60)
    queries = np.array([0.1, 0.25, 0.3, 0.4, 0.6])
    expected = [weibull_cdf(np.sort(distances)[-20:].tolist(), query) for query in queries]
    assert WeibullTail.fit(distances).cdf(queries) == pytest.approx(expected, rel=1e-5)


def test_a_small_case_by_hand():
    # Class 0's correct samples have the mean (4, 0). Its fourth is misclassified, and must not count.
    features = [[4, 3], [4, -1], [4, -2], [-50, 9], [0, 5], [1, 6]]
    logits = [[1, 0]] * 3 + [[0, 1]] * 3
    model = OpenMax.fit(features, logits, np.array([0, 0, 0, 0, 1, 1]))

    def distance(y):
        return abs(y) / 200 + 1 - 4 / np.hypot(4, y)

    for y, answer in [(0, 0), (2.5, 2), (40, 2)]:
        w = weibull_cdf([distance(3), distance(-1), distance(-2)], distance(y)) if y < 40 else 1
        (probabilities,) = model.probabilities([[4, y]], [[6, 1]])
        assert probabilities == pytest.approx(special.softmax([6 * (1 - w), 1, 6 * w]), rel=1e-4)
        assert probabilities.argmax() == answer


def test_classes_that_the_model_never_got_right_or_never_saw():
    model = OpenMax.fit([[1, 0], [1, 0.2], [0, 1]], [[5, 0, 0]] * 3, np.array([0, 0, 1]))
    probabilities = model.probabilities([[0, 1], [1, 1], [1, 1]], [[0, 5, 0], [0, 5, 0], [0, 0, 5]])
    assert probabilities.argmax(axis=1).tolist() == [1, 3, 3]
