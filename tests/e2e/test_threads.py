"""Threads have their names, births and deaths, from either scheduler source."""

import json
import os
import signal
import time
from pathlib import Path

from harness import (
    LUAPROF,
    MS,
    Case,
    Profile,
    compile_c,
    execute,
    need_program,
    perf_is_allowed,
    process_state,
    wait_until,
)
from runtimes import BY_NAME, for_each

# How far a birth, or the end of a sleep, may be from where the program saw it.
SLACK = 10 * MS

RESUME = "local step = coroutine.wrap(function() while true do coroutine.yield() end end) "


class Checks:
    def lives(self, *arguments):
        program = compile_c("programs/lives.c", None)
        return self.profile(program, *arguments, options=["--scheduler", self.scheduler])

    def test_names_births_and_deaths(self):
        profile = self.lives("one-by-one")
        seconds, nanoseconds = profile.statemap.metadata["start"]
        start = seconds * 1000 * MS + nanoseconds
        self.assertEqual(len(profile.report["threads"]), 4)
        main = profile.thread("lives")
        self.assertEqual((main["tid"], main["begin_ns"]), (main["pid"], 0))
        lines = [line.split("\t") for line in profile.process.stdout.splitlines()]
        self.assertEqual(len(lines), 3)
        for name, before, after in lines:
            thread = profile.thread(name)
            self.assertEqual(thread["pid"], main["pid"])
            self.assertGreater(thread["lifetime_ns"], 60 * MS - SLACK)
            # One that a scan of /proc finds first is dated by an earlier scan.
            with self.despite_steal() as stolen:
                self.assertGreater(start + thread["begin_ns"], int(before) - SLACK - stolen)
            spans = profile.spans(thread["entity"])
            slept = [span for span in spans if span.state == "off-cpu-waiting"]
            self.assertLess(start + slept[-1].end, int(after) + SLACK)
            self.assertLess(spans[-1].end, main["lifetime_ns"])
            self.assertEqual(profile.statemap.entities[thread["entity"]][-1][1], "off-cpu-dead")
        self.assertEqual(profile.statemap.descriptions[profile.thread("first")["entity"]], "first")

    def test_brief_threads(self):
        profile = self.lives("brief")
        self.assertEqual(len(profile.report["threads"]), 501)
        self.assertEqual({thread["name"] for thread in profile.report["threads"]}, {"lives"})

    def test_one_that_ends_on_its_first_turn_is_counted_once(self):
        program = compile_c("programs/crowded_threads.c", None)
        profile = self.profile(program, options=["--scheduler", self.scheduler])
        self.assertEqual(len(profile.report["threads"]), 1 + 6 + 2000)

    def test_cancelled_and_abandoned(self):
        profile = self.lives("cut-short")
        cancelled, abandoned = profile.thread("cancelled"), profile.thread("abandoned")
        self.assertGreater(cancelled["state_ns"]["off-cpu-waiting"], 250 * MS)
        self.assertGreater(abandoned["state_ns"]["off-cpu-waiting"], 550 * MS)
        self.assertLess(
            cancelled["begin_ns"] + cancelled["lifetime_ns"],
            abandoned["begin_ns"] + abandoned["lifetime_ns"],
        )

    def test_main_thread_ends_first(self):
        profile = self.lives("main-first")
        self.assertEqual(len(profile.report["threads"]), 2)
        self.assertGreater(profile.thread("survivor")["state_ns"]["off-cpu-waiting"], 50 * MS)

    def test_exec_from_a_second_thread(self):
        source = "for _ = 1, 7 do coroutine.wrap(os.execute)('sleep 0.01') end"
        profile = self.lives("exec", need_program("lua5.4"), "-e", source)
        self.assertEqual(profile.resumes, 7)
        self.assertIn("off-cpu-waiting", profile.thread("lua5.4")["state_ns"])
        thread_rows = [row for row in profile.statemap.entities if "/co" not in row]
        self.assertEqual(len(thread_rows), len(profile.report["threads"]))

    def test_such_an_exec_while_the_launcher_is_stopped(self):
        """The end of the first thread is then read after the slot of the one that took its id."""
        wait = "print() io.flush() io.read() "
        source = RESUME + "step() " + wait + "for _ = 1, 9 do step() end"
        command = [
            compile_c("programs/lives.c", None),
            "exec",
            need_program("lua5.4"),
            "-e",
            source,
        ]
        shell = ["sh", "-c", 'echo; read -r line; exec "$@"', "sh"]
        run = self.start(*shell, *command, options=["--scheduler", self.scheduler])
        run.stdout.readline()
        wait_until(Path(f"{run.base}.luaprof").exists, "the recording")
        run.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(run.pid) == "T", "the stop")
        print(file=run.stdin, flush=True)
        run.stdout.readline()
        run.send_signal(signal.SIGCONT)
        report = [LUAPROF, "report", "--json", f"{run.base}.luaprof"]
        wait_until(lambda: json.loads(execute(*report).stdout)["coroutines"], "the first resume")
        self.assertEqual(self.finish(run).resumes, 10)

    def test_a_thread_that_a_library_starts_before_ours_is_ready(self):
        library = compile_c("programs/early_thread.c", None, ("-shared", "-fPIC"))
        source = RESUME + "for _ = 1, 10 do step() for _ = 1, 3e4 do end end"
        once = 'LD_PRELOAD=$LD_PRELOAD:$0 sh -c \'exec "$@"\' sh "$@"'
        command = ["sh", "-c", f"for i in $(seq 25); do {once}; done", library]
        options = ["--scheduler", self.scheduler]
        profile = self.profile(*command, "lua5.4", "-e", source, options=options)
        self.assertEqual(profile.resumes, 250)
        self.assertNotIn("damaged", profile.process.stderr)

    def test_an_id_that_passes_to_another_thread(self):
        unshare = [need_program("unshare"), "--pid", "--fork", "--mount-proc"]
        if execute(*unshare, "true").returncode != 0:
            self.skipTest("namespaces cannot be made here")
        base, program = self.folder / "out", compile_c("programs/lives.c", None)
        options = ["-o", base, "--scheduler", self.scheduler]
        done = execute(*unshare, LUAPROF, "run", *options, program, "one-id")
        if done.returncode == 77:
            self.skipTest("the next id cannot be chosen here")
        report = Profile(base).report
        self.assertIn("poll", [wait["call"] for wait in report["waits"]])
        self.assertEqual(sum(row["tid"] == row["pid"] for row in report["threads"]), 1)
        self.assertNotIn("damaged", done.stderr)

    def test_stopped_thread_is_blocked(self):
        source = "print(io.open('/proc/self/stat'):read('n')); io.flush(); while true do end"
        run = self.start(
            need_program("lua5.4"), "-e", source, options=["--scheduler", self.scheduler]
        )
        pid = int(run.stdout.readline())
        schedstat = Path(f"/proc/{pid}/schedstat")
        wait_until(lambda: int(schedstat.read_text().split()[0]) > 50 * MS, "the loop")
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: process_state(pid) == "T", "the stop")
        time.sleep(0.4)
        os.kill(pid, signal.SIGKILL)
        profile = self.finish(run, -signal.SIGKILL)
        self.assertGreater(profile.thread("lua5.4")["state_ns"]["off-cpu-blocked"], 200 * MS)
        stop = max(
            profile.spans(f"{pid}/{pid}"),
            key=lambda span: span.state == "off-cpu-blocked" and span.end - span.begin,
        )
        self.assertEqual(stop.tag, {})


