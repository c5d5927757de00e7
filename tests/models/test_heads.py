import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.overrides import TorchFunctionMode

import mpu_action.models  # noqa: F401  # isort: skip
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine.logging import MessageHub, MMLogger

from mpu_action.errors import InputError
from mpu_action.evidential.dear import hsic

DEAR = {"loss_cls": {"type": "DEARLoss"}, "debias": {}}
METHODS = [("Evidential", {}), ("Evidential", DEAR), ("Softmax", {}), ("Bayesian", {}), ("RPL", {})]
STEPS = 4


@pytest.fixture(autouse=True)
def _fresh_state(request):
    torch.manual_seed(0)
    MessageHub.get_instance(request.node.name)


@pytest.fixture(params=["I3D", "TSM"])
def layout(request):
    return request.param


def build(method, layout, channels=3, **settings):
    segments = {"num_segments": STEPS} if layout == "TSM" else {}
    defaults = {"num_classes": 3, "in_channels": channels, "dropout_ratio": 0.5, **segments}
    head = MODELS.build({"type": f"{method}{layout}Head", **defaults, **settings})
    head.init_weights()
    return head.eval()


def with_identity(head):
    with torch.no_grad():
        head.fc_cls.weight.copy_(torch.eye(3))
    return head


def as_feats(maps, layout):
    """(views, C, T, H, W) as that layout's backbone gives it."""
    return maps if layout == "I3D" else maps.transpose(1, 2).flatten(0, 1)


def constant_feats(views, layout):
    return as_feats(torch.tensor(views).float()[:, :, None, None, None].repeat(1, 1, STEPS, 2, 2), layout)


def samples(labels):
    return [ActionDataSample().set_gt_label(int(label)) for label in labels]


def predict(head, feats, videos=1):
    with torch.no_grad():
        return head.predict(feats, samples([0] * videos), num_segs=STEPS)


def test_logits_are_those_of_the_stock_head(layout):
    ours, stock = build("Evidential", layout, init_std=1.0), build("", layout)
    stock.load_state_dict(ours.state_dict())
    feats = as_feats(torch.randn(5, 3, STEPS, 2, 3), layout)
    torch.testing.assert_close(ours(feats), stock(feats, num_segs=STEPS))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (lambda views: views.mean((2, 3, 4)), {}),  # a vector
        (lambda views: views.flatten(2).transpose(1, 2), {}),  # tokens
        (lambda views: (views[:, 2:, :, :1] / 2 + views[:, 2:, :, 1:] / 2, views[:, :2]), {}),  # pathways
        (lambda views: (torch.ones(2, 5, 8, 4, 4), views), {}),  # stages
        (lambda views: as_feats(views, "TSM"), {"num_segs": STEPS}),  # a map for each frame
        (lambda views: as_feats(views, "TSM").flatten(2).transpose(1, 2), {"num_segs": STEPS}),
    ],
)
def test_a_head_averages_whatever_a_backbone_returns(kind, arguments):
    views = torch.randn(2, 3, STEPS, 2, 2)
    torch.testing.assert_close(
        with_identity(build("Evidential", ""))(kind(views), **arguments), views.mean((2, 3, 4))
    )


def test_a_wrong_width_is_named():
    with pytest.raises(InputError, match="in_channels is 3, but the backbone gives 2 or 7"):
        build("Evidential", "")((torch.ones(1, 5, 1, 1, 1), torch.ones(1, 2, 1, 1, 1)))


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("soft", [False, True])
def test_losses_and_accuracies_are_those_of_the_stock_head(smoothing, soft):
    settings = {"init_std": 1.0, "topk": (1, 2), "label_smooth_eps": smoothing}
    ours, stock = build("Softmax", "I3D", **settings), build("", "I3D", **settings)
    stock.load_state_dict(ours.state_dict())
    feats, labelled = torch.randn(9, 3, 1, 1, 1), samples(torch.arange(9) % 3)
    if soft:
        labelled = [ActionDataSample().set_gt_label(each) for each in torch.randn(9, 3).softmax(-1)]
    torch.testing.assert_close(ours.loss(feats, labelled), stock.loss(feats, labelled), check_dtype=False)


