import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mpu_action.cli.main import main
from mpu_action.engine.checkpoints import read_checkpoint
from mpu_action.evaluation.score_file import load_scores
from mpu_action.scoring import mpu

TENSORBOARD = ("visualizer.type=Visualizer", "visualizer.vis_backends.type=TensorboardVisBackend")


def test_open_set_figures_reach_tensorboard_and_choose_the_best_epoch(command, trained, tmp_path, capsys):
    options = ["val_cfg.unknown=unknown", "default_hooks.checkpoint.save_best=open_set/auroc", *TENSORBOARD]
    assert main(command("train", tmp_path, "--cfg-options", *options)) == 0
    printed = capsys.readouterr().out
    assert "reads 4 held-out known samples, and 6 of the unknown set 'unknown'" in printed
    assert "flatters the test's figures on unknown. The data has no other set." in printed
    (events,) = tmp_path.rglob("events.out.*")
    logged = {
        each.step: each.value for each in EventAccumulator(str(events)).Reload().Scalars("open_set/auroc")
    }
    assert list(logged) == [1, 2, 3]
    best = read_checkpoint(tmp_path / "best.pth").meta["epoch"]
    assert best == max(logged, key=logged.get)

    assert main(command("test", tmp_path, "--cfg-options", *options)) == 0
    scores = load_scores(tmp_path)
    logits = [scores.with_role(role)[0].outputs["logits"] for role in ("calibration", "unknown")]
    uncertainty = mpu(scores.evidence.log_alpha(np.concatenate(logits)))
    assert logged[best] == pytest.approx(roc_auc_score([0] * 4 + [1] * 6, uncertainty))
    watched, plain = (read_checkpoint(folder / "epoch_3.pth") for folder in (tmp_path, trained))
    assert watched.digest() == plain.digest()


def test_a_scorer_that_learns_is_fitted_and_known_test_clips_are_not_read(
    command, own_clips, tmp_path, capsys
):
    for line in (own_clips / "known.txt").read_text().splitlines():
        (own_clips / "videos" / line.split()[0]).write_bytes(b"")
    options = ["val_cfg.unknown=unknown", "model.cls_head.scorer=knn", "train_cfg.max_epochs=1"]
    assert main(command("train", tmp_path / "run", "--cfg-options", *options, data=own_clips)) == 0
    assert "open_set/open_maf1 0." in capsys.readouterr().out


def test_the_sets_that_it_needs_are_named(command, refused, own_clips, tmp_path):
    def message(name):
        return refused(command("train", tmp_path, "--cfg-options", f"val_cfg.unknown={name}", data=own_clips))

    assert "unknown sets are: unknown" in message("mit")
    shutil.move(own_clips / "calibration.txt", tmp_path)
    assert "--hold-out" in message("unknown")
