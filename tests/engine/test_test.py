import json
import shlex
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from mpu_action.cli.main import main
from mpu_action.engine.checkpoints import read_checkpoint
from mpu_action.engine.config import load_config
from mpu_action.engine.test import score_checkpoint
from mpu_action.evaluation.score_file import load_scores
from mpu_action.labels.synthetic import write_synthetic_dataset
from mpu_action.video.reader import VideoReader


def sets_of(scores):
    return {each.role: each for each in scores.sets}


@pytest.fixture(scope="module")
def score(command, trained, clips):
    """Scores without writing results."""

    def run(data=clips, **options):
        tiny = command("test", trained)[1]
        return sets_of(
            score_checkpoint(load_config(tiny, {"work_dir": trained, "data.root": str(data), **options}))
        )

    return run


def test_one_call_scores_every_set_and_finds_the_threshold(command, trained, tmp_path, capsys):
    assert main(command("test", tmp_path, trained / "epoch_3.pth", "--threshold-from", "train")) == 0
    printed = capsys.readouterr().out
    assert all(f"UCE + {measure}" in printed for measure in ("VoE", "MI", "DE", "MPU"))

    scores = load_scores(tmp_path / "scores.npz")
    sets = sets_of(scores)
    assert {role: len(each.ids) for role, each in sets.items()} == dict(
        train=12, calibration=4, known=8, unknown=6
    )
    assert [scores.class_names[label] for label in sets["known"].labels] == [
        path.split("/")[0] for path in sets["known"].ids
    ]
    outputs = sets["train"].outputs
    recomputed = outputs["features"] @ scores.last_layer["weight"].T + scores.last_layer["bias"]
    np.testing.assert_allclose(recomputed, outputs["logits"], atol=1e-5)

    assert main(["evaluate", str(tmp_path / "scores.npz"), "--json"]) == 0
    alpha = np.exp(outputs["logits"].astype(float).clip(-10, 10)) + 1
    uncertainty = -np.log1p(4 * alpha.max(1) - alpha.sum(1))
    assert json.loads(capsys.readouterr().out)["threshold"] == pytest.approx(
        np.sort(uncertainty)[int(0.95 * 12)]
    )


def test_scores_do_not_depend_on_batches_or_workers(score):
    usual, other = score(), score(**{"test_dataloader.batch_size": 3, "test_dataloader.num_workers": 2})
    for role, each in usual.items():
        np.testing.assert_allclose(other[role].outputs["logits"], each.outputs["logits"], atol=1e-5)


def test_earlier_results_are_set_aside(command, trained, tmp_path):
    (tmp_path / "scores.npz").write_text("mine")
    assert main(command("test", tmp_path, trained / "best.pth")) == 0
    assert (tmp_path / "previous-1/scores.npz").read_text() == "mine"


def test_a_report_that_fails_costs_neither_the_new_scores_and_model_nor_the_old_results(
    command, trained, tmp_path, monkeypatch, capsys
):
    def fill_the_disk(*_):
        raise OSError("No space left on device")

    for name in ("scores.npz", "metrics.json", "report.html"):
        (tmp_path / name).write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr("mpu_action.report.run_page.write_run_page", fill_the_disk)
        assert main(command("test", tmp_path, trained / "best.pth", "--save-model", tmp_path / "model")) == 1
    assert [each.read_text() for each in (tmp_path / "previous-1").iterdir()] == ["old"] * 3
    assert (tmp_path / "model/model.json").exists() and not (tmp_path / "metrics.json").exists()
    remedy = capsys.readouterr().err.partition("`mpu-action ")[2].partition("`")[0]
    assert main(shlex.split(remedy)) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["sets"]["known"]["samples"] == 8


def test_an_unreadable_video_stops_the_test_unless_skipping_is_asked_for(
    command, trained, own_clips, tmp_path, refused, score, capsys
):
    (own_clips / "videos/right/known_000.avi").write_bytes(b"")
    arguments = command("test", tmp_path / "out", trained / "best.pth", data=own_clips)
    assert "right/known_000.avi" in refused(arguments)
    assert not (tmp_path / "out/scores.npz").exists()

    (own_clips / "videos/right/known_001.avi").unlink()
    assert "1 of the 8 listed videos are missing" in refused(arguments)

    assert main([*arguments, "--skip-unreadable", "--cfg-options", "test_dataloader.batch_size=2"]) == 0
    assert "2 of the 8 samples of known could not be read" in capsys.readouterr().out
    known, whole = sets_of(load_scores(tmp_path / "out/scores.npz"))["known"], score()["known"]
    assert sorted(known.skipped) == ["right/known_000.avi", "right/known_001.avi"]
    rest = [0, 1, 4, 5, 6, 7]
    assert list(known.ids) == list(whole.ids[rest]) and list(known.labels) == list(whole.labels[rest])
    np.testing.assert_allclose(known.outputs["logits"], whole.outputs["logits"][rest], atol=1e-5)


def test_a_checkpoint_that_does_not_fit_is_refused(command, trained, own_clips, tmp_path, refused):
    arguments = command("test", tmp_path, trained / "best.pth")
    for option, message in {
        "model.cls_head.type=SoftmaxTSMHead": "with the head EvidentialHead",
        "model.cls_head.evidence.function=relu": "with the evidence exp",
        "model.backbone.depth=34": "it lacks backbone.layer1.2",
        "model.cls_head.scorer=kernel": "the kernel scorer needs",
    }.items():
        assert message in refused([*arguments, "--cfg-options", option])
    (own_clips / "classes.txt").write_text("right\nleft\nup\ndown\n")
    assert "other classes" in refused(command("test", tmp_path, trained / "best.pth", data=own_clips))
    assert "no checkpoint" in refused(command("test", tmp_path))