class TypesMade(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.seen.add(getattr(result, "dtype", None))
        return result


@pytest.mark.parametrize(("method", "settings"), [*METHODS, ("PSL", {}), ("I3D", {})])
def test_no_head_but_the_stock_one_makes_float64_which_apples_gpu_lacks(method, settings):
    head, feats = build(method, "", **settings), torch.randn(4, 3, STEPS, 2, 2)
    with TypesMade() as types:
        head.train().loss(feats, samples([0, 1, 0, 1]))
        predict(head.eval(), feats)
    assert (torch.float64 in types.seen) == (method == "I3D")


def test_evidential_head_averages_logits_before_evidence_and_keeps_them_unclamped(layout):
    head = with_identity(build("Evidential", layout))
    (sample,) = predict(head, constant_feats([[30, 0, -2], [0, 2, 2]], layout))
    alpha = np.exp([10, 1, 0]) + 1
    np.testing.assert_allclose(sample.open_set_outputs["logits"], [15, 1, 0])
    np.testing.assert_allclose(sample.pred_score, alpha / alpha.sum(), rtol=1e-5)
    assert sample.pred_label.item() == 0
    assert sample.pred_uncertainty == pytest.approx(-np.log1p(2 * alpha[0] - alpha[1] - alpha[2]))


def test_the_config_names_the_scorer(layout):
    head = with_identity(build("Evidential", layout, scorer="voe", evidence={"function": "relu"}))
    (sample,) = predict(head, constant_feats([[5, 2, -1]], layout))
    assert sample.pred_uncertainty == pytest.approx(3 / 10)


def test_logits_keep_float32_under_mixed_precision(layout):
    head = build("Evidential", layout, init_std=3.0)
    feats = as_feats(torch.randn(1, 3, STEPS, 2, 2), layout).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        trained_on, (sample,) = head(feats), predict(head, feats)
    torch.testing.assert_close(trained_on, head(feats.float()))
    torch.testing.assert_close(sample.open_set_outputs["logits"], head(feats.float())[0])


def test_softmax_head_averages_probabilities(layout):
    views = [[30, 0, -2], [0, 2, 2]]
    (sample,) = predict(with_identity(build("Softmax", layout)), constant_feats(views, layout))
    np.testing.assert_allclose(sample.pred_score, special.softmax(views, axis=1).mean(0), rtol=1e-5)


def test_each_dropout_pass_drops_or_doubles_a_feature():
    head = with_identity(build("Softmax", "I3D", passes=400))
    (sample,) = predict(head, constant_feats([[1, 0, 0]], "I3D"))
    first_class = sample.open_set_outputs["pass_probabilities"][:, 0].numpy()
    dropped, doubled = np.isclose(first_class, 1 / 3), np.isclose(first_class, np.e**2 / (np.e**2 + 2))
    assert (dropped | doubled).all()
    assert dropped.mean() == pytest.approx(0.5, abs=0.08)


def test_bayesian_divergence_matches_scipy():
    layer = build("Bayesian", "I3D").fc_cls
    drawn = layer.sample()
    drawn[0].data[0, 0] = 1e-3  # where the spike counts
    expected = 0
    for values, mean, rho in zip(
        drawn, (layer.weight, layer.bias), (layer.weight_rho, layer.bias_rho), strict=True
    ):
        values, mean, rho = (each.detach().double().numpy() for each in (values, mean, rho))
        assert (np.abs(mean) <= 0.2).all() and (np.abs(rho + 4.5) <= 0.5).all()
        prior = (stats.norm.pdf(values) + stats.norm.pdf(values, scale=np.exp(-6))) / 2
        expected += (stats.norm.logpdf(values, mean, np.log1p(np.exp(rho))) - np.log(prior)).sum()
    assert layer.divergence(drawn).item() == pytest.approx(expected, rel=1e-4)


def test_bayesian_passes_spread_as_the_posterior_says():
    head = with_identity(build("Bayesian", "I3D", passes=2000))
    head.fc_cls.weight_rho.data.fill_(np.log(np.expm1(0.5)))
    (sample,) = predict(head, constant_feats([[2, 0, 0]], "I3D"))
    log_odds = sample.open_set_outputs["pass_probabilities"].log() @ torch.tensor([1.0, -1, 0])
    assert log_odds.std().item() == pytest.approx(2 * 0.5 * np.sqrt(2), rel=0.05)


def test_rpl_loss(layout):
    head = with_identity(build("RPL", layout))
    head.radius.data.fill_(1)
    losses = head.loss(constant_feats([[3, 1, 0]], layout), samples([0]))
    assert head.fc_cls.bias is None
    assert losses["loss_cls"].item() == pytest.approx(-special.log_softmax([3, 1, 0])[0], rel=1e-5)
    assert losses["loss_radius"].item() == pytest.approx(0.1 * (4 + 0 + 1) / 3 / 2)


def test_debiasing_loss_from_its_branches(layout):
    head = build("Evidential", layout, **DEAR)
    maps, labels = torch.randn(5, 3, STEPS, 3, 3), np.array([0, 1, 2, 0, 1])
    seen = {}
    for name, branch in head.debias.named_children():
        torch.nn.init.normal_(branch[-1].weight)
        branch.register_forward_hook(
            lambda _, given, logits, name=name: seen.update({name: (given[0], logits)})
        )
    losses = head.loss(as_feats(maps, layout), samples(labels))

    assert torch.equal(seen["ordered"][0], maps) and torch.equal(seen["per_frame"][0], maps)
    assert not torch.equal(seen["shuffled"][0], maps)
    assert torch.equal(seen["shuffled"][0].sort(2).values, maps.sort(2).values)
    ordered, shuffled, per_frame = alphas = [logits.detach().exp() + 1 for _, logits in seen.values()]
    fit = sum((alpha.sum(1) / alpha[range(5), labels]).log().mean() for alpha in alphas)
    assert losses["loss_ced_log"].item() == pytest.approx(0.1 * fit.item(), rel=1e-5)
    dependence = hsic(ordered, shuffled) + hsic(ordered, per_frame)
    assert losses["loss_ced_hsic"].item() == pytest.approx(-0.1 * dependence.item(), rel=1e-3)
    torch.testing.assert_close(head.debias.per_frame(maps.flip(2)), head.debias.per_frame(maps))


def test_debiasing_names_a_map_that_is_too_short():
    with pytest.raises(InputError, match=r"3 time steps.*there are 2"):
        build("Evidential", "I3D", **DEAR).loss(torch.randn(4, 3, 2, 3, 3), samples([0] * 4))


def test_debiasing_warns_once_of_a_batch_that_turns_hsic_off(monkeypatch):
    said = []
    monkeypatch.setattr(MMLogger, "warning", lambda _, message: said.append(message))
    for sizes, warnings in (((4, 3), 0), ((3, 3), 1)):  # a small last batch is no cause
        head = build("Evidential", "I3D", **DEAR)
        for size in sizes:
            losses = head.loss(torch.randn(size, 3, STEPS, 2, 2), samples([0] * size))
        assert losses["loss_ced_hsic"] == 0 and len(said) == warnings
    assert "3 clips" in said[0] and "HSIC" in said[0]


def test_on_a_map_of_one_pixel_the_small_debiasing_kernel_computes_the_same():
    full, small = (build("Evidential", "I3D", debias={"spatial_kernel": side}).debias for side in (3, 1))
    centres = {
        key: each[..., 1:2, 1:2] if each.ndim == 5 else each for key, each in full.state_dict().items()
    }
    small.load_state_dict(centres)
    maps = torch.randn(4, 3, 8, 1, 1)
    for wide, narrow in zip(full.children(), small.children(), strict=True):
        torch.testing.assert_close(narrow(maps), wide(maps))


def test_debiasing_reads_the_map_with_its_width():
    pathways = (torch.randn(4, 5, 3, 2, 2), torch.randn(4, 2, 12, 2, 2))
    assert "loss_ced_log" in build("Evidential", "", 7, debias={"in_channels": 5}).loss(
        pathways, samples([0] * 4)
    )
    with pytest.raises(InputError, match=r"debias\.in_channels to 5 or 2"):
        build("Evidential", "", 7, debias={}).loss(pathways, samples([0] * 4))


def test_euc_follows_the_runner_s_epoch():
    head = with_identity(build("Evidential", "I3D", loss_cls={"type": "DEARLoss"}))
    feats = constant_feats([[2, 0, 0]], "I3D")
    at_start = head.loss(feats, samples([0]))["loss_euc"]
    MessageHub.get_current_instance().update_info_dict({"epoch": 5, "max_epochs": 10})
    assert head.loss(feats, samples([0]))["loss_euc"].item() == pytest.approx(10 * at_start.item())


def test_euc_can_wait():
    head = build("Evidential", "I3D", loss_cls={"type": "DEARLoss", "euc_from_epoch": 2})
    for epoch in (1, 2):
        MessageHub.get_current_instance().update_info_dict({"epoch": epoch, "max_epochs": 6})
        assert ("loss_euc" in head.loss(constant_feats([[2, 0, 0]], "I3D"), samples([0]))) == (epoch == 2)


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_outputs_do_not_depend_on_the_batch(method, settings, layout):
    head = build(method, layout, init_std=1.0, **settings)
    maps = torch.randn(6, 3, STEPS, 2, 2)
    together = predict(head, as_feats(maps, layout), videos=3)[2]
    (alone,) = predict(head, as_feats(maps[4:], layout))
    torch.testing.assert_close(together.open_set_outputs, alone.open_set_outputs)


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_each_method_learns(method, settings, layout):
    head = build(method, layout, channels=12, **settings).train()
    labels = torch.arange(24) % 3

    def new_feats():
        signal = torch.eye(3)[labels].repeat(1, 4)[:, :, None, None, None]
        return as_feats(signal + torch.randn(24, 12, STEPS, 2, 2), layout)

    before = {name: value.clone() for name, value in head.named_parameters()}
    optimizer = torch.optim.Adam(head.parameters(), lr=0.05)
    for _ in range(25):
        optimizer.zero_grad()
        sum(
            value for name, value in head.loss(new_feats(), samples(labels)).items() if "loss" in name
        ).backward()
        optimizer.step()
    assert [sample.pred_label.item() for sample in predict(head.eval(), new_feats(), 24)] == labels.tolist()
    assert not [name for name, value in head.named_parameters() if torch.equal(value, before[name])]


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("Evidential", {"scorer": "mup"}, "'mup'; choose from .*mpu"),
        ("Evidential", {"evidence": {"function": "tanh"}}, "'tanh'; choose from"),
        ("Evidential", {"loss_cls": {"type": "CrossEntropyLoss"}}, "such as UCELoss, not CrossEntropyLoss"),
        ("Evidential", {"multi_class": True}, "multi_class"),
        ("Softmax", {"dropout_ratio": 0, "passes": 5}, "passes=0"),
        ("Softmax", {"spatial_type": "max"}, "cannot be 'max'"),
        ("Bayesian", {"passes": 1}, "at least 2"),
    ],
)
def test_settings_that_cannot_work_are_refused(method, settings, message):
    with pytest.raises(InputError, match=message):
        build(method, "I3D", **settings)
