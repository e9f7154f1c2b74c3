"""--live: the page in a real browser, whom the server refuses, and what it must never disturb."""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path

import attaching
import browser
import harness
import hosts
from harness import LUAPROF, WITH_MODULES, execute, wait_until
from watching import Live, script_in, server_of

# It takes console lines until one is "quit", and answers each in its log and on its output.
TALKER = """
    local luaprof = require("luaprof")
    local function tick()
      local _ <close> = luaprof.zone("tick")
      luaprof.count("ticks")
      os.execute("sleep 0.02")
    end
    luaprof.gauge("set once", 4711)
    luaprof.log("started")
    print("ok") io.flush()
    repeat
      tick()
      luaprof.frame()
      local line = luaprof.input()
      if line then
        luaprof.log("heard " .. line)
        print(line) io.flush()
      end
    until line == "quit"
    os.exit(3)
"""

# It runs each line of its standard input, and never looks at the console by itself.
OBEYER = """
    luaprof = require("luaprof")
    function churn(count)
      local step = coroutine.wrap(function() while true do coroutine.yield() end end)
      for _ = 1, count do step() end
    end
    print("ok") io.flush()
    for line in io.lines() do print("ok", load(line)()) io.flush() end
"""

# A game that runs each line of its standard input in a frame of its own. Between two lines it is
# frozen, since a read is no idle wait.
GAME = """
    luaprof = require("luaprof")
    local luv = require("luv")
    local _ <close> = luaprof.zone("level")
    function play(frames)
      for _ = 1, frames do luv.sleep(2) luaprof.frame() end
    end
    function load_level()
      os.execute("sleep 0.1") -- the guilty line
    end
    function churn(count)
      local step = coroutine.wrap(function() while true do coroutine.yield() end end)
      for _ = 1, count // 2000 do
        for _ = 1, 2000 do step() end
        play(1)
      end
    end
    play(20)
    luaprof.log("early") load_level() play(20)
    print("ok") io.flush()
    for line in io.lines() do print("ok", load(line)()) io.flush() end
"""


def listeners(port):
    """The addresses, in the kernel's hexadecimal, on which TCP listens at a port."""
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [row.split() for table in tables if table.exists() for row in table.open()]
    ends = [row[1].split(":") for row in rows if row[3] == "0A"]
    return [address for address, number in ends if int(number, 16) == port]


def has_ended(pid):
    return harness.process_state(pid) in (None, "Z")


def log_of(facts):
    return [text for _, _, text in facts["log"]]


def gauges_of(facts):
    return {gauge["name"]: gauge["values"][-1][1] for gauge in facts["gauges"]}


class Case(attaching.Case):
    def watch(self, source, *options):
        """Runs a program as an ordinary user, and waits for its first line."""
        command = [harness.need_program("lua5.4"), self.write("app.lua", source)]
        user = harness.as_ordinary_user()
        process = self.start(*command, options=["--live", *options], env=WITH_MODULES, **user)
        live = Live(process)
        self.assertEqual(process.stdout.readline(), "ok\n")
        return process, live


