"""A stall is found whatever it is made of and whatever runs the loop, and health is no finding.

A pause of the machine looks like a stall, so these tests set the limit far above any usual pause.
"""

import collections
import json
import os
import signal
import textwrap
import time

import attaching
import harness
import hosts
import runtimes
from harness import LUAPROF, MS, execute, names_in
from test_findings import LUA, STALL, Scripts, culprits
from test_samples import BURN
from watching import Live

LUAJIT = runtimes.BY_NAME["luajit"]
SOCKET = 'local socket = require("socket")\n'

# Calls `callback` three times from luv, and prints the longest of the calls.
FROM_LUV = """
local uv, timer, calls, longest = require("luv"), require("luv").new_timer(), 0, 0
timer:start(100, 20, function()
  local start = uv.hrtime()
  callback()
  calls, longest = calls + 1, math.max(longest, uv.hrtime() - start)
  if calls == 3 then timer:close() end
end)
uv.run()
print(longest)
"""

# The same from a task of cqueues, beside a ticker.
FROM_CQUEUES = """
local cqueues = require("cqueues")
local loop, done, longest = cqueues.new(), false, 0
loop:wrap(function() while not done do cqueues.sleep(0.001) end end)
loop:wrap(function()
  for _ = 1, 3 do
    cqueues.sleep(0.02)
    local start = cqueues.monotime()
    callback()
    longest = math.max(longest, cqueues.monotime() - start)
  end
  done = true
end)
assert(loop:loop())
print(longest * 1e9)
"""

# The same from a loop in Lua, whose idle wait is `idle`.
FROM_FRAMES = """
local longest = 0
local function update(frame)
  if frame % 15 ~= 0 then return end
  local start = socket.gettime()
  callback()
  longest = math.max(longest, socket.gettime() - start)
end
for frame = 1, 50 do
  update(frame)
  idle()
end
print(longest * 1e9)
"""

Loop = collections.namedtuple("Loop", "name source")
LOOPS = [
    Loop("luv", FROM_LUV),
    Loop("cqueues", FROM_CQUEUES),
    Loop("frames", FROM_FRAMES.replace("idle()", "socket.sleep(0.002)")),
    Loop("select", "local function idle() socket.select(nil, nil, 0.002) end" + FROM_FRAMES),
]

Makeup = collections.namedtuple("Makeup", "name source kind guilty parts")
MAKEUPS = [
    Makeup(
        "many short waits",
        "local function poke() socket.sleep(0.003) end\n"
        "local function callback() for _ = 1, 30 do poke() end end",
        "blocked",
        "poke",
        {"nanosleep": 90},
    ),
    Makeup(
        "work and a sleep",
        "local function callback() burn(0.03) socket.sleep(0.06) end",
        "blocked",
        "callback",
        {"nanosleep": 60, "": 25},
    ),
    Makeup(
        "a nested loop",
        'local function callback()\nlocal private = require("cqueues").new()\n'
        'private:wrap(function() require("cqueues").sleep(0.09) end) assert(private:loop())\nend',
        "blocked",
        "callback",
        {"epoll_wait": 85},
    ),
    Makeup(
        "select",
        "local function callback() socket.select(nil, nil, 0.09) end",
        "blocked",
        "callback",
        {"select": 85},
    ),
    Makeup("work", "local function callback() burn(0.09) end", "hog", "callback", {"": 70}),
]
Pair = collections.namedtuple("Pair", "name loop makeup")
PAIRS = [
    Pair(f"{makeup.name} in {loop.name}", loop, makeup)
    for loop in LOOPS
    for makeup in MAKEUPS
    if (makeup.name, loop.name) != ("a nested loop", "cqueues")  # which nests by yielding
]


