"""The modules "luaprof" and "profile", and luaprof.h."""

import json
import re
import signal

import harness
import runtimes
from harness import MS

LUAS = [*runtimes.INTERPRETERS, *(runtimes.BY_NAME[n] for n in ("liblua5.4", "libluajit"))]
WITH_CLOSE = [runtimes.BY_NAME[name] for name in ("lua5.4", "lua5.5.0", "liblua5.4-c++")]
WITH_CLOSE = [runtime for runtime in WITH_CLOSE if not runtime.is_mangled]
SEES_NO_ERRORS = [runtimes.BY_NAME[name] for name in ("luajit", "lua5.2")]
PRELUDE = "local lp = require 'luaprof' "


def counts(profile, key="count"):
    return {path: zone[key] for path, zone in profile.zones().items() if zone[key]}


class Api(harness.Case):
    def record(self, *command, **options):
        return self.profile(*command, env=harness.WITH_MODULES, **options)

    def record_code(self, code, lua=("lua5.4",), **options):
        return self.record(*lua, self.write("a.lua", PRELUDE + code), **options)

    def assert_near(self, ns, expected):
        self.assert_time(ns, expected, 0.05 * expected + 5 * MS)

    def warnings(self, profile):
        return " ".join(
            text for text in profile.report["warnings"] if "one" in text or "counter" in text
        )


