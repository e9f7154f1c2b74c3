"""`luaprof run` stands in for its command, and leaves good files however either of them ends."""

import contextlib
import ctypes
import fcntl
import json
import os
import re
import resource
import select
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import unittest
from pathlib import Path

from attaching import PPOLL
from harness import (
    BUILD,
    LUAPROF,
    MS,
    TIMEOUT,
    Case,
    Profile,
    as_ordinary_user,
    compile_c,
    compile_module,
    execute,
    need,
    need_program,
    need_root,
    perf_is_allowed,
    process_state,
    refusing,
    wait_until,
)

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
RESUME = "local step = coroutine.wrap(function() while true do coroutine.yield() end end) "
RESUME_100 = RESUME + "for _ = 1, 100 do step() end "
TELL_ID = "print(io.open('/proc/self/stat'):read('n')) io.flush() "


def lua(source):
    return need_program("lua5.4"), "-e", source


class Launch(Case):
    def luaprof(self, *arguments, **options):
        return execute(LUAPROF, *arguments, cwd=self.folder, **options)

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def script(self, name, text, mode=0o755):
        path = self.write(name, text)
        os.chmod(path, mode)
        return path

    def assert_refused(self, done, status, pattern):
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertRegex(done.stderr, rf"\Aluaprof: .*{pattern}.*\n\Z")


class Streams(Launch):
    def test_standard_streams(self):
        source = "io.write(io.read('a'):upper()) io.stderr:write('own\\n')"
        done = self.profile(*lua(source), input="a\0b\n" * 50_000).process
        self.assertEqual(done.stdout, "A\0B\n" * 50_000)
        self.assertRegex(done.stderr, r"(?s)\Aown\n.*run1\.luaprof.*run1\.json")

    def test_quiet(self):
        profile = self.profile(*lua(RESUME_100), options=["-q"])
        self.assertEqual((profile.process.stderr, profile.resumes), ("", 100))

    def test_closed_streams_stay_closed(self):
        test = "for fd in 0 1 2; do [ -e /proc/$$/fd/$fd ] && exit 1; done; exit 7"
        command = f"{LUAPROF} run -o closed sh -c {shlex.quote(test)} <&- >&- 2>&-"
        self.assertEqual(execute("sh", "-c", command, cwd=self.folder).returncode, 7)
        self.assertEqual(Profile(self.folder / "closed").report["exit_status"], 7)

    def test_reader_sees_the_program_close_its_output(self):
        run = self.start("sh", "-c", "exec >&-; read line; exit 0")
        self.assertEqual(run.stdout.read(), "")
        self.assertIsNone(run.poll())
        self.finish(run)

    def test_nobody_reads_the_summary(self):
        run = self.start(*lua("io.read() os.exit(3)"))
        run.stderr.close()
        run.stdin.close()
        self.assertEqual(run.wait(), 3)
        self.assertTrue(Profile(run.base).report["complete"])


