"""`prepare` on a user's own videos. It opens none, so a few bytes stand for each."""

import json
import shutil
from pathlib import Path

import pytest

from mpu_action.cli.main import main
from mpu_action.errors import InputError
from mpu_action.labels.examples import gather
from mpu_action.labels.overlap import overlaps
from mpu_action.labels.prepared import load_prepared
from mpu_action.progress import Notes

CLASSES = ("dive", "jump", "run", "sit, slowly;", "wave")
PEOPLE = ("ann", "bo", "cy", "di", "ed", "flo")
BY_PERSON = ("--group-pattern", "^[a-z]+")


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    """Each of six people does each action twice."""
    monkeypatch.chdir(tmp_path)
    write(
        *(f"videos/{label}/{person} {take}.mp4" for label in CLASSES for person in PEOPLE for take in (1, 2))
    )


@pytest.fixture
def prepare(capsys):
    """Runs the command, checks its exit status, and returns what it wrote to stderr."""

    def run(*arguments, status=0, out="out"):
        capsys.readouterr()
        assert main(["prepare", *map(str, arguments), "--out", out]) == status
        return capsys.readouterr().err

    return run


def clips(folder, name):
    dataset = load_prepared(folder)
    listed = dataset.lists[name]
    assert all((listed.root / clip.path).exists() for clip in listed.clips)
    return [(clip.path, dataset.classes_of(name)[clip.label], clip.recording) for clip in listed.clips]


def people(folder, name):
    return {recording for _, _, recording in clips(folder, name)}


def test_each_draw_parts_the_classes_and_keeps_people_whole(prepare):
    assert prepare("videos", *BY_PERSON, "--draw-unknown", 2, "--seeds", 0, 1, 2, "--hold-out", 0.25) == ""
    splits = [load_prepared(f"out/split-{seed}") for seed in range(3)]
    # A seed must mean the same classes on every machine and in every release.
    assert [each.unknown_classes["unknown"] for each in splits] == [
        ["jump", "wave"],
        ["run", "sit, slowly;"],
        ["sit, slowly;", "wave"],
    ]
    assert [each.class_split.seed for each in splits] == [0, 1, 2]
    assert len({each.class_split.pool for each in splits}) == 1
    for seed, dataset in enumerate(splits):
        folder = f"out/split-{seed}"
        assert sorted(dataset.class_names + dataset.unknown_classes["unknown"]) == list(CLASSES)
        assert [len(listed.clips) for listed in dataset.lists.values()] == [18, 6, 12, 8]
        assert sorted(
            each for name in ("train", "calibration", "known") for each in people(folder, name)
        ) == list(PEOPLE)
        assert people(folder, "unknown") == people(folder, "known") == people("out/split-0", "known")
        assert all(
            path.startswith(f"{label}/") for name in dataset.lists for path, label, _ in clips(folder, name)
        )
    with pytest.raises(InputError, match="holds class splits: give one, such as out/split-0"):
        load_prepared("out")


def test_more_seeds_join_a_pool_wherever_it_lies_and_other_draws_replace_it(prepare):
    assert "60 of the 60 clips have no group" in prepare("videos", "--draw-unknown", 2)
    assert "holds class splits: give one" in prepare("out", "--unknown", "videos/run", status=1, out="more")
    Path("videos").rename("moved")
    prepare("moved", "--draw-unknown", 2, "--seeds", 1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["split-0", "split-1"]
    assert "draw the same classes" in prepare("moved", "--draw-unknown", 1, "--seeds", *range(5, 11))
    assert sorted(path.name for path in Path("out/previous-1").iterdir()) == ["split-0", "split-1"]


def test_a_csv_keeps_its_split_and_groups_and_fit_reads_the_result(prepare):
    splits = dict(zip(PEOPLE, ["train"] * 4 + ["val", "test"], strict=True))
    rows = [
        f"videos/{label}/{person} 1.mp4,{label},{person},{splits[person]}\n"
        for label in ("run", "jump", "wave")
        for person in PEOPLE[-1 if label == "wave" else 0 :]
    ]
    Path("clips.csv").write_text("video_path,class_name,subject,split\n" + "".join(rows))
    assert "no training clips, so they are unknown: wave" in prepare("clips.csv")
    assert clips("out", "known") == [("run/flo 1.mp4", "run", "flo"), ("jump/flo 1.mp4", "jump", "flo")]
    assert (people("out", "train"), people("out", "calibration")) == (set(PEOPLE[:4]), {"ed"})
    assert clips("out", "unknown") == [("wave/flo 1.mp4", "wave", "flo")]

    def read(source):
        examples = gather(source, None, None, 25, Notes(quiet=True))
        return {
            (each.video.resolve(), each.label, each.group, each.split.replace("unknown", "test"))
            for each in examples
        }

    assert read("out") == read("clips.csv")
    assert read("out/train.txt") == {each for each in read("clips.csv") if each[3] == "train"}
    assert "--test-share does not apply" in prepare("clips.csv", "--test-share", 0.5, status=1)
    assert "leave out --hold-out" in prepare("clips.csv", "--hold-out", 0.5, status=1)
    Path("clips.csv").write_text(Path("clips.csv").read_text().replace("flo,test", "ann,test"))
    assert "both training and test clips of the groups ann" in prepare("clips.csv")


def test_named_unknown_sets_join_new_and_existing_lists(prepare):
    write("mit/cook/a.mp4", "mit/row/b.mp4", "street/c.mp4", "street/d.mp4")
    prepare("videos", "--unknown-classes", "Wave", "--unknown", "MiT v2=mit")
    first = load_prepared("out")
    assert first.unknown_classes == {"left-out": ["wave"], "MiT v2": ["cook", "row"]}
    prepare("out", "--unknown", "street", out="more")
    assert [each[:2] for each in clips("more", "street")] == [("c.mp4", "unknown"), ("d.mp4", "unknown")]
    assert all(clips("more", name) == clips("out", name) for name in first.lists)

    prepare("videos", "--unknown-classes", "wave")
    assert json.loads(Path("out/dataset.json").read_text())["version"] == 1  # which earlier releases read
    assert not list(Path("out").glob("MiT*")) and Path("out/previous-1/MiT v2.txt").exists()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: write("other/Sit Slowly/b.mp4"), "the classes 'Sit Slowly'"),
        (lambda: shutil.copy("videos/run/ann 1.mp4", "other/cook/copy.mp4"), "the clips cook/copy.mp4"),
    ],
)
def test_what_is_both_known_and_unknown_is_refused_dropped_or_kept(prepare, change, named):
    write("other/cook/a.mp4", "other/row/b.mp4")
    change()
    assert f"Both known and unknown (in other): {named}." in prepare("videos", "--unknown", "other", status=1)
    assert not Path("out").exists()
    assert named in prepare("videos", "--unknown", "other", "--overlap", "drop")
    assert [each[:2] for each in clips("out", "other")] == [("cook/a.mp4", "cook"), ("row/b.mp4", "row")]
    assert not overlaps(load_prepared("out"))
    prepare("videos", "--unknown", "other", "--overlap", "keep")
    assert named in str(*overlaps(load_prepared("out")))


