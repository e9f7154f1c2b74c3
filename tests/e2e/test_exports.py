"""The tools that people use load each export, and find the totals of our report in it."""

import collections
import datetime
import functools
import gzip
import json
import os
import pty
import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import harness
from harness import LUAPROF, SOURCE, TESTS, Case, execute, need, need_program

FORMATS = ("statemap", "svg", "trace", "pprof", "folded")
WEIGHTS = ("cpu", "blocked", "suspended")
PART = ("--begin", "60ms", "--duration", "150ms")
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
SVG = "{http://www.w3.org/2000/svg}"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")

# What must be left of the odd names in tests/programs/exported.lua.
ODD_NAMES = (
    "</script><script>alert(1)</script>",
    "\"double\" 'single' \\ &amp; ]]>",
    "semi;colon",
    "\ufffd[2Jescape\ufffd",
    "invalid\ufffd\ufffd",
    "лу́на",
)


@functools.cache
def recorded(number=0):
    """Each number stands for one run of the program, which the tests share."""
    base = Path(tempfile.mkdtemp(dir=harness.STAGE)) / f"run{number}"
    command = [need_program("lua5.4"), TESTS / "programs/exported.lua", "</svg>\x1b\udcff"]
    done = execute(LUAPROF, "run", "-q", "-o", base, *command)
    assert done.returncode == 0, done.stderr
    return harness.Profile(base)


def windows():
    """All of the run, and a part that cuts a read in two and so has time of every weight."""
    profile = recorded()
    [reader] = profile.rows("reader")
    reads = [span for span in profile.spans(reader) if span.tag.get("call") == "read"]
    read = max(reads, key=lambda span: span.end - span.begin)
    begin, end = (read.begin + read.end) // 2, (read.end + profile.statemap.end) // 2
    return (), (f"--begin={begin}ns", f"--duration={end - begin}ns")


