"""luaprof compare. Verdicts by time rest on changes that no load can hide or fake."""

import json
import os
import pty
import shlex
import xml.etree.ElementTree as ET

from harness import LUAPROF, Case, as_ordinary_user, execute, need_program, refusing

PROGRAM = """\
local function steady() local n = 0 for i = 1, 9000 do n = n + i end end
local function render()
    local n = 0
    for i = 1, %d do n = n + i end
end
local handlers = {
    function() for _ = 1, 50 do steady = steady end end,
    function() for _ = 1, 70 do render = render end end,
}
local function worker() steady() render() handlers[1]() handlers[2]() end
coroutine.wrap(worker)()
"""

# Each runs the same instructions whatever the size is.
UNCOUNTED = {
    "table.insert": "local t = {} for i = 1, 3000 do table.insert(t, i - (i - 1) * size, i) end",
    "string.gsub": "local text = ('x'):rep(1 + 3e5 * size) text:gsub('.', '%0%0')",
    "collectgarbage": "local t = {} for i = 1, 3000 do t[i] = {} end local how = {[0] = 'count', "
    "'collect'} for _ = 1, 600 do collectgarbage(how[size]) end",
    "socket.sleep": "require('socket').sleep(0.06 * size)",
}
PARENT = """
    local parent = io.open("/proc/self/stat"):read():match("%) . (%d+)")
    io.open("seen", "a"):write(io.open("/proc/" .. parent .. "/comm"):read("a")):close()"""
SHIFTING = """\
local function spin(n) for _ = 1, n do n = n + 1 end end
local function parse(n) for _ = 1, %d do n = n + 1 end end
local function render(n) for _ = 1, %d do n = n + 1 end %s end
parse(0) render(0)
"""


def names(result, listed="functions"):
    return [
        item["body" if listed == "coroutines" else "function"]["name"] for item in result[listed]
    ]


