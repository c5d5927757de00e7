import csv
import io
import json
import os
import shutil
import signal

import numpy as np
import pytest

from mpu_action import Recognizer
from mpu_action.errors import InputError
from mpu_action.video.errors import VideoError
from mpu_action.video.isolated_reader import IsolatedReader
from mpu_action.video.reader import VideoReader
from mpu_action.video.workers import Workers


def test_json_lines_go_on_past_an_unreadable_file(saved, fitted, prepared, command, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    status, out, err = command("predict", saved, tmp_path / "bad.mp4", prepared / "videos/shaking", "--json")
    first, *rest = map(json.loads, out.splitlines())
    assert status == 1 and "1 of 3" in err
    assert first.keys() == {"path", "error"} and first["path"] == str(tmp_path / "bad.mp4")
    assert [list(each) for each in rest] == [["path", "label", "closest", "uncertainty", "threshold"]] * 2
    assert [each["label"] for each in rest] == [None, None]
    assert all(each["uncertainty"] > each["threshold"] == fitted.threshold for each in rest)


def test_the_table_and_csv_keep_names_as_text(saved, sorted_clips, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sorted_clips / "up/train_000.avi", "=a,b\x1b.avi")
    status, out, _ = command("predict", saved, "=a,b\x1b.avi", "--csv")
    (row,) = csv.DictReader(io.StringIO(out))
    assert status == 0 and (row["path"], row["label"], row["error"]) == ("'=a,b .avi", "up", "")
    out = command("predict", saved, ".")[1]
    assert out.splitlines()[1].split()[:2] == ["up", "up"] and "\x1b" not in out


def test_answers_depend_on_neither_order_nor_company_nor_source(fitted, new_clips):
    together = fitted.predict(new_clips)
    assert fitted.predict(new_clips[::-1]) == together[::-1]
    assert fitted.predict(new_clips[3]) == [together[3]]
    with VideoReader(new_clips[3]) as reader:
        (from_array,) = fitted.predict(reader.read(range(reader.frame_count)), fps=reader.fps)
    assert from_array.path is None
    assert from_array.uncertainty == pytest.approx(together[3].uncertainty, abs=1e-3)


def test_paths_may_start_with_a_tilde_and_come_in_an_array(fitted, new_clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(new_clips[0], "~clip.avi")
    (answer,) = fitted.predict(np.array(["~clip.avi"]))
    assert (answer.path, answer.closest) == ("~clip.avi", new_clips[0].parent.name)


def test_it_reads_only_a_few_videos_ahead(fitted, new_clips):
    endless = (new_clips[0] for _ in range(10_000))
    next(fitted.predict_each(endless))
    assert len(list(endless)) > 9_900


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2000), (5, 90, 31)])
def test_still_tiny_and_thin_clips_get_an_answer(fitted, shape):
    (answer,) = fitted.predict(np.zeros((*shape, 3), np.uint8))
    assert answer.label is None and np.isfinite(answer.uncertainty)


def test_python_raises_on_what_it_cannot_read(fitted, tmp_path):
    with pytest.raises(VideoError, match="holds no video files"):
        fitted.predict(tmp_path)
    with pytest.raises(InputError, match="float64 of shape"):
        fitted.predict(np.zeros((4, 8, 8, 3)))


@pytest.mark.parametrize(("fault", "cause"), [(signal.SIGSTOP, "no answer"), (signal.SIGKILL, "crashed")])
def test_a_decoder_that_hangs_or_crashes_costs_one_file(new_clips, fault, cause):
    faults = [None, fault, None]

    def read(clip):
        if (sent := faults.pop()) is not None:
            clip._patience_s = 0.2
            os.kill(clip._process.pid, sent)
        return len(clip.read([0, 1]))

    with Workers() as workers:
        first, second, third = (next(workers.map(read, [clip]))[1] for clip in new_clips[:3])
    assert (first, third) == (2, 2)
    assert second.path == new_clips[1] and cause in second.cause


def test_closing_ends_the_decoder(new_clips):
    reader = IsolatedReader().open(new_clips[0])
    process = reader._process
    reader.close()
    assert process.poll() is not None


def test_a_moved_model_gives_the_same_answers(saved, fitted, new_clips, tmp_path):
    moved = shutil.copytree(saved, tmp_path / "élsewhere")
    manifest = moved / "model.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert Recognizer.load(moved).predict(new_clips[:2]) == fitted.predict(new_clips[:2])


def test_saving_again_keeps_the_earlier_model(saved, tmp_path):
    for _ in range(2):
        Recognizer.load(saved).save(tmp_path)
    assert Recognizer.load(tmp_path / "previous-1").threshold == Recognizer.load(tmp_path).threshold


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (
            "head.safetensors",
            lambda data: data[:-1] + bytes([data[-1] ^ 1]),
            "head.safetensors: the file is dam",
        ),
        ("backbone.safetensors", None, "backbone.safetensors: the file is missing"),
        ("model.json", None, "has no model.json"),
        ("model.json", lambda data: data[:100], "not valid JSON"),
        ("model.json", lambda data: b"[]", "not an mpu-action model"),
        ("model.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "upgrade mpu-action"),
        ("model.json", lambda data: data.replace(b'"threshold"', b'"t"'), "'threshold' is missing"),
        ("model.json", lambda data: data.replace(b'"down",', b""), "must list 4 names"),
        ("model.json", lambda data: data.replace(b'"parts"', b'"p"'), "'parts' is missing"),
        (
            "model.json",
            lambda data: data.replace(b'"scorer": "fusion"', b'"scorer": "knn"'),
            "not fitted for",
        ),
        ("model.json", lambda data: data.replace(b'"motion"', b'"os.system"'), "not registered"),
        ("model.json", lambda data: data.replace(b'"pixels": 4096', b'"pixels": "x"'), "the file is damaged"),
        ("model.json", lambda data: data.replace(b'"test_vit"', b'"test_vit2"'), "do not fit"),
        ("model.json", lambda data: data.replace(b'"test_vit"', b'"local-dir:."'), "has no architecture"),
    ],
)
def test_a_damaged_or_newer_model_is_named(saved, new_clips, command, tmp_path, name, change, cause):
    file = shutil.copytree(saved, tmp_path / "model") / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    status, _, err = command("predict", file.parent, new_clips[0])
    assert status == 1 and cause in err
