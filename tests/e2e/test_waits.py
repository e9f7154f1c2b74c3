"""A wait has the right state, and a tag with its call, its file, pipe or peer, and its stack."""

import collections
import os
import re
import signal
import textwrap
import time

from harness import (
    IS_MUSL,
    MS,
    SOURCE,
    STAGE,
    Case,
    compile_c,
    execute,
    names_in,
    need_program,
    perf_is_allowed,
    process_state,
    wait_until,
)

IO, FUTEX, WAITING = "off-cpu-io", "off-cpu-futex", "off-cpu-waiting"

# Variants are shown as the call that the programmer wrote.
SHOWN = {"accept4": "accept", "creat": "open", "fopen": "open", "syscall": "futex"}


def shown_name(symbol):
    plain = re.sub(r"^__|_chk$|_2$|64", "", symbol.replace("64v2", "2"))
    return SHOWN.get(plain, plain)


def state_of(call):
    if re.search("^pthread_|^sem_|futex", call):
        return FUTEX
    return WAITING if re.search("poll|select|sleep|pause|^sig|^wait", call) else IO


def longest_sleep(spans):
    asleep = [span for span in spans if span.state not in ("on-cpu", "off-cpu-runnable")]
    return max(asleep, key=lambda span: span.end - span.begin)


class Table(Case):
    def test_every_row_is_exported(self):
        table = (SOURCE / "src/wire/calls.def").read_text()
        rows = re.findall(r"^LP_(?:\w*CALL\([^,]+, |LOCK\()(\w+)", table, re.MULTILINE)
        self.assertEqual(len(rows), len(re.findall(r"^LP_(\w*CALL|LOCK)\(", table, re.MULTILINE)))
        self.assertLessEqual({"read", "__pread64_chk", "fsync", "pthread_mutex_lock"}, set(rows))
        library = STAGE / "preload/libluaprof-preload.so"
        symbols = execute(need_program("nm"), "-D", "--defined-only", library).stdout
        self.assertEqual({*rows, "syscall"} - set(re.findall(r" T (\w+)", symbols)), set())


