#!/usr/bin/env python3
"""Measures how long `luaprof attach` pauses a program, and how fast it runs after the detach.

The program times itself. A twin that is never attached to takes turns with it, which shows the
pauses and the changes of speed that are the machine's own.
"""

import argparse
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

sys.dont_write_bytecode = True

from rig import HERE, LUAPROF, Failure  # noqa: E402

LONGEST_PAUSE = 0.020
MOST_SLOWDOWN = 0.02
SETTLE = 0.1  # seconds after the attach, for work that the program does when it is next resumed
BURST = 0.02  # seconds of one measure of speed
BURSTS = 25


@dataclass(frozen=True)
class Spell:
    seconds: float
    longest_pause: float
    speed: float


@dataclass(frozen=True)
class Round:
    pauses: dict[str, tuple[float, float]]  # of the program, and of its twin
    slowdown: float


class Spinner:
    """bench/spin.lua."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self) -> str:
        print(file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return answer
        raise Failure(f"the program ended with {self.process.wait()}")

    def during(self, action: Callable[[], object]) -> Spell:
        self.ask()
        began = time.monotonic()
        action()
        return Spell(time.monotonic() - began, *map(float, self.ask().split()))

    def spin(self, seconds: float) -> Spell:
        return self.during(partial(time.sleep, seconds))


@contextmanager
def spinner(lua: str, coroutines: int) -> Iterator[Spinner]:
    words = [lua, HERE / "spin.lua", str(coroutines)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield Spinner(it)


class Attachment:
    def __init__(self, pid: int, folder: str) -> None:
        self.words = [LUAPROF, "attach", "-o", f"{folder}/run", str(pid)]

    def begin(self) -> None:
        self.process = subprocess.Popen(self.words, stderr=subprocess.PIPE, text=True)
        if not (line := self.process.stderr.readline()).startswith("luaprof: recording"):
            self.process.terminate()
            raise Failure(line + self.process.communicate()[1])
        time.sleep(SETTLE)

    def end(self) -> None:
        """Watching from outside would cost nothing, so the summary must show resumes."""
        self.process.send_signal(signal.SIGINT)
        summary = self.process.communicate()[1]
        if self.process.returncode or " coroutine resumes" not in summary:
            raise Failure(summary)


def relative_speed(program: Spinner, twin: Spinner) -> float:
    ratios = [program.spin(BURST).speed / twin.spin(BURST).speed for _ in range(BURSTS)]
    return statistics.median(ratios)


def measure_round(program: Spinner, twin: Spinner) -> Round:
    before, pauses = relative_speed(program, twin), {}
    with tempfile.TemporaryDirectory(prefix="luaprof-bench-") as folder:
        attachment = Attachment(program.process.pid, folder)
        spells = {"attach": program.during(attachment.begin)}
        spells["detach"] = program.during(attachment.end)
    for name, spell in spells.items():
        pauses[name] = (spell.longest_pause, twin.spin(spell.seconds).longest_pause)
    return Round(pauses, 1 - relative_speed(program, twin) / before)


def spread(seconds: tuple[float, ...]) -> str:
    return f"{statistics.median(seconds) * 1e3:.1f} ms (worst {max(seconds) * 1e3:.1f} ms)"


def judge(line: str, is_within: bool, limit: str) -> bool:
    print(f"  {line}: {'within' if is_within else 'OVER'} the limit of {limit}", flush=True)
    return is_within


def measure(lua: str, options: argparse.Namespace) -> bool:
    """Each round has a new program, since only the first attach loads the library."""
    rounds, verdicts = [], []
    print(f"{lua}, {options.coroutines:,} coroutines, medians of {options.rounds} rounds")
    for _ in range(options.rounds):
        with spinner(lua, options.coroutines) as program, spinner(lua, options.coroutines) as twin:
            rounds.append(measure_round(program, twin))
    for name in rounds[0].pauses:
        own, twins = zip(*(each.pauses[name] for each in rounds), strict=True)
        line = f"longest pause in {name} {spread(own)}, and with no attach {spread(twins)}"
        verdicts.append(judge(line, max(own) <= LONGEST_PAUSE, f"{LONGEST_PAUSE * 1e3:.0f} ms"))
    slowdowns = [each.slowdown for each in rounds]
    middle = statistics.median(slowdowns)
    line = f"speed after detach {-middle:+.1%} ({-max(slowdowns):+.1%} to {-min(slowdowns):+.1%})"
    return judge(line, middle <= MOST_SLOWDOWN, f"{MOST_SLOWDOWN:.0%}") and all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--coroutines", type=int, default=1000)
    parser.add_argument("luas", nargs="*", default=["lua5.4", "luajit"], metavar="LUA")
    options = parser.parse_args()
    if min(options.rounds, options.coroutines) < 1:
        parser.error("--rounds and --coroutines must be at least 1")
    try:
        verdicts = [measure(lua, options) for lua in options.luas]
    except (Failure, OSError) as error:
        sys.exit(f"attach.py: {error}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
