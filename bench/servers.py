"""What real hosts and the launcher spend under wrk's load, and how large the recording grows.

The machine's speed changes from second to second by more than luaprof costs. So a host under each
scheduler and two twins without luaprof run side by side, and their loads take turns of a few
milliseconds. What the twins differ by shows how far the figures can be trusted. The hosts have one
CPU to themselves, as on a larger machine.
"""

import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import HERE, SCHEDULERS, Row, cpu_seconds_of, in_turns, report_of

sys.path.insert(0, str(HERE.parent / "tests/e2e"))

import hosts  # noqa: E402

TURN, TURNS = 0.01, 80  # seconds, and how many each host gets
STEADY = 0.5  # seconds of unbroken load, in which the launcher is measured
TWINS = ("bare", "twin")

Start = Callable[[hosts.Session], None]


@dataclass
class Loaded:
    """A host, and a wrk that is stopped between its turns."""

    session: hosts.Session
    host: int
    wrk: subprocess.Popen[str]
    cpu_before: float

    def take_turn(self, seconds: float = TURN) -> None:
        self.wrk.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        self.wrk.send_signal(signal.SIGSTOP)

    def seconds_a_request(self) -> float:
        self.wrk.send_signal(signal.SIGCONT)
        while self.wrk.poll() is None:  # only its first thread heeds the signal
            self.wrk.send_signal(signal.SIGINT)
            time.sleep(TURN)
        requests = int(re.findall(r"(\d+) requests in", self.wrk.communicate()[0])[0])
        return (cpu_seconds_of(self.host) - self.cpu_before) / requests


def wrk_for(session: hosts.Session, seconds: int) -> list[str]:
    url = f"http://{hosts.LOOPBACK}:{session.port}/item"
    return ["wrk", "-t1", f"-c{hosts.CONNECTIONS}", f"-d{seconds}s", "--timeout=60s", url]


@contextmanager
def loaded(name: str, start: Start, mode: str, cpus: list[int]) -> Iterator[Loaded]:
    folder = Path(tempfile.mkdtemp(prefix="luaprof-bench-"))
    folder.chmod(0o777)
    kind = hosts.BareSession if mode in TWINS else hosts.Session
    session = kind(folder, name, ("-q", f"--scheduler={mode}"), 2000, {})
    try:
        start(session)
        session.load("/item")  # once it listens, and to warm it up
        host = session.launcher.pid
        if mode not in TWINS:  # the command is the launcher's first child
            host = int(Path(f"/proc/{host}/task/{host}/children").read_text().split()[0])
        for thread in os.listdir(f"/proc/{host}/task"):
            os.sched_setaffinity(int(thread), cpus[-1:])
        before = cpu_seconds_of(host)
        with subprocess.Popen(wrk_for(session, 600), stdout=subprocess.PIPE, text=True) as wrk:
            try:
                time.sleep(2 * TURN)
                wrk.send_signal(signal.SIGSTOP)
                yield Loaded(session, host, wrk, before)
            finally:
                wrk.kill()
    finally:
        session.abandon()
        shutil.rmtree(folder)


def launcher_figures(session: hosts.Session) -> tuple[float, float]:
    """Its share of a core, and the bytes of an event."""
    with subprocess.Popen(wrk_for(session, 600), stdout=subprocess.DEVNULL) as wrk:
        time.sleep(STEADY / 5)
        before = cpu_seconds_of(session.launcher.pid)
        time.sleep(STEADY)
        share = (cpu_seconds_of(session.launcher.pid) - before) / STEADY
        wrk.kill()
    session.launcher.terminate()
    session.launcher.wait()
    recording = session.folder / "run.luaprof"
    return share, recording.stat().st_size / report_of(recording)["events"]


def measure(name: str, start: Start) -> dict[str, float]:
    cpus = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, cpus[:-1] or cpus)
        modes = {
            mode: stack.enter_context(loaded(name, start, mode, cpus))
            for mode in (*TWINS, *SCHEDULERS)
        }
        in_turns({mode: each.take_turn for mode, each in modes.items()}, TURNS)
        seconds = {mode: each.seconds_a_request() for mode, each in modes.items()}
        figures = {"base": statistics.mean(seconds[twin] for twin in TWINS)}
        figures["twin"] = seconds["twin"] / seconds["bare"] - 1
        for mode in SCHEDULERS:
            figures[mode] = seconds[mode] / figures["base"] - 1
            figures[f"{mode} share"], figures[f"{mode} size"] = launcher_figures(
                modes[mode].session
            )
        return figures


def rows(name: str, start: Start, rounds: int) -> Iterator[Row]:
    results = [measure(name, start) for _ in range(2 * rounds)]

    def mean(key: str) -> float:
        return statistics.mean(result[key] for result in results)

    def with_error(key: str) -> str:
        error = statistics.stdev(result[key] for result in results) / len(results) ** 0.5
        return f"{mean(key):+.1%} ± {100 * error:.1f}"

    yield Row(
        f"The {name} host's CPU for a request ({mean('base') * 1e6:.0f} us)",
        "+2%",
        [with_error(mode) for mode in SCHEDULERS],
        f"Without luaprof {with_error('twin')}",
    )
    shares, sizes = ([mean(f"{mode} {key}") for mode in SCHEDULERS] for key in ("share", "size"))
    yield Row("The launcher's CPU beside it", "10% of a core", [f"{share:.1%}" for share in shares])
    yield Row("Its recording, in bytes for an event", "6", [f"{size:.1f}" for size in sizes])


GROUPS = {
    "cqueues": partial(rows, "cqueues", hosts.start_cqueues),
    "haproxy": partial(rows, "haproxy", hosts.start_haproxy),
    "nginx": partial(rows, "nginx", partial(hosts.start_nginx, master=False)),
}
