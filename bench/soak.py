#!/usr/bin/env python3
"""Whether --serve stays level beside an nginx that is scraped and reloaded for a long time.

Prints the launcher's and the server's memory and the files' size, as the most in each period.
"""

import argparse
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from rig import HERE, LUAPROF

sys.path.insert(0, str(HERE.parent / "tests/e2e"))

import hosts  # noqa: E402

PERIODS = 6
REQUESTS = 400  # in each second
SCRAPE, RELOAD = 5, 30  # seconds between two of them
PROFILES = ("heap", "allocs", "block", "goroutine")


def soak(session: hosts.Session, address: str) -> Iterator[tuple[float, ...]]:
    """Yields the three sizes at each scrape, in megabytes."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(page: str) -> bytes:
        with opener.open(f"{address}/{page}") as reply:
            return reply.read()

    for second in range(1, sys.maxsize):
        until = time.monotonic() + 1
        session.load("/item")
        if second % RELOAD == 0:
            session.launcher.send_signal(signal.SIGHUP)
            until += 1  # the old workers would close the next connections
        if second % SCRAPE == 0:
            for name in PROFILES:
                fetch(f"debug/pprof/{name}")
            memory = re.findall(rb"(?m)^luaprof_own_resident_memory\S+ (.*)", fetch("metrics"))
            disk = sum(file.stat().st_size for file in session.folder.glob("soak*.luaprof"))
            yield tuple(float(size) / 2**20 for size in (*memory, disk))
        time.sleep(max(until - time.monotonic(), 0))


def measure(session: hosts.Session, minutes: float) -> None:
    words = [LUAPROF, "attach", "--serve=0", "--save-on-stall=20ms", "-o", "soak"]
    with subprocess.Popen(
        [*words, str(session.launcher.pid)], cwd=session.folder, stderr=subprocess.PIPE, text=True
    ) as launcher:
        try:
            said = (re.search(r"http://[\d.:]+", line) for line in launcher.stderr)
            sizes = soak(session, next(filter(None, said))[0])
            subprocess.Popen(["cat"], stdin=launcher.stderr, stdout=subprocess.DEVNULL)
            print("| Until minute | Launcher | Server | Files |\n| --- | --- | --- | --- |")
            for period in range(1, PERIODS + 1):
                end, most = time.monotonic() + 60 * minutes / PERIODS, (0.0, 0.0, 0.0)
                while time.monotonic() < end:
                    most = tuple(map(max, most, next(sizes)))
                cells = " | ".join(f"{size:.1f} MB" for size in most)
                print(f"| {period * minutes / PERIODS:g} | {cells} |", flush=True)
        finally:
            launcher.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as name:
        folder = Path(name)
        folder.chmod(0o777)
        session = hosts.BareSession(folder, "nginx", (), REQUESTS, {"BUG": "block"})
        try:
            hosts.start_nginx(session)
            session.load("/item")
            measure(session, minutes)
        finally:
            session.abandon()


if __name__ == "__main__":
    main()
