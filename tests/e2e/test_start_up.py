"""Start-up and its parts, and the wall time of each module."""

import json

import attaching
import harness
import hosts
import runtimes
from harness import LUAPROF, MS, execute, names_in

MODULES = {
    "inner.lua": "os.execute('sleep 0.06')",
    "outer.lua": "require('inner') os.execute('sleep 0.03') require('inner')",
    "broken.lua": "require('inner') error('on purpose')",
}

# Nothing else that calls back with a name and a table may be taken for `require`.
APP = """
package.path = "./?.lua"
print("print", {}, {}, {}, "x")
string.gsub("gsub", "%a", function() end)
require("outer")
pcall(require, "broken")
pcall(require, "missing")
"""


def modules_of(profile):
    return {module["name"]: module for module in profile.report["modules"]}


class Modules(attaching.Case):
    def setUp(self):
        super().setUp()
        for name, text in MODULES.items():
            self.write(name, text)

    def assert_nested(self, modules):
        inner, outer = modules["inner"], modules["outer"]
        self.assertGreater(inner["self_ns"], 60 * MS)
        self.assertGreater(outer["self_ns"], 30 * MS)
        self.assertEqual(inner["total_ns"], inner["self_ns"])
        self.assertEqual(outer["total_ns"], outer["self_ns"] + inner["total_ns"])

    @runtimes.for_each(runtimes.ALL)
    def test_with_and_without_those_that_they_load(self, runtime):
        profile = self.profile(*runtime.command, self.write("app.lua", APP))
        modules = modules_of(profile)
        self.assertEqual(list(modules)[:2], ["outer", "inner"])
        self.assertEqual(set(modules), {"outer", "inner", "broken", "missing"})
        self.assert_nested(modules)
        self.assertLess(modules["outer"]["total_ns"], profile.report["duration_ns"])
        self.assertRegex(profile.process.stderr, r"MODULES .*inner \d+ ms")

    def test_under_an_attachment(self):
        source = (
            "print('ok') io.flush() io.read() require('outer') print('ok') io.flush() io.read()"
        )
        target = self.target("lua5.4", "-e", source)
        attachment = self.attach(target.pid)
        self.tell(target, "")
        self.assert_nested(modules_of(self.detach(attachment)))

    def test_parsing_is_named(self):
        self.write("large.lua", "return function()\n" + "x = x + 1 -- again\n" * 400000 + "end")
        profile = self.profile("lua5.4", "-e", "require('large')")
        names = [row["function"]["name"] for row in profile.report["functions"]]
        self.assertIn("(loading a module)", names)
        self.assertEqual([name for name in names if "called by require" in name], [])


class Neovim(harness.Case):
    def test_the_slowest_plugin_is_named_and_is_no_stall(self):
        for scheduler in self.each_scheduler():
            profile = hosts.run(self, "neovim-start", options=["--scheduler", scheduler])
            report, start_up = profile.report, profile.report["startup"]
            self.assertEqual(report["findings"], [])
            self.assertEqual(list(modules_of(profile))[0], "branch")
            self.assertIn("keymaps", modules_of(profile))
            wait = next(part for part in start_up["parts"] if part["kind"] == "wait")
            self.assertEqual(
                (wait["call"], names_in(wait["stack"])[0]), ("epoll_wait", "main chunk")
            )
            self.assertIn("branch.lua", str(wait["stack"]))
            self.assertTrue(590 * MS < wait["total_ns"] < start_up["duration_ns"], start_up)
            self.assertRegex(profile.process.stderr, r"START-UP .*\nMODULES  branch ")
        for limit, status in (("500ms", 1), ("1m", 0)):
            budget = self.write("budget.json", json.dumps({"max_startup": limit}))
            done = execute(LUAPROF, "check", "--budget", budget, profile.recording)
            self.assertEqual(done.returncode, status, done.stdout)
            self.assertEqual("branch.lua" in done.stdout, status == 1)
