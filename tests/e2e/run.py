#!/usr/bin/env python3
"""Runs the end-to-end tests against the build in LUAPROF_BUILD.

Arguments name the tests to run, as in `test_launcher` or `test_launcher.Signals.test_term`.
"""

import sys
import unittest
from pathlib import Path

sys.dont_write_bytecode = True


def main(names: list[str]) -> int:
    loader = unittest.defaultTestLoader
    suite = loader.loadTestsFromNames(names) if names else loader.discover(Path(__file__).parent)
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)
    broken = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    whole_skips = sum(not hasattr(test, "test_case") for test, _ in result.skipped)
    passed = max(result.testsRun - len(broken) - whole_skips, 0)
    print(f"{passed} passed, {len(broken)} failed, {len(result.skipped)} skipped")
    return 0 if result.wasSuccessful() and result.testsRun else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
