"""What one operation costs the program. Each workload times itself, in its own CPU time.

One copy of the program is started for each mode, and they take turns at bursts of some 20 ms. So
they meet the same machine, whose speed changes from second to second.
"""

import os
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import (
    BUILD,
    HERE,
    LUAPROF,
    SCHEDULERS,
    WORK,
    Failure,
    Row,
    excess,
    execute,
    in_turns,
    medians,
    profiled,
    ratio,
    report_of,
)

BURSTS = 10

Burst = Callable[[], float]  # gives the nanoseconds for each operation
Mode = Callable[[list[str], int], AbstractContextManager[Burst]]


@contextmanager
def alone(command: list[str], count: int, **environment: str) -> Iterator[Burst]:
    def burst() -> float:
        assert process.stdin and process.stdout
        process.stdin.write(b"\n")
        seconds = process.stdout.readline()
        if not seconds:
            raise Failure(f"{command[0]} ended with {process.wait()}")
        return float(seconds) * 1e9 / count

    words, pipe = [*command, str(count), "on request"], subprocess.PIPE
    with subprocess.Popen(words, 0, None, pipe, pipe, env=os.environ | environment) as process:
        burst()  # to warm it up
        yield burst


@contextmanager
def recorded(option: str, command: list[str], count: int) -> Iterator[Burst]:
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        with alone(
            [LUAPROF, "run", "-qo", f"{folder}/run", option, "--", *command], count
        ) as burst:
            yield burst
        if report_of(Path(folder, "run.luaprof"))["lost_events"]:
            raise Failure("events were lost, which is cheaper than recording them")


