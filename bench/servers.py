"""What real hosts and the launcher spend under wrk's load, and how large the recording grows."""

import re
import shutil
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import HERE, SCHEDULERS, Row, cpu_seconds_of, execute, in_turns, ratio

sys.path.insert(0, str(HERE.parent / "tests/e2e"))

import hosts  # noqa: E402

SECONDS = 2


@dataclass(frozen=True)
class Load:
    request_seconds: float  # of the host's CPU
    launcher_share: float = 0
    event_bytes: float = 0


def host_under(launcher: int) -> int:
    """The command is the launcher's first child."""
    return int(Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()[0])


def load(session: hosts.Session, is_bare: bool) -> Load:
    session.load("/item")  # once it listens, and to warm it up
    launcher = session.launcher.pid
    host = launcher if is_bare else host_under(launcher)
    before = cpu_seconds_of(host), cpu_seconds_of(launcher)
    url = f"http://{hosts.LOOPBACK}:{session.port}/item"
    run = execute(["wrk", "-t1", f"-c{hosts.CONNECTIONS}", f"-d{SECONDS}s", url])
    spent = cpu_seconds_of(host) - before[0], cpu_seconds_of(launcher) - before[1]
    requests = int(re.findall(r"(\d+) requests in", run.output)[0])
    session.launcher.send_signal(signal.SIGTERM)
    session.launcher.wait()
    if is_bare:
        return Load(spent[0] / requests)
    run.recording = session.folder / "run.luaprof"
    size = run.recording.stat().st_size
    return Load(spent[0] / requests, spent[1] / run.seconds, size / run.report["events"])


def serve(name: str, start: Callable[[hosts.Session], None], scheduler: str | None) -> Load:
    folder = Path(tempfile.mkdtemp(prefix="luaprof-bench-"))
    folder.chmod(0o777)
    kind = hosts.Session if scheduler else hosts.BareSession
    session = kind(folder, name, ("-q", f"--scheduler={scheduler}"), 200, {})
    try:
        start(session)
        return load(session, not scheduler)
    finally:
        session.abandon()
        shutil.rmtree(folder)


def rows(name: str, start: Callable[[hosts.Session], None], rounds: int) -> Iterator[Row]:
    modes = {mode or "bare": partial(serve, name, start, mode) for mode in (None, *SCHEDULERS)}
    loads = in_turns(modes, rounds)
    spent = {mode: [load.request_seconds for load in loads[mode]] for mode in modes}
    bare = statistics.median(spent["bare"]) * 1e6
    cells = [f"{ratio(spent[mode], spent['bare']) - 1:+.1%}" for mode in SCHEDULERS]
    yield Row(f"The {name} host's CPU for a request ({bare:.0f} us)", "+5%", cells)
    shares = [statistics.median(load.launcher_share for load in loads[mode]) for mode in SCHEDULERS]
    yield Row("The launcher's CPU beside it", "10% of a core", [f"{share:.1%}" for share in shares])
    sizes = [statistics.median(load.event_bytes for load in loads[mode]) for mode in SCHEDULERS]
    yield Row("Its recording, in bytes for an event", "6", [f"{size:.2f}" for size in sizes])


GROUPS = {
    "cqueues": partial(rows, "cqueues", hosts.start_cqueues),
    "haproxy": partial(rows, "haproxy", hosts.start_haproxy),
}
