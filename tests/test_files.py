from pathlib import Path

import pytest

from mpu_action.files import as_path, atomic_path, set_aside


def test_a_tilde_is_the_home_folder_only_where_it_names_one():
    assert as_path("~/clips") == Path.home() / "clips"
    assert as_path("~draft 1.mp4") == Path("~draft 1.mp4")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "scores.npz").write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic_path(tmp_path / "scores.npz") as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scores.npz": "old"}


def test_each_earlier_result_gets_its_own_folder(tmp_path):
    for text in ("first", "second"):
        (tmp_path / "summary.txt").write_text(text)
        set_aside(tmp_path, ["summary.txt", "absent.txt"])
    assert [path.read_text() for path in sorted(tmp_path.glob("previous-*/*"))] == ["first", "second"]
