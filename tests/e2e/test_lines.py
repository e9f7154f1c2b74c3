"""Hot lines, trees and annotated source in the terminal, from real programs."""

import fcntl
import gzip
import os
import pty
import struct
import termios
import tty

import harness
import runtimes
from harness import LUAPROF

# Nearly all of its time is in the library call on line 3.
SCRUBBER = """local text = ("a"):rep(400)
local function scrub_every_field_of_the_record_before_it_is_written_to_the_log()
\treturn (text:gsub("a-b", "")) -- \x1b[2J, and a remark that is too long for the screen to hold
end
local stop = os.clock() + 0.15
while os.clock() < stop do scrub_every_field_of_the_record_before_it_is_written_to_the_log() end
"""
FORMATTER = "repeat for i = 1, 999 do string.format('%.99f', i / 7) end until os.clock() > 0.2"


class Lines(harness.Case):
    def record(self, lua="lua5.4", options=()):
        self.write("app.lua", SCRUBBER)
        return self.profile(lua, "app.lua", options=options)

    def report(self, *options, status=0):
        done = harness.execute(LUAPROF, "report", *options, cwd=self.folder)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("\x1b", done.stdout)
        return done.stderr if status else done.stdout

    def summary_on_a_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        tty.setraw(theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        options = {"cwd": self.folder, "env": {"NO_COLOR": "1"}, "capture_output": False}
        harness.execute(LUAPROF, "report", stdout=theirs, check=True, **options)
        os.write(theirs, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(ours, 65536)
        return shown[:-1].decode()

    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.1", "lua5.4", "luajit")])
    def test_the_summary_reaches_the_users_line_within_a_screen(self, runtime):
        for scheduler in self.each_scheduler():
            profile = self.record(*runtime.command, options=("--scheduler", scheduler))
            summary = self.summary_on_a_terminal()
            self.assertRegex(summary, r"\nstring\.gsub .* from scrub.*app\.lua:3\b")
            self.assertRegex(summary, r'SOURCE\nscrub.*app\.lua:3 .*%  return \(text:gsub\("a')
            self.assertLessEqual(max(map(len, summary.splitlines())), 80, summary)
            self.assertLessEqual(summary.count("\n"), 22, summary)
            lines, functions = profile.report["lines"], profile.report["functions"]
            in_lua = [row for row in functions if row["function"]["file"] != "[C]"]
            self.assertEqual(*(sum(row["self_ns"] for row in rows) for rows in (lines, in_lua)))

    def test_source_is_the_text_that_ran(self):
        self.record()
        self.write("app.lua", "-- edited\n" * 9)
        for options in ((), ("--by=line",), ("--lines=scrub*",), ("--callers=gsub",)):
            self.assertIn("return (text:gsub(", self.report(*options), options)
        self.assertIn("-- \ufffd[2J, and", self.report("--lines", "app.lua"))

    def test_a_function_without_source_keeps_its_lines(self):
        self.profile("lua5.4", "-e", SCRUBBER)
        self.assertRegex(self.report("--lines", "scrub*"), r"% +3  \(no source; it is in scrub")

    def test_a_counted_recording_answers_by_samples_where_counts_cannot(self):
        self.record(options=("--count-instructions",))
        self.assertRegex(self.report("--top=9"), r"INSTRUCTIONS .* CALLS\n(.*\n)*string.rep .* 1\n")
        for option in ("--lines=scrub*", "--callers=string.gsub"):
            self.assertRegex(self.report(option), r"(?s)text:gsub.*inflates all times")

    def test_native_frames_are_in_every_output(self):
        if not harness.perf_is_allowed():
            self.skipTest("needs perf events")
        profile = self.profile("lua5.4", "-e", FORMATTER)
        (printf,) = [row for row in profile.report["native"] if "snprintf" in row["name"]][-1:]
        self.assertRegex(printf["object"], r"libc[.-]|musl")
        label = f"{printf['name']} [{printf['object'].split('/')[-1]}]"
        self.assertIn(label, self.report("--native", "--top=999"))
        self.assertIn("< string.format", self.report("--native", "--callers", printf["name"]))
        for form, read in (("folded", bytes), ("pprof", gzip.decompress)):
            for options in ((), ("--native",)):
                command = (LUAPROF, "export", "--format", form, "-o", form, *options)
                harness.execute(*command, cwd=self.folder, check=True)
                written = read((self.folder / form).read_bytes())
                self.assertEqual(label.encode() in written, bool(options), command)

    def test_requests_that_make_no_sense(self):
        self.record(options=("--scheduler=proc",))
        for options, message in (
            ("--top=0", "'0' is not a whole number of rows"),
            ("--by=module", "'module' is not function, line or file"),
            ("--top=3 --tree", "--tree cannot follow --top"),
            ("--lines=a --lines=b", "--lines cannot follow --lines"),
            ("--callers=", "the glob is empty"),
            ("--json --tree", "does not go with --json"),
            ("--lines=* --by=file", "leave out --by"),
            ("--callers=nothing*", "'nothing*' matches no function or file"),
        ):
            self.assertIn(message, self.report(*options.split(), status=2))
        self.assertIn("without perf", self.report("--native"))
        for options, message in (
            ("--format=trace --native", "only for --format pprof or folded"),
            ("--format=pprof --by=line", "--by is only for --format folded"),
            ("--format=folded --native --weight=blocked", "only samples of CPU time"),
        ):
            done = harness.execute(LUAPROF, "export", *options.split(), cwd=self.folder)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(message, done.stderr)
