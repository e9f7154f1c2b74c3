"""The frames that src/lua/traces.h finds in real traces, against what the script says of itself."""

import functools
import unittest
from collections import defaultdict

import harness
import runtimes

SCRIPT = harness.TESTS / "programs/inlined_marks.lua"
LIBRARIES = [runtime for runtime in runtimes.LIBRARIES if runtime.is_jit]


def is_needed(file):
    others = ("bytecode", "family", "fit", "function", "global", "running", "thread", "walk")
    return file.stem in others or file.stem.startswith("trace")


@functools.cache
def probe():
    sources = [str(file) for file in (harness.SOURCE / "src/lua").glob("*.c") if is_needed(file)]
    flags = ("-O0", "-D_GNU_SOURCE=", f"-I{harness.SOURCE}", "-Wno-missing-field-initializers")
    return harness.compile_c("programs/trace_places.c", "luajit", (*flags, "-rdynamic", *sources))


@functools.cache
def places(runtime):
    """For each kind of line that the probe prints, its number, certainty and frames."""
    if runtimes.is_old_luajit(runtime):
        raise unittest.SkipTest("the traces of this LuaJIT have an older form")
    library = f"LD_PRELOAD={runtime.shared_object}"
    done = harness.execute("env", library, probe(), SCRIPT, "17")
    assert done.returncode == 0, done.stderr
    found = defaultdict(list)
    for kind, number, certainty, *frames in map(str.split, done.stdout.splitlines()):
        found[kind].append((int(number), certainty, " ".join(frames[:-1])))
    return found


class Traces(harness.Case):
    @runtimes.for_each(LIBRARIES)
    def test_a_return_address_has_its_inlined_frames(self, runtime):
        marks = places(runtime)["mark"]
        self.assertEqual({line for line, certainty, _ in marks if certainty != "exact"}, {88, 92})
        for line, _, stack in marks:
            self.assertEqual(stack.split()[0], str(line))
            if line in (65, 66):
                self.assertRegex(stack, r"^6[56]( 66)* 84$")
        self.assertLessEqual({65, 66}, {line for line, _, _ in marks})
        stacks = {stack for line, _, stack in marks if line not in (65, 66)}
        calls = {"9 13 72", "14 72", "17 72", "9 74", "22 74", "28 75", "30 75", "43 77"}
        protected, metamethods = {"9 13 C 76", "14 C 76"}, {"34 78", "38 78", "88 95", "92 96"}
        self.assertEqual(stacks, calls | protected | metamethods)

    @runtimes.for_each(LIBRARIES)
    def test_an_allocation_has_its_line(self, runtime):
        lines = SCRIPT.read_text().splitlines()
        allocating = {at for at, line in enumerate(lines, 1) if line.endswith("-- allocates")}
        found = {int(stack.split()[0]) for _, _, stack in places(runtime)["alloc"]}
        self.assertEqual(found, allocating)

    @runtimes.for_each(LIBRARIES)
    def test_a_guess_favours_the_calls_of_a_side_trace(self, runtime):
        guesses = [guess[1:] for guess in places(runtime)["guess"]]
        self.assertGreater(guesses.count(("estimate", "17 72")), 0.8 * len(guesses))
