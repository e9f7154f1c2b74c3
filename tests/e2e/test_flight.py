"""--keep-last and --save-on-stall. Stalls are far longer than any usual pause of the machine."""

import json
import os
import signal
import time
from pathlib import Path

import harness
import hosts
from harness import LUAPROF, MS, execute, names_in

SECOND = 1000 * MS
SAVE = "--save-on-stall=150ms"


def report_of(path, *options):
    done = execute(LUAPROF, "report", "--json", *options, path)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def saves_of(recording):
    base = Path(recording)
    return sorted(base.parent.glob(f"{base.stem}-stall-*"))


def stalls_in(path, stall="150ms"):
    findings = report_of(path, f"--stall={stall}")["findings"]
    return [finding for finding in findings if finding["kind"] != "leak"]


def summary_of(profile):
    return " ".join(profile.process.stderr.split())


class Flight(harness.Case):
    def server(self, *steps):
        harness.copy(harness.TESTS / "programs/scheduler.lua", self.folder)
        return [hosts.need_module("socket"), harness.staged("programs/flight.lua"), *steps]

    def check_private_and_tidy(self):
        for path in self.folder.iterdir():
            self.assertFalse(path.name.startswith("."), path)
            if path.suffix in (".luaprof", ".json"):
                self.assertEqual(path.stat().st_mode & 0o777, 0o600, path)


class KeepLast(Flight):
    def test_only_the_end_is_kept_and_time_counts_from_its_start(self):
        for scheduler in self.each_scheduler():
            options = ["--keep-last=500ms", "--scheduler", scheduler]
            command = self.server("early=0.1", "block=0.2", "idle=1.3")
            began = time.time()
            profile = self.profile(*command, options=options, **harness.as_ordinary_user())
            report = profile.report
            self.assertEqual((report["complete"], report["exit_status"]), (True, 0))
            self.assertEqual(report["begin_ns"], 0)
            with self.despite_steal() as stolen:
                self.assertIn(report["duration_ns"], range(500 * MS, 900 * MS + stolen))
            (thread,) = report["threads"]
            self.assertEqual(thread["begin_ns"], 0)
            self.assertGreater(thread["lifetime_ns"], report["duration_ns"] - 100 * MS)
            self.assertNotIn("forgotten", [group["name"] for group in report["coroutines"]])
            self.assertLess(profile.coroutine("ticker")["resumes"], report["duration_ns"] / 2 / MS)
            self.assertEqual(stalls_in(profile.recording), [])
            part = profile.report_with("--begin=100ms", "--duration=200ms")
            self.assertEqual(part["threads"][0]["lifetime_ns"], 200 * MS)
            metadata = json.JSONDecoder().raw_decode(
                Path(profile.recording).with_suffix(".json").read_text()
            )[0]
            self.assertGreater(metadata["start"][0] + metadata["start"][1] / SECOND, began + 0.7)
            self.assertRegex(summary_of(profile), "The first .* were dropped")
        self.check_private_and_tidy()

    def test_a_short_run_is_kept_whole(self):
        profile = self.profile(*self.server("early=0.1"), options=["--keep-last=1m"])
        self.assertEqual(profile.coroutine("forgotten")["count"], 1)
        self.assertNotIn("dropped", summary_of(profile))

    def test_a_killed_launcher_leaves_the_recent_past(self):
        run = self.start(
            *self.server("early=1.5", "block=0", "idle=100"),
            options=["--keep-last=300ms"],
        )
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        report = report_of(f"{run.base}.luaprof")
        self.assertFalse(report["complete"])
        self.assertTrue(300 * MS <= report["duration_ns"] < 1200 * MS, report["duration_ns"])
        names = [group["name"] for group in report["coroutines"]]
        self.assertIn("ticker", names)
        self.assertNotIn("forgotten", names)

    def test_a_leak_that_began_long_before_is_found(self):
        profile = self.profile(
            *self.server("crowd=5000", "leak=500"), options=["--keep-last=400ms"]
        )
        (leak,) = [finding for finding in profile.report["findings"] if finding["kind"] == "leak"]
        self.assertEqual((leak["count"], names_in(leak["stack"])[-1]), (5500, "await_nothing"))
        self.assertLess(leak["per_second"], 500)


