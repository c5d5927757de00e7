import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mpu_action import Recognizer
from mpu_action.cli.main import main
from mpu_action.errors import InputError
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores
from mpu_action.model.folder import read_model
from mpu_action.video.reader import VideoReader

TINY = Path(__file__).parents[1] / "engine/tiny_tsm.py"
ONE_EPOCH = ("--cfg-options", "train_cfg.max_epochs=1")


@pytest.fixture(scope="module")
def run(prepared):
    def step(name, config, work_dir, *more):
        return main(list(map(str, [name, config, *more, "--work-dir", work_dir, "--data", prepared])))

    return step


@pytest.fixture(scope="module")
def tested(run, tmp_path_factory):
    """A work folder with a checkpoint, its scores and, in `model`, the saved model."""
    folder = tmp_path_factory.mktemp("tested")
    assert run("train", TINY, folder, *ONE_EPOCH) == 0
    fusion = ("--cfg-options", "model.cls_head.scorer=fusion")
    assert run("test", TINY, folder, "--save-model", folder / "model", *fusion) == 0
    return folder


def assert_agrees_with_test(folder):
    evaluation, model = evaluate(load_scores(folder / "scores.npz")), Recognizer.load(folder / "model")
    assert model.threshold == evaluation.main.threshold
    for part in (evaluation.scores.known, *evaluation.scores.with_role("unknown")):
        answers, expected = (
            model.predict(Path(part.root, each) for each in part.ids),
            evaluation.main.answers[part.name],
        )
        np.testing.assert_allclose(
            [each.uncertainty for each in answers], expected.uncertainty, rtol=1e-3, atol=1e-2
        )
        assert [each.label for each in answers] == [(*model.class_names, None)[i] for i in expected.decisions]


def test_a_tested_checkpoint_predicts_as_it_tested(tested):
    assert_agrees_with_test(tested)


def test_a_tested_model_knows_how_long_its_training_clips_are(tested, sorted_clips):
    with VideoReader(next(sorted_clips.glob("*/*"))) as clip:  # synthetic clips have one length
        length_s = clip.frame_count / clip.fps
    assert json.loads((tested / "model/model.json").read_text())["training"]["clip_s"] == length_s


def test_train_fine_tunes_a_tested_model(run, tested, tmp_path, capsys):
    assert run("train", TINY, tmp_path, "--load-from", tested / "model", *ONE_EPOCH) == 0
    assert "and its head" in capsys.readouterr().out


def test_a_checkpoint_serves_as_the_backbone_of_fit(run, tested, sorted_clips, new_clips, tmp_path, capsys):
    checkpoint = shutil.copy(tested / "epoch_1.pth", tmp_path)
    Recognizer.fit(sorted_clips, backbone=checkpoint, quiet=True).save(tmp_path / "model")
    Path(checkpoint).unlink()
    answers = Recognizer.load(tmp_path / "model").predict(new_clips)
    assert [each.closest for each in answers] == [clip.parent.name for clip in new_clips]
    assert run("train", TINY, tmp_path / "run", "--load-from", tmp_path / "model", *ONE_EPOCH) == 0
    assert "the head is new" in capsys.readouterr().out


