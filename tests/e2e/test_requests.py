"""The latency of requests, and why some were slow. Planted delays are far longer than any usual
pause of the machine. tests/unit/requests.c has the rules."""

import collections
import functools
import json
import math
import tempfile
from pathlib import Path

import harness
import hosts
import test_view
from harness import LUAPROF, MS, execute


def served(shape):
    return hosts.need_module("cqueues"), harness.TESTS / "programs/requests/served.lua", shape


@functools.cache
def slow_job():
    base = Path(tempfile.mkdtemp(dir=harness.STAGE)) / "run"
    done = execute(LUAPROF, "run", "-o", base, "--save-on-slow=400ms", *served("slow_job"))
    assert done.returncode == 0, done.stderr
    return harness.Profile(base, done)


def findings_of(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def own_names(stack):
    return [frame["name"] for frame in stack if frame["file"].endswith("served.lua")]


def latencies(report):
    return {task["function"]["name"]: task["latency"] for task in report["tasks"]}


class Requests(harness.Case):
    def test_latency_is_what_the_program_measured(self):
        for scheduler in self.each_scheduler():
            profile = self.profile(*served("long_poll"), options=[f"--scheduler={scheduler}"])
            own = collections.defaultdict(list)
            for line in profile.process.stdout.splitlines():
                task, length = line.split()
                own[task].append(int(length))
            self.assertEqual(len(own), 3)
            for task, lengths in own.items():
                latency = latencies(profile.report)[task]
                median = sorted(lengths)[math.ceil(len(lengths) / 2) - 1]
                self.assertEqual(latency["count"], len(lengths))
                self.assert_time(latency["p50_ns"], median, median / 50)
            self.assertEqual(findings_of(profile.report, "slow"), [])

    def test_healthy_servers_have_no_slow_or_stuck_task(self):
        shapes = ("pool", "timers", "routines", "warm_up", "generators", "idle_workers", "opcodes")
        for run in [self.start(*served(shape)) for shape in shapes]:
            report = self.finish(run).report
            self.assertEqual(findings_of(report, "slow") + findings_of(report, "stuck"), [])

    def test_a_slow_job_of_a_pool_is_found_and_saved(self):
        profile = slow_job()
        (slow,) = findings_of(profile.report, "slow")
        self.assertEqual((slow["task"]["name"], slow["cause"]), ("resize", "suspended"))
        self.assertEqual(own_names(slow["stack"])[:3], ["query", "thumbnail", "resize"])
        self.assertEqual(sum(part["total_ns"] for part in slow["parts"]), slow["max_ns"])
        self.assertRegex(profile.process.stderr, r"run-slow-1.luaprof: [^:]* in\s+resize")
        saved = profile.recording.replace(".luaprof", "-slow-1.luaprof")
        suspensions = json.loads(execute(LUAPROF, "report", "--json", saved).stdout)["suspensions"]
        in_job = [each["max_ns"] for each in suspensions if "resize" in own_names(each["stack"])]
        self.assertGreaterEqual(max(in_job), 500 * MS)

    def test_max_p99_limits_a_handler(self):
        def check(match, limit):
            budget = json.dumps({"coroutines": [{"match": match, "max_p99": limit}]})
            path = self.write("budget.json", budget)
            return execute(LUAPROF, "check", "--budget", path, slow_job().recording)

        self.assertEqual(check("resize", "100s").returncode, 0)
        for match in ("resize", "worker"):
            broken = check(match, "400ms")
            self.assertEqual(broken.returncode, 1)
            self.assertRegex(broken.stdout, r"(?s)more\s+suspended\s+in.*query")

    def test_both_sides_of_a_deadlock_are_stuck_and_an_idle_worker_is_not(self):
        profile = self.profile(*served("deadlock"))
        stacks = sorted(own_names(each["stack"]) for each in findings_of(profile.report, "stuck"))
        self.assertEqual(stacks, [["hold", "transfer", "audit"], ["hold", "transfer", "pay"]])
        self.assertIn("2 coroutines are stuck", " ".join(profile.process.stderr.split()))

    def test_the_summary_names_three_causes_behind_a_router_in_nginx(self):
        profile = hosts.run(self, "shop", "slow")
        for cause in (
            r"of 300 in M.checkout took .*\n.* more suspended in receive < load_price shop.lua",
            r"of 300 in M.reserve took .*\n.* more suspended in .*lock_stock shop.lua",
            r"decode_json shop.lua:\d+ < M.import",
        ):
            self.assertRegex(profile.process.stderr, cause)
        slow = {(f["task"]["name"], f["cause"]) for f in findings_of(profile.report, "slow")}
        self.assertIn(("M.import", "cpu"), slow)

    def test_the_same_server_without_them_has_no_slow_request(self):
        profile = hosts.run(self, "shop")
        self.assertEqual(findings_of(profile.report, "slow"), [])
        for handler in ("M.reserve", "M.import"):
            self.assertEqual(latencies(profile.report)[handler]["count"], 300)
            rows = [row for row in profile.statemap.descriptions.values() if handler in row]
            self.assertGreater(len(rows), 100)


class Viewer(test_view.Case):
    def test_a_click_in_a_histogram_opens_a_waterfall(self):
        page = self.open(slow_job().recording)
        page.click("#show-requests")
        page.click("#requests tr:has-text('resize') .kept:last-child")
        steps = page.texts(".waterfall code")
        self.assertIn("suspended at query served.lua:21", steps)
        longest = max(test_view.nanoseconds(time) for time in page.texts(".waterfall b"))
        self.assertGreaterEqual(longest, 499 * MS)
        self.assertIn("selection", page.position())