class Loops(Scripts):
    def setUp(self):
        super().setUp()
        for module in ("socket", "luv", "cqueues"):
            hosts.need_module(module)

    def each_profile(self, source, *options, **others):
        for scheduler in self.each_scheduler():
            chosen = ["--scheduler", scheduler, *options]
            yield self.run_lua(SOCKET + textwrap.dedent(source), options=chosen, **others)

    def check(self, profile, **limits):
        budget = self.write("budget.json", json.dumps(limits))
        return execute(LUAPROF, "check", "--budget", budget, profile.recording)


class Sick(Loops):
    @runtimes.for_each(PAIRS)
    def test_a_stall_of(self, row):
        for profile in self.each_profile(row.makeup.source + "\n" + row.loop.source):
            found = [(each["kind"], each["count"]) for each in profile.report["findings"]]
            self.assertEqual(found, [(row.makeup.kind, 3)], profile.process.stderr)
            (stall,), own = profile.report["findings"], float(profile.process.stdout)
            self.assertIn(row.makeup.guilty, names_in(stall["stack"]))
            self.assertTrue(80 * MS < stall["max_ns"] < own + 10 * MS, (stall, own))
            self.assertEqual(sum(part["total_ns"] for part in stall["parts"]), stall["max_ns"])
            self.assertEqual(stall["stack"], stall["parts"][0]["stack"])
            for call, least in row.makeup.parts.items():
                shown = sum(part["total_ns"] for part in stall["parts"] if part["call"] == call)
                self.assertGreater(shown, least * MS * 0.8, stall)
            (loop,) = profile.report["loops"]
            self.assertGreaterEqual(loop["turns"]["max_ns"], own - MS)
            self.assertIn("Found 3 stalls over 70 ms", profile.process.stderr)

    @runtimes.for_each([LUA, LUAJIT])
    def test_a_callback_needs_no_samples(self, runtime):
        source = "local function callback() burn(0.09) end" + FROM_LUV
        profile = self.run_lua(source, runtime, options=["--rate=0"])
        (stall,) = profile.report["findings"]
        self.assertEqual((stall["kind"], stall["count"]), ("hog", 3))
        lines = (BURN + source).splitlines()
        self.assertIn("timer:start", lines[stall["stack"][0]["defined"] - 1])
        self.assertEqual(self.check(profile, max_stall="70ms").returncode, 1)

    def test_a_scheduler_that_spins(self):
        source = """
            local function napper() for _ = 1, 3 do socket.sleep(0.09) coroutine.yield() end end
            local function other() for _ = 1, 3 do coroutine.yield() end end
            local tasks = { coroutine.wrap(napper), coroutine.wrap(other) }
            for _ = 1, 4 do for _, resume in ipairs(tasks) do resume() end end
        """
        for profile in self.each_profile(source):
            self.assertEqual(culprits(profile), [("blocked", 3, "napper")])
            self.assertEqual(profile.report["loops"], [])

    def test_the_last_turn_and_a_rare_sleep_beside_the_idle_wait(self):
        source = """
            local function report() burn(0.09) end
            for turn = 1, 60 do
              socket.select(nil, nil, 0.002)
              if turn % 15 == 7 then socket.sleep(0.09) end
              if turn == 60 then report() end
            end
        """
        for profile in self.each_profile(source):
            found = [("blocked", 4, "main chunk"), ("hog", 1, "report")]
            self.assertEqual(culprits(profile), found)

    def test_a_server_whose_requests_are_all_queued(self):
        source = """
            local server, clients = assert(socket.bind("127.0.0.1", 0, 50)), {}
            local function handle(number) if number % 15 == 0 then burn(0.09) end end
            local _, port = server:getsockname()
            for i = 1, 40 do clients[i] = assert(socket.connect("127.0.0.1", port)) end
            for i = 1, 40 do server:accept():close() handle(i) end
        """
        for profile in self.each_profile(source):
            self.assertEqual(culprits(profile), [("hog", 2, "handle")])
            self.assertGreater(profile.report["loops"][0]["turns"]["count"], 30)

    def test_a_long_frame_of_short_slices(self):
        source = """
            local function think(busy)
              while true do busy = coroutine.yield(busy and burn(0.003)) end
            end
            local actors = {}
            for i = 1, 30 do actors[i] = coroutine.wrap(think) end
            for frame = 1, 50 do
              for _, resume in ipairs(actors) do resume(frame % 15 == 0) end
              socket.sleep(0.012)
            end
        """
        for profile in self.each_profile(source):
            self.assertEqual(culprits(profile), [("hog", 3, "think")])

    def test_threads_that_wait_on_a_condition(self):
        source = """
            local function geocode() os.execute("sleep 0.09") end
            burn(0.1)
            function job(number) if number % 13 == 0 then geocode() end end
        """
        host = harness.compile_c("programs/job_threads.c")
        profile = self.profile(host, self.write("app.lua", BURN + source), options=[STALL])
        profile.report = profile.report_with(STALL)
        # Between jobs a thread takes the host's lock and broadcasts. On a loaded machine either may
        # really block, for as long as the other thread is preempted.
        profile.report["findings"] = [
            finding
            for finding in profile.report["findings"]
            if finding["stack"] or finding["call"] not in ("futex", "pthread_mutex_lock")
        ]
        self.assertEqual(culprits(profile), [("blocked", 3, "geocode")])

    def test_a_late_frame_of_a_thread_without_lua_is_no_stall(self):
        source = """
            #include <poll.h>
            #include <unistd.h>
            int main(void) {
                for (int frame = 1; frame < 100; frame++) {
                    if (frame % 40 == 0) poll(NULL, 0, 90);
                    usleep(2000);
                }
                return 0;
            }
        """
        profile = self.profile(harness.compile_c(self.write("paced.c", source), None))
        self.assertEqual(profile.report["findings"], [])

    def test_workers_that_a_timer_wakes_have_no_frames(self):
        source = """
            #include <lauxlib.h>
            #include <pthread.h>
            #include <unistd.h>
            static pthread_cond_t tick = PTHREAD_COND_INITIALIZER;
            static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
            static void *work(void *unused) {
                for (lua_State *L = luaL_newstate(); !luaL_dostring(L, "local _");) {
                    pthread_mutex_lock(&lock);
                    pthread_cond_wait(&tick, &lock);
                    pthread_mutex_unlock(&lock);
                }
                return unused;
            }
            int main(void) {
                pthread_t threads[2];
                for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
                for (int i = 0; i < 60; i++) usleep(10000), pthread_cond_signal(&tick);
                return 0;
            }
        """
        report = self.profile(harness.compile_c(self.write("workers.c", source))).report
        self.assertEqual((len(report["loops"]), report["frames"]["count"]), (2, 0))

    def test_frames_that_sleep_from_compiled_code(self):
        source = """
            local ffi = require("ffi")
            ffi.cdef("int usleep(unsigned);")
            local function wait_frame() ffi.C.usleep(5000) end
            local function load_level() burn(0.09) end
            for frame = 1, 300 do
              if frame % 90 == 0 then load_level() end
              wait_frame()
            end
        """
        profile = self.run_lua(source, LUAJIT)
        self.assertEqual(culprits(profile), [("hog", 3, "load_level")])
        self.assertGreater(profile.report["frames"]["count"], 280)

    def test_neovim_waiting_for_a_command(self):
        source = """
            local function branch() return vim.fn.system({ "sleep", "0.09" }) .. "" end
            local left = 3
            local function again()
              branch()
              left = left - 1
              if left > 0 then vim.defer_fn(again, 20) else vim.cmd("qa!") end
            end
            vim.defer_fn(again, 200)
        """
        nvim = [harness.need_program("nvim"), "--clean", "--headless", "-n"]
        profile = self.profile(*nvim, "-c", "luafile " + self.write("app.lua", source))
        profile.report = profile.report_with(STALL)
        self.assertEqual(culprits(profile), [("blocked", 3, "branch")])

    def test_a_short_call_in_each_request(self):
        source = """
            local cqueues = require("cqueues")
            local function query(seconds) socket.sleep(seconds) end
            local loop = cqueues.new()
            loop:wrap(function()
              for request = 1, 150 do
                cqueues.sleep(0.0005)
                query(request == OUTLIER and 0.09 or 0.002)
              end
            end)
            assert(loop:loop())
        """
        for profile in self.each_profile(source.replace("OUTLIER", "0")):
            self.assertEqual([row[::2] for row in culprits(profile)], [("blocked", "query")])
            self.assertGreater(profile.report["findings"][0]["share"], 0.1)
            self.assertRegex(profile.process.stderr, r"nanosleep, \d+% of the loop's time")
            self.assertEqual(self.check(profile, max_stall="70ms").returncode, 0)
        profile = self.run_lua(SOCKET + source.replace("OUTLIER", "50"))
        total, outlier = profile.report["findings"]
        self.assertGreater(total["total_ns"], 250 * MS)
        self.assertEqual((outlier["count"], "share" in outlier), (1, False))


