"""The manual: its commands run, and its links lead somewhere."""

import os
import pty
import re
import shutil
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import harness
import runtimes
import tutorial
from tutorial import commands_of

PAGES = [harness.SOURCE / "README.md", *sorted((harness.SOURCE / "docs").rglob("*.md"))]

APP = """local function handler() for _ = 1, 200000 do end coroutine.yield() end
for _ = 1, 50 do coroutine.wrap(handler)() end
"""
LONG_APP = """local socket = require 'socket'
local function handler()
    while true do socket.sleep(0.01) for _ = 1, 1e5 do end coroutine.yield() end
end
local resume, stop = coroutine.wrap(handler), socket.gettime() + 2.6
while socket.gettime() < stop do resume() end
"""
# It ends a moment after it has been attached to.
SERVER = """local socket = require 'socket'
local resume = coroutine.wrap(function() while true do coroutine.yield() end end)
local function turns(count) for _ = 1, count do resume() socket.sleep(0.01) end end
print() io.flush()
repeat turns(1) until io.open('/proc/self/maps'):read('a'):find('luaprof%-preload')
turns(20)
"""
REMOTERY_GAME = """local ffi = require 'ffi'
ffi.cdef 'void *CreateGlobalInstance(void);'
assert(ffi.load(ffi_remotery_dll).CreateGlobalInstance() ~= nil)
"""


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def drain(terminal):
    try:
        while os.read(terminal, 65536):
            pass
    except OSError:
        pass  # its other end is closed


class Commands(harness.Case):
    """Each page's run in order, among the files that the pages speak of."""

    recording = None

    def setUp(self):
        super().setUp()
        harness.copy(harness.SOURCE / "examples", self.folder / "examples")
        (self.folder / "tests").symlink_to(harness.TESTS)
        for name in ("app.lua", "server.lua", "old/app.lua", "new/app.lua"):
            self.write(name, APP)
        for name in ("old/bench", "new/bench"):
            Path(self.write(name, "#!/bin/sh\nexec lua5.4 app.lua\n")).chmod(0o755)
        self.write("game.lua", REMOTERY_GAME)
        if not Commands.recording:
            Commands.recording = harness.STAGE / "docs.luaprof"
            made = self.profile("lua5.4", "-e", LONG_APP, options=("--count-instructions",))
            shutil.move(made.recording, Commands.recording)
            shutil.move(self.folder / "run1.json", harness.STAGE / "docs.json")
        for name in ("app", "base", "new", "web1", "web2"):
            shutil.copy(Commands.recording, self.folder / f"{name}.luaprof")
        shutil.copy(harness.STAGE / "docs.json", self.folder / "disks.json")

    def start_server(self):
        """Its name is this test's alone."""
        program = self.folder / self.folder.name
        if not program.exists():  # an earlier server may not have let go of it yet
            shutil.copy(harness.need_program("lua5.4"), program)
        server = self.spawn(program, "-e", SERVER, preexec_fn=harness.as_target()["preexec_fn"])
        server.stdout.readline()
        return server

    def stand_ins(self, command):
        """What a reader would put in place of the examples' own ids, ports and paths."""
        if "1234" in command:
            command = command.replace("1234", str(self.start_server().pid))
        if "my-server" in command:
            self.start_server()
            command = command.replace("--duration 30s", "--duration 1s")
        if "TOKEN" in command:
            live = self.start("cat", options=("--live",))
            port, token = re.findall(r":(\d+)/\?token=(\w+)", live.stderr.readline())[0]
            command = command.replace("41873", port).replace("TOKEN", token)
        if "web1.pb.gz" in command:
            for name in ("web1.pb.gz", "web2.pb.gz"):
                shutil.copy(self.folder / "cpu.pb.gz", self.folder / name)
        if "check --budget budget.json app.luaprof" in command:
            harness.execute(
                harness.LUAPROF, "run", "-o", "app", "lua5.4", "app.lua", cwd=self.folder
            )
        command = command.replace("--serve ", "--serve=0 ")
        command = command.replace("my-server", self.folder.name).replace(
            "game.lua 6000", "game.lua 9"
        )
        return command.replace("/usr/local/lib/", f"{harness.STAGE}/api/")

    def run_on_a_terminal(self, command):
        ours, theirs = pty.openpty()
        reader = threading.Thread(target=drain, args=(ours,))
        reader.start()
        folders = (
            Path(harness.LUAPROF).parent,
            "/usr/share/perl5/Devel/NYTProf",
            os.environ["PATH"],
        )
        environment = {
            "PATH": ":".join(map(str, folders)),
            "CI": "1",
            "TERM": "xterm",
            "LUAPROF_BUILD": str(harness.BUILD),
        }
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=theirs,
            stdout=theirs,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=os.environ | environment,
            timeout=harness.TIMEOUT,
        )
        os.close(theirs)
        reader.join()
        os.close(ours)
        return done

    @runtimes.for_each(
        [
            SimpleNamespace(name=p.stem, page=p)
            for p in PAGES
            if commands_of(p) and p != tutorial.PAGE
        ]
    )
    def test_page(self, row):
        for command in commands_of(row.page):
            if command.startswith("go "):
                harness.need_program("go")
            done = self.run_on_a_terminal(self.stand_ins(command))
            by_time = command.startswith("luaprof compare '")  # whose verdict may be wrong
            self.assertIn(done.returncode, (0, 1) if by_time else (0,), f"{command}\n{done.stderr}")


class Pages(harness.Case):
    def test_no_command_escapes_the_test(self):
        """test_check.py runs the jobs in YAML. A `console` block needs a host of the reader's."""
        for page in PAGES:
            prose = re.sub(r"^```sh\n.*?^```", "", page.read_text(), flags=re.M | re.S)
            prose = re.sub(r"^```(yaml|console)\n.*?^```", "", prose, flags=re.M | re.S)
            self.assertEqual(re.findall(r"^[ $]*luaprof [a-z]+ +-.*", prose, re.M), [], page.name)

    def test_links(self):
        for page in PAGES:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page.name}: {file}")
                if anchor:
                    self.assertIn(anchor, anchors_of(target), f"{page.name}: {file}")

    def test_the_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"({page.relative_to(harness.SOURCE)})", PAGES[0].read_text())

    def test_every_option_that_is_named_exists(self):
        usage = harness.execute(harness.LUAPROF, "--help").stdout
        commands = re.findall(r"^  ([a-z]+) ", usage, re.M)
        helps = {name: harness.execute(harness.LUAPROF, name, "--help").stdout for name in commands}
        for page in PAGES:
            for name, rest in re.findall(r"`luaprof ([a-z]+)([^`]*)`", page.read_text()):
                for option in re.findall(r"--[a-z-]+", rest):
                    self.assertIn(option, helps[name], f"{page.name}: luaprof {name}")
