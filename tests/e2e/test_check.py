"""luaprof check: verdicts, what allows none, its files, and the examples of the manual."""

import json
import os
import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import checking
import harness
import runtimes
from harness import LUAPROF

# Far above any pause of the machine, and below the planted stalls.
STALL = "150ms"
APP = ("--", "lua5.4", "app.lua")
SHORT = ("--", "lua5.4", "-e", "coroutine.wrap(print)('ran')")
ANY = {"max_failed": 0}
STEADY_APP = """
local function parse() for _ = 1, 1e5 do end end
coroutine.wrap(function() parse() for _ = 1, 10 do ("x"):rep(1e6) end end)()
"""


def functions(match, **limits):
    return {"functions": [{"match": match, **limits}]}


class Check(harness.Case):
    def setUp(self):
        super().setUp()
        harness.need_program("lua5.4")
        harness.copy(harness.TESTS / "programs/budgeted.lua", self.folder / "app.lua")

    def luaprof(self, status, *words, before=(), **options):
        done = harness.execute(*before, LUAPROF, "check", *words, cwd=self.folder, **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        done.text = " ".join((done.stdout + done.stderr).split())
        return done

    def check(self, status, budget, *words, **options):
        self.write("budget.json", json.dumps(budget))
        return self.luaprof(status, "--budget", "budget.json", *words, **options)

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def junit(self):
        """The kind of each case's result, by its name."""
        cases = ElementTree.parse(self.folder / "out.xml").iter("testcase")
        return {case.get("name"): case[0].tag for case in cases}


class Verdicts(Check):
    def test_each_fault_is_named_for_an_ordinary_user_without_perf_events(self):
        budget = {"max_stall": STALL, "max_leaked": 0, "max_failed": 0}
        options = {"before": harness.refusing("perf_event_open")}
        options |= harness.as_ordinary_user()
        self.check(0, budget, *APP, **options)
        self.assertEqual(self.files(), ["app.lua", "budget.json"])
        for fault, key, place in (
            ("block", "max_stall", "shell_out app.lua:13"),
            ("hog", "max_stall", "crunch :14"),
            ("leak", "max_leaked", "await_reply app.lua:15"),
            ("fail", "max_failed", "2 of 2 coroutines of handler app.lua:19"),
        ):
            with self.subTest(fault):
                done = self.check(1, budget, "--junit=out.xml", *APP, fault, **options)
                self.assertIn(place, done.text)
                expected = dict.fromkeys(budget, "system-out") | {key: "failure"}
                self.assertEqual(self.junit(), expected)

    def test_max_stall_does_not_depend_on_the_stall_option(self):
        recording = self.profile(*APP[1:]).recording
        self.assertIn("app.lua:", self.check(1, {"max_stall": "2ms"}, recording).text)
        self.check(1, {"max_stall": "2ms"}, recording, "--stall=1s")
        self.check(0, {"max_stall": "1s"}, recording, "--stall=1ms")

    def test_limits_agree_with_the_report(self):
        profile = self.profile(*APP[1:], "block")
        handler = profile.coroutine("handler")
        (render,) = [f for f in profile.report["functions"] if f["function"]["name"] == "render"]
        asleep = ("waiting", "futex", "io", "blocked")
        blocked = sum(handler["state_ns"].get(f"off-cpu-{state}", 0) for state in asleep)
        for scope, match, key, amount in (
            ("coroutines", "handler", "max_cpu", handler["state_ns"]["on-cpu"]),
            ("coroutines", "app.lua:19", "max_blocked", blocked),
            ("coroutines", "app.lua:*", "max_resumes", 93),
            ("functions", "render", "max_cpu", render["total_ns"]),
        ):
            for status in (0, 1):
                most = amount - status if key == "max_resumes" else f"{amount - status}ns"
                self.check(status, {scope: [{"match": match, key: most}]}, profile.recording)

    def test_a_share_that_nothing_can_exceed_is_pointed_out(self):
        done = self.check(0, functions("render", max_cpu_percent=300), *APP)
        self.assertIn("max_cpu_percent of function render can never be broken", done.text)

    def test_a_function_that_no_sample_saw(self):
        self.write("lib/cheap/init.lua", "local M = {}\nfunction M.add() end\nreturn M")
        self.write("main.lua", "package.path = 'lib/?/init.lua' require('cheap').add()")
        command = ("--rate=1", "--", "lua5.4", "main.lua")
        self.check(0, functions("M.add", max_cpu="1s"), *command)
        done = self.check(2, functions("M.ad", max_cpu="1s"), *command)
        self.assertIn('"M.ad" in "functions" matches nothing', done.stderr)

    def test_instructions_are_counted_unasked_and_times_are_not_judged_by_that_run(self):
        self.write("work.lua", "local function work() for _ = 1, 1e6 do end end work() print'ran'")
        command = ("--", "lua5.4", "work.lua")
        done = self.check(1, functions("work", max_instructions=1_000_000), *command)
        self.assertIn("counting instructions", done.stderr)
        self.assertEqual(done.stdout.count("ran\n"), 1)
        both = functions("work", max_instructions=1_000_010, max_cpu_percent=100)
        self.assertEqual(self.check(0, both, "-o", "kept", *command).stdout.count("ran\n"), 2)
        self.assertIn("slowed", self.check(3, both, "kept").text)
        self.assertIn("not counted", self.check(3, both, "kept-timed").text)

    def test_the_headline_has_the_limit_that_is_exceeded_most(self):
        spins = "local function %s() for _ = 1, %d do end end "
        self.write("work.lua", spins % ("big", 9000) + spins % ("grown", 2000) + "big() grown()")
        budget = {"max_instructions": 10_500, **functions("grown", max_instructions=1100)}
        done = self.check(1, budget, "--", "lua5.4", "work.lua")
        self.assertIn("most of all max_instructions of function grown", done.text)

    def test_the_cqueues_host_passes_a_budget_that_each_bug_breaks(self):
        for bug in ("", *checking.CULPRITS):
            with self.subTest(bug):
                done = checking.check_cqueues(bug, "--budget", checking.CQUEUES_BUDGET)
                self.assertEqual(done.returncode, int(bool(bug)), done.stdout + done.stderr)
                self.assertIn(checking.CULPRITS.get(bug, "Within the budget"), done.stdout)


class NoVerdict(Check):
    def refused(self, reason, budget, *words, **options):
        files = ("--junit=out.xml", "--markdown=out.md")
        self.assertIn(reason, self.check(3, budget, *files, *words, **options).stderr)
        self.assertEqual(set(self.junit().values()), {"error"})
        self.assertIn(reason, (self.folder / "out.md").read_text())

    def test_bad_runs(self):
        self.refused("status 4", ANY, "--", "lua5.4", "-e", "os.exit(4)")
        self.refused("signal 9", ANY, "--", "sh", "-c", "lua5.4 -v; kill -9 $$")
        self.refused("status 5", ANY, "--duration=1ms", "--", "sh", "-c", "sleep 0.1; exit 5")
        self.refused("could not be started", ANY, "--", "./absent")
        self.refused("No Lua", functions("f", max_cpu="1s"), "-q", "--", "true")
        forbid = harness.refusing("code_writes")
        self.refused("could not be hooked", ANY, *SHORT, before=forbid)

    def test_a_cut_off_recording(self):
        recording = Path(self.profile(*APP[1:]).recording)
        recording.write_bytes(recording.read_bytes()[:-5])
        self.refused("cut off", ANY, recording)

    def test_lost_events(self):
        # The workload stops its recorder, and resumes more often than the shared memory holds,
        # which is a sixteenth of its address space.
        flood = "local step = coroutine.wrap(function() while true do coroutine.yield() end end)"
        lua = f"lua5.4 -e '{flood} for _ = 1, 1e6 do step() end'"
        script = f"kill -STOP $PPID; ulimit -v 200000; {lua}"
        self.refused("events were lost", ANY, "--", "sh", "-c", f"{script}; kill -CONT $PPID")

    def test_a_lua_that_is_not_recorded_beside_one_that_is(self):
        self.write("wait.lua", "os.execute('sleep 0.3')")
        shared = harness.compile_c("runtimes/run_script.c")
        for scheduler in self.each_scheduler():
            run = (f"--scheduler={scheduler}", "--", "sh", "-c")
            for program in (harness.need_program("lua5.4"), shared):
                with self.subTest(scheduler=scheduler, program=program):
                    script = f"lua5.4 -v; env -i {program} wait.lua"
                    self.refused("was out of reach", ANY, *run, script)
            self.check(0, ANY, *run, "lua5.4 -v; env -i sleep 0.3")

    def test_a_lua_without_symbols_beside_one_with_them(self):
        host = runtimes.BY_NAME["liblua5.4"].build_static(
            "runtimes/run_script.c", runtimes.UNSEARCHABLE
        )
        self.write("spawn.lua", "os.execute('lua5.4 -v; sleep 0.5; lua5.4 -v')")
        for options in ((), ("-o", "kept", "--keep-last=100ms")):
            self.refused("could not be hooked", ANY, *options, "--", host, "spawn.lua")

    def test_a_process_that_confines_itself(self):
        host = harness.compile_c("attach/confined.c")
        self.write("fail.lua", "coroutine.resume(coroutine.create(error))")
        self.check(1, ANY, "--", host, "mild", "fail.lua")
        self.refused("seccomp", ANY, "-o", "kept", "--", host, "unrecordable", "fail.lua")
        self.refused("seccomp", ANY, "kept.luaprof")
        self.check(0, ANY, "--", "sh", "-c", "lua5.4 -v; exec sh -c 'ulimit -v 30000'")

    def test_input_that_a_second_run_would_lack(self):
        self.write("read.lua", "print() io.flush() for _ = 1, io.read('n') or 0 do end")
        self.write("budget.json", json.dumps({"max_instructions": 1e9, "max_cpu": "1ns"}))
        process = self.spawn(LUAPROF, "check", "--budget=budget.json", "--", "lua5.4", "read.lua")
        process.stdout.readline()
        output, _ = process.communicate("1000")
        self.assertEqual(process.returncode, 3, output)
        self.assertIn("lack the piped input", " ".join(output.split()))

    def test_limits_that_cannot_be_measured(self):
        self.refused("--rate 0", functions("render", max_cpu="1s"), "--rate=0", *APP)
        hooks = ("--", "lua5.4", "-e", "debug.sethook(function() end, 'c') print()")
        self.refused("hook", {"max_instructions": 1e9}, *hooks)


class Usage(Check):
    def test_faults_are_found_before_the_command_runs(self):
        for named, budget, words in (
            ("max_stal", {"max_stal": "1s"}, ()),
            ("20 ticks", {"max_stall": "20 ticks"}, ()),
            ("absent/out.xml", ANY, ("--junit=absent/out.xml",)),
            ("budget.json", ANY, ("--markdown=./budget.json",)),
            ("budget.json", ANY, ("-o", "budget")),
            ("same", ANY, ("--markdown=same", "--junit=same")),
            ("either", ANY, ("--write-budget=new.json",)),
            ("not both", ANY, ("a.luaprof",)),
        ):
            with self.subTest(named):
                done = self.check(2, budget, *words, *SHORT)
                self.assertEqual(done.stdout, "")
                self.assertIn(named, done.stderr)
                self.assertEqual(self.files(), ["app.lua", "budget.json"])
        self.assertIn("put -- before", self.check(2, ANY, "lua5.4", "app.lua").stderr)

    def test_budgets_as_windows_saves_them(self):
        for encoding in ("utf-8-sig", "utf-16"):
            (self.folder / "b.json").write_bytes('{\r\n"max_cpu": "1ns"\r\n}\r\n'.encode(encoding))
            self.luaprof(1, "--budget=b.json", *SHORT)

    def test_a_signal_ends_it_with_its_command(self):
        self.write("budget.json", json.dumps(ANY))
        script = "echo $$; exec lua5.4 -e 'io.read()'"
        for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)):
            words = ("--budget=budget.json", "--junit=out.xml", "--", "sh", "-c", script)
            default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
            process = self.spawn(LUAPROF, "check", *words, **default)
            workload = int(process.stdout.readline())
            send(process.pid, number)
            self.assertEqual(process.wait(), -number)
            self.assertIsNone(harness.process_state(workload))
            self.assertEqual(self.files(), ["app.lua", "budget.json"])


