"""What one operation costs the program. Each workload times itself, in its own CPU time."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from rig import (
    BUILD,
    HERE,
    SCHEDULERS,
    WORK,
    Failure,
    Row,
    Words,
    excess,
    execute,
    in_turns,
    profiled,
    ratio,
)

Timing = Callable[[list[str], int], float]  # a command and a count, to nanoseconds for each


def alone(command: Words, count: int, **environment: str) -> float:
    return float(execute([*command, count], **environment).output.split()[0]) * 1e9 / count


def recorded(scheduler: str, command: Words, count: int, options: tuple[str, ...] = ()) -> float:
    with profiled([*command, count], scheduler, "-q", *options) as run:
        if run.report["lost_events"]:
            raise Failure(f"{run.report['lost_events']:,} events were lost, which is cheaper")
        return float(run.output) * 1e9 / count


def cpu_clock(command: list[str], count: int) -> float:
    install = f"assert(package.loadlib([[{BUILD}/bench/cpu_clock.so]], 'cpu_clock_install'))()"
    return alone(command, count // 10, LUA_INIT=install)


def sethook(command: list[str], count: int) -> float:
    return alone(command, count, LUA_INIT=f"dofile [[{HERE}/sethook.lua]]")


def jit_profiler(command: list[str], count: int) -> float:
    return alone([command[0], "-jp=Fi1,/dev/null", *command[1:]], count)


def counted(command: list[str], count: int) -> float:
    return recorded("proc", command, count // 10, ("--count-instructions",))


CPU_CLOCK = ("CPU clock", cpu_clock)
SETHOOK = ("`debug.sethook`", sethook)
JIT_PROFILER = ("`-jp`", jit_profiler)
COUNTED = ("`--count-instructions`", counted)


@dataclass(frozen=True)
class Cost:
    work: str
    limit: str
    command: list[str]
    count: int
    others: tuple[tuple[str, Timing], ...] = ()

    def __call__(self, rounds: int) -> Iterator[Row]:
        modes = {
            "bare": alone,
            **{name: partial(recorded, name) for name in SCHEDULERS},
            **dict(self.others),
        }
        times = in_turns(
            {name: partial(mode, self.command, self.count) for name, mode in modes.items()},
            3 * rounds,
        )
        bare = times["bare"]
        cells = [
            f"{ratio(times[name], bare):.3f} × ({excess(times[name], bare):+,.0f} ns)"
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

    def with_luaprof(scheduler: str) -> float:
        with profiled([BUILD / "bench/zone"], scheduler, "-q") as run:
            zone, clock, _, count = map(float, run.output.split())
            if sum(zone["count"] for zone in run.report["zones"]) != count:
                raise Failure("zones were lost")
            return zone / clock

    def without() -> float:
        zone, _, empty, _ = map(float, execute([BUILD / "bench/zone"]).output.split())
        return zone / empty

    modes = {"bare": without, **{name: partial(with_luaprof, name) for name in SCHEDULERS}}
    ratios = {
        name: statistics.median(values) for name, values in in_turns(modes, 1 + rounds // 3).items()
    }
    yield Row(
        "A zone from C, against two clock reads",
        "1.6 ×",
        [f"{ratios[name]:.2f} ×" for name in SCHEDULERS],
    )
    yield Row(
        "The same without luaprof, against two empty calls", "1 ×", [f"{ratios['bare']:.2f} ×"] * 2
    )


SHARED = f"{BUILD}/bench/host"
GROUPS = {
    "switch": Cost(
        "Resume and yield on 5.4, four frames deep",
        "1.5 ×",
        lua("lua5.4", "switch"),
        2_000_000,
        (CPU_CLOCK, SETHOOK),
    ),
    "switch-shared": Cost(
        "The same on the shared liblua5.4", "1.5 ×", lua(SHARED, "switch"), 2_000_000
    ),
    "switch-luajit": Cost(
        "The same on LuaJIT", "adds no more", lua("luajit", "switch"), 2_000_000, (JIT_PROFILER,)
    ),
    "compute": Cost(
        "Lua that computes, on 5.4", "1.02 ×", lua("lua5.4", "compute"), 300_000, (SETHOOK, COUNTED)
    ),
    "compute-luajit": Cost(
        "The same on LuaJIT", "1.02 ×", lua("luajit", "compute"), 1_000_000, (JIT_PROFILER,)
    ),
    "pcall": Cost("`pcall`", "1.15 ×", lua("lua5.4", "pcall"), 3_000_000),
    "pcall-shared": Cost(
        "The same on the shared liblua5.4", "1.15 ×", lua(SHARED, "pcall"), 3_000_000
    ),
    "write": Cost("Buffered `io.write`", "1.15 ×", lua("lua5.4", "write"), 2_000_000),
    "lines": Cost("Buffered `io.lines`", "1.15 ×", lua("lua5.4", "lines"), 1_000_000),
    "clock": Cost("One clock read, for scale", "", calls("clock"), 2_000_000),
    "mutex": Cost(
        "Uncontended mutex lock and unlock", "adds under a clock read", calls("mutex"), 10_000_000
    ),
    "read": Cost("A `read` that does not block", "1.15 ×", calls("read"), 1_000_000),
    "block": Cost(
        "A byte to another thread and back, which blocks twice", "", calls("block"), 10_000
    ),
    "zones": zones,
}
