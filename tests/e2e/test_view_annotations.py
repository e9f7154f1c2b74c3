"""What a program says of itself, in the viewer: zones, frames, counters, names and the log."""

import functools
import re
import tempfile
from pathlib import Path

import harness
import test_view
from harness import LUAPROF, MS, execute
from test_view import nanoseconds

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&\\"
ERROR = "#cf222eff"


def record(*command):
    base = Path(tempfile.mkdtemp(dir=harness.STAGE)) / "run"
    done = execute(LUAPROF, "run", "-q", "-o", base, *command, env=harness.WITH_MODULES)
    assert done.returncode == 0, done.stderr
    return harness.Profile(base)


@functools.cache
def annotated():
    return record(harness.need_program("lua5.4"), harness.TESTS / "programs/annotated.lua")


@functools.cache
def renderer(frames=3, zones=2):
    program = harness.compile_c("programs/renderer.c", flags=harness.API_FLAGS)
    return record(program, frames, zones)


def logged_at(text):
    return next(
        line["time_ns"] for line in annotated().report["log"] if line["text"].startswith(text)
    )


def table(page, panel):
    """The cells of each row, by the first one."""
    rows = [row.split("\t") for row in page.texts(f"#{panel} tbody tr")]
    return {name.strip("▾▸ \n"): cells for name, *cells in rows}


class Case(test_view.Case):
    def span(self, page, key):
        return [int(time) for time in page.position()[key].split("-")]

    def assert_tree_is_the_report(self, page, report):
        page.click("#zones th:has-text('Wall')")
        for row, zone in zip(page.texts("#zones tbody tr"), report["zones"], strict=True):
            name, count, wall, _, cpu, _, longest = row.split("\t")
            self.assertIn(zone["path"][-1], name)
            self.assertEqual(count, f"{zone['count']:,}")
            self.assert_time(wall, zone["wall_ns"])
            self.assert_time(longest, zone["max_ns"])
            if zone.get("cpu_ns"):
                self.assert_time(cpu, zone["cpu_ns"])

    def assert_worst_frame_is_reached(self, page, frames):
        page.click(".worst")
        end = frames["worst_end_ns"]
        self.assertEqual(self.span(page, "selection"), [end - frames["max_ns"], end])


