"""Stalls and leaks are named with the guilty line, and innocent code is left alone."""

import collections
import shutil
import textwrap

import harness
import hosts
import runtimes
from harness import MS, names_in
from test_samples import BURN, FAMILIES

SCHEDULED = """
local socket, scheduler = require("socket"), require("scheduler")
local function ticker() for _ = 1, 10 do scheduler.sleep(0.03) end end
"""


def summary(profile):
    """The kind and the innermost function of the user's, for each finding."""
    return [
        (
            finding["kind"],
            next(frame["name"] for frame in finding["stack"] if "app.lua" in frame["file"]),
        )
        for finding in profile.report["findings"]
    ]


class Scripts(harness.Case):
    def run_lua(self, source, runtime=runtimes.BY_NAME["lua5.4"], stall="20ms", **options):
        script = self.write("app.lua", BURN + textwrap.dedent(source))
        profile = self.profile(*runtime.command, script, **options)
        profile.report = profile.report_with("--stall", stall)
        return profile

    def run_scheduled(self, source, **options):
        hosts.need_module("socket")
        shutil.copy(harness.TESTS / "programs/scheduler.lua", self.folder)
        return self.run_lua(SCHEDULED + textwrap.dedent(source), **options)


class Stalls(Scripts):
    def test_blocking_calls_in_a_coroutine(self):
        source = """
            local function shell_out() os.execute("sleep 0.06") end
            local function nap() socket.sleep(0.3) end
            local function worker() for _ = 1, 2 do shell_out() scheduler.sleep(0.01) end nap() end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        for scheduler in self.each_scheduler():
            profile = self.run_scheduled(source, options=["--scheduler", scheduler])
            found = {f["call"]: f for f in profile.report["findings"]}
            self.assertCountEqual(summary(profile), [("blocked", "nap"), ("blocked", "shell_out")])
            totals = [finding["total_ns"] for finding in profile.report["findings"]]
            self.assertEqual(totals, sorted(totals, reverse=True))
            self.assertEqual(found["system"]["count"], 2)
            self.assertGreater(found["system"]["max_ns"], 50 * MS)
            self.assertEqual(names_in(found["system"]["stack"]), ["shell_out", "worker"])
            self.assertRegex(
                profile.process.stderr, r"BLOCKED  2 times, .* system\n +shell_out app"
            )
            self.assertNotIn("\033", profile.process.stderr)
        self.assertEqual(profile.report_with("--stall=1m")["findings"], [])

    def test_a_luasocket_read_counts_and_names_its_peer(self):
        source = """
            local server = assert(socket.bind("127.0.0.1", 0))
            local _, port = server:getsockname()
            local function fetch()
              local client = assert(socket.connect("127.0.0.1", port))
              client:settimeout(0.08)
              assert(not client:receive())
            end
            print(port)
            scheduler.spawn(ticker) scheduler.spawn(fetch) scheduler.run()
        """
        profile = self.run_scheduled(source)
        self.assertEqual(summary(profile), [("blocked", "fetch")])
        finding, port = profile.report["findings"][0], profile.process.stdout.strip()
        self.assertEqual((finding["call"], finding["target"]), ("poll", f"127.0.0.1:{port}"))

    def test_the_loops_own_wait_does_not_count_even_in_a_coroutine(self):
        for start in ("scheduler.run()", "coroutine.wrap(scheduler.run)()"):
            profile = self.run_scheduled(f"scheduler.spawn(ticker) {start}")
            self.assertGreater(profile.report["waits"][0]["max_ns"], 20 * MS)
            self.assertEqual(profile.report["findings"], [])
            self.assertIn("Found no stall over 20 ms", profile.process.stderr)

    def test_a_busy_scheduler_in_a_coroutine_is_no_hog(self):
        source = """
            local function busy()
              while os.clock() < 0.4 do scheduler.wake(coroutine.running()) scheduler.park() end
            end
            for _ = 1, 3 do scheduler.spawn(busy) end
            scheduler.spawn(ticker)
            coroutine.wrap(scheduler.run)()
        """
        profile = self.run_scheduled(source, stall="100ms")
        self.assertEqual(profile.report["findings"], [])

    def test_a_hog_is_named_by_where_it_computed(self):
        source = """
            local function crunch() return burn(0.6) + 1 end
            local function tidy() scheduler.sleep(0.01) end
            local function worker() tidy() crunch() tidy() end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        for scheduler in self.each_scheduler():
            profile = self.run_scheduled(source, options=["--scheduler", scheduler])
            (hog,) = profile.report["findings"]
            self.assertEqual((hog["kind"], hog["count"]), ("hog", 1))
            self.assertEqual(names_in(hog["stack"]), ["burn", "crunch", "worker"])
            self.assertAlmostEqual(hog["max_ns"] / (600 * MS), 1, delta=0.15)

    def test_a_hog_that_drives_a_generator(self):
        source = """
            local function numbers() while true do burn(0.002) coroutine.yield(1) end end
            local function worker()
              scheduler.sleep(0.01)
              local take = coroutine.wrap(numbers)
              for _ = 1, 60 do take() end
            end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        profile = self.run_scheduled(source, stall="80ms")
        self.assertEqual(summary(profile), [("hog", "burn")])

    def test_nobody_waits_for_a_lone_coroutine(self):
        profile = self.run_lua("coroutine.wrap(function() burn(0.2) end)() os.execute('sleep 0.1')")
        self.assertEqual(profile.report["findings"], [])

    def test_a_hog_that_is_cut_off_by_the_end(self):
        source = """
            local function forever() scheduler.sleep(0.01) burn(0.2) os.exit(0) end
            scheduler.spawn(function() scheduler.park() end)
            local co = coroutine.create(forever)
            scheduler.run() coroutine.resume(co) coroutine.resume(co)
        """
        self.assertEqual(summary(self.run_scheduled(source)), [("hog", "burn")])

    def test_being_stopped_is_not_hogging(self):
        source = """
            local function victim()
              scheduler.sleep(0.01)
              os.execute("(kill -STOP $PPID; sleep 0.4; kill -CONT $PPID) &")
              burn(0.03)
            end
            scheduler.spawn(ticker) scheduler.spawn(victim) scheduler.run()
        """
        for scheduler in self.each_scheduler():
            options = {"options": ["--scheduler", scheduler], "start_new_session": True}
            profile = self.run_scheduled(source, stall="200ms", **options)
            self.assertGreater(profile.coroutine("victim")["longest_slice_ns"], 20 * MS)
            self.assertNotIn("hog", [kind for kind, _ in summary(profile)])

    def test_callbacks_of_an_event_loop(self):
        source = """
            local uv = require("luv")
            local function at(ms, callback) uv.new_timer():start(ms, 0, callback) end
            local function shells_out() os.execute("sleep 0.2") end
            local function computes() return burn(0.3) + 1 end
            local function quick() return burn(0.002) + 1 end
            local function start_up() os.execute("sleep 0.15") return burn(0.15) + 1 end
            start_up()
            uv.update_time()
            at(30, shells_out) at(60, computes)
            for _ = 1, 100 do at(600, quick) end
            at(1000, quick)
            uv.run()
        """
        hosts.need_module("luv")
        profile = self.run_lua(source, stall="100ms")
        found = [(f["kind"], names_in(f["stack"])[-2]) for f in profile.report["findings"]]
        self.assertCountEqual(found, [("blocked", "shells_out"), ("hog", "computes")])

    def test_a_blocking_call_from_a_compiled_trace(self):
        source = """
            local ffi = require("ffi")
            ffi.cdef("int usleep(unsigned);")
            local function pace()
              for i = 1, 300 do ffi.C.usleep(i == 290 and 60000 or 1) end
              return 1
            end
            local function body() return pace() + 1 end
            coroutine.wrap(body)()
        """
        profile = self.run_lua(source, runtimes.BY_NAME["luajit"])
        self.assertEqual(names_in(profile.report["findings"][0]["stack"]), ["pace", "body"])

    def test_the_users_code_comes_first(self):
        self.write(
            "vendor/pool.lua",
            "local pool = {}\n"
            "local function worker(job) while true do job() job = coroutine.yield() end end\n"
            "pool.run = coroutine.wrap(worker)\n"
            "function pool.shell(command) assert(os.execute(command)) end\n"
            "return pool\n",
        )
        source = """
            local pool = require("vendor.pool")
            local function light() return burn(0.1) + 1 end
            local function heavy() return burn(0.3) + 1 end
            local function lookup() pool.shell("sleep 0.05") end
            pool.run(light) pool.run(heavy) pool.run(lookup)
        """
        profile = self.run_lua(source, options=["--library=vendor/*"])
        self.assertRegex(profile.process.stderr, r"BLOCKED .*\n +lookup app.lua:\d+\n")
        self.assertEqual(profile.report["tasks"][0]["function"]["name"], "worker")
        rows = profile.report_with("--library=vendor/*")["tasks"]
        tasks = {row["function"]["name"]: row for row in rows}
        self.assertAlmostEqual(tasks["heavy"]["cpu_ns"] / tasks["light"]["cpu_ns"], 3, delta=1)
        self.assertGreater(tasks["lookup"]["blocking_ns"], 40 * MS)

    def test_without_access_to_memory(self):
        source = """
            local function worker() scheduler.sleep(0.01) burn(0.1) os.execute("sleep 0.1") end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        self.run_scheduled(source)
        refuse = harness.compile_c("programs/no_perf.c", None, ("-DREFUSED=SYS_process_vm_readv",))
        base = self.folder / "refused"
        command = [refuse, harness.LUAPROF, "run", "-o", base, "lua5.4", "app.lua"]
        profile = harness.Profile(base, harness.execute(*command, cwd=self.folder))
        self.assertRegex(" ".join(profile.report["warnings"]), "CPU stacks.* are missing")
        self.assertEqual(profile.coroutine("ticker")["resumes"], 11)
        self.assertCountEqual(summary(profile), [("blocked", "worker"), ("hog", "worker")])