def cpu_clock(command: list[str], count: int) -> AbstractContextManager[Burst]:
    install = f"assert(package.loadlib([[{BUILD}/bench/cpu_clock.so]], 'cpu_clock_install'))()"
    return alone(command, count // 10, LUA_INIT=install)


CPU_CLOCK = ("CPU clock", cpu_clock)
SETHOOK = ("`debug.sethook`", partial(alone, LUA_INIT=f"dofile [[{HERE}/sethook.lua]]"))
JIT_PROFILER = ("`-jp`", lambda words, n: alone([words[0], "-jp=Fi1,/dev/null", *words[1:]], n))
PERF_RECORD = ["perf", "record", "-q", "-e", "task-clock", "-F", "1000", "--call-graph", "dwarf"]


@contextmanager
def perf_recorded(command: list[str], count: int) -> Iterator[Burst]:
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        with alone([*PERF_RECORD, "-N", "-o", f"{folder}/data", "--", *command], count) as burst:
            yield burst


PERF = ("`perf record`", perf_recorded)
NO_SAMPLES = ("`--memory-rate 0`", partial(recorded, "--memory-rate=0"))
COUNTED = (
    "`--count-instructions`",
    lambda words, n: recorded("--count-instructions", words, n // 10),
)


@dataclass(frozen=True)
class Cost:
    work: str
    limit: str
    command: list[str]
    count: int  # in a burst
    others: tuple[tuple[str, Mode], ...] = ()

    def measure(self, rounds: int) -> dict[str, list[float]]:
        """Each round has new processes, since their addresses move their speed too."""
        own = {name: partial(recorded, f"--scheduler={name}") for name in SCHEDULERS}
        modes = {"bare": alone, **own, **dict(self.others)}
        times: dict[str, list[float]] = {name: [] for name in modes}
        for _ in range(rounds):
            with ExitStack() as stack:
                bursts = {
                    name: stack.enter_context(mode(self.command, self.count))
                    for name, mode in modes.items()
                }
                for name, more in in_turns(bursts, BURSTS).items():
                    times[name] += more
        return times

    def __call__(self, rounds: int) -> Iterator[Row]:
        times = self.measure(2 * rounds)
        bare = times["bare"]
        cells = [
            f"{ratio(times[name], bare):.3f} ×, {excess(times[name], bare):+,.0f} ns"
            for name in SCHEDULERS
        ]
        others = ", ".join(f"{name} {ratio(times[name], bare):.2f} ×" for name, _ in self.others)
        yield Row(f"{self.work} ({statistics.median(bare):,.0f} ns)", self.limit, cells, others)


def lua(program: str, kind: str) -> list[str]:
    return [program, str(WORK), kind]


def calls(kind: str) -> list[str]:
    return [f"{BUILD}/bench/calls", kind]


def zones(rounds: int) -> Iterator[Row]:
    """The program itself takes turns between zones, clock reads and empty calls."""

    def with_luaprof(scheduler: str) -> list[float]:
        with profiled([BUILD / "bench/zone"], scheduler, "-q") as run:
            literal, clock, _, variable, count = map(float, run.output.split())
            if sum(zone["count"] for zone in run.report["zones"]) != count:
                raise Failure("zones were lost")
            return [literal / clock, variable / clock]

    def without() -> float:
        zone, _, empty, _, _ = map(float, execute([BUILD / "bench/zone"]).output.split())
        return zone / empty

    literal, variable = (
        [f"{ratio:.2f} ×" for ratio in ratios] for ratios in medians(with_luaprof, 2 * rounds)
    )
    bare = statistics.median(without() for _ in range(2 * rounds))
    yield Row("A zone from C, against two clock reads", "1.6 ×", literal)
    yield Row("The same without luaprof, against two empty calls", "1 ×", [f"{bare:.2f} ×"] * 2)
    yield Row("A zone whose name is in a variable, against two clock reads", "", variable)


def sampling(program: str, count: int, rounds: int) -> Iterator[Row]:
    """perf only stores the stacks. It unwinds them later, in `perf script`."""
    command = [*lua(program, "compute"), str(count)]

    def launcher_share(scheduler: str) -> list[float]:
        with profiled(command, scheduler, "-q") as run:
            return [run.cpu_seconds / float(run.output)]

    def perf_shares() -> tuple[float, float]:
        with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
            run = execute([*PERF_RECORD, "-N", "-o", f"{folder}/data", "--", *command])
            later = execute(["perf", "script", "--no-inline", "-i", f"{folder}/data"])
        return run.cpu_seconds / float(run.output), later.cpu_seconds / float(run.output)

    (shares,) = medians(launcher_share, rounds)
    now, later = map(statistics.median, zip(*(perf_shares() for _ in range(rounds)), strict=True))
    yield Row(
        f"The launcher's CPU beside {program} that computes",
        "10% of a core",
        [f"{share:.1%}" for share in shares],
        f"`perf record` {now:.1%}, and {later:.1%} to unwind",
    )


def native_shares(rounds: int) -> Iterator[Row]:
    """Both profilers watch the same run, and their samples add up over the rounds."""
    script = "local work = require('natives') while os.clock() < 2 do work() end"
    ours: Counter[str] = Counter()
    theirs: Counter[str] = Counter()
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
            launcher = [LUAPROF, "run", "-qo", f"{folder}/run", "--", "lua5.4", "-e", script]
            both = [*PERF_RECORD, "-N", "-o", f"{folder}/data", "--", *launcher]
            execute(both, LUA_CPATH=f"{BUILD}/bench/?.so")
            leaves = execute(["perf", "script", "-G", "-F", "ip,sym", "-i", f"{folder}/data"])
            theirs.update(leaves.output.split())
            for row in report_of(Path(folder, "run.luaprof"))["native"]:
                ours[row["name"]] += row["self_ns"]
    parts = ("small_part", "medium_part", "large_part")
    if not all(ours[part] and theirs[part] for part in parts):
        raise Failure("a profiler did not see all three functions")
    own, other = (
        [100 * seen[part] / sum(seen[each] for each in parts) for part in parts]
        for seen in (ours, theirs)
    )
    worst = max(abs(a - b) for a, b in zip(own, other, strict=True))
    shown = ["/".join(f"{share:.1f}" for share in shares) for shares in (own, other)]
    if worst > 3:
        raise Failure(f"the shares are {shown[0]}, and by perf record {shown[1]}")
    yield Row(
        "The shares of three C functions, against `perf record`",
        "3 points",
        [f"{shown[0]}, off by {worst:.1f}", "-"],
        f"`perf record` {shown[1]}",
    )


SHARED = f"{BUILD}/bench/host"
GROUPS = {
    "switch": Cost(
        "Resume and yield on 5.4, four frames deep",
        "1.25 ×",
        lua("lua5.4", "switch"),
        200_000,
        (CPU_CLOCK, SETHOOK),
    ),
    "switch-shared": Cost(
        "The same on the shared liblua5.4", "1.25 ×", lua(SHARED, "switch"), 200_000
    ),
    "switch-luajit": Cost(
        "The same on LuaJIT", "adds no more", lua("luajit", "switch"), 200_000, (JIT_PROFILER,)
    ),
    "compute": Cost(
        "Lua that computes, on 5.4",
        "1.02 ×",
        lua("lua5.4", "compute"),
        30_000,
        (PERF, SETHOOK, COUNTED),
    ),
    "compute-luajit": Cost(
        "The same on LuaJIT", "1.02 ×", lua("luajit", "compute"), 100_000, (PERF, JIT_PROFILER)
    ),
    "sampling": partial(sampling, "lua5.4", 3_000_000),
    "sampling-luajit": partial(sampling, "luajit", 15_000_000),
    "native-shares": native_shares,
    **{
        f"allocate-{program}": Cost(
            work, "1.05 ×", lua(program, "allocate"), 150_000, (NO_SAMPLES,)
        )
        for program, work in (
            ("lua5.4", "A loop that only makes tables, on 5.4"),
            ("lua5.1", "The same on 5.1"),
            ("lua5.2", "The same on 5.2"),
            ("lua5.3", "The same on 5.3"),
            ("luajit", "The same on LuaJIT"),
        )
    },
    "pcall": Cost("`pcall`", "1.15 ×", lua("lua5.4", "pcall"), 300_000),
    "pcall-shared": Cost(
        "The same on the shared liblua5.4", "1.15 ×", lua(SHARED, "pcall"), 300_000
    ),
    "write": Cost("Buffered `io.write`", "1.15 ×", lua("lua5.4", "write"), 200_000),
    "lines": Cost("Buffered `io.lines`", "1.15 ×", lua("lua5.4", "lines"), 100_000),
    "clock": Cost("One clock read, for scale", "", calls("clock"), 200_000),
    "mutex": Cost(
        "Uncontended mutex lock and unlock", "adds under a clock read", calls("mutex"), 1_000_000
    ),
    "read": Cost("A `read` that does not block", "1.15 ×", calls("read"), 100_000),
    "block": Cost(
        "A byte to another thread and back, on one CPU", "1.5 ×; 1.25 ×", calls("block"), 4_000
    ),
    "zones": zones,
}
