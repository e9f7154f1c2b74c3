#!/usr/bin/env python3
"""Measures what luaprof costs, and prints the table of docs/performance.md."""

import argparse
import sys

sys.dont_write_bytecode = True

import costs  # noqa: E402
import idle  # noqa: E402
import servers  # noqa: E402
import sizes  # noqa: E402
from rig import SCHEDULERS, Failure  # noqa: E402

GROUPS = costs.GROUPS | servers.GROUPS | idle.GROUPS | sizes.GROUPS


def print_cells(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="more give steadier figures")
    parser.add_argument("groups", nargs="*", help=f"only these, of: {' '.join(GROUPS)}")
    options = parser.parse_args()
    if options.rounds < 1 or set(options.groups) - set(GROUPS):
        parser.error("--rounds must be positive, and each group one that --help lists")
    failed = False
    print_cells("Work", "Goal", *(f"`{name}`" for name in SCHEDULERS), "Alternatives")
    print_cells(*["---"] * (3 + len(SCHEDULERS)))
    for name in options.groups or GROUPS:
        try:
            for row in GROUPS[name](options.rounds):
                print_cells(row.work, row.limit, *row.cells, row.others)
        except Failure as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