def output_of(*command, **options):
    """Fails on a complaint, and on output that is not UTF-8."""
    done = execute(*command, errors="strict", **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def drive(driver, packages, *arguments):
    for package in packages:
        need((SOURCE / "node_modules" / package).is_dir(), f"the npm package {package}")
    done = execute(need_program("node"), TESTS / "node" / driver, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def total_of(report, weight):
    items, key = {
        "cpu": ("functions", "self_ns"),
        "blocked": ("waits", "total_ns"),
        "suspended": ("suspensions", "total_ns"),
    }[weight]
    total = sum(item[key] for item in report[items])
    assert total > 0, weight
    return total


def states_of(entities):
    return sum(
        (collections.Counter(entity["state_ns"]) for entity in entities), collections.Counter()
    )


def line_of(text):
    lines = (TESTS / "programs/exported.lua").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


class Export(Case):
    def export(self, form, *options, profile=None):
        self.runs += 1
        path = self.folder / f"export{self.runs}.{form}"
        recording = (profile or recorded()).recording
        output_of(LUAPROF, "export", "--format", form, "-o", path, *options, recording)
        return path

    def assert_names_are_text(self, text, names=ODD_NAMES):
        self.assertIsNone(CONTROL.search(text))
        for name in names:
            self.assertIn(name, text)


class Folded(Export):
    def test_flamegraph_finds_the_totals(self):
        need(FLAMEGRAPH.exists(), "flamegraph.pl, of libdevel-nytprof-perl")
        for window in windows():
            report = recorded().report_with(*window)
            for weight in WEIGHTS:
                with self.subTest(weight=weight, window=window):
                    path = self.export("folded", "--weight", weight, *window)
                    done = execute("perl", FLAMEGRAPH, "--countname=ns", path)
                    self.assertEqual((done.returncode, done.stderr), (0, ""))
                    total = total_of(report, weight)
                    self.assertIn(f"<title>all ({total:,} ns, 100%)", done.stdout)

    def test_lines(self):
        blocked = self.export("folded", "--weight=blocked").read_text()
        self.assertRegex(
            blocked, rf"(?m)^reader exported.lua:{line_of('pipe:read')};.*\[read] \d+$"
        )
        stacks = [line.rpartition(" ")[0] for line in self.export("folded").open()]
        self.assertEqual(len(stacks), len(set(stacks)))
        body, spin = line_of("function cruncher"), line_of("function spin")
        wanted = f"cruncher exported.lua:{body};spin exported.lua:{spin}"
        self.assertTrue(any(stack.startswith(wanted) for stack in stacks), stacks)

    def test_odd_names(self):
        text = self.export("folded", "--weight=suspended").read_text()
        names = [name.replace(";", ",") for name in ODD_NAMES]
        self.assert_names_are_text(text, names)
        depths = [len(line.split(";")) for line in text.splitlines()]
        stacks = [item["stack"] for item in recorded().report["suspensions"]]
        self.assertCountEqual(depths, map(len, stacks))

    def test_no_frame_ends_in_what_looks_like_a_count(self):
        text = self.export("folded").read_text()
        self.assertIn("job_12;", text)
        self.assertNotRegex(text, r" [\d.]+[; ]")


class Pprof(Export):
    def pprof(self, *arguments):
        environment = {**os.environ, "HOME": str(self.folder), "TZ": "UTC"}
        return output_of(need_program("go"), "tool", "pprof", *arguments, env=environment)

    def flat(self, *arguments):
        """Each entry's own time, as -top lists it."""
        text = self.pprof("-top", "-unit=ns", "-nodefraction=0", *arguments)
        rows = re.findall(r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +\S+ +\S+% +(.*)$", text)
        return {name: int(time) for time, name in rows}

    def test_totals(self):
        for window in windows():
            report = recorded().report_with(*window)
            for weight in WEIGHTS:
                with self.subTest(weight=weight, window=window):
                    flat = self.flat(self.export("pprof", "--weight", weight, *window))
                    self.assertEqual(sum(flat.values()), total_of(report, weight))

    def test_merging_two_runs(self):
        runs = [recorded(), recorded(1)]
        paths = [self.export("pprof", profile=run) for run in runs]
        expected = collections.Counter()
        for run in runs:
            for item in run.report["functions"]:
                expected[item["function"]["name"]] += item["self_ns"]
        flat = self.flat(*paths)
        self.assertEqual(sum(flat.values()), expected.total())
        self.assertEqual(flat[f"spin exported.lua:{line_of('function spin')}"], expected["spin"])
        self.assertEqual(flat["(not sampled)"], expected["(not sampled)"])

    def test_labels(self):
        profile = recorded()
        cpu, blocked = self.export("pprof"), self.export("pprof", "--weight=blocked")
        cruncher = self.flat("-tagfocus=coroutine=^cruncher ", cpu)
        expected = profile.coroutine("cruncher")["state_ns"]["on-cpu"]
        self.assertEqual(sum(cruncher.values()), expected)
        reads = [wait for wait in profile.report["waits"] if wait["state"] == "off-cpu-io"]
        in_io = self.flat("-tagfocus=state=off-cpu-io", blocked)
        self.assertEqual(sum(in_io.values()), sum(wait["total_ns"] for wait in reads))
        in_reader = self.flat("-tagfocus=coroutine=^reader ", blocked)
        reads = [wait for wait in reads if "reader" in harness.names_in(wait["stack"])]
        expected = sum(wait["total_ns"] for wait in reads if wait["call"] == "read")
        self.assertEqual(in_reader["[read]"], expected)

    def test_files_lines_and_times(self):
        raw = self.pprof("-raw", self.export("pprof", "--weight=blocked"))
        self.assertRegex(raw, rf"/programs/exported.lua:{line_of('pipe:read')}\b")
        raw = self.pprof("-raw", self.export("pprof", *PART))
        self.assertRegex(raw, r"Duration: 150m")
        seconds, nanoseconds = recorded().statemap.metadata["start"]
        seconds, nanoseconds = divmod(seconds * 10**9 + nanoseconds + 60 * harness.MS, 10**9)
        start = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
        self.assertIn(f"Time: {start:%F %T}" + f".{nanoseconds:09}".rstrip(".0"), raw)

    def test_odd_names(self):
        raw = self.pprof("-raw", self.export("pprof", "--weight=suspended"))
        self.assert_names_are_text(raw, (*ODD_NAMES, "new line"))


class Trace(Export):
    def test_the_trace_engine_finds_every_track(self):
        paths = [self.export("trace", *window) for window in windows()]
        loaded = drive("trace_engine.mjs", ["@paulirish/trace_engine"], *paths)
        for window, tracks in zip(windows(), loaded, strict=True):
            report = recorded().report_with(*window)
            for track in tracks:
                track["state_ns"] = collections.Counter()
                for piece in track["slices"]:
                    track["state_ns"] += {piece["name"]: piece["ns"]}
            threads = {(track["tid"], track["name"]): track["state_ns"] for track in tracks}
            for thread in report["threads"]:
                self.assertEqual(
                    threads.get((thread["tid"], thread["name"] or "thread"), {}), thread["state_ns"]
                )
            coroutines = [track for track in tracks if re.search(r" co\d+$", track["name"] or "")]
            self.assertEqual(len(coroutines), sum(group["count"] for group in report["coroutines"]))
            self.assertEqual(states_of(coroutines), states_of(report["coroutines"]))
        [reader] = [track for track in loaded[0] if (track["name"] or "").startswith("reader ")]
        reads = [piece["args"] for piece in reader["slices"] if piece["args"].get("call") == "read"]
        self.assertRegex(reads[0]["target"], "^pipe:")
        self.assertIn(f"reader exported.lua:{line_of('pipe:read')}", reads[0]["stack"])

    def test_counters_failures_and_names(self):
        text = self.export("trace").read_text()
        events = json.loads(text)["traceEvents"]
        [heap] = recorded().report["counters"]
        sizes = [event["args"]["value"] for event in events if event["name"] == heap["name"]]
        self.assertEqual((min(sizes), max(sizes)), (heap["min"], heap["max"]))
        named = [event for event in events if event["name"] == "thread_name"]
        names = {event["tid"]: event["args"]["name"] for event in named}
        [failed] = [names[event["tid"]] for event in events if event["name"] == "failed"]
        self.assertRegex(failed, "^breaker ")
        self.assertIsNone(CONTROL.search(text))
        self.assert_names_are_text(" ".join(names.values()))


class Speedscope(Export):
    def test_three_formats(self):
        report = recorded().report
        paths = [self.export("folded"), self.export("pprof", "--weight=suspended")]
        paths.append(self.export("trace"))
        packages = ["speedscope", "playwright-core"]
        loaded = drive("speedscope.mjs", packages, need_program("chromium"), *paths)
        self.assertEqual([file["complaints"] for file in loaded], [[], [], []])
        [folded], [pprof], tracks = (file["profiles"] for file in loaded)
        self.assertEqual(sum(folded["self"].values()), total_of(report, "cpu"))
        self.assertEqual(sum(pprof["self"].values()), total_of(report, "suspended"))
        self.assertEqual(pprof["unit"], "nanoseconds")
        found = collections.Counter()
        tracks = [track for track in tracks if not re.search(r" of thread \d+", track["name"])]
        for track in tracks:
            for name, microseconds in track["self"].items():
                found[name.split(" ")[0]] += round(microseconds * 1000)
        self.assertEqual(found, states_of(report["threads"] + report["coroutines"]))
        threads = sum(thread["lifetime_ns"] > 0 for thread in report["threads"])
        coroutines = sum(group["count"] for group in report["coroutines"])
        self.assertEqual(len(tracks), threads + coroutines)


class Picture(Export):
    def draw(self, *options, **profile):
        root = ElementTree.parse(self.export("svg", *options, **profile)).getroot()
        tags = {element.tag.removeprefix(SVG) for element in root.iter()}
        self.assertLessEqual(tags, {"svg", "title", "rect", "text", "tspan", "g", "path"})
        rows = {
            row.get("data-entity"): {
                path.get("data-state"): int(path.get("data-ns"))
                for path in row.iterfind(".//*[@data-ns]")
            }
            for row in root.iterfind("*[@data-entity]")
        }
        return rows, ["".join(text.itertext()) for text in root.iter(SVG + "text")]

    def test_rows_have_the_times_of_the_report(self):
        for window in windows():
            report = recorded().report_with(*window)
            rows, _ = self.draw(*window)
            threads = {"{pid}/{tid}".format(**item): item["state_ns"] for item in report["threads"]}
            coroutines = [{"state_ns": rows.pop(name)} for name in list(rows) if "/co" in name]
            self.assertEqual(states_of(coroutines), states_of(report["coroutines"]))
            self.assertEqual(len(rows), min(len(threads), 8))
            self.assertEqual(rows, {name: threads[name] for name in rows})

    def test_words(self):
        _, texts = self.draw("--full-command")
        self.assertEqual(texts[0], "lua5.4 exported.lua </svg>\ufffd\ufffd")
        for word in ("on-cpu", "off-cpu-io", "suspended", "failed"):
            self.assertIn(word, texts)
        self.assertNotIn("resuming", texts)
        self.assert_names_are_text(" ".join(texts))
        ticks = [text for text in self.draw(*PART)[1] if re.fullmatch(r"\d+0 ms", text)]
        self.assertEqual(ticks[:8], [f"{time} ms" for time in range(60, 210, 20)])

    def test_says_what_is_left_out(self):
        source = """
            local function common() coroutine.yield() end
            local function rare() end
            for _ = 1, 2000 do coroutine.wrap(common)() end
            coroutine.wrap(rare)()
        """
        profile = self.profile(need_program("lua5.4"), self.write("app.lua", source))
        rows, texts = self.draw(profile=profile)
        self.assertEqual(len(rows), 1 + 24)
        self.assertIn("common app.lua:2 23 of 2,000", texts)
        self.assertIn("rare app.lua:3", texts)
        self.assertIn("Shows 24 of 2,001 coroutines", " ".join(texts))


class Usage(Export):
    def run_export(self, *options, **run_options):
        return execute(LUAPROF, "export", *options, recorded().recording, **run_options)

    def test_standard_output_gets_the_same(self):
        for form in FORMATS:
            done = self.run_export("--format", form, *PART, text=False, errors=None)
            self.assertEqual(done.stdout, self.export(form, *PART).read_bytes())

    def test_options_that_make_no_sense(self):
        weights = "cpu, blocked, suspended, gc, alloc, live, zone-wall, zone-cpu or zone-gpu"
        weight = "--weight is only for --format pprof or folded"
        exact = "--exact is only for --format statemap or trace"
        for options, message in (
            *((f"--format={form} --weight=cpu", weight) for form in FORMATS[:3]),
            *((f"--format={form} --exact", exact) for form in ("svg", "pprof", "folded")),
            ("--format=folded --weight=wall", f"--weight: 'wall' is not {weights}"),
            ("--format=gif", "--format: 'gif' is not statemap, svg, trace, pprof or folded"),
        ):
            done = self.run_export(*options.split())
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertEqual(done.stderr, f"luaprof: {message}\n")

    def test_binary_output_is_kept_off_a_terminal(self):
        ours, terminal = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, terminal)
        streams = {"capture_output": False, "stdout": terminal, "stderr": subprocess.PIPE}
        for options in ([], ["-o", "-"], ["-o", os.ttyname(terminal)]):
            done = self.run_export("--format=pprof", *options, **streams)
            self.assertEqual(done.returncode, 2)
            self.assertIn("the output is a terminal", done.stderr)
        done = self.run_export("--format=pprof", "-o", self.folder / "a.gz", **streams)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(b"nanoseconds", gzip.decompress((self.folder / "a.gz").read_bytes()))

    def test_a_full_disk(self):
        for form in FORMATS:
            done = self.run_export("--format", form, "-o", "/dev/full")
            self.assertEqual(done.returncode, 2, form)
            self.assertIn("No space left", done.stderr)

    def test_an_empty_profile_says_so(self):
        recording = self.profile("true").recording
        done = execute(LUAPROF, "export", "--format=folded", "--weight=suspended", recording)
        self.assertEqual((done.returncode, done.stdout), (0, ""))
        self.assertIn("no suspended time", done.stderr)
