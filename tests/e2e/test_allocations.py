"""Sampled allocations, against what each program measures of itself."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import attaching
import harness
import runtimes
from harness import lua_frames
from runtimes import FAMILIES

MB = 1 << 20
ALLOCATING = harness.staged("programs/allocating.lua")
FINE = ("--memory-rate", "4KB")  # so that a few megabytes give enough samples
HOSTS = [runtimes.BY_NAME[name] for name in ("liblua5.1", "liblua5.4", "liblua5.5.0", "libluajit")]


def by_line(profile, key="bytes"):
    """Under each stack's innermost Lua frame, or under its remark."""
    totals = Counter()
    for row in profile.report["allocations"]:
        frame = (lua_frames(row["stack"]) or row["stack"])[0]
        totals[frame["line"] or frame["name"]] += row[key]
    return totals


class Shares(attaching.Case):
    def check_shares(self, profile, output):
        truth = {int(line): int(size) for line, size in (w.split(":") for w in output.split())}
        shown, whole = by_line(profile), sum(truth.values())
        for line, size in truth.items():
            self.assertAlmostEqual(shown[line], size, delta=0.02 * whole, msg=(line, shown, truth))
        self.assertAlmostEqual(shown.total(), whole, delta=0.02 * whole + 2 * MB)
        self.assertEqual(runtimes.blind_spots(profile), [])

    @runtimes.for_each(runtimes.ALL)
    def test_each_line_gets_its_bytes(self, runtime):
        runtimes.need_recent_luajit(runtime)
        profile = self.profile(*runtime.command, ALLOCATING, 64, options=FINE)
        self.check_shares(profile, profile.process.stdout)

    def test_the_default_rate_is_enough_for_a_gigabyte(self):
        runtimes.need_recent_luajit()
        profile = self.profile("luajit", ALLOCATING, 1024, options=("--scheduler", "proc"))
        self.check_shares(profile, profile.process.stdout)

    def test_the_interpreter_of_luajit(self):
        runtimes.need_recent_luajit()
        profile = self.profile("luajit", "-joff", ALLOCATING, 64, options=FINE)
        self.check_shares(profile, profile.process.stdout)

    @runtimes.for_each(FAMILIES)
    def test_after_an_attach(self, runtime):
        runtimes.need_recent_luajit(runtime)
        target = self.target(*runtime.command, ALLOCATING, 512, "wait")
        before = attaching.constants(target.pid)
        attach = self.attach("--memory-rate", "16KB", target.pid)
        target.stdin.write("\n")
        target.stdin.flush()
        output = target.stdout.readline()
        profile = self.detach(attach)
        self.check_shares(profile, output)
        self.assertGreater(profile.report["gc"]["cycles"], 10)
        after = attaching.constants(target.pid)
        self.assertEqual({key: after[key] for key in before}, before)

    def test_a_rate_of_0_takes_no_samples_and_still_times_the_collector(self):
        profile = self.profile("lua5.4", ALLOCATING, 16, options=("--memory-rate", "0"))
        self.assertFalse(profile.report["allocations"])
        self.assertGreater(profile.report["gc"]["cpu_ns"], 0)

    @runtimes.for_each(FAMILIES)
    def test_tables_and_stacks_that_grow(self, runtime):
        runtimes.need_recent_luajit(runtime)
        script = """
            local function deep(n) if n > 0 then deep(n - 1) end end
            local function measured(work)
                local before = collectgarbage("count")
                work()
                io.write((collectgarbage("count") - before) * 1024, " ")
            end
            collectgarbage("stop")
            local list = {}
            measured(function() for i = 1, 2 ^ 19 do list[i] = i end end)
            measured(function() for _ = 1, 500 do coroutine.wrap(deep)(90) end end)
        """
        profile = self.profile(*runtime.command, self.write("grow.lua", script), options=FINE)
        array, stacks = map(float, profile.process.stdout.split())
        live = by_line(profile, "live_bytes")
        self.assertAlmostEqual(live[10], array, delta=0.02 * array)
        self.assertAlmostEqual(live[2] + live[11], stacks, delta=0.1 * stacks, msg=live)

    @runtimes.for_each([each for each in runtimes.ALL if not each.is_jit])
    def test_growth_is_told_from_the_constructor_next_to_it(self, runtime):
        """Each line's bytes are the growth of the whole when the lines are added one by one."""
        lines = ["local t = {}", "t.x = i", "local u = {1, 2, 3, 4}", "u.x = i"]
        lines += ["local f = function() return i end", "local v = {a = i}"]
        loops = [["for i = 1, 5e4 do", *lines[:n], "end"] for n in range(1, len(lines) + 1)]
        told = ['print(collectgarbage("count") * 1024)']
        script = ['collectgarbage("stop")', *told]
        for loop in loops:
            script += loop + told
        script = self.write("next.lua", "\n".join(script))
        profile = self.profile(*runtime.command, script, options=FINE)
        sizes = [float(size) for size in profile.process.stdout.split()]
        totals = [0] + [after - before for before, after in pairwise(sizes)]
        first = Path(script).read_text().count("\n") - len(lines)
        shown = by_line(profile)
        for line, (before, after) in enumerate(pairwise(totals), first):
            self.assertAlmostEqual(shown[line] / (after - before), 1, delta=0.25, msg=(line, shown))

    def test_ffi_objects_in_compiled_code(self):
        runtimes.need_recent_luajit()
        script = """
            local ffi, kept = require("ffi"), {}
            local buffer = ffi.typeof("char[?]")
            local function small() return ffi.new("double[30]") end
            for i = 1, 100000 do
                kept[1] = small()
                kept[2] = buffer(700 + i % 2)
            end
        """
        shown = by_line(self.profile("luajit", self.write("ffi.lua", script), options=FINE))
        self.assertAlmostEqual(shown[4], 256 * 100000, delta=2 * MB, msg=shown)
        self.assertAlmostEqual(shown[7], 724 * 100000, delta=2 * MB, msg=shown)