class Checks:
    @property
    def options(self):
        return ["--scheduler", self.scheduler]

    def check_every_call(self, milliseconds):
        program = compile_c("programs/every_call.c", None)
        profile = self.profile(program, milliseconds, options=self.options)
        pid = min(profile.report["threads"], key=lambda thread: thread["begin_ns"])["pid"]
        lines = [line.split("\t") for line in profile.process.stdout.splitlines()]
        self.assertGreater(len(lines), 50 if IS_MUSL else 70)
        for symbol, tid, target in lines:
            with self.subTest(call=symbol):
                call, spans = shown_name(symbol), profile.spans(f"{pid}/{tid}")
                seen = [
                    (each.state, each.tag.get("call"), each.tag.get("target")) for each in spans
                ]
                self.assertIn((state_of(call), call, target or None), seen)
                if milliseconds:
                    self.assertEqual(longest_sleep(spans).tag.get("call"), call)

    def test_calls_that_return_soon(self):
        self.check_every_call(0)

    def test_calls_that_last(self):
        self.check_every_call(300)

    def test_brief_sleeps_among_slow_calls_that_never_block(self):
        profile = self.profile(compile_c("programs/brief_calls.c", None), options=self.options)
        slept, elsewhere = map(int, profile.process.stdout.split())
        seen = collections.Counter()
        for wait in profile.report["waits"]:
            seen[wait["call"]] += wait["count"]
        # Without perf events, a read that was interrupted may be taken for the one that slept.
        self.assertGreaterEqual(seen["readv"], slept if self.scheduler == "perf" else slept * 0.75)
        self.assertLessEqual(seen["pread"], elsewhere + max(slept - seen["readv"], 0) + 2)

    def wait_in_lua(self, statement):
        """Runs a statement on line 2 of a function `load_it`, in a coroutine `task`."""
        source = f"""\
            local function load_it()
                {statement}
            end
            local function task() load_it() end
            coroutine.wrap(task)()
        """
        return need_program("lua5.4"), self.write("app.lua", textwrap.dedent(source))

    def check_lua_wait(self, profile, state, call, target):
        thread = min(profile.report["threads"], key=lambda thread: thread["begin_ns"])
        for entity in ("{pid}/{tid}".format(**thread), *profile.rows("task")):
            span = longest_sleep(profile.spans(entity))
            self.assertEqual((span.state, span.tag.get("call")), (state, call))
            self.assertRegex(span.tag.get("target", ""), target)
            self.assertRegex(span.tag["line"], r"app\.lua:2$")
            self.assertRegex(span.tag["stack"], r"load_it.*app\.lua:2.*task.*:4$")
        wait = max(profile.report["waits"], key=lambda wait: bool(wait["stack"]) * wait["max_ns"])
        self.assertEqual(names_in(wait["stack"]), ["load_it", "task"])
        self.assertIn(state, profile.coroutine("task")["state_ns"])

    def test_waits_inside_the_c_library(self):
        for statement, state, call, target in (
            ("io.popen('sleep 0.3; echo'):read('a')", IO, "read", r"^pipe:\[\d+\]$"),
            ("io.popen('sleep 0.3'):close()", WAITING, "pclose", "^$"),
            ("os.execute('sleep 0.3')", WAITING, "system", "^$"),
        ):
            with self.subTest(statement=statement):
                profile = self.profile(*self.wait_in_lua(statement), options=self.options)
                self.check_lua_wait(profile, state, call, target)

    def start_blocked(self, statement):
        """Returns the run and the program's id, when it has been asleep for a while."""
        tell = "io.stderr:write(io.open('/proc/self/stat'):read('n') .. '\\n'); "
        run = self.start(*self.wait_in_lua(tell + statement), options=self.options)
        pid = int(run.stderr.readline())
        wait_until(lambda: process_state(pid) == "S", "the program to block")
        time.sleep(0.3)
        return run, pid

    def test_io_read(self):
        run, _ = self.start_blocked("io.read()")
        pipe = os.fstat(run.stdin.fileno()).st_ino
        self.check_lua_wait(self.finish(run), IO, "read", rf"^pipe:\[{pipe}\]$")

    def test_blocked_io_write(self):
        run, _ = self.start_blocked("io.write(('x'):rep(1 << 21))")
        pipe = os.fstat(run.stdout.fileno()).st_ino
        self.check_lua_wait(self.finish(run), IO, "write", rf"^pipe:\[{pipe}\]$")

    def test_killed_in_a_wait(self):
        run, pid = self.start_blocked("io.read()")
        os.kill(pid, signal.SIGKILL)
        profile = self.finish(run, -signal.SIGKILL)
        self.check_lua_wait(profile, IO, "read", "^pipe:")
        self.assertEqual(profile.coroutine("task")["unfinished"], 1)
        self.assertGreater(profile.coroutine("task")["state_ns"][IO], 250 * MS)

    def check_unwrapped(self, *flags):
        run = self.start(compile_c("programs/unwrapped.c", None, flags), options=self.options)
        self.assertEqual(run.stdout.readline(), "asleep\n")
        pipe = f"pipe:[{os.fstat(run.stdin.fileno()).st_ino}]"
        time.sleep(0.4)
        profile = self.finish(run)
        for call, target in (("read", pipe), ("ppoll", pipe), ("futex", None)):
            span = longest_sleep(profile.spans(profile.thread(call)["entity"]))
            seen = (span.state, span.tag.get("call"), span.tag.get("target"))
            self.assertEqual(seen, (state_of(call), call, target))
            self.assertGreater(span.end - span.begin, 200 * MS)

    def test_raw_system_calls(self):
        self.check_unwrapped()

    def test_static_program(self):
        self.check_unwrapped("-static", "-DSTATIC")


class Perf(Checks, Case):
    scheduler = "perf"

    def setUp(self):
        if not perf_is_allowed():
            self.skipTest("perf events are refused here")
        super().setUp()


class Proc(Checks, Case):
    scheduler = "proc"