class Leaks(Scripts):
    # Calls `step` 400 times, over 0.4 s of CPU.
    STEADILY = """
        for round = 1, 400 do
          step(round)
          while os.clock() < round / 1000 do local _ = {} end
          if round % 20 == 0 then collectgarbage() end
        end
    """

    def run_steadily(self, source, runtime, ending=""):
        return self.run_lua(textwrap.dedent(source) + self.STEADILY + ending, runtime)

    @runtimes.for_each(FAMILIES)
    def test_a_leak(self, runtime):
        source = """
            local waiting = {}
            local function await_reply() coroutine.yield() return 1 end
            local function request() return await_reply() + 1 end
            local function step()
              waiting[#waiting + 1] = coroutine.create(request)
              coroutine.resume(waiting[#waiting])
            end
        """
        for ending in ("", "os.exit(0)"):  # with and without lua_close
            profile = self.run_steadily(source, runtime, ending)
            (leak,) = profile.report["findings"]
            self.assertEqual((leak["kind"], leak["count"], leak["confirmed"]), ("leak", 400, True))
            self.assertEqual(names_in(leak["stack"]), ["await_reply", "request"])
            self.assertRegex(profile.process.stderr, r"LEAK +400 never woke, \+[\d,]+/s")

    @runtimes.for_each(FAMILIES)
    def test_abandoned_generators(self, runtime):
        source = """
            local function numbers() for i = 1, 10 do coroutine.yield(i) end end
            local function step() for _ = 1, 5 do coroutine.wrap(numbers)() end end
        """
        for ending in ("", "os.exit(0)"):
            profile = self.run_steadily(source, runtime, ending)
            self.assertEqual(profile.coroutine("numbers")["unfinished"], 2000)
            self.assertEqual(profile.report["findings"], [])

    def test_pools_and_connections(self):
        source = """
            local function worker() while true do coroutine.yield() end end
            local function connection() coroutine.yield() end
            local pool, spare, connections = {}, {}, {}
            for i = 1, 100 do
              pool[i], spare[i] = coroutine.wrap(worker), coroutine.wrap(worker)
              connections[i] = coroutine.wrap(connection)
              spare[i]() connections[i]()
            end
            local function step(round) pool[round % 100 + 1]() end
        """
        profile = self.run_steadily(source, runtimes.BY_NAME["lua5.4"])
        self.assertEqual(sum(row["pending"] for row in profile.report["suspensions"]), 300)
        self.assertEqual(profile.report["findings"], [])

    def test_a_leak_without_collections_is_unconfirmed(self):
        source = """
            collectgarbage("stop")
            for round = 1, 100 do
              coroutine.wrap(function() coroutine.yield() end)()
              while os.clock() < round / 500 do end
            end
        """
        profile = self.run_lua(source)
        self.assertEqual([leak["confirmed"] for leak in profile.report["findings"]], [False])
        self.assertIn("unconfirmed", profile.process.stderr)


