"""Drives a page in a headless browser. The drivers in tests/node have the actions."""

import atexit
import functools
import json
import subprocess

import harness

# The controls that are not wholly inside the window, or that something covers.
HIDDEN_CONTROLS = """
    [...document.querySelectorAll("button, input, select")]
      .filter((control) => control.closest("header, #toolbar, #corner, nav, footer"))
      .filter((control) => control.checkVisibility())
      .filter((control) => {
        const { left, right, top, bottom } = control.getBoundingClientRect();
        const under = (x, y) => control.contains(document.elementFromPoint(x, y));
        return !under(left + 4, top + 4) || !under(right - 4, bottom - 4);
      })
      .map((control) => control.id || control.innerText)
"""


class Browser:
    def __init__(self, driver="browser.mjs", program="chromium"):
        for package in ("playwright-core", "puppeteer-core", "axe-core"):
            tools = harness.SOURCE / "node_modules" / package
            harness.need(tools.exists(), f"{package}; run npm ci")
        driver = harness.TESTS / "node" / driver
        command = [harness.need_program("node"), driver, harness.need_program(program)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)
        atexit.register(self.process.communicate)

    def ask(self, action, *values):
        print(json.dumps([action, *values], default=str), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        assert "error" not in reply, reply
        return reply["value"]

    def __getattr__(self, action):
        return functools.partial(self.ask, action)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def labels(self):
        return self.texts(".label span:nth-child(2)")

    def focused(self):
        return self.evaluate("document.activeElement.id || document.activeElement.innerText")

    def hidden_controls(self):
        return self.evaluate(HIDDEN_CONTROLS)

    def hash(self):
        return self.evaluate("location.hash")

    def position(self):
        return self.evaluate("Object.fromEntries(new URLSearchParams(location.hash.slice(1)))")


def firefox():
    return Browser("firefox.mjs", "firefox-esr")


shared = functools.cache(Browser)
