"""A full disk, or a kill, at every step of saving a model, an export and results."""

import errno
import itertools
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from disk_steps import as_killed_at_each_step, before_each_step

from mpu_action.files import locked, write_text
from mpu_action.fit.cache import FeatureCache
from mpu_action.model import folder as model_folder
from mpu_action.model.export_folder import Export, has_export, read_export, read_graph, write_export
from mpu_action.model.folder import identity, read_model, replacing_model, write_model
from mpu_action.model.loading import open_model

FIXTURES = Path(__file__).with_name("fixtures")


def content(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def answers_from(folder):
    """What predicting would go by. Reading checks the files against each other."""
    export = has_export(folder) and (read_export(folder).threshold_shift, read_graph(folder, "float32"))
    return read_model(folder).threshold, export


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def folder(tmp_path):
    """A model with an export, beside a file of the user's."""
    folder = shutil.copytree(FIXTURES / "fitted_model_v2", tmp_path / "model")
    write_export(folder, identity(folder), Export(), {"float32": b"old graph"})
    write_text(folder / "notes.txt", "mine")
    return folder


@pytest.fixture(params=["model", "export"])
def save(request):
    model = read_model(FIXTURES / "tested_model_v2")

    def save_model(folder):
        with replacing_model(folder) as new:
            write_model(new, model)
            write_text(new / "report/report.html", "new report")

    def save_export(folder):
        write_export(folder, identity(folder), Export(threshold_shift=1), {"float32": b"new", "int8": b"8"})

    return {"model": save_model, "export": save_export}[request.param]


def test_a_kill_leaves_the_old_or_the_new_and_the_next_run_clears_up(folder, save):
    old, before = answers_from(folder), content(folder)
    killed = as_killed_at_each_step(folder, save)
    new, after = answers_from(folder), content(folder)
    found = list(map(answers_from, killed))
    assert [each for each, _ in itertools.groupby(found)] == [old, new]
    for copy, answers in zip(killed, found, strict=True):
        with locked(copy):
            assert answers_from(copy) == answers
        assert content(copy) == (before if answers == old else after)


def test_clearing_up_may_be_killed_too(folder, save):
    def clear_up(folder):
        with locked(folder):
            pass

    old, before = answers_from(folder), content(folder)
    nearly_done = [each for each in as_killed_at_each_step(folder, save) if answers_from(each) == old][-1]
    for copy in as_killed_at_each_step(nearly_done, clear_up):
        assert answers_from(copy) == old
        clear_up(copy)
        assert content(copy) == before


@pytest.mark.parametrize("stays_full", [False, True])
def test_a_full_disk_costs_nothing_and_names_the_path(folder, save, stays_full):
    old, before, done = (
        answers_from(folder),
        content(folder),
        shutil.copytree(folder, folder.with_name("done")),
    )
    save(done)
    for failing in itertools.count():
        copy, steps = shutil.copytree(folder, folder.with_name(str(failing))), itertools.count()

        def fill(name, steps=steps, failing=failing):
            needs_space = name not in ("unlink", "rmdir")
            if needs_space and ((step := next(steps)) == failing or (stays_full and step > failing)):
                raise OSError(errno.ENOSPC, "No space left on device")

        try:
            with before_each_step(fill):
                save(copy)
        except OSError as error:
            assert error.errno == errno.ENOSPC and error.filename.startswith(str(copy))
            assert "/." not in error.filename.removeprefix(str(copy))
        if next(steps) <= failing:
            break
        if answers_from(copy) != old:  # only the last step failed, which names the earlier one `previous-1`
            assert answers_from(copy) == answers_from(done)
        elif not stays_full:
            assert content(copy) == before
    assert failing > 10 and content(copy) == content(done)


@pytest.mark.parametrize(("runtime", "reads"), [("torch", "checked_bytes"), ("onnxruntime", "load")])
def test_a_model_that_is_replaced_while_it_is_loaded_is_read_again(folder, runtime, reads, monkeypatch):
    new = read_model(FIXTURES / "tested_model_v2")

    def replace_first(*arguments):
        monkeypatch.undo()
        write_model(folder, new)
        write_export(folder, identity(folder), Export(), {"float32": b"new graph"})
        return getattr(model_folder, reads)(*arguments)

    monkeypatch.setattr(model_folder, reads, replace_first)
    assert open_model(folder, runtime).backbone.record() == new.backbone.record()


def test_a_first_model_is_absent_until_it_is_whole(tmp_path):
    model, folder = replace(read_model(FIXTURES / "tested_model_v2"), threshold=7.0), tmp_path / "model"
    folder.mkdir()
    for copy in as_killed_at_each_step(folder, lambda folder: write_model(folder, model)):
        whole = (copy / "model.json").exists()
        with locked(copy):
            pass
        assert read_model(copy).threshold == 7 if whole else content(copy) == {}


def test_a_cache_that_cannot_be_written_names_the_flag(tmp_path):
    def refuse(name):
        raise OSError(errno.EROFS, "Read-only file system")

    backbone, features = read_model(FIXTURES / "fitted_model_v2").backbone, {"duration_s": np.ones(())}
    cache = FeatureCache(tmp_path, backbone)
    cache.put("stored", features)
    for write in (lambda: FeatureCache(tmp_path / "new", backbone), lambda: cache.put("new", features)):
        with before_each_step(refuse), pytest.raises(OSError, match=r"Read-only.*--cache") as raised:
            write()
        assert str(raised.value).startswith(str(tmp_path))


def test_the_cache_clears_the_entry_that_a_killed_run_was_writing(tmp_path):
    backbone, features = read_model(FIXTURES / "fitted_model_v2").backbone, {"duration_s": np.ones(())}
    cache = FeatureCache(tmp_path / "cache", backbone)
    killed = as_killed_at_each_step(tmp_path / "cache", lambda _: cache.put("first", features))
    assert any(list(copy.rglob(".*.npz")) for copy in killed)
    for copy in killed:
        FeatureCache(copy, backbone).put("second", features)
        assert not list(copy.rglob(".*"))
