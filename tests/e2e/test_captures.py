"""CPU time by line and by native function, from the kernel's captures of registers and C stacks."""

import collections
import os
import re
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
        if not harness.perf_is_allowed() or os.uname().machine != "x86_64":
            raise unittest.SkipTest("needs perf events on x86-64")

    def captured(self, *command, options=FAST, **run_options):
        self.need_captures()
        return self.profile(*command, options=options, **run_options)

    def assert_split(self, shown, own, points):
        """A share has an error by chance too: three of its standard deviations at 2,500 samples."""
        shown, own = shares({key: shown[key] for key in own}), shares(own)
        with self.despite_steal():
            for key, share in own.items():
                self.assertAlmostEqual(shown[key], share, delta=points + 3, msg=(key, shown, own))


class Lines(Case):
    @runtimes.for_each([*PUC, LATEST, INTERPRETED, COMPILED])
    def test_split_between_lines(self, variant):
        command = [*variant.runtime.command, program("lines.lua"), 0.4, *variant.arguments]
        profile = self.captured(*command)
        own = {int(line): seconds for line, seconds in own_figures(profile).items()}
        self.assert_split(by_line(profile), own, 2)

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
        profile = self.captured(
            *command, options=["--rate=3000"], **pinned, **harness.as_ordinary_user()
        )
        own = own_figures(profile)
        self.assert_split(by_function(profile), own, 3)


class Native(Case):
    def module(self, package):
        return harness.compile_module("programs/cpu/busy.c", package)

    def assert_native_split(self, profile, own):
        shown = by_native(profile)
        shown["kernel"] = shown["in_kernel"] + shown["[kernel] (system call or page fault)"]
        self.assert_split(shown, own, 3)

    @runtimes.for_each([*PUC[::2], COMPILED, Variant("ffi", LUAJIT, ("ffi",)), INTERPRETED])
    def test_split_under_the_lua_caller(self, variant):
        command = [*variant.runtime.command, program("busy.lua"), 0.3, *variant.arguments]
        profile = self.captured(*command, env=self.module(variant.runtime.name))
        self.assert_native_split(profile, own_figures(profile))
        self.assertRegex(native_stacks(profile), r"drive[^\n]*;busy_round[^;]*;heavy")
        self.assertNotIn("heavy", by_function(profile))
        if os.geteuid() == 0:
            self.assertGreater(by_native(profile)["[kernel] getrandom"], 0)

    def test_an_ordinary_user_sees_time_in_the_kernel(self):
        user = harness.as_ordinary_user()
        profile = self.captured(
            "lua5.4", program("busy.lua"), 0.3, env=self.module("lua5.4"), **user
        )
        self.assert_native_split(profile, own_figures(profile))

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

    def test_after_attach(self):
        self.need_captures()
        source = f"print('ok') io.flush() io.read() arg = {{ 0.3 }} dofile('{program('busy.lua')}')"
        target = self.target(
            "lua5.4", "-e", source, env=self.module("lua5.4"), **harness.as_target()
        )
        attach = self.attach(*FAST, target.pid)
        target.stdin.write("\n")
        target.stdin.flush()
        own = {key: float(seconds) for key, seconds in map(str.split, target.stdout)}
        self.assert_native_split(self.finish(attach), own)

    def test_symbols_tell_what_the_interpreter_does(self):
        source = "while os.clock() < 0.1 do local t = {} for i = 1, 1e4 do t[i + 0.5] = i end end"
        shown = by_native(self.captured(*LATEST.runtime.command, "-e", source))
        self.assertGreater(shown["(rehashing a table)"], 0)
        self.assertNotIn("luaV_execute", shown)

    @runtimes.for_each([*PUC, COMPILED, INTERPRETED])
    def test_the_collector_is_told_from_the_code_that_allocates(self, variant):
        source = (
            "local kept = {} while os.clock() < 0.2 do for i = 1, 5e4 do kept[i] = { i } end end"
        )
        options = ["-joff"] if variant.arguments else []
        profile = self.captured(*variant.runtime.command, *options, "-e", source)
        shown, timed = by_function(profile), profile.report["gc"]["cpu_ns"]
        own = {"(garbage collector)": timed, "main chunk": shown.total() - timed}
        self.assert_split(shown, own, 3)

    def host(self):
        built = self.folder / "host"
        compiler = harness.need_program("c++")
        harness.execute(compiler, "-O1", "-o", built, program("mangled.cc"), check=True)
        return built

    def assert_host_is_named(self, profile):
        shown = by_native(profile)
        for name in ("main", "game::World<unsigned int>::step", "game::Scene<impl a::Paint>::draw"):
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
