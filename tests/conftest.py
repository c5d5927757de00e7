import ctypes
import gc
import os
import platform
import signal
from pathlib import Path

import pytest
from browsing import chromium
from unrendered import build_plot

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Before torch loads. Threads that spin while they wait make a busy machine several times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that was imported


@pytest.fixture(scope="module", autouse=True)
def memory_is_given_back():
    """Runners are cyclic garbage, and after `reuse_freed_memory` glibc keeps what is freed."""
    yield
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    """Plots are built but not rendered, which takes 5 s for each report. tests/report renders them."""
    monkeypatch.setattr("mpu_action.report.page.save_plot", build_plot)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real videos, images and published scores that lies beside the checkout."""
    data = SHARED / "data"
    if not data.is_dir():
        if os.environ.get("CI") == "true" and SHARED.is_dir():
            pytest.fail(f"{data} is missing")
        pytest.skip("the real data in ../shared/data is absent")
    return data


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
