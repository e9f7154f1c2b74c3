"""CPU time by line and by native function, from the kernel's captures of registers and C stacks."""

import collections
import os
import re
import shlex
import socket
import unittest
from pathlib import Path

import attaching
import harness
import runtimes

Variant = collections.namedtuple("Variant", "name runtime arguments")
LUAJIT = runtimes.BY_NAME["luajit"]
PUC = [Variant(name, runtimes.BY_NAME[name], ()) for name in ("lua5.1", "lua5.3", "lua5.4")]
LATEST = Variant("lua5.5.0", runtimes.BY_NAME["lua5.5.0"], ())
INTERPRETED = Variant("luajit-interpreted", LUAJIT, ("interpret",))
COMPILED = Variant("luajit", LUAJIT, ())
FAST = ["--rate=8000"]


def program(name):
    return harness.staged(f"programs/cpu/{name}")


def shares(weights):
    """In points."""
    total = sum(weights.values())
    return collections.Counter({key: 100 * weight / total for key, weight in weights.items()})


def by_line(profile, member="self_ns"):
    times = collections.Counter()
    for row in profile.report["lines"]:
        times[row["function"]["line"]] += row[member]
    return times


def by_function(profile):
    times = collections.Counter()
    for row in profile.report["functions"]:
        times[row["function"]["name"]] += row["self_ns"]
    del times["(not sampled)"]
    return times


def by_native(profile, member="total_ns"):
    times = collections.Counter()
    for row in profile.report["native"]:
        in_kernel = row["object"] == "[kernel]"
        times[f"[kernel] {row['name']}" if in_kernel else row["name"]] += row[member]
    return times


def own_figures(profile):
    pairs = (line.split() for line in profile.process.stdout.splitlines())
    return {key: float(seconds) for key, seconds in pairs}


def native_stacks(profile):
    done = harness.execute(
        harness.LUAPROF, "export", "--format=folded", "--native", "-o", "-", profile.recording
    )
    return done.stdout


class Case(attaching.Case):
    def need_captures(self):
        if not harness.perf_is_allowed():
            raise unittest.SkipTest("needs perf events")

    def captured(self, *command, options=FAST, **run_options):
        self.need_captures()
        return self.profile(*command, options=options, **run_options)

    def many_samples(self, measure, least=8000):
        """Adds up runs until chance moves a share by about half a point. `measure` makes a run,
        and gives its profile, the times that it shows, and those that the program measured."""
        samples, shown, own = 0, collections.Counter(), collections.Counter()
        for _ in range(40):
            profile, more_shown, more_own = measure()
            samples += profile.report["samples"]["count"]
            shown.update(more_shown)
            own.update(more_own)
            if samples >= least:
                return shown, own
        raise AssertionError(f"only {samples} samples")

    def assert_split(self, shown, own, points):
        shown, own = shares({key: shown[key] for key in own}), shares(own)
        with self.despite_steal():
            for key, share in own.items():
                self.assertAlmostEqual(shown[key], share, delta=points, msg=(key, shown, own))


