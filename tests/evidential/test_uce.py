import mpmath
import numpy as np
import pytest
import torch
from scipy import special, stats

from mpu_action.evidential import Evidence, alpha_of, log_alpha_of, uce_loss

UNCLAMPED = Evidence(clamp=None)
EVIDENCE = [Evidence(), UNCLAMPED, Evidence("softplus", prior=0.1), Evidence("relu")]


def logits_for(alpha):
    return (torch.tensor([alpha], dtype=torch.float64) - 1).log()


def random_batch(seed, scale=4.0):
    rng = np.random.default_rng(seed)
    return torch.tensor(rng.normal(0, scale, (40, 6))), torch.tensor(rng.integers(6, size=40))


@pytest.mark.parametrize(
    ("function", "expected"),
    [("exp", [np.exp(-10), 1, np.exp(10)]), ("softplus", [0, np.log(2), 50]), ("relu", [0, 0, 50])],
)
def test_evidence_functions(function, expected):
    alpha = alpha_of(torch.tensor([-50.0, 0, 50], dtype=torch.float64), Evidence(function))
    np.testing.assert_allclose(alpha, np.add(expected, 1))


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_training_and_scoring_compute_the_same_alpha(evidence):
    logits, _ = random_batch(0, scale=8)
    np.testing.assert_allclose(log_alpha_of(logits, evidence), evidence.log_alpha(logits.numpy()), atol=1e-8)


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_uce_matches_scipy(evidence):
    logits, labels = random_batch(1, scale=8)
    alpha = np.exp(evidence.log_alpha(logits.numpy()))
    expected = special.digamma(alpha.sum(1)) - special.digamma(alpha[np.arange(40), labels])
    np.testing.assert_allclose(uce_loss(logits, labels, evidence), expected, atol=1e-8)


def test_uce_is_the_expected_cross_entropy():
    alpha = [4.0, 1.5, 2.5]
    draws = stats.dirichlet(alpha).rvs(200_000, random_state=0)
    loss = uce_loss(logits_for(alpha), torch.tensor([2]))
    assert loss.item() == pytest.approx(-np.log(draws[:, 2]).mean(), abs=5e-3)


def test_soft_labels_mix_the_losses_of_their_classes():
    logits, _ = random_batch(2)
    first, last = (uce_loss(logits, torch.full((40,), label)) for label in (0, 5))
    soft = torch.tensor([0.3, 0, 0, 0, 0, 0.7]).expand(40, 6)
    torch.testing.assert_close(uce_loss(logits, soft), 0.3 * first + 0.7 * last, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("top", [17.0, 19.0, 100.0, 2000.0])
def test_uce_and_its_gradient_survive_logits_that_overflow(top):
    logits = torch.tensor([[top, top - 1.5, -top]], requires_grad=True)
    alpha = [mpmath.exp(value) + 1 for value in logits[0].tolist()]
    loss = uce_loss(logits, torch.tensor([1]), UNCLAMPED)
    loss.backward()
    assert loss.item() == pytest.approx(
        float(mpmath.digamma(sum(alpha)) - mpmath.digamma(alpha[1])), rel=1e-4
    )
    share = special.expit(1.5)
    np.testing.assert_allclose(logits.grad[0], [share, -share, 0], atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_logits_are_handled_in_float32(dtype):
    logits, labels = (
        torch.tensor([[10.0] * 7 + [-3.0]], dtype=dtype),
        torch.tensor([0]),
    )  # S overflows float16
    with torch.autocast("cpu", dtype):
        loss = uce_loss(logits, labels)
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(np.log(7), abs=1e-4)


def test_exact_gradient():
    logits, labels = random_batch(3)
    uce_loss(logits.requires_grad_(), labels, UNCLAMPED).sum().backward()
    evidence = np.exp(logits.detach().numpy())
    alpha = evidence + 1
    trigamma_of_strength = special.polygamma(1, alpha.sum(1, keepdims=True))
    descent = evidence * (np.eye(6)[labels] * special.polygamma(1, alpha) - trigamma_of_strength)
    np.testing.assert_allclose(-logits.grad, descent, atol=1e-7)


def test_last_layer_gradient_takes_the_svm_form_only_as_alpha_grows():
    generator = torch.Generator().manual_seed(4)
    features = torch.randn(40, 5, dtype=torch.float64, generator=generator)
    labels = torch.randint(6, (40,), generator=generator)
    weight = 0.5 * torch.randn(6, 5, dtype=torch.float64, generator=generator)

    def distance_from_svm_form(bias):
        logits = features @ weight.requires_grad_().T + bias
        (gradient,) = torch.autograd.grad(uce_loss(logits, labels, UNCLAMPED).sum(), weight)
        alpha = alpha_of(logits, UNCLAMPED)
        belief = (alpha - 1) / alpha.sum(1, keepdim=True)
        svm_form = (torch.eye(6)[labels] - belief).T @ features
        return ((gradient + svm_form).norm() / svm_form.norm()).item()

    distances = [distance_from_svm_form(bias) for bias in (0, 4, 8, 14)]
    assert distances == sorted(distances, reverse=True)
    assert distances[0] > 0.1 and distances[-1] < 1e-5