@pytest.mark.full
def test_fine_tuning_starts_where_fit_ended_and_comes_back_as_a_model(run, prepared, sorted_clips, tmp_path):
    from mpu_action.model.from_training import read_weights
    from mpu_action.scoring.mpu import mpu

    fitted, start = Recognizer.fit(sorted_clips, scorer="mpu", quiet=True), tmp_path / "start"
    fitted.save(start)
    # The prepared folder lists the classes in another order, and the head's rows must follow their names.
    options = ("--load-from", start, *ONE_EPOCH, "optim_wrapper.optimizer.lr=1e-9")
    assert run("train", "fine_tune_fitted", tmp_path, *options) == 0
    assert run("test", "fine_tune_fitted", tmp_path, "--save-model", tmp_path / "model") == 0
    assert_agrees_with_test(tmp_path)

    scores = load_scores(tmp_path / "scores.npz")
    logits = scores.known.outputs["logits"]
    answers = fitted.predict(Path(scores.known.root, each) for each in scores.known.ids)
    assert [each.closest for each in answers] == [scores.class_names[i] for i in logits.argmax(1)]
    np.testing.assert_allclose(
        [each.uncertainty for each in answers], mpu(scores.evidence.log_alpha(logits)), atol=1e-2
    )

    before, after = (read_weights(each).weights for each in (start, tmp_path / "epoch_1.pth"))
    changed = {key for key in before if "timm" in key and not before[key].equal(after[key])}
    assert changed and not any("blocks.0." in key for key in changed)
    assert (
        Recognizer.fit(sorted_clips, backbone=tmp_path / "epoch_1.pth", quiet=True).estimate["accuracy"] > 0.9
    )


def test_the_fusion_of_fit_travels_through_train_and_test(run, saved, fitted, new_clips, tmp_path):
    assert (
        run(
            "train",
            "fine_tune_fitted",
            tmp_path,
            "--load-from",
            saved,
            *ONE_EPOCH,
            "optim_wrapper.optimizer.lr=1e-9",
        )
        == 0
    )
    assert run("test", "fine_tune_fitted", tmp_path, "--save-model", tmp_path / "model") == 0
    assert_agrees_with_test(tmp_path)
    before, after = read_model(saved), read_model(tmp_path / "model")
    assert [term["weight"] for term in after.scorer.terms] == [
        1,
        0.5,
    ] and after.scorer.terms == before.scorer.terms
    # Each term is standardised on other clips, and is otherwise what it was.
    clips = [clip for _, clip in before.backbone.embed_videos(new_clips, fitted._workers)]
    for ours, theirs in zip(after.scorer.scorers, before.scorer.scorers, strict=True):
        expected = theirs.uncertainty(before.head.outputs(clips))
        assert ours.uncertainty(after.head.outputs(clips)) == pytest.approx(expected, rel=0.01)


def test_a_config_sets_the_terms_of_fusion_and_a_later_run_inherits_them(run, tested, tmp_path):
    terms = [{"scorer": "energy"}, {"scorer": "knn", "weight": 2}]
    config = tmp_path / "own.py"
    config.write_text(
        f"_base_ = [{str(TINY)!r}]\nopen_set = dict(scorer_settings=dict(fusion=dict(terms={terms})))"
    )
    fusion = ("--cfg-options", "model.cls_head.scorer=fusion")
    assert (
        run("test", config, tmp_path, tested / "epoch_1.pth", "--save-model", tmp_path / "model", *fusion)
        == 0
    )
    assert_agrees_with_test(tmp_path)
    assert run("train", TINY, tmp_path / "later", "--load-from", tmp_path / "model", *ONE_EPOCH) == 0
    assert run("test", TINY, tmp_path / "later") == 0
    assert load_scores(tmp_path / "later").scorer_settings == {"fusion": {"terms": terms}}


def test_the_fine_tuning_config_says_what_it_needs(run, tested, tmp_path, capsys):
    assert run("train", "fine_tune_fitted", tmp_path) == 1
    assert "pass --load-from MODEL" in capsys.readouterr().err
    assert run("train", "fine_tune_fitted", tmp_path, "--load-from", tested / "model") == 1
    assert "has no network from `mpu-action fit`" in capsys.readouterr().err


def test_a_model_cannot_name_code_to_run(tested, new_clips, tmp_path):
    manifest = shutil.copytree(tested / "model", tmp_path / "model") / "model.json"
    content = json.loads(manifest.read_text())
    content["backbone"]["settings"]["pipeline"].insert(1, {"type": "os.mkdir", "path": str(tmp_path / "ran")})
    manifest.write_text(json.dumps(content))
    with pytest.raises(InputError, match="no registered part"):
        Recognizer.load(manifest.parent).predict(new_clips[0])
    assert not (tmp_path / "ran").exists()
