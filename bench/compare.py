#!/usr/bin/env python3
"""Counts the false alarms and the misses of `luaprof compare`, while rivals load every CPU."""

import argparse
import contextlib
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

SOURCE = Path(__file__).resolve().parent.parent
LUAPROF = Path(os.environ.get("LUAPROF_BUILD", SOURCE / "build")) / "cli/luaprof"
PROGRAM = (SOURCE / "bench/compare.lua").read_text()
FUNCTIONS = ("parse", "score", "render")
COUNTING = ("--count-instructions", "--threshold=1")
# It comes and goes, so that the load differs from one run to the next.
RIVAL = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0, 0.4)
    while time.monotonic() < end:
        bytes(1 << 21).count(1)
    time.sleep(random.uniform(0, 0.1))
"""


class Part(NamedTuple):
    options: tuple[str, ...]
    records: int
    planted: float  # percent
    comparisons: int
    most_wrong: float  # as a share of the comparisons


PARTS = {
    "same-count": Part(COUNTING, 20, 0, 100, 0),
    "slower-count": Part(COUNTING, 20, 3, 20, 0),
    "same-time": Part((), 300, 0, 40, 2 / 40),
    "slower-time": Part((), 300, 20, 20, 2 / 20),
}


def checkout(folder: Path, part: Part, function: str = "", extra: float = 0) -> list[str]:
    """A copy in a folder of its own. In a changed one the lines have moved too."""
    script = Path(tempfile.mkdtemp(dir=folder)) / "app.lua"
    changed = "\n\n\n" + PROGRAM.replace(f"{function} = 0", f"{function} = {extra:.4f}", 1)
    script.write_text(changed if function else PROGRAM)
    return ["lua5.4", str(script), str(part.records)]


def compare(prefix: list[str], options: list[str], base: list[str], new: list[str]) -> Any:
    command = [*prefix, LUAPROF, "compare", "--json", *options, shlex.join(base), shlex.join(new)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def bare_cpu_time(command: list[str]) -> float:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def plant(folder: Path, part: Part, function: str) -> list[str]:
    """Doubles the function's work to learn its share; for time, without luaprof."""
    base, doubled = checkout(folder, part), checkout(folder, part, function, 1)
    if part.options:
        share = compare([], [*COUNTING], base, doubled)["totals"]["instructions"]["change_percent"]
    else:
        ratios = [bare_cpu_time(doubled) / bare_cpu_time(base) for _ in range(31)]
        share = 100 * (statistics.median(ratios) - 1)
    return checkout(folder, part, function, part.planted / share)


@contextlib.contextmanager
def rivals() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(len(os.sched_getaffinity(0)) + 1):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", RIVAL])).kill
            )
        yield


def without_perf(folder: Path) -> list[str]:
    program = folder / "refuse"
    subprocess.run(["cc", "-o", program, SOURCE / "tests/programs/refuse.c"], check=True)
    return [str(program), "perf_event_open", "--"]


def is_right(result: Any, function: str) -> bool:
    if not function:
        return bool(result["verdict"] == "same")
    return bool(
        result["verdict"] == "slower" and result["functions"][0]["function"]["name"] == function
    )


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> bool:
    part = PARTS[name]
    count = arguments.comparisons or part.comparisons
    options = [*part.options, *([f"--runs={arguments.runs}"] if arguments.runs else [])]
    prefix = [] if arguments.perf else without_perf(folder)
    base, news = checkout(folder, part), [("", checkout(folder, part))]
    if part.planted:
        news = [(function, plant(folder, part, function)) for function in FUNCTIONS]
    wrong, changes = 0, []
    with rivals():
        for function, new in (news * count)[:count]:
            result = compare(prefix, options, base, new)
            changes += [total["change_percent"] for total in result["totals"].values()][:1]
            if not is_right(result, function):
                wrong += 1
                print(f"  wrong, with {function or 'nothing'} changed: {result['reason']}")
    changes = changes or [float("nan")]
    print(
        f"{name}: {count - wrong} of {count} right; planted {part.planted:+g}%, measured "
        f"{statistics.median(changes):+.1f}% ({min(changes):+.1f}% to {max(changes):+.1f}%)",
        flush=True,
    )
    return wrong <= part.most_wrong * count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="only this; may be repeated")
    parser.add_argument("--comparisons", type=int, help="how many in each part")
    parser.add_argument("--runs", type=int, help="passed on to luaprof compare")
    parser.add_argument("--perf", action="store_true", help="do not refuse perf events")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = [measure(name, Path(folder), arguments) for name in arguments.part or PARTS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
