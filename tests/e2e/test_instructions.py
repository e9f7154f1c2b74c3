"""--count-instructions: exact counts, and a warning wherever they cannot be."""

import signal

import harness
import hosts
import runtimes

COUNT = ("--count-instructions",)
WORK = ("sum", "fibonacci", "even", "odd", "before", "fail", "tail", "brief", "steady", "work")
CALLS = {"sum": 120, "fibonacci": 1219, "even": 76, "odd": 75, "fail": 20, "tail": 20, "brief": 29}
C_CALLS = {"table.sort": 1, "error": 20, "select": 20, "coroutine.yield": 79}
SPIN = "local function spin(n) for _ = 1, n do end end "
# Its first instruction is reached again by `loop` without a call, and by `again` in the same frame.
MANY_STACKS = """if jit then jit.off() end
local function loop(n) while true do n = n - 1 if n == 0 then return end end end
local function again(n) if n > 1 then return again(n - 1) end end
loop(10) again(10)
local function leaf() math.abs(1) math.floor(1) end
local all = {}
for i = 1, 80 do all[i] = (loadstring or load)("local f, g = ... f(g) --" .. i) end
for i = 1, 80 do for j = 1, 80 do all[i](all[j], leaf) end end
"""
LUAJIT = [runtime for runtime in runtimes.INTERPRETERS if runtime.is_jit]
ONE_OF_EACH = [runtimes.BY_NAME[name] for name in ("lua5.1", "lua5.4", "luajit")]


def function(profile, name):
    (found,) = [item for item in profile.report["functions"] if item["function"]["name"] == name]
    return found


def with_hooked():
    """An environment with a module that sees luaprof's hook, as debug.gethook does not."""
    return harness.compile_module("programs/hooked.c")


