#!/usr/bin/env python3
"""Times `luaprof dump` of 100,000 coroutines among a million tables, idle and busy."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
LUAPROF = Path(os.environ.get("LUAPROF_BUILD", SOURCE / "build")) / "cli/luaprof"
PROGRAM = SOURCE / "tests/programs/churn.lua"
COROUTINES = 100_000
TABLES = 1_000_000
LIMIT = 2.0  # seconds
RUNS = 5


def time_dump(pid: int) -> float:
    began = time.monotonic()
    done = subprocess.run([LUAPROF, "dump", "--json", str(pid)], stdout=subprocess.PIPE, check=True)
    seconds = time.monotonic() - began
    found = sum(
        group["count"]
        for group in json.loads(done.stdout)["coroutines"]
        if group["stack"] and group["stack"][-1]["name"] == "parked"
    )
    if found != COROUTINES:
        sys.exit(f"dump found {found:,} of {COROUTINES:,} coroutines")
    return seconds


def measure(lua: str, work: str) -> list[float]:
    command = [lua, str(PROGRAM), str(COROUTINES), str(TABLES), work]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        try:
            if not target.stdout or not target.stdout.readline():
                sys.exit(f"{lua} did not start")
            return sorted(time_dump(target.pid) for _ in range(RUNS))
        finally:
            target.kill()


def main() -> int:
    print(f"{'Lua':8} {'target':8} {'median':>8} {'slowest':>8}   (limit {LIMIT:g} s)")
    slowest = 0.0
    for lua in sys.argv[1:] or ["lua5.1", "lua5.4", "luajit"]:
        for work in ("idle", "garbage", "tasks"):
            times = measure(lua, work)
            slowest = max(slowest, times[-1])
            print(f"{lua:8} {work:8} {times[RUNS // 2]:6.2f} s {times[-1]:6.2f} s", flush=True)
    return int(slowest > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
