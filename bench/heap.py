#!/usr/bin/env python3
"""Times `luaprof heap` of a million objects, and of ten times as many. Arguments name the Luas."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
LUAPROF = Path(os.environ.get("LUAPROF_BUILD", SOURCE / "build")) / "cli/luaprof"
MILLION = 1_000_000
LIMIT = 2.0  # seconds for each million
RUNS = {MILLION: 3, 10 * MILLION: 1}


def look(pid: int, heap_bytes: float) -> tuple[float, float]:
    """The seconds that it took, and its peak memory in MB."""
    began = time.monotonic()
    with subprocess.Popen([LUAPROF, "heap", "--json", str(pid)], stdout=subprocess.PIPE) as tool:
        output = tool.stdout.read() if tool.stdout else b""
        usage = os.wait4(tool.pid, 0)[2]
    seconds = time.monotonic() - began
    holder = json.loads(output)["holders"][0]
    if holder["path"] != "package.loaded.held" or holder["bytes"] < 0.8 * heap_bytes:
        sys.exit(f"heap found {holder} in {heap_bytes:,.0f} bytes")
    return seconds, usage.ru_maxrss / 1024


def measure(lua: str, shape: str, count: int) -> bool:
    command = [lua, str(SOURCE / "bench/heap.lua"), str(count), shape]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        try:
            if not target.stdout or not (line := target.stdout.readline()):
                sys.exit(f"{lua} did not start")
            looks = sorted(look(target.pid, float(line)) for _ in range(RUNS[count]))
        finally:
            target.kill()
    seconds, peak = looks[len(looks) // 2]
    heap = float(line) / 2**20
    print(
        f"{lua:8} {shape:6} {count:10,} {heap:5.0f} MB {seconds:6.2f} s {peak:5.0f} MB", flush=True
    )
    return seconds <= LIMIT * count / MILLION


def main() -> int:
    print(f"{'Lua':8} {'shape':6} {'objects':>10} {'heap':>8} {'time':>8} {'luaprof':>8}")
    luas = sys.argv[1:] or ["lua5.1", "lua5.4", "luajit"]
    cases = [(lua, shape, count) for lua in luas for shape in ("cache", "list") for count in RUNS]
    verdicts = [measure(*case) for case in cases]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