class Counts(harness.Case):
    def count(self, *command, **options):
        return self.profile(*command, options=COUNT, **options)

    def assert_exact(self, profile):
        report = profile.report
        self.assertTrue(report["instructions_exact"], report["warnings"])
        by_function = sum(item["instructions"] for item in report["functions"])
        self.assertEqual(by_function, report["instructions"])

    def assert_distrusted(self, profile, why):
        self.assertFalse(profile.report["instructions_exact"])
        self.assertRegex(
            " ".join(profile.report["warnings"]), f"instructions cannot be trusted.*{why}"
        )

    @runtimes.for_each(runtimes.ALL)
    def test_equal_to_luas_own(self, runtime):
        command = [*runtime.command, harness.staged("programs/counted.lua")]
        rows = map(str.split, harness.execute(*command, "self", check=True).stdout.splitlines())
        own = {(kind, int(line)): int(count) for kind, line, count in rows}
        profile = self.count(*command, **harness.as_ordinary_user())
        self.assert_exact(profile)
        for item in (function(profile, name) for name in WORK):
            self.assertEqual(item["instructions"], own["function", item["function"]["defined"]])
        for group in (profile.coroutine(name) for name in ("brief", "steady")):
            self.assertEqual(group["instructions"], own["body", group["body"]["defined"]])
            self.assertEqual(
                function(profile, group["name"])["total_instructions"], group["instructions"]
            )
        both = function(profile, "even")["instructions"] + function(profile, "odd")["instructions"]
        self.assertEqual(function(profile, "even")["total_instructions"], both)
        for name, calls in (CALLS | C_CALLS).items():
            self.assertEqual(function(profile, name)["calls"], calls, name)

    @runtimes.for_each(ONE_OF_EACH)
    def test_calls_are_exact_among_more_stacks_than_a_thread_remembers(self, runtime):
        script = self.write("many.lua", MANY_STACKS)
        profile = self.count(*runtime.command, script)
        self.assert_exact(profile)
        for name in ("leaf", "math.abs"):
            self.assertEqual(function(profile, name)["calls"], 80 * 80, name)
        self.assertEqual(function(profile, "leaf")["instructions"] % (80 * 80), 0)
        self.assertEqual(function(profile, "loop")["calls"], 1)
        self.assertEqual(function(profile, "again")["calls"], 10)

    def test_off_by_default(self):
        profile = self.profile("lua5.4", "-e", "assert(not require('hooked')())", env=with_hooked())
        self.assertNotIn("instructions", profile.report)

    def test_the_summary_and_the_help_name_the_hook(self):
        summary = self.count("lua5.4", "-e", SPIN + "spin(12345)").process.stderr
        self.assertRegex(summary, r"INSTRUCTIONS.*\nspin .* 12,3\d\d ")
        self.assertIn("Lua hook", summary)
        self.assertRegex(harness.execute(harness.LUAPROF, "run", "-h").stdout, r"sets a Lua\s+hook")

    def test_none_is_lost_however_the_program_ends(self):
        ends = {
            "": 0,
            "os.exit(0)": 0,
            "os.exit(0, true)": 0,
            "os.execute('kill -9 $PPID; exec sleep 1')": -signal.SIGKILL,
        }
        counts = set()
        for end, status in ends.items():
            script = self.write(
                "a.lua", f"{SPIN}\ncoroutine.wrap(function() spin(5000) {end} end)()"
            )
            profile = self.count("lua5.4", script, status=status)
            self.assert_exact(profile)
            counts.add(function(profile, "spin")["instructions"])
            if not status:
                self.assertGreater(profile.report["coroutines"][0]["instructions"], 5000)
        self.assertEqual(len(counts), 1)

    def test_more_stacks_than_the_cache_holds(self):
        lines = [f"f[{i}] = function(k) return (f[k] and f[k](0)) end" for i in range(1, 101)]
        loop = "for _ = 1, 2 do for i = 1, 100 do for k = 1, 100 do f[i](k) end end end"
        profile = self.count(
            "lua5.4", self.write("a.lua", "\n".join(["local f = {}", *lines, loop]))
        )
        self.assert_exact(profile)
        found = [item for item in profile.report["functions"] if item["function"]["defined"]]
        self.assertEqual(len(found), 100)
        self.assertEqual(len({item["instructions"] for item in found}), 1)

    @runtimes.for_each(ONE_OF_EACH)
    def test_a_hook_of_the_programs_is_left_alone(self, runtime):
        own = "local n = 0 debug.sethook(function() n = n + 1 end, '', 100) spin(50) "
        ends = ("", "debug.sethook()", "os.exit(0)")
        for end in ends:
            check = "coroutine.wrap(spin)(1) for _ = 1, 30 do spin(9) end assert(n > 0) "
            script = self.write("a.lua", "if jit then jit.off() end " + SPIN + own + check + end)
            self.assert_distrusted(self.count(*runtime.command, script), "hook of its own")

    @runtimes.for_each(ONE_OF_EACH)
    def test_a_removed_hook_is_noticed_after_a_later_resume(self, runtime):
        code = "if jit then jit.off() end debug.sethook() spin(1e4) coroutine.wrap(spin)(1)"
        self.assert_distrusted(self.count(*runtime.command, "-e", SPIN + code), "hook of its own")

    @runtimes.for_each(runtimes.ALL)
    def test_the_program_sees_only_its_own_hook(self, runtime):
        code = """local gethook, co = debug.gethook, coroutine.create(function() end)
            local function show(hook, mask, count) print(type(hook), mask, count) end
            show(gethook())
            show(gethook(co))
            show(select(2, pcall(gethook)))
            show(coroutine.wrap(function() return gethook() end)())
            show((function() return "external hook", "r", 1 end)())
            debug.sethook(co, gethook())
            debug.sethook(gethook())
            debug.sethook(function() end, "r", 1)
            show(gethook())"""
        command = (*runtime.command, self.write("a.lua", code))
        alone = harness.execute(*command, check=True).stdout
        self.assertEqual(self.count(*command).process.stdout, alone)

    def test_prosody_passes_its_hook_on_to_each_coroutine(self):
        self.assert_exact(hosts.run(self, "prosody", options=COUNT, requests=32))

    @runtimes.for_each(LUAJIT)
    def test_compiled_code(self, runtime):
        hot_function = "local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(14)"
        for code in (SPIN + "spin(1e6)", hot_function):
            self.assert_distrusted(self.count(*runtime.command, "-e", code), "compiler is on")
            self.assert_exact(self.count(*runtime.command, "-joff", "-e", code))

    def test_the_hook_goes_when_the_recording_ends(self):
        code = "while require('hooked')() do end print('gone')"
        options = (*COUNT, "--duration=200ms")
        done = self.profile("lua5.4", "-e", code, options=options, env=with_hooked())
        self.assertEqual(done.process.stdout, "gone\n")

    def test_attach(self):
        code = """local hooked, gethook = require("hooked"), debug.gethook
            local function look() assert(not gethook()) return hooked() end
            print() io.flush()
            repeat until coroutine.wrap(look)()
            print() io.flush()
            repeat until not coroutine.wrap(look)()"""
        script = self.write("a.lua", code)
        target = self.spawn("lua5.4", script, env=with_hooked(), **harness.as_target())
        target.stdout.readline()
        words = ("attach", *COUNT, "-o", self.folder / "a", target.pid)
        attach = self.spawn(harness.LUAPROF, *words, **harness.as_ordinary_user())
        attach.base = self.folder / "a"
        target.stdout.readline()
        attach.send_signal(signal.SIGINT)
        profile = self.finish(attach)
        self.assertEqual(target.wait(), 0)
        self.assertGreater(function(profile, "look")["instructions"], 0)
        self.assert_distrusted(profile, "running at the attach")


class Budgets(harness.Case):
    def test_a_pass_by_instructions_alone_says_what_it_leaves_out(self):
        for limits, is_said in (("", True), (', "max_cpu": "1m"', False)):
            budget = self.write("budget.json", f'{{"max_instructions": 1000{limits}}}')
            words = ("check", "--budget", budget, "--", "lua5.4", "-e", "x = 1")
            done = harness.execute(harness.LUAPROF, *words, check=True)
            self.assertEqual("Time in C functions" in done.stdout, is_said, done.stdout)
