"""`luaprof top` in a real terminal: an ordinary user's shell in tmux, on a socket of its own."""

import os
import pty
import re
import signal
import time
from pathlib import Path

import harness
import hosts
import runtimes

PANELS = ("STALL", "COROUTINE", "FUNCTION", "THREAD")
COLOUR = r"\x1b\[(\d+;)*3[1-7][;m]"
ODD_NAMES = r"""
    local names = { "\27]2;title\7\27[2J\27[31m.lua", "日本語.lua", ("語"):rep(40), "\255%n" }
    local all = {}
    for i, name in ipairs(names) do
      all[i] = coroutine.wrap(load("coroutine.yield()", "@" .. name))
      all[i]()
    end
    print("ready") io.stdout:flush() io.read()
"""


def rows(screen, panel):
    """The lines under a panel's heading."""
    found = re.search(rf"^{panel}\b.*\n((?:(?!{'|'.join(PANELS)}|q quit).+\n)*)", screen, re.M)
    return found[1].splitlines() if found else []


def first_names(screen, panel):
    return [row.split()[0] for row in rows(screen, panel)]


class Terminal(harness.Case):
    def tmux(self, *words):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LC_ALL": "C.UTF-8"}
        options = {"env": environment, "cwd": self.folder, **harness.as_ordinary_user()}
        program = [harness.need_program("tmux"), "-u", "-f", os.devnull, "-S", self.folder / "tmux"]
        done = harness.execute(*program, *words, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def ask(self, variables):
        return self.tmux("display-message", "-p", variables).strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def see(self, wanted, *options):
        """Waits for a screen that matches a pattern or a function, and returns it."""
        matches = wanted if callable(wanted) else re.compile(wanted, re.M).search
        deadline = time.monotonic() + harness.TIMEOUT / 4  # before the watchdog ends the program
        while not matches(screen := self.tmux("capture-pane", "-p", *options)):
            if time.monotonic() > deadline:
                self.fail(f"gave up waiting, with\n{screen}and the program at {self.target.poll()}")
            time.sleep(0.02)
        return screen

    def see_first(self, panel, name):
        return self.see(lambda screen: first_names(screen, panel)[:1] == [name])

    def start_target(self, script=None, runtime=runtimes.BY_NAME["lua5.4"], before=()):
        hosts.need_module("socket")
        harness.copy(harness.TESTS / "programs/scheduler.lua", self.folder)
        script = script or harness.staged("programs/busy_server.lua")
        command = [*before, *runtime.command, script]
        self.target = self.spawn(*command, stderr=None, **harness.as_target())
        self.assertEqual(self.target.stdout.readline(), "ready\n")

    def start_top(self, options="", variables="", ready="^THREAD"):
        """The shell is dash, which would not repair a terminal's modes."""
        shell = ["env", "PS1=$ ", harness.need_program("dash"), "-i"]
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, *shell, ";", "set", "status", "off")
        self.addCleanup(self.tmux, "kill-server")
        self.resize(80, 24)
        self.see(r"^\$")
        self.modes = self.terminal_modes()
        self.press(f"{variables} {harness.LUAPROF} top {options} {self.target.pid}", "Enter")
        self.see(ready)
        shell_pid = self.ask("#{pane_pid}")
        self.top = int(Path(f"/proc/{shell_pid}/task/{shell_pid}/children").read_text())

    def terminal_modes(self):
        stty = harness.execute("stty", "-g", "-F", self.ask("#{pane_tty}")).stdout
        return stty, self.ask("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")

    def check_restored(self, status=0):
        self.see(r"^\$$")
        self.assertEqual(self.terminal_modes(), self.modes)
        self.press("echo status $?", "Enter")
        self.assertIn(f"status {status}\n", self.see(r"^status \d"))

    def suspend(self):
        self.press("C-z")
        self.check_restored(128 + signal.SIGTSTP)

    def check_detached(self):
        """The program works, and a second attach, which would otherwise be refused, sees it."""
        base = self.folder / "after"
        words = ["attach", "--duration=100ms", "-o", base, self.target.pid]
        done = harness.execute(harness.LUAPROF, *words, **harness.as_ordinary_user())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(harness.Profile(base).coroutine("idler")["count"], 50)
        self.write("quit", "")
        self.assertEqual(self.target.wait(), 0)