class SaveOnStall(Flight):
    def check_stall(self, path, kind, seconds):
        report = report_of(path)
        self.assertEqual((report["complete"], report["lost_events"]), (True, 0))
        stall = max((f for f in report["findings"] if f["kind"] == kind), key=lambda f: f["max_ns"])
        self.assert_time(stall["max_ns"], seconds * SECOND, 0.25 * seconds * SECOND)
        return report, stall

    def test_each_stall_is_saved_whole_with_the_time_around_it(self):
        for scheduler, keep in zip(
            self.each_scheduler(), (["--keep-last=100ms"], []), strict=False
        ):
            steps = ["early=1.3", "block=0.4", "idle=1.2", "hog=0.3", "idle=0.6"]
            options = [SAVE, "--scheduler", scheduler, *keep]
            profile = self.profile(
                *self.server(*steps), options=options, **harness.as_ordinary_user()
            )
            first, second = saves_of(profile.recording)
            blocked, hogged = map(float, profile.process.stdout.split())
            report, stall = self.check_stall(first, "blocked", blocked)
            self.assertEqual(names_in(stall["stack"])[0], "steps.block")
            self.assertGreaterEqual(stall["begin_ns"], 500 * MS)
            self.assertGreaterEqual(report["duration_ns"] - stall["end_ns"], 500 * MS)
            self.assertNotIn("forgotten", [group["name"] for group in report["coroutines"]])
            self.assertNotIn("exit_status", report)
            self.assertIn("hog", names_in(self.check_stall(second, "hog", hogged)[1]["stack"])[0])
            self.assertRegex(summary_of(profile), r"^luaprof: saved \S+-stall-1.luaprof: .*blocked")
            self.assertRegex(
                summary_of(profile), r"Saved the time.*stall-1.*stall-2.luaprof: .*hog"
            )
            self.assertEqual(profile.report["duration_ns"] < SECOND, bool(keep))
        self.check_private_and_tidy()

    def test_close_stalls_share_a_file_and_the_limit_is_told(self):
        steps = ["block=0.2", "block=0.2", "idle=1", "block=0.2", "hog=0.2"]
        profile = self.profile(*self.server(*steps), options=[SAVE, "--max-saves=1"])
        (saved,) = saves_of(profile.recording)
        self.assertEqual([stall["count"] for stall in stalls_in(saved)], [2])
        self.assertIn("2 stalls were not saved: the limit of --max-saves", summary_of(profile))

    def test_the_worst_or_the_latest_are_kept(self):
        steps = ["block=0.2", "idle=1", "block=0.6", "idle=1", "block=0.3"]
        runs = {
            number: self.start(*self.server(*steps), options=[SAVE, "--max-saves=1", option])
            for number, option in ((2, "--keep-saves=worst"), (3, "--keep-saves=latest"))
        }
        for number, run in runs.items():
            profile = self.finish(run)
            (saved,) = saves_of(profile.recording)
            self.check_stall(saved, "blocked", float(profile.process.stdout.split()[number - 1]))
            self.assertIn("2 stalls were not saved: --max-saves left room", summary_of(profile))

    def test_a_restart_spares_the_last_runs_saves(self):
        options = ["-o", self.folder / "api", SAVE, "--max-saves=1", "--keep-saves=worst"]
        for numbers in ([1], [1, 2], [2, 3]):
            command = self.server("idle=0.1", "block=0.2")
            harness.execute(harness.LUAPROF, "run", *options, *command, cwd=self.folder)
            names = [path.name for path in saves_of(self.folder / "api.luaprof")]
            self.assertEqual(names, [f"api-stall-{number}.luaprof" for number in numbers])

    def test_a_hang_is_saved_while_it_lasts_and_again_at_its_end(self):
        run = self.start(*self.server("idle=0.1", "hang"), options=[SAVE, "--keep-last=100ms"])
        self.assertRegex(run.stderr.readline(), "saved .*-stall-1.luaprof: .* so far")
        (saved,) = saves_of(f"{run.base}.luaprof")
        self.assertTrue(report_of(saved)["complete"])
        (early,) = stalls_in(saved)
        self.assertEqual(early["call"], "read")
        time.sleep(0.3)
        self.assertEqual(saves_of(self.finish(run).recording), [saved])
        self.assertGreater(stalls_in(saved)[0]["max_ns"], early["max_ns"] + 250 * MS)

    def test_a_last_callback_of_a_loop_in_the_main_chunk_is_told_from_what_follows_it(self):
        text = """
            local socket = require("socket")
            local function handle(seconds)
              local stop = os.clock() + seconds
              while os.clock() < stop do end
            end
            for turn = 1, 41 do
              socket.select(nil, nil, 0.002)
              handle(turn == 41 and tonumber(arg[1]) or 0.005)
            end
            handle(tonumber(arg[2]))
        """
        command = [hosts.need_module("socket"), self.write("loop.lua", text)]
        (saved,) = saves_of(self.profile(*command, "0.4", "0", options=[SAVE]).recording)
        self.assertIn("handle", names_in(self.check_stall(saved, "hog", 0.4)[1]["stack"]))
        self.assertEqual(saves_of(self.profile(*command, "0", "0.4", options=[SAVE]).recording), [])

    def test_a_stall_that_the_exit_cuts_is_saved_quietly(self):
        profile = self.profile(*self.server("fatal=0.3"), options=[SAVE, "-q"], status=3)
        (saved,) = saves_of(profile.recording)
        report, _ = self.check_stall(saved, "hog", float(profile.process.stdout))
        self.assertEqual((report["exit_status"], profile.process.stderr), (3, ""))

    def test_a_limit_below_the_reports_own_is_remembered(self):
        profile = self.profile(*self.server("block=0.008"), options=["--save-on-stall=4ms"])
        findings = report_of(saves_of(profile.recording)[0])["findings"]
        self.assertIn("blocked", [finding["kind"] for finding in findings])

    def test_a_file_that_cannot_be_written_is_told_and_the_rest_goes_on(self):
        (self.folder / "run1-stall-1.luaprof").mkdir()
        profile = self.profile(*self.server("block=0.2"), options=[SAVE])
        self.assertRegex(summary_of(profile), "cannot write .*stall-1.*1 stall was not saved")
        self.assertTrue(profile.report["complete"])

    def test_cqueues_is_saved_only_with_a_bug(self):
        clean = hosts.run(self, "cqueues", options=[SAVE, "--keep-last=200ms"])
        self.assertEqual(saves_of(clean.recording), [])
        self.assertIn("no stall over 150 ms to save", summary_of(clean))
        buggy = hosts.run(self, "cqueues", "block", ["--save-on-stall=40ms", "--keep-last=200ms"])
        stalls = [stall for path in saves_of(buggy.recording) for stall in stalls_in(path, "40ms")]
        self.assertIn("lookup_owner", [names_in(stall["stack"])[0] for stall in stalls])
        self.assertEqual(buggy.report["lost_events"], 0)

    def test_an_idle_loop_is_no_stall(self):
        loops = {
            "cqueues": "local c = require 'cqueues' c.new():wrap(c.sleep, 1.3):loop()",
            "luv": "local uv = require 'luv' uv.new_timer():start(1300, 0, os.time) uv.run()",
        }
        runs = [
            self.start(hosts.need_module(name), "-e", code, options=[SAVE, "--keep-last=200ms"])
            for name, code in loops.items()
        ]
        for profile in map(self.finish, runs):
            self.assertEqual((saves_of(profile.recording), stalls_in(profile.recording)), ([], []))


