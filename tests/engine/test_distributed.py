import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from process_pair import run_pair

from mpu_action.cli.main import main
from mpu_action.engine.processes import _number_of_this_start
from mpu_action.errors import InputError
from mpu_action.evaluation.score_file import load_scores
from mpu_action.labels.synthetic import write_synthetic_dataset

# The stem is frozen, as in the mini configs: it gives no gradients to wait for.
FROZEN = ("--cfg-options", "model.backbone.frozen_stages=0")
TORCH = ("--launcher", "pytorch")

# On its first start, the second worker is killed in the middle of the second epoch.
KILLED_ONCE = """
import os, signal, sys
from mpu_action.cli.main import main
from mpu_action.engine.hooks import ProgressHook

def die(self, runner, batch_idx, **_):
    if (runner.rank, runner.epoch, batch_idx, os.environ["TORCHELASTIC_RESTART_COUNT"]) == (1, 1, 1, "0"):
        os.kill(os.getpid(), signal.SIGKILL)
ProgressHook.before_train_iter = die
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def odd_clips(tmp_path_factory):
    """No list's length divides by two."""
    folder = tmp_path_factory.mktemp("odd")
    write_synthetic_dataset(folder, train=3, calibration=1, test=1)
    for name in ("train.txt", "calibration.txt", "known.txt"):
        (folder / name).write_text("".join((folder / name).read_text().splitlines(keepends=True)[:-1]))
    return folder


@pytest.fixture(scope="module")
def unbroken(command, odd_clips, tmp_path_factory):
    """The work folder and the outcomes of two processes that trained, tested and saved a model."""
    folder = tmp_path_factory.mktemp("unbroken")
    commands = [
        command("train", folder / "run", *TORCH, *FROZEN, "val_cfg.unknown=unknown", data=odd_clips),
        command("test", folder / "run", *TORCH, "--save-model", folder / "run/model", data=odd_clips),
    ]
    outcomes = run_pair(folder, lambda rank: commands)
    assert [each.status for each in outcomes] == [0, 0], outcomes
    return folder / "run", outcomes