class Lua(Api):
    @runtimes.for_each(LUAS)
    def test_every_call(self, runtime):
        command = [*runtime.command, harness.staged("programs/zones.lua")]
        alone = harness.execute(*command, env=harness.WITH_MODULES)
        self.assertEqual(alone.stdout.split()[2:], ["false", "nil"], alone.stderr)
        profile = self.record(*command, **harness.as_ordinary_user())
        own, others, recording, _ = profile.process.stdout.split()
        own, others, zones = float(own) * 1e9, float(others) * 1e9, profile.zones()
        self.assertEqual(recording, "true")
        expected = {"task": 2, "task/step": 6, "update": 4, "draw": 4, "tiny": 1000}
        self.assertEqual(counts(profile), expected)
        self.assertNotIn("zone", self.warnings(profile))
        for path in ("task", "task/step", "update"):
            self.assert_near(zones[path]["cpu_ns"], own)
        self.assert_near(zones["draw"]["cpu_ns"], others)
        self.assertGreater(zones["task"]["wall_ns"], own + others)
        counters = {name: (c["last"], c["min"], c["max"]) for name, c in profile.counters().items()}
        self.assertEqual(counters["ticks"], (1000, 1, 1000))
        self.assertEqual(counters["half"], (-500, -500, -0.5))
        self.assertEqual(counters["level"], (-500, -500, 499))
        frames = profile.report["frames"]
        self.assertEqual(frames["count"], 4)
        self.assert_near(frames["total_ns"], zones["update"]["wall_ns"] + zones["draw"]["wall_ns"])
        self.assertTrue(20 * MS <= frames["p50_ns"] <= frames["p99_ns"] == frames["max_ns"])
        log = [(line["text"], "coroutine" in line) for line in profile.report["log"]]
        self.assertEqual(log, [("first", False), ('<second>\n"\ufffd', True)])
        profile.thread("director")
        tasks = {task["function"]["name"]: task for task in profile.report["tasks"]}
        self.assertEqual((tasks["worker 1"]["count"], tasks["worker 2"]["count"]), (1, 1))
        self.assertIn("worker 2 zones.lua", " ".join(profile.statemap.descriptions.values()))
        self.assertRegex(profile.process.stderr, r"(?s)FRAMES   4 .*ticks 1000.*\n  step +6 ")

    @runtimes.for_each(LUAS)
    def test_errors(self, runtime):
        profile = self.record(*runtime.command, harness.staged("programs/zone_errors.lua"))
        failed = {"cut": 1, "cut/deeper": 1}
        closed = {"resumer": 1, "resumer/next": 1}
        for scene in ("main", "coroutine"):
            failed |= {f"{scene}/cut": 103, f"{scene}/cut/deeper": 103, f"{scene}/other": 1}
            closed |= {scene: 1, f"{scene}/next": 2, f"{scene}/kept": 1, f"{scene}/kept/next": 1}
        self.assertEqual(counts(profile), failed | closed)
        self.assertEqual(counts(profile, "failed"), failed)
        self.assertIn("416 zones were closed by an error", self.warnings(profile))

    @runtimes.for_each(SEES_NO_ERRORS)
    def test_an_unseen_error_is_found_by_samples(self, runtime):
        code = """coroutine.wrap(function()
            pcall(function() lp.begin_zone('cut') error() end)
            repeat for _ = 1, 1e4 do end until os.clock() > 0.4 end)()"""
        zone = self.record_code(code, runtime.command).zones()["cut"]
        self.assertEqual(zone["failed"], 1)
        self.assertLess(zone["cpu_ns"], 300 * MS)

    @runtimes.for_each([*SEES_NO_ERRORS, runtimes.BY_NAME["lua5.4"]])
    def test_an_error_from_within_a_zone_of_c(self, runtime):
        code = """local fail = package.loadlib(arg[1], 'fail_in_zone')
            coroutine.wrap(function()
                for _ = 1, 3 do pcall(function() lp.begin_zone('lua') fail() end) end
                lp.begin_zone('next') lp.end_zone()
            end)()"""
        flags = ("-shared", "-fPIC", *harness.API_FLAGS)
        module = harness.compile_c("programs/failing_zone.c", None, flags)
        profile = self.record(*runtime.command, self.write("a.lua", PRELUDE + code), module)
        self.assertEqual(counts(profile), {"lua": 3, "lua/c": 3, "next": 1})
        self.assertEqual(counts(profile, "failed"), {"lua": 3, "lua/c": 3})

    @runtimes.for_each([*SEES_NO_ERRORS, runtimes.BY_NAME["lua5.4"]])
    def test_an_error_deep_in_a_recursion(self, runtime):
        code = """local function dive(name, depth)
                lp.begin_zone(name)
                if depth > 1 then dive(name, depth - 1) else assert(name == 'good') end
                lp.end_zone()
            end
            coroutine.wrap(function()
                pcall(dive, 'good', 5000) pcall(dive, 'bad', 5000)
                lp.begin_zone('next') lp.end_zone()
            end)()"""
        profile = self.record_code(code, runtime.command)
        good, bad = ({"/".join([name] * n): 1 for n in range(1, 257)} for name in ("good", "bad"))
        self.assertEqual(counts(profile), good | bad | {"next": 1})
        self.assertEqual(counts(profile, "failed"), bad)

    @runtimes.for_each(WITH_CLOSE)
    def test_to_be_closed(self, runtime):
        code = """
            local function work(fails)
                local _ <close> = lp.zone('scope')
                local _ <close> = setmetatable({}, {__close = lp.end_zone})
                lp.begin_zone('guarded')
                if coroutine.isyieldable() then coroutine.yield() end
                assert(not fails)
            end
            local _ <close> = lp.zone('all')
            lp.begin_zone('plain')
            work() pcall(work, true)
            local wrapped = coroutine.wrap(work)
            wrapped(true) assert(not pcall(wrapped))
            local co = coroutine.create(work)
            coroutine.resume(co) coroutine.close(co)
            wrapped = coroutine.wrap(function() return pcall(work, true) end)
            wrapped() assert(wrapped() == false)
            do local _ <close> = lp.zone('last') lp.begin_zone('forgotten') end
            lp.end_zone()"""
        profile = self.record_code(code, runtime.command)
        inner = {"scope": 2, "scope/guarded": 2, "last": 1, "last/forgotten": 1}
        expected = {"all": 1, "all/plain": 1, "scope": 3, "scope/guarded": 3}
        self.assertEqual(
            counts(profile), expected | {f"all/plain/{p}": n for p, n in inner.items()}
        )
        self.assertEqual(
            counts(profile, "failed"), {"all/plain/scope": 1, "scope": 2, "scope/guarded": 1}
        )
        self.assertEqual(counts(profile, "unbalanced"), {"all/plain/last/forgotten": 1})

    def test_a_zone_may_outlast_a_pcall_that_returns(self):
        code = "pcall(function() lp.begin_zone('a') end) pcall(error) pcall(lp.end_zone)"
        profile = self.record_code(code)
        self.assertEqual((counts(profile), counts(profile, "failed")), ({"a": 1}, {}))

    def test_misuse_is_reported_and_never_fatal(self):
        deep = "for _ = 1, 300 do lp.begin_zone('a') end for _ = 1, 300 do lp.end_zone() end"
        cases = {
            "lp.end_zone()": "none was open",
            "lp.begin_zone('a')": 'still open.*"a"',
            "coroutine.wrap(lp.begin_zone)('a')": 'left open.*"a"',
            deep: r"^Zones more than 256 deep[^(]*\(first seen at .a.\)\.$",
            "lp.gauge('g', {}) lp.count('g', 0/0) lp.gauge('g')": 'not a finite number.*"g"',
            "for i = 1, 70000 do lp.count(i) end": "more than 65,536 names",
        }
        for code, warning in cases.items():
            with self.subTest(code):
                self.assertRegex(self.warnings(self.record_code(code)), warning)

    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_results_are_the_same_without_the_launcher(self, runtime):
        code = """print(lp.frame()) print(lp.log('a')) print(lp.zone('a'):close())
            print(lp.input()) print(type(lp.is_recording()))"""
        command = [*runtime.command, self.write("a.lua", PRELUDE + code)]
        alone = harness.execute(*command, env=harness.WITH_MODULES)
        for done in (alone, self.record(*command).process):
            self.assertEqual(done.stdout, "\n\n\nnil\nboolean\n", done.stderr)

    def test_a_host_may_open_it_in_a_strict_sandbox(self):
        code = """local open = package.loadlib(arg[1], 'luaopen_luaprof')
            package, require = nil
            setmetatable(_G, {__index = function(_, name) error('no global ' .. name) end})
            open().zone('a'):close()"""
        for lua in ("lua5.1", "lua5.4", "luajit"):
            words = (self.write("a.lua", code), harness.STAGE / "api/luaprof.so")
            self.assertEqual(counts(self.profile(harness.need_program(lua), *words)), {"a": 1})

    def test_any_name(self):
        code = (
            "for _, n in ipairs{'', 12, {}, ('x'):rep(999)} do lp.begin_zone(n) lp.end_zone() end"
        )
        self.assertEqual(
            set(counts(self.record_code(code))), {"(no name)", "12", "table", "x" * 255}
        )

    def test_a_pool_names_its_tasks(self):
        code = """
            local co = coroutine.wrap(function() while true do lp.name(coroutine.yield()) end end)
            co() co('read') co('write') co('read')"""
        profile = self.record_code(code)
        tasks = {task["function"]["name"]: task["count"] for task in profile.report["tasks"]}
        self.assertEqual((tasks["read"], tasks["write"]), (2, 1))
        (pool,) = profile.report["coroutines"]
        self.assertEqual((pool["name"], pool["resumes"]), (pool["body"]["name"], 4))

    def test_a_budget_matches_given_names(self):
        code = """
            local function think() lp.name('enemy') coroutine.yield() end
            local function serve(job)
                while true do
                    lp.name(job)
                    for _ = 1, job == 'write' and 5000 or 0 do end
                    job = coroutine.yield()
                end
            end
            for _ = 1, 5 do local step = coroutine.wrap(think) step() step() end
            local pool = coroutine.wrap(serve)
            pool('read') pool('write') pool('read') pool('read')
            lp.begin_zone('update') lp.end_zone()"""
        profile = self.record_code(code, options=["--count-instructions"])
        cases = [
            ("coroutines", "enemy", "max_resumes", 10, 0),
            ("coroutines", "enemy", "max_resumes", 9, 1),
            ("coroutines", "think", "max_resumes", 9, 1),
            ("coroutines", "*", "max_resumes", 14, 0),
            ("coroutines", "read", "max_resumes", 2, 0),
            ("coroutines", "read", "max_resumes", 1, 1),
            ("coroutines", "read", "max_instructions", 1000, 0),
            ("coroutines", "write", "max_instructions", 5000, 1),
            ("coroutines", "write", "max_instructions", 6000, 0),
            ("functions", "enemy", "max_resumes", 0, 2),
            ("functions", "update", "max_resumes", 0, 2),
        ]
        for scope, match, key, most, status in cases:
            with self.subTest(scope=scope, match=match, key=key, most=most):
                budget = self.write("b.json", json.dumps({scope: [{"match": match, key: most}]}))
                done = harness.execute(
                    harness.LUAPROF, "check", "--budget", budget, profile.recording
                )
                self.assertEqual(done.returncode, status, done.stdout + done.stderr)

    def test_a_frame_with_lost_events_is_left_out(self):
        """The log fills the shared memory, but for the end of a chunk where marks still fit."""
        code = """print() io.flush() io.read()
            local line = ('x'):rep(8000)
            lp.frame()
            for _ = 1, 20000 do lp.log(line) end
            lp.frame() lp.frame() print() io.flush()"""
        run = self.start("lua5.4", self.write("a.lua", PRELUDE + code), env=harness.WITH_MODULES)
        run.stdout.readline()
        run.send_signal(signal.SIGSTOP)
        harness.wait_until(lambda: harness.process_state(run.pid) == "T", "the stop")
        print(file=run.stdin, flush=True)
        run.stdout.readline()
        run.send_signal(signal.SIGCONT)
        report = self.finish(run).report
        self.assertGreater(report["lost_events"], 0)
        self.assertEqual(report["frames"]["count"], 1)

    def test_a_window_has_what_began_before_it(self):
        code = """lp.gauge('g', 7) lp.begin_zone('all')
            local step = coroutine.wrap(function()
                lp.name('stepper') lp.begin_zone('long')
                while true do lp.begin_zone('a') lp.end_zone() coroutine.yield() end
            end)
            for _ = 1, 400000 do step() end
            lp.log('late') os.execute('sleep 0.1') lp.end_zone()"""
        profile = self.record_code(code)
        begin = profile.report["log"][0]["time_ns"] + MS
        report = profile.report_with(f"--begin={begin}ns", "--duration=10ms")
        walls = {zone["path"][0]: zone["wall_ns"] for zone in report["zones"]}
        self.assertEqual(walls, {"all": 10 * MS, "long": 10 * MS})
        self.assertIn({"name": "g", "last": 7, "min": 7, "max": 7}, report["counters"])
        self.assertEqual(report["coroutines"][0]["name"], "stepper")
        self.assertNotIn("zone", " ".join(report["warnings"]))

    def test_luajit_compiles_the_calls_away(self):
        code = """
            for _ = 1, 1e5 do lp.begin_zone('a') lp.zone('b'):close() lp.end_zone() end
            for i = 1, 9 do print((require('jit.util').traceinfo(i) or {}).linktype) end"""
        script = self.write("a.lua", PRELUDE + code)
        done = harness.execute(harness.need_program("luajit"), script, env=harness.WITH_MODULES)
        self.assertIn("loop", done.stdout, done.stderr)
        self.assertNotIn("stitch", done.stdout)

    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.4", "luajit")])
    def test_attach(self, runtime):
        code = """
            for _ = 1, 2 do
                lp.begin_zone('before') print() io.flush()
                repeat os.time() until lp.is_recording() lp.end_zone()
                for _ = 1, 100 do lp.begin_zone('during') lp.end_zone() end
                print() io.flush()
                repeat until not lp.is_recording()
            end"""
        command = [*runtime.command, self.write("a.lua", PRELUDE + code)]
        target = self.spawn(*command, env=harness.WITH_MODULES, **harness.as_target())
        for base in (self.folder / "first", self.folder / "second"):
            target.stdout.readline()
            words = (harness.LUAPROF, "attach", "-o", base, target.pid)
            attach = self.spawn(*words, **harness.as_ordinary_user())
            attach.base = base
            target.stdout.readline()
            attach.send_signal(signal.SIGINT)
            profile = self.finish(attach)
            self.assertEqual(counts(profile), {"during": 100})
            self.assertNotIn("zone", self.warnings(profile))
        self.assertEqual(target.wait(), 0)


