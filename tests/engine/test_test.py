import json

import numpy as np
import pytest

from mpu_action.cli.main import main
from mpu_action.engine.config import load_config
from mpu_action.engine.test import score_checkpoint
from mpu_action.evaluation.score_file import load_scores
from mpu_action.labels.synthetic import write_synthetic_dataset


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
        "model.cls_head.type=SoftmaxTSMHead": "with the head EvidentialTSMHead",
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
