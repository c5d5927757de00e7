"""Threads, child processes and engines that survive `fork` and `pickle`, by being made anew."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """A value that is made at its first use in each process. A pickle holds only how to make it."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._value: Value | None = None
        self._lock = threading.Lock()
        _INSTANCES.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)

    def get(self) -> Value:
        with self._lock:
            if self._value is None:
                self._value = self._make()
            return self._value

    def take(self) -> Value | None:
        """Hand over the value, if this process has made one, so that the caller can close it."""
        with self._lock:
            value, self._value = self._value, None
        return value

    def _abandon(self) -> None:
        abandon(self._value)
        self._value, self._lock = None, threading.Lock()


def abandon(inherited: object) -> None:
    """Never free an object, not even at the exit: its destructor may wait for the parent's threads."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def finalizer(owner: object, stop: Callable[[], object]) -> Callable[[], object]:
    """Call `stop` once, when the result is called or `owner` is gone, but never in a forked child."""
    pid = os.getpid()
    return weakref.finalize(owner, lambda: os.getpid() == pid and stop())


def after_fork(function: Callable[[], object]) -> None:
    """Call `function` in each forked child."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(after_in_child=function)


def _abandon_all() -> None:
    for each in _INSTANCES:
        each._abandon()


_INSTANCES: "weakref.WeakSet[PerProcess[Any]]" = weakref.WeakSet()
after_fork(_abandon_all)