class Live(harness.Case):
    @runtimes.for_each(FAMILIES)
    def test_garbage_that_is_not_yet_collected_is_not_live(self, runtime):
        runtimes.need_recent_luajit(runtime)
        script = """
            local kept, junk = {}, {}
            for i = 1, 20000 do kept[i] = false end
            collectgarbage()
            local before = collectgarbage("count")
            for i = 1, 20000 do
                kept[i] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20 }
                for _ = 1, 5 do junk[1] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 } end
                if i == 1000 then
                    collectgarbage()
                    print((collectgarbage("count") - before) * 1024 * 20)
                end
            end
        """
        profile = self.profile(*runtime.command, self.write("live.lua", script), options=FINE)
        live, kept = by_line(profile, "live_bytes"), float(profile.process.stdout)
        self.assertAlmostEqual(live[7], kept, delta=0.15 * kept)
        self.assertLess(live[8], 0.02 * kept)


class OwnAllocator(harness.Case):
    SCRIPT = """
        local kept = {}
        collectgarbage("stop")
        local before = collectgarbage("count")
        for _ = 1, 10 do kept[1] = { 1, 2, 3, 4, 5, 6, 7, 8 } end
        allocated = (collectgarbage("count") - before) * 1024 / 10 * 50000
        collectgarbage("restart")
        for _ = 1, 50000 do kept[1] = { 1, 2, 3, 4, 5, 6, 7, 8 } end
    """

    def run_host(self, runtime, mode, script):
        host = runtime.build("runtimes/own_allocator.c", ("-pthread",))
        profile = self.profile(host, mode, self.write("script.lua", script), options=FINE)
        seen = json.loads(profile.process.stdout)
        self.assertAlmostEqual(by_line(profile).total(), seen["grown"], delta=0.1 * seen["grown"])
        self.assertEqual(runtimes.blind_spots(profile), [])
        return seen

    @runtimes.for_each(HOSTS)
    def test_its_limit_and_its_accounts_hold(self, runtime):
        runtimes.need_own_allocators(runtime)
        refused = 'assert(not pcall(function() local s = "xy" while true do s = s .. s end end))'
        seen = self.run_host(runtime, "limit", self.SCRIPT + refused)
        self.assertEqual((seen["left"], seen["is_own"]), (0, 1))
        self.assertGreater(seen["refusals"], 0)

    @runtimes.for_each(HOSTS)
    def test_one_in_front_of_another_counts_once(self, runtime):
        self.assertEqual(self.run_host(runtime, "wrap", self.SCRIPT)["is_own"], 1)

    @runtimes.for_each(HOSTS)
    def test_threads_that_make_their_states_at_once(self, runtime):
        self.run_host(runtime, "threads", self.SCRIPT)


class Stress(attaching.Case):
    """The host checks its own accounts and its scripts' results, in every thread and child."""

    def host(self, runtime):
        return runtime.build("runtimes/busy_allocators.c", ("-pthread",))

    @runtimes.for_each(HOSTS)
    def test_attaching_while_threads_allocate_and_fork(self, runtime):
        runtimes.need_own_allocators(runtime)
        target = self.target(self.host(runtime))
        for rate in ("1KB", "0", "64", "128KB"):
            self.cycle(target.pid, "--duration=20ms", "--memory-rate", rate)
            self.tell(target, "go on")
        self.end(target)

    @runtimes.for_each(HOSTS[1::2])
    def test_forking_with_nearly_every_block_sampled(self, runtime):
        runtimes.need_own_allocators(runtime)
        profile = self.profile(self.host(runtime), options=("--memory-rate", "64"), input="\n\n")
        self.assertEqual(profile.process.stdout, "ok\n" * 3)
        self.assertGreater(profile.report["memory"]["samples"], 1000)