class Several(Terminal):
    def test_each_process_has_a_row(self):
        self.start_target()
        other = self.target
        self.start_target(runtime=runtimes.BY_NAME["luajit"])
        self.start_top(other.pid, ready="^PROCESS")
        row = r"^{} +[\d.]+% +\d+ +53 +[\d,]+ +[\d.]+ [KM]B$"
        self.see(row.format(f"lua5.4 {other.pid}"))
        screen = self.see(row.format(f"luajit {self.target.pid}"))
        self.assertRegex(screen, "^lua5.4, 2 processes, ")
        self.press("q")
        self.check_restored()


class Screen(Terminal):
    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.4", "luajit")])
    def test_first_sight(self, runtime):
        self.start_target(runtime=runtime)
        self.start_top("--library scheduler.lua")
        self.see_first("FUNCTION", "crunch")
        screen = self.see_first("COROUTINE", "cruncher")
        self.assertRegex(screen, rf"^{runtime.name} {self.target.pid}, {runtime.version}")
        self.assertRegex(screen, r"CPU [\d.]+% on 1 thread: 1 \w+.*\n53 coroutines, 0 new/s")
        self.assertRegex(screen, r"\nidler \S+ +- +- +50  await_client \w+\.\.\.:14\n")
        self.assertRegex(screen, r"\nq quit  p pause.*sort")
        (thread,) = rows(screen, "THREAD")
        self.assertEqual(thread.split()[:2], [runtime.name, str(self.target.pid)])
        shares = [float(share) for share in re.findall(r"([\d.]+)%", thread)]
        self.assertAlmostEqual(sum(shares), 100, delta=3)
        self.assertEqual(
            {path.name for path in self.folder.iterdir()}, {"scheduler.lua", "tmux"}, "no file"
        )

    def test_errors(self):
        script = self.write(
            "jobs.lua",
            """local function send() error("no mailbox") end
            print("ready") io.stdout:flush()
            repeat coroutine.resume(coroutine.create(send)) until require("socket").sleep(0.01)""",
        )
        self.start_target(script)
        self.start_top()
        self.see(r"^\d+ failed, lately in send jobs.lua:1: no mailbox$")

    def test_sorting_and_views(self):
        self.start_target()
        self.start_top()
        for key, name in (("n", "idler"), ("b", "napper"), ("c", "cruncher")):
            self.press(key)
            self.see_first("COROUTINE", name)
        self.press("w")
        self.see(r"^FUNCTION.* \*WITH CALLEES\ncruncher .*\ncrunch ")
        self.press("Tab", "Tab", "n")
        self.see(lambda screen: [name for name in PANELS if name in screen] == ["COROUTINE"])
        self.resize(80, 5)
        self.see(r"^COROUTINE \(2 of 4\).*\nidler")
        self.press(*["Down"] * 5)
        self.see(r"^COROUTINE \(3-4 of 4\)")
        self.press("Up")
        self.see(r"^COROUTINE \(2-3 of 4\)")

    def test_a_stall_is_seen_while_it_lasts_and_afterwards(self):
        self.start_target()
        self.start_top("--stall 900ms")  # a pause of the machine during a nap is a stall too
        self.see("^none seen over 900 ms")
        self.write("block", "")
        self.see(r"^read_settings .* BLOCKED .* now  read on a pipe")
        self.assertRegex(self.see(r"^clerk \S+ +- +100% +1$"), "1 thread: 1 in I/O")
        self.see(COLOUR + ".*read_settings", "-e")
        print(file=self.target.stdin, flush=True)
        screen = self.see(r"^read_settings .* BLOCKED +[\d.]+ m?s +[\d.]+ .?s  read on a pipe")
        self.assertIn("1 stall over 900 ms so far", screen)

    def test_a_pause_holds_only_the_display(self):
        self.start_target()
        self.start_top("--stall 300ms", "NO_COLOR=1")
        self.press("p")
        paused = self.see("^PAUSED")
        order = Path(self.write("block", ""))
        harness.wait_until(lambda: not order.exists(), "the program to block")
        time.sleep(1.2)  # the stall itself, which is longer than an interval
        print(file=self.target.stdin, flush=True)
        self.assertEqual(self.tmux("capture-pane", "-p"), paused)
        self.press("p")
        self.assertNotRegex(self.see(r"read_settings .* BLOCKED .*s  read", "-e"), COLOUR)

    def test_any_size_will_do(self):
        self.start_target()
        self.start_top()
        for columns, lines in ((1, 1), (2, 30), (200, 1), (7, 3), (20, 6), (40, 12)):
            self.resize(columns, lines)
            self.press(*"123450")
            self.see(r"\Alu" if columns > 1 else r"\A\n\Z")
        self.see(r"^q quit  p pause  Tab view  c b n w sort$")
        self.resize(160, 50)
        screen = self.see(r"\A(.*\n){49}q quit.*arrows scroll")
        self.assertEqual(len(rows(screen, "COROUTINE")), 4)

    def test_watching_from_outside_is_said(self):
        self.start_target(before=harness.refusing("perf_event_open"))
        self.start_top()
        screen = self.see_first("FUNCTION", "crunch")
        self.assertRegex(" ".join(screen.split()), "warning: .* watched from outside.*--inject")
        self.assertIn("coroutines are not seen", screen)
        self.resize(40, 12)
        self.see("press 5")
        self.press("5")
        self.see("missing")

    def test_the_warning_goes_once_the_library_is_loaded(self):
        self.start_target()
        self.target.send_signal(signal.SIGSTOP)
        harness.wait_until(lambda: harness.process_state(self.target.pid) == "T", "the stop")
        self.start_top()
        self.see("from outside until")
        self.target.send_signal(signal.SIGCONT)
        self.see(lambda screen: "cruncher" in screen and "from outside" not in screen)

    def test_inject_sees_into_a_program_with_a_seccomp_filter(self):
        self.start_target(before=harness.refusing("perf_event_open"))
        self.start_top("--inject")
        self.assertNotIn("from outside", self.see_first("COROUTINE", "cruncher"))

    def check_odd_names(self, locale, *expected):
        self.start_target(self.write("odd.lua", ODD_NAMES))
        self.start_top(variables=f"LC_ALL={locale}")
        screen = self.see(lambda screen: len(rows(screen, "COROUTINE")) == 4)
        for name in expected:
            self.assertIn(f"\nmain chunk {name}", screen)
        for row in rows(screen, "COROUTINE"):
            cells = re.sub("[日本語]", "..", row)
            self.assertEqual(cells[35:55].split(), ["-", "-", "1"], screen)
            self.assertEqual(cells[54], "1", screen)
        self.assertNotEqual(self.ask("#{pane_title}"), "title")

    def test_program_text_stays_text(self):
        self.check_odd_names(
            "C.UTF-8", "\ufffd]2;title", "日本語.lua", "語" * 7 + "...", "\ufffd%n"
        )

    def test_a_locale_without_utf8_gets_ascii(self):
        self.check_odd_names("C", "?]2;title", "???.lua", "?%n")


