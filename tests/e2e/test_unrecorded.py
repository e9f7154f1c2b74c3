"""Lua that ran without luaprof's library rules out a verdict, however briefly it ran."""

import shutil
import signal
from pathlib import Path

import attaching
import harness
import runtimes
from harness import LUAPROF, execute, need_program

CALLS = "execl execlp execle execv execve execvp execvpe fexecve posix_spawn posix_spawnp"
RAN_LUA = r"Some Lua was not recorded: %s was out of reach"
DOUBT = r"%s was out of reach, and may have run Lua"


class Checks:
    def setUp(self):
        super().setUp()
        if self.scheduler not in self.each_scheduler():
            self.skipTest("needs perf events")
        self.lua = need_program("lua5.4")
        self.options = [f"--scheduler={self.scheduler}"]
        self.write("budget.json", '{"max_failed": 0}')

    def check(self, script, status, reason="", **options):
        """The script runs beside a Lua that is recorded."""
        words = ("--budget=budget.json", *self.options, "--", "sh", "-ec", f"lua5.4 -v; {script}")
        done = execute(LUAPROF, "check", *words, cwd=self.folder, **options)
        self.assertEqual(done.returncode, status, script + done.stdout + done.stderr)
        self.assertRegex(done.stdout, reason or "Within the budget")
        return done

    def either(self, with_perf, by_polling):
        return with_perf if self.scheduler == "perf" else by_polling

    def program(self, name, text):
        Path(self.write(name, text)).chmod(0o755)

    def test_a_lua_of_a_millisecond(self):
        self.program("tool", f"#!{self.lua}\n")
        shutil.copy(self.lua, self.folder / "renamed")
        shared = harness.compile_c("runtimes/run_script.c")
        for script, name in (
            ("env -i lua5.4 -v", "lua5.4"),
            (f"env -i {need_program('luajit')} -v", "luajit"),
            ("env -u LD_PRELOAD ./renamed -v", "renamed"),
            ("env -u LUAPROF_POOLS lua5.4 -v", "lua5.4"),
            ("LUAPROF_POOLS=0:0:1:40 lua5.4 -v", "lua5.4"),
            ("exec env -i ./tool", "tool"),
            (f"env -i {shared} /dev/null", "run_script"),
            ("env -i lua5.4 -e 'os.execute([[kill -9 $PPID]])' || true", "lua5.4"),
        ):
            with self.subTest(script):
                self.check(script, 3, RAN_LUA % name)

    def test_a_lua_that_is_deleted_at_once(self):
        self.check(f"cp {self.lua} gone; env -i ./gone -v; rm gone", 3, "gone was out of reach")

    def test_every_call_that_starts_a_program(self):
        launch = harness.compile_c("programs/launch.c", None)
        for call in (*CALLS.split(), "system", "popen", *self.either(["syscall"], [])):
            with self.subTest(call):
                done = self.check(f"{launch} {call} {self.lua} -e 'print(6 * 7)'", 3, "of reach")
                self.assertIn("\n42\n", done.stdout)

    def test_wrong_calls_fail_as_they_do_without_luaprof(self):
        launch = harness.compile_c("programs/launch.c", None)
        profile = self.profile(launch, "wrong", options=self.options)
        self.assertEqual(profile.process.stdout, execute(launch, "wrong").stdout)

    def test_an_unrecorded_program_that_starts_lua(self):
        self.program("job.sh", "#!/bin/sh\nlua5.4 -v\n")
        for script, name in (
            ("env -i ./job.sh", "job.sh"),
            ("env -i timeout 60 lua5.4 -v", "timeout"),
            ("env -i sh -c 'true; lua5.4 -v'", "sh"),
            ("env -i sh -c 'echo \"$(lua5.4 -v)\"'", "sh"),
            ("env -i sh -c '`echo lua5.4`' </dev/null", "sh"),
            ("env -i sh -c 'L=lua5.4; exec $L -v'", "sh"),
            ("env -i sh -c 'if true; then lua5.4 -v; fi'", "sh"),
            (f"env -i sh -c 'echo {'x' * 600}; lua5.4 -v'", "sh"),
        ):
            with self.subTest(script[:50]):
                self.check(script, 3, RAN_LUA % self.either("lua5.4", name))

    def test_lua_in_a_library_that_is_loaded_later(self):
        is_alike = harness.loader_of("/usr/bin/python3") == harness.loader_of(harness.LUAPROF)
        harness.need(is_alike, "a Python for this C library")
        load = f"import ctypes; ctypes.CDLL('{runtimes.library_file('liblua5.4.so')}')"
        self.check(f'env -i /usr/bin/python3 -c "{load}"', 3, RAN_LUA % "python3")

    def test_a_lua_that_is_static_or_has_no_symbols(self):
        library = runtimes.BY_NAME["liblua5.4"]
        for flags, reason in (
            (("-static", "-Wl,--gc-sections", *harness.quiet_linker()), "was out of reach"),
            (runtimes.UNSEARCHABLE, "not hooked"),
        ):
            with self.subTest(flags):
                host = library.build_static("runtimes/run_script.c", flags)
                self.check(f"{host} /dev/null", 3, reason)

    def test_a_lua_of_another_user(self):
        harness.need_root()
        become = f"{need_program('setpriv')} --reuid={harness.NOBODY}"
        self.check(f"{become} lua5.4 -v", 3, RAN_LUA % "lua5.4")
        self.check(f"{become} cat /dev/null", 0)
        for program, status, reason in (
            ("lua5.4 -v", 3, RAN_LUA % "lua5.4"),
            ("env lua5.4 -v", 3, DOUBT % "env"),
            ("cat /dev/null", 0, ""),
        ):
            with self.subTest(program):
                Path(shutil.copy(need_program(program.split()[0]), self.folder)).chmod(0o4755)
                self.check(f"./{program}", status, reason, **harness.as_ordinary_user())

    def test_programs_that_cannot_run_lua_leave_the_verdict(self):
        static = harness.compile_c("programs/launch.c", None, ("-static",))
        for script in (
            "env -i cat /dev/null; env -i sleep 0.01; env -i ls",
            "env -i sh -c 'echo lua5.4 2>&1 | cat && exec sleep 0.01'",
            "env -i PATH=/nowhere lua5.4 -v || true",
            f"{static} wrong",
            "for i in $(seq 50); do lua5.4 -e 'os.execute([[lua5.4 -v]])'; env -i true; done",
        ):
            with self.subTest(script):
                self.check(script, 0)

    def test_only_perf_events_clear_a_program_that_can_start_others(self):
        script = f"env -i {need_program('git')} --version"
        self.check(script, *self.either([0], [3, DOUBT % "git" + ".*perf events"]))

    def test_the_summary_says_so_and_keeps_the_command_to_itself(self):
        inner = "lua5.4 -v; env -i sh -c 'lua5.4 -e secret=1'"
        profile = self.profile("sh", self.write("job.sh", inner), options=self.options)
        self.assertIn("unrecorded", profile.process.stderr)
        (warning,) = runtimes.blind_spots(profile)
        self.assertRegex(warning, "was out of reach.*LD_PRELOAD")
        self.assertNotIn("secret", str(profile.report))

    def test_a_lua_that_an_attached_process_starts(self):
        serve = "for line in io.lines() do os.execute(line) print('done') io.flush() end"
        for command, status in (("sleep 0.001", 0), ("lua5.4 -e x=1", 3)):
            with self.subTest(command):
                host = self.spawn("lua5.4", "-e", serve, **harness.as_target())
                self.tell(host, "true")
                words = ("attach", "-qo", f"seen{status}", *self.options, host.pid)
                process = self.spawn(LUAPROF, *words, **harness.as_ordinary_user())
                attaching.await_hooks(process, host.pid)
                self.tell(host, command)
                process.send_signal(signal.SIGINT)
                self.assertEqual(process.wait(), 0)
                words = ("check", "--budget=budget.json", f"seen{status}.luaprof")
                done = execute(LUAPROF, *words, cwd=self.folder)
                self.assertEqual(done.returncode, status, done.stdout)

    def tell(self, host, line):
        print(line, file=host.stdin, flush=True)
        self.assertEqual(host.stdout.readline(), "done\n")


class WithPerf(Checks, harness.Case):
    scheduler = "perf"


class ByPolling(Checks, harness.Case):
    scheduler = "proc"

    def test_compare_gives_no_verdict(self):
        command = "lua5.4 -v; env -i lua5.4 -e 'for _ = 1, %s do end'"
        for prefix in ([], harness.refusing("perf_event_open")):
            words = ("compare", "--count-instructions", command % 1e3, command % 5e4)
            done = execute(*prefix, LUAPROF, *words)
            self.assertEqual(done.returncode, 3, done.stdout)
            self.assertRegex(done.stdout, "BASE.*" + RAN_LUA % "lua5.4")
