"""Drives a page in headless Chromium. tests/node/browser.mjs has the actions."""

import atexit
import functools
import json
import subprocess

import harness


class Browser:
    def __init__(self):
        tools = harness.SOURCE / "node_modules/playwright-core"
        harness.need(tools.exists(), "playwright-core; run npm ci")
        driver = harness.TESTS / "node/browser.mjs"
        command = [harness.need_program("node"), driver, harness.need_program("chromium")]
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

    def hash(self):
        return self.evaluate("location.hash")

    def position(self):
        return self.evaluate("Object.fromEntries(new URLSearchParams(location.hash.slice(1)))")


shared = functools.cache(Browser)
