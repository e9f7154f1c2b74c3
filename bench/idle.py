"""What the launcher spends beside a program that does nothing."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial

from rig import BUILD, LUAPROF, Row, cpu_seconds_of, medians

SETTLING, WATCHED = 1.5, 2  # seconds


def share(threads: int, scheduler: str) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        launcher = [LUAPROF, "run", "-qo", f"{folder}/run", f"--scheduler={scheduler}", "--"]
        words = [*launcher, f"{BUILD}/bench/calls", "idle", str(threads)]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout
            process.stdout.readline()
            time.sleep(SETTLING)
            before = cpu_seconds_of(process.pid)
            time.sleep(WATCHED)
            return [(cpu_seconds_of(process.pid) - before) / WATCHED]


def rows(rounds: int) -> Iterator[Row]:
    for work, limit, threads in (
        ("The launcher beside an idle program", "0.3% of a core", 0),
        ("The same with 1,000 idle threads", "1%; 3%", 1000),
    ):
        (shares,) = medians(partial(share, threads), (rounds + 1) // 2)
        yield Row(work, limit, [f"{share:.2%}" for share in shares])


GROUPS = {"idle": rows}