def assert_same_scores(one, other):
    one, other = (load_scores(folder / "scores.npz") for folder in (one, other))
    assert (one.run, one.methods, one.class_names) == (other.run, other.methods, other.class_names)
    for first, second in zip(one.sets, other.sets, strict=True):
        assert first.skipped == second.skipped and first.outputs.keys() == second.outputs.keys()
        for name in ("ids", "groups", "labels"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
        for name, values in first.outputs.items():
            np.testing.assert_allclose(second.outputs[name], values, atol=1e-5)


def test_two_processes_name_their_whole_batch_and_validate_open_set(unbroken):
    first, second = (each.printed for each in unbroken[1])
    assert "with batches of 8, shared among 2 processes" in first
    assert first.count("open_set/auroc") == 3 and "open_set/auroc" not in second


def test_two_processes_score_odd_lists_as_one_does(command, unbroken, odd_clips, tmp_path):
    two, _ = unbroken
    assert [len(each.ids) for each in load_scores(two / "scores.npz").sets] == [11, 3, 3, 3]
    assert main(command("test", tmp_path, two / "best.pth", "--no-amp", data=odd_clips)) == 0
    assert_same_scores(tmp_path, two)


def test_only_the_first_process_writes_and_prints(unbroken):
    work_dir, (first, second) = unbroken
    for name in ("epoch_3", "best", "scores", "model/"):
        assert any(name in path for path in first.written)
    assert not [path for path in second.written if path.startswith(str(work_dir))]
    assert "Saved the model" in first.printed and second.printed == ""
    assert json.loads((work_dir / "model/model.json").read_text())["class_names"]


@pytest.mark.full
def test_torchrun_restarts_a_killed_worker_and_ends_as_if_unbroken(command, unbroken, odd_clips, tmp_path):
    (tmp_path / "job.py").write_text(KILLED_ONCE)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    arguments = command("train", tmp_path, "--resume", *TORCH, *FROZEN, data=odd_clips)
    done = subprocess.run(
        [*torchrun, "--local-addr=127.0.0.1", "--max-restarts=1", "job.py", *arguments],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert "after epoch 1 of 3" in done.stdout and "Warning" not in done.stdout
    for name in ("epoch_3.pth", "best.pth"):
        expected, found = (torch.load(each / name)["state_dict"] for each in (unbroken[0], tmp_path))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_restarted_workers_meet_even_if_one_died_before_it_joined():
    store = torch.distributed.HashStore()

    def start(*ranks, patience_s):
        store.set_timeout(timedelta(seconds=patience_s))
        with ThreadPoolExecutor(len(ranks)) as threads:
            return set(threads.map(lambda rank: _number_of_this_start(store, rank, 3), ranks))

    numbers = [start(0, 1, 2, patience_s=60)]
    for survivors in ((0, 2), (1,)):
        with pytest.raises((InputError, RuntimeError)):
            start(*survivors, patience_s=0.2)
        numbers.append(start(2, 1, 0, patience_s=60))
    assert numbers == [{1}, {3}, {4}]


def test_resuming_with_fewer_processes_warns(command, unbroken, odd_clips, tmp_path, capsys):
    start = unbroken[0] / "epoch_2.pth"
    assert main(command("train", tmp_path, "--resume", start, *FROZEN, data=odd_clips)) == 0
    assert "an epoch had 2 steps and now has 3" in capsys.readouterr().out


def test_slurm_s_variables_and_scontrol_lead_to_the_same_scores(command, unbroken, odd_clips, tmp_path):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@" > asked\necho 127.0.0.1\necho 127.0.0.2\n')
    scontrol.chmod(0o755)
    job = {"SLURM_NTASKS": 2, "SLURM_NODELIST": "node[1-2]", "SLURM_LOCALID": 0}
    job["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    arguments = command("test", "out", unbroken[0] / "best.pth", "--launcher", "slurm", data=odd_clips)
    outcomes = run_pair(tmp_path, lambda rank: [arguments], lambda rank: job | {"SLURM_PROCID": rank})
    assert [each.status for each in outcomes] == [0, 0], outcomes
    assert (tmp_path / "machine-1/asked").read_text() == "show hostname node[1-2]\n"
    assert_same_scores(tmp_path / "machine-0/out", unbroken[0])
    assert not any(path.is_file() for path in (tmp_path / "machine-1/out").rglob("*"))


def test_a_fault_on_one_process_stops_both_plainly(command, trained, own_clips, tmp_path):
    (own_clips / "videos/right/known_001.avi").write_bytes(b"")  # falls to the second process
    arguments = command("test", tmp_path / "two", trained / "best.pth", data=own_clips)
    first, second = run_pair(tmp_path, lambda rank: [[*arguments, *TORCH]])
    assert (first.status, second.status) == (1, 1) and "Traceback" not in first.printed + second.printed
    assert "right/known_001.avi" in second.printed and "another process" in first.printed
    assert not (tmp_path / "two/scores.npz").exists()

    outcomes = run_pair(tmp_path, lambda rank: [[*arguments, *TORCH, "--skip-unreadable"]])
    assert [each.status for each in outcomes] == [0, 0], outcomes
    assert list(load_scores(tmp_path / "two/scores.npz").known.skipped) == ["right/known_001.avi"]


@pytest.mark.parametrize("case", ["checkpoint to resume", "training set", "checkpoint", "lists"])
def test_processes_that_see_different_files_refuse_to_run(command, trained, clips, odd_clips, tmp_path, case):
    (tmp_path / "machine-0/run").mkdir(parents=True)
    shutil.copy(trained / "epoch_1.pth", tmp_path / "machine-0/run")

    def commands(rank):
        data = (clips, odd_clips)[rank] if case in ("training set", "lists") else clips
        if case in ("checkpoint to resume", "training set"):
            return [command("train", "run", "--resume", *TORCH, data=data)]
        epoch = 1 + rank if case == "checkpoint" else 1
        return [command("test", "run", Path(trained, f"epoch_{epoch}.pth"), *TORCH, data=data)]

    for outcome in run_pair(tmp_path, commands):
        assert outcome.status == 1 and f"do not see the same {case}:" in outcome.printed


@pytest.mark.parametrize(
    ("launcher", "starter"), [("pytorch", "torchrun"), ("slurm", "srun"), ("mpi", "mpirun")]
)
def test_a_launcher_without_its_processes_is_explained(command, refused, tmp_path, launcher, starter):
    assert starter in refused(command("train", tmp_path, "--launcher", launcher))


def test_slurm_without_scontrol_is_explained(command, refused, tmp_path, monkeypatch):
    for name in ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_NODELIST", "SLURM_LOCALID"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "set MASTER_ADDR" in refused(command("train", tmp_path, "--launcher", "slurm"))


def test_torchrun_s_processes_do_not_each_do_the_whole_run(command, refused, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "pass --launcher pytorch" in refused(command("train", tmp_path))
    assert "one process" in refused(command("suite", tmp_path))