def test_copies_are_never_on_both_sides(prepare):
    shutil.copy("videos/run/ann 1.mp4", "videos/run/zoe 1.mp4")
    assert "copies of other clips: videos/run/zoe 1.mp4" in prepare("videos", "--unknown-classes", "wave")
    shutil.move("videos/run/zoe 1.mp4", "videos/wave")
    assert "zoe 1.mp4 (wave)" in prepare("videos", "--unknown-classes", "wave", status=1)
    prepare("videos", "--unknown-classes", "wave", "--overlap", "drop")
    assert len(clips("out", "train") + clips("out", "known")) == 4 * 12 - 1


def test_ucf101_against_hmdb51_keeps_its_published_overlaps(prepare):
    write(*(f"u/{name}/v_{name}_g0{group}_c01.avi" for name in ("Punch", "Fencing") for group in (1, 2)))
    write("h/punch/Film_punch_f_cm_np1_fr_med_0.avi")
    assert prepare("u", "--unknown", "h") == ""
    assert len(clips("out", "h")) == 1


def test_raw_frames_are_clips_and_class_numbers_keep_their_order(prepare):
    folders = [(f"{label}/take {take}", label) for label in range(11) for take in (1, 2)]
    write(*(f"rawframes/{folder}/img_0000{number}.jpg" for folder, _ in folders for number in (1, 2)))
    Path("frames.txt").write_text("".join(f"{folder} 2 {label}\n" for folder, label in folders))
    for source in ("rawframes", "frames.txt"):
        prepare(source)
        assert load_prepared("out").class_names == list(map(str, range(11)))
        found = clips("out", "train") + clips("out", "known")
        assert sorted((path, int(label)) for path, label, _ in found) == sorted(folders)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--draw-unknown", 4], "at most 3 of its 5 classes"),
        (["--seeds", 1], "needs --draw-unknown"),
        (["--unknown-classes", "fly"], "no class 'fly'"),
        (["--unknown-classes", *CLASSES[1:]], "needs two known classes"),
        (["--group-pattern", "mp4"], "no class has two groups"),
        (["--unknown", "train=videos/run"], "the name 'train' is taken"),
        (["--unknown", "../up=videos/run"], "takes letters, digits"),
        (["--unknown", "videos/run", "--overlap", "drop"], "Nothing else is in that unknown set"),
        (["--unknown", "gone"], "no such folder"),
        (["--task", "far", "--draw-unknown", 1], "--draw-unknown does not apply"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(prepare, arguments, cause):
    assert cause in prepare("videos", *arguments, status=1)
    assert not Path("out").exists()


def test_missing_videos_are_left_out_only_when_asked(prepare):
    names = [
        f"videos/{label}/{person} 1.mp4,{label}\n" for label in CLASSES[:2] for person in ("ann", "bo", "zoe")
    ]
    Path("clips.csv").write_text("".join(names))
    assert "2 of the 6 videos do not exist" in prepare("clips.csv", status=1)
    prepare("clips.csv", "--allow-missing")
    assert len(clips("out", "train") + clips("out", "known")) == 4
