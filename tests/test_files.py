import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpu_action.errors import InputError
from mpu_action.files import as_path, atomic_path, final_path, locked, replacing, write_text


def test_a_tilde_is_the_home_folder_only_where_it_names_one():
    assert as_path("~/clips") == Path.home() / "clips"
    assert as_path("~draft 1.mp4") == Path("~draft 1.mp4")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "scores.npz").write_text("old")
    with (
        pytest.raises(OSError, match=r"scores\.npz: disk full"),
        atomic_path(tmp_path / "scores.npz") as scratch,
    ):
        scratch.write_text("half")
        raise OSError("disk full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scores.npz": "old"}


def save(folder, text, **options):
    with replacing(folder, ["summary.txt", "absent.txt"], **options) as new:
        write_text(new / "summary.txt", text)


def test_each_earlier_result_gets_its_own_folder(tmp_path):
    for text in ("first", "second", "third"):
        save(tmp_path, text)
    assert [path.read_text() for path in sorted(tmp_path.glob("previous-*/*"))] == ["first", "second"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["previous-1", "previous-2", "summary.txt"]


def test_a_replacement_within_another_is_part_of_it(tmp_path):
    with replacing(tmp_path, ["report"]) as new:
        save(new / "report", "text")
        assert final_path(new / "report") == tmp_path / "report" and not (tmp_path / "report").exists()
    assert (tmp_path / "report/summary.txt").read_text() == "text"


def test_a_run_that_fails_leaves_no_folder_of_its_own(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "models/new", ["model.json"]):
        raise KeyboardInterrupt
    assert tmp_path.exists() and not list(tmp_path.iterdir())


def test_a_full_disk_names_the_file_that_was_meant(tmp_path):
    with pytest.raises(OSError) as raised, replacing(tmp_path, ["a.npz"]) as new, atomic_path(new / "a.npz"):
        raise OSError(errno.ENOSPC, "No space left on device")  # as from `write`, which knows no name
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(tmp_path / "a.npz"))


def test_writers_at_the_same_time_all_keep_their_results(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: save(tmp_path, str(number)), range(12)))
    assert sorted(int(path.read_text()) for path in tmp_path.rglob("summary.txt")) == list(range(12))


WRITER = """
import sys
from pathlib import Path
from mpu_action.files import atomic_path, replacing, write_text

out, other = map(Path, sys.argv[1:])
with replacing(out, ["summary.txt"]) as new, atomic_path(other / "epoch_1.pth") as scratch:
    write_text(new / "summary.txt", "never")
    scratch.write_text("half")
    print(flush=True)
    input()
"""


def test_a_writer_is_left_alone_while_it_lives_and_cleared_up_after_when_killed(tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    save(out, "old")
    command = [sys.executable, "-c", WRITER, out, other]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="out: another run is writing here"):
            save(out, "refused", wait=False)
        write_text(other / "log.txt", "")
        assert [path.read_text() for path in other.glob(".*.pth")] == ["half"]
        writer.kill()
    write_text(other / "log.txt", "")
    with locked(out, wait=False):
        pass
    left = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.glob("*/*")}
    assert left == {"out/summary.txt": "old", "other/log.txt": ""}