class Endings(Terminal):
    def setUp(self):
        super().setUp()
        self.start_target()
        self.start_top()
        self.assertNotEqual(self.terminal_modes(), self.modes)

    def check_ended(self):
        self.check_restored()
        self.check_detached()

    def test_q(self):
        self.press("q")
        self.check_ended()

    def test_control_c(self):
        self.press("C-c")
        self.check_ended()

    def test_sigterm(self):
        os.kill(self.top, signal.SIGTERM)
        self.check_ended()

    def test_sighup(self):
        os.kill(self.top, signal.SIGHUP)
        self.check_ended()

    def test_the_terminal_goes_away(self):
        self.tmux("new-window", "cat", "-", ";", "kill-window", "-a")
        harness.wait_until(lambda: harness.process_state(self.top) in (None, "Z"), "top's end")
        self.check_detached()

    def test_the_program_ends(self):
        self.write("quit", "")
        self.see(f"^luaprof: process {self.target.pid} has ended")
        self.check_restored()
        self.assertEqual(self.target.wait(), 0)

    def test_control_z_and_fg(self):
        self.suspend()
        self.press("bg", "Enter")
        self.see(r"^\$ bg\n(.+\n)+\$$")
        harness.wait_until(lambda: harness.process_state(self.top) == "T", "top to stop")
        self.assertEqual(self.terminal_modes(), self.modes)
        self.resize(100, 30)
        self.write("grow", "")
        self.press("fg", "Enter")
        self.see(r"^idler .* 51 (.*\n)+q quit.*arrows scroll")
        self.press("n")
        self.see_first("COROUTINE", "idler")
        self.press("q")
        self.see(r"^\$ fg")
        self.check_restored()

    def test_control_z_detaches(self):
        self.suspend()
        self.check_detached()
        self.press("fg", "Enter")
        self.see(f"^luaprof: process {self.target.pid} has ended")

    def test_a_stopped_top_can_be_killed(self):
        self.suspend()
        os.kill(self.top, signal.SIGTERM)
        os.kill(self.top, signal.SIGCONT)
        harness.wait_until(lambda: harness.process_state(self.top) in (None, "Z"), "top's end")


