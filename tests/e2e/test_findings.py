"""Stalls are named with the guilty line, and innocent code is left alone.

A pause of the machine looks like a stall, so these tests set the limit far above any usual pause.
"""

import collections
import os
import subprocess
import textwrap

import harness
import hosts
import runtimes
from harness import MS, names_in
from test_samples import BURN

STALL = "--stall=70ms"
LUA = runtimes.BY_NAME["lua5.4"]
SCHEDULED = """
local socket, scheduler = require("socket"), require("scheduler")
local function ticker() for _ = 1, 2 do scheduler.sleep(0.1) end end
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


def culprits(profile):
    """The kind, the count and the innermost function other than `burn`, for each finding."""
    return sorted(
        (f["kind"], f["count"], next(name for name in names_in(f["stack"]) if name != "burn"))
        for f in profile.report["findings"]
    )


class Scripts(harness.Case):
    def run_lua(self, source, runtime=LUA, options=(), before=(), **others):
        script = self.write("app.lua", BURN + textwrap.dedent(source))
        command = [*before, *runtime.command, script]
        profile = self.profile(*command, options=[STALL, *options], **others)
        profile.report = profile.report_with(STALL)
        return profile

    def run_scheduled(self, source, **options):
        hosts.need_module("socket")
        harness.copy(harness.TESTS / "programs/scheduler.lua", self.folder)
        return self.run_lua(SCHEDULED + textwrap.dedent(source), **options)


class Blocked(Scripts):
    def test_blocking_calls_in_a_coroutine(self):
        source = """
            local function shell_out() os.execute("sleep 0.1") end
            local function nap() socket.sleep(0.1) end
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
            self.assertGreater(found["system"]["max_ns"], 80 * MS)
            self.assertEqual(names_in(found["system"]["stack"]), ["shell_out", "worker"])
            self.assertRegex(
                profile.process.stderr, r"BLOCKED  2 times, .* system\n +shell_out app"
            )
            self.assertNotIn("\033", profile.process.stderr)
        self.assertEqual(profile.report_with("--stall=1m")["findings"], [])

    def test_the_default_limit(self):
        script = self.write("app.lua", "coroutine.wrap(function() os.execute('sleep 0.05') end)()")
        profile = self.profile(*LUA.command, script)
        self.assertEqual(
            profile.report["findings"], profile.report_with("--stall=20ms")["findings"]
        )
        self.assertIn("system", [finding["call"] for finding in profile.report["findings"]])

    def test_a_luasocket_read_counts_and_names_its_peer(self):
        source = """
            local server = assert(socket.bind("127.0.0.1", 0))
            local _, port = server:getsockname()
            local function fetch()
              local client = assert(socket.connect("127.0.0.1", port))
              client:settimeout(0.12)
              assert(not client:receive())
            end
            print(port)
            scheduler.spawn(ticker) scheduler.spawn(fetch) scheduler.run()
        """
        profile = self.run_scheduled(source)
        self.assertEqual(summary(profile), [("blocked", "fetch")])
        finding, port = profile.report["findings"][0], profile.process.stdout.strip()
        self.assertEqual((finding["call"], finding["target"]), ("poll", f"127.0.0.1:{port}"))

    def test_a_new_handlers_select_is_not_a_loop(self):
        source = """
            local function handler() socket.select(nil, nil, 0.11) end
            scheduler.spawn(ticker) scheduler.spawn(handler) scheduler.spawn(handler)
            scheduler.run()
        """
        self.assertEqual(culprits(self.run_scheduled(source)), [("blocked", 2, "handler")])

    def test_a_handler_that_wakes_another_is_not_a_loop(self):
        source = """
            local listener = coroutine.wrap(function() while true do coroutine.yield() end end)
            local function handler() socket.sleep(0.11) listener() end
            local function later() scheduler.sleep(0.1) scheduler.spawn(handler) end
            listener()
            scheduler.spawn(later) scheduler.spawn(handler) scheduler.run()
        """
        self.assertEqual(culprits(self.run_scheduled(source)), [("blocked", 2, "handler")])

    def test_a_long_path_keeps_its_file(self):
        fifo = self.folder / ("long" * 10) / "orders"
        fifo.parent.mkdir()
        os.mkfifo(fifo)
        source = """
            local path = os.getenv("FIFO")
            os.execute('(exec 3>"$FIFO"; sleep 0.2) &')
            coroutine.wrap(function() io.open(path):read("a") end)()
        """
        profile = self.run_lua(source, env={**os.environ, "FIFO": str(fifo)})
        self.assertIn(str(fifo), [finding["target"] for finding in profile.report["findings"]])
        self.assertIn("read on .../orders\n", profile.process.stderr)

    def test_a_recursion_is_written_once(self):
        source = """
            local function dive(n) return n == 0 and os.execute("sleep 0.1") or dive(n - 1) or 0 end
            local function root() return dive(10000) or 0 end
            coroutine.wrap(root)()
        """
        self.assertRegex(self.run_lua(source).process.stderr, r"dive \S+ \(recursive\) < root :")

    def test_the_loops_own_wait_does_not_count_even_in_a_coroutine(self):
        for start in (
            "scheduler.spawn(ticker) scheduler.run()",
            "scheduler.spawn(ticker) coroutine.wrap(scheduler.run)()",
            "coroutine.wrap(function() for _ = 1, 2 do socket.select(nil, nil, 0.1) end end)()",
            "local function serve() socket.sleep(0.1) coroutine.wrap(os.time)() end\n"
            "coroutine.wrap(function() for _ = 1, 2 do serve() end end)()",
        ):
            profile = self.run_scheduled(start)
            self.assertGreater(profile.report["waits"][0]["max_ns"], 70 * MS)
            self.assertEqual(profile.report["findings"], [])
            self.assertLess(sum(task["blocking_ns"] for task in profile.report["tasks"]), 70 * MS)
            self.assertIn("Found no stall over 70 ms", profile.process.stderr)

    def test_a_blocking_call_from_a_compiled_trace(self):
        source = """
            local ffi = require("ffi")
            ffi.cdef("int usleep(unsigned);")
            local function pace()
              for i = 1, 300 do ffi.C.usleep(i == 290 and 110000 or 1) end
              return 1
            end
            local function body() return pace() + 1 end
            coroutine.wrap(body)()
        """
        profile = self.run_lua(source, runtimes.BY_NAME["luajit"])
        self.assertEqual(names_in(profile.report["findings"][0]["stack"]), ["pace", "body"])


