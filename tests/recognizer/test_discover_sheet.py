"""The CSV between `discover` and `fit`."""

import csv
import io
import os
import shutil

import pytest

from mpu_action.discover.sheet import Entry, write_sheet
from mpu_action.errors import InputError
from mpu_action.labels.examples import gather
from mpu_action.progress import Notes

GROUPS = {"a.mp4": 1, "b; 深,.mp4": 1, "c.mp4": 1, "d.mp4": 1, "e.mp4": 2, "f.mp4": 2, "g.mp4": None}
TYPED = {"all 4 clips": "Café", "../videos/c.mp4": "-", "../videos/d.mp4": "sit", "../videos/g.mp4": "sit"}
EXPECTED = {"a.mp4": "Café", "b; 深,.mp4": "Café", "d.mp4": "sit", "g.mp4": "sit"}


@pytest.fixture
def sheet(tmp_path):
    videos = tmp_path / "project/videos"
    videos.mkdir(parents=True)
    for name in GROUPS:
        (videos / name).touch()
    clips = [Entry(group, "=run", videos / name) for name, group in GROUPS.items()]
    write_sheet(tmp_path / "project/review/names.csv", [Entry(1, "=run", 4), Entry(2, "walk", 2), *clips])
    return tmp_path / "project/review/names.csv"


def fill(sheet, typed, change=lambda rows: rows, encoding="utf-8", **dialect):
    header, *rows = csv.reader(io.StringIO(sheet.read_text("utf-8-sig")))
    for row in rows:
        row[header.index("label")] = typed.get(row[header.index("path")], "")
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(change([header, *rows]))
    sheet.write_bytes(text.getvalue().encode(encoding, "replace"))


def read(*sources, notes=None):
    examples = gather(sources, None, None, 25, notes or Notes(quiet=True))
    assert all(each.video.exists() and each.group is None for each in examples)
    return {each.video.name: each.label for each in examples}


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig"},
        {"delimiter": ";", "encoding": "cp1252"},  # which writes ? for 深
        {"delimiter": "\t", "encoding": "utf-16", "quoting": csv.QUOTE_ALL},
        {"change": lambda rows: [each for row in rows for each in ([""] * 6, row, [])]},
        {"change": lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row[3], reverse=True)]},
        {"change": lambda rows: [[cell or "NA" for cell in row] for row in rows]},  # as R writes it
        {"change": lambda rows: [["N/A" if cell == "-" else cell for cell in row] for row in rows]},
        {"change": lambda rows: [[*row[::-1], "remark"] for row in rows]},
        {"change": lambda rows: [*rows[:3], *([row[0] and f"{row[0]}.0", *row[1:]] for row in rows[3:])]},
    ],
)
def test_one_cell_names_a_group_however_the_sheet_was_saved(sheet, saved):
    fill(sheet, TYPED, **saved)
    notes = Notes(quiet=True)
    assert read(sheet, notes=notes) == EXPECTED
    assert len(notes.texts) == 2 + ("cp1252" in saved.values()) + ("remark" in sheet.read_text("latin-1"))
    assert notes.texts[-2:] == [
        f"Skipped the clips that have no name in {sheet}: 2, in group 2.",
        "The model will know only the discovered actions. To keep others, give their videos too.",
    ]


def test_it_holds_when_all_moves_and_when_the_sheet_moves_alone(sheet, tmp_path):
    fill(sheet, TYPED)
    assert read(shutil.copy(sheet, tmp_path)) == EXPECTED
    moved = (tmp_path / "project").rename(tmp_path / "elsewhere")
    assert read(moved / "review/names.csv") == EXPECTED


def test_names_like_formulas_stay_text_both_ways(sheet):
    assert "'=run" in sheet.read_text("utf-8") and ",=" not in sheet.read_text("utf-8")
    fill(sheet, {"all 2 clips": "'=run", "all 4 clips": "'-"})
    assert read(sheet) == {"e.mp4": "=run", "f.mp4": "=run"}


@pytest.mark.parametrize("name", ["=1+1.mp4", " two\nlines.mp4", "100%20#.mp4", os.fsdecode(b"caf\xe9.mp4")])
def test_any_file_name_comes_back(tmp_path, name):
    (tmp_path / name).touch()
    write_sheet(tmp_path / "names.csv", [Entry(1, "run", 1), Entry(1, "run", tmp_path / name)])
    fill(tmp_path / "names.csv", {"all 1 clips": "sit"})
    assert read(tmp_path / "names.csv") == {name: "sit"}


def test_a_larger_group_joins_a_known_class_and_does_not_rename_it(sheet, tmp_path):
    (tmp_path / "known/PullUps").mkdir(parents=True)
    (tmp_path / "known/PullUps/old.mp4").touch()
    fill(sheet, {"all 4 clips": "pullups"})
    assert list(read(sheet, tmp_path / "known").values()) == ["PullUps"] * 5


@pytest.mark.parametrize(
    ("typed", "change", "cause"),
    [
        ({}, lambda rows: rows, "no clip has a name yet"),
        ({"all 4 clips": "#NAME?"}, lambda rows: rows, "line 2: .* took it for a formula"),
        (
            TYPED,
            lambda rows: [*rows, ["1", "run", "", "", "all 9 clips"]],
            "'Café' on line 2 and 'run' on line 11",
        ),
        (TYPED, lambda rows: [rows[0], ["", *rows[1][1:]], *rows[2:]], "line 2: the number of the group"),
        (TYPED, lambda rows: [rows[0], *([*row[:-1], "2"] for row in rows[1:])], "in format version 2"),
    ],
)
def test_a_sheet_that_cannot_be_used_says_why(sheet, typed, change, cause):
    fill(sheet, typed, change)
    with pytest.raises(InputError, match=cause):
        read(sheet)