class Compare(Case):
    def setUp(self):
        super().setUp()
        need_program("lua5.4")
        self.write("old/app.lua", PROGRAM % 1000)
        self.write("new/main.lua", "\n\n" + PROGRAM % 1300)
        self.base, self.new = f"lua5.4 {self.folder}/old/app.lua", "cd new && lua5.4 'main.lua'"

    def compare(self, *arguments, status, prefix=(), **options):
        done = execute(*prefix, LUAPROF, "compare", *arguments, cwd=self.folder, **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def result(self, *arguments, **options):
        return json.loads(self.compare("--json", *arguments, **options).stdout)

    def counted(self, *arguments, **options):
        return self.result("--count-instructions", *arguments, **options)

    def record(self, name, command, *options):
        execute(LUAPROF, "run", "-qo", name, *options, "sh", "-c", command, cwd=self.folder)
        return name + ".luaprof"

    def test_a_small_regression_is_named_across_renames_without_root_or_perf(self):
        confined = {"prefix": refusing("perf_event_open"), **as_ordinary_user()}
        result = self.counted("--threshold=1", self.base, self.new, status=1, **confined)
        self.assertEqual((result["verdict"], names(result)), ("slower", ["render"]))
        (render,) = result["functions"]
        self.assertEqual(render["function"]["defined"], 4)
        self.assertAlmostEqual(render["change_percent"], 30, delta=0.5)
        self.assertEqual(render["added"], result["totals"]["instructions"]["added"])
        self.assertEqual(names(result, "coroutines"), ["worker"])
        self.assertEqual(sorted(os.listdir(self.folder)), ["new", "old"])

    def test_the_threshold_and_the_direction(self):
        self.assertEqual(self.counted(self.base, self.new, status=0)["verdict"], "same")
        faster = self.counted("--threshold", "1.5%", self.new, self.base, status=0)
        self.assertEqual(faster["verdict"], "faster")
        same = self.counted("--threshold=0", self.base, self.base, status=0)
        self.assertEqual((same["verdict"], same["functions"]), ("same", []))

    def test_added_and_removed_functions_and_the_caller_of_a_helper(self):
        common = """
            local function helper(n) for _ = 1, n do n = n end end
            local function calm() helper(500) end
            local function eager() helper(%d) end
            local function %s() for i = 1, 100 do calm = calm end end
            calm() eager() %s()"""
        self.write("a.lua", common % (500, "gone", "gone"))
        self.write("b.lua", "\n" + common % (2000, "fresh", "fresh"))
        result = self.counted("lua5.4 a.lua", "lua5.4 b.lua", status=1)
        self.assertEqual(names(result), ["helper", "fresh", "gone"])
        self.assertEqual(
            [f["status"] for f in result["functions"]], ["changed", "added", "removed"]
        )
        self.assertEqual(result["functions"][0]["mostly_called_by"]["name"], "eager")

    def test_runs_are_warmed_up_and_balanced(self):
        base, new = (f"echo {side} >> order; {self.base}" for side in "BN")
        self.assertEqual(self.counted("--runs=6", base, new, status=0)["runs"], 6)
        order = (self.folder / "order").read_text().replace("\n", "")
        self.assertRegex(order, "^BN(BNNB|NBBN){6,}(BN|NB)?$")

    def test_both_commands_get_a_shell_if_one_needs_it(self):
        self.write("parent.lua", PARENT)
        self.compare("--runs=1", "lua5.4 parent.lua", "cd . && lua5.4 parent.lua", status=3)
        self.assertEqual(len(set((self.folder / "seen").read_text().split())), 1)

    def test_a_count_that_varies_is_no_alarm(self):
        self.write("vary.lua", "for _ = 1, io.open('tally'):seek('end') % 3 * 500 + 5000 do end")
        command = "echo >> tally; lua5.4 vary.lua"
        result = self.counted("--threshold=1", command, command, status=0)
        self.assertEqual(result["verdict"], "same")
        self.assertIn("vary too much", result["notes"][0])

    def test_longer_sleep_is_a_regression_of_its_caller(self):
        code = "local function nap() os.execute('sleep %s') end nap()"
        self.write("a.lua", code % 0)
        self.write("b.lua", code % 0.6)
        result = self.result("--runs=5", "lua5.4 a.lua", "lua5.4 b.lua", status=1)
        self.assertEqual((result["totals"]["time"]["verdict"], names(result)[0]), ("slower", "nap"))
        self.assertGreater(min(result["totals"]["time"]["new_runs"]), 0.4e9)

    def test_work_in_c_goes_to_the_lua_that_called_it(self):
        code = """
            local text = ("x"):rep(20000)
            local function scrub(stop) while os.clock() < stop do text:gsub(".", "y") end end
            scrub(%s)"""
        self.write("a.lua", code % 0.01)
        self.write("b.lua", code % 0.25)
        first = self.result("--runs=5", "lua5.4 a.lua", "lua5.4 b.lua", status=1)["functions"][0]
        self.assertEqual(first["function"]["name"], "scrub")
        self.assertEqual(first["mostly_in"]["name"], "string.gsub")

    def uncounted(self, work):
        self.write("c.lua", f"local size = tonumber(arg[1])\nlocal function job() {work} end job()")
        return "lua5.4 c.lua 0", "lua5.4 c.lua 1"

    def test_a_count_does_not_pass_time_that_it_leaves_out(self):
        for callee, work in UNCOUNTED.items():
            with self.subTest(callee):
                result = self.counted("--threshold=1", *self.uncounted(work), status=1)
                self.assertEqual(result["totals"]["instructions"]["added"], 0)
                self.assertEqual((result["verdict"], result["by"]), ("slower", "time"))
                self.assertIn(callee.split(".")[-1], result["functions"][0]["mostly_in"]["name"])
                self.assertRegex(result["reason"], r"^Slower: .*; job c.lua:2 added most, in ")

    def test_fewer_instructions_do_not_excuse_more_time(self):
        work = f"for _ = 1, 3e4 * (1 - size) do end {UNCOUNTED['socket.sleep']}"
        result = self.counted(*self.uncounted(work), status=1)
        self.assertEqual(result["totals"]["instructions"]["verdict"], "faster")

    def test_counted_recordings_whose_times_disagree_get_no_verdict(self):
        base, new = self.uncounted("require('socket').sleep(size)")
        old = self.record("old", base, "--count-instructions")
        slow = self.record("slow", new, "--count-instructions")
        self.assertRegex(self.result(old, slow, status=3)["reason"], "twice.*job c.lua:2 added")
        self.assertIn("can hide", self.result(slow, slow, status=0)["notes"][0])

    def shifted(self, *versions):
        return [f"lua5.4 {self.write(f'{i}/a.lua', SHIFTING % v)}" for i, v in enumerate(versions)]

    def test_one_slower_function_fails_in_every_output(self):
        pair = self.shifted((4000, 1000, ""), (3500, 1500, ""))
        self.assertEqual(self.counted(*pair, status=0)["function_threshold_percent"], None)
        self.assertIn(
            "no function", self.counted("--function-threshold=51", *pair, status=0)["reason"]
        )
        files = ("--junit=j.xml", "--markdown=m.md", "--function-threshold=49%")
        result = self.counted(*files, *pair, status=1)
        self.assertEqual(result["totals"]["instructions"]["added"], 0)
        self.assertEqual(names(result, listed="slower_functions"), ["render"])
        told = r"render a.lua:3 went from [\d,]+ to"
        self.assertRegex(result["reason"], f"^Slower: 1 function by more than 49% .*{told}")
        self.assertIn("OVER THE THRESHOLD", (self.folder / "m.md").read_text())
        (failure,) = ET.parse(self.folder / "j.xml").findall(".//failure")
        self.assertRegex(failure.text, told)

    def test_a_function_of_one_side_is_part_of_its_caller(self):
        base, moved, grown = self.shifted(
            (4000, 1000, ""), (4000, 0, "spin(1000)"), (3000, 1000, "spin(1000)")
        )
        self.counted("--function-threshold=20", base, moved, status=0)
        self.counted("--function-threshold=20", moved, base, status=0)
        (slower,) = self.counted("--function-threshold=20", base, grown, status=1)[
            "slower_functions"
        ]
        self.assertEqual(
            [slower[key]["name"] for key in ("function", "mostly_in")], ["render", "spin"]
        )

    def test_one_slower_function_by_time(self):
        code = """
            local function fetch(time) require('socket').sleep(time) end
            local function store(time) require('socket').sleep(time) end
            fetch(arg[1] / 1000) store(arg[2] / 1000)"""
        self.write("a.lua", code)
        options = ("--threshold=1000", "--function-threshold=50", "--runs=7")
        result = self.result(*options, "lua5.4 a.lua 80 5", "lua5.4 a.lua 5 80", status=1)
        self.assertEqual(result["totals"]["time"]["verdict"], "same")
        self.assertEqual(names(result, listed="slower_functions")[0], "store")

    def test_a_function_that_seems_slower_in_too_few_runs_is_not_passed(self):
        naps = "".join(f"local function {f}(t) require('socket').sleep(t) end\n" for f in "abc")
        self.write("a.lua", naps + "a(0.02) b(arg[1] / 1000) c(arg[2] / 1000)")
        options = ("--threshold=1000", "--function-threshold=50", "--runs=5")
        result = self.result(*options, "lua5.4 a.lua 60 5", "lua5.4 a.lua 5 60", status=3)
        self.assertIn("more --runs", result["reason"])
        self.assertRegex(result["notes"][-1], "^c a.lua:3 seems to be over")

    def test_too_few_runs_get_no_verdict(self):
        done = self.compare("--runs=4", self.base, self.new, status=3)
        self.assertRegex(done.stdout, r"(?s)CPU time .*No verdict.*at least --runs 5")

    def test_recordings_get_a_verdict_only_by_instructions(self):
        old = self.record("old", self.base, "--count-instructions")
        new = self.record("new", self.new, "--count-instructions")
        self.assertEqual(names(self.result("--threshold=1", "old", new, status=1)), ["render"])
        timed = self.record("timed", self.base)
        result = self.result(timed, timed, status=3)
        self.assertEqual((result["verdict"], result["totals"]["cpu"]["added"]), ("none", 0))
        self.assertIn("were not counted", self.compare(old, timed, status=3).stdout)
        (self.folder / "cut.luaprof").write_bytes((self.folder / new).read_bytes()[:-1])
        self.assertIn("cut off", self.compare(old, "cut.luaprof", status=3).stdout)
        long = "lua5.4 -e \"os.execute('sleep 1.5')\""
        part = self.record("part", long, "--count-instructions", "--duration=1s")
        self.assertEqual(self.result(old, part, status=3)["verdict"], "none")

    def test_a_workload_that_cannot_be_judged_never_passes(self):
        for command, reason in (
            ("lua5.4 -e 'error(\"broken\")'", "NEW.*status 1(?s:.*)NEW said: .*broken"),
            ("missing-program --flag", "status 127"),
            ("true", "No Lua was found"),
            ("lua5.4 -e 'debug.sethook(print, \"l\") x = 1'", "count of instructions is wrong"),
        ):
            with self.subTest(command):
                done = self.compare("--count-instructions", self.base, command, status=3)
                self.assertRegex(done.stdout + done.stderr, reason)
        self.assertEqual(self.result("false", self.base, status=3)["verdict"], "none")

    def test_bad_usage_is_named_before_anything_runs(self):
        old, touch = self.record("old", self.base), "touch ran"
        self.write("junk.luaprof", "junk" * 20)
        for arguments, message in (
            ([touch], "two recordings, or two commands"),
            (["lua5.4", "a.lua", "lua5.4", "b.lua"], "quoted as one word"),
            ([old, touch], "old.luaprof is a recording, but 'touch ran' is not"),
            ([old, "nwe.luaprof"], "there is no recording nwe.luaprof"),
            (["old", "nwe"], "nwe is neither"),
            ([old, "junk.luaprof"], "not a luaprof recording"),
            (["old/app.lua", "new/main.lua"], "is a script"),
            ([touch, " "], "empty"),
            (["--runs=3", old, old], "--runs is for two commands"),
            (["--runs=0", touch, touch], "--runs"),
            (["--threshold=-1", touch, touch], "not a percentage"),
            (["--function-threshold=x", touch, touch], "--function-threshold: 'x' is not a perc"),
            (["--flamegraph=no/such.svg", touch, touch], "cannot write no/such.svg"),
            (["--flamegraph", old, old, old], "cannot write old.luaprof"),
            (["--flamegraph=x", "--junit=x", touch, touch], "cannot write x"),
            (["--json", "--markdown=-", touch, touch], "--json takes standard output"),
        ):
            with self.subTest(arguments):
                self.assertIn(message, self.compare(*arguments, status=2).stderr)
        self.assertFalse((self.folder / "ran").exists())

    def test_every_output_has_the_regression_and_keeps_names_as_text(self):
        name = "<b>&\"\x1b[31m'.lua"
        self.write(name, PROGRAM % 5000)
        files = ["--flamegraph=f.svg", "--junit=j.xml", "--markdown=m.md", "--count-instructions"]
        done = self.compare(*files, self.base, shlex.join(["lua5.4", name]), status=1)
        self.assertRegex(done.stdout, r"\nSlower: instructions \+\d+\.\d%; render <b>.* added most")
        self.assertNotIn("\x1b", done.stdout + done.stderr)
        self.assertIn("render", (self.folder / "m.md").read_text())
        self.assertEqual(len(ET.parse(self.folder / "j.xml").findall(".//failure")), 1)
        groups = ET.parse(self.folder / "f.svg").findall("{*}g")
        boxes = {group[0].text.split()[0]: group for group in groups}
        self.assertIn('render <b>&"', boxes["render"][0].text)
        fills = [bytes.fromhex(boxes[box][1].get("fill")[1:]) for box in ("render", "steady")]
        self.assertEqual([red > 2 * blue for red, _, blue in fills], [True, False])
        widths = [float(boxes[box][1].get("width")) for box in ("render", "steady")]
        self.assertAlmostEqual(widths[0] / widths[1], 5 / 9, delta=0.01)

    def test_progress_shows_on_a_terminal_only(self):
        arguments = ["--count-instructions", "--runs=2", self.base, self.base]
        self.assertEqual(self.compare(*arguments, status=0).stderr, "")
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        command = [LUAPROF, "compare", *arguments]
        process = self.spawn(*command, stderr=terminal, env={**os.environ, "TERM": "xterm"})
        self.addCleanup(os.close, terminal)
        self.assertEqual(process.wait(), 0)
        shown = b""
        while b"Run 2 of 2" not in shown or not shown.endswith(b"\x1b[K"):
            shown += os.read(master, 4096)
        self.assertIn(b"Warming up: BASE", shown)
