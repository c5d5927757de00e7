"""The page of an hour's timeline, in real browsers."""

import shutil
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import numpy as np
import pytest
from long_videos import encode_at

from mpu_action.report.timeline_page import VideoTimeline, write_timeline_page

STARTS = [(0, None), (1000, "fall"), (1003, None), (1800, "walk"), (2700, "fall"), (2703, None), (3600, None)]
VP9 = {"deadline": "realtime", "cpu-used": "8", "g": "10"}  # every build of both browsers plays it


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hour")
    noise = np.random.default_rng(0).integers(0, 256, (361, 48, 64, 3), np.uint8)
    video = encode_at(folder / "hour.webm", noise, range(0, 3610, 10), "libvpx-vp9", VP9)
    segments = [
        {"start_s": start, "end_s": end, "label": label, "closest": label or "walk", "uncertainty": 1.0}
        for (start, label), (end, _) in pairwise(STARTS)
    ]
    write_timeline_page(folder / "page.html", [VideoTimeline(video, segments)], "model")
    (folder / "hour.avi").write_bytes(b"no browser plays this")
    write_timeline_page(folder / "avi.html", [VideoTimeline(folder / "hour.avi", segments)], "model")
    write_timeline_page(folder / "frames.html", [VideoTimeline(folder, segments)], "model")
    return folder


def load(tab, url):
    tab.open(url)
    tab.wait_for("document.querySelector('video').readyState")


def time_played(tab):
    tab.wait_for("!document.querySelector('video').seeking")
    return tab.of("video", "it.currentTime")[0]


@pytest.mark.parametrize("width", [1280, 360])
def test_a_short_segment_is_easy_to_reach_and_the_video_stays_in_view(tab, folder, width):
    tab.resize(width, 500)
    load(tab, (folder / "page.html").as_uri())
    assert tab.js("document.documentElement.scrollWidth") == width
    fall_lane, pixel_s = ".name:has([aria-label='Next fall']) + .track", 3600 / tab.box(".whole")["width"]
    for track, start, offset_px in ((".whole", 1000, 5), (fall_lane, 2700, -5), (fall_lane, 1000, 0)):
        tab.click(track, start / 3600, offset_px)
        assert time_played(tab) == pytest.approx(start, abs=0.01) and tab.shown(".now .label") == ["fall"]
    tab.click(".whole", 0.6)
    assert time_played(tab) == pytest.approx(2160, abs=pixel_s)

    for start in (2700, 1000, 2700):  # after the last comes the first
        tab.click("[aria-label='Next fall']")
        assert time_played(tab) == pytest.approx(start, abs=0.01)

    tab.click("[data-start='2703'] button")
    assert time_played(tab) == pytest.approx(2703, abs=0.01)
    video = tab.box("video")
    assert tab.js("scrollY") > video["height"] and video["top"] >= 0 and video["bottom"] < 250
    assert tab.shown(".trouble, .stuck") == []


def test_the_keys_do_what_the_page_says(tab, folder):
    load(tab, (folder / "page.html").as_uri())
    assert tab.shown("kbd") == ["←", "→", "Page Up", "Page Down", "Home", "End", "Space"]
    tab.click(".track:not(.whole)", 0.1)
    steps = [("End", 3600), ("Home", 0), ("PageDown", 1000), ("ArrowRight", 1005), ("PageUp", 1000)]
    for key, time_s in (*steps, ("ArrowLeft", 995)):
        tab.press(key)
        assert time_played(tab) == pytest.approx(time_s, abs=0.01)
    for paused in (False, True):
        tab.press(" ")
        assert tab.of("video", "it.paused") == [paused]


def test_the_video_is_found_when_the_page_is_moved_with_it_or_without_it(tab, folder, tmp_path):
    for place in ("together", "alone"):
        (tmp_path / place).mkdir()
        shutil.copy(folder / "page.html", tmp_path / place)
    moved = tmp_path / "together/hour.webm"
    shutil.copy(folder / "hour.webm", moved)
    for place, video in (("together", moved), ("alone", folder / "hour.webm")):
        load(tab, (tmp_path / place / "page.html").as_uri())
        assert tab.of("video", "it.currentSrc") == [video.as_uri()] and tab.shown(".trouble") == []


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a player drops what it no longer needs
            super().handle()


class WithoutRanges(Quiet):
    """Half of the video arrives, as at the start of a long download."""

    def copyfile(self, source, output):
        content, is_video = source.read(), self.path.endswith(".webm")
        output.write(content[: len(content) // 2] if is_video else content)
        if is_video:
            self.server.closing.wait()


class WithRanges(Quiet):
    def do_GET(self):
        if "Range" not in self.headers:
            return super().do_GET()
        with open(self.translate_path(self.path), "rb") as file:  # noqa: PTH123
            content, start = file.read(), int(self.headers["Range"].removeprefix("bytes=").split("-")[0])
        self.send_response(206)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start:])


@contextmanager
def served(folder, handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/page.html"
        finally:
            server.closing.set()
            server.shutdown()


def test_a_server_without_range_requests_is_named_as_the_cause(tab, folder):
    with served(folder, WithRanges) as url:
        load(tab, url)
        tab.click(".whole", 0.75)
        assert time_played(tab) == pytest.approx(2700, abs=0.01) and tab.shown(".trouble, .stuck") == []
    with served(folder, WithoutRanges) as url:
        load(tab, url)
        tab.click(".whole", 0.75)
        assert "Range requests" in tab.shown(".trouble")[0]
        assert tab.shown(".now") == ["45:00.0 fall The video cannot jump here."]
        tab.choose_file(".trouble input", folder / "hour.webm")
        tab.wait_for("document.querySelector('.trouble').hidden")
        assert time_played(tab) == pytest.approx(2700, abs=0.01) and tab.shown(".stuck") == []


@pytest.mark.parametrize(
    ("page", "cause"), [("avi", "cannot play the video"), ("frames", "folder of frames")]
)
def test_a_format_that_the_browser_lacks_is_named_as_the_cause(tab, folder, page, cause):
    tab.open((folder / f"{page}.html").as_uri())
    tab.wait_for("!document.querySelector('.trouble').hidden")
    assert cause in tab.shown(".trouble")[0] and "Range" not in tab.shown(".trouble")[0]
    tab.click("[aria-label='Next fall']")
    assert tab.shown(".now") == ["16:40.0 fall"]
