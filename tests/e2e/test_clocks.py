"""Times are right whatever time namespace luaprof and the program are in, with or without a TSC."""

import attaching
import harness
from harness import MS

CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
OFFSETS = (1000, -1)  # seconds; no namespace may go back to before the boot
SCRIPT = """local socket = require "socket"
local function task()
    local began = socket.gettime()
    socket.sleep(0.1)
    print(socket.gettime() - began)
end
print "ok" io.stdout:flush() io.read()
coroutine.wrap(task)()
"""


def shifted(offset):
    return ["unshare", "--time", f"--monotonic={offset}", "--fork"]


class TimeNamespaces(attaching.Case):
    def setUp(self):
        super().setUp()
        harness.need_root()
        if harness.execute(harness.need_program("unshare"), "--mount", "-Tf", "true").returncode:
            self.skipTest("needs time namespaces")
        self.lua = ["lua5.4", self.write("app.lua", SCRIPT)]
        hide = f'mount --bind {self.write("source", "hpet")} {CLOCK_SOURCE} && exec "$@"'
        self.without_tsc = ["unshare", "--mount", "sh", "-c", hide, "-"]

    def check(self, base, output):
        profile, slept = harness.Profile(base), float(output.split()[-1]) * 1000 * MS
        states = profile.coroutine("task")["state_ns"]
        self.assertEqual(profile.report["warnings"], [])
        self.assertGreater(states["off-cpu-waiting"], 90 * MS, states)
        self.assert_time(sum(states.values()), slept, 10 * MS + states.get("off-cpu-preempted", 0))

    def check_run(self, outer, inner):
        for scheduler in self.each_scheduler():
            base = self.folder / scheduler
            run = [harness.LUAPROF, "run", "-o", base, "--scheduler", scheduler, "--"]
            done = harness.execute(*outer, *run, *inner, *self.lua)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.check(base, done.stdout)

    def test_luaprof_is_in_one(self):
        for offset in OFFSETS:
            self.check_run(shifted(offset), [])

    def test_only_the_program_is_in_one(self):
        for offset in OFFSETS:
            self.check_run(self.without_tsc, shifted(offset))

    def test_attaching_from_another(self):
        target, base = self.target(*self.lua), self.folder / "attached"
        words = [harness.LUAPROF, "attach", "-o", base, target.pid]
        process = self.spawn(*self.without_tsc, *shifted(OFFSETS[0]), *words)
        self.assertIn("recording", process.stderr.readline())
        output = self.end(target)
        errors = process.communicate()[1]
        self.assertEqual(process.returncode, 0, errors)
        self.check(base, output)
