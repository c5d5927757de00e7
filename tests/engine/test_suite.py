from mpu_action.cli.main import main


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
