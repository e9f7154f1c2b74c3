"""Whose time it was: Lua states by name, the tasks of rows, and the holders of locks."""

import attaching
import harness
import hosts
import runtimes

SPIN = """local function spin(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do for _ = 1, 1e4 do end end
end
"""
SCRIPTS = {
    # What skynet's loader leaves in a service's state.
    "loader.lua": 'SERVICE_NAME, package.loaded["skynet.core"] = "gate", {}\n'
    "function work() coroutine.wrap(function() end)() end",
    "physics.lua": SPIN + "function work() spin(0.2) end",
    "cache.lua": SPIN
    + """kept = {} for i = 1, 5e5 do kept[i] = i end
    collectgarbage()
    local function refresh() while true do spin(0.1) coroutine.yield() end end
    work = coroutine.wrap(refresh)""",
}


class States(attaching.Case):
    def command(self, runtime):
        host = runtime.build("runtimes/scripted_states.c", ("-rdynamic",))
        return [host, *(self.write(name, text) for name, text in SCRIPTS.items())]

    def check(self, profile, said):
        _, gate_bytes, physics_ns, _, cache_ns, cache_bytes = map(int, said.split()[-6:])
        vms = {vm["name"]: vm for vm in profile.report["vms"]}
        self.assertCountEqual(
            [vm["name"] for vm in profile.report["vms"]], ["physics.lua", "cache.lua", "gate"]
        )
        self.assert_sampled(profile, vms["physics.lua"]["cpu_ns"], physics_ns, 0.5)
        self.assertLess(vms["physics.lua"]["cpu_ns"], physics_ns + cache_ns / 2)
        self.assert_time(vms["cache.lua"]["cpu_ns"], cache_ns, 0.6 * cache_ns)
        self.assertAlmostEqual(vms["cache.lua"]["heap_bytes"], cache_bytes, delta=50_000)
        self.assertAlmostEqual(vms["gate"]["heap_bytes"], gate_bytes, delta=50_000)
        self.assertEqual(vms["cache.lua"]["tasks"][0]["function"]["name"], "refresh")
        self.assertEqual(vms["physics.lua"]["tasks"][0]["function"]["name"], "work")
        self.assertGreater(profile.counters()[vms["cache.lua"]["counter"]]["last"], 4e6)
        self.assertIn("refresh cache.lua:7 (cache.lua)", profile.statemap.descriptions.values())
        self.assertRegex(profile.process.stderr, r"(LUA STATE.*\n|STATES +)(physics|cache).lua ")
        late = profile.report_with(f"--begin={profile.report['duration_ns'] // 4}ns")
        self.assertCountEqual([vm["name"] for vm in late["vms"]], vms)

    @runtimes.for_each([runtimes.BY_NAME[f"liblua{end}"] for end in ("5.1", "5.5.0", "jit")])
    def test_run(self, runtime):
        profile = self.profile(*self.command(runtime))
        self.check(profile, profile.process.stdout)

    def test_attach(self):
        target = self.target(*self.command(runtimes.BY_NAME["liblua5.4"]))
        process = self.attach(target.pid)
        said = self.tell(target, "")
        self.check(self.detach(process), said)

    def test_states_at_one_address_keep_their_own_names(self):
        script = self.write(
            "pool.lua",
            """local uv = require "luv"
            for _ = 1, 3 do uv.new_thread(function() for _ = 1, 1e5 do end end):join() end""",
        )
        lua = hosts.need_module("luv")
        harness.need(not harness.execute(lua, script).returncode, "a luv whose threads work alone")
        profile = self.profile(lua, script)
        names = [vm["name"] for vm in profile.report["vms"]]
        self.assertCountEqual(names, ["pool.lua", *["thread, line 2"] * 3])


class Rows(harness.Case):
    def test_a_row_is_labelled_by_its_only_task(self):
        script = self.write(
            "rows.lua",
            """local function upload() coroutine.yield() end
            local function search() coroutine.yield() end
            local function spawn(...)
              local jobs = {...}
              local co = coroutine.create(function() for _, job in ipairs(jobs) do job() end end)
              while coroutine.resume(co) do end
            end
            spawn(upload) spawn(search) spawn(upload, search)""",
        )
        rows = self.profile("lua5.4", script).statemap.descriptions
        self.assertEqual(
            [text for row, text in sorted(rows.items()) if "/co" in row],
            ["upload rows.lua:1", "search rows.lua:2", "(anonymous) rows.lua:5"],
        )


class Locks(harness.Case):
    def test_a_wait_for_a_lock_names_its_holder(self):
        harness.need_glibc("musl notes no holder in these locks")
        program = harness.compile_c("programs/lock_holder.c", None)
        for scheduler in self.each_scheduler():
            for microseconds in (2000, 40_000):  # only a long wait is read from the thread's slot
                with self.subTest(scheduler=scheduler, microseconds=microseconds):
                    profile = self.profile(
                        program, microseconds, options=["--scheduler", scheduler]
                    )
                    targets = {wait["call"]: wait["target"] for wait in profile.report["waits"]}
                    tid = profile.process.stdout.strip()
                    # Polling may be late, and a brief wait may be read before the thread's name is.
                    name = "keeper" if scheduler == "perf" and microseconds > 2000 else r"\w+"
                    for call in ("pthread_mutex_lock", "pthread_rwlock_rdlock"):
                        self.assertRegex(targets[call], f"^held by {name} {tid}$")
