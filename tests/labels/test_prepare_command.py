import shutil

import pytest

from mpu_action.cli.main import main
from mpu_action.labels.lists import HMDB51_CLASSES, recording_of
from mpu_action.labels.prepared import load_prepared


def hmdb51_name(class_name, number):
    return f"#Film_[{number}]_{class_name}_f_cm_np1_fr_med_0.avi"


@pytest.fixture
def root(tmp_path):
    """A small, complete copy with the official quirks: 2 UCF-101 classes of 6 groups, all of HMDB-51's."""
    texts = {"ucfTrainTestlist/classInd.txt": "1 Archery\r\n2 HandstandPushups\r\n"}
    clips = [
        (f"{folder}/v_{name}_g{group:02}_c{clip:02}.avi", label, group)
        for label, folder, name in [(1, "Archery", "Archery"), (2, "HandstandPushups", "HandStandPushups")]
        for group in range(1, 7)
        for clip in (1, 2)
    ]
    texts |= {f"UCF-101/{path}": "" for path, _, _ in clips}
    for split in (1, 2, 3):
        train = [f"{path} {label}\r\n" for path, label, group in clips if group != split]
        test = [f"{path}\r\n" for path, _, group in clips if group == split]
        texts[f"ucfTrainTestlist/trainlist0{split}.txt"] = "".join(train)
        texts[f"ucfTrainTestlist/testlist0{split}.txt"] = "".join(test)
        for name in HMDB51_CLASSES:
            lines = [f"{hmdb51_name(name, n)} {2 if n == split else n % 2} \n" for n in (1, 2, 3)]
            texts[f"testTrainMulti_7030_splits/{name}_test_split{split}.txt"] = "".join(lines)
            texts[f"hmdb51/{name}/{hmdb51_name(name, split)}"] = ""
    for name, text in texts.items():
        (tmp_path / "my data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "my data" / name).write_bytes(text.encode())
    return tmp_path / "my data"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepare(*arguments):
    return main(["prepare", *map(str, arguments)])


def entries(role, folder="data/ucf101_hmdb51"):
    return [(clip.path, clip.label) for clip in load_prepared(folder).lists[role].clips]


@pytest.mark.parametrize("split", [1, 2, 3])
def test_each_split_becomes_lists(root, split):
    assert prepare(root, "--split", split) == 0
    dataset = load_prepared("data/ucf101_hmdb51")
    assert dataset.class_names == ["Archery", "HandstandPushups"]
    assert dataset.classes_of("unknown")[15] == "golf"
    assert list(dataset.lists) == ["train", "known", "unknown"]
    assert len(entries("train")) == 20
    assert not set(entries("train")) & set(entries("known"))
    assert entries("known")[1:3] == [
        (f"Archery/v_Archery_g0{split}_c02.avi", 0),
        (f"HandstandPushups/v_HandStandPushups_g0{split}_c01.avi", 1),
    ]
    assert entries("unknown") == [(f"{c}/{hmdb51_name(c, split)}", n) for n, c in enumerate(HMDB51_CLASSES)]


def test_raw_frames_stand_in_for_the_official_videos(root):
    assert prepare(root, "--out", "videos") == 0
    for video in list(root.rglob("*.avi")):
        data_set, *below = video.relative_to(root).with_suffix("").parts
        (frames := root.joinpath(data_set, "rawframes", *below)).mkdir(parents=True)
        video.rename(frames / "img_00001.jpg")
    assert prepare(root, "--out", "frames") == 0
    for role in ("train", "known", "unknown"):
        expected = [(f"rawframes/{path[:-4]}", label) for path, label in entries(role, "videos")]
        assert entries(role, "frames") == expected


def test_a_partial_copy_is_counted_and_used_only_when_asked(root, tmp_path, capsys):
    (root / "UCF-101/Archery/v_Archery_g03_c01.avi").unlink()
    shutil.rmtree(root / "hmdb51/catch")
    assert prepare(root) == 1
    error = capsys.readouterr().err
    assert "1 of 20 train, 0 of 4 known, 1 of 51 unknown" in error
    assert "v_Archery_g03_c01.avi" in error
    assert not (tmp_path / "data").exists()

    assert prepare(root, "--allow-missing") == 0
    assert "1 of 20 train" in capsys.readouterr().err
    assert len(entries("train")) == 19
    assert [label for _, label in entries("unknown")[:3]] == [0, 1, 3]


def test_mirrors_with_other_folder_names_are_found(root, tmp_path):
    (root / "UCF-101/HandstandPushups").rename(root / "UCF-101/HandStandPushups")
    (root / "UCF-101/Archery/loop").symlink_to(root / "UCF-101")
    (root / "hmdb51").rename(tmp_path / "elsewhere")
    (root / "UCF101TrainTestSplits").mkdir()
    (root / "ucfTrainTestlist").rename(root / "UCF101TrainTestSplits/ucfTrainTestlist")
    assert prepare("my data", "--hmdb51", "elsewhere", "--out", "a") == 0
    (tmp_path / "b").mkdir()
    (tmp_path / "a").rename(tmp_path / "b/moved")
    lists = load_prepared("b/moved").lists.values()
    assert [sum((each.root / clip.path).is_file() for clip in each.clips) for each in lists] == [20, 4, 51]


@pytest.mark.parametrize(("share", "clips"), [(0.01, 4), (0.4, 8), (0.99, 16)])
def test_hold_out_moves_whole_recordings_of_every_class(root, share, clips):
    assert prepare(root, "--out", "whole") == prepare(root, "--hold-out", share) == 0
    train, calibration = entries("train"), entries("calibration")
    assert sorted(train + calibration) == entries("train", "whole")
    assert [label for _, label in calibration] == [0] * (clips // 2) + [1] * (clips // 2)
    assert not {recording_of(path) for path, _ in train} & {recording_of(path) for path, _ in calibration}


def test_different_lists_are_set_aside_and_the_same_ones_are_not(root, tmp_path, capsys):
    assert prepare(root, "--hold-out", 0.2) == prepare(root, "--hold-out", 0.2) == 0
    assert not list(tmp_path.rglob("previous-*"))
    calibration = entries("calibration")
    assert prepare(root) == 0
    assert "previous-1" in capsys.readouterr().err
    assert "calibration" not in load_prepared("data/ucf101_hmdb51").lists
    assert entries("calibration", "data/ucf101_hmdb51/previous-1") == calibration


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ucfTrainTestlist/classInd.txt", "1 Archery\n1 Biking", "classInd.txt, line 2"),
        ("ucfTrainTestlist/trainlist01.txt", "\nBiking/a.avi 3", "trainlist01.txt, line 2"),
        ("testTrainMulti_7030_splits/golf_test_split1.txt", "a.avi 3", "golf_test_split1.txt, line 1"),
        ("testTrainMulti_7030_splits/golf_test_split1.txt", "", "golf_test_split1.txt: the file is empty"),
        ("ucfTrainTestlist/classInd.txt", "\n", "classInd.txt: the file is empty"),
    ],
)
def test_a_bad_split_file_is_named(root, capsys, name, text, message):
    (root / name).write_text(text)
    assert prepare(root) == 1
    assert message in capsys.readouterr().err


