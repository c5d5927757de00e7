"""Settings that change between a run and its resumption."""

import pytest
import torch

from mpu_action.cli.main import main
from mpu_action.engine.checkpoints import read_checkpoint

LOWER_RATE = "optim_wrapper.optimizer.lr=0.001"


@pytest.fixture
def resume(command, trained, tmp_path):
    """The arguments that resume the three-epoch run after its second, with these options."""

    def arguments(*options, start=trained / "epoch_2.pth"):
        return command("train", tmp_path / "rest", "--resume", start, "--cfg-options", *options)

    return arguments


def rate_of(path):
    (group,) = read_checkpoint(path).contents["optimizer"]["param_groups"]
    return group["lr"]


def test_a_new_rate_and_length_are_applied_said_and_recorded(resume, trained, tmp_path, capsys):
    assert main(resume(LOWER_RATE, "train_cfg.max_epochs=4", "load_from=absent.pth")) == 0
    # A cosine over four epochs is at cos²(3π/8) of its height after three.
    assert rate_of(tmp_path / "rest/epoch_3.pth") == pytest.approx(0.001 * 0.146447, rel=1e-4)
    printed = capsys.readouterr().out
    assert (
        "optim_wrapper.optimizer.lr=0.001 (it was 0.005)" in printed and "absent.pth is not read" in printed
    )
    record = read_checkpoint(tmp_path / "rest/epoch_4.pth").record
    assert {"after_epoch": 2, "key": "train_cfg.max_epochs", "from": 3, "to": 4} in record["changes"]
    assert record["config"]["load_from"] is None
    assert "changes" not in read_checkpoint(trained / "epoch_3.pth").record


def test_a_checkpoint_from_elsewhere_keeps_its_moments_and_takes_the_config_s_rates(
    resume, trained, tmp_path
):
    foreign = torch.load(trained / "epoch_2.pth", weights_only=True)
    del foreign["meta"]["mpu_action"]
    foreign["optimizer"]["param_groups"][0]["lr"] = 1.0
    torch.save(foreign, tmp_path / "foreign.pth")
    assert main(resume("open_set.keep=0.9", start=tmp_path / "foreign.pth")) == 0
    resumed, whole = (read_checkpoint(folder / "epoch_3.pth") for folder in (tmp_path / "rest", trained))
    assert resumed.digest() == whole.digest()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("optim_wrapper.optimizer.type=Adam", "optimizer.type='Adam' (it was 'AdamW')"),
        ("model.cls_head.init_std=0.5", "init_std=0.5"),
        ("default_hooks.checkpoint.save_best=acc/mean1", "save_best='acc/mean1'"),
        ("optim_wrapper.paramwise_cfg.bias_lr_mult=2", "other optimiser groups"),
    ],
)
def test_a_change_that_could_not_take_effect_is_refused(resume, refused, tmp_path, option, message):
    assert message in refused(resume(option))
    assert not list(tmp_path.glob("rest/*.pth"))
