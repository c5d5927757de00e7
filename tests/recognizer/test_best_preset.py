"""The default preset, with tiny random networks in place of X-CLIP and DINOv2."""

import csv
import shutil
import types

import huggingface_hub
import numpy as np
import pytest
from long_videos import moving, sliding
from tiny_video_models import save_tiny_model

from mpu_action import Recognizer
from mpu_action.backbones import catalogue, hub
from mpu_action.backbones.joined.corrected import CorrectedClip
from mpu_action.backbones.joined.own_motion import own_motion
from mpu_action.backbones.presets import DEFAULT_PRESET, XCLIP
from mpu_action.backbones.video_transformer.backbone import VideoTransformerBackbone
from mpu_action.errors import InputError
from mpu_action.labels.synthetic import write_video
from mpu_action.video.clips import Frames

STEPS = {"down": (2, 0), "right": (0, 2)}


def scene(seed):
    return sliding("still", 1, seed)[0]


def actor(direction, seed, count=16):
    """A patch that crosses a still scene."""
    frames, patch = np.stack([scene(seed)] * count), 255 - scene(seed + 100)[:16, :16]
    for time, frame in enumerate(frames):
        top, left = 8 + time * np.array(STEPS[direction]) % 36
        frame[top : top + 16, left : left + 16] = patch
    return frames


@pytest.fixture(scope="module")
def best(tiny_backbone, tmp_path_factory):
    """The folder of a model from the default preset. What it was made from is gone."""
    folder = tmp_path_factory.mktemp("best")
    save_tiny_model("xclip", folder / "xclip")
    clips = {(direction, seed): actor(direction, seed) for direction in STEPS for seed in range(8)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "XCLIP", str(folder / "xclip"))
        labels, groups = zip(*clips, strict=True)
        Recognizer.fit(clips.values(), labels, groups=groups, preset=DEFAULT_PRESET, quiet=True).save(
            folder / "model"
        )
    shutil.rmtree(folder / "xclip")
    return folder / "model"


