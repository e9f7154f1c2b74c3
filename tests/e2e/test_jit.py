"""What LuaJIT compiled, what it did not, and why."""

import attaching
import harness
import runtimes

SCRIPT = (harness.TESTS / "programs/not_compiled.lua").read_text()
JITS = [runtime for runtime in runtimes.INTERPRETERS if runtime.is_jit]
CLOSURE = "makes a closure, which LuaJIT cannot compile"


def aborts(profile):
    """The first line and reason of each function."""
    return {
        abort["function"]["name"]: (abort["function"]["line"], abort["reason"])
        for abort in reversed(profile.report["jit"]["aborts"])
    }


class Jit(attaching.Case):
    def setUp(self):
        super().setUp()
        self.script = self.write("work.lua", SCRIPT)

    @runtimes.for_each(JITS)
    def test_interpreted_code_has_its_line_and_reason(self, runtime):
        profile = self.profile(*runtime.command, self.script)
        found = aborts(profile)
        self.assertEqual(found["with_closure"], (10, CLOSURE))
        if not runtimes.is_old_luajit(runtime):
            self.assertEqual(found["on_branch"], (18, CLOSURE))
        self.assertRegex(found["switched_off"][1], "jit.off")
        self.assertNotIn("compiled", found)
        self.assertEqual(profile.report["jit"]["flushes"], 0)
        self.assertRegex(
            profile.process.stderr, r"JIT +\d+ ms interpreted, \d+ ms compiled\nNO JIT "
        )
        rows = {row["function"]["name"]: row for row in profile.report["functions"]}
        fast, slow = (float(word) * 1000 * harness.MS for word in profile.process.stdout.split())
        self.assert_sampled(profile, rows["compiled"]["compiled_ns"], fast, 0.6)
        self.assert_sampled(profile, rows["switched_off"]["interpreted_ns"], slow, 0.6)
        self.assertEqual(rows["switched_off"]["compiled_ns"], 0)

    def test_a_compiler_that_is_off_is_named(self):
        lua = harness.need_program("luajit")
        profile = self.profile(lua, "-joff", self.script, "flush", options=["--scheduler=proc"])
        self.assertEqual(profile.report["jit"]["compiled_ns"], 0)
        self.assertRegex(aborts(profile)["compiled"][1], "-joff")

    def test_flushes_are_counted(self):
        profile = self.profile(harness.need_program("luajit"), self.script, "flush")
        self.assertIn(profile.report["jit"]["flushes"], (1, 2, 3))
        self.assertIn("all traces flushed", profile.process.stderr)

    def test_attach_finds_a_loop_that_luajit_gave_up_on_long_ago(self):
        target = self.target(harness.need_program("luajit"), self.script, "forget")
        attach = self.attach(target.pid)
        self.end(target)
        self.assertEqual(aborts(self.finish(attach))["with_closure"], (10, CLOSURE))

    def test_other_luas_have_no_such_time(self):
        script = self.write("sum.lua", "repeat until os.clock() > 0.05")
        jit = self.profile(harness.need_program("lua5.4"), script).report["jit"]
        self.assertEqual(jit, {"compiled_ns": 0, "interpreted_ns": 0, "flushes": 0, "aborts": []})
