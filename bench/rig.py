"""What the benchmarks share: running a command with or without luaprof, and taking turns."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("LUAPROF_BUILD", HERE.parent / "build")).resolve()
LUAPROF = str(BUILD / "cli/luaprof")
SCHEDULERS = ("perf", "proc")
WORK = HERE / "work.lua"

Words = Iterable[str | int | Path]
Figure = TypeVar("Figure")


class Failure(Exception):
    """A run that gave no figure."""


@dataclass(frozen=True)
class Row:
    """A row of the table: a cell for each scheduler, and what the alternatives cost."""

    work: str
    limit: str
    cells: list[str]
    others: str = ""


@dataclass
class Run:
    """The figures are the command's own, without its children."""

    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    ended: float  # by the wall clock
    recording: Path | None = None

    @cached_property
    def report(self) -> dict[str, Any]:
        return report_of(self.recording)


def report_of(recording: Path | None) -> dict[str, Any]:
    return json.loads(execute([LUAPROF, "report", "--json", str(recording)]).output)


def cpu_seconds_of(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def peak_bytes_until_exit(pid: int) -> int:
    peak = 0
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        with suppress(IndexError):  # it is ending
            peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
        time.sleep(0.01)
    return peak


def execute(command: Words, watch_memory: bool = False, **environment: str) -> Run:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.monotonic()
        try:
            process = subprocess.Popen(
                words, stdout=out, stderr=errors, env=os.environ | environment
            )
        except OSError as error:
            raise Failure(str(error)) from error
        peak = peak_bytes_until_exit(process.pid) if watch_memory else 0
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds, ended, cpu = time.monotonic() - start, time.time(), cpu_seconds_of(process.pid)
        out.seek(0)
        errors.seek(0)
        if process.wait():
            raise Failure(errors.read().strip() or f"{words[0]} ended with {process.returncode}")
        return Run(out.read(), seconds, cpu, peak, ended)


@contextmanager
def profiled(
    command: Words, scheduler: str, *options: str, watch_memory: bool = False, **environment: str
) -> Iterator[Run]:
    """The run's recording lasts for the block."""
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        launcher = [LUAPROF, "run", "-o", f"{folder}/run", f"--scheduler={scheduler}", *options]
        run = execute([*launcher, "--", *command], watch_memory, **environment)
        run.recording = Path(folder, "run.luaprof")
        yield run


def in_turns(modes: dict[str, Callable[[], Figure]], rounds: int) -> dict[str, list[Figure]]:
    """Runs each mode once a round, so that a change in the machine's speed falls on all alike."""
    names = list(modes)
    results: dict[str, list[Figure]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)  # no mode always follows the same one
        for name in names[first:] + names[:first]:
            results[name].append(modes[name]())
    return results


def ratio(values: list[float], bases: list[float]) -> float:
    """The median over the rounds."""
    return statistics.median(value / base for value, base in zip(values, bases, strict=True))


def excess(values: list[float], bases: list[float]) -> float:
    return statistics.median(value - base for value, base in zip(values, bases, strict=True))


def medians(measure: Callable[[str], list[float]], rounds: int) -> list[list[float]]:
    """For each figure that `measure` gives, its median with each scheduler."""
    results = in_turns({name: partial(measure, name) for name in SCHEDULERS}, rounds)
    by_scheduler = [
        list(map(statistics.median, zip(*results[name], strict=True))) for name in SCHEDULERS
    ]
    return [list(pair) for pair in zip(*by_scheduler, strict=True)]