class Status(Launch):
    def test_exit_status(self):
        for status in (0, 1, 42, 125, 127, 255):
            profile = self.profile(*lua(f"os.exit({status})"), status=status)
            self.assertEqual(profile.report["exit_status"], status)

    def test_death_by_signal_gives_both_files(self):
        for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL, signal.SIGPIPE):
            for scheduler in self.each_scheduler():
                with self.subTest(signal=number.name, scheduler=scheduler):
                    source = RESUME_100 + f"os.execute('kill -{number.value} $PPID')"
                    options = ["--scheduler", scheduler]
                    profile = self.profile(*lua(source), options=options, status=-number)
                    self.assertEqual(profile.resumes, 100)
                    self.assertEqual(profile.report["signal"], number)
                    self.assertTrue(profile.report["complete"])

    def test_failures_to_start_keep_the_earlier_files(self):
        self.profile(*lua(RESUME_100))
        self.script("plain", "#!/bin/sh\n", 0o644)
        self.script("orphan", "#!/no/such/interpreter\n")
        before = {name: (self.folder / name).read_bytes() for name in self.files()}
        for arguments, status, pattern in (
            (["no-such-program"], 127, "no-such-program: No such file"),
            (["./orphan"], 127, "orphan: its interpreter"),
            (["./plain"], 126, "plain: Permission denied"),
            (["/"], 126, "cannot run /"),
            ([], 125, "needs a command"),
            (["--bogus", "true"], 125, "--bogus"),
            (["--duration", "3", "true"], 125, "not a time"),
            (["--scheduler", "x", "true"], 125, "auto, perf or proc"),
        ):
            with self.subTest(arguments=arguments):
                self.assert_refused(self.luaprof("run", "-o", "run1", *arguments), status, pattern)
                after = {name: (self.folder / name).read_bytes() for name in self.files()}
                self.assertEqual(after, before)

    def test_missing_library_keeps_the_earlier_files(self):
        self.profile(*lua(RESUME_100))
        host = Path(compile_c("programs/lua_host.c")).read_bytes()
        (self.folder / "host").write_bytes(host.replace(b"\0libc.", b"\0libX."))
        (self.folder / "host").chmod(0o755)
        done = self.luaprof("run", "-o", "run1", "./host")
        self.assertEqual(done.returncode, 127)
        self.assertIn("libX.", done.stderr)
        self.assertEqual(Profile(self.folder / "run1").resumes, 100)


def children_of(pid):
    path = Path(f"/proc/{pid}/task/{pid}/children")
    need(path.exists(), "a kernel that lists children")
    return [int(child) for child in path.read_text().split()]


def await_signals_taken(*pids):
    statuses = [Path(f"/proc/{pid}/status") for pid in pids]
    wait_until(
        lambda: all(re.search(r"ShdPnd:\s+0+\n", status.read_text()) for status in statuses),
        "the signals to be taken",
    )


@contextlib.contextmanager
def witness_held(launcher, command):
    """As a busy machine might. By ptrace, since it would bear witness to a SIGCONT."""
    call = Path(f"/proc/{launcher}/syscall")
    wait_until(lambda: call.read_text().startswith(f"{PPOLL} "), "luaprof to go on")
    (witness,) = set(children_of(launcher)) - {command}
    ptrace = ctypes.CDLL(None).ptrace
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        need(ptrace(request, witness, None, None) == 0, "leave to trace a descendant")
    os.waitpid(witness, 0)
    try:
        yield
    finally:
        if ptrace(PTRACE_DETACH, witness, None, None) != 0:
            os.waitpid(witness, 0)
            raise unittest.SkipTest(
                "the machine paused for longer than luaprof waits for a witness"
            )


