#!/usr/bin/env python3
"""Shows that the cqueues host passes a budget that each of its planted bugs breaks, under load.

One budget is written by `check --write-budget` before the load starts. The other is the one that
the tests use, which counts instructions. A bug is caught if the status is 1 and its function is
named.
"""

import argparse
import collections
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/e2e"))

import harness  # noqa: E402
from checking import CQUEUES_BUDGET, CULPRITS, check_cqueues  # noqa: E402

SCHEDULER = "--scheduler=proc"  # as in a container


@contextlib.contextmanager
def rivals(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            rival = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(rival.kill)
        yield


def is_right(budget: Path, bug: str) -> bool:
    done = check_cqueues(bug, SCHEDULER, "--budget", budget)
    if done.returncode == bool(bug) and CULPRITS.get(bug, "") in done.stdout:
        return True
    print(f"{bug or 'no bug'}: status {done.returncode}\n{done.stdout}{done.stderr}", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--rivals", type=int, default=len(os.sched_getaffinity(0)) + 1)
    options = parser.parse_args()
    budgets = {"written": harness.STAGE / "budget.json", "counted": CQUEUES_BUDGET}
    done = check_cqueues("", SCHEDULER, "--write-budget", budgets["written"])
    if done.returncode:
        sys.exit(done.stderr)
    print(budgets["written"].read_text(), flush=True)
    bugs = ("", *CULPRITS)
    right: collections.Counter[tuple[str, str]] = collections.Counter()
    with rivals(options.rivals):
        for _ in range(options.rounds):
            for name, budget in budgets.items():
                for bug in bugs:
                    right[name, bug] += is_right(budget, bug)
    print(f"Right verdicts of {options.rounds}, with {options.rivals} busy processes:")
    print(f"{'budget':8}", *(f"{bug or 'no bug':>8}" for bug in bugs))
    for name in budgets:
        print(f"{name:8}", *(f"{right[name, bug]:8}" for bug in bugs))
    return int(min(right.values()) < options.rounds)


if __name__ == "__main__":
    sys.exit(main())
