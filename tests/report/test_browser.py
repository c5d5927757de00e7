"""The report in a real browser."""

import shutil

import pytest
from browsing import opened_alone

from mpu_action.evaluation.evaluate import evaluate


@pytest.fixture
def page(browser, awkward_report, tmp_path):
    shutil.copy(awkward_report[1] / "report.html", tmp_path)
    with opened_alone(browser, tmp_path / "report.html") as opened:
        yield opened


def test_names_stay_text(page, awkward_report):
    scores = awkward_report[0].scores
    assert page.locator(".matrix tbody th").all_text_contents() == [*scores.class_names, "unknown"]
    assert sorted(page.locator("option").all_text_contents()) == sorted(scores.methods)
    assert page.locator("h1").text_content() == awkward_report[0].main.label
    assert page.locator(".outcome .lead").last.text_content() == "Unknown: <em>$set$"
    assert "<u>.avi: it is <empty>" in page.locator("main").text_content()
    assert page.locator("b, u, empty, [onerror]").count() == 0


def test_it_fits_a_desktop_and_a_phone(page):
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        widths = page.evaluate("[...document.images].map((image) => image.naturalWidth && image.width)")
        assert len(widths) > 10
        assert min(widths) >= 290


def test_the_slider_works_by_keyboard_and_agrees_with_evaluate(page, awkward_report):
    evaluation, _ = awkward_report

    def assert_shows(method):
        figures = method.figures_against()
        shown = page.locator(".key strong").all_text_contents()
        assert shown[0] == f"{figures['known_kept_and_right']:.1f}%"
        assert shown[2] == f"{100 - figures['known_kept']:.1f}%"
        assert shown[3] == f"{figures['unknown_rejected']:.1f}%"

    def at_shown_threshold(scorer):
        return evaluate(evaluation.scores, [scorer], float(page.locator(".value").text_content())).main

    assert_shows(evaluation.main)
    slider = page.get_by_role("slider", name="Threshold")
    for key, kept in (("End", 100), ("Home", 0)):
        slider.press(key)
        assert at_shown_threshold("mpu").figures["known_kept"] == kept
    for key in ("PageUp", "PageUp", "PageUp", "PageUp", "ArrowRight"):
        slider.press(key)
    moved = at_shown_threshold("mpu")
    assert 0 < moved.figures["known_kept"] < evaluation.main.figures["known_kept"]
    assert_shows(moved)
    assert f"{moved.figures['known_kept']:.1f}% of known kept" in slider.get_attribute("aria-valuetext")

    page.get_by_role("button", name="Reset").press("Enter")
    assert_shows(evaluation.main)
    page.get_by_role("combobox").select_option(label=evaluation.methods[0].label)
    assert_shows(evaluation.methods[0])
