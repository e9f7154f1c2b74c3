"""The viewer's figures against the exact statemap, and the ways from a profile to its source."""

import collections
import functools
import json
import os
import random
import re
import tempfile
import textwrap
from pathlib import Path

import harness
import test_view
from harness import LUAPROF, MS, execute
from test_view import APP, as_lines, nanoseconds, statemap

ON_CPU, CLEAR = "#009e73ff", "#00000000"

FAILING = """
    local function doomed() error("no") end
    for _ = 1, 2 do coroutine.resume(coroutine.create(doomed)) end
"""

HOG = """
    local function idle() while true do coroutine.yield() end end
    local function busy()
      for _ = 1, 5 do coroutine.yield() end
      local stop = os.clock() + 0.1
      repeat for _ = 1, 1e5 do end until os.clock() > stop
      idle()
    end
    local tasks = { coroutine.wrap(idle), coroutine.wrap(busy) }
    for _ = 1, 10 do for _, task in ipairs(tasks) do task() end end
"""

# Two of these run at once, so that their coroutines share bodies, as a server's workers do.
WORKER = """
    local function spin(count) for _ = 1, count do end end
    local function brief() spin(300) end
    local function inner() spin(200000) end
    local function steady(count)
      while true do spin(count) coroutine.wrap(inner)() coroutine.yield() end
    end
    local tasks = { coroutine.wrap(steady), coroutine.wrap(steady) }
    for turn = 1, 30 do
      for rank, task in ipairs(tasks) do task(rank * tonumber(arg[1])) end
      for _ = 1, 3 do coroutine.wrap(brief)() end
      spin(100000)
      if turn % 10 == 0 then os.execute("sleep 0.02") end
    end
"""

SCRIPT = """\
local function churn()
  local kept
  for i = 1, 300000 do
    kept = { i, i, i, i } -- allocates %s
  end
  return kept
end
local function crunch(count)
  local sum = 0
  for i = 1, count do sum = sum + i %% 7 * (i %% 3) end -- computes
  return sum
end
local function little() crunch(2e6 // 1) end
local function much() crunch(%d) end
little() much() churn()
load("local hidden = 0\\nfor i = 1, 5e6 do hidden = hidden + i end -- hunter2")()
"""
LONG = "far to the right " * 8 + "<b>end</b>"

# Each enemy's patrol is suspended throughout the slow frame, and has far more wall time than it.
GAME = """
    local luaprof = require("luaprof")
    local function enemy()
      local _ <close> = luaprof.zone("patrol")
      while true do coroutine.yield() end
    end
    local function save()
      local _ <close> = luaprof.zone("save")
      local stop = os.clock() + 0.15
      while os.clock() < stop do for _ = 1, 100000 do end end -- the cause
    end
    local enemies = {}
    for i = 1, 20 do enemies[i] = coroutine.wrap(enemy) end
    for frame = 1, 6 do
      luaprof.begin_zone("update")
      for i, think in ipairs(enemies) do
        luaprof.begin_zone("think " .. i + 20 * frame) think() luaprof.end_zone()
      end
      if frame == 4 then save() end
      luaprof.end_zone()
      luaprof.frame()
    end
"""

FAULTS = """
    local forgotten = {}
    local function wait_for_reply() coroutine.yield() end -- never woken
    local function serve(id)
      coroutine.yield()
      local stop = os.clock() + (id == 300 and 0.15 or 0.0005)
      while os.clock() < stop do for _ = 1, 10000 do end end
    end
    for id = 1, 600 do
      local request = coroutine.wrap(serve)
      request(id) request()
      forgotten[id] = coroutine.wrap(wait_for_reply)
      forgotten[id]()
    end
"""


@functools.cache
def recorded(source, command="lua5.4 app.lua"):
    harness.need_program("lua5.4")
    folder = Path(tempfile.mkdtemp(dir=harness.STAGE))
    (folder / "app.lua").write_text(textwrap.dedent(source))
    words = [LUAPROF, "run", "-q", "-o", "run", "--", "sh", "-c", command]
    done = execute(*words, cwd=folder, env=harness.WITH_MODULES)
    assert done.returncode == 0, done.stderr
    return harness.Profile(folder / "run")


