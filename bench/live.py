#!/usr/bin/env python3
"""Measures what --live costs: at the start, and to a busy program that is being watched."""

import contextlib
import http.client
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests/e2e"))
sys.dont_write_bytecode = True

import harness  # noqa: E402
import watching  # noqa: E402

STARTS = 40
ROUNDS = 5
BASE = harness.STAGE / "live"
RUN = [harness.LUAPROF, "run", "-q", "-o", str(BASE)]
BUSY = """
    local step = coroutine.wrap(function() while true do coroutine.yield() end end)
    print("begins") io.flush()
    for _ = 1, 8000000 do step() end
    print("ends") io.flush() io.read()
"""


def start_time(options: list[str]) -> float:
    began = time.monotonic()
    subprocess.run([*RUN, *options, "lua5.4", "-e", ""], check=True, stderr=subprocess.DEVNULL)
    return time.monotonic() - began


def poll(live: watching.Live) -> None:
    """As often as a page does at most, until the port closes."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            live.ask("/sheet")
            time.sleep(0.12)


def cpu_seconds(pid: int) -> float:
    """With the time of the children that it has waited for."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def busy_run(is_watched: bool) -> tuple[float, float, int]:
    """The seconds of the loop, the server's share of a CPU, and the events lost."""
    command = [*RUN, *(["--live"] if is_watched else []), "lua5.4", "-e", BUSY]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        if is_watched:
            threading.Thread(target=poll, args=[watching.Live(process)]).start()
        process.stdout.readline()
        began = time.monotonic()
        process.stdout.readline()
        seconds = time.monotonic() - began
        share = cpu_seconds(watching.server_of(process)) / seconds if is_watched else 0
        process.communicate()
    return seconds, share, harness.Profile(BASE).report["lost_events"]


def main() -> None:
    starts = [(start_time([]), start_time(["--live"])) for _ in range(STARTS)]
    plain, live = (statistics.median(times) * 1e3 for times in zip(*starts, strict=True))
    print(f"an empty script: {plain:.1f} ms, and with --live {live:.1f} ms", flush=True)
    rounds = [(busy_run(False), busy_run(True)) for _ in range(ROUNDS)]
    ratios = [watched[0] / alone[0] for alone, watched in rounds]
    print(
        f"a busy loop, watched: {statistics.median(ratios):.2f} times as long "
        f"({min(ratios):.2f} to {max(ratios):.2f}); the server takes "
        f"{statistics.median(watched[1] for _, watched in rounds):.0%} of a CPU; events lost: "
        f"{sum(watched[2] for _, watched in rounds)}, and unwatched "
        f"{sum(alone[2] for alone, _ in rounds)}"
    )


if __name__ == "__main__":
    main()
