"""Hosts that switch C stacks under Lua: Tarantool, whose fibers are followed, and others."""

import json
import platform
import unittest

import harness
import runtimes
from runtimes import DEBIAN, need_cached

ROUNDS = 12
HIDDEN = "switches C stacks"


def tarantool(script, *arguments):
    program = need_cached(DEBIAN / "usr/bin/tarantool")
    return [program, harness.staged(f"hosts/tarantool/{script}"), *arguments]


def innermost(stack):
    return (harness.names_in(stack) or [None])[0]


def found_in(profile, kind):
    return {innermost(f["stack"]): f for f in profile.report["findings"] if f["kind"] == kind}


def cpu_in(profile, name):
    rows = profile.report["functions"]
    return sum(row["total_ns"] for row in rows if row["function"]["name"] == name)


def allocated_in(profile, name):
    rows = profile.report["allocations"]
    return sum(row["bytes"] for row in rows if innermost(row["stack"]) == name)


def task(profile, name):
    (found,) = [task for task in profile.report["tasks"] if task["function"]["name"] == name]
    return found


class Case(harness.Case):
    def running(self, *command):
        process = self.spawn(*command, **harness.as_target())
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def ask(self, command, process):
        done = harness.execute(harness.LUAPROF, command, "--json", process.pid)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def attach(self, process, duration, *options):
        base = self.folder / "attached"
        words = ("attach", "-o", base, "--duration", duration, *options, process.pid)
        done = harness.execute(harness.LUAPROF, *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIsNone(process.poll())
        return harness.Profile(base, done)


class Tarantool(Case):
    def check_faults(self, profile):
        self.assertEqual(profile.report["lost_events"], 0)
        self.assertNotIn(HIDDEN, str(profile.report["warnings"]))
        self.assertIn("crunch", found_in(profile, "hog"))
        self.assertIn("nap", found_in(profile, "blocked"))
        self.assertLess(cpu_in(profile, "idle"), cpu_in(profile, "crunch") / 20)
        self.assertEqual(task(profile, "cruncher")["count"], 1)
        self.assertGreater(task(profile, "napper")["blocking_ns"], 25 * harness.MS)
        self.assertGreater(allocated_in(profile, "hoard"), 0)

    def check_errors(self, profile):
        errors = [each for each in profile.report["findings"] if each["kind"] == "error"]
        late, indexed = sorted(errors, key=lambda error: len(error["message"]))
        self.assertEqual(late["message"], "too late")
        self.assertIn("attempt to index field 'price'", indexed["message"])
        for error in errors:
            self.assertEqual(harness.names_in(error["stack"]), ["check", "fail"])
        (cancelled,) = profile.report["endings"]
        self.assertEqual(cancelled["message"], "fiber is cancelled")

    def test_each_fault_goes_to_its_fiber(self):
        for scheduler in self.each_scheduler():
            with self.subTest(scheduler):
                options = [f"--scheduler={scheduler}"]
                profile = self.profile(*tarantool("faulty.lua", ROUNDS), options=options)
                self.check_faults(profile)
                crunched = int(profile.process.stdout.split()[1])
                self.assert_time(task(profile, "cruncher")["cpu_ns"], crunched, crunched / 5)
                self.assert_sampled(profile, cpu_in(profile, "crunch"), crunched, 0.7)
                self.assertEqual(found_in(profile, "leak")["await_reply"]["count"], 5 * ROUNDS)
                self.assertEqual(profile.coroutine("fail")["failed"], 2)
                self.check_errors(profile)
                # It leaves the thread twice in a round: with its fiber, and by itself.
                self.assertEqual(profile.coroutine("generate")["resumes"], 2 * ROUNDS)

    def test_a_healthy_server_has_a_task_for_each_request_and_no_finding(self):
        profile = self.profile(*tarantool("server.lua", 200))
        self.assertEqual(profile.report_with("--stall=200ms")["findings"], [])
        self.assertEqual(task(profile, "_G.place_order")["count"], int(profile.process.stdout))
        self.assertEqual(task(profile, "net.box")["count"], 8)

    def test_dump_heap_and_attach(self):
        process = self.running(*tarantool("faulty.lua"))
        dump = self.ask("dump", process)
        self.assertEqual(dump["warnings"], [])
        (idler,) = [group for group in dump["coroutines"] if group["fibers"] == ["idler"]]
        self.assertEqual((idler["state"], innermost(idler["stack"])), ("suspended", "idle"))
        self.assertIn("(local kept)", str(self.ask("heap", process)))
        profile = self.attach(process, "1500ms")
        self.check_faults(profile)
        self.assertEqual(profile.coroutine("idler")["resumes"], 0)

    def test_fibers_that_come_and_go_do_no_harm(self):
        options = ["--memory-rate", "1KB"]
        profile = self.profile(*tarantool("churn.lua", 3), options=options)
        self.assertEqual(profile.coroutine("job")["count"], 60)
        self.attach(self.running(*tarantool("churn.lua")), "300ms", *options)


@unittest.skipUnless(platform.machine() == "x86_64", "the host's own switch is for x86-64")
class OtherHosts(Case):
    def each_host(self, script):
        for package, flags, entry in (
            ("lua5.4", (), "pcall"),
            ("lua5.1", ("-DBY_HAND",), "resume"),
            ("luajit", (), "resume"),
            ("luajit", ("-DBY_HAND",), "pcall"),
        ):
            host = harness.compile_c("programs/fiber_host.c", package, flags)
            yield [host, harness.staged(f"programs/{script}"), entry]

    def check_blame(self, profile):
        self.assertIn(HIDDEN, str(profile.report["warnings"]))
        self.assertEqual(allocated_in(profile, "idle"), 0)
        # It may be caught in the moment for which it does run.
        self.assertLess(cpu_in(profile, "idle"), cpu_in(profile, "crunch") / 5)
        self.assertGreater(allocated_in(profile, "crunch"), 0)

    def test_a_parked_fiber_is_not_blamed(self):
        runtimes.need_recent_luajit()
        for command in self.each_host("fibers_busy.lua"):
            with self.subTest(command):
                self.check_blame(self.profile(*command, 40))

    def test_nor_in_a_dump_or_an_attachment(self):
        for command in list(self.each_host("fibers_busy.lua"))[::3]:
            with self.subTest(command):
                process = self.running(*command)
                groups = self.ask("dump", process)["coroutines"]
                idle = [group for group in groups if innermost(group["stack"]) == "idle"]
                self.assertIn("suspended", {group["state"] for group in idle})
                self.assertNotIn("resuming", {group["state"] for group in groups})
                self.check_blame(self.attach(process, "400ms"))

    def test_a_state_that_was_freed_is_not_read(self):
        for command in self.each_host("fibers_brief.lua"):
            with self.subTest(command):
                profile = self.profile(*command, 12, options=["--memory-rate", "1KB"])
                self.assertEqual(profile.process.stdout, "ready\ndone\n")