class Perf(Checks, Case):
    scheduler = "perf"

    def setUp(self):
        if not perf_is_allowed():
            self.skipTest("perf events are refused here")
        super().setUp()


class Proc(Checks, Case):
    scheduler = "proc"


class ShortThreads(Case):
    def test_a_thread_is_on_cpu_from_its_start(self):
        program = compile_c("programs/short_threads.c", None)
        for scheduler in self.each_scheduler():
            profile = self.profile(program, options=(f"--scheduler={scheduler}",))
            threads = [item for item in profile.report["threads"] if item["tid"] != item["pid"]]
            cpu = sum(thread["state_ns"].get("on-cpu", 0) for thread in threads)
            own = int(profile.process.stdout)
            self.assert_time(cpu, own, 0.05 * own)


class FirstCoroutines(Case):
    """A process learns its Lua's layout from them, on whichever threads they run."""

    @for_each([BY_NAME["liblua5.4"], BY_NAME["libluajit"]])
    def test_a_thread_that_is_held_up_hides_nothing_of_another(self, runtime):
        profile = self.profile(runtime.build("programs/overtaken.c"))
        processes = int(profile.process.stdout)
        self.assertGreater(processes, 3)
        groups = [(group["name"], group["count"]) for group in profile.report["coroutines"]]
        self.assertEqual(groups, [("task", 2 * processes)])
        (site,) = profile.report["suspensions"]
        self.assertEqual((site["stack"][-1]["line"], site["count"]), (2, 2 * processes))
