import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from process_pair import run_script

from mpu_action.cli.main import main
from mpu_action.files import locked

# Dies with half of the second checkpoint written.
KILLED_WHILE_SAVING = """
import os, signal
from mpu_action.cli.main import main
from mmengine.fileio import LocalBackend

put = LocalBackend.put
def put_half_and_die(self, contents, path):
    if "epoch_2" not in str(path):
        return put(self, contents, path)
    put(self, contents[: len(contents) // 2], path)
    os.kill(os.getpid(), signal.SIGKILL)
LocalBackend.put = put_half_and_die
main(arguments)
"""


def same_weights(one, other):
    first, second = (torch.load(path, weights_only=True)["state_dict"] for path in (one, other))
    return all(torch.equal(first[key], second[key]) for key in first)


def test_the_seed_decides_the_weights(command, trained, tmp_path):
    for seed in (0, 1):
        assert main(command("train", tmp_path / str(seed), "--seed", seed)) == 0
    assert same_weights(trained / "epoch_3.pth", tmp_path / "0/epoch_3.pth")
    assert not same_weights(trained / "epoch_3.pth", tmp_path / "1/epoch_3.pth")


def test_a_run_killed_while_saving_ends_like_an_unbroken_one(command, trained, tmp_path, capsys):
    arguments = command(
        "train", tmp_path, "--resume", "--cfg-options", "default_hooks.checkpoint.max_keep_ckpts=1"
    )
    assert run_script(KILLED_WHILE_SAVING, arguments=arguments) == -signal.SIGKILL
    assert main(arguments) == 0
    assert "after epoch 1 of 3" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.glob("*.pth")) == ["best.pth", "epoch_3.pth"]
    for name in ("epoch_3.pth", "best.pth"):
        assert same_weights(trained / name, tmp_path / name)


def test_a_run_killed_before_its_first_checkpoint_starts_again(command, trained, tmp_path):
    shutil.copy(trained / "best.pth", tmp_path)
    (tmp_path / ".epoch_1.99.partial.pth").write_bytes(b"half")
    assert main(command("train", tmp_path, "--resume")) == 0
    assert same_weights(trained / "epoch_3.pth", tmp_path / "epoch_3.pth")


def test_resuming_with_persistent_workers_and_the_checkpoint_s_seed(command, tmp_path):
    options = ["--cfg-options", "train_dataloader.num_workers=2", "train_dataloader.persistent_workers=True"]
    assert main(command("train", tmp_path / "whole", "--seed", 7, *options)) == 0
    assert (
        main(command("train", tmp_path / "rest", "--resume", tmp_path / "whole/epoch_1.pth", *options)) == 0
    )
    assert same_weights(tmp_path / "whole/epoch_3.pth", tmp_path / "rest/epoch_3.pth")


def test_a_bare_resume_with_nothing_to_resume_still_fine_tunes(command, trained, tmp_path, capsys):
    assert main(command("train", tmp_path, "--resume", "--load-from", trained / "best.pth")) == 0
    printed = capsys.readouterr().out
    assert "Loaded the backbone" in printed
    assert "Training on the CPU" in printed and "in float32" in printed


