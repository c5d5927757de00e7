import pytest

from mpu_action.errors import InputError
from mpu_action.recognizer.examples import gather, with_named_groups
from mpu_action.recognizer.notes import Notes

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
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text, encoding) == [("clips/a b.mp4", "Café", "one"), ("clips/c.mp4", "run", None)]


def test_labels_that_differ_in_case_are_one_class(read):
    assert [row[1] for row in read("a.mp4,Run\nb.mp4,run\nc.mp4,run")] == ["run"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ("a,b\nc,d", "line 1: expected the columns"),
        ("path,label\n,run", "line 2: the path"),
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