class Attached(Flight):
    def attach(self, target, *options):
        base = self.folder / "attached"
        command = [LUAPROF, "attach", "-o", base, SAVE, *options, target.pid]
        launcher = self.spawn(*command, **harness.as_ordinary_user())
        launcher.base = base
        self.assertIn("recording", launcher.stderr.readline())
        return launcher

    def test_a_stall_is_saved_and_the_end_is_kept(self):
        steps = ["block=0", "gate", "idle=0.7", "block=0.3", "idle=1"]
        for scheduler in self.each_scheduler():
            target = self.spawn(*self.server(*steps), **harness.as_target())
            target.stdout.readline()
            launcher = self.attach(target, "--keep-last=300ms", "--scheduler", scheduler)
            gate = Path(self.write("gate", ""))
            profile = self.finish(launcher)
            gate.unlink()
            (saved,) = saves_of(profile.recording)
            (stall,) = stalls_in(saved)
            self.assertEqual(names_in(stall["stack"])[0], "steps.block")
            measured = float(target.stdout.readline()) * SECOND
            self.assertAlmostEqual(stall["max_ns"], measured, delta=measured / 4)
            self.assertEqual(stalls_in(profile.recording), [])
            with self.despite_steal() as stolen:
                self.assertIn(profile.report["duration_ns"], range(300 * MS, 800 * MS + stolen))
            self.assertEqual(profile.coroutine("ticker")["count"], 1)

    def test_a_hang_from_before_the_attach_is_saved(self):
        target = self.spawn(*self.server("block=0", "hang"), **harness.as_target())
        target.stdout.readline()
        launcher = self.attach(target)
        self.assertRegex(launcher.stderr.readline(), "saved .* so far blocked in steps.hang")
        launcher.send_signal(signal.SIGINT)
        (saved,) = saves_of(self.finish(launcher).recording)
        self.assertEqual([stall["call"] for stall in stalls_in(saved)], ["read"])


class Usage(Flight):
    def test_bad_values_are_refused_before_the_start(self):
        refusals = {
            "--keep-last=30": "is not a time",
            "--keep-last=0s": "at least 100 ms",
            "--save-on-stall=10us": "at least 1",
            "--max-saves=3": "--save-on-stall",
            f"{SAVE} --max-saves=0": "from 1 to",
            f"{SAVE} --max-saves=-1": "whole number",
            f"{SAVE} --duration=100ms": "fits into",
        }
        for options, reason in refusals.items():
            done = execute(LUAPROF, "run", *options.split(), "touch", "ran", cwd=self.folder)
            self.assertEqual(done.returncode, 125, options)
            self.assertIn(reason, done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])