Planted = collections.namedtuple("Planted", "name host bug kind guilty")
Sound = collections.namedtuple("Sound", "name")


class Hosts(harness.Case):
    @runtimes.for_each(
        [
            Planted("cqueues-block", "cqueues", "block", "blocked", "lookup_owner"),
            Planted("cqueues-hog", "cqueues", "hog", "hog", "export_report"),
            Planted("cqueues-leak", "cqueues", "leak", "leak", "await_audit_ack"),
            Planted("haproxy-block", "haproxy", "block", "blocked", "retry_backoff"),
        ]
    )
    def test_planted_bug_comes_first(self, row):
        profile = hosts.run(self, row.host, bug=row.bug)
        first = profile.report["findings"][0]
        self.assertEqual(first["kind"], row.kind)
        self.assertIn(row.guilty, names_in(first["stack"]))
        self.assertRegex(profile.process.stderr, rf"lost\n\n{row.kind.upper()} .*\n +{row.guilty} ")

    @runtimes.for_each([Sound(name) for name in ("cqueues", "haproxy", "luv", "neovim", "redis")])
    def test_nothing_is_found_without_a_bug(self, row):
        # The limit is far above any pause of the machine, and below the length of the run.
        profile = hosts.run(self, row.name)
        self.assertEqual(profile.report_with("--stall=150ms")["findings"], [])
