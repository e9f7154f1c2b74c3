"""What real hosts and the launcher spend under wrk's load, and how large the recording grows.

A host under luaprof and a twin without it get short bursts of load in turns, since the machine's
speed changes from second to second by more than luaprof costs.
"""

import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import HERE, Row, cpu_seconds_of, in_turns, medians, ratio, report_of

sys.path.insert(0, str(HERE.parent / "tests/e2e"))

import hosts  # noqa: E402

BURST = 0.15  # seconds

Start = Callable[[hosts.Session], None]


@dataclass(frozen=True)
class Burst:
    request_seconds: float  # of the host's CPU
    launcher_share: float


def burst(session: hosts.Session) -> Burst:
    host = launcher = session.launcher.pid
    if not isinstance(session, hosts.BareSession):  # the command is the launcher's first child
        host = int(Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()[0])
    start, host_before, launcher_before = time.monotonic(), *map(cpu_seconds_of, (host, launcher))
    words = ["wrk", "-t1", f"-c{hosts.CONNECTIONS}", f"http://{hosts.LOOPBACK}:{session.port}/item"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as wrk:
        time.sleep(BURST)
        wrk.send_signal(signal.SIGINT)
        share = (cpu_seconds_of(launcher) - launcher_before) / (time.monotonic() - start)
        requests = int(re.findall(r"(\d+) requests in", wrk.communicate()[0])[0])
    return Burst((cpu_seconds_of(host) - host_before) / requests, share)


@contextmanager
def serving(name: str, start: Start, scheduler: str | None) -> Iterator[hosts.Session]:
    folder = Path(tempfile.mkdtemp(prefix="luaprof-bench-"))
    folder.chmod(0o777)
    kind = hosts.Session if scheduler else hosts.BareSession
    session = kind(folder, name, ("-q", f"--scheduler={scheduler}"), 200, {})
    try:
        start(session)
        session.load("/item")  # once it listens, and to warm it up
        yield session
    finally:
        session.abandon()
        shutil.rmtree(folder)


def measure(name: str, start: Start, scheduler: str) -> list[float]:
    """The bare host's seconds for a request, the ratio, the launcher's share, an event's bytes."""
    with serving(name, start, None) as bare, serving(name, start, scheduler) as recorded:
        bursts = in_turns({"bare": partial(burst, bare), "own": partial(burst, recorded)}, 20)
        recorded.launcher.terminate()
        recorded.launcher.wait()
        recording = recorded.folder / "run.luaprof"
        size = recording.stat().st_size / report_of(recording)["events"]
    bases, own = ([burst.request_seconds for burst in bursts[key]] for key in ("bare", "own"))
    share = statistics.median(burst.launcher_share for burst in bursts["own"])
    return [statistics.median(bases), ratio(own, bases), share, size]


def rows(name: str, start: Start, rounds: int) -> Iterator[Row]:
    bases, ratios, shares, sizes = medians(partial(measure, name, start), rounds)
    work = f"The {name} host's CPU for a request ({statistics.mean(bases) * 1e6:.0f} us)"
    yield Row(work, "+5%", [f"{ratio - 1:+.1%}" for ratio in ratios])
    yield Row("The launcher's CPU beside it", "10% of a core", [f"{share:.1%}" for share in shares])
    yield Row("Its recording, in bytes for an event", "6", [f"{size:.1f}" for size in sizes])


GROUPS = {
    "cqueues": partial(rows, "cqueues", hosts.start_cqueues),
    "haproxy": partial(rows, "haproxy", hosts.start_haproxy),
}
