"""The heads' outputs and losses, against calculations that share no code with them."""

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub
from scipy import special, stats

from mpu_action.errors import InputError
from mpu_action.image.duq import DUQHead
from mpu_action.image.heads import SoftmaxImageHead
from mpu_action.image.posterior import NatPNHead, PostNHead, RadialFlows

LABELS = torch.tensor([0, 2, 1, 2, 0])


@pytest.fixture(autouse=True)
def hub(request):
    torch.manual_seed(0)
    return MessageHub.get_instance(request.node.nodeid)


@pytest.fixture
def features():
    return torch.randn(len(LABELS), 4, generator=torch.Generator().manual_seed(1))


def log_density(flows, index, point):
    """By change of variables, with the Jacobian from autograd."""

    def push(z):
        for centre, width, strength in zip(flows.centres, flows.widths, flows.strengths, strict=True):
            a, b = width[index].exp().log1p(), strength[index].exp().log1p()
            z = z + (b - a) * (z - centre[index]) / (a + (z - centre[index]).norm())
        return z

    stretch = torch.autograd.functional.jacobian(push, point).slogdet()[1].item()
    return stats.norm.logpdf(push(point).detach()).sum() + stretch


def bayesian_loss(alpha, entropy_weight):
    uce = special.digamma(alpha.sum(1)) - special.digamma(alpha[np.arange(len(LABELS)), LABELS])
    return np.mean(uce - entropy_weight * np.array([stats.dirichlet(row).entropy() for row in alpha]))


def test_each_flow_is_a_density():
    flows = RadialFlows(count=3, size=2, depth=4)
    axis = torch.linspace(-10, 10, 201)
    mass = flows(torch.cartesian_prod(axis, axis)).exp().sum(0) * 0.1**2
    np.testing.assert_allclose(mass.detach(), 1, atol=5e-3)


def test_postn(features, hub):
    counts = [900, 50, 200]
    hub.update_info("dataset_meta", {"class_counts": counts})
    head = PostNHead(num_classes=3, in_channels=4, latent_size=2, flow_depth=3, entropy_weight=0.1)
    latent = head.latent(features).detach()
    alpha = 1 + counts * np.exp([[log_density(head.flows, k, z) for k in range(3)] for z in latent])
    assert sum(head.loss(features, LABELS, None).values()).item() == pytest.approx(
        bayesian_loss(alpha, 0.1), 1e-4
    )
    np.testing.assert_allclose(head.outputs(features)["log_alpha"].detach(), np.log(alpha), atol=1e-4)
    assert head.state_dict()["class_counts"].tolist() == counts


def test_natpn(features, hub):
    hub.update_info("epoch", 3)
    head = NatPNHead(num_classes=3, in_channels=4, entropy_weight=0.1)
    latent = head.latent(features).detach()
    total = np.exp([log_density(head.flows, 0, z) for z in latent]) * (4 * np.pi) ** 8
    alpha = 1 + total[:, None] * special.softmax(head.fc_cls(latent).detach().numpy(), axis=1)
    assert sum(head.loss(features, LABELS, None).values()).item() == pytest.approx(
        bayesian_loss(alpha, 0.1), 1e-4
    )


def test_natpn_clamps_its_evidence_but_not_the_gradient(features):
    far = (1000 * features).requires_grad_()
    log_total = NatPNHead(num_classes=3, in_channels=4).log_evidence(far).logsumexp(1)
    np.testing.assert_allclose(log_total.detach(), -30, atol=1e-3)
    assert torch.autograd.grad(log_total.sum(), far)[0].abs().max() > 1


def test_natpn_warms_up_the_flow_alone(features, hub):
    hub.update_info("epoch", 2)
    head = NatPNHead(num_classes=3, in_channels=4)
    loss = sum(head.loss(features, LABELS, None).values())
    loss.backward()
    likelihood = np.mean([log_density(head.flows, 0, z) for z in head.latent(features).detach()])
    assert loss.item() == pytest.approx(-likelihood, 1e-4)
    assert {name.split(".")[0] for name, value in head.named_parameters() if value.grad is not None} == {
        "flows"
    }


def test_fine_tuning_moves_natpn_s_evidence_from_between_the_classes_onto_them():
    corners = 2.0 * torch.tensor([[1, 0], [-1, 0], [0, 1], [0, -1]])
    head = NatPNHead(num_classes=4, in_channels=2, latent_size=2, fine_tune_steps=150)
    head.latent = torch.nn.Identity()

    def lead_of_classes():
        totals = head.log_evidence(torch.cat([corners, torch.zeros(1, 2)])).logsumexp(1)
        return totals[:4].min() - totals[4]

    assert lead_of_classes() < 0
    head.fine_tune(corners.repeat(100, 1) + 0.2 * torch.randn(400, 2))
    assert lead_of_classes() > 1


def test_duq(features):
    head = DUQHead(num_classes=3, in_channels=4, centroid_size=5, centroid_momentum=0.9)
    weights = head.embed.weight.detach().double().numpy().reshape(3, 5, 4)
    sums, inputs = head.sums.numpy().copy(), features.double().numpy()

    def kernels(x):
        return np.array(
            [
                np.exp(-np.mean((w @ np.tanh(x) - m / 13) ** 2) / 0.02)
                for w, m in zip(weights, sums, strict=True)
            ]
        )

    values, is_true = np.array([kernels(x) for x in inputs]), np.eye(3)[LABELS]
    slopes = [[(kernels(x + d) - kernels(x - d)).sum() / 2e-6 for d in 1e-6 * np.eye(4)] for x in inputs]
    np.testing.assert_allclose(head.outputs(features.tanh())["kernel"].detach(), values, rtol=1e-4)

    losses = head.loss(features.requires_grad_().tanh(), LABELS, features)
    assert losses["loss_bce"].item() == pytest.approx(
        -np.log(np.where(is_true, values, 1 - values)).mean(), 1e-4
    )
    penalty = 0.75 * np.mean((np.linalg.norm(slopes, axis=1) - 1) ** 2)
    assert losses["loss_penalty"].item() == pytest.approx(penalty, 1e-4)
    assert torch.autograd.grad(losses["loss_penalty"], head.embed.weight)[0].abs().max() > 0

    seen = np.array([weights[k] @ np.tanh(inputs[LABELS.numpy() == k]).sum(0) for k in range(3)])
    centroids = (0.9 * sums + 0.1 * seen) / (0.9 * 13 + 0.1 * is_true.sum(0)[:, None])
    np.testing.assert_allclose(head.sums / head.counts, centroids, atol=1e-6)


@pytest.mark.parametrize("hidden", [(), (8, 8)])
def test_mc_dropout_is_the_mean_of_torchs_own_dropout(features, hidden):
    head = SoftmaxImageHead(num_classes=3, in_channels=4, passes=20_000, hidden=hidden, dropout_ratio=0.5)
    with torch.no_grad():
        sampled = head.train()(20 * features.expand(20_000, -1, -1)).softmax(-1).mean(0)
        outputs = head.eval().outputs(20 * features)
        alone = head.outputs(20 * features[3:4])
    np.testing.assert_allclose(outputs["probabilities"], sampled, atol=0.02)
    assert (outputs["logits"].softmax(-1) - sampled).abs().max() > 0.04
    np.testing.assert_allclose(alone["probabilities"], outputs["probabilities"][3:4], atol=1e-5)


def test_passes_need_dropout():
    with pytest.raises(InputError, match="needs a dropout_ratio"):
        SoftmaxImageHead(num_classes=3, in_channels=4, passes=10)
