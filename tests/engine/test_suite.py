import numpy as np

from mpu_action.cli.main import main
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores


def test_a_suite_compares_its_runs_and_goes_on_where_it_stopped(
    command, own_clips, tmp_path, capsys, refused
):
    clips = own_clips
    tiny = command("train", tmp_path)[1]
    softmax = tmp_path / "tiny_softmax.py"
    softmax.write_text(
        f"_base_ = [{tiny!r}]\n"
        "model = dict(cls_head=dict(type='SoftmaxTSMHead', scorer='softmax'))\n"
        "open_set = dict(rows={'SoftMax': 'softmax', 'MC Dropout': 'bald'})\n"
    )
    out = tmp_path / "suite"
    arguments = ["suite", str(softmax), tiny, "--data", str(clips), "--work-dir", str(out), "--seeds", "0"]
    assert main(arguments) == 0
    table = capsys.readouterr().out
    assert all(row in table for row in ("SoftMax", "MC Dropout", "UCE + MPU", "UCE + VoE"))

    finished, stopped = out / "tiny_softmax/seed-0/scores.npz", out / "tiny_tsm/seed-0"
    written_at, scores = finished.stat().st_mtime_ns, (stopped / "metrics.json").read_text()
    for name in ("scores.npz", "epoch_3.pth"):
        (stopped / name).unlink()
    assert main(arguments) == 0
    printed = capsys.readouterr().out
    assert "1 of 2 runs are already done" in printed and "after epoch 2 of 3" in printed
    assert finished.stat().st_mtime_ns == written_at
    assert (stopped / "metrics.json").read_text() == scores

    assert "other settings" in refused([*arguments, "--cfg-options", "train_cfg.max_epochs=4"])
    assert "other settings" in refused([*arguments, "--amp"])
    (clips / "train.txt").write_text((clips / "train.txt").read_text().partition("\n")[2])
    assert "other settings or data" in refused(arguments)


def test_a_suite_checks_every_config_before_it_trains(command, clips, tmp_path, refused):
    tiny = command("train", tmp_path)[1]
    assert "no such config" in refused(
        ["suite", tiny, "absent_*", "--data", str(clips), "--work-dir", str(tmp_path)]
    )
    assert not list(tmp_path.iterdir())


def test_a_suite_runs_every_class_split_and_averages_over_them(command, clips, tmp_path, capsys, refused):
    data, out = str(tmp_path / "data"), tmp_path / "suite"
    draw = ["--draw-unknown", "4", "--seeds", "0", "1", "--hold-out", "0.2"]
    assert main(["prepare", str(clips / "videos"), *draw, "--out", data]) == 0
    tiny = command("train", tmp_path)[1]
    options = ["--cfg-options", "train_cfg.max_epochs=1"]
    assert main(["suite", tiny, "--data", data, "--work-dir", str(out), *options]) == 0
    assert "Run 2 of 2: tiny_tsm, split 1, seed 0" in capsys.readouterr().out
    runs = [load_scores(out / f"tiny_tsm/split-{seed}/seed-0") for seed in (0, 1)]
    assert [run.run["class_split"] for run in runs] == [0, 1]
    assert runs[0].class_names != runs[1].class_names
    aurocs = [evaluate(run).main.figures_against()["auroc"] for run in runs]
    row = f"{np.mean(aurocs):.2f} ± {np.std(aurocs, ddof=1):.2f}"
    assert row in (out / "comparison/comparison.md").read_text("utf-8")
    assert "holds class splits" in refused(command("train", tmp_path, data=data))
