"""The tutorial's findings are those that its page shows."""

import os
from pathlib import Path

import harness
import tutorial


class Tutorial(harness.Case):
    def summary(self, name):
        return harness.execute(harness.LUAPROF, "report", name, cwd=self.folder).stdout

    def test_an_ordinary_user_finds_and_fixes_the_three_faults(self):
        bindir, examples = Path(harness.LUAPROF).parent, harness.SOURCE / "examples"
        tutorial.follow(self, bindir, examples, env=os.environ, **harness.as_ordinary_user())
        for finding in (
            r"BLOCKED +6 times.* read on a pipe\n +fetch_rate shop.lua:8 < refund :16",
            r"GROWTH .*\n +handle shop.lua:39\n",
            r"SLOW .* in search took .*\n.* more CPU in table.insert < search shop.lua:30",
        ):
            self.assertRegex(self.summary("shop"), finding)
        self.assertNotRegex(self.summary("fixed"), "BLOCKED|GROWTH|in search took")
