"""What luaprof itself takes, from an empty script to very many events and coroutines."""

import os
from collections.abc import Iterator
from functools import partial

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
)

MB = 1e6
SWITCHES = 10_000_000


def empty(rounds: int) -> Iterator[Row]:
    command = ["lua5.4", "/dev/null"]

    def recorded(scheduler: str) -> float:
        with profiled(command, scheduler) as run:
            return run.seconds

    modes = {"bare": lambda: execute(command).seconds} | {
        name: partial(recorded, name) for name in SCHEDULERS
    }
    times = in_turns(modes, 5 * rounds)
    cells = [f"{excess(times[name], times['bare']) * 1e3:.1f} ms" for name in SCHEDULERS]
    yield Row("Start and finish around an empty script", "30 ms", cells)


def losses(scheduler: str, cpus: list[int]) -> str:
    """Every switch must be either recorded or counted as lost."""
    command = [
        "taskset",
        "-c",
        ",".join(map(str, cpus)),
        BUILD / "bench/host",
        HERE / "flat_out.lua",
        10,
    ]
    with profiled(command, scheduler, "-q", THREADS="2") as run:
        made = 2 * sum(map(int, run.output.split()))
        kept = 2 * sum(group["resumes"] for group in run.report["coroutines"])
        lost, folded = run.report["lost_events"], 2 * run.report["folded_resumes"]
    if abs(kept + lost - made) > made / 1e4:  # a gap may part a resume from its yield
        raise Failure(f"of {made:,} events, {kept:,} were kept and {lost:,} counted as lost")
    shares = [f"{count / made:.1%}" if count else "none" for count in (lost, folded)]
    return f"{shares[0]} of {made / 1e6:.0f} million lost, {shares[1]} folded"


def flat_out(_: int) -> Iterator[Row]:
    cpus = sorted(os.sched_getaffinity(0))
    work = "Two threads switching flat out for 10 s, with a CPU left for luaprof"
    yield Row(work, "no loss", [losses(name, cpus[1:] or cpus) for name in SCHEDULERS])
    yield Row("The same on every CPU", "no loss", [losses(name, cpus) for name in SCHEDULERS])


def growth(kind: str, count: int, scheduler: str) -> list[float]:
    then = "io.stdout:write(require('socket').gettime())"
    command = ["lua5.4", "-e", f"loadfile([[{WORK}]])('{kind}', {count}) {then}"]
    with profiled(command, scheduler, watch_memory=True) as run:
        report = execute([LUAPROF, "report", str(run.recording)], watch_memory=True)
        lost = run.report["lost_events"]
        middle = f"--begin={run.report['duration_ns'] * 99 // 100}ns"
        window = execute([LUAPROF, "report", middle, str(run.recording)])
        rate = run.report["events"] / report.seconds
        return [
            run.ended - float(run.output.split()[1]),
            rate,
            run.peak_bytes,
            report.peak_bytes,
            window.seconds,
            lost / (lost + run.report["events"]),
        ]


def long_runs(kind: str, count: int, things: str, rounds: int) -> Iterator[Row]:
    small = medians(partial(growth, kind, count), 1 + rounds // 3)
    large = medians(partial(growth, kind, 10 * count), 1)
    limits = ("2 s", "10") if kind == "switch" else ("", "")
    rows = [
        (
            f"Exit to both files, after {count // 10**6} million {things}, and ten times that",
            limits[0],
            1,
            "{:.2f}; {:.1f} s",
        ),
        ("`report` of those, in million events a second", limits[1], 1e6, "{:.0f}; {:.0f}"),
        ("The launcher's memory", "no growth", MB, "{:.0f}; {:.0f} MB"),
        ("The memory of `report`", "no growth", MB, "{:.0f}; {:.0f} MB"),
        ("`report` of the last hundredth", "", 1e-3, "{:.0f}; {:.0f} ms"),
        ("Events lost from them", "", 1e-2, "{:.2g}%; {:.2g}%"),
    ]
    for (work, limit, unit, form), first, second in zip(rows, small, large, strict=True):
        yield Row(
            work,
            limit,
            [form.format(a / unit, b / unit) for a, b in zip(first, second, strict=True)],
        )


def crowd(_: int) -> Iterator[Row]:
    def measure(scheduler: str) -> list[float]:
        with profiled(
            ["lua5.4", HERE / "crowd.lua", 10**6, 3 * 10**6], scheduler, watch_memory=True
        ) as run:
            if run.report["coroutines"][0]["count"] != 10**6:
                raise Failure("coroutines were lost")
            return [run.peak_bytes]

    cells = [f"{peak / MB:.0f} MB" for peak in medians(measure, 1)[0]]
    yield Row("The launcher's memory with a million live coroutines", "400 MB", cells)


GROUPS = {
    "empty": empty,
    "flat-out": flat_out,
    "events": partial(long_runs, "switch", SWITCHES, "switches"),
    "finished": partial(long_runs, "churn", 10**6, "coroutines"),
    "crowd": crowd,
}
