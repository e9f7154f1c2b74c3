"""Recordings and budgets that an earlier luaprof made read the same today.

Beside each NAME.luaprof in tests/recordings is what an earlier luaprof made of it: its report, the
totals of its exports, a budget, and the result of holding the recording against that budget.
Only judgements may differ, since a later luaprof may improve them: the findings, the length of the
worst stall, and frames that the program did not mark.
"""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import check_statemap
import harness
from runtimes import for_each

FOLDER = harness.TESTS / "recordings"
RECORDINGS = [path.with_suffix("") for path in sorted(FOLDER.glob("*.luaprof"))]
WEIGHTS = ("cpu", "blocked", "suspended", "zone-wall", "zone-cpu")


def trace_totals(text):
    """The nanoseconds in the slices of each name, and the number of other events of each name."""
    totals, open_slices = Counter(), defaultdict(list)
    for event in json.loads(text)["traceEvents"]:
        track, time = (event["pid"], event.get("tid")), round(event["ts"] * 1000)
        if event["ph"] == "B":
            open_slices[track].append(time)
        elif event["ph"] == "E":
            totals[event["name"]] += time - open_slices[track].pop()
        elif event["ph"] != "M":
            totals[f"{event['ph']} {event['name']}"] += 1
    return dict(totals)


def statemap_totals(path):
    statemap = check_statemap.load(path)
    return {entity: harness.time_per_state(statemap, entity) for entity in statemap.entities}


def folded_totals(text):
    lines = (line.rpartition(" ") for line in text.splitlines())
    return {stack: int(ns) for stack, _, ns in lines}


def results_in(junit):
    """Each limit, with its verdict and the figures that were measured and allowed."""
    cases = ElementTree.fromstring(re.sub("max_stall: [^,]*", "max_stall", junit)).iter("testcase")
    return [(case.get("name"), [(part.tag, part.text) for part in case]) for case in cases]


class Old(harness.Case):
    maxDiff = None

    def luaprof(self, *arguments):
        done = harness.execute(harness.LUAPROF, *arguments, cwd=self.folder)
        self.assertEqual(done.returncode, 0, (arguments, done.stderr))
        return done.stdout

    def assert_holds(self, actual, expected, place):
        """Later versions may add members."""
        if isinstance(expected, dict) and not place.endswith("state_ns"):
            for key, value in expected.items():
                self.assert_holds(actual[key], value, f"{place}.{key}")
        elif isinstance(expected, list) and len(actual) == len(expected):
            for index, value in enumerate(expected):
                self.assert_holds(actual[index], value, f"{place}[{index}]")
        else:
            self.assertEqual(actual, expected, place)

    def export_totals(self, recording):
        def export(*options):
            return self.luaprof("export", *options, recording)

        statemap = self.write("map.json", export("--format=statemap"))
        return {
            "statemap": statemap_totals(statemap),
            "trace": trace_totals(export("--format=trace")),
            **{
                each: folded_totals(export("--format=folded", "--weight", each)) for each in WEIGHTS
            },
        }

    @for_each(RECORDINGS)
    def test_report(self, base):
        report = json.loads(self.luaprof("report", "--json", f"{base}.luaprof"))
        expected = json.loads(Path(f"{base}.report.json").read_text())
        del expected["findings"]
        if "frames" in expected and not expected["frames"]["count"]:
            del expected["frames"]
        self.assert_holds(report, expected, base.name)

    @for_each(RECORDINGS)
    def test_exports(self, base):
        expected = json.loads(Path(f"{base}.totals.json").read_text())
        totals = self.export_totals(f"{base}.luaprof")
        self.assert_holds(totals.pop("trace"), expected.pop("trace"), "trace")  # it shows findings
        self.assertEqual(totals, expected)

    @for_each(RECORDINGS)
    def test_budget(self, base):
        options = ("-q", "--budget", f"{base}.budget.json", "--junit", "-")
        results = results_in(self.luaprof("check", *options, f"{base}.luaprof"))
        self.assertEqual(results, results_in(Path(f"{base}.check.xml").read_text()))

    @for_each(RECORDINGS)
    def test_other_readers(self, base):
        recording = f"{base}.luaprof"
        self.luaprof("report", recording)
        self.luaprof("view", "--no-open", "-o", "page.html", recording)
        for form in ("svg", "pprof"):
            self.luaprof("export", "--format", form, "-o", form, recording)

    def test_an_attachment_shows_no_start_up(self):
        for name, has_start_up in (("v1-attach", False), ("v1-server", True)):
            report = json.loads(self.luaprof("report", "--json", FOLDER / f"{name}.luaprof"))
            self.assertEqual(report["startup"]["duration_ns"] > 0, has_start_up, name)

    def test_the_stall_of_a_lone_task_is_measured_within_its_limit(self):
        base = FOLDER / "v1-plain"
        shown = self.luaprof("check", "--budget", f"{base}.budget.json", f"{base}.luaprof")
        self.assertRegex(shown, "max_stall +254 ms +770 ms")
        self.assertNotIn("judged nothing", shown)

    def test_there_is_one_of_each_version(self):
        def version_of(path):
            return Path(path).read_bytes()[12]

        newest = version_of(self.profile("true").recording)
        kept = {version_of(f"{base}.luaprof") for base in RECORDINGS}
        self.assertEqual(kept, set(range(1, newest + 1)))
