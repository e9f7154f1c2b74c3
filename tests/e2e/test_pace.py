"""The launcher does less beside an idle program, and gives up only detail beside a flood."""

import os
import signal
import time
from pathlib import Path

import attaching
import harness
import hosts
from harness import MS, names_in

ROUNDS = 600_000


def wakes_of(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[2])


class Flood(attaching.Case):
    def test_totals_stay_exact_and_the_rest_is_marked(self):
        for scheduler in self.each_scheduler():
            script = harness.staged("programs/flood.lua")
            run = self.start("lua5.4", script, ROUNDS, options=["--scheduler", scheduler])
            self.assertEqual(run.stdout.readline(), "ok\n")
            run.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, run.pid, os.WSTOPPED)
            self.tell(run, "")
            run.send_signal(signal.SIGCONT)
            profile = self.finish(run)
            report, light, heavy = profile.report, *map(profile.coroutine, ("light", "heavy"))
            self.assertEqual((light["resumes"], heavy["resumes"]), (2 * ROUNDS, ROUNDS))
            counts = {names_in(s["stack"])[0] + str(s["count"]) for s in report["suspensions"]}
            self.assertEqual(counts, {f"light{2 * ROUNDS}", f"heavy{ROUNDS // 2}"})
            self.assertEqual(report["lost_events"], 0)
            self.assertGreater(report["folded_resumes"], ROUNDS // 2)
            self.assertIn("too fast to be recorded one by one", " ".join(report["warnings"]))


class Idle(attaching.Case):
    def test_it_dozes_and_still_sees_the_next_stall_whole(self):
        command = [hosts.need_module("socket"), harness.staged("programs/served.lua")]
        for scheduler in self.each_scheduler():
            run = self.start(*command, options=["--scheduler", scheduler])
            run.stdout.readline()

            def dozes(pid=run.pid):
                before, began = wakes_of(pid), time.monotonic()
                time.sleep(0.2)
                return wakes_of(pid) - before < 400 * (time.monotonic() - began)

            harness.wait_until(dozes, "the launcher to doze")
            own = float(self.tell(run, "hog 0.2").split()[1]) * 1000 * MS
            stall = max(self.finish(run).report["findings"], key=lambda found: found["max_ns"])
            self.assertEqual((stall["kind"], names_in(stall["stack"])[0]), ("hog", "orders.hog"))
            self.assert_time(stall["max_ns"], own, 0.2 * own)
