"""The full-size configs against DEAR's and PSL's recipes, and against MMAction2's architectures."""

import pytest
import torch

from mpu_action.engine.config import digest_of, load_config  # isort: skip
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import register_all_modules
from mmengine.optim import build_optim_wrapper
from stock_configs import STOCK

import mpu_action.models  # noqa: F401


@pytest.fixture(autouse=True)
def _registered():
    register_all_modules()


def rates(name):
    """Each parameter's learning rate over the config's, and whether it decays."""
    small = {"model.backbone.depth": 18, "model.cls_head.in_channels": 8, "model.cls_head.num_classes": 3}
    config = load_config(name, small)
    model = MODELS.build(config.model)
    names = {id(each): key for key, each in model.named_parameters()}
    groups = build_optim_wrapper(model, config.optim_wrapper).optimizer.param_groups
    found = {
        names[id(each)]: (round(group["lr"] / config.optim_wrapper.optimizer.lr), group["weight_decay"] > 0)
        for group in groups
        for each in group["params"]
    }
    assert len(found) == len(names)
    return found


@pytest.mark.parametrize("method", ["bnn", "rpl"])
def test_tsms_bnn_and_rpl_use_plain_sgd(method):
    assert set(rates(f"tsm_r50_{method}").values()) == {(1, True)}


def test_in_tsm_with_dear_the_fivefold_rate_falls_on_the_last_debiasing_layer():
    fast = {key: factor for key, (factor, _) in rates("tsm_r50_dear").items() if factor > 2}
    assert fast == {"cls_head.debias.per_frame.6.weight": 5, "cls_head.debias.per_frame.6.bias": 10}


def test_psls_mlp_learns_faster_and_its_prototypes_do_not_decay():
    found = rates("tsm_r50_psl")
    assert found["cls_head.fc_cls.weight"] == found["cls_head.mlp.1.weight"] == (1, False)
    assert found["cls_head.mlp.0.weight"] == found["cls_head.mlp.3.weight"] == (5, True)


@pytest.mark.parametrize("backbone", ["i3d", "tsm", "slowfast", "tpn"])
def test_bnn_alone_has_no_dropout(backbone):
    methods = ("uce", "softmax", "rpl", "dear", "bnn")
    ratios = [load_config(f"{backbone}_r50_{each}").model.cls_head.dropout_ratio for each in methods]
    assert ratios == [0.5, 0.5, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("i3d_r50_uce", "4bb8370d458b9e68"),
        ("i3d_r50_softmax", "9ffc4835546937c4"),
        ("i3d_r50_rpl", "891b3ead3da96b21"),
        ("i3d_r50_dear", "797c4ac52ef2395b"),
        ("tsm_r50_uce", "18aac7c57b9c8185"),
        ("tsm_r50_softmax", "60d5f5f87d5ae5a3"),
    ],
)
def test_an_unchanged_recipe_keeps_the_digest_by_which_suite_knows_its_stored_runs(name, released):
    config = load_config(name)
    config.merge_from_dict({"work_dir": None, "data.root": None})
    assert digest_of(config.as_json_values()) == released


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "stock"),
    [("slowfast", "slowfast/slowfast_r50_8xb8-8x8x1-256e_kinetics400-rgb"), ("tpn", STOCK["TPN"][0])],
)
def test_slowfast_and_tpn_are_the_networks_of_their_kinetics_checkpoints(name, stock, tmp_path):
    (tmp_path / "stock.py").write_text(f'_base_ = ["mmaction::recognition/{stock}.py"]')
    options = {"model.cls_head.num_classes": 400, "model.cls_head.debias.spatial_kernel": 1}
    config = load_config(f"{name}_r50_dear", options)
    assert stock in config.load_from
    ours, theirs = (MODELS.build(each.model).eval() for each in (config, load_config(tmp_path / "stock.py")))
    missing, unexpected = ours.load_state_dict(theirs.state_dict(), strict=False)
    assert not unexpected and all(key.startswith("cls_head.debias.") for key in missing)
    frames = config.test_dataloader.dataset.pipeline[1].clip_len
    inputs, sample = torch.randn(1, 1, 3, frames, 32, 32), ActionDataSample().set_gt_label(0)
    with torch.no_grad():
        torch.testing.assert_close(ours(inputs, stage="head"), theirs(inputs, stage="head"))
        assert ours.train().loss(inputs.repeat(2, 1, 1, 1, 2, 2), [sample] * 2)["loss_ced_log"] > 0
