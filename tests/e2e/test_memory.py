"""The findings about memory, and how every output shows them."""

import functools
import json
import re
import tempfile
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import harness
import hosts
import runtimes
import test_attach_hosts
import test_exports
import test_top
import test_view
from harness import LUAPROF, MS, execute, lua_frames

MB = 1 << 20
HABITS = harness.TESTS / "programs/habits.lua"
COLLECTING = harness.TESTS / "programs/collecting.lua"
PAUSE_COLOUR = "#6a2c91ff"


def line_with(path, pattern):
    lines = Path(path).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if re.search(pattern, line)]
    return number


def line_in(stack):
    return lua_frames(stack)[0]["line"]


def found(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def rows(*texts):
    return [SimpleNamespace(name=text, words=text.split()) for text in texts]


@functools.cache
def shared(*command, options=()):
    hosts.need_module("socket")
    base = Path(tempfile.mkdtemp(dir=harness.STAGE)) / "run"
    done = execute(LUAPROF, "run", "-o", base, *options, "--", *command)
    assert done.returncode == 0, done.stderr
    return harness.Profile(base, done)


def with_pauses():
    return shared("lua5.4", COLLECTING, "pauses")


def with_growth():
    return shared("lua5.4", HABITS, "steady")


def unsampled():
    return shared("lua5.4", HABITS, "steady", options=("--memory-rate=0",))


class Collector(harness.Case):
    def check_pauses(self, profile):
        worst = float(profile.process.stdout)
        report = profile.report_with(f"--stall={worst / 2:.0f}ns")
        stall = max(found(report, "gc"), key=lambda finding: finding["max_ns"])
        self.assertEqual(stall["parts"][0]["kind"], "gc")
        self.assertEqual(sum(part["total_ns"] for part in stall["parts"]), stall["max_ns"])
        self.assert_time(stall["max_ns"], worst, worst / 10 + 2 * MS)
        line = line_with(COLLECTING, "allocates: pauses")
        self.assertEqual(line_in(stall["stack"]), line)
        self.assertEqual(line_in(stall["allocators"][0]["stack"]), line)
        self.assertGreater(stall["live_heap_bytes"], 600000 * 56)

    def test_a_long_pause_is_no_hog(self):
        self.check_pauses(with_pauses())

    def test_it_needs_no_samples_and_no_perf_events(self):
        options = ("--rate=0", "--scheduler=proc")
        self.check_pauses(shared("lua5.4", COLLECTING, "pauses", options=options))

    @runtimes.for_each(rows("lua5.1", "lua5.4", "luajit"))
    def test_a_large_share_names_who_allocates(self, row):
        runtimes.need_recent_luajit(runtimes.BY_NAME[row.name])
        profile = shared(row.name, COLLECTING, "share")
        (finding,) = found(profile.report, "gc")
        cpu = profile.report["threads"][0]["state_ns"]["on-cpu"]
        self.assertAlmostEqual(finding["share"], profile.report["gc"]["cpu_ns"] / cpu, delta=0.01)
        line = line_with(COLLECTING, "allocates: share")
        self.assertEqual(line_in(finding["stack"]), line)
        self.assertRegex(profile.process.stderr, r"\nGC +\d+% of the CPU.* MB live\n")
        self.assertIn(f"allocated most: make_vector collecting.lua:{line}", profile.process.stderr)

    def test_a_stopped_collector_is_not_blamed(self):
        self.assertEqual(found(shared("lua5.4", COLLECTING, "share", "stop").report, "gc"), [])


class Growth(harness.Case):
    def growth_in(self, lua, *habit):
        return found(shared(lua, HABITS, *habit, options=("--memory-rate=32KB",)).report, "growth")

    @runtimes.for_each(
        rows(
            "lua5.1 backlog",
            "luajit steady",
            "lua5.4 then_idle",
            "lua5.4 one_array incremental",
            "lua5.4 beside_a_cache",
            "lua5.4 rarely",
            "luajit in_big_heap",
            "luajit in_a_script",
        )
    )
    def test_a_leak_is_named_by_line(self, row):
        runtimes.need_recent_luajit(runtimes.BY_NAME[row.words[0]])
        (growth,) = self.growth_in(*row.words)
        self.assertEqual(line_in(growth["stack"]), line_with(HABITS, rf"leaks:.* {row.words[1]}"))
        self.assertTrue(growth["confirmed"])

    @runtimes.for_each(
        rows(
            "luajit garbage",
            "lua5.1 cache_fills",
            "lua5.4 cache_fills_at_random",
            "lua5.4 cache_turns_over",
            "luajit loads_and_serves",
            "luajit loads_and_sleeps",
            "luajit loads_and_computes",
            "lua5.4 loads_late",
            "lua5.4 builds_and_drops",
        )
    )
    def test_this_is_no_leak(self, row):
        self.assertEqual(self.growth_in(*row.words), [])

    @runtimes.for_each(rows("lua5.1", "luajit"))
    def test_the_collection_after_an_interrupt_hides_no_leak(self, row):
        hosts.need_module("socket")
        base = self.folder / "run"
        done = execute(LUAPROF, "run", "-o", base, "--", row.name, HABITS, "until_interrupted")
        self.assertEqual(done.returncode, 1, done.stderr)
        (growth,) = found(harness.Profile(base, done).report, "growth")
        self.assertEqual(line_in(growth["stack"]), line_with(HABITS, "leaks: steady"))

    def test_strings_that_lua_5_5_leaves_out_of_its_count(self):
        script = """local kept = {}
            for id = 1, 8000 do
                kept[id] = ("x"):rep(3000)
                local stop = os.clock() + 2e-5
                repeat kept.junk = { id } until os.clock() > stop
            end"""
        command = runtimes.BY_NAME["lua5.5.0"].command
        (growth,) = found(self.profile(*command, self.write("rep.lua", script)).report, "growth")
        self.assertEqual(line_in(growth["stack"]), 3)

    def test_its_figures_and_the_summary(self):
        profile = with_growth()
        (growth,) = found(profile.report, "growth")
        kept = 10000 * (56 + 101 * 16)
        self.assertLess(kept / 2, growth["bytes"])
        self.assertLess(growth["bytes"], kept * 1.5)
        self.assertAlmostEqual(
            growth["per_second"] * growth["max_ns"] / 1e9, growth["bytes"], delta=1
        )
        self.assertTrue(profile.report["memory"]["growth_judged"])
        self.assertRegex(profile.process.stderr, r"\nGROWTH +\+[\d.]+ MB in .*B/s.*\n +remember ")
        self.assertRegex(profile.process.stderr, r"\nMEMORY +heap [\d.]+ MB · [\d.]+ MB allocated")


class Hosts(test_attach_hosts.Attaching):
    def check(self, profile, host, bug):
        script = (
            harness.TESTS / "hosts" / host / {"nginx": "app.lua", "cqueues": "server.lua"}[host]
        )
        guilty = line_with(script, f"-- BUG={bug}:") + 1
        report = profile.report_with("--stall=1m")
        (finding,) = found(report, "gc" if bug == "churn" else "growth")
        self.assertEqual(line_in(finding["stack"]), guilty)

    CASES = rows("cqueues growth", "cqueues churn", "nginx growth", "nginx churn")
    CHURNING_REQUESTS = MappingProxyType({"cqueues churn": 800, "nginx churn": 1600})

    @runtimes.for_each(CASES)
    def test_under_run(self, row):
        requests = self.CHURNING_REQUESTS.get(row.name)
        self.check(hosts.run(self, *row.words, requests=requests), *row.words)

    @runtimes.for_each(CASES)
    def test_under_attach(self, row):
        server = hosts.Server(self, *row.words)
        requests = self.CHURNING_REQUESTS.get(row.name, server.requests)
        self.check(self.record(server, requests), *row.words)


class Unmeasured(harness.Case):
    def test_no_figure_is_claimed_without_samples(self):
        profile = unsampled()
        self.assertIsNone(profile.report["allocations"])
        self.assertIsNone(profile.report["memory"]["allocated_bytes"])
        self.assertTrue(profile.report["gc"]["complete"])
        for words in (("report",), ("export", "--format=folded")):
            done = execute(LUAPROF, *words, "--weight=live", profile.recording)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn("--memory-rate 0", done.stderr)

    def test_nor_of_an_old_recording(self):
        recording = min((harness.TESTS / "recordings").glob("v1-*.luaprof"))
        report = json.loads(execute(LUAPROF, "report", "--json", recording).stdout)
        self.assertEqual(
            report["gc"], {"cpu_ns": None, "cycles": None, "max_pause_ns": None, "complete": False}
        )
        self.assertFalse(report["memory"]["growth_judged"])


class Exports(test_exports.Export):
    pprof = test_exports.Pprof.pprof

    def test_weights_add_up_to_the_report(self):
        profile = with_growth()
        stacks = profile.report["allocations"]
        for weight, kind, unit, total in (
            ("gc", "gc", "ns", profile.report["gc"]["cpu_ns"]),
            ("alloc", "alloc_space", "B", sum(stack["bytes"] for stack in stacks)),
            ("live", "inuse_space", "B", sum(stack["live_bytes"] for stack in stacks)),
        ):
            lines = self.export("folded", "--weight", weight, profile=profile).read_text()
            self.assertEqual(sum(int(line.split()[-1]) for line in lines.splitlines()), total)
            path = self.export("pprof", "--weight", weight, profile=profile)
            text = self.pprof("-top", f"-unit={unit}", path)
            self.assertIn(f"Type: {kind}\n", text)
            self.assertIn(f"of {total}{unit} total", text)

    def test_the_report_ranks_lines(self):
        done = execute(LUAPROF, "report", "--weight=live", with_growth().recording)
        line = line_with(HABITS, "leaks: steady")
        self.assertRegex(done.stdout, rf"MB live; .*\n\nLINE +LIVE.*\nremember habits.lua:{line} ")

    def test_pauses_are_slices_and_tags(self):
        profile = with_pauses()
        events = json.loads(self.export("trace", profile=profile).read_text())["traceEvents"]
        edges = [event["ts"] for event in events if event["name"] == "(garbage collector)"]
        traced = 1000 * sum(end - begin for begin, end in zip(edges[::2], edges[1::2], strict=True))
        spans = profile.spans(profile.thread("lua5.4")["entity"])
        tagged = [span for span in spans if span.tag.get("pause") == "gc"]
        self.assertAlmostEqual(sum(span.end - span.begin for span in tagged), traced, delta=1000)
        on_cpu = sum(span.end - span.begin for span in tagged if span.state == "on-cpu")
        self.assertAlmostEqual(on_cpu / profile.report["gc"]["cpu_ns"], 1, delta=0.2)


class Viewer(test_view.Case):
    def test_growth_leads_to_the_live_flame_graph(self):
        page = self.open(with_growth().recording)
        page.click(".finding:has-text('growth')")
        self.assertIn("leaks: steady", page.text(".source .here"))
        page.click("#as-table")
        self.assertRegex(page.text("#scope"), r"^[\d.]+ MB at the end")
        self.assertRegex(page.texts("#functions tbody tr")[0], r"^remember .*\s+[\d.]+ MB")
        page.click("#show-alloc")
        page.press("0")
        page.press("Escape")
        allocated = with_growth().report["memory"]["allocated_bytes"] / MB
        harness.wait_until(lambda: "in view" in page.text("#scope"), "the profile")
        self.assertAlmostEqual(float(page.text("#scope").split()[0]), allocated, delta=0.06)

    def test_a_pause_is_marked_on_its_row(self):
        profile = with_pauses()
        spans = profile.spans(profile.thread("lua5.4")["entity"])
        pause = max((s for s in spans if s.tag.get("pause")), key=lambda s: s.end - s.begin)
        self.view(profile.recording)
        page = self.reopen(f"#range={pause.begin}-{pause.end}")
        self.assertIn(PAUSE_COLOUR, page.column("lua5.4", 0.5))
        page.hover("lua5.4", 0.5)
        self.assertIn("(garbage collector)", page.text("#tooltip"))


class Top(test_top.Terminal):
    def test_the_line_of_memory(self):
        source = """print("ready") io.stdout:flush()
            local function litter() for i = 1, 10000 do last = { i } end end
            while true do litter() require("socket").sleep(0.01) end"""
        self.start_target(self.write("app.lua", source))
        self.start_top()
        self.see(r"^heap [\d.]+ .B; GC [\d.]+%, worst .*B/s, \d+% by litter app.lua:2$")


class Gates(harness.Case):
    APP = """local function pack(count) for i = 1, count do last = { i } end end
        local function other() for i = 1, 200000 do last = { i } end end
        pack(tonumber(arg[1])) other()"""

    def test_a_drafted_budget_breaks_when_more_is_allocated(self):
        command = ["--", "lua5.4", self.write("app.lua", self.APP)]
        budget = self.folder / "budget.json"
        done = execute(LUAPROF, "check", "--write-budget", budget, *command, 200000)
        self.assertEqual(done.returncode, 0, done.stderr)
        drafted = json.loads(budget.read_text())
        keys = ("max_allocated", "max_heap")
        self.assertIn("max_gc_pause", drafted)
        budget.write_text(json.dumps({key: drafted[key] for key in keys}))
        done = execute(LUAPROF, "check", "--budget", budget, *command, 200000)
        self.assertEqual(done.returncode, 0, done)
        done = execute(LUAPROF, "check", "--budget", budget, *command, 1200000)
        self.assertEqual(done.returncode, 1, done)
        said = " ".join((done.stdout + done.stderr).split())
        self.assertRegex(said, r"max_allocated: [\d.]+ MB, with \d+.0 MB allowed.* pack app.lua:1")

    def test_compare_names_the_function_that_allocates_more(self):
        script = self.write("app.lua", self.APP)
        runs = [self.profile("lua5.4", script, count).recording for count in (200000, 600000)]
        (change,) = json.loads(execute(LUAPROF, "compare", "--json", *runs).stdout)["allocations"]
        self.assertEqual(change["function"]["name"], "pack")
        self.assertAlmostEqual(change["added"] / (400000 * 72), 1, delta=0.4)
        self.assertRegex(
            execute(LUAPROF, "compare", *runs).stdout, "pack app.lua:1 allocates .* more"
        )
