#!/usr/bin/env python3
"""The peak disk and memory of a run with --keep-last, and of one ten times longer."""

import argparse
import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
LUAPROF = Path(os.environ.get("LUAPROF_BUILD", HERE.parent / "build")).resolve() / "cli/luaprof"
WORKLOADS = {"requests": ["0"], "crowd": ["100000"], "new-code": ["0", "load"]}
MB = 1e6


def disk_bytes(folder: Path) -> int:
    """Of the recording and its copy in the making; saved stalls have a limit of their own."""
    total = 0
    for path in [folder / "run.luaprof", *folder.glob(".luaprof-*")]:
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def own_memory_bytes(pid: int) -> int:
    """Leaves out the pool that is shared with the program, whose size is fixed."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def measure(folder: Path, workload: str, seconds: int, keep: str) -> str:
    options = ["-q", "-o", "run", "--keep-last", keep, "--save-on-stall", "100ms"]
    program = ["lua5.4", str(HERE / "flight.lua"), str(seconds), *WORKLOADS[workload]]
    disk = memory = 0
    stop = time.monotonic() + seconds - 1  # before the statemap is made
    with subprocess.Popen([str(LUAPROF), "run", *options, *program], cwd=folder) as launcher:
        while time.monotonic() < stop:
            disk = max(disk, disk_bytes(folder))
            memory = max(memory, own_memory_bytes(launcher.pid))
            time.sleep(0.01)
    saves = len(list(folder.glob("run-stall-*")))
    lost = sum(
        json.loads(subprocess.check_output([LUAPROF, "report", "--json", path]))["lost_events"]
        for path in folder.glob("*.luaprof")
    )
    return f"| {workload} | {seconds} s | {disk / MB:.1f} | {memory / MB:.1f} | {saves} | {lost} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=int, default=20, help="of the shorter; 4 times what is kept"
    )
    parser.add_argument("--keep-last", default="5s")
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    arguments = parser.parse_args()
    print("| Workload | Run | Disk, MB | Memory, MB | Saves | Lost events |")
    print("| --- | --- | --- | --- | --- | --- |")
    for workload in arguments.workload or WORKLOADS:
        for seconds in (arguments.seconds, 10 * arguments.seconds):
            with tempfile.TemporaryDirectory() as folder:
                print(measure(Path(folder), workload, seconds, arguments.keep_last), flush=True)


if __name__ == "__main__":
    main()
