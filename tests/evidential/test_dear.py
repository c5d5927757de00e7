import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel

from mpu_action.evidential.dear import euc_loss, hsic, log_loss

# S = 10, p = 0.6 and u = 0.3. The first sample is right and the second wrong.
LOG_ALPHA = torch.tensor([[6.0, 3, 1], [6, 3, 1]]).log()
LABELS = torch.tensor([0, 1])


def test_log_loss():
    np.testing.assert_allclose(log_loss(LOG_ALPHA, LABELS), np.log([10 / 6, 10 / 3]), rtol=1e-6)


@pytest.mark.parametrize(("progress", "weight"), [(0, 0.01), (0.5, 0.1), (1, 1)])
def test_euc_moves_its_weight_from_wrong_to_right_samples(progress, weight):
    expected = [-weight * 0.6 * np.log(0.7), -(1 - weight) * 0.4 * np.log(0.3)]
    np.testing.assert_allclose(euc_loss(LOG_ALPHA, LABELS, progress), expected, rtol=1e-5)


def test_euc_is_finite_with_no_evidence():
    log_alpha = torch.zeros(2, 3, requires_grad=True)
    loss = euc_loss(log_alpha, LABELS, 0.5).sum()
    loss.backward()
    assert loss.isfinite() and log_alpha.grad.isfinite().all()


@pytest.mark.parametrize("offset", [0, 20_000])
def test_hsic_matches_the_trace_formula(offset):
    rng = np.random.default_rng(0)
    first = (rng.normal(size=(6, 3)) + offset).astype(np.float32)
    second = (first + rng.normal(size=(6, 3))).astype(np.float32)
    centring = np.eye(6) - 1 / 6
    one, other = (rbf_kernel(each.astype(float) - offset, gamma=1 / 6) @ centring for each in (first, second))
    assert hsic(torch.tensor(first), torch.tensor(second)) == pytest.approx(
        np.trace(one @ other) / 25, rel=1e-4
    )


def test_hsic_is_zero_for_a_batch_under_four():
    assert hsic(torch.eye(3), torch.eye(3)) == 0
    assert hsic(torch.eye(4), torch.eye(4)) > 0
