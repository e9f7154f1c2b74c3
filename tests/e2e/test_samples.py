"""CPU time by function, from stacks that are read while the program runs."""

import collections
import textwrap

import harness
import runtimes
from harness import MS

Variant = collections.namedtuple("Variant", "name runtime arguments tolerance")
SPLITS = [
    *(
        Variant(name, runtimes.BY_NAME[name], (), 3)
        for name in ("lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.5.0")
    ),
    Variant("luajit", runtimes.BY_NAME["luajit"], (), 5),
    Variant("luajit-interpreted", runtimes.BY_NAME["luajit"], ("interpret",), 5),
    Variant("openresty", runtimes.BY_NAME["openresty"], (), 5),
]
FAMILIES = [runtimes.BY_NAME[name] for name in ("lua5.1", "lua5.3", "lua5.4", "lua5.5.0", "luajit")]

# Computes for that many seconds of CPU.
BURN = """
local function burn(seconds)
  local stop, x = os.clock() + seconds, 0
  while os.clock() < stop do for i = 1, 50000 do x = (x + i) % 7 end end
  return x
end
"""


def times(profile, member):
    totals = collections.Counter()
    for row in profile.report["functions"]:
        totals[row["function"]["name"]] += row[member]
    return totals


def cpu_of(profile):
    return sum(thread["state_ns"]["on-cpu"] for thread in profile.report["threads"])


