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
BY_FUNCTION = "--function-threshold=10"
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
    kind: str = "added"  # or "in C", or "moved": the other functions save as much


PARTS = {
    "same-count": Part(COUNTING, 20, 0, 100, 0),
    "slower-count": Part(COUNTING, 20, 3, 20, 0),
    "slower-in-c": Part(COUNTING, 100, 50, 20, 1 / 20, "in C"),
    "same-count-functions": Part((*COUNTING, BY_FUNCTION), 20, 0, 100, 0),
    "same-time-functions": Part((BY_FUNCTION,), 300, 0, 40, 2 / 40),
    "moved-time": Part((BY_FUNCTION,), 1000, 50, 20, 2 / 20, "moved"),
    "same-time": Part((), 300, 0, 40, 2 / 40),
    "slower-time": Part((), 300, 20, 20, 2 / 20),
}


def checkout(folder: Path, part: Part, **extras: float) -> list[str]:
    """A copy in a folder of its own. In a changed one the lines have moved too."""
    script = Path(tempfile.mkdtemp(dir=folder)) / "app.lua"
    text = "\n\n\n" + PROGRAM if extras else PROGRAM
    for name, extra in extras.items():
        text = text.replace(f"{name} = 0", f"{name} = {extra:.4f}", 1)
    script.write_text(text)
    return ["lua5.4", str(script), str(part.records)]


def compare(prefix: list[str], options: list[str], base: list[str], new: list[str]) -> Any:
    command = [*prefix, LUAPROF, "compare", "--json", *options, shlex.join(base), shlex.join(new)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def bare_cpu_time(command: list[str]) -> float:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def share_of(folder: Path, part: Part, knob: str) -> float:
    """Doubles some work to learn its percentage; for time, without luaprof."""
    base, doubled = checkout(folder, part), checkout(folder, part, **{knob: 1})
    if COUNTING[0] in part.options and part.kind != "in C":
        result = compare([], [*COUNTING], base, doubled)
        return float(result["totals"]["instructions"]["change_percent"])
    ratios = [bare_cpu_time(doubled) / bare_cpu_time(base) for _ in range(31)]
    return 100 * (statistics.median(ratios) - 1)


def plant(folder: Path, part: Part) -> list[tuple[str, list[str]]]:
    """Each changed version, with the function that is to be named."""
    if part.kind == "in C":
        return [
            ("parse", checkout(folder, part, scan=part.planted / share_of(folder, part, "scan")))
        ]
    shares = {function: share_of(folder, part, function) for function in FUNCTIONS}
    versions = []
    for function, share in shares.items():
        extras = {function: part.planted / share}
        if part.kind == "moved":
            saved = part.planted / 100 * share / (sum(shares.values()) - share)
            extras = {**dict.fromkeys(FUNCTIONS, -saved), function: part.planted / 100}
        versions.append((function, checkout(folder, part, **extras)))
    return versions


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


def measured(result: Any, part: Part) -> list[float]:
    found = result["functions"] if part.kind == "moved" else result["totals"].values()
    if part.kind == "in C":
        found = list(found)[1:]
    return [change["change_percent"] for change in found][:1]


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> bool:
    part = PARTS[name]
    count = arguments.comparisons or part.comparisons
    options = [*part.options, *([f"--runs={arguments.runs}"] if arguments.runs else [])]
    prefix = [] if arguments.perf else without_perf(folder)
    base, news = checkout(folder, part), [("", checkout(folder, part))]
    if part.planted:
        news = plant(folder, part)
    wrong, changes = 0, []
    with rivals():
        for function, new in (news * count)[:count]:
            result = compare(prefix, options, base, new)
            changes += measured(result, part)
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