def workers():
    return recorded(WORKER, "lua5.4 app.lua 50000 & lua5.4 app.lua 300000; wait")


def script():
    return recorded(SCRIPT % (LONG, 8_000_000))


def with_our_states(data):
    """A statemap file in which 0 is on CPU and 5 is dead."""
    ours = Path(script().recording).with_suffix(".json").read_text()
    return as_lines([json.JSONDecoder().raw_decode(ours)[0], *data])


def exact_times(profile, entities, begin, end):
    times = collections.Counter()
    for entity in entities:
        for span in profile.spans(entity):
            times[span.state] += max(min(span.end, end) - max(span.begin, begin), 0)
    return times


def go_to(page, position):
    """Follows a link, and waits for the parts that are drawn on timers."""
    page.evaluate(
        f"""new Promise((done) => {{
          const wait = () => requestAnimationFrame(() => setTimeout(done, 100));
          addEventListener("hashchange", () => requestAnimationFrame(wait), {{ once: true }});
          location.hash = {json.dumps(position)};
        }})"""
    )


def rows_of(page, box):
    """The other cells of each row of a table, by its first."""
    rows = [row.split("\t") for row in page.texts(f"{box} .grid tbody tr")]
    return {name.strip("▾▸ \n"): cells for name, *cells in rows}


class Case(test_view.Case):
    def assert_figure(self, text, expected):
        if not expected:
            return self.assertRegex(text, "^(None|0)")
        return self.assert_time(text, expected)