class Lines(Case):
    @runtimes.for_each([*PUC, LATEST, INTERPRETED, COMPILED])
    def test_split_between_lines(self, variant):
        command = [*variant.runtime.command, program("lines.lua"), 0.55, *variant.arguments]

        def measure():
            profile = self.captured(*command)
            own = {int(line): seconds for line, seconds in own_figures(profile).items()}
            return profile, by_line(profile), own

        # Lua 5.3 has its lines from readings, of which a busy machine allows fewer.
        self.assert_split(*self.many_samples(measure), 3 if variant.name == "lua5.3" else 2)

    def test_a_loop_with_another_name_or_none(self):
        objcopy = harness.need_program("objcopy")
        built = runtimes.BY_NAME["liblua5.4"].build_static("runtimes/run_script.c", ("-no-pie",))
        script = self.write("app.lua", f"arg = {{ 0.15 }} dofile('{program('cold_lines.lua')}')")
        for change in ("--redefine-sym=luaV_execute=run_bytecode", "--strip-symbol=luaV_execute"):
            harness.execute(objcopy, change, built, self.folder / "host", check=True)
            profile = self.captured(self.folder / "host", script)
            exact = by_line(profile) - by_line(profile, "estimated_ns")
            in_loop = sum(exact[line] for line in (6, 7, 8, 12))
            self.assert_sampled(profile, in_loop, by_function(profile).total(), 0.7)

    @runtimes.for_each([PUC[2], COMPILED])
    def test_code_that_took_over_an_address_is_not_mistaken_for_the_old(self, variant):
        command = [*variant.runtime.command, program("reloaded.lua"), 0.4]
        profile = self.captured(*command, options=["--rate=1000"])
        shown, own = by_function(profile), own_figures(profile)
        self.assertGreater(shown["less"], own["less"] * 1e9 / 3, (shown, own))

    def test_a_c_function_that_ends_in_a_tail_call_keeps_its_time(self):
        source = """local file = io.open("/dev/null", "w") file:setvbuf("no")
            while os.clock() < 0.2 do for _ = 1, 1000 do file:write("x") end end"""
        shown = shares(by_function(self.captured("lua5.3", "-e", source)))
        self.assertLess(shown["main chunk"], 40, shown)

    def test_without_perf_events_the_collector_of_luajit_has_its_line(self):
        source = (
            "local kept = {} while os.clock() < 0.2 do\nfor i = 1, 5e4 do kept[i] = {i} end end"
        )
        profile = self.profile("luajit", "-joff", "-e", source, options=["--scheduler=proc"])
        folded = ("export", "--format=folded", "--by=line", "-o", "-", profile.recording)
        stacks = harness.execute(harness.LUAPROF, *folded).stdout
        self.assertRegex(stacks, r":2\b[^;\n]*;\(garbage collector\)")

    @runtimes.for_each([PUC[0], PUC[2], LATEST, INTERPRETED])
    def test_lines_that_hardly_run_get_no_time(self, variant):
        command = [*variant.runtime.command, program("cold_lines.lua"), 0.15, *variant.arguments]
        profile = self.captured(*command)
        exact = shares(by_line(profile) - by_line(profile, "estimated_ns"))
        self.assertGreater(sum(exact[line] for line in (6, 7, 8, 12)), 98, exact)
        self.assertLess(
            profile.report["samples"]["estimated"], profile.report["samples"]["count"] / 4
        )

    def test_without_perf_events_a_stale_line_is_marked(self):
        profile = self.profile(
            "lua5.4", program("cold_lines.lua"), 0.1, options=["--scheduler=proc"]
        )
        self.assertEqual(by_line(profile), by_line(profile, "estimated_ns"))
        self.assertTrue(by_line(profile))

    def test_check_and_compare_mark_an_estimate(self):
        self.write("budget.json", '{"functions": [{"match": "main chunk", "max_cpu": "1ms"}]}')
        loop = (
            "luajit -e 'local x = 0 while os.clock() < %s do for i = 1, 1e6 do x = x + i end end'"
        )
        without_perf = harness.refusing("perf_event_open")
        for words in (
            ("check", "--budget=budget.json", "--", *shlex.split(loop % 0.1)),
            ("compare", "--runs=5", loop % 0.01, loop % 0.06),
        ):
            done = harness.execute(*without_perf, harness.LUAPROF, *words, cwd=self.folder)
            self.assertRegex(done.stdout + done.stderr, r"main\s+chunk.*\s?.*\s+\(estimated\)")

    def test_a_hog_is_blamed_on_a_line_that_runs(self):
        self.need_captures()
        source = f"""
            arg = {{ 0.2 }}
            local waiter = coroutine.wrap(function() coroutine.yield() end)
            waiter()
            coroutine.wrap(loadfile("{program("cold_lines.lua")}"))()
            waiter()
        """
        profile = self.profile("lua5.4", "-e", source)
        (hog,) = profile.report_with("--stall=100ms")["findings"]
        self.assertIn(hog["stack"][0]["line"], (6, 7, 8, 12))

    def test_an_inlined_function_gets_its_time_or_a_mark(self):
        runtimes.need_recent_luajit()
        for scheduler in self.each_scheduler():
            options = [f"--scheduler={scheduler}", "--rate=4000"]
            profile = self.profile("luajit", program("inlined.lua"), 0.2, options=options)
            lines = shares(by_line(profile))
            self.assertEqual(lines.most_common(1)[0][0], 5, (scheduler, lines))
            marked = by_line(profile, "estimated_ns")[5] / by_line(profile)[5]
            if scheduler == "perf":
                self.assertGreater(lines[5], 80, lines)
            self.assertEqual(marked > 0.5, scheduler == "proc")

    @runtimes.for_each([PUC[2], COMPILED])
    def test_sharing_a_cpu_does_not_favour_system_calls(self, variant):
        cpu = min(os.sched_getaffinity(0))
        pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}
        self.spawn("sh", "-c", "while :; do :; done", **pinned)
        command = [*variant.runtime.command, program("clock.lua"), 0.3]

        def measure():
            profile = self.captured(
                *command, options=["--rate=3000"], **pinned, **harness.as_ordinary_user()
            )
            return profile, by_function(profile), own_figures(profile)

        self.assert_split(*self.many_samples(measure, 3000), 3)

    def test_without_perf_events_a_preempted_thread_is_not_blamed_where_it_stopped(self):
        cpu = min(os.sched_getaffinity(0))
        pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}
        self.spawn("sh", "-c", "while :; do :; done", **pinned)
        command = ["lua5.4", program("clock.lua"), 0.5]
        profile = self.profile(*command, options=["--scheduler=proc"], **pinned)
        (clock,) = [
            row["self_ns"] - row["estimated_ns"]
            for row in profile.report["functions"]
            if row["function"]["name"] == "os.clock"
        ] or [0]
        self.assertLess(clock, by_function(profile).total() / 5)