class Hogs(Scripts):
    def test_a_hog_is_named_by_where_it_computed(self):
        source = """
            local function crunch() return burn(0.5) + 1 end
            local function tidy() scheduler.sleep(0.01) end
            local function worker() tidy() crunch() tidy() end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        for scheduler in self.each_scheduler():
            profile = self.run_scheduled(source, options=["--scheduler", scheduler])
            (hog,) = profile.report["findings"]
            self.assertEqual((hog["kind"], hog["count"]), ("hog", 1))
            self.assertEqual(names_in(hog["stack"]), ["burn", "crunch", "worker"])
            self.assert_time(hog["max_ns"], 500 * MS, 100 * MS)

    def test_two_callers_of_one_helper_are_two_hogs(self):
        source = """
            local function export() burn(0.3) end
            local function rank() burn(0.3) end
            local function worker() export() scheduler.sleep(0.01) rank() end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        found = culprits(self.run_scheduled(source))
        self.assertEqual(found, [("hog", 1, "export"), ("hog", 1, "rank")])

    def test_a_hog_ahead_of_coroutines_that_have_not_started(self):
        source = """
            local function first() burn(0.3) end
            local function other() coroutine.yield() end
            local a, b = coroutine.wrap(other), coroutine.wrap(other)
            coroutine.wrap(first)() a() b() a() b()
        """
        self.assertEqual(culprits(self.run_lua(source)), [("hog", 1, "first")])

    def test_a_hog_that_drives_a_generator(self):
        source = """
            local function numbers() while true do burn(0.002) coroutine.yield(1) end end
            local function worker()
              scheduler.sleep(0.01)
              local take, stop = coroutine.wrap(numbers), os.clock() + 0.3
              while os.clock() < stop do take() end
            end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        self.assertEqual(summary(self.run_scheduled(source)), [("hog", "burn")])

    def test_a_hog_that_is_cut_off_by_the_end(self):
        source = """
            local function forever() scheduler.sleep(0.01) burn(0.3) os.exit(0) end
            scheduler.spawn(function() scheduler.park() end)
            local co = coroutine.create(forever)
            scheduler.run() coroutine.resume(co) coroutine.resume(co)
        """
        self.assertEqual(summary(self.run_scheduled(source)), [("hog", "burn")])

    def test_a_busy_scheduler_in_a_coroutine_is_no_hog(self):
        source = """
            local function busy()
              while os.clock() < 0.15 do
                burn(0.001) scheduler.wake(coroutine.running()) scheduler.park()
              end
            end
            for _ = 1, 3 do scheduler.spawn(busy) end
            scheduler.spawn(ticker)
            coroutine.wrap(scheduler.run)()
        """
        self.assertEqual(self.run_scheduled(source).report["findings"], [])

    def test_a_nested_loop_is_no_hog(self):
        source = """
            local cqueues, condition = require("cqueues"), require("cqueues.condition")
            local outer, inner, go = cqueues.new(), cqueues.new(), condition.new()
            for _ = 1, 30 do inner:wrap(function() go:wait() burn(0.004) end) end
            outer:wrap(function() assert(inner:loop()) end)
            outer:wrap(function() cqueues.sleep(0.05) go:signal() end)
            assert(outer:loop())
        """
        hosts.need_module("cqueues")
        self.assertEqual(self.run_lua(source).report["findings"], [])

    def test_nobody_waits_for_a_lone_coroutine(self):
        profile = self.run_lua("coroutine.wrap(function() burn(0.1) end)() os.execute('sleep 0.1')")
        self.assertEqual(profile.report["findings"], [])

    def test_being_stopped_is_not_hogging(self):
        source = """
            local function victim()
              scheduler.sleep(0.01)
              os.execute("(kill -STOP $PPID; sleep 0.2; kill -CONT $PPID) &")
              burn(0.02)
            end
            scheduler.spawn(ticker) scheduler.spawn(victim) scheduler.run()
        """
        for scheduler in self.each_scheduler():
            options = {"options": ["--scheduler", scheduler], "start_new_session": True}
            profile = self.run_scheduled(source, **options)
            self.assertGreater(profile.coroutine("victim")["longest_slice_ns"], 15 * MS)
            self.assertNotIn("hog", [kind for kind, _ in summary(profile)])

    def test_being_preempted_is_not_hogging(self):
        source = """
            local function victim() scheduler.sleep(0.01) burn(0.02) end
            scheduler.spawn(ticker) scheduler.spawn(victim) scheduler.run()
        """
        pinned = [harness.need_program("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
        for _ in range(9):
            rival = subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"])
            self.addCleanup(rival.wait)
            self.addCleanup(rival.kill)
        for scheduler in self.each_scheduler():
            profile = self.run_scheduled(source, options=["--scheduler", scheduler], before=pinned)
            self.assertGreater(profile.coroutine("victim")["longest_slice_ns"], 70 * MS)
            self.assertNotIn("hog", [kind for kind, _ in summary(profile)])


class Callbacks(Scripts):
    def test_of_an_event_loop(self):
        source = """
            local uv = require("luv")
            local function at(ms, callback) uv.new_timer():start(ms, 0, callback) end
            local function shells_out() os.execute("sleep 0.1") end
            local function computes() return burn(0.3) + 1 end
            local function quick() return burn(0.002) + 1 end
            local function start_up() os.execute("sleep 0.1") return burn(0.1) + 1 end
            local function last() at(100, quick) end
            start_up()
            uv.update_time()
            at(100, shells_out) at(100, computes)
            for _ = 1, 50 do at(100, quick) end
            at(100, last)
        """
        hosts.need_module("luv")
        for start in ("uv.run()", "coroutine.wrap(function() uv.run() end)()"):
            found = culprits(self.run_lua(source + start))
            self.assertEqual(found, [("blocked", 1, "shells_out"), ("hog", 1, "computes")])

    def test_that_drives_a_generator(self):
        source = """
            local uv = require("luv")
            local function rows() while os.clock() < 0.3 do coroutine.yield(burn(0.001)) end end
            uv.new_timer():start(100, 0, function() for _ in coroutine.wrap(rows) do end end)
            uv.run()
        """
        hosts.need_module("luv")
        self.assertEqual(culprits(self.run_lua(source)), [("hog", 1, "rows")])

    def test_after_the_last_wait_of_a_select_loop(self):
        source = """
            local function on_ready(seconds) burn(seconds) end
            local function shut_down() os.execute("sleep 0.1") end
            local function loop()
              for turn = 1, 3 do
                socket.select(nil, nil, 0.05)
                on_ready(turn == 3 and 0.3 or 0.02)
              end
            end
            loop() shut_down()
        """
        self.assertEqual(culprits(self.run_scheduled(source)), [("hog", 1, "on_ready")])

    def test_of_a_host_that_sleeps_between_frames(self):
        source = """
            local function spike() burn(0.3) end
            return function(frame) if frame == 4 then spike() end end
        """
        host = harness.compile_c("programs/frame_loop.c")
        profile = self.profile(host, self.write("app.lua", BURN + source))
        profile.report = profile.report_with(STALL)
        self.assertEqual(culprits(profile), [("hog", 1, "spike")])


class Presentation(Scripts):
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
            local function light() return burn(0.005) + 1 end
            local function heavy() return burn(0.03) + 1 end
            local function lookup() pool.shell("sleep 0.1") end
            for _ = 1, 10 do pool.run(light) pool.run(heavy) end
            pool.run(lookup)
        """
        profile = self.run_lua(source, options=["--library=vendor/*"])
        self.assertRegex(profile.process.stderr, r"BLOCKED .*\n +lookup app.lua:\d+\n")
        # Without the option `worker` is a router, so the jobs have the CPU time either way.
        for report in (profile.report, profile.report_with("--library=vendor/*")):
            tasks = {row["function"]["name"]: row for row in report["tasks"]}
            self.assertEqual(report["tasks"][0]["function"]["name"], "heavy")
            self.assertTrue(0 < 2 * tasks["light"]["cpu_ns"] < tasks["heavy"]["cpu_ns"], tasks)
        self.assertGreater(tasks["lookup"]["blocking_ns"], 70 * MS)

    def test_a_crowded_summary_fits_a_screen(self):
        tasks = [
            f"local function task{i}() burn(0.005) socket.sleep(0.01) scheduler.sleep(0.01) end\n"
            f"scheduler.spawn(task{i})\n"
            for i in range(12)
        ]
        profile = self.run_scheduled("".join(tasks) + "scheduler.run()")
        text = harness.execute(harness.LUAPROF, "report", "--stall=1ms", profile.recording).stdout
        self.assertLessEqual(text.count("\n"), 22)
        self.assertRegex(text, r"(?s)and \d+ more.*COROUTINE \(\d of 12\)")

    def test_without_access_to_memory(self):
        source = """
            local function worker()
              scheduler.sleep(0.01) burn(0.1) scheduler.sleep(0.01) os.execute("sleep 0.1")
            end
            scheduler.spawn(ticker) scheduler.spawn(worker) scheduler.run()
        """
        self.run_scheduled(source)
        refuse = harness.refusing("process_vm_readv")
        base = self.folder / "refused"
        command = [*refuse, harness.LUAPROF, "run", "-o", base, "lua5.4", "app.lua"]
        profile = harness.Profile(base, harness.execute(*command, cwd=self.folder))
        profile.report = profile.report_with(STALL)
        self.assertRegex(" ".join(profile.report["warnings"]), "CPU stacks.* are missing")
        self.assertEqual(profile.coroutine("ticker")["resumes"], 3)
        self.assertCountEqual(summary(profile), [("blocked", "worker"), ("hog", "worker")])