class Naming(Loops):
    def test_a_module_with_two_names_gives_its_functions_the_shorter(self):
        for _ in range(8):  # Lua orders a table anew in each run
            profile = self.run_lua(SOCKET + "socket.sleep(0.001)")
            names = [wait["stack"][0]["name"] for wait in profile.report["waits"] if wait["stack"]]
            self.assertEqual([name for name in names if "sleep" in name], ["socket.sleep"])


class Healthy(Loops):
    def assert_sound(self, source, verdict="Found no stall over 70 ms", **options):
        for profile in self.each_profile(source, **options):
            self.assertEqual(profile.report["findings"], [], profile.process.stderr)
            self.assertIn(verdict, " ".join(profile.process.stderr.split()))
        return profile

    def fed_slowly(self, line):
        feed = f"(for i in 1 2 3 4; do sleep 0.09; echo '{line}'; done) | \"$@\""
        return ["sh", "-c", feed, "sh"]

    def test_a_generator_over_standard_input(self):
        source = """
            local function words(line) for w in line:gmatch("%S+") do coroutine.yield(w) end end
            local function lines() for line in io.lines() do coroutine.yield(line) end end
            for line in coroutine.wrap(lines) do
              for word in coroutine.wrap(words), line do assert(word) end
            end
        """
        verdict = "Found no leaked coroutine; no event loop or tasks, so stalls were not judged."
        profile = self.assert_sound(source, verdict, before=self.fed_slowly("a b"))
        self.assertIs(profile.report["stalls_judged"], False)
        done = self.check(profile, max_stall="70ms")
        self.assertEqual(done.returncode, 0)
        self.assertIn("judged nothing", done.stdout)

    def test_a_prompt(self):
        line = "local stop = os.clock() + 0.08 while os.clock() < stop do end"
        profile = self.profile(*self.fed_slowly(line), "lua5.4", "-i")
        self.assertEqual(profile.report["findings"], [])

    def test_a_script_that_runs_commands(self):
        source = "for _ = 1, 4 do io.popen('sleep 0.01; echo'):read('a') burn(0.08) end"
        self.assert_sound(source, "stalls were not judged")

    def test_work_before_and_after_the_loop(self):
        source = """
            local cqueues = require("cqueues")
            local loop = cqueues.new()
            for _ = 1, 4 do socket.sleep(0.001) end
            burn(0.08)
            loop:wrap(function()
              burn(0.08)
              for _ = 1, 3 do loop:wrap(function() for _ = 1, 5 do cqueues.sleep(0.005) end end) end
            end)
            assert(loop:loop())
            burn(0.08)
        """
        profile = self.assert_sound(source, "Found no stall over 70 ms after start-up")
        self.assertGreater(profile.report["startup"]["duration_ns"], 160 * MS)

    def test_waiting_for_a_database_is_start_up(self):
        profile = self.assert_sound(
            """
            local uv, ticks = require("luv"), 0
            local function await_database() for _ = 1, 11 do socket.sleep(0.1) end end
            await_database() burn(0.08)
            local timer = uv.new_timer()
            local function tick() ticks = ticks + 1 if ticks == 20 then timer:close() end end
            timer:start(5, 5, tick)
            uv.run() burn(0.08)
        """,
            "of Lua after a loop's last wait was not judged",
        )
        self.assertGreater(profile.report["startup"]["duration_ns"], 1180 * MS)

    def test_scenes_with_loops_of_their_own(self):
        self.assert_sound("""
            local function menu() for _ = 1, 25 do burn(0.002) socket.sleep(0.002) end end
            local function play() for _ = 1, 30 do burn(0.002) socket.sleep(0.002) end end
            for _ = 1, 2 do
              menu()
              play()
            end
            burn(0.08)
        """)

    def test_a_long_turn_of_short_slices_is_only_lag(self):
        source = """
            local cqueues = require("cqueues")
            local loop, go = cqueues.new(), require("cqueues.condition").new()
            for _ = 1, 30 do loop:wrap(function() go:wait() burn(0.003) cqueues.sleep(0.01) end) end
            loop:wrap(function() cqueues.sleep(0.02) go:signal() end)
            assert(loop:loop())
        """
        profile = self.assert_sound(source, "The longest turn")
        self.assertGreater(profile.report["loops"][0]["turns"]["max_ns"], 90 * MS)

    # It never sleeps, and is nearly always within a wrapped call.
    SATURATED = """
        local cqueues, zeros = require("cqueues"), io.open("/dev/zero")
        local loop = cqueues.new()
        local function serve()
          while not io.open("quit") do
            for _ = 1, 20 do zeros:read(65536) end
            cqueues.sleep(0)
          end
        end
        for _ = 1, 5 do loop:wrap(serve) end
        print(io.open("/proc/self/stat"):read("n"))
        io.stdout:flush()
        assert(loop:loop())
    """

    def test_being_stopped_alone_or_with_luaprof(self):
        script = self.write("app.lua", self.SATURATED)
        for scheduler in self.each_scheduler():
            run = self.start(*LUA.command, script, options=["--scheduler", scheduler])
            pid = int(run.stdout.readline())
            for stopped in (pid, -run.pid) * 2:
                time.sleep(0.03)
                os.kill(stopped, signal.SIGSTOP)
                time.sleep(0.15)
                os.kill(stopped, signal.SIGCONT)
            quit = self.write("quit", "")
            self.assertEqual(self.finish(run).report_with("--stall=120ms")["findings"], [])
            os.remove(quit)

    def test_a_pool_that_has_stopped_growing(self):
        self.assert_sound("""
            local idle = {}
            local function worker() while true do coroutine.yield()() end end
            for i = 1, 40 do idle[i] = coroutine.wrap(worker) idle[i]() socket.sleep(0.002) end
            for i = 1, 150 do idle[i % 2 + 1](os.time) socket.sleep(0.002) end
        """)


