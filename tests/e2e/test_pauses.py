"""The collector's pauses, against what each program measures of itself."""

import harness
import runtimes
from harness import MS
from runtimes import FAMILIES


def collector_ns(profile):
    rows = profile.report["functions"]
    return sum(row["total_ns"] for row in rows if row["function"]["name"] == "(garbage collector)")


class Pauses(harness.Case):
    # Counts cycles by an object that is finalized in each.
    PRELUDE = """
        local function finalized(finalizer)
            if not newproxy then return setmetatable({}, { __gc = finalizer }) end
            getmetatable(newproxy(true)).__gc = finalizer
        end
        local function burn(seconds)
            local stop = os.clock() + seconds
            repeat local sum = 0 for i = 1, 1000 do sum = sum + i end until os.clock() > stop
        end
    """

    def run_script(self, runtime, script, *options):
        path = self.write("script.lua", self.PRELUDE + script)
        profile = self.profile(*runtime.command, path, options=options)
        return profile, [float(word) for word in profile.process.stdout.split()]

    @runtimes.for_each(FAMILIES)
    def test_a_full_collection_with_its_finalizer(self, runtime):
        """Without perf events, a kernel tick's worth of preemption may be misplaced."""
        script = """
            local world = {}
            collectgarbage("stop")
            for i = 1, 100000 do world[i] = { i } end
            finalized(function() burn(0.2) for _ = 1, 1000 do world[1] = {} end end)
            local began = os.clock()
            collectgarbage()
            print((os.clock() - began) * 1e9)
        """
        for scheduler in self.each_scheduler():
            profile, (pause,) = self.run_script(runtime, script, "--scheduler", scheduler)
            self.assert_time(profile.report["gc"]["max_pause_ns"], pause, 0.05 * pause)
            self.assert_sampled(profile, collector_ns(profile), pause, 0.7)

    @runtimes.for_each(FAMILIES)
    def test_samples_give_brief_steps_to_the_collector(self, runtime):
        runtimes.need_recent_luajit(runtime)
        script = """
            local kept = {}
            if jit then collectgarbage("setstepmul", 2000) end
            for i = 1, 3000000 do kept[1] = { i, i } end
        """
        for scheduler in self.each_scheduler():
            profile, _ = self.run_script(runtime, script, "--scheduler", scheduler, "--rate=4000")
            sampled = sum(row["self_ns"] for row in profile.report["functions"])
            timed = profile.report["gc"]["cpu_ns"]
            self.assertGreater(timed, 0.15 * sampled)
            self.assert_time(collector_ns(profile), timed, 0.12 * sampled)

    @runtimes.for_each(FAMILIES)
    def test_a_step_that_an_allocation_sets_off(self, runtime):
        script = """
            local kept, worst, is_over = {}, 0, false
            finalized(function() burn(0.2) is_over = true end)
            repeat
                local began = os.clock()
                kept[1] = { 1, 2, 3 }
                worst = math.max(worst, os.clock() - began)
            until is_over
            print(worst * 1e9)
        """
        profile, (pause,) = self.run_script(runtime, "if jit then jit.off() end" + script)
        self.assert_time(profile.report["gc"]["max_pause_ns"], pause, 0.05 * pause)

    @runtimes.for_each(FAMILIES)
    def test_cycles_are_counted(self, runtime):
        script = """
            local world, cycles = {}, 0
            for i = 1, 20000 do world[i] = { i } end
            local function count() cycles = cycles + 1 finalized(count) end
            finalized(count)
            while cycles < 40 do
                for _ = 1, 100 do world[1] = { 1, 2, 3, 4, 5, 6, 7, 8 } end
            end
        """
        setup, _ = self.run_script(runtime, script.replace("< 40", "< 1"))
        profile, _ = self.run_script(runtime, script)
        more = profile.report["gc"]["cycles"] - setup.report["gc"]["cycles"]
        self.assertAlmostEqual(more, 39, delta=1)

    @runtimes.for_each(FAMILIES[:3])
    def test_an_error_in_a_finalizer_makes_no_pause_of_what_follows(self, runtime):
        script = """
            finalized(function() error("from a finalizer") end)
            assert(not pcall(collectgarbage))
            burn(0.1)
            collectgarbage()
        """
        profile, _ = self.run_script(runtime, script, "--scheduler", "proc")
        self.assertLess(profile.report["gc"]["cpu_ns"], 20 * MS)
        self.assertLess(collector_ns(profile), 20 * MS)
