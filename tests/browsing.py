"""Opening a page in a real browser: Chromium by Playwright, or a stock Firefox by WebDriver BiDi."""

import base64
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

_PATIENCE_S = 60
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # so it reaches no host but by number, as the tests' own servers
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 0,
    "ui.useOverlayScrollbars": 1,  # as on a phone, they take no width
}
_WEBDRIVER_KEYS = {
    "PageUp": "\ue00e",
    "PageDown": "\ue00f",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}


def _program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not on PATH")


@contextmanager
def chromium():
    program = _program("chromium", "chromium-browser")
    with sync_playwright() as playwright:  # its default flags turn off background networking and updates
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


class Tab:
    """What tests do in both browsers. `problems` collects the page's script errors and dialogs."""

    def of(self, selector, expression):
        """The value of a JavaScript expression for each element, which it names `it`."""
        return self.js(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => {expression})")

    def shown(self, selector):
        """The text of each element that can be seen."""
        texts = self.of(selector, "it.checkVisibility() ? it.innerText : null")
        return [" ".join(text.split()) for text in texts if text is not None]

    def box(self, selector):
        return self.of(selector, "it.getBoundingClientRect().toJSON()")[0]

    def click(self, selector, share=0.5, offset_px=0):
        """Click with the mouse, at a share of the first such element's width."""
        self.js(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'end'}})")
        box = self.box(selector)
        self.click_at(round(box["x"] + share * box["width"] + offset_px), round(box["y"] + box["height"] / 2))

    def wait_for(self, expression):
        deadline = time.monotonic() + _PATIENCE_S
        while not self.js(expression):
            assert time.monotonic() < deadline, f"never true: {expression}"
            time.sleep(0.02)


class ChromiumTab(Tab):
    def __init__(self, browser):
        page, self.problems = browser.new_page(), []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: self.problems.append(problem))
        self.open, self.js, self.close = page.goto, page.evaluate, page.close
        self.click_at, self.press, self.screenshot = page.mouse.click, page.keyboard.press, page.screenshot
        self.choose_file = page.set_input_files
        self.resize = lambda width, height: page.set_viewport_size({"width": width, "height": height})


class Firefox:
    """A WebDriver BiDi session. Playwright's client for that needs commands that Firefox ESR lacks."""

    def __init__(self, socket):
        self._socket, self._numbers, self.events = socket, itertools.count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"])

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._numbers), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_PATIENCE_S)))["type"] == "event":
            self.events.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox():
    program = _program("firefox-esr", "firefox")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _FIREFOX_PREFERENCES.items())
        Path(home, "user.js").write_text("\n".join(lines))
        command = [program, "--headless", "--no-remote", "--profile", home, "--remote-debugging-port=0"]
        environment = os.environ | {"HOME": home, "MOZ_CRASHREPORTER_DISABLE": "1"}
        environment["MOZ_REMOTE_SETTINGS_DEVTOOLS"] = "1"  # or `services.settings.server` is ignored
        log, deadline = Path(home, "log"), time.monotonic() + _PATIENCE_S
        with (
            log.open("w") as output,
            subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
        ):
            try:
                while not (address := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                    assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.05)
                with connect(f"{address[1]}/session", max_size=None, proxy=None) as socket:
                    browser = Firefox(socket)
                    yield browser
                    with suppress(ConnectionClosed):
                        browser.send("browser.close")
            finally:
                process.terminate()


class FirefoxTab(Tab):
    def __init__(self, browser):
        self._send, self.problems = browser.send, browser.events
        self.problems.clear()
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def _do(self, method, **params):
        return self._send(method, context=self._context, **params)

    def _evaluate(self, expression):
        target = {"context": self._context}
        answer = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"]

    def js(self, expression):
        return json.loads(self._evaluate(f"JSON.stringify(({expression}) ?? null)")["value"])

    def open(self, url):
        self._do("browsingContext.navigate", url=url, wait="interactive")

    def close(self):
        self._do("browsingContext.close")

    def click_at(self, x, y):
        buttons = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {
            "type": "pointer",
            "id": "mouse",
            "actions": [{"type": "pointerMove", "x": x, "y": y}, *buttons],
        }
        self._do("input.performActions", actions=[mouse])

    def press(self, key):
        strokes = [{"type": kind, "value": _WEBDRIVER_KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self._do("input.performActions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def screenshot(self):
        return base64.b64decode(self._do("browsingContext.captureScreenshot")["data"])

    def choose_file(self, selector, file):
        element = {"sharedId": self._evaluate(f"document.querySelector({json.dumps(selector)})")["sharedId"]}
        self._do("input.setFiles", element=element, files=[str(file)])

    def resize(self, width, height):
        self._do("browsingContext.setViewport", viewport={"width": width, "height": height})
