"""Statemaps, reports and exports: what they hold, their limits, and bad input."""

import json
import os
import shlex
import subprocess
import time

import check_statemap
from harness import LUAPROF, MS, Case, execute, need_program, spans_of, time_per_state

NAPPER = """
local function napper() for _ = 1, 4 do os.execute('sleep 0.05') coroutine.yield() end end
local co = coroutine.create(napper)
while coroutine.resume(co) do end
"""

ODD_NAMES = r"""
local names = {
    '=<a href="x">&amp;', "@back\\slash.lua", "=]]>", "=]]]]>>", "=tab\tnew\nline\27[2J", "=",
    "=\255\254 \xc3", "=\u{d800}\u{fffe}\u{ffff}", "=\u{1f319} лу́на", "@" .. ("é"):rep(20000),
    'return "a]]>b" -- \\', "=%s%n",
}
for _, name in ipairs(names) do
    local code = "local t = {[...] = function() coroutine.yield() end} t[...]() os.execute(':')"
    local co = coroutine.wrap(load(code, name))
    co(name); co()
end
"""


class Output(Case):
    def record(self, source, *arguments):
        return self.profile(need_program("lua5.4"), self.write("app.lua", source), *arguments)

    def luaprof(self, *arguments, **options):
        return execute(LUAPROF, *arguments, cwd=self.folder, **options)

    def export(self, *options):
        done = self.luaprof("export", "--format", "statemap", "-o", "export.json", *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return check_statemap.load(self.folder / "export.json")

    def assert_rows_match(self, statemap, report):
        """Holds for programs with one coroutine for each body."""
        for thread in report["threads"]:
            entity = "{pid}/{tid}".format(**thread)
            self.assertEqual(time_per_state(statemap, entity), thread["state_ns"])
        for group in report["coroutines"]:
            named = statemap.descriptions.items()
            [row] = [row for row, text in named if text.startswith(group["name"] + " ")]
            self.assertEqual(time_per_state(statemap, row), group["state_ns"])


class Statemaps(Output):
    def test_metadata(self):
        before = time.time_ns()
        profile = self.record(NAPPER)
        metadata = profile.statemap.metadata
        start = metadata["start"][0] * 1000 * MS + metadata["start"][1]
        self.assertLess(before, start)
        self.assertLess(start + profile.statemap.end, time.time_ns())
        self.assertEqual(metadata["host"], os.uname().nodename)
        self.assertRegex(metadata["title"], r"lua5\.4 .*app\.lua$")
        states = sorted(metadata["states"], key=lambda name: metadata["states"][name]["value"])
        off_cpu = ["waiting", "futex", "io", "blocked", "dead", "runnable"]
        others = ["suspended", "resuming", "failed", "unknown"]
        self.assertEqual(states, ["on-cpu", *(f"off-cpu-{name}" for name in off_cpu), *others])
        for entity in profile.statemap.entities:
            self.assertRegex(entity, r"^\d+/(co)?\d+$")
            self.assertTrue(profile.statemap.descriptions[entity])
        self.assert_rows_match(profile.statemap, profile.report)

    def test_odd_names(self):
        profile = self.record(ODD_NAMES, '<&">\\]]>\n', os.fsdecode(b"\xff"), "é" * 200)
        self.assertEqual(sum(group["count"] for group in profile.report["coroutines"]), 12)
        files = {group["body"]["file"] for group in profile.report["coroutines"]}
        self.assertIn("back\\slash.lua", files)
        self.assertTrue(any("лу́на" in text for text in profile.statemap.descriptions.values()))
        self.assertNotIn("\x1b", profile.process.stderr)

    def test_export_repeats_the_statemap_of_the_run(self):
        profile = self.record(NAPPER)
        self.assertEqual(self.export(), profile.statemap)
        piped = self.luaprof("export", "--format=statemap", "run1").stdout
        self.assertEqual(piped, (self.folder / "run1.json").read_text())

    def test_window(self):
        profile = self.record(NAPPER)
        window = ("--begin", "70ms", "--duration", "0.1s")
        part, whole = self.export("--exact", *window), profile.statemap
        self.assertEqual(part.end, 100 * MS)
        (seconds, nanoseconds), (first, rest) = part.metadata["start"], whole.metadata["start"]
        self.assertEqual((seconds - first) * 1000 * MS + nanoseconds - rest, 70 * MS)
        for entity in whole.entities:
            clipped = [
                (max(span.begin - 70 * MS, 0), min(span.end - 70 * MS, 100 * MS), span.state)
                for span in spans_of(whole, entity)
                if span.end > 70 * MS and span.begin < 170 * MS
            ]
            found = spans_of(part, entity) if entity in part.entities else []
            self.assertEqual([span[:3] for span in found], clipped)
        self.assert_rows_match(part, profile.report_with(*window))


class Limits(Output):
    def record_rows(self, count):
        source = """
            local function common() coroutine.yield() end
            local function busy() for _ = 1, 3e6 do end end
            local function rare() error() end
            for _ = 1, arg[1] - 2 do local co = coroutine.wrap(common) co() co() end
            coroutine.wrap(busy)()
            coroutine.resume(coroutine.create(rare))
        """
        return self.record(source, count)

    def test_a_thousand_rows_are_exact(self):
        profile = self.record_rows(1000)
        self.assertEqual(sum("/co" in row for row in profile.statemap.entities), 1000)
        self.assertEqual(profile.statemap, self.export("--exact"))

    def test_more_rows_are_chosen(self):
        profile = self.record_rows(3000)
        counts = [len(profile.rows(name)) for name in ("common", "busy", "rare")]
        self.assertEqual(counts, [998, 1, 1])
        for text in (profile.statemap.metadata["title"], profile.process.stderr):
            self.assertIn("1,000 of 3,000 coroutines", " ".join(text.split()))
        exact = self.export("--exact")
        self.assertEqual(sum("/co" in row for row in exact.entities), 3000)
        for row in profile.statemap.entities:
            self.assertEqual(spans_of(profile.statemap, row)[-1][:3], spans_of(exact, row)[-1][:3])

    def test_a_million_data(self):
        source = """
            local function left() while true do coroutine.yield() end end
            local function right() while true do coroutine.yield() end end
            local function seldom() while true do coroutine.yield() end end
            local a, b, c = coroutine.wrap(left), coroutine.wrap(right), coroutine.wrap(seldom)
            for i = 1, 300000 do a() b() if i % 1000 == 0 then c() end end
        """
        profile = self.record(source)
        self.assertEqual(profile.resumes, 600_300)
        self.assertLessEqual(sum(map(len, profile.statemap.entities.values())), 1_000_000)
        for text in (profile.statemap.metadata["title"], profile.process.stderr):
            self.assertIn("lowered resolution", " ".join(text.split()))
        self.assert_rows_match(profile.statemap, profile.report)
        states = [span.state for span in profile.spans(*profile.rows("seldom"))]
        self.assertEqual(states.count("suspended"), 300)
        self.check_exact_up_to_the_limit(profile)

    def check_exact_up_to_the_limit(self, profile):
        """Windows that end at the millionth datum, and just after it, fall on either side."""

        def export(*options):
            return self.luaprof("export", "--format=statemap", *options, profile.recording)

        lines = export("--exact").stdout.splitlines()
        times = sorted(int(line.split('"', 4)[3]) for line in lines if line.startswith('{"time"'))
        self.assertGreater(len(times), 1_200_000)
        # Each of the four rows has one more datum, for its end.
        fits, exceeds = (export(f"--duration={times[1_000_000 + more]}ns") for more in (-4, 4))
        self.assertEqual(fits.stderr, "")
        self.assertAlmostEqual(fits.stdout.count('{"time"'), 1_000_000, delta=4)
        self.assertIn("lowered resolution", exceeds.stderr)


class Reports(Output):
    def test_summary_fits_a_screen(self):
        profile = self.record(NAPPER)
        summary = self.luaprof("report").stdout
        self.assertIn("napper", summary)
        self.assertIn(summary.partition("\nCOROUTINE")[0], profile.process.stderr)
        self.assertLessEqual(profile.process.stderr.strip().count("\n") + 1, 23)
        self.assertLessEqual(summary.count("\n"), 22)

    def test_the_next_command_fits_the_run_and_works(self):
        hot = (
            "local function spin()\nwhile os.clock() < 0.1 do for _ = 1, 1e4 do end end\nend spin()"
        )
        kept = "local all = {} for i = 1, 3e5 do all[i], _ = {}, ('x'):rep(300 + i % 9) end"
        helped = f"dofile('{self.write('hot.lua', hot)}')"
        name = self.folder / "it's here"
        for source, options, wanted in (
            (hot, [], ["report", "--lines", "app.lua:2"]),
            (helped, [], ["report", "--callers", "hot.lua:2"]),
            (kept, [], ["report", "--weight", "live"]),
            (
                NAPPER,
                ["--stall=7ms", "--library=a b/*"],
                ["view", "--stall", "7ms", "--library", "a b/*"],
            ),
        ):
            script = self.write("app.lua", source)
            done = self.luaprof("run", "-o", name, *options, "lua5.4", script)
            words = shlex.split(done.stderr.splitlines()[-1])
            self.assertEqual(words, ["Next:", "luaprof", *wanted, f"{name}.luaprof"], done.stderr)
            self.assertEqual(self.luaprof(*words[2:]).returncode, 0)

    def test_windows_add_up(self):
        profile = self.record(NAPPER)
        first = profile.report_with("--duration=120ms")
        second = profile.report_with("--begin=120ms")
        self.assertEqual(first["duration_ns"], 120 * MS)
        self.assertEqual(second["duration_ns"], profile.report["duration_ns"] - 120 * MS)
        parts = first["coroutines"] + second["coroutines"]
        whole = profile.coroutine("napper")
        self.assertEqual(sum(part["resumes"] for part in parts), whole["resumes"])
        for state, ns in whole["state_ns"].items():
            self.assertEqual(sum(part["state_ns"].get(state, 0) for part in parts), ns)

    def test_default_file_is_the_newest(self):
        for word in ("old", "new", "middle"):
            self.profile("true", word)
        for age, name in enumerate(("run2", "run3", "run1")):
            os.utime(self.folder / f"{name}.luaprof", (1e9 - age, 1e9 - age))
        report = json.loads(self.luaprof("report", "--json").stdout)
        self.assertEqual(report["command"], ["true", "new"])


class BadInput(Output):
    def assert_refused(self, arguments, pattern, **options):
        with self.subTest(arguments=arguments):
            done = self.luaprof(*arguments, **options)
            self.assertEqual((done.returncode, done.stdout or ""), (2, ""), done.stderr)
            self.assertRegex(done.stderr, rf"\Aluaprof: .*{pattern}.*\n\Z")

    def test_bad_files(self):
        self.assert_refused(["report"], "no recording")
        self.profile("true")
        self.write("empty", "")
        self.write("text", "not a recording\n" * 100)
        (self.folder / "folder").mkdir()
        for command in (["report"], ["report", "--json"], ["export", "--format=statemap"]):
            for name in ("missing", "empty", "text", "folder", "run1.json"):
                self.assert_refused([*command, name], name)

    def test_damaged_recordings(self):
        """Two ways to pack may unpack alike, so a changed byte need not change the recording."""
        recording = self.record(NAPPER * 2).recording
        data = (self.folder / recording).read_bytes()
        whole = self.luaprof("report", "--json", recording).stdout
        for at in range(1, len(data), len(data) // 20):
            for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
                (self.folder / "damaged").write_bytes(damaged)
                done = self.luaprof("report", "--json", "damaged")
                self.assertIn(done.returncode, (0, 2), done.stderr)
                if done.returncode == 0 and (len(damaged) < len(data) or done.stdout != whole):
                    report = json.loads(done.stdout)
                    self.assertTrue(report["warnings"] or not report["complete"], at)

    def test_bad_options(self):
        self.profile("true")
        export = ["export", "--format=statemap"]
        for arguments, pattern in (
            (["frobnicate"], "not a command"),
            (["report", "--exact"], "--exact"),
            (["report", "-x"], "-x"),
            (["report", "--begin"], "needs a value"),
            (["report", "--begin", "soon"], "not a time"),
            (["report", "--begin", "-1s"], "not a time"),
            (["report", "--begin", "1e400s"], "not a time"),
            (["report", "--duration", "5"], "not a time"),
            (["report", "--duration", "0s"], "above 0"),
            (["report", "--begin", "60m"], "recording is only"),
            ([*export, "--begin", "60m"], "recording is only"),
            (["report", "run1", "run1"], "one recording"),
            (["export"], "--format"),
            (["export", "--format", "gif"], "gif"),
            ([*export, "-o", "missing/a.json"], "missing/a.json"),
            ([*export, "-o", "run1.luaprof"], "the recording itself"),
            ([*export, "-o", "."], "Is a directory"),
        ):
            self.assert_refused(arguments, pattern)

    def test_full_output(self):
        self.profile("true")
        with open("/dev/full", "w") as full:
            streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
            for command in (["report"], ["export", "--format=statemap"]):
                self.assert_refused(command, "No space left", **streams)


class Help(Output):
    def test_help(self):
        for command, words in (
            ([], ["run", "report", "export"]),
            (["run"], ["--output", "--quiet", "--duration", "--scheduler", "125"]),
            (["report"], ["--json", "--begin", "--duration"]),
            (["export"], ["--format", "--exact", "--begin", "--output"]),
        ):
            done = self.luaprof(*command, "--help")
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            self.assertLessEqual(max(map(len, done.stdout.splitlines())), 80)
            for word in ("Usage: luaprof", *words):
                self.assertIn(word, done.stdout)

    def test_no_command(self):
        done = self.luaprof()
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("Usage: luaprof", done.stderr)
