import json
from pathlib import Path

import pytest

from mpu_action.errors import InputError
from mpu_action.labels.lists import ListedClip
from mpu_action.labels.prepared import ClassSplit, load_prepared

ROOTS = {"train": "../videos", "known": "../videos", "unknown": "/data/other"}


@pytest.fixture
def folder(tmp_path):
    """A prepared folder as someone would write it by hand."""
    texts = {
        "dataset.json": json.dumps({"version": 1, "roots": ROOTS}),
        "classes.txt": "run\nsit\n",
        "unknown_classes.txt": "swim\ndive\nrow\n",
        "train.txt": "a.mp4 0\nb.mp4 1\n",
        "known.txt": "c.mp4 1\n",
        "unknown.txt": "d.mp4 2\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8-sig")
    return tmp_path


def test_a_folder_written_by_hand_loads(folder):
    dataset = load_prepared(folder)
    assert (dataset.class_names, dataset.classes_of("unknown")) == (["run", "sit"], ["swim", "dive", "row"])
    assert {role: listed.root for role, listed in dataset.lists.items()} == {
        role: folder / root for role, root in ROOTS.items()
    }
    assert dataset.lists["unknown"].file == folder / "unknown.txt"
    assert dataset.lists["unknown"].clips == [ListedClip("d.mp4", 2, 1)]


@pytest.mark.parametrize(("listed", "on_disk"), [("café", "cafe\u0301"), ("cafe\u0301", "café")])
def test_accents_may_be_stored_whole_or_in_parts(folder, listed, on_disk):
    (folder / "dataset.json").write_text(json.dumps({"version": 1, "roots": {**ROOTS, "known": "."}}))
    (folder / "known.txt").write_text(f"{listed}.mp4 1\n", encoding="utf-8")
    (folder / f"{on_disk}.mp4").touch()
    assert (folder / load_prepared(folder).lists["known"].clips[0].path).exists()


def test_a_stored_folder_of_version_2():
    dataset = load_prepared(Path(__file__).parents[1] / "fixtures/prepared_v2")
    assert dataset.unknown_classes == {"left-out": ["down"], "street": ["unknown"]}
    assert dataset.class_split == ClassSplit(3, "sample")
    assert {
        name: [(clip.label, clip.group) for clip in each.clips] for name, each in dataset.lists.items()
    } == {
        "train": [(0, "ann"), (0, "bo"), (1, "ann"), (1, "bo")],
        "calibration": [(0, ""), (1, "")],
        "known": [(0, "cy"), (1, "cy")],
        "left-out": [(0, ""), (0, "")],
        "street": [(0, "")],
    }
    assert all((each.root / clip.path).is_file() for each in dataset.lists.values() for clip in each.clips)


def test_a_list_may_be_a_csv(folder):
    (folder / "known.txt").unlink()
    (folder / "known.csv").write_text("path,label,person\nc.mp4,sit,ann\n")
    assert load_prepared(folder).lists["known"].clips == [ListedClip("c.mp4", 1, 2, "ann")]


def test_calibration_clips_lie_with_the_training_clips_by_default(folder):
    (folder / "calibration.txt").write_text("e.mp4 0\n")
    assert load_prepared(folder).lists["calibration"].root == folder / "../videos"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("known.txt", "c.mp4 2", "known.txt, line 1: label 2 is out of range"),
        ("dataset.json", "{\n,", "dataset.json, line 2: not valid JSON"),
        ("dataset.json", json.dumps({"version": 2, "roots": {**ROOTS, "../x": "."}}), "set's name takes"),
        ("dataset.json", json.dumps({"version": 2, "roots": ROOTS, "class_split": 1}), '"class_split" must'),
        ("dataset.json", "[]", "its format version is None"),
        ("dataset.json", json.dumps({"version": 3, "roots": ROOTS}), "in format version 3"),
        ("dataset.json", json.dumps({"version": 1, "roots": {"train": "."}}), '"roots" must give'),
        ("dataset.json", json.dumps({"version": 1, "roots": {**ROOTS, "test": "."}}), '"roots" must give'),
        ("dataset.json", json.dumps({"version": 1, "roots": {**ROOTS, "known": 3}}), '"roots" must give'),
    ],
)
def test_a_bad_file_is_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_prepared(folder)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("data/ucf101_hmdb51", "prepare ROOT`"),
        ("data/far", "prepare ROOT --task far --allow-missing`"),
        ("lists/near", "prepare ROOT --task near --allow-missing --out lists/near`"),
        ("my lists", "prepare ROOT --out 'my lists'`"),
    ],
)
def test_a_missing_folder_names_the_command_that_makes_it(tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"{name}: no such folder.*{command}"):
        load_prepared(name)