class Frames(Loops):
    def test_a_loop_that_paces_itself(self):
        source = """
            local periods, last = {}, nil
            for frame = 1, 41 do
              if frame == 20 then burn(0.1) end
              socket.sleep(0.005)
              local now = socket.gettime()
              periods[#periods + 1], last = last and now - last, now
            end
            table.sort(periods)
            print(periods[20] * 1e9, periods[40] * 1e9)
        """
        for profile in self.each_profile(source):
            median, worst = map(float, profile.process.stdout.split())
            frames = profile.report["frames"]
            self.assertEqual(frames["count"], 40)
            self.assert_time(frames["p50_ns"], median, MS)
            self.assert_time(frames["max_ns"], worst, 10 * MS)
        self.assertEqual(self.check(profile, max_frame="1m").returncode, 0)
        broken = self.check(profile, max_frame="90ms")
        self.assertEqual(broken.returncode, 1)
        self.assertRegex(broken.stdout, r"(?s)max_frame.*burn\s+app.lua")
        trace = json.loads(
            execute(LUAPROF, "export", "--format=trace", "-o-", profile.recording).stdout
        )
        begun = collections.Counter(e["name"] for e in trace["traceEvents"] if e["ph"] == "B")
        self.assertEqual((begun["frame"], begun["start-up"]), (40, 1))
        self.assertIn("hog in burn", " ".join(begun))

    def test_without_frames_or_a_loop_there_is_no_verdict(self):
        profile = self.run_lua("burn(0.01)")
        for limit, reason in (("max_frame", "pace itself"), ("max_startup", "runs a loop")):
            done = self.check(profile, **{limit: "1m"})
            self.assertEqual(done.returncode, 3)
            self.assertIn(reason, " ".join(done.stdout.split()))

    def test_love(self):
        for scheduler in self.each_scheduler():
            profile = hosts.run(self, "love", bug="hog", options=["--scheduler", scheduler])
            profile.report = profile.report_with(STALL)
            # On a loaded machine a frame may really block too, as when it prints.
            hogs = [culprit for culprit in culprits(profile) if culprit[0] != "blocked"]
            self.assertEqual(hogs, [("hog", 3, "autosave")])
            own = float(profile.process.stdout) * 1e9
            self.assertAlmostEqual(profile.report["frames"]["max_ns"], own, delta=own / 4)