class Sums(Case):
    def test_random_ranges_and_rows_agree_with_the_statemap(self):
        profile, dice = workers(), random.Random(1)
        page = self.open(profile.recording)
        whole = profile.report["duration_ns"]
        threads = ["{pid}/{tid}".format(**thread) for thread in profile.report["threads"]]
        lua = sorted({row.split("/")[0] for row in profile.rows("steady")})
        lua, steady = [f"{pid}/{pid}" for pid in lua], profile.rows("steady")
        own = [row for row in steady if row.startswith(lua[0].split("/")[0] + "/")]
        other = [row for row in steady if row not in own]
        choices = [  # the rows to choose, and those that have their time once
            ([], threads),
            (lua[:1], lua[:1]),
            (lua[1:], lua[1:]),
            (other[:1], other[:1]),
            (steady, steady),
            ([lua[0], *own, other[0]], [lua[0], other[0]]),
            (profile.rows("brief")[:40], profile.rows("brief")[:40]),
        ]
        for chosen, counted in choices:
            for length in (3 * MS, dice.randrange(whole // 10, whole // 2), whole):
                begin = dice.randrange(whole - length + 1)
                keys = ",".join(f"0.{row}" for row in chosen)
                position = f"selection={begin}-{begin + length}&rows={keys}&table=true"
                times = exact_times(profile, counted, begin, begin + length)
                with self.subTest(position):
                    go_to(page, position)
                    self.assert_figure(page.text("#scope"), times["on-cpu"])
                    if chosen == counted:
                        self.assert_states(rows_of(page, "#row-times"), times)

    def assert_states(self, shown, times):
        shown = [nanoseconds(cells[0]) for cells in shown.values() if len(cells) == 2]
        exact = [time for state, time in times.items() if time and state != "off-cpu-dead"]
        for found, expected in zip(shown, sorted(exact, reverse=True), strict=True):
            self.assertAlmostEqual(found / expected, 1, delta=0.01)

    def test_a_short_range_says_that_it_has_few_samples(self):
        profile = script()
        middle = profile.report["duration_ns"] // 2
        page = self.open(profile.recording, position=f"#selection={middle}-{middle + 3 * MS}")
        self.assertRegex(page.text("#scope"), r"^None|(only \d+|no) samples?$")
        go_to(page, "weight=blocked")
        self.assertNotIn("sample", page.text("#scope"))

    def test_sorting_counts_a_process_once_and_follows_the_range(self):
        profile = workers()
        pid = profile.rows("steady")[0].split("/")[0]
        spans = profile.spans(f"{pid}/{pid}")
        begin, end = spans[0].begin, (spans[0].begin + spans[-1].end) // 2
        page = self.open(profile.recording)
        note = f".label[aria-level='1']:has-text('lua5.4 {pid}') .faint"
        for last in (spans[-1].end, end):
            go_to(page, f"sort=on-cpu&search={pid}&range={begin}-{last}")
            times = exact_times(profile, [f"{pid}/{pid}"], begin, last)
            self.assert_time(page.text(note), times["on-cpu"])

    def test_lifetimes_sort_across_processes_and_a_row_can_be_zoomed_to(self):
        lives = {"7/co1": (0, 2), "7/co2": (1, 7), "8/co1": (3, 7), "8/co2": (4, 5)}
        data = [
            {"time": time * MS, "entity": entity, "state": state}
            for entity, times in lives.items()
            for time, state in zip(times, (0, 5), strict=True)
        ]
        page = self.open(self.write("map.json", with_our_states(data)))
        page.choose("#sort", "lifetime")
        self.assertEqual(page.texts(".label .faint"), ["6 ms", "4 ms", "2 ms", "1 ms"])
        page.click(".label:has-text('4 ms') span:nth-child(2)")
        page.click("#zoom-rows")
        self.assertEqual(page.position()["selection"], f"{3 * MS}-{7 * MS}")

    def test_a_foreign_row_has_its_time_by_state(self):
        page = self.open(self.write("map.json", as_lines(statemap())), position="#range=0-1500000")
        page.click(".label:has-text('first disk') span:nth-child(2)")
        expected = {"idle": ["1 ms", "67%"], "busy": ["500 µs", "33%"]}
        self.assertEqual(rows_of(page, "#row-times"), expected)

    def test_a_group_of_brief_coroutines_is_not_painted_as_busy(self):
        data = [
            {"time": 1000 * step + 2 * (state > 0), "entity": f"7/co{step}", "state": state}
            for step in range(3000)
            for state in (0, 5)
        ]
        page = self.open(self.write("map.json", with_our_states(data)))
        self.assertEqual(page.column("× 3,000", 0.5), [CLEAR] * 15 + [ON_CPU])
        page.hover("× 3,000", 0.5)
        self.assertRegex(page.text("#tooltip"), r" 0\.[123]%")


class Source(Case):
    def test_from_the_first_screen_to_the_lines_callers_and_callees(self):
        profile = script()
        page = self.open(profile.recording)
        self.assertEqual(page.texts(".finding"), [])
        page.click("#overview button:has-text('CPU in crunch')")
        self.assertIn("-- computes", page.text(".listing .here"))
        line = next(
            row
            for row in profile.report["lines"]
            if (row["function"]["name"], row["function"]["line"]) == ("crunch", 10)
        )
        self.assert_time(page.text(".listing .here"), line["self_ns"])
        totals = {row["function"]["name"]: row["total_ns"] for row in profile.report["functions"]}
        self.assert_time(rows_of(page, "#function")["much app.lua:14"][0], totals["much"])
        page.click("#function tr:has-text('much app.lua:14')")
        self.assertEqual(page.text("#function h3"), "much")
        self.assertIn("crunch app.lua:8", rows_of(page, "#function"))

        go_to(page, "weight=alloc&source=churn app.lua:1")
        allocated = sum(
            row["bytes"]
            for row in profile.report["allocations"]
            if (row["stack"][0]["name"], row["stack"][0]["line"]) == ("churn", 4)
        )
        here = page.text(".listing .here")
        shown = float(re.search(r"([\d.]+) MB", here)[1])
        self.assertAlmostEqual(shown * 2**20 / allocated, 1, delta=0.01)
        self.assertIn(LONG, here)
        overflow = (
            "(({scrollWidth: a, clientWidth: b}) => a - b)(document.querySelector('.listing'))"
        )
        self.assertEqual(page.evaluate(overflow), 0)
        width = "document.getElementById('side').offsetWidth"
        before = page.evaluate(width)
        page.evaluate("document.getElementById('side-edge').focus()")
        page.press("ArrowRight")
        self.assertEqual(page.evaluate(width), before + 40)

    def test_code_from_a_string_stays_out_of_the_page(self):
        self.view(script().recording)
        self.assertNotIn('hidden = hidden + i end -- hunter2"', self.quoted())
        self.view("--full-command", script().recording)
        self.assertIn('hidden = hidden + i end -- hunter2"', self.quoted())

    def quoted(self):
        """The page, without the line of the file that holds the string."""
        return re.sub(r'"load\(.*?\(\)"', "", (self.folder / "page.html").read_text())

    def test_the_call_tree_both_ways_by_keyboard(self):
        totals = {row["function"]["name"]: row["total_ns"] for row in script().report["functions"]}
        page = self.open(script().recording, position="#tree=down&search=little")
        shown = rows_of(page, "#functions")
        self.assert_time(shown["little app.lua:13"][2], totals["little"])
        self.assertNotIn("much app.lua:14", shown)
        go_to(page, "tree=up&orders=bottom-up:Function%252C then its callers&search=app.lua:8")
        page.evaluate("document.querySelector('#functions [aria-expanded=false]').focus()")
        for key in ("ArrowRight", "ArrowDown", "Enter"):
            page.press(key)
        self.assertIn(page.text("#function h3"), ("little", "much", "(callers not seen)"))
        shown = rows_of(page, "#functions")
        self.assertEqual(rows_of(self.reopen(page.hash()), "#functions"), shown)
        self.assertLess(
            list(shown).index("little app.lua:13"), list(shown).index("much app.lua:14")
        )

    def test_a_search_filters_the_table_and_leaves_its_shares(self):
        page = self.open(script().recording, position="#table=true")
        every = rows_of(page, "#functions")
        page.fill("#search", "CRUNCH")
        self.assertEqual(
            rows_of(page, "#functions"), {"crunch app.lua:8": every["crunch app.lua:8"]}
        )

    def test_escape_closes_the_source_before_it_clears_the_selection(self):
        page = self.open(script().recording, position="#table=true")
        page.drag("", 0.01, 0.99)
        page.click("#functions tr:has-text('crunch')")
        page.press("Escape")
        self.assertEqual(page.texts("#function"), [])
        self.assertIn("selection=", page.hash())
        page.press("Escape")
        self.assertNotIn("selection=", page.hash())

    def test_the_flame_graph_keeps_its_zoom(self):
        page = self.open(script().recording)
        page.press("Tab")
        page.evaluate("document.getElementById('flame').focus()")
        depth = 0
        while not re.match("much|churn|little", name := page.text("#tooltip b")):
            self.assertLess(depth := depth + 1, 5)
            page.press("ArrowDown")
        page.press("Enter")
        page.press("t")
        page.fill("#search", "little")
        page = self.reopen(page.hash())
        self.assertEqual(page.text("#function h3"), name.split()[0])
        right = page.evaluate("document.getElementById('flame').clientWidth") - 5
        page.click("#flame", {"position": {"x": right, "y": 18 * depth + 9}})
        self.assertEqual(page.text("#tooltip b"), name)

    def test_two_recordings_are_compared_though_lines_moved(self):
        runs = script(), recorded("-- one more line\n" + SCRIPT % ("", 100))
        before, after = (
            next(r["self_ns"] for r in run.report["functions"] if r["function"]["name"] == "crunch")
            for run in runs
        )
        page = self.open(*(run.recording for run in runs), position="#table=true")
        page.click("#comparison button")
        shown = rows_of(page, "#functions")
        self.assertNotIn("crunch app.lua:8", shown)
        for text, expected in zip(
            shown["crunch app.lua:9"], (before, after, abs(after - before)), strict=False
        ):
            self.assert_time(text, expected)
        self.assertEqual(shown["crunch app.lua:9"][2][0], "−" if after < before else "+")
        page.click("#as-flame")
        page.click("#flame", {"position": {"x": 20, "y": 9}})
        self.assertRegex(page.text("#tooltip"), r"before, .* after: [−+]\d")


class SidePanel(Case):
    def test_each_kind_of_finding_has_its_own_panel(self):
        profile = recorded(FAULTS)
        page = self.open(profile.recording)
        found = {finding["kind"]: finding for finding in profile.report["findings"][::-1]}
        page.click(".finding:has(.leak)")
        rate = re.search(r"\+([\d,.]+)/s", page.text(".finding:has(.leak)"))[1]
        self.assertIn(
            f"{found['leak']['count']:,} wait here, and {rate} more", page.text("#details")
        )
        self.assertIn("-- never woken", page.text(".source .here"))
        page.click(".finding:has(.slow)")
        self.assertRegex(page.text("#details"), r"(?is)^the slowest request.* in serve.*median")
        self.assert_time(page.text("#details"), found["slow"]["end_ns"] - found["slow"]["begin_ns"])

    def test_a_stall_has_its_thread_and_the_tasks_that_it_delayed(self):
        profile = recorded(APP)
        page = self.open(profile.recording)
        page.click(".finding:has-text('read on a pipe')")
        pid = profile.rows("blocker")[0].split("/")[0]
        self.assertRegex(page.text(".held"), rf"lua5.4.*\b{pid}\b")
        (task, (count, _)), *others = rows_of(page, "#details").items()
        self.assertEqual((task.split()[0], count, others), ("idler", "30", []))
        page.click("#details .parts button:has-text('CPU in spin')")
        self.assertIn("os.clock() < stop", page.text(".listing .here"))
        page.press("Escape")
        page.click("#details .stack button:has-text('blocker')")
        self.assertIn("local function blocker()", page.text(".listing .here"))

    def test_recordings_of_one_host_and_failed_coroutines_are_told_apart(self):
        runs = [recorded(FAILING, f"lua5.4 app.lua {number}") for number in (1, 2)]
        page = self.open(*(run.recording for run in runs))
        for run, finding in zip(runs, page.texts(".finding:has(.error)"), strict=True):
            self.assertIn(str(run.recording), finding)
            self.assertIn(str(run.recording), page.text("#labels"))
        self.assertIn("#2 failed", page.text("#labels"))

    def test_a_preempted_stall_says_why_its_range_is_longer(self):
        rivals = "timeout 60 yes >/dev/null & lua5.4 app.lua; kill $!"
        command = f"taskset -c {min(os.sched_getaffinity(0))} sh -c '{rivals}'"
        page = self.open(recorded(HOG, command).recording)
        page.click(".finding:has(.hog)")
        self.assertIn(f"spread over {page.text('#measure').split()[0]}", page.text("#details"))

    def test_a_link_keeps_a_state(self):
        page = self.open(self.write("map.json", as_lines(statemap())))
        page.click("#states", {"position": {"x": 400, "y": 9}})
        kept = page.text("#details")
        self.assertIn("sector: 17", kept)
        self.assertEqual(self.reopen(page.hash()).text("#details"), kept)

    def test_the_worst_frame_leads_with_its_cause(self):
        page = self.open(recorded(GAME).recording)
        page.click(".worst")
        self.assertRegex(page.text("#frame-parts"), r"CPU in save\b.* app.lua:10")
        zones = rows_of(page, "#zones")
        self.assertEqual(list(zones)[:2], ["update", "save"])
        self.assertGreater(nanoseconds(zones["patrol"][1]), 10 * nanoseconds(zones["save"][1]))
        self.assertLess(nanoseconds(zones["patrol"][2]), nanoseconds(zones["save"][2]))
        page.click("#zones th:has-text('Wall')")
        self.assertEqual(next(iter(rows_of(self.reopen(page.hash()), "#zones"))), "patrol")