class Signals(Launch):
    def start_listener(self):
        run = self.start(compile_c("programs/signals.c", None))
        return run, int(run.stdout.readline())

    def check_each_arrives_once(self, send):
        """Real-time signals queue, so a repeated one cannot hide in the first."""
        run, _ = self.start_listener()
        for name in ("SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGWINCH", "SIGRTMAX") * 2:
            send(run.pid, signal.Signals[name])
            self.assertEqual(int(run.stdout.readline()), signal.Signals[name])
            await_signals_taken(run.pid, *children_of(run.pid))
        send(run.pid, signal.SIGTERM)
        self.assertEqual(self.finish(run).process.stdout, f"{signal.SIGTERM.value}\n")

    def test_to_luaprof_alone(self):
        self.check_each_arrives_once(os.kill)

    def test_to_the_group(self):
        self.check_each_arrives_once(os.killpg)

    def test_to_all_that_are_called_luaprof(self):
        def send(launcher, number):
            for pid in [*children_of(launcher), launcher]:
                if Path(f"/proc/{pid}/cmdline").read_text().startswith(LUAPROF):
                    os.kill(pid, number)

        self.check_each_arrives_once(send)

    def test_a_stop_that_is_called_off_is_not_passed_on(self):
        """The kernel discards the witness's SIGTSTP for the SIGCONT."""
        run, pid = self.start_listener()
        with witness_held(run.pid, pid):
            os.killpg(run.pid, signal.SIGTSTP)
            self.assertEqual(int(run.stdout.readline()), signal.SIGTSTP)
            await_signals_taken(run.pid)
            os.killpg(run.pid, signal.SIGCONT)
            self.assertEqual(int(run.stdout.readline()), signal.SIGCONT)
        await_signals_taken(run.pid)
        os.kill(run.pid, signal.SIGTERM)
        self.assertEqual(self.finish(run).process.stdout, f"{signal.SIGTERM.value}\n")

    def test_luaprof_alone_is_continued_and_stopped_at_once(self):
        """The command was not told, so it must go on before it is asked to stop."""
        run, pid = self.start_listener()
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: process_state(pid) == "T", "the command to stop")
        with witness_held(run.pid, pid):
            os.kill(run.pid, signal.SIGCONT)
            await_signals_taken(run.pid)
            os.kill(run.pid, signal.SIGTSTP)
        wait_until(lambda: process_state(pid) != "T", "the command to go on")
        os.kill(run.pid, signal.SIGTERM)
        self.finish(run)

    def test_unhandled_signal_ends_both(self):
        for send in (os.kill, os.killpg):
            run = self.start(*lua(RESUME_100 + TELL_ID + "while true do end"))
            run.stdout.readline()
            send(run.pid, signal.SIGTERM)
            self.assertEqual(self.finish(run, -signal.SIGTERM).resumes, 100)

    def test_ignored_and_blocked_signals_are_inherited(self):
        def prepare():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

        command = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
        profile = self.profile(*command, preexec_fn=prepare)
        self.assertEqual(profile.process.stdout, execute(*command, preexec_fn=prepare).stdout)


