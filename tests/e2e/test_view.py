"""luaprof view: what the page shows in a real browser, and the files that it reads."""

import json
import os
import re
import textwrap

import browser
import harness
import hosts
from harness import LUAPROF, MS, execute

UNITS = {"h": 3.6e12, "min": 6e10, "s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1}
SUSPENDED, IN_IO = "#d3e8f7ff", "#e69f00ff"
LABELS = "[...document.querySelectorAll('.label')].map((label) => label.title)"

APP = """
    local function spin(seconds)
      local stop = os.clock() + seconds
      while os.clock() < stop do for _ = 1, 100000 do end end
    end
    local function lookup()
      local pipe = io.popen("sleep 0.3; echo done")
      pipe:read("a") -- the guilty line
      pipe:close()
    end
    local function helper() spin(0.1) end
    local function blocker() coroutine.yield() lookup() coroutine.wrap(helper)() end
    local function idler() coroutine.yield() end
    local waiting = { coroutine.wrap(blocker) }
    for i = 2, 31 do waiting[i] = coroutine.wrap(idler) end
    for _ = 1, 2 do for _, resume in ipairs(waiting) do resume() end end
"""


def middle_of_read(profile):
    spans = [s for s in profile.spans(profile.rows("blocker")[0]) if s.state == "off-cpu-io"]
    read = max(spans, key=lambda span: span.end - span.begin)
    return (read.begin + read.end) // 2


def is_sleep(span):
    return span.state.startswith("off-cpu-") and span.state != "off-cpu-runnable"


def time_in(spans):
    return sum(span.end - span.begin for span in spans)


def nanoseconds(text):
    number, unit = re.search(r"([\d.]+) (h|min|ms|µs|ns|s)\b", text).groups()
    return float(number) * UNITS[unit]


def statemap(start=(1700000000, 0), host="alpha", data=None):
    """The objects of a file in which `disk` is busy for the middle third of 3 ms."""
    states = {"idle": {"value": 0, "color": "#e0e0e0"}, "busy": {"value": 1, "color": "red"}}
    return [
        {"start": list(start), "title": "disks", "host": host, "states": states},
        *(
            data
            or [
                {"time": "0", "entity": "disk", "state": 0},
                {"time": "1000000", "entity": "disk", "state": 1, "tag": "t"},
                {"state": 1, "tag": "t", "sector": 17},
                {"time": "2000000", "entity": "disk", "state": 0},
                {"time": "5", "entity": "disk", "event": "poke"},
                {"entity": "disk", "description": "first disk"},
                {"time": "3000000", "entity": "disk", "state": 0},
            ]
        ),
    ]


def as_lines(objects):
    return "".join(json.dumps(item) + "\n" for item in objects)


class Case(harness.Case):
    def view(self, *arguments, status=0, **options):
        command = [LUAPROF, "view", "--no-open", "-o", "page.html", *arguments]
        done = execute(*command, cwd=self.folder, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def open(self, *arguments, **options):
        self.view(*arguments)
        return self.reopen(**options)

    def reopen(self, position="", theme="light"):
        page = browser.shared()
        page.open(self.folder / "page.html", position, theme)
        self.addCleanup(lambda: self.assertEqual(page.problems(), []))
        return page

    def record(self, source, name="app.lua"):
        self.write(name, textwrap.dedent(source))
        return self.profile(harness.need_program("lua5.4"), name)

    def assert_time(self, text, expected):
        self.assertAlmostEqual(nanoseconds(text) / expected, 1, delta=0.01, msg=text)


class Recordings(Case):
    def test_an_error_leads_to_its_line(self):
        profile = self.record(
            "local function parse(job) return job.payload.size end\n"
            "coroutine.resume(coroutine.create(parse), {})"
        )
        page = self.open(profile.recording)
        page.click(".finding:has-text('attempt to index a nil value')")
        self.assertRegex(page.text("#details"), "The first failed at .*'payload'")
        self.assertIn("job.payload.size", page.text(".source .here"))

    def test_a_finding_leads_to_its_worst_case_and_source(self):
        profile = self.record(APP)
        os.remove(self.folder / "app.lua")
        finding = next(f for f in profile.report["findings"] if f["call"] == "read")
        page = self.open(profile.recording)
        self.assertRegex(
            page.text(".finding"), r"BLOCKED.*once.*\nlookup app.lua:8\n(2 × )?read on a pipe"
        )
        page.click(".finding:has-text('read on a pipe')")
        self.assertIn("the guilty line", page.text(".source .here"))
        self.assertRegex(page.text("#details"), r"(?s)lookup app.lua:8.*blocker app.lua:12")
        self.assert_time(page.text("#measure"), finding["end_ns"] - finding["begin_ns"])
        self.assertEqual(
            page.texts(".label[aria-selected=true] span:nth-child(2)"), ["blocker app.lua:12"]
        )
        shown = page.position().get("range", f"0-{profile.report['duration_ns']}")
        begin, end = (int(time) for time in shown.split("-"))
        middle = (middle_of_read(profile) - begin) / (end - begin)
        self.assertEqual(set(page.column("blocker", middle)), {IN_IO})
        self.assertEqual(set(page.column("idler", middle)), {SUSPENDED})
        page.hover("blocker", middle)
        for part in ("in I/O", "read on pipe:", "lookup app.lua:8", "On lua5.4 · thread "):
            self.assertIn(part, page.text("#tooltip"))
        # On a busy machine, starting and reaping the child take time too.
        sleeps = [span for span in profile.spans(profile.rows("blocker")[0]) if is_sleep(span)]
        reads = [span for span in sleeps if span.tag.get("call") == "read"]
        self.assert_time(page.text("#scope"), time_in(sleeps))
        self.assertAlmostEqual(finding["parts"][0]["total_ns"] / time_in(reads), 1, delta=0.01)
        self.assertRegex(page.text(".parts"), r"read on a pipe in lookup.*\n.* CPU in spin")

    def test_zoom_drag_keys_and_the_url(self):
        profile = self.record(APP)
        page = self.open(profile.recording)
        whole = profile.report["duration_ns"]

        def shown():
            return [int(time) for time in page.position()["range"].split("-")]

        page.wheel("blocker", 0.25, -400)
        begin, end = shown()
        self.assertLess(end - begin, whole / 2)
        self.assertAlmostEqual((begin + (end - begin) / 4) / whole, 0.25, delta=0.01)
        page.drag("blocker", 0.6, 0.4)
        self.assertAlmostEqual((shown()[0] - begin) / (end - begin), 0.2, delta=0.01)
        page.press("w")
        self.assertAlmostEqual((shown()[1] - shown()[0]) / (end - begin), 1 / 1.5, delta=0.01)
        page.press("t")
        before = page.text("#range")
        page = self.reopen(page.hash())
        self.assertEqual(page.text("#range"), before)
        self.assertEqual(page.evaluate("document.documentElement.dataset.theme"), "dark")
        page.press("0")
        self.assertNotIn("range", page.position())
        self.assertNotIn(SUSPENDED, self.reopen(theme="dark").column("idler", 0.5))

    def test_search_fold_and_sort(self):
        page = self.open(self.record(APP).recording)
        self.assertIn("idler app.lua:13", page.labels())
        self.assertNotIn("idler", page.labels())
        page.click(".label:has-text('idler') .arrow")
        self.assertIn("idler", page.labels())
        page.fill("#search", "HELPER")
        self.assertEqual(page.labels()[1:], ["helper app.lua:11"])
        page.fill("#search", "lookup")  # a frame, and no row's name
        self.assertEqual(page.labels()[1:], ["lua5.4", "blocker app.lua:12"])
        page.fill("#search", "")
        page.choose("#sort", "resuming")
        self.assertEqual(page.labels()[1], "blocker app.lua:12")

    def test_profiles_agree_with_the_report(self):
        profile = self.record(APP)
        report, page = profile.report, self.open(profile.recording)
        self.assert_time(page.text("#scope"), sum(row["self_ns"] for row in report["functions"]))
        page.click("#as-table")
        page.click("th:has-text('With callees')")
        cells = page.texts("tbody tr:has-text('spin app.lua:2') td")
        spin = next(row for row in report["functions"] if row["function"]["name"] == "spin")
        self.assert_time(cells[1], spin["self_ns"])
        page.click("th:has-text('Function')")
        names = page.texts("tbody td:first-child")
        self.assertLess(names.index("helper app.lua:11"), names.index("spin app.lua:2"))
        page.click("[data-weight=suspended]")
        self.assert_time(page.text("#scope"), sum(row["total_ns"] for row in report["suspensions"]))
        page.click(".label:has-text('idler') span:nth-child(2)")
        self.assert_time(page.text("#scope"), profile.coroutine("idler")["state_ns"]["suspended"])
        page.click("#as-flame")
        page.click("#flame", {"position": {"x": 20, "y": 26}})
        self.assertRegex(page.text("#function"), r"(?s)^idler.*Defined at app.lua:13")

    def test_native_frames_are_shown_on_request(self):
        if not harness.perf_is_allowed():
            self.skipTest("needs perf events")
        source = "repeat for i = 1, 999 do string.format('%.99f', i / 7) end until os.clock() > 0.2"
        page = self.open(self.record(source).recording, position="#table=true")
        whole = page.text("#scope")
        self.assertNotRegex(page.text("#functions"), r"\[(libc[.-]|ld-musl)")
        page.click("#with-native")
        self.assertRegex(page.text("#functions"), r"\[(libc[.-]|ld-musl)")
        self.assertEqual(page.text("#scope"), whole)

    def test_a_selected_range_is_measured_and_profiled(self):
        profile = self.record(APP)
        page = self.open(profile.recording)
        page.click("[data-weight=suspended]")
        page.drag("", 0.25, 0.5)
        self.assert_time(page.text("#measure"), profile.report["duration_ns"] / 4)
        begin, end = (int(time) for time in page.position()["selection"].split("-"))
        window = profile.report_with(f"--begin={begin}ns", f"--duration={end - begin}ns")
        self.assert_time(page.text("#scope"), sum(row["total_ns"] for row in window["suspensions"]))
        page.press("z")
        self.assertEqual(page.position()["range"], f"{begin}-{end}")

    def test_who_resumed_it_and_the_counters(self):
        profile = self.record(APP)
        (span,) = [s for s in profile.spans(profile.rows("blocker")[0]) if s.state == "resuming"]
        page = self.open(profile.recording, position=f"#range={span.begin}-{span.end}")
        longest = max(profile.spans(profile.rows("helper")[0]), key=lambda s: s.end - s.begin)
        middle = ((longest.begin + longest.end) / 2 - span.begin) / (span.end - span.begin)
        page.hover("helper", middle)
        self.assertIn("Resumed by blocker app.lua:12", page.text("#tooltip"))
        page.click("#scales", {"position": {"x": 600, "y": 36}})
        self.assertEqual(page.text("#tooltip"), "live coroutines: 32")
        page.click("#scales", {"position": {"x": 600, "y": 66}})
        self.assertRegex(page.text("#tooltip"), r"Lua heap #1: [\d.]+ KB")

    def test_counters_in_a_window_that_opens_during_a_stall(self):
        profile = self.record(APP)
        middle = middle_of_read(profile)
        page = self.open(profile.recording, f"--begin={middle}ns", "--duration=10ms")
        page.click("#scales", {"position": {"x": 600, "y": 36}})
        self.assertEqual(page.text("#tooltip"), "live coroutines: 31")
        page = self.open(
            profile.recording, f"--begin={middle}ns", position=f"#range={middle}-{middle + MS}"
        )
        page.click("#scales", {"position": {"x": 600, "y": 66}})
        self.assertRegex(page.text("#tooltip"), "Lua heap #1: no reading here")

    def test_a_large_recording_keeps_its_totals_and_offers_detail(self):
        source = """
            local function worker() while true do coroutine.yield() end end
            local all = {}
            for i = 1, 6000 do all[i] = coroutine.wrap(worker) end
            for _ = 1, 150 do for i = 1, #all do all[i]() end end
        """
        profile = self.record(source)
        middle = profile.report["duration_ns"] // 2
        page = self.open(profile.recording, position="#weight=suspended")
        self.assertEqual(page.texts(".label:has-text('worker') .faint"), ["× 6,000"])
        self.assert_time(page.text("#scope"), profile.coroutine("worker")["state_ns"]["suspended"])
        position = f"#range={middle}-{middle + MS}"
        shown = self.reopen(position)
        command = shown.text("#coarse code").split()
        self.assertEqual(command[:6], f"luaprof view -o detail.html --begin {middle}ns".split())
        shown.click("#close-coarse")
        shown.press("w")
        self.assertEqual(shown.text("#coarse"), "")
        page = self.open(*command[4:])
        self.assertEqual(page.text("#coarse"), "")
        self.assertIn("(1 ms)", page.text("#range"))

    def test_names_stay_text(self):
        source = r"""
            local name = "=</script><img src=x onerror=alert(1)>\"';<!--\27[31m\255"
            local code = "coroutine.yield() os.execute('sleep 0.05') -- </script><b>bold</b>"
            for _, chunk in ipairs { load(code, name), load(code) } do
              local resume = coroutine.wrap(chunk)
              resume() resume()
            end
        """
        page = self.open("--full-command", self.record(source, "<i>&amp;.lua").recording)
        self.assertEqual(page.text("#title").split()[-1], "<i>&amp;.lua")
        self.assertIn("</script><img src=x onerror=alert(1)>", page.text("#findings"))
        page.click(".finding:has-text('[string')")
        self.assertIn("</script><b>bold</b>", page.text(".source"))
        self.assertEqual(page.evaluate("document.querySelectorAll('img, i, pre b').length"), 0)

    def test_a_real_host(self):
        page = self.open(hosts.run(self, "cqueues", bug="leak").recording)
        page.click(".finding:has-text('never woke')")
        self.assertIn("await_audit_ack", page.text(".source .here"))
        self.assertIn("await_audit_ack", page.text(".label[aria-selected=true]"))


class Statemaps(Case):
    def test_any_statemap(self):
        page = self.open(self.write("map.json", as_lines(statemap())))
        self.assertEqual(page.labels(), ["first disk"])
        self.assertEqual(page.texts("#legend > span"), ["idle", "busy"])
        self.assertEqual(set(page.column("disk", 0.5)), {"#ff0000ff"})
        page.hover("disk", 0.5)
        self.assertRegex(page.text("#tooltip"), r"(?s)busy for 1 ms.*sector: 17")

    def test_a_pixel_shows_proportions(self):
        data = [
            {"time": str(4 * step + 3 * state), "entity": "disk", "state": state}
            for step in range(50_000)
            for state in (0, 1)
        ]
        page = self.open(self.write("map.json", as_lines(statemap(data=data))))
        self.assertEqual(page.column("disk", 0.5), ["#ff0000ff"] * 4 + ["#e0e0e0ff"] * 12)
        page.hover("disk", 0.5)
        self.assertRegex(page.text("#tooltip"), r"(?s)idle 7[456]%.*busy 2[456]%")

    def test_files_are_aligned_by_the_wall_clock(self):
        later = self.write("b.json", as_lines(statemap((1700000000, 3 * MS), "beta")))
        page = self.open(later, self.write("a.json", as_lines(statemap())))
        self.assertEqual(page.labels()[::2], ["beta: disks", "alpha: disks"])
        self.assertIn("(6 ms)", page.text("#range"))
        self.assertEqual(set(page.column("first disk", 0.75)), {"#ff0000ff"})
        self.assertEqual(set(page.column("first disk", 0.25)), {"#00000000"})

    def test_files_that_start_decades_apart(self):
        data = [{"time": 100 * step, "entity": "disk", "state": step % 2} for step in range(1001)]
        old = self.write("a.json", as_lines(statemap((0, 0))))
        new = self.write("b.json", as_lines(statemap(host="beta", data=data)))
        start = 1700000000 * 10**9
        page = self.open(old, new, position=f"#sort=busy&range={start}-{start + 100_000}")
        self.assertEqual(page.texts(".label:has-text('beta') .faint"), ["50 µs"])
        page.wheel("beta", 0.5, -4000)
        begin, end = (int(time) for time in page.position()["range"].split("-"))
        self.assertTrue(0 < end - begin < 100_000, end - begin)

    def test_the_offered_command_counts_from_the_files_that_it_names(self):
        data = [{"time": 2 * step, "entity": "disk", "state": step % 2} for step in range(100_000)]
        early = self.write("a.json", as_lines(statemap()))
        dense = self.write("b.json", as_lines(statemap((1700000001, 0), data=data)))
        # Fifty inputs share the page, so the dense one is merged; the window leaves out the rest.
        position = f"#range={10**9 + 5000}-{10**9 + 5100}"
        page = self.open("--begin=1s", *[early] * 49, dense, position=position)
        self.assertEqual(
            page.text("#coarse code"),
            f"luaprof view -o detail.html --begin 5000ns --duration 100ns {dense}",
        )

    def test_files_with_little_in_them(self):
        datum = {"time": "7", "entity": "disk", "state": 1}
        for data, labels in (
            ([], []),
            ([datum], ["disk"]),
            ([datum, datum | {"state": 0}, datum | {"entity": ""}], ["", "disk"]),
        ):
            page = self.open(self.write("map.json", as_lines(statemap()[:1] + data)))
            page.press("w")
            self.assertEqual(page.evaluate(LABELS), labels)
            self.assertEqual(page.problems(), [])

    def test_a_bad_position_shows_all(self):
        position = "#range=9-1&selection=x&rows=,9&flipped=%&scroll=1e999&sort=?&finding=-7.5"
        page = self.open(self.write("map.json", as_lines(statemap())), position=position)
        self.assertIn("(3 ms)", page.text("#range"))
        self.assertEqual(set(page.column("disk", 0.5)), {"#ff0000ff"})

    def test_our_own_statemap(self):
        page = self.open(self.record(APP).recording.replace(".luaprof", ".json"))
        self.assertIn("blocker app.lua:12", page.labels())
        self.assertEqual(set(page.column("idler", 0.5)), {SUSPENDED})

    def test_other_spellings_give_the_same_page(self):
        plain = as_lines(statemap())
        self.view(self.write("map.json", plain))
        expected = (self.folder / "page.html").read_bytes()
        for text in (
            "\ufeff" + plain.replace("\n", "\r\n"),
            "".join(json.dumps(item, indent=2) for item in statemap()),
            re.sub(r'"time": "(\d+)"', r'"time": \1', plain),
            plain.replace('"3000000"', "3e6").replace('"disk"', '"\\u0064isk"'),
            json.dumps(statemap()),
        ):
            (self.folder / "map.json").write_bytes(text.encode())
            self.view(self.folder / "map.json")
            self.assertEqual((self.folder / "page.html").read_bytes(), expected, text)

    def test_a_broken_file_gets_its_line_and_the_cause(self):
        plain = as_lines(statemap())
        self.write("page.html", "earlier")
        for text, message in (
            (plain.replace('"state": 1, "tag": "t"}', '"state": 7}'), "line 3: state 7 is not"),
            (plain.replace('"2000000"', '"12"'), "line 5: time 12 is before"),
            (plain.replace('"2000000"', '"soon"'), 'line 5: "time" must be'),
            (plain.replace('"2000000",', '"2000000"'), "line 5: this is not valid JSON"),
            (plain[:-9], "line 8: the file ends inside"),
            (plain.replace('"value": 1', '"value": 0'), 'line 1: state "busy" needs'),
            (plain + plain, "line 9: here is a second metadata"),
            (plain.split("\n", 1)[1], "line 1: a statemap starts with its metadata"),
            ("hello", "line 1: a JSON object should start here"),
            ("", "the file is empty"),
        ):
            done = self.view(self.write("map.json", text), status=2)
            self.assertRegex(done.stderr, rf"\Aluaprof: cannot read .*map.json: {message}.*\n\Z")
        self.assertEqual((self.folder / "page.html").read_text(), "earlier")

    def test_the_page_is_opened_only_on_a_desktop(self):
        opener = self.write("bin/xdg-open", '#!/bin/sh\necho "$1" >>"$OPENED"\n')
        os.chmod(opener, 0o755)
        opened = self.folder / "opened"
        environment = {"PATH": os.path.dirname(opener), "OPENED": str(opened)}
        for name, more in (("headless", {}), ("desktop", {"DISPLAY": ":99"})):
            self.write(f"{name}.json", as_lines(statemap()))
            execute(LUAPROF, "view", f"{name}.json", cwd=self.folder, env=environment | more)
        harness.wait_until(lambda: opened.exists() and opened.read_text(), "the browser")
        self.assertEqual(opened.read_text(), f"{self.folder.resolve()}/desktop.html\n")
