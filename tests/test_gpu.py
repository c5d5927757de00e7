"""A GPU gives the CPU's results, to the rounding of its arithmetic."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mpu_action.engine.checkpoints import read_checkpoint
from mpu_action.evaluation.score_file import load_scores
from mpu_action.labels.synthetic import write_synthetic_dataset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")

TINY = Path(__file__).parent / "engine/tiny_tsm.py"
# Dropout draws differently on each device, and Adam would magnify the rounding of the smallest gradients.
COMPARABLE = (
    *("--cfg-options", "model.cls_head.dropout_ratio=0", "train_cfg.max_epochs=1"),
    *("optim_wrapper.optimizer.type=SGD", "optim_wrapper.optimizer.fused=False"),
)
FIT_AND_PREDICT = """
import json, sys
import torch
from mpu_action import Recognizer

clips, new_clips, *backbone = sys.argv[1:]
model = Recognizer.fit(clips, backbone=next(iter(backbone), None), scorer="mpu", quiet=True)
answers = [(each.closest, each.uncertainty) for each in model.predict(new_clips)]
print(json.dumps([answers, torch.cuda.is_initialized()]))
"""
PREDICT = """
import json, sys
from mpu_action import Recognizer

folder, runtime, clips = sys.argv[1:]
print(json.dumps([each.uncertainty for each in Recognizer.load(folder, runtime=runtime).predict(clips)]))
"""


def python_on(device, folder, *arguments):
    """In a process of its own, since torch cannot be made to forget a GPU."""
    variables = {"NVIDIA_TF32_OVERRIDE": "0", **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    write_synthetic_dataset(folder, train=6, calibration=1, test=2)
    return folder


@pytest.fixture(scope="module")
def run(clips, tmp_path_factory):
    def step(device, name, *more):
        folder = tmp_path_factory.mktemp(f"{name}-{device}")
        python_on(
            device, folder, "-m", "mpu_action", name, TINY, *more, "--data", clips, "--work-dir", folder
        )
        return folder

    return step


@pytest.fixture(scope="module")
def trained_on_cpu(run):
    return run("cpu", "train", *COMPARABLE) / "epoch_1.pth"


@pytest.mark.parametrize(("flags", "tolerance"), [(["--no-amp"], 1e-3), ([], 5e-2)])
def test_training(run, trained_on_cpu, flags, tolerance):
    expected = read_checkpoint(trained_on_cpu).contents
    found = read_checkpoint(run("gpu", "train", *flags, *COMPARABLE) / "epoch_1.pth").contents
    torch.testing.assert_close(found["state_dict"], expected["state_dict"], rtol=tolerance, atol=tolerance)
    assert ("loss_scaler" in found["optimizer"]) == (not flags)


@pytest.mark.parametrize(("flags", "tolerance"), [(["--no-amp"], 1e-4), ([], 2e-2)])
def test_testing(run, trained_on_cpu, flags, tolerance):
    on_cpu, on_gpu = run("cpu", "test", trained_on_cpu), run("gpu", "test", trained_on_cpu, *flags)
    expected, found = (load_scores(each / "scores.npz").known.outputs for each in (on_cpu, on_gpu))
    for name in ("features", "logits"):
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("backbone", ["checkpoint", "default"])
def test_fitting_and_predicting(clips, trained_on_cpu, tmp_path, monkeypatch, request, backbone):
    if backbone == "default":
        request.getfixturevalue("shared_data")  # where that is at hand, so is the model hub
    for label in ("left", "right"):
        shutil.copytree(clips / "videos" / label, tmp_path / "sorted" / label)
    arguments = ["sorted", clips / "videos/left", *([trained_on_cpu] if backbone == "checkpoint" else [])]
    monkeypatch.setenv("HF_HOME", pytest.importorskip("huggingface_hub.constants").HF_HOME)
    results = []
    for device in ("cpu", "gpu"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / device))  # or the GPU would reuse the features
        results.append(json.loads(python_on(device, tmp_path, "-c", FIT_AND_PREDICT, *arguments)))
    (expected, _), (found, used_gpu) = results
    assert [closest for closest, _ in found] == [closest for closest, _ in expected]
    assert [value for _, value in found] == pytest.approx([value for _, value in expected], rel=0.05, abs=0.1)
    assert used_gpu


def test_exporting(clips, run, trained_on_cpu, tmp_path):
    run("gpu", "test", trained_on_cpu, "--save-model", tmp_path / "model")
    python_on("gpu", tmp_path, "-m", "mpu_action", "export", "model")
    expected, found = (
        json.loads(python_on("gpu", tmp_path, "-c", PREDICT, "model", runtime, clips / "videos/left"))
        for runtime in ("torch", "onnxruntime")
    )
    assert found == pytest.approx(expected, rel=0.05, abs=0.1)
