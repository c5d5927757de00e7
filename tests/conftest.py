import os
import signal
from pathlib import Path

import pytest
from browsing import chromium

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
