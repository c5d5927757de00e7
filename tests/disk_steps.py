"""Stepping in before each change to the disk, to fail it or to see what a kill there would leave."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

DISK_CALLS = [
    *((Path, name) for name in ("mkdir", "touch", "write_bytes", "rename", "replace", "unlink", "rmdir")),
    *((os, name) for name in ("fsync", "unlink", "rmdir")),
]


@contextmanager
def before_each_step(action):
    """Call `action(name)` before each call that changes the disk."""
    busy = []

    def watched(name, real):
        def call(*arguments, **options):
            if busy:
                return real(*arguments, **options)
            busy.append(name)
            try:
                action(name)
                return real(*arguments, **options)
            finally:
                busy.clear()

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in DISK_CALLS:
            patch.setattr(owner, name, watched(name, getattr(owner, name)))
        yield


def as_killed_at_each_step(folder, save):
    """Copies of the folder, as a kill before each step of `save` would have left it."""
    copies = []
    with before_each_step(lambda _: copies.append(shutil.copytree(folder, f"{folder}-{len(copies)}"))):
        save(folder)
    return list(map(Path, copies))
