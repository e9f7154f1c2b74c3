#!/usr/bin/env python3
"""Measures what luaprof costs a program. `make bench BENCH_FLAGS=--help` lists the options.

Each workload runs in each mode once a round, so that a change in the machine's speed falls on all
modes alike. A workload times itself, which leaves out start-up and the writing of reports.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("LUAPROF_BUILD", HERE.parent / "build")).resolve()
LUAPROF = str(BUILD / "cli/luaprof")


class Failure(Exception):
    """A run that gave no figure."""


@dataclass(frozen=True)
class Workload:
    """A command that takes a count of operations, and prints the seconds that they took."""

    name: str
    command: tuple[str, ...]
    operation: str
    count: int


@dataclass(frozen=True)
class Result:
    seconds: float
    resumes: int | None = None
    lost: int | None = None


@dataclass(frozen=True)
class Mode:
    name: str
    run: Callable[[list[str]], Result]
    share: float = 1  # of the workload's count: a slow mode does less


def execute(command: list[str], **environment: str) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    except OSError as error:
        raise Failure(str(error)) from error
    if done.returncode:
        raise Failure(done.stderr.strip() or f"{command[0]} ended with {done.returncode}")
    return done


def bare(command: list[str]) -> Result:
    return Result(float(execute(command).stdout))


def profiled(options: list[str], command: list[str]) -> Result:
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        done = execute([LUAPROF, "run", "-q", "-o", f"{folder}/run", *options, "--", *command])
        report = json.loads(execute([LUAPROF, "report", "--json", f"{folder}/run.luaprof"]).stdout)
    resumes = sum(group["resumes"] for group in report["coroutines"])
    return Result(float(done.stdout), resumes, report["lost_events"])


def cpu_clock(command: list[str]) -> Result:
    library = BUILD / "bench/cpu_clock.so"
    done = execute(
        command, LUA_INIT=f"assert(package.loadlib([[{library}]], 'cpu_clock_install'))()"
    )
    return Result(float(done.stdout), int(done.stderr.split()[0]))


SWITCH = str(HERE / "switch.lua")
WORKLOADS = [
    Workload("switch, static lua5.4", ("lua5.4", SWITCH), "resume and yield", 10**7),
    Workload(
        "switch, shared liblua5.4", (f"{BUILD}/bench/host", SWITCH), "resume and yield", 10**7
    ),
]

# The others are compared with the first.
MODES = [
    Mode("bare", bare),
    Mode("luaprof --scheduler perf", partial(profiled, ["--scheduler=perf"])),
    Mode("luaprof --scheduler proc", partial(profiled, ["--scheduler=proc"])),
    Mode("thread CPU clock at each switch", cpu_clock, share=0.1),
]


@dataclass
class Series:
    """The runs of one workload in one mode."""

    mode: Mode
    count: int
    results: list[Result]
    failure: str = ""

    def costs_ns(self) -> list[float]:
        return [result.seconds * 1e9 / self.count for result in self.results]


def measure(workload: Workload, rounds: int, scale: float) -> list[Series]:
    table = [Series(mode, max(round(workload.count * scale * mode.share), 1), []) for mode in MODES]
    for turn in range(rounds):
        first = turn % len(table)  # no mode always follows the same one
        for series in table[first:] + table[:first]:
            if series.failure:
                continue
            try:
                series.results.append(series.mode.run([*workload.command, str(series.count)]))
            except Failure as failure:
                series.failure = str(failure)
    return table


def figure(combine: Callable[[list[int]], int], values: list[int | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{combine(known):,}" if known else "-"


def print_line(name: str, *cells: str) -> None:
    print(f"  {name:<32}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def print_series(series: Series, base: Series) -> None:
    if series.failure:
        print(f"  {series.mode.name:<32}failed: {series.failure}")
        return
    costs = series.costs_ns()
    median = statistics.median(costs)
    base_median = 0 if base.failure else statistics.median(base.costs_ns())
    print_line(
        series.mode.name,
        f"{median:.0f}",
        f"{min(costs):.0f}-{max(costs):.0f}",
        f"{median / base_median:.2f}" if base_median else "-",
        f"{series.count:,}",
        figure(min, [result.resumes for result in series.results]),
        figure(sum, [result.lost for result in series.results]),
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="runs of each (default: 7)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's count")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="workloads with TEXT in the name"
    )
    options = parser.parse_args()
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    options.workloads = [workload for workload in WORKLOADS if options.only in workload.name]
    if not options.workloads:
        parser.error(f"no workload has {options.only!r} in its name")
    return options


def main() -> int:
    options = parse_options()
    failed = False
    print(f"Medians of {options.rounds} interleaved runs, in the program's own CPU time.")
    print("RESUMES is the fewest seen in a run; LOST counts events over all runs.")
    for workload in options.workloads:
        print(f"\n{workload.name}: ns for each {workload.operation}", flush=True)
        table = measure(workload, options.rounds, options.scale)
        print_line("MODE", "MEDIAN", "RANGE", "RATIO", "COUNT", "RESUMES", "LOST")
        for series in table:
            print_series(series, table[0])
            failed |= bool(series.failure)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
