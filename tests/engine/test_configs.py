import re
import shutil

import pytest

from mpu_action.engine.config import find_config, load_config, shipped_configs  # isort: skip
from mmaction.registry import MODELS
from mmaction.utils import register_all_modules
from mmengine.optim import build_optim_wrapper

from mpu_action.cli.main import main
from mpu_action.engine.checks import check_tsm_settings
from mpu_action.errors import InputError
from mpu_action.evaluation.score_file import load_scores

VIDEO_CONFIGS = [name for name in shipped_configs() if re.match("(tsm|i3d|slowfast|tpn)_", name)]


def test_every_method_has_a_config_for_each_backbone_and_size():
    assert set(VIDEO_CONFIGS) >= {
        f"{backbone}_{size}_{method}"
        for backbone in ("tsm", "i3d")
        for size in ("r50", "mini")
        for method in ("uce", "softmax", "bnn", "rpl", "dear")
    }


@pytest.mark.parametrize("name", VIDEO_CONFIGS)
def test_video_configs_are_consistent(name):
    config = load_config(name)
    check_tsm_settings(config)
    assert config.model.cls_head.type in MODELS
    assert config.open_set.threshold_from == "train"


def test_configs_are_found_by_name_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config("tsm_r50_uce") == find_config("configs/ucf101_hmdb51/tsm_r50_uce.py")
    with pytest.raises(InputError, match="tsm_r50_uce"):
        find_config("tsm_r50_uec")
    with pytest.raises(InputError, match="no such config"):
        find_config("mine/tsm_r50_uce.py")


def test_a_config_with_a_bom_and_crlf_reads_the_same(tmp_path):
    (tmp_path / "mine.py").write_bytes("\ufeff# café\r\nmodel = dict(depth=18)\r\n".encode())
    assert load_config(tmp_path / "mine.py").model == {"depth": 18}


def test_a_config_can_build_on_a_shipped_one_by_name(tmp_path):
    (tmp_path / "mine.py").write_text('_base_ = ["tsm_mini_uce"]\ntrain_cfg = dict(max_epochs=2)\n')
    config = load_config(tmp_path / "mine.py")
    assert config.train_cfg.max_epochs == 2 and config.model.cls_head.type.startswith("Evidential")


def test_a_config_can_build_on_one_of_mmaction2_s(tmp_path):
    base = "mmaction::recognition/i3d/i3d_imagenet-pretrained-r50_8xb8-32x2x1-100e_kinetics400-rgb.py"
    (tmp_path / "mine.py").write_text(f"_base_ = [{base!r}]")
    assert load_config(tmp_path / "mine.py").model.cls_head.num_classes == 400


def test_a_broken_config_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("model = dict(\n")
    with pytest.raises(InputError, match=r"mine\.py: cannot read"):
        load_config(tmp_path / "mine.py")


def test_tsm_learning_rates_are_those_of_the_stock_fc_lr5_policy():
    register_all_modules()
    config = load_config("tsm_r50_uce", {"model.cls_head.num_classes": 101})
    model = MODELS.build(config.model)
    stock = {
        **config.optim_wrapper,
        "constructor": "TSMOptimWrapperConstructor",
        "paramwise_cfg": {"fc_lr5": True},
    }

    def rates(settings):
        groups = build_optim_wrapper(model, settings).optimizer.param_groups
        return {
            id(each): (group["lr"], group["weight_decay"]) for group in groups for each in group["params"]
        }

    assert rates(config.optim_wrapper) == rates(stock)


@pytest.mark.full
@pytest.mark.parametrize("name", ["tsm_r50_uce", "i3d_r50_dear"])
def test_full_size_configs_train_and_test_on_real_clips(name, shared_data, command, tmp_path):
    data = tmp_path / "data"
    assert main(["prepare", str(shared_data / "video"), "--allow-missing", "--out", str(data)]) == 0
    for listing in (data / "train.txt", data / "known.txt", data / "unknown.txt"):
        listing.write_text(listing.read_text().splitlines()[0])
    options = ["train_cfg.max_epochs=1", "load_from=None", "train_dataloader.num_workers=0"]
    options += ["default_hooks.checkpoint.save_optimizer=False"]  # it doubles DEAR's huge checkpoint
    arguments = ["--cfg-options", *options, "test_dataloader.num_workers=0"]
    for step in ("train", "test"):
        assert main(command(step, tmp_path / "run", *arguments, config=name, data=data)) == 0
    known = next(each for each in load_scores(tmp_path / "run/scores.npz").sets if each.role == "known")
    assert known.outputs["logits"].shape == (1, 101) and known.outputs["features"].shape == (1, 2048)
    shutil.rmtree(tmp_path / "run")  # gigabytes