def test_it_names_new_clips_also_when_they_are_dark_or_letterboxed(best):
    recognizer, clips = Recognizer.load(best), [actor(direction, 20) for direction in STEPS]
    plain = recognizer.predict(clips)
    assert DEFAULT_PRESET == "best" and [each.closest for each in plain] == list(STEPS)
    dark = recognizer.predict([each // 3 for each in clips])
    assert [each.closest for each in dark] == list(STEPS)
    boxed = recognizer.predict([np.pad(each, ((0, 0), (16, 16), (0, 0), (0, 0))) for each in clips])
    assert [each.closest for each in boxed] == list(STEPS)


def test_a_still_or_panned_picture_of_a_training_scene_is_unknown(best):
    still = actor("right", 0)[[8] * 16]
    panned = np.stack([np.roll(frame, time, axis=1) for time, frame in enumerate(still)])
    answers = Recognizer.load(best).predict([still, panned, 0 * still, still[:1, :1, :1]])
    assert all(each.label is None and each.uncertainty > each.threshold + 5 for each in answers)


def test_the_timeline(best):
    frames = np.concatenate([actor("down", 1, 16), np.stack([scene(30)] * 32), actor("right", 2, 16)])
    segments = list(Recognizer.load(best).timeline(frames, quiet=True))
    assert [(each.label, each.end_s) for each in segments] == [("down", 0.64), (None, 1.92), ("right", 2.56)]


@pytest.mark.full
def test_an_export_answers_as_torch_does(best, command, tmp_path):
    model = shutil.copytree(best, tmp_path / "model")
    status, _, error = command("export", model)
    assert status == 0, error
    clips = [actor("down", 21), actor("right", 22)[:, 10:], moving([("left", 16)])]
    expected = [each.uncertainty for each in Recognizer.load(model, runtime="torch").predict(clips)]
    for runtime in ("openvino", "onnxruntime"):
        found = [each.uncertainty for each in Recognizer.load(model, runtime=runtime).predict(clips)]
        assert found == pytest.approx(expected, rel=0.01, abs=0.02)


@pytest.mark.full
def test_fine_tuning_trains_the_end_of_both_networks_and_keeps_the_scorer(best, prepared, command, tmp_path):
    from mpu_action.model.folder import read_model

    run = ("fine_tune_fitted", "--data", prepared, "--work-dir", tmp_path)
    assert command("train", *run, "--load-from", best, "--cfg-options", "train_cfg.max_epochs=1")[0] == 0
    assert command("test", *run, "--save-model", tmp_path / "model")[0] == 0
    before, after = read_model(best), read_model(tmp_path / "model")
    changed = {
        key
        for key, values in before.backbone.weights.items()
        if (values != after.backbone.weights[key]).any()
    }
    assert {key.partition(".")[0] for key in changed} == {"first", "second"}
    assert not any("embed" in key and "mit" not in key for key in changed)
    assert after.scorer.terms == before.scorer.terms
    assert np.isfinite(Recognizer(after).predict(actor("down", 21))[0].uncertainty)


@pytest.fixture
def unsorted(tmp_path):
    for seed in range(4):
        write_video(tmp_path / f"unsorted/{seed}.avi", np.stack([scene(40 + seed)] * 16))
    return tmp_path / "unsorted"


def test_discover_suggests_names_but_fills_no_label(best, unsorted, command, tmp_path, monkeypatch):
    monkeypatch.setattr(VideoTransformerBackbone, "ranks_names", lambda _: True)
    monkeypatch.setattr(
        VideoTransformerBackbone,
        "name_scores",
        lambda _, vectors, names: np.tile([*map(len, names)], (len(vectors), 1)),
    )
    names = tmp_path / "names.txt"
    names.write_bytes('\ufeffrun\r\n\r\n"<b>sit, then nap"\r\nRUN\r\n=wave\r\nab\r\n'.encode())
    status, out, _ = command("discover", best, unsorted, "--out", tmp_path / "own", "--names", names)
    assert status == 0 and "Group 1 may be: <b>sit, then nap / =wave / RUN" in out
    with (tmp_path / "own/names.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["suggestions"] == "<b>sit, then nap / =wave / RUN" and not any(
        row["label"] for row in rows
    )
    assert "&lt;b&gt;sit, then nap" in (tmp_path / "own/report.html").read_text()
    assert (
        "using remote controller (not gaming)"
        in command("discover", best, unsorted, "--out", tmp_path / "k")[1]
    )


def test_without_a_text_tower_discover_says_so_and_goes_on(best, unsorted, command, tmp_path, monkeypatch):
    (tmp_path / "names.txt").write_text("run")
    status, out, warning = command(
        "discover", best, unsorted, "--out", tmp_path / "a", "--names", tmp_path / "names.txt"
    )
    assert (
        status == 0 and "No names are suggested: only a model with X-CLIP" in warning and "may be" not in out
    )

    def offline(*_):
        raise InputError("no network")

    monkeypatch.setattr(VideoTransformerBackbone, "ranks_names", lambda _: True)
    monkeypatch.setattr(VideoTransformerBackbone, "name_scores", offline)
    status, _, warning = command("discover", best, unsorted, "--out", tmp_path / "b")
    assert status == 0 and "No names are suggested: no network" in warning


def corrected(frames):
    return CorrectedClip(Frames(frames, 25)).read(list(range(len(frames))))


def test_bars_are_cut_in_pairs_and_a_dark_side_of_the_scene_stays():
    frames = actor("down", 0)
    assert corrected(np.pad(frames, ((0, 0), (0, 0), (32, 32), (0, 0)))).shape[1:3] == pytest.approx(
        (64, 64), abs=2
    )
    assert corrected(np.pad(frames, ((0, 0), (0, 0), (32, 0), (0, 0)))).shape[2] == 96
    boxed = CorrectedClip(Frames(np.pad(frames, ((0, 0), (16, 16), (0, 0), (0, 0))), 25))
    assert boxed.read([0], short_side=48).shape[1:3] == pytest.approx((48, 48), abs=1)


def test_a_dark_clip_is_lifted_and_a_well_lit_one_is_left_alone(rng):
    lit = rng.integers(256, size=(4, 120, 120, 3), dtype=np.uint8)
    assert (corrected(lit) == lit).all()
    assert np.abs(corrected(lit // 4).astype(int) - lit).mean() < 8
    assert corrected(np.uint8(255 * (lit / 255) ** 4)).mean() / 255 == pytest.approx(0.4, abs=0.01)


def test_own_motion_ignores_the_camera_and_finds_an_actor_despite_it():
    acting = actor("down", 0)
    panned = np.stack([np.roll(frame, time, axis=1) for time, frame in enumerate(acting)])
    assert own_motion(Frames(sliding("left", 16), 25)) < 0.15 < 1 < own_motion(Frames(panned, 25))


def test_a_download_is_pinned_and_announced_once(monkeypatch, caplog, tmp_path):
    caplog.set_level("INFO", "mpu_action")
    cached, revisions = {}, []

    def fetch(name, file_name, revision):
        revisions.append(revision)
        return cached.setdefault(file_name, str(tmp_path / file_name))

    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda _, file_name, **__: cached.get(file_name)
    )
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda _: types.SimpleNamespace(size=786e6))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    assert [hub.download(XCLIP, "model.safetensors") for _ in range(2)] == [
        tmp_path / "model.safetensors"
    ] * 2
    assert caplog.messages == [f"Downloading {XCLIP} from Hugging Face, once: 786 MB."]
    assert [len(each) for each in revisions] == [40]


def test_a_mirrors_plain_404_means_that_the_model_has_another_file(monkeypatch):
    def metadata(url):
        if url.endswith("video_preprocessor_config.json"):
            response = types.SimpleNamespace(status_code=404, headers={}, request=None)
            raise huggingface_hub.errors.HfHubHTTPError("404 Not Found", response=response)
        return types.SimpleNamespace(size=1)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file_name, **__: file_name)
    found = hub.download(XCLIP, "video_preprocessor_config.json", "preprocessor_config.json")
    assert found.name == "preprocessor_config.json"