class Page(Case):
    def open(self, source, *options):
        self.process, self.live = self.watch(source, *options)
        self.page = browser.shared()
        self.page.open(self.live.url)

    def await_text(self, selector, pattern):
        what = f"{pattern} in {selector}"
        wait_until(lambda: re.search(pattern, self.page.text(selector)), what)

    def type_line(self, text):
        self.page.fill("#console", text)
        self.page.press("Enter")

    def ticks(self):
        found = re.search(r"ticks\s+([\d,]+)", self.page.text("#counters"))
        return int(found[1].replace(",", "")) if found else 0

    def let_record(self):
        """Waits for long enough that a page that follows would have moved."""
        later = self.live.state()["time_ns"] + 600 * harness.MS
        wait_until(lambda: self.live.state()["time_ns"] > later, "the recording to go on")

    def check_harmless(self):
        own = f"request: http://127.0.0.1:{self.live.port}/"
        problems = [line for line in self.page.problems() if not line.startswith(own)]
        self.assertEqual([line for line in problems if "Failed to load resource" not in line], [])

    def test_watches_and_talks_to_a_program_until_its_end(self):
        self.open(TALKER)
        self.await_text("#live-status", "Live")
        self.page.click("#show-counters")
        wait_until(self.ticks, "the counter")
        before, shown = self.ticks(), self.page.text("#range")
        wait_until(lambda: self.ticks() > before, "the counter to rise")
        wait_until(lambda: self.page.text("#range") != shown, "the timeline to move")
        self.page.click("#show-zones")
        self.await_text("#zones", "tick")

        line = "p </script><img src=x onerror=alert(1)> é"
        self.type_line(line)
        self.assertEqual(self.process.stdout.readline(), line + "\n")
        self.await_text("#console-lines", r"é\s+taken")
        self.await_text("#log", re.escape("heard " + line))
        self.type_line("é" * 128)
        self.await_text("#console-lines", "refused: A line may have at most 255 bytes")

        self.type_line("quit")
        profile = self.finish(self.process, status=3)
        self.await_text("#live-status", "The program ended with status 3")
        self.await_text("#log", "(?s)started.*heard quit")
        self.assertRegex(self.page.text("#console-lines"), r"quit\s+taken")
        self.assertNotIn("cut off", self.page.text("#findings"))
        self.assertEqual(self.page.text("#live-end code"), f"luaprof view {profile.recording}")
        self.page.click("#show-counters")
        self.assertEqual(self.ticks(), profile.counters()["ticks"]["last"])
        self.check_harmless()

    def test_pause_freezes_the_page_and_not_the_recording(self):
        self.open(TALKER)
        self.page.click("#show-counters")
        wait_until(self.ticks, "the counter")
        self.page.click("#live-pause")
        frozen = self.ticks(), self.page.text("#range")
        self.let_record()
        self.assertEqual((self.ticks(), self.page.text("#range")), frozen)
        self.page.press("p")
        wait_until(lambda: self.ticks() > frozen[0], "the page to go on")

        self.page.wheel("", 0.5, -400)
        self.assertIn("Paused", self.page.text("#live-status"))
        zoomed = self.page.text("#range")
        self.live.send("quit")
        last = self.finish(self.process, status=3).counters()["ticks"]["last"]
        self.await_text("#live-status", "ended")
        self.assertEqual(self.page.text("#range"), zoomed)
        self.page.click("#live-pause")
        self.assertEqual(self.ticks(), last)
        self.check_harmless()

    def test_keeps_what_is_older_than_its_window(self):
        hosts.need_module("luv")
        self.open(GAME, "-q")
        self.tell(self.process, "churn(1000000)")
        self.await_text("#frames", "539 frames")
        self.await_text("#live-status", r"Frozen for [\d.]+ s")
        self.await_text("#findings h2", "(?i)whole run")
        self.page.press("p")
        shown = self.page.text("#range")
        self.assertIn("Worst frame", self.page.text("#frames"))
        self.page.hover("zones", 0.5)
        self.assertRegex(self.page.text("#tooltip"), "level at least .* from before ")

        self.page.click(".finding:has-text('load_level')")
        self.assertIn("the guilty line", self.page.text(".source .here"))
        self.assertIn("older than the timeline", self.page.text("#beyond"))
        self.assertNotIn("delayed", self.page.text("#details").lower())
        command = self.page.text("#beyond code").split()
        self.page.click("#close-beyond")
        self.page.click("#show-log")
        self.page.click(".entry")
        self.assertIn("older than the timeline", self.page.text("#beyond"))
        self.assertEqual(self.page.text("#range"), shown)

        profile = self.finish(self.process)
        self.await_text("#live-status", "ended")
        self.page.click("#live-pause")
        kinds = [finding["kind"].upper() for finding in profile.report["findings"]]
        self.assertEqual(self.page.texts(".finding .kind"), kinds)
        window = profile.report_with(*command[4:8])
        self.assertIn("load_level", str(window["findings"]))
        self.check_harmless()

    def test_a_paused_page_shows_the_first_reply(self):
        self.open(TALKER.replace('luaprof.log("started")', ""))
        self.page.click("#live-pause")
        shown = self.page.text("#range")
        self.type_line("hello")
        self.await_text("#log", "heard hello")
        self.assertEqual(self.page.text("#range"), shown)

    def test_the_focus_and_the_tooltip_outlast_updates(self):
        self.open(TALKER)
        self.await_text("#frames", "Worst frame")
        self.page.focus(".worst")
        self.page.hover("zones", 0.5)
        wait_until(lambda: self.page.text("#tooltip"), "a tooltip")
        before = self.page.text("#tooltip"), self.page.text("#frames")
        wait_until(lambda: self.page.text("#frames") != before[1], "an update")
        wait_until(lambda: self.page.text("#tooltip") not in ("", before[0]), "a new tooltip")
        self.assertIn("Worst frame", self.page.focused()[:12])
        self.page.press("p")
        self.page.resize(683, 700)
        self.assertEqual((self.page.violations(), self.page.hidden_controls()), ([], []))

    def test_tells_of_a_line_that_nothing_takes_and_of_a_killed_launcher(self):
        self.open(OBEYER)
        self.type_line("anyone?")
        self.await_text("#console-lines", r"not taken yet.*luaprof\.input")
        server = server_of(self.process)
        self.process.kill()
        self.await_text("#live-status", "luaprof has stopped")
        self.assertIn("never taken", self.page.text("#console-lines"))
        wait_until(lambda: has_ended(server), "the server to end")
        self.check_harmless()