def test_a_held_out_threshold_needs_held_out_clips(command, trained, tmp_path, refused):
    write_synthetic_dataset(tmp_path / "none", train=1, calibration=0, test=1)
    assert "--hold-out" in refused(command("test", tmp_path, trained / "best.pth", data=tmp_path / "none"))


def test_an_unfinished_run_is_marked_and_never_averaged_with_finished_ones(command, trained, clips, capsys):
    config = load_config(command("test", trained)[1], {"work_dir": trained, "data.root": str(clips)})
    early, last, best = (
        score_checkpoint(config, trained / f"{name}.pth").run for name in ("epoch_1", "epoch_3", "best")
    )
    assert capsys.readouterr().out.count("unfinished") == 1
    assert early["stopped_at"] == 1
    assert early["recipe"] != last["recipe"] == best["recipe"]


def test_one_test_covers_named_sets_and_says_what_is_amiss(command, trained, own_clips, tmp_path, capsys):
    for name, source in {"Left/a.avi": "still/unknown_000.avi", "slide/b.avi": "up/train_000.avi"}.items():
        (tmp_path / "other" / name).parent.mkdir(parents=True)
        shutil.copy(own_clips / "videos" / source, tmp_path / "other" / name)
    more = ["--unknown", f"MiT={tmp_path / 'other'}", "--overlap", "keep"]
    assert main(["prepare", str(own_clips), *more, "--out", str(tmp_path / "data")]) == 0
    capsys.readouterr()
    options = ["--cfg-options", "model.cls_head.evidence.clamp=None"]
    assert main(command("test", tmp_path, trained / "best.pth", *options, data=tmp_path / "data")) == 0
    scores, printed = load_scores(tmp_path), capsys.readouterr().out
    assert {each.name: (len(each.ids), each.class_names) for each in scores.with_role("unknown")} == {
        "unknown": (6, ("still", "shaking", "morphing")),
        "MiT": (2, ("Left", "slide")),
    }
    overlap, evidence = scores.run["warnings"]
    assert "(in MiT): the classes 'Left', and the clips slide/b.avi" in overlap
    assert "clamp None in place of 10" in evidence
    assert overlap in printed and evidence in printed


def test_a_csv_of_raw_frames_scores_as_its_videos_do_under_a_stock_pipeline(
    command, trained, clips, score, tmp_path
):
    videos, rows = score(), ["frame_dir,class_id,person,split"]
    for role, split in {"train": "train", "calibration": "val", "known": "test"}.items():
        for path, label in zip(videos[role].ids, videos[role].labels, strict=True):
            (folder := tmp_path / path.removesuffix(".avi")).mkdir(parents=True)
            with VideoReader(clips / "videos" / path) as reader:
                for number, frame in enumerate(reader.read(range(reader.frame_count)), 1):
                    Image.fromarray(frame).save(folder / f"img_{number:05}.png", compress_level=0)
            rows.append(f"{folder},{label},{role} person,{split}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    torch.save(read_checkpoint(trained / "best.pth").weights, tmp_path / "weights.pth")  # with no class names

    def known(data, **decoding):
        config = load_config(command("test", trained)[1], {"work_dir": tmp_path, "data.root": str(data)})
        opening, sampling, _, *rest = config.test_dataloader.dataset.pipeline
        first = [] if decoding["type"] == "RawFrameDecode" else [opening]
        config.test_dataloader.dataset.pipeline = [*first, sampling, decoding, *rest]
        return score_checkpoint(config, tmp_path / "weights.pth").known

    frames = known(tmp_path / "clips.csv", type="RawFrameDecode")
    assert set(frames.groups) == {"known person"} and list(frames.labels) == list(videos["known"].labels)
    expected = known(clips, type="DecordDecode").outputs["logits"]
    np.testing.assert_allclose(frames.outputs["logits"], expected, atol=1e-5)


def test_pixels_are_made_square_only_for_a_checkpoint_that_learnt_so(command, trained, own_clips, tmp_path):
    with VideoReader(own_clips / "videos/left/known_000.avi") as reader:
        frames = reader.read(range(reader.frame_count))
    for name, aspect in {"square": 1, "wide": 2}.items():
        with av.open(str(own_clips / f"videos/{name}.mp4"), "w") as container:
            stream = container.add_stream("libx264", 25, {"qp": "0"}, width=64, height=64)
            stream.codec_context.sample_aspect_ratio = Fraction(aspect)
            for frame in [*(av.VideoFrame.from_ndarray(each, "rgb24") for each in frames), None]:
                container.mux(stream.encode(frame))
    for name in ("train", "calibration", "known", "unknown"):
        (own_clips / f"{name}.txt").write_text("square.mp4 0\nwide.mp4 0\n")
    options = {"work_dir": tmp_path, "data.root": str(own_clips), "test_dataloader.batch_size": 1}
    contents = read_checkpoint(trained / "best.pth").contents
    for square_pixels in (True, False):
        contents["meta"]["mpu_action"]["square_pixels"] = square_pixels
        torch.save(contents, tmp_path / "weights.pth")
        scores = score_checkpoint(load_config(command("test", trained)[1], options), tmp_path / "weights.pth")
        assert np.array_equal(*scores.known.outputs["logits"]) != square_pixels
