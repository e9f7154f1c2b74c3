"""No command replaces what is not its own, and the two files of a run always belong together."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import LUAPROF, Case, Profile, execute, wait_until

WAITING = ("lua5.4", "-e", "print() io.flush() io.read()")
NAP = "os.execute('sleep 0.01')"


class Files(Case):
    def luaprof(self, *arguments):
        return execute(LUAPROF, *arguments, cwd=self.folder)

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def assert_refused(self, status, cause, *arguments):
        with self.subTest(arguments=arguments):
            before = self.contents()
            done = self.luaprof(*arguments)
            self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
            self.assertIn(cause, done.stderr)
            self.assertTrue(self.contents() == before)

    def begin(self, *options):
        """A run named "a" whose recording has its name, and whose program waits for input."""
        run = self.spawn(LUAPROF, "run", "-o", "a", *options, *WAITING)
        run.stdout.readline()
        wait_until((self.folder / "a.luaprof").exists, "the recording")
        return run


class DerivedNames(Files):
    def test_a_file_of_someone_else_is_refused_before_the_start(self):
        self.write("package.json", '{"name": "app"}')
        self.write("map.json", '{"start":[1,2],"title":"disks","states":{}}')
        self.write("notes.luaprof", "notes")
        for name in ("package", "map", "notes"):
            self.assert_refused(125, "it exists, and is not", "run", "-o", name, "echo", "started")
        words = ("--write-budget=b.json", "-o", "package", "--", "echo", "started")
        self.assert_refused(2, "package.json", "check", *words)

    def test_a_file_that_the_program_makes_is_kept(self):
        done = self.luaprof("run", "-o", "a", "sh", "-c", "echo own >a.json")
        self.assertEqual((done.returncode, (self.folder / "a.json").read_text()), (0, "own\n"))
        self.assertIn("cannot write a.json", done.stderr)
        self.assertNotIn("Wrote", done.stderr)

    def test_so_is_one_that_it_has_opened_and_not_yet_written(self):
        with open(self.folder / "a.json", "w") as own:
            words = ("run", "-o", "a", "sh", "-c", "until [ -e a.luaprof ]; do :; done; echo own")
            subprocess.run(
                [LUAPROF, *words], cwd=self.folder, stdout=own, stderr=subprocess.DEVNULL
            )
        self.assertEqual((self.folder / "a.json").read_text(), "own\n")

    def test_a_saved_stall_takes_the_next_number(self):
        other = Path(self.write("a-stall-1.luaprof", "notes"))
        code = "local co = coroutine.wrap(function() coroutine.yield() os.execute('sleep 0.1') "
        code += "coroutine.yield() end) co() co() co()"
        words = ("run", "-o", "a", "--save-on-stall=50ms", "--max-saves=1", "lua5.4", "-e", code)
        self.assertIn("a-stall-2.luaprof", self.luaprof(*words).stderr)
        self.assertEqual(other.read_text(), "notes")
        self.assertEqual(self.luaprof("report", "a-stall-2").returncode, 0)

    def test_only_a_page_of_ours_is_replaced(self):
        for _ in range(2):
            self.assertEqual(self.luaprof("run", "-o", "index", "true").returncode, 0)
            self.assertEqual(self.luaprof("view", "--no-open", "index").returncode, 0)
        self.write("index.html", "<!doctype html><title>luaprof</title>")
        self.assert_refused(2, "is not a page", "view", "--no-open", "index")


class GivenNames(Files):
    def test_the_program_its_sources_and_its_input_are_spared(self):
        self.write("app/main", f"require('idle') dofile('rules.conf') {NAP}")
        self.write("app/idle.lua", "")
        self.write("app/rules.conf", NAP)
        self.write("tool", "#!/bin/sh")
        (self.folder / "link").symlink_to("app/idle.lua")
        data = self.write("data.csv", "1,2")
        self.profile("lua5.4", "main", data, cwd=self.folder / "app")
        for writer in (
            ("view", "--no-open", "run1", "-o"),
            ("export", "--format=folded", "run1", "-o"),
            ("check", "run1", "--write-budget"),
            ("compare", "run1", "run1", "--flamegraph"),
        ):
            for name in ("app/main", "app/idle.lua", "app/rules.conf", "tool", "link", "data.csv"):
                self.assert_refused(2, f"cannot write {name}", *writer, name)

    def test_a_command_does_not_start_if_its_file_would_be_replaced(self):
        self.write("main", "io.open('started', 'w')")
        words = ("--write-budget=b.json", "--junit=main", "--", "lua5.4", "main")
        self.assert_refused(2, "cannot write main", "check", *words)
        commands = ["lua5.4 main"] * 2
        self.assert_refused(2, "cannot write main", "compare", "--markdown=main", *commands)

    def test_a_run_into_the_null_device_gives_only_the_summary(self):
        before = set(os.listdir("/dev"))
        done = self.luaprof("run", "-o", os.devnull, "lua5.4", "-e", NAP + " os.exit(3)")
        self.assertEqual((done.returncode, self.contents()), (3, {}))
        self.assertIn("Lua 5.4", done.stderr)
        self.assertNotIn("Wrote", done.stderr)
        self.assertFalse([name for name in set(os.listdir("/dev")) - before if "null" in name])
        self.assert_refused(125, "no files", "run", "-o", os.devnull, "--keep-last=1s", "true")

    def test_a_recording_cannot_go_to_a_stream(self):
        for name in ("-", "/dev/stdout", "/dev/fd/2", "/dev/zero"):
            self.assert_refused(125, "cannot go to a stream", "run", "-o", name, "echo", "started")


class Pairs(Files):
    def test_a_kill_leaves_no_earlier_statemap(self):
        self.luaprof("run", "-o", "a", "true")
        recording = self.folder / "a.luaprof"
        earlier = recording.stat().st_ino
        run = self.begin()
        wait_until(lambda: recording.stat().st_ino != earlier, "the new recording")
        run.send_signal(signal.SIGKILL)
        run.wait()
        self.assertEqual(list(self.contents()), [recording])
        done = self.luaprof("view", "--no-open", "a")
        self.assertEqual(done.returncode, 0)
        self.assertIn("a.luaprof is cut off", done.stderr)

    def test_of_two_runs_with_one_name_each_keeps_a_pair(self):
        for options in ((), ("--keep-last=100ms",)):
            with self.subTest(options=options):
                first = self.begin(*options)
                self.luaprof("run", "-o", "a", "true")
                time.sleep(0.5 if options else 0)  # for it to drop its old part
                errors = " ".join(first.communicate()[1].split())
                self.assertIn(f"Wrote a-{first.pid}.luaprof", errors)
                for name, program in (("a", "true"), (f"a-{first.pid}", "lua5.4")):
                    profile = Profile(self.folder / name)
                    self.assertTrue(profile.report["complete"])
                    self.assertEqual(profile.report["command"][0], program)
                    self.assertEqual(profile.statemap.metadata["title"].split()[0], program)
                (self.folder / "a.luaprof").unlink()

    def test_a_recording_that_is_gone_is_not_called_written(self):
        run = self.begin()
        (self.folder / "a.luaprof").unlink()
        errors = run.communicate()[1]
        self.assertEqual((run.returncode, self.contents()), (0, {}))
        self.assertIn("a.luaprof was moved or removed", errors)
        self.assertNotIn("Wrote", errors)

    def test_check_does_not_judge_the_recording_of_another_run(self):
        self.write("b.json", json.dumps({"max_cpu": "1m"}))
        self.luaprof("run", "-o", "other", "lua5.4", "-e", NAP)
        script = "until [ -e a.luaprof ]; do sleep 0.01; done; mv other.luaprof a.luaprof"
        done = self.luaprof("check", "--budget=b.json", "-o", "a", "--", "sh", "-c", script)
        self.assertEqual(done.returncode, 2, done.stdout)
        self.assertIn("a.luaprof was replaced", done.stderr)