class Terminal(Launch):
    """An interactive shell runs luaprof as a job."""

    def setUp(self):
        super().setUp()
        self.master, terminal = os.openpty()
        self.unread = ""
        modes = termios.tcgetattr(terminal)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
        shell = subprocess.Popen(
            [need_program("bash"), "--norc", "--noediting", "-i"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
            env={**os.environ, "PS1": "prompt>", "HISTFILE": "", "LC_ALL": "C"},
            cwd=self.folder,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        self.addCleanup(shell.wait, TIMEOUT)
        self.addCleanup(os.close, self.master)
        self.expect("prompt>")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            self.assertTrue(select.select([self.master], [], [], TIMEOUT)[0], self.unread)
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found

    def launch(self, *command):
        self.type(shlex.join([LUAPROF, "run", "-q", "-o", "job", "--", *command]) + "\n")
        return int(self.expect(r"(\d+)\r\n")[1])

    def test_ctrl_c_reaches_the_program_once(self):
        pid = self.launch(compile_c("programs/signals.c", None))
        launcher = os.getpgid(pid)

        def press():
            await_signals_taken(launcher)
            self.type("\x03")
            self.expect(rf"\A{signal.SIGINT.value}\r\n")

        with witness_held(launcher, pid):  # the two become one there
            press()
            press()
        for _ in range(3):
            press()
        await_signals_taken(launcher)
        os.kill(launcher, signal.SIGTERM)
        self.assertEqual(self.expect("(.*)prompt>")[1], f"{signal.SIGTERM.value}\r\n")

    def test_ctrl_c_before_the_command_exists(self):
        """luaprof starts with the signal waiting, which neither of its children inherits."""
        script = (
            "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
            "print('blocked', flush=True)\n"
            "while not signal.sigpending(): pass\n"
            "os.execv(sys.argv[1], sys.argv[1:])"
        )
        command = [LUAPROF, "run", "-q", "-o", "job", compile_c("programs/signals.c", None)]
        self.type(shlex.join([sys.executable, self.write("late.py", script), *command]) + "\n")
        self.expect("blocked")
        self.type("\x03")
        os.kill(int(self.expect(rf"(\d+)\r\n{signal.SIGINT.value}\r\n")[1]), signal.SIGTERM)
        self.expect("prompt>")

    def test_ctrl_c_ends_the_job(self):
        self.launch("sh", "-c", "echo $$; exec sleep 100")
        self.type("\x03")
        self.expect("prompt>")
        self.type("echo status $?\n")
        self.assertEqual(self.expect(r"status (\d+)\r")[1], "130")
        self.assertEqual(Profile(self.folder / "job").report["signal"], signal.SIGINT)

    def test_ctrl_z_and_continuing(self):
        source = TELL_ID + "for _ = 1, 2 do print(io.read():upper()) end " + RESUME_100
        pid = self.launch(*lua(source))
        for word in ("one", "two"):
            self.type("\x1a")
            self.expect("Stopped.*prompt>")
            self.assertEqual(process_state(pid), "T")
            self.type("fg\n")
            wait_until(lambda: process_state(pid) != "T", "the job to go on")
            self.type(word + "\n")
            self.expect(word.upper())
        self.expect("prompt>")
        self.assertEqual(Profile(self.folder / "job").resumes, 100)

    def test_background_job_stops_for_input(self):
        command = [LUAPROF, "run", "-q", "-o", "job", *lua("print(io.read():upper())")]
        self.type(shlex.join(command) + " &\n")
        launcher = int(self.expect(r"\[1\] (\d+)\r")[1])
        wait_until(lambda: process_state(launcher) == "T", "the job to stop")
        self.type("fg\n")
        wait_until(lambda: process_state(launcher) != "T", "the job to go on")
        self.type("word\n")
        self.expect("WORD.*prompt>")


class Wrappers(Launch):
    def test_shebangs_and_shells(self):
        self.script("direct", f"#!{need_program('lua5.4')}\n{RESUME_100}")
        self.script("by-env", f"#!/usr/bin/env lua5.4\n{RESUME_100}")
        self.script("replaced", "#!/bin/sh\ncd /; exec $OLDPWD/direct\n")
        self.script("several", "#!/bin/sh\n./direct & ./by-env | cat; (./replaced); wait\n")
        self.script("bare", "./direct\n")
        runs = {"direct": 1, "by-env": 1, "replaced": 1, "several": 3, "bare": 1}
        for scheduler in self.each_scheduler():
            for name, count in runs.items():
                with self.subTest(script=name, scheduler=scheduler):
                    profile = self.profile(f"./{name}", options=["--scheduler", scheduler])
                    self.assertEqual(profile.resumes, 100 * count)
                    self.assertEqual(len(profile.report["runtimes"]), count)


class LauncherTrouble(Launch):
    def test_killed_launcher(self):
        source = RESUME_100 + TELL_ID + "io.read() for _ = 1, 6e6 do step() end print('alive')"
        run = self.start(*lua(source))
        run.stdout.readline()

        def report():
            done = self.luaprof("report", "--json", run.base)
            return json.loads(done.stdout) if done.returncode == 0 else {}

        def resumes():
            return sum(group["resumes"] for group in report().get("coroutines", []))

        wait_until(lambda: resumes() == 100, "the recording to be streamed")
        run.kill()
        run.wait()
        run.stdin.close()
        self.assertEqual(run.stdout.read(), "alive\n")
        self.assertEqual((report()["complete"], resumes()), (False, 100))
        self.assertRegex(self.luaprof("report", run.base).stdout, "cut.off")
        exported = self.luaprof("export", "--format=statemap", "-o", f"{run.base}.json", run.base)
        self.assertIn("cut off", exported.stderr)
        self.assertEqual(Profile(run.base).resumes, 100)

    def test_stopped_launcher(self):
        """Six million resumes are more than the shared memory holds. Filling it takes seconds, so
        the second run has less, by a limit on its address space."""
        sizes = ((6e6, []), (1e6, [need_program("prlimit"), "--as=200000000"]))
        for scheduler, (count, limit) in zip(self.each_scheduler(), sizes, strict=False):
            with self.subTest(scheduler=scheduler):
                wait = "print() io.flush() io.read() "
                command = lua(f"{RESUME}{wait}for _ = 1, {count} do step() end {wait}")
                run = self.start(*limit, *command, options=["--scheduler", scheduler])
                run.stdout.readline()
                run.send_signal(signal.SIGSTOP)
                wait_until(lambda pid=run.pid: process_state(pid) == "T", "the stop")
                print(file=run.stdin, flush=True)
                run.stdout.readline()
                run.send_signal(signal.SIGCONT)
                run.stdin.close()
                self.assertEqual(run.wait(), 0)
                report = json.loads(self.luaprof("report", "--json", run.base).stdout)
                [group], [thread] = report["coroutines"], report["threads"]
                self.assertLess(group["resumes"], count)
                self.assertGreaterEqual(report["lost_events"], 2 * (count - group["resumes"]))
                self.assertIn("unknown", group["state_ns"])
                self.assertIn("unknown", thread["state_ns"])
                self.assertIn("lost", run.stderr.read())

    def test_kernel_events_lost_at_the_end(self):
        """The kernel reports a loss only with a later event, and here there is none."""
        if not perf_is_allowed():
            self.skipTest("perf events are refused here")
        source = "io.read() for _ = 1, 15000 do measure.spend('off-cpu-waiting', 2e4) end"
        run = self.start(
            *lua("local measure = require 'measure' " + TELL_ID + source),
            env=compile_module("programs/measure.c"),
            preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
        )
        pid = int(run.stdout.readline())
        run.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(run.pid) == "T", "the stop")
        print(file=run.stdin, flush=True)
        wait_until(lambda: process_state(pid) == "Z", "the program's end")
        run.send_signal(signal.SIGCONT)
        profile = self.finish(run)
        self.assertGreater(profile.report["lost_events"], 0)
        self.assertEqual(profile.spans(f"{pid}/{pid}")[-1].state, "unknown")

    def test_recording_outgrows_the_file_size_limit(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

        source = RESUME + "for _ = 1, 1e6 do step() end print('alive') os.exit(3)"
        done = self.luaprof("run", "-q", "-o", "big", *lua(source), preexec_fn=limit)
        self.assertEqual((done.returncode, done.stdout), (3, "alive\n"))
        self.assertIn("cannot write big.luaprof: File too large", done.stderr)
        self.assertFalse(json.loads(self.luaprof("report", "--json").stdout)["complete"])
        self.assertEqual([name for name in self.files() if name.startswith(".")], [])


class Outputs(Launch):
    def test_default_names(self):
        pid = int(self.luaprof("run", "--", *lua(TELL_ID)).stdout)
        base = f"luaprof-lua5.4-{pid}"
        self.assertEqual(self.files(), [f"{base}.json", f"{base}.luaprof"])
        self.assertEqual(Profile(self.folder / base).report["command"], list(lua(TELL_ID)))

    def test_name_may_have_the_suffix(self):
        self.luaprof("run", "-o", "a.luaprof", "true")
        self.assertEqual(self.files(), ["a.json", "a.luaprof"])

    def test_unwritable_output_is_refused_before_starting(self):
        (self.folder / "locked").mkdir(0o555)
        (self.folder / "folder.json").mkdir()
        self.script("kept.luaprof", "earlier", 0o444)
        os.mkfifo(self.folder / "fifo.luaprof")
        before = self.files()
        for name in ("missing/a", "locked/a", "locked/", "folder", "kept", "fifo", "x" * 300):
            with self.subTest(name=name[:20]):
                done = self.luaprof("run", "-o", name, "echo", "started", **as_ordinary_user())
                self.assert_refused(done, 125, name)
                self.assertEqual(self.files(), before)

    def test_duration(self):
        for scheduler in self.each_scheduler():
            source = RESUME_100 + "io.read() for _ = 1, 1e5 do step() end print('on') os.exit(4)"
            run = self.start(*lua(source), options=["--duration=1s", "--scheduler", scheduler])
            wait_until(Path(f"{run.base}.json").exists, "the statemap")
            self.assertIsNone(run.poll())
            profile = self.finish(run, 4)
            self.assertEqual((profile.process.stdout, profile.resumes), ("on\n", 100))
            self.assertTrue(profile.report["complete"])
            self.assertNotIn("exit_status", profile.report)
            self.assertGreaterEqual(profile.report["duration_ns"], 1000 * MS)


class Blindness(Launch):
    def assert_explained(self, profile, why, remedy):
        [warning] = profile.report["warnings"]
        self.assertIn(why, warning)
        self.assertIn(remedy, warning)
        self.assertIn(why, " ".join(profile.process.stderr.split()))
        self.assertTrue(profile.report["threads"])

    def test_static_program(self):
        program = compile_c("programs/unwrapped.c", None, ("-static", "-DSTATIC"))
        run = self.start(program)
        run.stdout.readline()
        self.assert_explained(self.finish(run), "statically linked", "Link it")

    def test_setuid_program(self):
        need_root()
        if os.statvfs(self.folder).f_flag & os.ST_NOSUID:
            self.skipTest("the folder is mounted nosuid")
        if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
            self.skipTest("setuid is turned off here")
        # It must not make anyone root, so it belongs to an id that nobody has.
        program = Path(shutil.copy(need_program("true"), self.folder))
        os.chown(program, 65533, 65533)
        program.chmod(0o4755)
        self.assert_explained(self.profile(program), "setuid", "plain copy")

    def test_no_lua(self):
        self.assert_explained(self.profile("true"), "No Lua was found", "luaprof doctor")


class Settings(Launch):
    def check_run(self, *launcher, **options):
        source = RESUME_100 + "os.execute('sleep 0.1')"
        done = execute(*launcher, "run", "-o", self.folder / "out", *lua(source), **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        profile = Profile(self.folder / "out")
        self.assertEqual((profile.resumes, profile.report["warnings"]), (100, []))
        self.assertIn("system", [wait["call"] for wait in profile.report["waits"] if wait["stack"]])
        return profile.report["scheduler"]

    def test_perf_events_are_used_where_allowed(self):
        self.assertEqual(self.check_run(LUAPROF), "perf" if perf_is_allowed() else "proc")

    def test_perf_events_refused(self):
        no_perf = refusing("perf_event_open")
        self.assertEqual(self.check_run(*no_perf, LUAPROF), "proc")
        done = execute(*no_perf, LUAPROF, "run", "--scheduler=perf", "echo", cwd=self.folder)
        self.assert_refused(done, 125, "--scheduler proc")

    def test_ordinary_user(self):
        self.check_run(LUAPROF, cwd=self.folder, **as_ordinary_user())

    def test_ordinary_user_in_a_container(self):
        no_perf = refusing("perf_event_open")
        self.check_run(*no_perf, LUAPROF, cwd=self.folder, **as_ordinary_user())

    def test_from_the_build_tree(self):
        self.check_run(BUILD / "cli/luaprof")

    def test_installed_and_moved(self):
        root = self.folder / "root"
        clean = {name: value for name, value in os.environ.items() if "MAKE" not in name}
        done = execute(need_program("make"), "-C", BUILD, "install", f"DESTDIR={root}", env=clean)
        self.assertEqual(done.returncode, 0, done.stderr)
        [program] = root.glob("**/bin/luaprof")
        self.check_run(program)
        link = self.folder / "link"
        link.symlink_to(program)
        self.check_run(link)
        prefix = program.parent.parent
        for name in ("moved", "with a space", "with:colon"):
            prefix = prefix.rename(self.folder / name)
            self.check_run(prefix / "bin/luaprof")
            [library] = prefix.glob("**/libluaprof-preload.so")
            preloaded = self.preloaded_by(prefix / "bin/luaprof")
            self.assertEqual(preloaded.resolve(), library.resolve())
            if preloaded.parent.is_symlink():  # made for a path that LD_PRELOAD cannot hold
                preloaded.parent.unlink()

    def preloaded_by(self, program):
        done = execute(program, "run", "-q", "printenv", "LD_PRELOAD", cwd=self.folder)
        return Path(done.stdout.strip().split(":")[0])