class WrittenBudgets(Check):
    def test_it_survives_an_edit_and_catches_a_regression(self):
        self.luaprof(0, "--write-budget=b.json", f"--stall={STALL}", *APP)
        budget = json.loads((self.folder / "b.json").read_text())
        self.assertEqual([entry["match"] for entry in budget["coroutines"]], ["handler"])
        self.write("moved/app.lua", "\n\n" + (self.folder / "app.lua").read_text())
        self.luaprof(0, "--budget=b.json", "--", "lua5.4", "moved/app.lua")
        done = self.luaprof(1, "--budget=b.json", *APP, "slow")
        self.assertIn("BROKEN coroutine handler max_cpu", done.text)

    def test_with_instructions(self):
        self.write("work.lua", "local function work() for _ = 1, arg[1] + 0 do end end work()")
        command = ("--", "lua5.4", "work.lua")
        self.luaprof(0, "--write-budget=b.json", "--count-instructions", *command, "100000")
        self.luaprof(0, "--budget=b.json", *command, "105000")
        done = self.luaprof(1, "--budget=b.json", *command, "120000")
        self.assertIn("BROKEN function work max_instructions", done.text)

    def test_no_earlier_file_is_lost(self):
        for number, text in enumerate(("first", "second"), 1):
            path = Path(self.write("b.json", text))
            self.luaprof(3, "--write-budget=b.json", "--", "lua5.4", "-e", "os.exit(1)")
            self.assertEqual(path.read_text(), text)
            self.luaprof(0, "--write-budget=b.json", *SHORT)
            self.assertEqual(json.loads(path.read_text())["max_leaked"], 0)
            self.assertEqual((self.folder / f"b.json.~{number}~").read_text(), text)