class Samples(harness.Case):
    def run_lua(self, source, runtime=runtimes.BY_NAME["lua5.4"], **options):
        script = self.write("app.lua", BURN + textwrap.dedent(source))
        profile = self.profile(*runtime.command, script, **options)
        self.assertEqual(sum(times(profile, "self_ns").values()), cpu_of(profile))
        return profile

    def assert_share(self, profile, name, least, member="total_ns"):
        shown, cpu = times(profile, member)[name], cpu_of(profile)
        self.assertLessEqual(shown, cpu, name)
        self.assert_sampled(profile, shown, cpu, least)

    @runtimes.for_each(SPLITS)
    def test_split_between_callers(self, variant):
        callers = ("small", "medium", "large")
        command = [*variant.runtime.command, harness.TESTS / "programs/split.lua", 0.4]
        samples, seen, measured = 0, collections.Counter(), collections.Counter()
        for _ in range(150):
            profile = self.profile(*command, *variant.arguments, options=["--rate=20000"])
            samples += profile.report["samples"]["count"]
            seen += times(profile, "total_ns")
            seconds = map(float, profile.process.stdout.split())
            measured.update(dict(zip(callers, seconds, strict=False)))
            # After a pause of luaprof, one sample may stand for 50 ms.
            if samples >= 10_000 and measured.total() >= 2:
                break
        self.assertGreaterEqual(samples, 10_000)
        for name in callers:
            share = 100 * seen[name] / sum(seen[each] for each in callers)
            truth = 100 * measured[name] / measured.total()
            self.assertAlmostEqual(share, truth, delta=variant.tolerance, msg=name)
        self.assertGreater(sum(seen[name] for name in callers), 0.9 * measured.total() * 1e9)

    @runtimes.for_each(FAMILIES)
    def test_time_in_c_goes_to_the_c_function(self, runtime):
        source = """
            local text = ("a"):rep(1000)
            local function search()
              while os.clock() < 0.2 do assert(not text:find("a*b")) end
            end
            coroutine.wrap(search)()
        """
        profile = self.run_lua(source, runtime)
        self.assert_share(profile, "string.find", 0.8, "self_ns")
        self.assert_share(profile, "search", 0.8)

    def test_a_module_names_its_c_functions(self):
        source = """
            local lpeg = require("lpeg")
            local pattern, text = (lpeg.P("ab") + 1)^0, ("a"):rep(1e6)
            while os.clock() < 0.2 do pattern:match(text) end
        """
        lua = harness.need_program("lua5.4")
        harness.need(harness.execute(lua, "-l", "lpeg").returncode == 0, "the module lpeg")
        self.assert_share(self.run_lua(source), "lpeg.match", 0.8, "self_ns")

    @runtimes.for_each(FAMILIES)
    def test_authors_names(self, runtime):
        source = """
            local M, Account = {}, {}
            function M.field() return burn(0.01) + 1 end
            function Account:method() return burn(0.01) + 1 end
            local assigned = function() return burn(0.01) + 1 end
            local handlers = { entry = function() return burn(0.01) + 1 end }
            function global() return burn(0.01) + 1 end
            local function body() return burn(0.01) + 1 end
            for _ = 1, 6 do -- in turns, so that no pause of luaprof hides one
              for _, f in ipairs { M.field, Account.method, assigned, handlers.entry, global } do
                assert(f())
              end
              coroutine.wrap(body)()
            end
        """
        totals = times(self.run_lua(source, runtime), "total_ns")
        for name in ("M.field", "Account:method", "assigned", "entry", "global", "body"):
            self.assertGreater(totals[name], 0, (name, totals))

    @runtimes.for_each(FAMILIES)
    def test_deep_recursion_counts_once_and_is_bounded(self, runtime):
        source = """
            local function dive(depth)
              if depth == 0 then return burn(0.25) + 0 end
              return dive(depth - 1) + 1
            end
            local function root() return dive(10000) + 1 end
            local waiter = coroutine.wrap(function() coroutine.yield() end)
            waiter()
            coroutine.wrap(root)()
            waiter()
        """
        profile = self.run_lua(source, runtime)
        for name in ("root", "dive", "burn"):
            self.assert_share(profile, name, 0.7)
        (hog,) = profile.report_with("--stall=100ms")["findings"]
        names = [frame["name"] for frame in hog["stack"]]
        self.assertEqual((hog["kind"], names[-1]), ("hog", "root"))
        self.assertIn(len(names), (127, 128))  # its callers may have been read within os.clock
        self.assertIn("burn", names[:2])
        self.assertEqual(names.count("(frames left out)"), 1)

    @runtimes.for_each(FAMILIES)
    def test_tail_calls_errors_and_stripped_chunks(self, runtime):
        source = """
            local function passes_on() return burn(0.1) end
            local function fails() burn(0.1) error("on purpose") end
            local code = "local stop = os.clock() + 0.1 while os.clock() < stop do end"
            local load = loadstring or load
            local stripped = load(string.dump(load(code, "=gone"), true), "=gone")
            assert(passes_on() and not coroutine.resume(coroutine.create(fails)))
            stripped()
        """
        profile = self.run_lua(source, runtime)
        totals = times(profile, "total_ns")
        self.assertLess(totals["passes_on"], 20 * MS)  # Lua has erased its frame
        self.assert_share(profile, "burn", 0.5)
        self.assert_share(profile, "fails", 0.2)
        self.assertEqual(profile.coroutine("fails")["failed"], 1)
        chunks = [row for row in profile.report["functions"] if row["function"]["file"][0] == "="]
        self.assert_sampled(profile, sum(row["total_ns"] for row in chunks), 50 * MS)

    def test_time_outside_lua(self):
        script = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"
        self.assert_share(self.profile("sh", "-c", script), "(outside Lua)", 0.7, "self_ns")

    def test_short_slices_keep_their_share(self):
        # A slice of a few microseconds is often over before its stack has been read.
        source = """
            local function work(n) local x = 0 for i = 1, n do x = x + i % 7 end return x end
            local function brief() while true do work(300) coroutine.yield() end end
            local function steady() while true do work(100000) coroutine.yield() end end
            local a, b = coroutine.wrap(brief), coroutine.wrap(steady)
            while os.clock() < 0.3 do for _ = 1, 100 do a() end b() end
        """
        profile = self.run_lua(source, options=["--rate=4000"])
        totals = times(profile, "total_ns")
        for name in ("brief", "steady"):
            exact = profile.coroutine(name)["state_ns"]["on-cpu"]
            self.assertAlmostEqual(totals[name] / exact, 1, delta=0.05, msg=name)
        self.assertLess(totals["coroutine.yield"], 0.5 * totals["brief"])

    def test_a_nameless_c_function_is_known_by_its_call(self):
        source = """
            local text = ("a"):rep(1000)
            while os.clock() < 0.2 do for _ in text:gmatch("a*b") do end end
        """
        self.assert_share(self.run_lua(source), "(C function called at app.lua:9)", 0.7, "self_ns")

    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.4", "luajit")])
    def test_code_that_is_reloaded(self, runtime):
        source = """
            local code = "local function %s(n) local x = 0 for i = 1, n do x = (x + i) %% 7 end "
              .. "return x end\\nreturn %s(...) + 1"
            while os.clock() < 0.3 do
              for name, work in pairs { idle = 1, busy = 200000 } do
                load(code:format(name, name), "=" .. name)(work)
                collectgarbage()
              end
            end
        """
        totals = times(self.run_lua(source, runtime), "total_ns")
        self.assertGreater(totals["busy"], 5 * totals["idle"])

    def test_without_perf_events_the_interpreter_of_luajit_is_marked_estimated(self):
        source, luajit = "require('jit').off() burn(0.2)", runtimes.BY_NAME["luajit"]
        profile = self.run_lua(source, luajit, options=["--scheduler=proc"])
        self.assertGreater(times(profile, "estimated_ns")["burn"], 100 * MS)
        self.assertIn("~ estimated", profile.process.stderr)

    @runtimes.for_each(FAMILIES)
    def test_heap_counter(self, runtime):
        source = """
            local kept = {}
            burn(0.2)
            for i = 1, 100000 do kept[i] = { i } end
            collectgarbage("stop")
            local bytes = collectgarbage("count") * 1024
            burn(0.1)
            print(bytes, #kept)
            os.exit(0)
        """
        profile = self.run_lua(source, runtime)
        (heap,) = profile.report["counters"]
        self.assertIn("heap", heap["name"])
        self.assertAlmostEqual(heap["last"] / float(profile.process.stdout.split()[0]), 1, 1)
        self.assertLess(heap["min"], heap["max"] / 10)

    def test_rate(self):
        counts = {}
        for rate in (0, 50):
            profile = self.run_lua("burn(0.15)", options=[f"--rate={rate}"])
            counts[rate] = profile.report["samples"]["count"]
            self.assertLessEqual(counts[rate], 2 * rate * profile.report["duration_ns"] / 1e9 + 1)
        self.assertEqual((counts[0], counts[50] > 0), (0, True))
        for text in ("fast", "-1", "1.5", "1000000", ""):
            done = harness.execute(harness.LUAPROF, "run", f"--rate={text}", "true")
            self.assertEqual(done.returncode, 125)
            self.assertIn("--rate", done.stderr)
