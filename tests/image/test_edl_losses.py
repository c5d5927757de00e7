"""Each loss against its formula in mpmath, and the formulas against what they stand for."""

import mpmath as mp
import numpy as np
import pytest
import torch
from scipy import special, stats

from mpu_action import models  # noqa: F401  # isort: skip
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine.logging import MessageHub

from mpu_action.errors import InputError
from mpu_action.evidential import Evidence, edl

LOGITS = [[2.0, -1.0, 0.5, 0.0], [-3.0, 9.5, 9.0, 1.0], [-8.0, -9.0, -7.0, -6.0], [30.0, -20.0, 12.0, 0.1]]
LABELS = [0, 2, 1, 0]
METHODS = {
    "EDL": ({"type": "EDLLoss"}, {"function": "softplus"}),
    "I-EDL": ({"type": "FisherEDLLoss"}, {"function": "softplus"}),
    "R-EDL": ({"type": "RelaxedEDLLoss"}, {"function": "softplus", "prior": 0.1}),
    "Re-EDL": ({"type": "RelaxedEDLLoss", "kl_weight": 0}, {"function": "softplus", "prior": 0.8}),
    "RED": ({"type": "REDLoss", "kl_weight": 0.1}, {"function": "exp"}),
}


@pytest.fixture
def set_epoch(request):
    hub = MessageHub.get_instance(request.node.nodeid)
    return lambda epoch: hub.update_info("epoch", epoch)


def built(method):
    loss, evidence = METHODS[method]
    return MODELS.build({**loss, "evidence": Evidence(**evidence)})


@mp.workdps(40)
def by_the_formula(method, logits, label, epoch):
    count, prior = len(logits), mp.mpf(METHODS[method][1].get("prior", 1))
    evidence = [mp.exp(max(-10, min(10, z))) if method == "RED" else mp.log1p(mp.exp(z)) for z in logits]
    alpha = [e + prior for e in evidence]
    total = sum(alpha)
    errors = [((j == label) - a / total) ** 2 for j, a in enumerate(alpha)]
    variances = [a * (total - a) / (total**2 * (total + 1)) for a in alpha]
    wrong = [prior if j == label else a for j, a in enumerate(alpha)]
    kl = mp.loggamma(sum(wrong)) - mp.loggamma(count * prior) + count * mp.loggamma(prior)
    kl += sum((a - prior) * (mp.digamma(a) - mp.digamma(sum(wrong))) - mp.loggamma(a) for a in wrong)
    kl *= min(1, epoch / 10)
    if method == "I-EDL":
        fisher = mp.diag([mp.psi(1, a) for a in alpha]) - mp.psi(1, total) * mp.ones(count)
        weighted = sum(mp.psi(1, a) * (e + v) for a, e, v in zip(alpha, errors, variances, strict=True))
        return weighted - 0.05 * mp.log(mp.det(fisher)) + kl
    return {
        "EDL": sum(errors) + sum(variances) + kl,
        "R-EDL": sum(errors) + kl,
        "Re-EDL": sum(errors),
        "RED": mp.log(total / alpha[label]) + 0.1 * kl - count / total * logits[label],
    }[method]


@pytest.mark.parametrize("epoch", [0, 3, 25])
@pytest.mark.parametrize("method", METHODS)
def test_loss_of_each_sample(method, epoch, set_epoch):
    set_epoch(epoch)
    terms = built(method).terms(torch.tensor(LOGITS), torch.tensor(LABELS))
    expected = [float(by_the_formula(method, *row, epoch)) for row in zip(LOGITS, LABELS, strict=True)]
    assert all("loss" in name for name in terms)
    np.testing.assert_allclose(sum(terms.values()), expected, rtol=2e-5, atol=1e-6)


def test_closed_forms_are_the_means_that_they_stand_for():
    alpha, label = np.array([3.0, 1.5, 6.0]), torch.tensor([0])
    draws = stats.dirichlet(alpha).rvs(200_000, random_state=0)
    error = edl.expected_squared_error(torch.tensor(alpha)[None], label)
    assert error.item() == pytest.approx(np.square(draws - [1, 0, 0]).sum(1).mean(), rel=5e-3)

    wrong, flat = stats.dirichlet([0.8, 1.5, 6.0]), stats.dirichlet([0.8] * 3)
    draws = wrong.rvs(200_000, random_state=0).T
    kl = edl.misleading_evidence(torch.tensor(alpha)[None], label, 0.8)
    assert kl.item() == pytest.approx((wrong.logpdf(draws) - flat.logpdf(draws)).mean(), rel=1e-2)


def test_fisher_determinant_keeps_its_digits_at_the_clamp():
    alpha = np.array([np.exp(10), np.exp(10), 1.0], dtype=np.float32)
    precise = alpha.astype(np.float64)
    fisher = np.diag(special.polygamma(1, precise)) - special.polygamma(1, precise.sum())
    found = edl.fisher_log_determinant(torch.tensor(alpha)[None])
    assert found.item() == pytest.approx(np.linalg.slogdet(fisher)[1], abs=1e-4)


def test_red_has_a_gradient_where_there_is_no_evidence(set_epoch):
    set_epoch(0)
    logits = torch.full((1, 4), -20.0, requires_grad=True)
    sum(built("RED")(logits, torch.tensor([2])).values()).backward()
    np.testing.assert_allclose(logits.grad, [[0, 0, -1, 0]], atol=1e-4)


def test_red_holds_the_vacuity_fixed():
    logits = torch.zeros((1, 4), requires_grad=True)
    edl.correct_evidence(logits + 1, logits.exp() + 1, torch.tensor([2])).sum().backward()
    np.testing.assert_allclose(logits.grad, [[0, 0, 0.5, 0]])


@pytest.mark.parametrize("method", METHODS)
def test_a_video_head_learns_with_it(method, set_epoch):
    set_epoch(2)
    torch.manual_seed(0)
    loss, evidence = METHODS[method]
    head = MODELS.build(
        {"type": "EvidentialI3DHead", "num_classes": 3, "in_channels": 6, "dropout_ratio": 0}
        | {"loss_cls": loss, "evidence": evidence}
    )
    labels = torch.arange(12) % 3
    maps = torch.randn(12, 6, 2, 2, 2) + 2 * torch.eye(6)[labels][..., None, None, None]
    samples = [ActionDataSample().set_gt_label(label.item()) for label in labels]
    optimiser = torch.optim.Adam(head.parameters(), lr=0.1)
    for _ in range(30):
        optimiser.zero_grad()
        sum(value for name, value in head.loss(maps, samples).items() if "loss" in name).backward()
        optimiser.step()
    assert [sample.pred_label.item() for sample in head.predict(maps, samples)] == labels.tolist()


def test_negative_weights_are_refused():
    with pytest.raises(InputError, match="kl_weight=-1"):
        MODELS.build({"type": "EDLLoss", "evidence": Evidence(), "kl_weight": -1})