def test_a_wrong_set_up_says_what_would_work(root, capsys):
    def error(*arguments):
        assert prepare(*arguments) == 1
        return capsys.readouterr().err

    assert "give ROOT" in error()
    assert "absent: no such folder" in error("absent")
    assert "lacks classes that this task needs: BodyWeightSquats" in error(root, "--task", "near")
    assert "--out needs a folder" in error(root, "--out", root / "ucfTrainTestlist/classInd.txt")
    shutil.rmtree(root / "hmdb51")
    assert "give it with --hmdb51" in error(root)
    (root / "hmdb51").mkdir()
    (root / "hmdb51/golf.rar").touch()
    assert "Unpack its .rar archives" in error(root, "--allow-missing")


@pytest.mark.parametrize("share", ["0", "1", "20", "nan", "a fifth"])
def test_hold_out_must_be_a_share(share, capsys):
    with pytest.raises(SystemExit):
        prepare("root", "--hold-out", share)
    assert "between 0 and 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "folder", "classes", "clips"),
    [
        ("far", "far", (10, 12), [337, 212, 141]),
        ("near", "near", (6, 4), [201, 121, 91]),
        ("full", "ucf101_hmdb51", (101, 51), [337, 212, 162]),
    ],
)
def test_the_tasks_of_the_mini_benchmark(shared_data, task, folder, classes, clips):
    assert prepare(shared_data / "video", "--task", task, "--allow-missing") == 0
    dataset = load_prepared(f"data/{folder}")
    assert (len(dataset.class_names), len(dataset.classes_of("unknown"))) == classes
    assert [len(listed.clips) for listed in dataset.lists.values()] == clips
    for role, listed in dataset.lists.items():
        names = dataset.classes_of(role)
        assert all((listed.root / clip.path).is_file() for clip in listed.clips)
        assert all(clip.path.startswith(f"{names[clip.label]}/") for clip in listed.clips)