def test_resuming_runs_no_code_from_the_checkpoint(command, trained, tmp_path):
    checkpoint = torch.load(trained / "epoch_2.pth", weights_only=True)
    checkpoint["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    torch.save(checkpoint, tmp_path / "epoch_2.pth")
    assert main(command("train", tmp_path, "--resume")) == 0
    assert not (tmp_path / "ran").exists()


def test_torch_alone_can_load_a_checkpoint(trained):
    ours = list(torch.serialization.get_safe_globals())
    torch.serialization.clear_safe_globals()
    try:
        assert "state_dict" in torch.load(trained / "epoch_3.pth", weights_only=True)
    finally:
        torch.serialization.add_safe_globals(ours)


def test_earlier_work_is_not_overwritten(command, trained, refused):
    assert "pass --resume" in refused(command("train", trained))
    assert "would overwrite" in refused(command("train", trained, "--resume", trained / "epoch_1.pth"))
    assert "seed 0, not 5" in refused(command("train", trained, "--resume", "--seed", 5))
    other_loss = ["--cfg-options", "model.cls_head.loss_cls.type=DEARLoss"]
    assert "with the loss UCELoss" in refused(command("train", trained, "--resume", *other_loss))
    assert "no training state" in refused(command("train", trained, "--resume", trained / "best.pth"))


def test_the_learning_rate_is_scaled_to_the_batch_once(command, tmp_path):
    scaling = ["auto_scale_lr.enable=True", "auto_scale_lr.base_batch_size=2", "train_cfg.max_epochs=1"]
    assert main(command("train", tmp_path, "--cfg-options", *scaling)) == 0
    (group,) = torch.load(tmp_path / "epoch_1.pth", weights_only=True)["optimizer"]["param_groups"]
    assert group["initial_lr"] == 2 * 5e-3


def test_a_running_training_keeps_out_another_but_not_the_results_of_a_test(
    command, refused, tmp_path, monkeypatch
):
    def meanwhile(runner):
        monkeypatch.undo()
        with locked(tmp_path, wait=False):
            (tmp_path / "refusal").write_text(refused(command("train", tmp_path, "--resume")))
        raise KeyboardInterrupt

    monkeypatch.setattr("mmengine.runner.Runner.train", meanwhile)
    assert main(command("train", tmp_path)) == 130
    assert "another run is training here" in (tmp_path / "refusal").read_text()


def test_a_backbone_that_is_not_imported_is_named_with_the_flag(command, refused, tmp_path):
    message = refused(command("train", tmp_path, "--cfg-options", "model.backbone.type=MyTSM"))
    assert "MyTSM" in message and "--import" in message


def test_a_backbone_s_weights_that_cannot_be_fetched_are_named(command, refused, tmp_path):
    option = f"model.backbone.pretrained={tmp_path / 'absent.pth'}"
    assert "--load-from" in refused(command("train", tmp_path, "--cfg-options", option))


def test_mixed_precision_trains_other_finite_weights(command, trained, tmp_path, capsys):
    assert main(command("train", tmp_path, "--amp")) == 0
    assert "in mixed precision (bfloat16), with batches of 4." in capsys.readouterr().out
    weights = torch.load(tmp_path / "epoch_3.pth", weights_only=True)["state_dict"]
    assert all(value.isfinite().all() for value in weights.values())
    assert not same_weights(trained / "epoch_3.pth", tmp_path / "epoch_3.pth")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model.cls_head.num_classes=9", "the head has 9 classes"),
        ("model.cls_head.num_segments=8", "the backbone has 4 segments"),
        ("train_dataloader.dataset.pipeline.1.clip_len=6", "train_dataloader"),
        ("model.test_cfg.max_testing_views=4", "max_testing_views"),
        ("model.backbone.type=ResNetTSN", "ResNetTSN"),
        ("model.cls_head.droput=0.1", "droput"),
        ("optim_wrapper.optimizer.type=Adamm", "Adamm"),
        ("open_set.keep=95", "between 0 and 1"),
        ("default_hooks.checkpoint.out_dir=x", "not out_dir"),
        ("randomness.seed=-1", "the seed is -1"),
        ("open_set.rows=mpu", "must be a dict"),
        ("model.cls_head.scorer=bald", "the bald scorer needs pass_probabilities"),
        ("model.cls_head.in_channels=32", "in_channels"),
        ("param_scheduler.0.type=Cosine", "Cosine"),
        ("train_cfg.max_epochs=0", "1 or more"),
        ("val_dataloader.dataset.pipeline.2.type=Decode", "Decode"),
        ("test_dataloader.dataset.pipeline.2.short_side=0", "DecodeFrames"),
        ("train_dataloader.dataset.pipeline.3.size=99", "RandomCrop"),
        ("max_epochs", "KEY=VALUE"),
    ],
)
def test_wrong_settings_are_named_before_training(command, refused, tmp_path, option, message):
    assert message in refused(command("train", tmp_path, "--cfg-options", option))
    assert not list(tmp_path.glob("*.pth"))


@pytest.mark.parametrize("batch_size", [4, 1])
def test_a_diverging_run_stops(command, refused, tmp_path, batch_size):
    options = ["optim_wrapper.optimizer.lr=1e30", f"train_dataloader.batch_size={batch_size}"]
    assert "lower the learning rate" in refused(command("train", tmp_path, "--cfg-options", *options))
    assert not list(tmp_path.glob("*.pth"))


def test_a_bad_label_is_refused_with_its_line(command, refused, own_clips, tmp_path):
    with (own_clips / "train.txt").open("a") as listing:
        listing.write("left/train_000.avi 4\n")
    message = refused(command("train", tmp_path / "run", data=own_clips))
    assert "train.txt" in message and "13" in message


@pytest.mark.parametrize("workers", [0, 1])
def test_an_unreadable_video_stops_training(command, refused, own_clips, tmp_path, workers):
    (own_clips / "videos/up/train_001.avi").write_bytes(b"")
    option = f"train_dataloader.num_workers={workers}"
    message = refused(command("train", tmp_path / "run", "--cfg-options", option, data=own_clips))
    assert "up/train_001.avi" in message and "line 8" in message


def test_the_head_drops_into_a_stock_config_and_runner(command, clips, tmp_path, monkeypatch):
    pytest.importorskip("decord")
    from mmengine import Config
    from mmengine.runner import Runner

    stock = Path(__file__).with_name("stock_tsm.py")
    monkeypatch.chdir(clips)
    config = Config.fromfile(stock)
    config.update(work_dir=str(tmp_path / "theirs"), log_level="ERROR")
    runner = Runner.from_cfg(config)
    runner.train()
    runner.load_checkpoint(str(tmp_path / "theirs/epoch_1.pth"))
    assert "acc/top1" in runner.test()

    assert main(command("train", tmp_path / "ours", config=stock, data=None)) == 0
    assert main(command("test", tmp_path / "ours", tmp_path / "theirs/epoch_1.pth", config=stock)) == 0
    assert (tmp_path / "ours/scores.npz").is_file()


def test_without_decord_its_steps_are_replaced_or_refused(command, refused, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "decord", None)
    stock = Path(__file__).with_name("stock_tsm.py")
    assert "PyAVInit" in refused(command("train", tmp_path, config=stock, data=None))
    options = ["train_dataloader.dataset.pipeline.0.type=DecordInit", "train_cfg.max_epochs=1"]
    assert main(command("train", tmp_path, "--cfg-options", *options)) == 0
