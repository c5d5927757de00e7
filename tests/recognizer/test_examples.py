import re

import pytest

from mpu_action.errors import InputError
from mpu_action.labels.examples import gather, with_named_groups
from mpu_action.progress import Notes

CLEAN = "path,label,group\nclips/a b.mp4,Café,one\nclips/c.mp4,run,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("a b.mp4", "c.mp4"):
        (tmp_path / "clips" / name).touch()

    def rows(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        examples = gather(tmp_path / "list.csv", None, None, 25, Notes(quiet=True))
        return [(each.video.relative_to(tmp_path).as_posix(), each.label, each.group) for each in examples]

    return rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        ("My clips, 2 of them\n\n" + CLEAN.replace(",", ";"), "utf-8"),
        (",,\n\n" + CLEAN.replace(",", " , ") + ",,\n", "utf-8"),
        (CLEAN.partition("\n")[2].replace("/", "\\"), "utf-8"),
        ('Recording,notes,Class,Video\none,"x; y",Cafe\u0301,"clips/a b.mp4"\n,,run,clips/c.mp4', "utf-8"),
        (CLEAN.replace("one", "Ｏne\u00a0"), "utf-8"),
        (CLEAN + "clips/unsorted.mp4,,\n", "utf-8"),
        (CLEAN.replace("run,", "run,NA") + "x.mp4,NA,NA\ny.mp4,#N/A,\nz.mp4,NaN,\n", "utf-8"),
        *((CLEAN.replace("run,", f"run,{mark}"), "utf-8") for mark in ("n/a", "NULL", "-", "#REF!")),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text, encoding) == [("clips/a b.mp4", "Café", "one"), ("clips/c.mp4", "run", None)]


def test_numbers_come_back_as_they_were_before_pandas_wrote_them(read):
    assert [row[1:] for row in read("a.mp4,0.0,7.0\nb.mp4,10.0,7\nc.mp4,,")] == [("0", "7"), ("10", "7")]
    assert [row[1] for row in read("a.mp4,1.0\nb.mp4,1.5\nc.mp4,None")] == ["1.0", "1.5", "None"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("a.mp4,PullUps\nb.mp4,pull ups", "'pull ups' and 'PullUps' will be two actions"),
        ("a.mp4,run\nb.mp4,run.", "'run.' and 'run' will be two actions"),
        ("path,start_s,end_s,label\na.mp4,3.5,6,run\nb.mp4,0,2,sit", "start and end times in .* are ignored"),
    ],
)
def test_a_likely_slip_gets_a_warning(tmp_path, text, warning):
    (tmp_path / "list.csv").write_text(text)
    notes = Notes(quiet=True)
    assert len({each.label for each in gather(tmp_path / "list.csv", None, None, 25, notes)}) == 2
    assert len(notes.texts) == 1 and re.search(warning, notes.texts[0])


def test_labels_that_differ_in_case_are_one_class(read):
    assert [row[1] for row in read("a.mp4,Run\nb.mp4,run\nc.mp4,run")] == ["run"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ("a,b\nc,d", "line 1: expected the columns"),
        ("path,label\n,run", "line 2: the path"),
        ("path,label\na.mp4,run,\nb.mp4,sit, slowly", "line 3: more cells than the header"),
        ('path,label\na.mp4,"run\nb.mp4,sit', "'run' goes on to line 3"),
    ],
)
def test_a_wrong_csv_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_groups_come_from_the_list_then_the_pattern_or_the_benchmarks_names():
    names, notes = ["ann_take1.mp4", "bo_take2.mp4", "v_Lunges_g08_c01.avi"], Notes(quiet=True)
    examples = gather(names, "xyz", [None, "given", None], 25, notes)
    assert [each.group for each in with_named_groups(examples, None, notes)] == [
        None,
        "given",
        "v_Lunges_g08",
    ]
    assert [each.group for each in with_named_groups(examples, "(.*)_take", notes)] == ["ann", "given", None]
    assert notes.texts == ["The group pattern does not match v_Lunges_g08_c01.avi."]


def test_missing_values_in_lists_are_neither_an_action_nor_a_recording():
    nan, notes = float("nan"), Notes(quiet=True)
    examples = gather(list("abcde"), [0, "nan", nan, None, ""], [nan, 0, 1, 1, 1], 25, notes)
    assert [(each.label, each.group) for each in examples] == [("0", None), ("nan", "0")]
    assert notes.texts == ["Left out the videos that have no label: c, d, e."]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_data_sets_splits_are_not_taken_for_actions(tmp_path):
    def found(folder):
        return [(each.label, each.split) for each in gather(folder, None, None, 25, Notes(quiet=True))]

    touch(tmp_path, "Train/train/a.mp4", "Train/rest/b.mp4", "val/rest/c.mp4")
    assert found(tmp_path) == [("rest", "train"), ("train", "train"), ("rest", "test")]
    assert found(tmp_path / "Train") == [("rest", "train"), ("train", "train")]
    touch(tmp_path, "test/d.mp4")
    with pytest.raises(InputError, match="Train, test, val look like parts of a data set"):
        found(tmp_path)


def test_a_model_among_the_videos_is_no_action_and_hides_none(tmp_path):
    touch(tmp_path, "model.json", "report/report.html", "old/model.json", "run/model.json", "run/a.mp4")
    notes = Notes(quiet=True)
    assert [each.label for each in gather(tmp_path, None, None, 25, notes)] == ["run"]
    assert not notes.texts
