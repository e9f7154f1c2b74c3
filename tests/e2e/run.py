#!/usr/bin/env python3
"""Runs the end-to-end tests against the build in LUAPROF_BUILD.

Arguments name the tests to run, as in `test_launcher` or `test_launcher.Signals.test_term`.
Most modules run several at a time, since they sleep much of it. LUAPROF_JOBS says how many.
"""

import multiprocessing
import os
import sys
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.dont_write_bytecode = True

# These hold luaprof's figures to a few percent, which needs a CPU for luaprof itself.
ALONE = (
    "test_accuracy",
    "test_captures",
    "test_lines",
    "test_pauses",
    "test_samples",
    "test_tutorial",
)
# These start first, so that no long module is left to run by itself at the end.
LONGEST = (
    "test_docs",
    "test_transparency",
    "test_view",
    "test_stalls",
    "test_threads",
    "test_view_handling",
    "test_view_figures",
    "test_top",
    "test_live",
    "test_attach_harmless",
    "test_check",
    "test_findings",
    "test_flight",
    "test_names",
    "test_launcher",
    "test_compare",
    "test_view_annotations",
    "test_unrecorded",
)
MOST_JOBS = 4
SLOWEST_SHOWN = 10


class Outcome(NamedTuple):
    test: str
    verdict: str  # passed, failed or skipped
    seconds: float
    details: str


class Recorder(unittest.TestResult):
    """Prints whole lines, since several processes share the output. A test's time includes that of
    the fixtures before it."""

    def __init__(self) -> None:
        super().__init__()
        self.outcomes: list[Outcome] = []
        self.since = time.monotonic()

    def conclude(self, name: str) -> None:
        problems = [f"{test}\n{trace}" for test, trace in self.errors + self.failures]
        problems += [f"{test}\nunexpected success\n" for test in self.unexpectedSuccesses]
        reasons = "; ".join(reason for _, reason in self.skipped)
        verdict = "failed" if problems else "skipped" if self.skipped else "passed"
        now = time.monotonic()
        self.outcomes.append(Outcome(name, verdict, now - self.since, "\n".join(problems)))
        print(f"{verdict:7} {now - self.since:5.1f} s  {name} {reasons}".rstrip() + "\n", end="")
        sys.stdout.flush()
        self.since = now
        self.errors, self.failures, self.skipped, self.unexpectedSuccesses = [], [], [], []

    def conclude_fixtures(self) -> None:
        """A class or a module can fail or be skipped outside any test."""
        for fixture, _ in (self.errors + self.failures + self.skipped)[:1]:
            self.conclude(fixture.id())

    def startTest(self, test: unittest.TestCase) -> None:
        self.conclude_fixtures()

    def stopTest(self, test: unittest.TestCase) -> None:
        self.conclude(test.id())


def run(name: str) -> list[Outcome]:
    recorder = Recorder()
    unittest.defaultTestLoader.loadTestsFromName(name).run(recorder)
    recorder.conclude_fixtures()
    return recorder.outcomes


def module_of(name: str) -> str:
    return name.partition(".")[0]


def run_all(names: list[str]) -> Iterator[list[Outcome]]:
    cpus = len(os.sched_getaffinity(0))
    jobs = int(os.environ.get("LUAPROF_JOBS", min(cpus + 1, MOST_JOBS)))
    shared = [name for name in names if module_of(name) not in ALONE]
    if jobs < 2 or len(shared) < 2:
        yield from map(run, names)
        return
    rank = {module: at for at, module in enumerate(LONGEST)}
    shared.sort(key=lambda name: rank.get(module_of(name), len(rank)))
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as workers:
        yield from workers.map(run, shared)
    yield from map(run, (name for name in names if name not in shared))


def print_slowest(outcomes: list[Outcome]) -> None:
    modules, tests = Counter(), Counter()
    for outcome in outcomes:
        modules[module_of(outcome.test)] += outcome.seconds
        tests[outcome.test] += outcome.seconds
    for title, times in (("modules", modules), ("tests", tests)):
        if len(times) > SLOWEST_SHOWN:
            print(f"\nThe slowest {title}:")
            for name, seconds in times.most_common(SLOWEST_SHOWN):
                print(f"{seconds:7.1f} s  {name}")


def main(names: list[str]) -> int:
    start = time.monotonic()
    names = names or sorted(path.stem for path in Path(__file__).parent.glob("test_*.py"))
    outcomes = [outcome for part in run_all(names) for outcome in part]
    print_slowest(outcomes)
    for outcome in outcomes:
        if outcome.verdict == "failed":
            print(f"\n{'=' * 70}\nFAILED: {outcome.details}")
    counts = Counter(outcome.verdict for outcome in outcomes)
    print(f"\nRan {len(outcomes)} tests in {time.monotonic() - start:.0f} s")
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return 0 if outcomes and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
