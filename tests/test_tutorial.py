"""The code blocks of the tutorial and of the page on plug-ins, run as they stand."""

import ast
import csv
import json
import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from latex import require_pdflatex
from plugin_use import code_blocks, plugins_forgotten

from mpu_action.cli.main import main

pytestmark = pytest.mark.full


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line as if in a process of its own, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def printed(line, status=0):
        program, *words = shlex.split(line)
        words = [
            each
            for word in words
            for each in (sorted(map(str, Path().glob(word))) if "*" in word else [word])
        ]
        with plugins_forgotten(tmp_path):
            if program == "mpu-action":
                assert main(words) == status, capsys.readouterr().err
            elif program == "python":
                sys.path.insert(0, str(tmp_path))
                runpy.run_path(*words)
            else:
                subprocess.run([program, *words], check=True, stdout=subprocess.DEVNULL)
        return capsys.readouterr()[bool(status)]

    return printed


@pytest.mark.parametrize("page", ["tutorial.md", "plugins.md"])
def test_only_public_names_are_imported(page):
    nodes = [
        node for kind, code in code_blocks(page) if kind == "python" for node in ast.walk(ast.parse(code))
    ]
    ours = [
        node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("mpu_action")
    ]
    assert ours and all(
        alias.name in import_module(node.module).__all__ for node in ours for alias in node.names
    )


def test_the_tutorial_goes_from_class_folders_to_a_compiled_table(run):
    require_pdflatex()
    printed = {}
    for language, code in code_blocks("tutorial.md"):
        if language != "sh":
            Path(re.match(r"[#%] (\S+)\n", code)[1]).write_text(code, "utf-8")
            continue
        for line in code.replace("\\\n", "").splitlines():
            printed[line.split()[1]] = run(line)

    rows = list(csv.DictReader(Path("paper/comparison.csv").read_text("utf-8").splitlines()))
    assert [row["method"] for row in rows] == [
        "UCE + VoE",
        "UCE + MPU",
        "Shrunk + MPU",
        "Shrunk + nearest mean",
    ]
    table = Path("paper/table.tex").read_text("utf-8")
    for row in rows:
        assert row["splits"] == "2" and float(row["accuracy"]) > 60  # chance is 25
        assert rf"{float(row['auroc']):.2f} $\pm$ {float(row['auroc_split_std']):.2f}" in table
    assert r"\newlabel{tab:main}" in Path("paper.aux").read_text("utf-8") and Path("paper.pdf").is_file()
    assert "loss_shrink" in "".join(log.read_text("utf-8") for log in Path("runs/ours").rglob("*.log"))
    assert "The plug-in for nearest_mean is not imported" in printed["compare"]
    assert f"UCE + MPU: AUROC {float(rows[1]['auroc']):.1f}" in printed["more_scorers.py"]
    assert "person0_take0.avi" in printed["predict"]
    assert "--import" in run("mpu-action predict model videos/left", status=1)


def test_the_examples_of_plugins_fit_and_predict(run):
    for name, (_, code) in zip(("scorer", "loss", "backbone"), code_blocks("plugins.md"), strict=True):
        Path(f"{name}.py").write_text(code, "utf-8")
    videos = code_blocks("tutorial.md")[0][1].replace("range(20)", "range(4)")
    Path("make_videos.py").write_text(videos, "utf-8")
    run("python make_videos.py")
    with plugins_forgotten(Path.cwd()):
        sys.path.append(str(Path.cwd()))
        torch.save(import_module("backbone").MeanOverFrames().state_dict(), "my_resnet.pt")
        loss = import_module("loss").PowerUCELoss(import_module("mpu_action.evidential").Evidence(), power=3)
        assert loss(torch.zeros(1, 2), torch.tensor([0]))["loss_power_uce"] == pytest.approx(
            (1 / 2 + 1 / 3) ** 3
        )

    plugins = "--import scorer.py --import backbone"
    run(f"mpu-action fit videos --backbone my_resnet --scorer top_gap --out model {plugins}")
    Path("my_resnet.pt").unlink()
    answer = json.loads(run(f"mpu-action predict model videos/up/person0_take0.avi --json {plugins}"))
    figures = json.loads(run("mpu-action evaluate model --json"))
    assert (figures["scorer"], figures["threshold"]) == ("top_gap", answer["threshold"])
    assert figures["methods"] == json.loads(run(f"mpu-action evaluate model --json {plugins}"))["methods"]
    for given, lacking in (("scorer", "my_resnet"), ("backbone", "top_gap")):
        error = run(f"mpu-action predict model videos/up --import {given}", status=1)
        assert lacking in error and "--import" in error