class Annotations(Case):
    def test_zones(self):
        profile = annotated()
        page = self.open(profile.recording)
        self.assert_tree_is_the_report(page, profile.report)
        self.assertIn("doomed · 1 failed", table(page, "zones"))
        page.click("#zones tr:has-text('doomed') .jump")
        begin, end = self.span(page, "selection")
        doomed = profile.zones()["doomed"]
        self.assertEqual(end - begin, doomed["wall_ns"])
        self.assertEqual(list(table(page, "zones")), ["doomed · 1 failed", "deeper · 1 failed"])
        page.hover("zones", 0.5)
        pattern = r"doomed (.*) wall, (.*) CPU, .*\s+closed by an error"
        wall, cpu = re.search(pattern, page.text("#tooltip")).groups()
        self.assert_time(wall, doomed["wall_ns"])
        self.assert_time(cpu, doomed["cpu_ns"])
        first, last = self.span(page, "range")
        self.assertEqual(set(page.column("zones", (end - first) / (last - first) - 0.002)), {ERROR})

        begin, end = begin + 1000, (begin + end) // 2
        page = self.reopen(f"#selection={begin}-{end}")
        count, wall, _, cpu, *_ = table(page, "zones")["doomed · 1 failed"]
        self.assertEqual((count, cpu[0]), ("1", "≈"))
        self.assert_time(wall, end - begin)
        page.click("[data-weight=cpu]")
        self.assertEqual((page.texts("#zones"), len(page.texts("#flame"))), ([], 1))

    def test_frames(self):
        frames = annotated().report["frames"]
        page = self.open(annotated().recording)
        self.assertIn("8 frames", page.text("#frames"))
        for text, key in zip(page.texts("#frames b"), ("p50", "p90", "p99", "max"), strict=True):
            self.assert_time(text, frames[f"{key}_ns"])
        self.assert_worst_frame_is_reached(page, frames)
        self.assertEqual(table(page, "zones")["update"][0], "1")
        second, third, fourth = (logged_at(f"frame {number}") for number in (2, 3, 4))
        page = self.reopen(f"#range={third - MS}-{third}")
        page.click("#scales", {"position": {"x": 600, "y": 50}})
        begin, end = self.span(page, "selection")
        self.assertTrue(second < begin < third < end < fourth)

    def test_counters_and_the_log(self):
        page = self.open(annotated().recording)
        page.click("#show-counters")
        counters = table(page, "counters")
        self.assertEqual(counters["balance"], ["-11.75", "-11.75", "0.25"])
        [huge] = [cells for name, cells in counters.items() if name.startswith(HOSTILE)]
        self.assertEqual(huge, ["1e+308", "-1e+308", "1e+308"])
        height = "document.getElementById('scales').clientHeight"
        before = page.evaluate(height)
        page.click("#counters label:has-text('LayoutShift')")
        self.assertGreater(page.evaluate(height), before)

        page.click("#show-log")
        self.assertEqual(len(page.texts(".entry")), 11)
        self.assertIn(HOSTILE, page.texts(".entry")[-1])
        page.fill("#filter", "begun")
        self.assertRegex(page.texts(".entry")[0], r"job one · coroutine 1\s+begun")
        page.fill("#filter", "FRAME 4")
        self.assertEqual(page.text("#panel-scope"), "1 of 11 lines")
        page.click(".entry")
        self.assertAlmostEqual(sum(self.span(page, "range")) / 2, logged_at("frame 4"), delta=2)
        self.assertEqual(len(page.texts("#moment")), 1)

    def test_a_window_knows_the_values_from_before_it(self):
        begin = logged_at("frame 4")
        self.view(f"--begin={begin}ns", annotated().recording)
        page = self.reopen(f"#selection={begin + 1}-{begin + MS}")
        page.click("#show-counters")
        counters = table(page, "counters")
        self.assertEqual((counters["constant"], counters["balance"]), (["7"] * 3, ["-5.75"] * 3))

    def test_names(self):
        page = self.open(annotated().recording)
        self.assertIn("job three", page.labels())
        self.assertIn("names", page.labels())
        for text in ("job one", "onerror=", "request"):
            page.fill("#search", text)
            self.assertIn("job three", page.labels())
        self.assertEqual(list(table(page, "zones")), ["request"])
        self.assertEqual(page.evaluate("document.images.length"), 0)

    def test_a_gpu(self):
        page = self.open(renderer().recording)
        self.assert_tree_is_the_report(page, renderer().report)
        page.click("#zones tr:has-text('scene (GPU)') .jump")
        page.hover("GPU", 0.3)
        self.assertIn("scene 3 ms on the GPU", page.text("#tooltip"))

    def test_a_plain_recording_has_none_of_it(self):
        page = self.open(self.record("coroutine.wrap(function() end)()").recording)
        self.assertEqual(
            page.texts("[role=tab]"), ["CPU", "Asleep", "Suspended", "Allocated", "Live bytes"]
        )
        self.assertEqual(page.texts("#frames, #filter, .panel, .lane"), [])

    def test_a_flood_keeps_its_totals_and_says_what_was_reduced(self):
        profile = renderer(120_000, 4)
        report = profile.report
        page = self.open(profile.recording)
        self.assertLess((self.folder / "page.html").stat().st_size, 10e6)
        self.assert_tree_is_the_report(page, report)
        self.assertRegex(page.text("#panel-scope"), "Those under .* are joined")
        self.assertRegex(page.text("#frames"), f"(?s){report['frames']['count']:,} .*worst of each")
        page.click("#show-counters")
        wave = profile.counters()["wave"]
        expected = [str(wave[key]) for key in ("last", "min", "max")]
        self.assertEqual(table(page, "counters")["wave"], expected)
        self.assertIn("are joined", page.text("#panel-scope"))
        page.click("#show-log")
        self.assertRegex(page.text("#panel-scope"), r"50,000 lines. The [\d,]+ before them")
        self.assert_worst_frame_is_reached(page, report["frames"])
        page.press("0")
        page.click("#show-zones")
        page.click("#zones tr:has-text('odd') .jump")
        longest = profile.zones()["tick/odd"]["max_ns"]
        self.assertAlmostEqual(nanoseconds(page.text("#measure")) / longest, 1, delta=0.01)