Planted = collections.namedtuple("Planted", "name host bug kind guilty")
Sound = collections.namedtuple("Sound", "name")
PLANTED = [
    Planted("cqueues-block", "cqueues", "block", "blocked", "lookup_owner"),
    Planted("cqueues-hog", "cqueues", "hog", "hog", "export_report"),
    Planted("cqueues-leak", "cqueues", "leak", "leak", "await_audit_ack"),
    Planted("haproxy-block", "haproxy", "block", "blocked", "retry_backoff"),
]
SOUND = ("cqueues", "haproxy", "love", "luv", "neovim", "nginx", "prosody", "redis")


def check_comes_first(case, profile, planted):
    # A pause of the machine may be a stall of its own, but is not the same one twice.
    repeated = [finding for finding in profile.report["findings"] if finding["count"] > 1]
    case.assertTrue(repeated, profile.process.stderr)
    case.assertEqual(repeated[0]["kind"], planted.kind)
    case.assertIn(planted.guilty, names_in(repeated[0]["stack"]))
    case.assertRegex(profile.process.stderr, rf"\n{planted.kind.upper()} .*\s+{planted.guilty} ")


class Hosts(harness.Case):
    @runtimes.for_each(PLANTED)
    def test_planted_bug_comes_first(self, row):
        check_comes_first(self, hosts.run(self, row.host, bug=row.bug), row)

    @runtimes.for_each([Sound(name) for name in SOUND])
    def test_nothing_is_found_without_a_bug(self, row):
        # The limit is far above any pause of the machine, and below the length of the run.
        profile = hosts.run(self, row.name)
        self.assertEqual(profile.report_with("--stall=150ms")["findings"], [])