class OneColumn(Terminal):
    """Nothing fits, so any text is of a page that was laid out for another size."""

    ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"

    def setUp(self):
        super().setUp()
        self.start_target()
        self.start_top()
        self.press("p")
        self.see("^PAUSED")

    def shrink(self):
        self.tmux("pipe-pane", f"cat >{self.folder}/output")
        self.resize(1, 1)
        stty = ("stty", "size", "-F", self.ask("#{pane_tty}"))
        harness.wait_until(lambda: harness.execute(*stty).stdout == "1 1\n", "the new size")

    def check_shows_no_text(self):
        self.press("q")
        output = self.folder / "output"
        harness.wait_until(lambda: output.exists() and self.LEAVE in output.read_bytes(), "the end")
        shown = output.read_bytes().rpartition(self.ENTER)[2].partition(self.LEAVE)[0]
        self.assertNotRegex(re.sub(rb"\x1b([\[(][\d;?]*)?.", b"", shown), rb"[!-\xff]")

    def test_while_it_runs(self):
        self.shrink()
        self.check_shows_no_text()

    def test_while_it_is_suspended(self):
        self.suspend()
        self.shrink()
        self.press("fg", "Enter")
        harness.wait_until(lambda: self.ask("#{alternate_on}") == "1", "top's screen")
        self.check_shows_no_text()


class Refusals(Terminal):
    def check_refused(self, message, terminal=("stdin", "stdout"), operands=None, **variables):
        self.start_target()
        ends = pty.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        streams = {name: ends[1] for name in terminal}
        words = [harness.LUAPROF, "top", *([self.target.pid] if operands is None else operands)]
        top = self.spawn(*words, env=variables, **streams)
        self.assertRegex(top.stderr.read(), rf"\Aluaprof: .*{message}.*\n\Z")
        self.assertEqual(top.wait(), 2)
        self.assertNotIn("luaprof-preload", Path(f"/proc/{self.target.pid}/maps").read_text())

    def test_without_a_terminal(self):
        self.check_refused("standard output is not", ["stdin"], TERM="xterm")
        self.check_refused("standard input is not", ["stdout"], TERM="xterm")

    def test_without_a_usable_type_of_terminal(self):
        self.check_refused("TERM is not set")
        self.check_refused("'no-such-terminal' is not a known", TERM="no-such-terminal")
        self.check_refused("'dumb' terminal cannot move", TERM="dumb")

    def test_without_a_process(self):
        self.check_refused("a process id", operands=[], TERM="xterm")
        self.check_refused("not-a-pid", operands=["not-a-pid"], TERM="xterm")