class Guard(Case):
    def test_refuses_strangers_on_every_path(self):
        process, live = self.watch(OBEYER, "-q")
        own, near = f"127.0.0.1:{live.port}", live.token[:-1]
        queries = ["", "?token", "?token=", f"?token={near}", f"?token={near}x", f"?x={live.token}"]
        names = ["game.test", f"game.test:{live.port}", "localhost.game.test", f"{own}.test", ""]
        origins = ["http://game.test", "null", f"https://{own}", "http://127.0.0.1:1", ""]
        strangers = [
            *(("token", {"query": query}) for query in [*queries, f"?token={live.token}0"]),
            *(("Host", {"Host": host}) for host in names),
            *(("Origin", {"Origin": origin}) for origin in origins),
        ]
        for path in ("/", "/sheet", "/state", "/log", "/end", "/console", "/other"):
            for cause, request in strangers:
                with self.subTest(path=path, **request):
                    reply = live.ask(path, b"line" if path == "/console" else None, **request)
                    self.assertEqual(reply.status, 403)
                    self.assertIn(cause, reply.text)
                    self.assertNotIn(live.token, reply.text)
        self.assertEqual(live.state()["sent"], 0)
        self.assertEqual(self.tell(process, "return luaprof.input()"), "ok\tnil\n")
        self.assertEqual(live.ask("/console").status, 404)

    def test_serves_loopback_and_its_tunnels_only(self):
        _, live = self.watch(OBEYER)
        self.assertEqual(listeners(live.port), ["0100007F"])
        self.assertNotEqual(self.watch(OBEYER)[1].token, live.token)
        for host in ("localhost:9000", "127.0.0.1", "[::1]:9000"):
            reply = live.ask("/", Host=host, Origin=f"http://{host}")
            self.assertEqual(reply.status, 200)
        self.assertEqual(reply.headers["Cache-Control"], "no-store")
        self.assertEqual(reply.headers["Referrer-Policy"], "no-referrer")
        policy = reply.headers["Content-Security-Policy"]
        self.assertRegex(policy, "^default-src 'none'.*frame-ancestors 'none'")

    def test_secrets_are_shown_only_on_request(self):
        failure = "coroutine.resume(coroutine.create(error), 'hunter2')"
        for options in ([], ["--full-command"]):
            process, live = self.watch(OBEYER, *options)
            self.tell(process, failure)
            wait_until(lambda live=live: live.facts()["findings"], "the error")
            self.assertEqual("hunter2" in str(live.facts()["findings"]), bool(options))
        done = execute(LUAPROF, "run", "--full-command", "true", cwd=self.folder)
        self.assertEqual(done.returncode, 125)
        self.assertIn("--full-command is for the page of --live", done.stderr)

    def test_a_bad_port_is_an_error_before_the_program_starts(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            for value, cause in ((port, f":{port}: Address"), (65536, "not a port")):
                done = execute(LUAPROF, "run", f"--live={value}", "touch", "ran", cwd=self.folder)
                self.assertEqual((done.returncode, list(self.folder.iterdir())), (125, []))
                self.assertIn(cause, done.stderr)
            puppet = self.puppet()
            self.assertIn(" in use", self.refusal(f"--live={port}", puppet.pid))
            self.assertFalse(attaching.has_library(puppet.pid))

    def test_only_live_needs_the_library(self):
        self.write("lib/libmicrohttpd.so.12", "")
        broken = {**os.environ, "LD_LIBRARY_PATH": str(self.folder / "lib")}
        done = execute(LUAPROF, "run", "--live", "echo", "ran", cwd=self.folder, env=broken)
        self.assertEqual((done.returncode, done.stdout), (125, ""))
        self.assertIn("cannot load libmicrohttpd", done.stderr)
        self.profile("true", env=broken)


class Console(Case):
    def test_no_line_is_cut_or_lost_in_silence(self):
        process, live = self.watch(OBEYER)
        for body, status in ((b"x" * 256, 413), (b"x" * 100000, 413), (b"a\nb", 400), (b"\0", 400)):
            self.assertEqual(live.ask("/console", body).status, status)
        lines = [str(number) * 255 for number in range(7)]
        for line in lines:
            live.send(line)
        self.assertEqual(live.ask("/console", b"one too many").status, 429)
        self.assertEqual((live.state()["sent"], live.state()["taken"]), (7, 0))
        take = "local line repeat line = luaprof.input() until line return line"
        self.assertEqual([self.tell(process, take).split()[1] for _ in lines], lines)
        wait_until(lambda: live.ask("/console", b"more").status == 200, "room")
        self.assertEqual(self.tell(process, take), "ok\tmore\n")
        wait_until(lambda: live.state()["taken"] == 8, "the line to count as taken")

    def test_attach(self):
        options = {**harness.as_target(), "env": WITH_MODULES}
        target = self.target("lua5.4", self.write("app.lua", TALKER), **options)
        process = self.attach("--live", target.pid)
        live = Live(process)
        live.send("hello")
        self.assertEqual(target.stdout.readline(), "hello\n")
        wait_until(lambda: "heard hello" in log_of(live.facts()), "the log")
        self.assertEqual(live.state()["taken"], 1)
        with live.leave_unread("/end") as waiter:
            live.state()
            self.assertIn("tick", self.detach(process).zones())
            state = script_in(waiter.makefile().read(), "state")
        self.assertEqual(state["ending"], "The recording has ended.")


class Window(Case):
    def test_a_stopped_game_is_frozen_until_it_goes_on(self):
        _, live = self.watch(TALKER)
        wait_until(lambda: "frames" in live.facts(), "a frame")
        pid = int(live.facts()["log"][0][1].split("/")[0])
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_until(lambda: live.facts().get("framelessFor", 0) > 10**9, "a second")
        finally:
            os.kill(pid, signal.SIGCONT)
        wait_until(lambda: not {"framelessFor", "stalledFor"} & set(live.facts()), "a new frame")

    def check_outlives_the_window(self, live):
        facts = live.facts()
        self.assertEqual((log_of(facts), gauges_of(facts)), (["early"], {"set once": 4711}))
        self.assertLess(facts["log"][0][0], facts["begin"])
        self.assertEqual([line for line in facts["run"]["warnings"] if "cut off" in line], [])
        return facts

    def test_a_busy_program_gets_a_short_window(self):
        process, live = self.watch(OBEYER, "-q")
        self.tell(process, "luaprof.log('early') luaprof.gauge('set once', 4711) churn(1000000)")
        wait_until(lambda: live.facts()["begin"] > live.facts()["log"][0][0], "the window to move")
        self.check_outlives_the_window(live)
        page = browser.shared()
        page.open(live.url)
        self.assertRegex(page.text("#findings h2"), "(?i)findings in the (whole run|first)")
        self.assertRegex(page.text("#facts"), "the last .* of ")

    def test_follows_the_file_that_keep_last_replaces(self):
        process, live = self.watch(OBEYER, "--keep-last=100ms")
        self.tell(process, "luaprof.log('early') luaprof.gauge('set once', 4711)")
        later = live.state()["time_ns"] + 800 * harness.MS
        wait_until(lambda: live.facts()["offset"] > later, "the start to be dropped")
        self.check_outlives_the_window(live)


class Harmless(Case):
    def test_the_program_inherits_nothing(self):
        script = "grep -E '^(Sig[PBIC]|Shd|Threads)' /proc/self/status; ls /proc/self/fd; nice"
        plain = execute("sh", "-c", script).stdout
        profile = self.profile("sh", "-c", script, options=["--live", "--wait-children"])
        self.assertEqual(profile.process.stdout, plain)
        self.assertNotIn("left running", profile.process.stderr)
        self.assertNotIn("luaprof-live", [thread["name"] for thread in profile.report["threads"]])

    def test_the_first_process_of_a_container_does_not_wait_for_its_server(self):
        container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        if execute(*container, "true").returncode:
            self.skipTest("needs a pid namespace")
        run = [LUAPROF, "run", "--live", "--wait-children", "sh", "-c", "(sleep 0.2; echo late) &"]
        done = execute(*container, *run, cwd=self.folder)
        self.assertEqual((done.returncode, done.stdout), (0, "late\n"), done.stderr)
        self.assertNotIn("left running", done.stderr)

    def test_clients_that_never_read_lose_no_event(self):
        process, live = self.watch(OBEYER)
        server = server_of(process)
        self.tell(process, "for i = 1, 1000 do luaprof.log(('x'):rep(1000)) end")
        wait_until(lambda: live.facts()["log"], "a large page")
        clients = [live.leave_unread(path, 50) for path in ("/end", "/", "/sheet") * 10]
        for client in clients:
            self.addCleanup(client.close)
        self.tell(process, "churn(300000)")
        profile = self.finish(process)
        self.assertEqual((profile.resumes, profile.report["lost_events"]), (300000, 0))
        wait_until(lambda: has_ended(server), "the server to give up")

    def test_a_stopped_server_holds_neither_the_launcher_nor_the_port(self):
        process, live = self.watch(OBEYER)
        server = server_of(process)
        live.state()
        os.kill(server, signal.SIGSTOP)
        try:
            self.tell(process, "churn(1000)")
            self.assertEqual(self.finish(process).resumes, 1000)
            self.assertEqual(listeners(live.port), [])
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(server, signal.SIGCONT)
        again = self.profile("true", options=[f"--live={live.port}"])
        self.assertIn(f"127.0.0.1:{live.port}/", again.process.stderr)

    def test_the_recording_outlives_a_killed_server(self):
        process, _ = self.watch(OBEYER)
        os.kill(server_of(process), signal.SIGKILL)
        self.assertIn("the recording goes on", process.stderr.readline())
        self.tell(process, "churn(1000)")
        self.assertEqual(self.finish(process).resumes, 1000)
