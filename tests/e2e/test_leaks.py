"""A number of coroutines that keeps rising is a leak, and pools and garbage are left alone."""

import collections

import hosts
import runtimes
from harness import names_in
from test_findings import LUA, Scripts, culprits
from test_samples import FAMILIES

Visitor = collections.namedtuple("Visitor", "name waits confirmed")
VISITORS = [
    Visitor("never woken", "never:wait()", True),
    Visitor("woken once", "cqueues.sleep(0.001)\nnever:wait()", True),
    Visitor("ticking", "while true do cqueues.sleep(0.02) end", False),
    Visitor(
        "ticking in two places",
        "repeat cqueues.sleep(0.01)\ncqueues.sleep(0.01) until false",
        False,
    ),
    Visitor("with a timeout", "never:wait(60)", False),
]


class Leaks(Scripts):
    # Calls `step` 200 times, over 0.2 s of CPU.
    STEADILY = """
        for round = 1, 200 do
          step(round)
          while os.clock() < round / 1000 do local _ = {} end
          if round % 10 == 0 then collectgarbage() end
        end
    """
    REQUESTS = """
        local waiting = {}
        local function await_reply() coroutine.yield() return 1 end
        local function request() return await_reply() + 1 end
        local function send()
          waiting[#waiting + 1] = coroutine.wrap(request)
          waiting[#waiting]()
          return waiting[#waiting]
        end
    """

    def run_steadily(self, source, runtime=LUA, ending="", **options):
        return self.run_lua(source + self.STEADILY + ending, runtime, **options)

    @runtimes.for_each(FAMILIES)
    def test_a_leak_among_abandoned_generators(self, runtime):
        source = """
            local function numbers() for i = 1, 10 do coroutine.yield(i) end end
            local function step() send() for _ = 1, 3 do coroutine.wrap(numbers)() end end
        """
        for ending in ("", "os.exit(0)"):  # with and without lua_close
            profile = self.run_steadily(self.REQUESTS + source, runtime, ending)
            (leak,) = profile.report["findings"]
            self.assertEqual((leak["kind"], leak["count"], leak["confirmed"]), ("leak", 200, True))
            self.assertEqual(names_in(leak["stack"]), ["await_reply", "request"])
            self.assertEqual(profile.coroutine("numbers")["unfinished"], 600)
            self.assertRegex(profile.process.stderr, r"LEAK +200 never woke, \+[\d,]+/s +await_r")

    def test_a_leak_that_a_signal_ends(self):
        ending = "os.execute('kill -KILL $PPID')"
        profile = self.run_steadily(self.REQUESTS + "local step = send", LUA, ending, status=-9)
        self.assertEqual(culprits(profile), [("leak", 200, "await_reply")])

    def test_a_quick_leak_among_requests_that_finish(self):
        source = "for i = 1, 500 do local answer = send() if i % 10 ~= 0 then answer() end end"
        (leak,) = self.run_lua(self.REQUESTS + source).report["findings"]
        self.assertEqual((leak["kind"], names_in(leak["stack"])[0]), ("leak", "await_reply"))

    def test_one_late_reply_does_not_hide_a_leak(self):
        source = """
            local late = send()
            local function step(round) send() if round == 190 then late() end end
        """
        profile = self.run_steadily(self.REQUESTS + source)
        self.assertEqual(culprits(profile), [("leak", 200, "await_reply")])

    def test_a_leak_from_a_pool(self):
        self.write(
            "lualib/pool.lua",
            "local idle = {}\n"
            "local function worker(job)\n"
            "  repeat job() idle[#idle + 1] = coroutine.running() job = coroutine.yield()\n"
            "  until not job\n"
            "end\n"
            "return function(job)\n"
            "  local co = table.remove(idle) or coroutine.create(worker)\n"
            "  coroutine.resume(co, job)\n"
            "  return co\n"
            "end\n",
        )
        source = """
            local run, lost = require("lualib.pool"), {}
            local function call() coroutine.yield() end
            local function step(round) coroutine.resume(run(call)) lost[round] = run(call) end
        """
        self.assertEqual(
            [row[::2] for row in culprits(self.run_steadily(source))], [("leak", "call")]
        )

    @runtimes.for_each([LUA, runtimes.BY_NAME["luajit"]])
    def test_generators_collected_just_before_the_exit(self, runtime):
        source = """
            if not jit then collectgarbage("generational") end
            collectgarbage("stop")
            local function numbers() coroutine.yield(1) end
            for i = 1, 100 do coroutine.wrap(numbers)() while os.clock() < i / 2000 do end end
            collectgarbage()
        """
        for ending in ("os.exit(0)", "os.exit(0, true)"):
            self.assertEqual(self.run_lua(source + ending, runtime).report["findings"], [])

    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.2", "lua5.4", "lua5.5.0")])
    def test_minor_collections_confirm_nothing(self, runtime):
        source = """
            local ballast, recent, count = {}, {}, 0
            for i = 1, 100000 do ballast[i] = {} end
            collectgarbage("generational")
            local stop = os.clock() + 0.25
            while os.clock() < stop do
              count = count + 1
              recent[count % 200] = coroutine.wrap(function() coroutine.yield() end)
              recent[count % 200]()
              for _ = 1, 1500 do local _ = {} end
            end
        """
        findings = self.run_lua(source, runtime).report["findings"]
        self.assertEqual([leak for leak in findings if leak.get("confirmed")], [])

    def test_pools_and_connections(self):
        source = """
            local function worker() while true do coroutine.yield() end end
            local function silent() coroutine.yield() end
            local function connection() repeat until coroutine.yield() end
            local pool, kept = {}, {}
            local function open(body)
              kept[#kept + 1] = coroutine.wrap(body)
              kept[#kept]()
              return kept[#kept]
            end
            local connections = {}
            for i = 1, 50 do pool[i] = open(worker) open(worker) open(silent) end
            local function step(round)
              pool[round % 50 + 1]()
              connections[round] = open(connection)
              connections[round]()
              if round > 40 then connections[round - 40]("close") end
            end
        """
        profile = self.run_steadily(source)
        self.assertEqual(sum(row["pending"] for row in profile.report["suspensions"]), 190)
        self.assertEqual(profile.report["findings"], [])

    TIMED = """
        local cqueues = require("cqueues")
        local loop, never = cqueues.new(), require("cqueues.condition").new()
        local function visitor()
          WAITS
        end
        loop:wrap(function()
          for _ = 1, 100 do
            loop:wrap(visitor)
            cqueues.sleep(0.003)
            collectgarbage()
          end
          os.exit(0)
        end)
        assert(loop:loop())
    """

    @runtimes.for_each(VISITORS)
    def test_a_rising_number(self, row):
        hosts.need_module("cqueues")
        for scheduler in self.each_scheduler():
            source = self.TIMED.replace("WAITS", row.waits)
            profile = self.run_lua(source, options=["--scheduler", scheduler])
            (leak,) = profile.report["findings"]
            self.assertIn("visitor", names_in(leak["stack"]))
            self.assertGreater(leak["count"], 80)
            self.assertEqual((leak["started"], leak["ended"]), (100, 0))
            self.assertEqual(leak["confirmed"], row.confirmed)
            self.assertRegex(profile.process.stderr, r"100 started in .*, none ended")
            self.assertEqual("a long timeout" in profile.process.stderr, not row.confirmed)

    def test_a_steady_number(self):
        hosts.need_module("cqueues")
        source = self.TIMED.replace("WAITS", "for _ = 1, 6 do cqueues.sleep(0.01) end")
        self.assertEqual(self.run_lua(source).report["findings"], [])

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
