#!/usr/bin/env python3
"""Measures `luaprof view` and its page at full size, in headless Chromium."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests/e2e"))
sys.dont_write_bytecode = True

import browser  # noqa: E402
import harness  # noqa: E402

ROUNDS = 5
DATA = 2_000_000
KEYS = "wwwwdddwwwwwwaassssssssss"  # zoom in, move, and zoom out again
REDRAW = "performance.getEntriesByName('redraw')[0]"


def seconds_of(*words: str | Path) -> float:
    began = time.monotonic()
    subprocess.run([harness.LUAPROF, *words], check=True, stderr=subprocess.DEVNULL)
    return time.monotonic() - began


def record_crowd() -> Path:
    base = harness.STAGE / "crowd"
    seconds_of("run", "-q", "-o", base, "lua5.4", HERE / "crowd.lua", "100000", "10000000")
    return base.with_suffix(".luaprof")


def write_statemap() -> Path:
    path = harness.STAGE / "large.json"
    states = ", ".join(f'"state {value}": {{"value": {value}}}' for value in range(5))
    with path.open("w") as out:
        out.write(f'{{"start": [1700000000, 0], "title": "large", "states": {{{states}}}}}\n')
        for step in range(DATA):
            datum = f'"time": "{step * 977}", "entity": "{step % 64}", "state": {step * 7 % 5}'
            out.write(f"{{ {datum} }}\n")
    return path


def measure(name: str, make_input: Callable[[], Path]) -> None:
    source, path, page = make_input(), harness.STAGE / "page.html", browser.shared()
    writing = [seconds_of("view", "--no-open", "-o", path, source) for _ in range(ROUNDS)]
    opening, redraws = [], []
    for _ in range(ROUNDS):
        page.open(path)
        opening.append(page.evaluate(f"{REDRAW}.startTime + {REDRAW}.duration"))
    for key in KEYS:
        page.press(key)
        redraws.append(page.evaluate(f"{REDRAW}.duration"))
    assert not page.problems(), page.problems()
    print(
        f"{name}: view takes {statistics.median(writing):.2f} s; the page has "
        f"{path.stat().st_size / 1e6:.1f} MB, opens in {statistics.median(opening) / 1e3:.2f} s, "
        f"and redraws in {statistics.median(redraws):.0f} ms (worst {max(redraws):.0f} ms)",
        flush=True,
    )


if __name__ == "__main__":
    measure("10 million switches, 100,000 coroutines", record_crowd)
    measure("a statemap file of 2 million data", write_statemap)