class Native(Case):
    def module(self, package):
        return harness.compile_module("programs/cpu/busy.c", package)

    def assert_native_split(self, record):
        """`record` makes a run, and gives its profile and what the program measured."""
        profiles = []

        def measure():
            profile, own = record()
            profiles.append(profile)
            shown = by_native(profile)
            shown["kernel"] = shown["in_kernel"] + shown["[kernel] (system call or page fault)"]
            return profile, shown, own

        self.assert_split(*self.many_samples(measure, 4000), 3)
        return profiles[-1]

    def run_busy(self, variant, **options):
        command = [*variant.runtime.command, program("busy.lua"), 0.55, *variant.arguments]
        profile = self.captured(*command, env=self.module(variant.runtime.name), **options)
        return profile, own_figures(profile)

    @runtimes.for_each([*PUC[::2], COMPILED, Variant("ffi", LUAJIT, ("ffi",)), INTERPRETED])
    def test_split_under_the_lua_caller(self, variant):
        if variant.name == "ffi":
            runtimes.need_recent_luajit()
        profile = self.assert_native_split(lambda: self.run_busy(variant))
        self.assertRegex(native_stacks(profile), r"drive[^\n]*;busy_round[^;]*;heavy")
        self.assertNotIn("heavy", by_function(profile))
        if os.geteuid() == 0:
            call = "getrandom" if () < attaching.GLIBC < (2, 41) else "(system call)"  # see busy.c
            self.assertGreater(by_native(profile)[f"[kernel] {call}"], 0)

    def test_an_ordinary_user_sees_time_in_the_kernel(self):
        self.assert_native_split(lambda: self.run_busy(PUC[2], **harness.as_ordinary_user()))

    def test_a_wrapped_call_is_named_with_either_scheduler(self):
        source = (
            'local file = io.open("/dev/urandom") while os.clock() < 0.15 do file:read(1 << 20) end'
        )
        for scheduler in self.each_scheduler():
            options = [f"--scheduler={scheduler}"]
            profile = self.profile(
                "lua5.4", "-e", source, options=options, **harness.as_ordinary_user()
            )
            shown = by_native(profile, "self_ns")
            self.assertEqual(shown.most_common(1)[0][0], "[kernel] read", (scheduler, shown))

    def attach_to_busy(self):
        source = f"print('ok') io.flush() io.read() arg = {{ 0.6 }} dofile('{program('busy.lua')}')"
        target = self.target(
            "lua5.4", "-e", source, env=self.module("lua5.4"), **harness.as_target()
        )
        attach = self.attach(*FAST, target.pid)
        target.stdin.write("\n")
        target.stdin.flush()
        own = {key: float(seconds) for key, seconds in map(str.split, target.stdout)}
        return self.finish(attach), own

    def test_after_attach(self):
        self.need_captures()
        self.assert_native_split(self.attach_to_busy)

    def test_symbols_tell_what_the_interpreter_does(self):
        source = "while os.clock() < 0.1 do local t = {} for i = 1, 1e4 do t[i + 0.5] = i end end"
        shown = by_native(self.captured(*LATEST.runtime.command, "-e", source))
        self.assertGreater(shown["(rehashing a table)"], 0)
        self.assertNotIn("luaV_execute", shown)

    @runtimes.for_each([*PUC, COMPILED, INTERPRETED])
    def test_the_collector_is_told_from_the_code_that_allocates(self, variant):
        runtimes.need_recent_luajit(variant.runtime)
        source = (
            "local kept = {} while os.clock() < 0.2 do for i = 1, 5e4 do kept[i] = { i } end end"
        )
        options = ["-joff"] if variant.arguments else []

        def measure():
            command = [*variant.runtime.command, *options, "-e", source]
            profile = self.captured(*command, options=["--rate=3000"])
            shown, timed = by_function(profile), profile.report["gc"]["cpu_ns"]
            own = {"(garbage collector)": timed, "main chunk": shown.total() - timed}
            return profile, shown, own

        # Both figures are estimates, and on this loop they differ by up to five points on average.
        self.assert_split(*self.many_samples(measure, 3000), 8)

    def host(self):
        built = self.folder / "host"
        compiler = harness.need_program("c++")
        runtimes.library_file("libstdc++.so.6")
        harness.execute(compiler, "-O1", "-o", built, program("mangled.cc"), check=True)
        return built

    def assert_host_is_named(self, profile):
        shown = by_native(profile)
        rust = ("game::Scene<impl a::Paint>::draw", "<game::World as game::Store>::save")
        for name in ("main", "game::World<unsigned int>::step", *rust):
            self.assertGreater(shown[name], 20 * harness.MS, shown)

    def test_the_host_outside_lua_in_cpp_and_rust(self):
        host = self.host()
        profile = self.captured(host)
        host.unlink()
        profile.report = profile.report_with()
        self.assert_host_is_named(profile)
        self.assertEqual(by_function(profile).most_common(1)[0][0], "(outside Lua)")

    def test_debug_files_are_found_and_no_server_is_asked(self):
        host, debug = self.host(), self.folder / "host.debug"
        objcopy = harness.need_program("objcopy")
        harness.execute(objcopy, "--only-keep-debug", host, debug, check=True)
        harness.execute(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", host, check=True)
        self.assert_host_is_named(self.captured(host))

        cache = self.folder / "cache"
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        server.setblocking(False)
        urls = "http://{}:{}".format(*server.getsockname())
        env = {**os.environ, "DEBUGINFOD_CACHE_PATH": str(cache), "DEBUGINFOD_URLS": urls}
        debug = debug.rename(self.folder / "elsewhere")
        nameless = by_native(self.captured(host, env=env), "self_ns")
        self.assertRegex(nameless.most_common(1)[0][0], r"^host\+0x[0-9a-f]+$")
        self.assertRaises(BlockingIOError, server.accept)

        notes = harness.execute(harness.need_program("readelf"), "-n", host).stdout
        place = Path(cache, re.search(r"Build ID: (\w+)", notes)[1], "debuginfo")
        place.parent.mkdir(parents=True)
        debug.rename(place)
        self.assert_host_is_named(self.captured(host, env=env))