class Manual(Check):
    """The examples of docs/guides/ci.md, in a repository as a job would find it."""

    def blocks(self, language):
        text = (harness.SOURCE / "docs/guides/ci.md").read_text()
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)

    def setUp(self):
        super().setUp()
        (budget,) = self.blocks("json")
        self.write("budget.json", budget)
        self.write("app.lua", STEADY_APP)
        git = (
            harness.need_program("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
        )
        for words in (
            "init",
            "add .",
            "commit -m base",
            "update-ref refs/remotes/origin/main HEAD",
        ):
            harness.execute(*git, *words.split(), cwd=self.folder, check=True)

    def run_job(self, commands, **variables):
        self.assertRegex(" ".join(commands), "(?s)luaprof check .* luaprof compare ")
        path = f"{Path(LUAPROF).parent}:{os.environ['PATH']}"
        options = {"cwd": self.folder, "env": {**os.environ, "PATH": path, **variables}}
        for command in commands:
            done = harness.execute("sh", "-ec", command, **options)
            self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}{done.stderr}")
        self.assertTrue((self.folder / "run.luaprof").exists())

    def test_github_actions(self):
        commands = re.findall(r"^ +run: (?:\|\n)?(.*(?:\n {10}.*)*)", self.blocks("yaml")[0], re.M)
        self.run_job(commands, GITHUB_STEP_SUMMARY="summary", GITHUB_BASE_REF="main")
        headings = re.findall("^### luaprof (.*)", (self.folder / "summary").read_text(), re.M)
        self.assertEqual(headings, ["check: passed", "compare: passed"])

    def test_gitlab_ci(self):
        job = self.blocks("yaml")[1]
        script = re.search(r"^  script:\n((?:    - .*\n)+)", job, re.M)[1]
        self.run_job(re.findall(r"- (.*)", script), CI_MERGE_REQUEST_DIFF_BASE_SHA="HEAD")
        for name in re.findall(r"\w+\.xml", job.partition("artifacts:")[2]):
            totals = ElementTree.parse(self.folder / name).getroot()
            self.assertEqual((totals.get("failures"), totals.get("errors")), ("0", "0"))
