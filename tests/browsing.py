"""Opening a page in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened_alone(browser, file):
    """Offline. The page may ask for no other file, and raise no error."""
    url, page, problems = file.as_uri(), browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.goto(url)
    yield page
    page.close()
    assert problems == []