class Unfinished(Loops, attaching.Case):
    HANG = """
        local uv, ticks = require("luv"), 0
        local function stuck() while true do require("socket").sleep(0.002) end end
        uv.new_timer():start(5, 5, function()
          ticks = ticks + 1
          if ticks == 5 then print("ok") io.stdout:flush() end
          if ticks >= 5 and io.open("hang") then stuck() end
        end)
        uv.run()
    """

    def assert_ongoing(self, report):
        (stall,) = [found for found in report["findings"] if found.get("ongoing")]
        self.assertEqual(names_in(stall["stack"])[0], "stuck")
        self.assertGreater(stall["max_ns"], 70 * MS)

    def test_when_the_program_is_killed(self):
        self.write("hang", "")
        run = self.start(*LUA.command, self.write("app.lua", self.HANG), options=["--live"])
        live = Live(run)

        def figures():
            return " ".join(found["figures"] for found in live.facts()["findings"])

        harness.wait_until(lambda: " s so far" in figures(), "the live page to show the hang")
        run.terminate()
        profile = self.finish(run, -signal.SIGTERM)
        self.assert_ongoing(profile.report)
        self.assertRegex(profile.process.stderr, r"BLOCKED  once, .* so far")

    def test_of_a_loop_in_lua_under_a_wrapper_that_ends_well(self):
        source = """
            local function stuck()
              local stop = socket.gettime() + 0.4
              while socket.gettime() < stop do socket.sleep(0.002) end
              os.execute("kill -KILL $PPID")
            end
            local function poll() socket.select(nil, nil, 0.002) end
            local function handle(turn) if turn == 20 then stuck() end end
            for turn = 1, 100 do poll() handle(turn) end
        """
        for profile in self.each_profile(source, before=["sh", "-c", '"$@"; true', "sh"]):
            self.assert_ongoing(profile.report)

    def test_an_attachment_finds_none_in_an_idle_loop(self):
        source = SOCKET + "print('ok') io.flush() while true do socket.select(nil, nil, 0.01) end"
        target = self.target(*LUA.command, "-e", source)
        for _ in range(6):
            attachment = self.attach("--duration=250ms", target.pid)
            self.assertEqual(self.finish(attachment).report_with(STALL)["findings"], [])

    def test_when_an_attachment_ends(self):
        target = self.target(*LUA.command, self.write("app.lua", self.HANG))
        attachment = self.attach("--save-on-stall=100ms", target.pid)
        time.sleep(0.2)  # for it to see the loop turn
        self.write("hang", "")
        self.assertRegex(attachment.stderr.readline(), "so far blocked in stuck")
        report = self.detach(attachment).report
        self.assert_ongoing(report)
        self.assertEqual(report["startup"], {"duration_ns": 0, "parts": []})