class Profile(Api):
    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_with_and_without_the_launcher(self, runtime):
        command = [*runtime.command, harness.staged("programs/profile.lua")]
        profile = self.record(*command)
        for done in (profile.process, harness.execute(*command, env=harness.WITH_MODULES)):
            self.assertEqual(done.returncode, 0, done.stderr)
            rows = [[float(word) for word in line.split()] for line in done.stdout.splitlines()]
            self.assertEqual(len(rows), 4)
            for said, own in rows:
                self.assert_near(said * 1e9, own * 1e9)
        self.assertEqual(counts(profile), {"profile": 6})
        files = {frame["file"] for task in profile.report["tasks"] for frame in [task["function"]]}
        self.assertNotIn("=(luaprof)", files)


class C(Api):
    def check(self, program):
        self.assertEqual(harness.execute(program).stdout.split()[2], "0")
        profile = self.profile(program, **harness.as_ordinary_user())
        moving, nap, recording = map(int, profile.process.stdout.split())
        zones = profile.zones()
        self.assertEqual(recording, 1)
        names = {f"many/{i:0{1 + i % 20}}": 1 for i in range(5000)}
        self.assertEqual(
            counts(profile), {"moving": 1, "thread": 2, "nap": 1, "many": 5000} | names
        )
        self.assert_near(zones["moving"]["cpu_ns"], moving)
        self.assertGreater(zones["moving"]["wall_ns"], moving + 30 * MS)
        self.assert_near(zones["nap"]["wall_ns"], nap)
        self.assertLess(zones["nap"]["cpu_ns"], nap / 4)
        self.assertEqual(profile.counters()["shared"]["last"], 1000)
        self.assertEqual([line["text"] for line in profile.report["log"]], ["done", ""])
        self.assertEqual([t["name"] for t in profile.report["threads"]].count("mover"), 2)

    def test_every_call(self):
        self.check(harness.compile_c("programs/zones.c", flags=harness.API_FLAGS))

    def test_however_it_is_linked(self):
        flags = ("-no-pie", "-fno-pic", "-flto", "-ffunction-sections", "-Wl,--gc-sections", "-s")
        self.check(harness.compile_c("programs/zones.c", flags=harness.API_FLAGS + flags))

    def test_names_that_differ_in_one_byte(self):
        program = harness.compile_c("programs/zone_names.c", None, harness.API_FLAGS)
        lengths = range(1, 51)
        names = ["a" * n for n in lengths]
        names += ["a" * i + "b" + "a" * (n - i - 1) for n in lengths for i in range(n)]
        self.assertEqual(counts(self.profile(program)), dict.fromkeys(names, 3))

    def test_names_that_the_compiler_hashes(self):
        long = ("0123456789" * 7)[:61]
        names = [
            "a",
            "aa",
            "ab",
            "ba",
            "é",
            "è",
            *(long + end for end in ("abc", "abd", "abcd", "abce")),
        ]
        source, program = harness.TESTS / "programs/zone_literals.c", self.folder / "a"
        flags = ("-O2", "-Wall", "-Wextra", "-Wconversion", "-Werror", *harness.API_FLAGS)
        trapping = ("-fsanitize=integer", "-fsanitize-trap=integer")
        for compiler, *more in (["gcc"], ["clang"], ["clang", *trapping]):
            with self.subTest(compiler, more=more):
                harness.execute(
                    harness.need_program(compiler), *flags, *more, source, "-o", program, check=True
                )
                profile = self.profile(program)
                self.assertEqual(profile.process.stdout, "2\n")
                self.assertEqual(counts(profile), dict.fromkeys(names, 6))

    def test_a_jump_out_of_a_write_leaves_no_half_record(self):
        profile = self.profile(harness.compile_c("programs/zone_jumps.c", None, harness.API_FLAGS))
        if profile.process.stdout != "1\n":
            self.skipTest("reading the clock cannot be made to fault here")
        lost = profile.report["lost_events"]
        self.assertNotIn("damaged", " ".join(profile.report["warnings"]))
        self.assertIn(lost, range(1, 1025))
        self.assertEqual(counts(profile), {"brief": 2001 - lost // 2})

    def test_a_handler_may_fork_in_a_write_and_return(self):
        program = harness.compile_c("programs/zone_forks.c", None, harness.API_FLAGS)
        profile = self.profile(program)
        self.assertEqual(profile.process.stdout, "0 of 100 children failed\n")
        self.assertLess(
            profile.report["lost_events"], 1000, "calls that never blocked count as lost"
        )

    def test_one_file_with_a_later_header_keeps_the_program_unlinked(self):
        """All files of a program share one pointer, and that one might call past the table."""
        header = (harness.SOURCE / "api/luaprof.h").read_text()
        later = self.write("later.c", re.sub(r"(#define LUAPROF_VERSION) \d+", r"\1 99", header))
        present = self.write("a.c", '#include <luaprof.h>\nint main(void) { luaprof_zone("a"); }\n')
        for sources in ((present, later), (later, present)):
            harness.execute("cc", *harness.API_FLAGS, *sources, "-o", self.folder / "a", check=True)
            profile = self.profile(self.folder / "a")
            self.assertEqual(counts(profile), {})
            self.assertIn("a later luaprof", " ".join(profile.report["warnings"]))

    def test_disabled(self):
        flags = (*harness.API_FLAGS, "-DLUAPROF_DISABLE")
        self.assertEqual(
            counts(self.profile(harness.compile_c("programs/zones.c", flags=flags))), {}
        )

    def test_the_header_suits_c99_and_cpp(self):
        source = self.write("a.c", '#include <luaprof.h>\nint main(void) { luaprof_zone("a"); }\n')
        for compiler in (("cc", "-std=c99"), (harness.need_program("g++"), "-xc++")):
            strict = ("-Wall", "-Wextra", "-Wpedantic", "-Werror", *harness.API_FLAGS)
            harness.execute(*compiler, *strict, source, "-o", self.folder / "a", check=True)
            self.assertEqual(counts(self.profile(self.folder / "a")), {"a": 1})


class Shipping(Api):
    @runtimes.for_each(LUAS)
    def test_run_offers_the_module_only_to_a_program_that_asks(self, lua):
        code = """local before = package.cpath
            assert(not pcall(require, 'profile') and package.cpath == before)
            require('luaprof').count('found')
            assert(package.cpath:sub(1, #before) == before)"""
        profile = self.profile(
            *lua.command, self.write("a.lua", code), **harness.as_ordinary_user()
        )
        self.assertEqual(profile.counters()["found"]["last"], 1)

    def test_the_programs_own_module_comes_first(self):
        self.write("luaprof.lua", "return 'its own'")
        code = "os = nil print((require 'luaprof'))"
        for words in (("lua5.4", "-e", code), ("luajit", "-e", code[9:])):
            self.assertEqual(self.profile(*words, cwd=self.folder).process.stdout, "its own\n")

    def test_the_rockspec(self):
        source = harness.copy(harness.SOURCE / "api", self.folder / "api")
        tree = self.folder / "tree"
        words = ("make", "--lua-version=5.3", "--deps-mode=none", f"--tree={tree}")
        done = harness.execute(harness.need_program("luarocks"), *words, cwd=source)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        env = {**harness.WITH_MODULES, "LUA_CPATH": f"{tree}/lib/lua/5.3/?.so"}
        code = (
            PRELUDE
            + "local p = require 'profile' lp.begin_zone('a') p.start() p.stop() lp.end_zone()"
        )
        self.assertEqual(
            counts(self.profile("lua5.3", "-e", code, env=env)), {"a": 1, "a/profile": 1}
        )

    def test_the_annotations_list_every_function(self):
        code = """for _, name in ipairs{'luaprof', 'profile'} do
            local real, declared = require(name), dofile(arg[1] .. name .. '.lua')
            for key in pairs(real) do assert(declared[key], key) end
            for key in pairs(declared) do assert(real[key], key) end end"""
        words = ("lua5.4", self.write("a.lua", code), f"{harness.SOURCE}/api/types/")
        self.assertEqual(harness.execute(*words, env=harness.WITH_MODULES).stderr, "")

    def test_the_example(self):
        example = harness.copy(harness.SOURCE / "examples/game.lua", self.folder)
        profile = self.record("lua5.4", example, "30")
        self.assertEqual(profile.report["frames"]["count"], 30)
        self.assertEqual(profile.zones()["update/physics"]["count"], 30)
        self.assertGreater(profile.counters()["enemies"]["max"], 0)
