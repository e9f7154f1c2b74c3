"""libluaprof-remotery.so. The programs check what their handlers see; these, the recording."""

import os
import re
from pathlib import Path

import harness
import runtimes
import watching

LIBRARY = harness.STAGE / "api/libluaprof-remotery.so"
LUAJITS = [runtimes.BY_NAME[name] for name in ("luajit", "libluajit", "openresty")]
INTERPRETERS = [runtime for runtime in LUAJITS if runtime.interpreter]
LINKED = (f"-I{harness.SOURCE}", str(LIBRARY), f"-Wl,-rpath,{LIBRARY.parent}")


def script(name):
    return harness.staged(f"remotery/{name}.lua")


def counts(profile, key="count"):
    return {path: zone[key] for path, zone in profile.zones().items() if zone[key]}


def log_of(profile):
    return [line["text"] for line in profile.report["log"]]


class Remotery(harness.Case):
    def setUp(self):
        super().setUp()
        environment = {
            "REMOTERY": str(LIBRARY),
            "LUA_PATH": f"{Path(script('binding')).parent}/?.lua;;",
            "LIBGL_ALWAYS_SOFTWARE": "1",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }
        self.options = {"env": os.environ | environment, **harness.as_ordinary_user()}

    def alone(self, *command):
        done = harness.execute(*command, **self.options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def both_ways(self, *command):
        self.alone(*command)
        return self.profile(*command, **self.options)


class Library(Remotery):
    def test_exports_the_api_alone_and_needs_only_libc(self):
        header = (harness.SOURCE / "api/remotery/abi.h").read_text()
        declared = re.findall(r"^\w.*?(\w+)\(.*\);$", header, re.M)
        symbols = harness.execute("nm", "-D", "--defined-only", LIBRARY).stdout.split()[2::3]
        symbols = set(symbols) - {"_init", "_fini"}  # which musl adds
        self.assertEqual((len(symbols), sorted(symbols)), (43, sorted(declared)))
        needed = re.findall(r"NEEDED.*\[(\w+)", harness.execute("readelf", "-d", LIBRARY).stdout)
        self.assertEqual(set(needed) - {"libdl", "libpthread"}, {"libc"})


class Samples(Remotery):
    @runtimes.for_each(LUAJITS)
    def test_every_call(self, runtime):
        profile = self.both_ways(*runtime.command, script("samples"))
        frame = {"frame": 3, "frame/plain": 6, "frame/work": 6}
        frame |= {"frame/descend": 3, "frame/descend/bottom": 3}
        endless = dict.fromkeys(("endless", "endless/a", "endless/sent", "endless/b"), 1)
        others = {"first": 1, "coloured": 4, "left open": 1, "left open/again": 1}
        self.assertEqual(counts(profile), frame | endless | others)
        inner, outer = (1000 * float(word) for word in profile.process.stdout.split())
        self.assertTrue(0.99 * inner <= profile.zones()["frame/work"]["wall_ns"] <= 1.01 * outer)
        self.assertEqual(profile.report["frames"]["count"], 2)
        self.assertEqual(log_of(profile), ["one", "", "<two>"])
        profile.thread("the game's main thread")

    @runtimes.for_each(LUAJITS)
    def test_coroutines_and_errors(self, runtime):
        profile = self.both_ways(*runtime.command, script("mishaps"))
        found = counts(profile)
        tasks = {path: found[path] for path in found if path.split("/")[0] in ("a", "b")}
        self.assertEqual(tasks, {"a": 1, "a/step": 1, "b": 1, "b/step": 1})
        self.assertEqual((found["frame"], found["frame/cut"], found["recovered"]), (3, 3, 1))
        self.assertEqual(counts(profile, "unbalanced"), {"frame": 3, "frame/cut": 3})
        self.assertEqual(counts(profile, "failed"), {"dies": 1})
        self.assertIn("when none was open", " ".join(profile.report["warnings"]))

    def test_memory_is_bounded(self):
        self.alone("luajit", script("endless"))

    @runtimes.for_each(INTERPRETERS)
    def test_handlers_in_compiled_loops(self, runtime):
        self.alone(*runtime.command, script("hot"))
        self.alone(*runtime.command, script("hot"), "late")

    def test_threads_in_c(self):
        profile = self.both_ways(harness.compile_c("remotery/threads.c", None, LINKED))
        self.assertEqual(profile.process.stdout, "2000 4000 4\n")
        self.assertEqual(counts(profile), {"job": 2000, "job/part": 4000})
        last = {name: counter["last"] for name, counter in profile.counters().items()}
        self.assertEqual(last, {f"workers/w{number}": 500 for number in range(4)})

    def test_a_lua_handler_gets_other_threads_trees_on_its_own(self):
        threads = harness.compile_c("remotery/threads.c", None, ("-shared", "-fPIC", *LINKED))
        code = f"""
            local ffi, rmt = require("ffi"), require("binding")
            ffi.cdef("void run_threads(void);")
            local trees = rmt.gather()
            rmt.C.CreateGlobalInstance()
            ffi.load("{threads}").run_threads()
            io.write(#trees, " ")
            rmt.C._rmt_MarkFrame() rmt.C._rmt_MarkFrame()
            print(#trees, trees[1].text)"""
        self.assertEqual(self.alone("luajit", "-e", code), "0 2000\tjob(part*2)\n")

    def test_a_lua_handler_that_is_changing_stays_off_other_threads(self):
        threads = harness.compile_c("remotery/threads.c", None, ("-shared", "-fPIC", *LINKED))
        self.assertEqual(self.alone("luajit", script("toggle"), threads), "0\n")


class Properties(Remotery):
    @runtimes.for_each(LUAJITS)
    def test_types_groups_and_frames(self, runtime):
        counters = self.both_ways(*runtime.command, script("properties")).counters()
        draws = counters.pop("draws")
        self.assertEqual((draws["min"], draws["max"], draws["last"]), (12, 16, 16))
        values = {"Bool": 1, "S32": -5, "U32": 4e9, "F32": 0.5, "S64": -(2**40), "U64": 2**63}
        values |= {"F64": 0.1, "anew": 0}
        own = {name for name in counters if not name.startswith("Lua heap")}
        self.assertEqual(own, {f"game/types/{name}" for name in values})
        for name, value in values.items():
            found = counters[f"game/types/{name}"]["last"]
            self.assertAlmostEqual(found, value, delta=abs(value) * 1e-12)


class Console(Remotery):
    def converse(self, live, program, *lines):
        for line in lines:
            live.send(line)
            self.assertEqual(program.stdout.readline(), line + "\n")

    @runtimes.for_each(INTERPRETERS)
    def test_lines_reach_a_hot_loop(self, runtime):
        for loop in ("frames", "samples", "wrapped", "properties"):
            with self.subTest(loop):
                command = (*runtime.command, script("console"), loop)
                process = self.start(*command, options=("-q", "--live"), **self.options)
                live = watching.Live(process)
                self.assertEqual(process.stdout.readline(), "hot\n")
                self.converse(live, process, "spawn <3>", "quit")
                zones = counts(self.finish(process))
                self.assertEqual(sum(zones[path] for path in zones if "command" in path), 2)

    def test_lines_reach_a_game_that_was_hot_before_the_attach(self):
        options = self.options | harness.as_target()
        game = self.spawn("luajit", script("console"), "frames", **options)
        self.assertEqual(game.stdout.readline(), "hot\n")
        command = (harness.LUAPROF, "attach", "-q", "--live", "-o", "attached", game.pid)
        launcher = self.spawn(*command, **harness.as_ordinary_user())
        self.converse(watching.Live(launcher), game, "late", "quit")
        self.assertEqual((game.wait(), launcher.wait()), (0, 0))

    def test_a_handler_may_outlive_its_lua(self):
        code = """
            local ffi, C = require("ffi"), require("binding").C
            ffi.cdef([[void *luaL_newstate(void), luaL_openlibs(void *), lua_close(void *);
                int luaL_loadstring(void *, const char *), lua_pcall(void *, int, int, int);]])
            C.CreateGlobalInstance()
            local other = ffi.C.luaL_newstate()
            ffi.C.luaL_openlibs(other)
            ffi.C.luaL_loadstring(other, [[local rmt = require("binding")
                rmt.settings.input_handler = print rmt.C._rmt_MarkFrame()]])
            assert(ffi.C.lua_pcall(other, 0, 0, 0) == 0)
            ffi.C.lua_close(other)
            print(C._rmt_MarkFrame())"""
        self.assertEqual(self.alone("luajit", "-e", code), "0\n")

    def test_a_handler_in_c(self):
        program = harness.compile_c("remotery/threads.c", None, LINKED)
        process = self.start(program, "console", options=("-q", "--live"), **self.options)
        live = watching.Live(process)
        self.assertEqual(process.stdout.readline(), "2000 4000 4\n")
        self.converse(live, process, "quit")
        self.finish(process)


class OpenGL(Remotery):
    def test_each_kind_of_context(self):
        runtimes.library_file("libEGL_mesa.so.0")
        self.alone("luajit", script("opengl"), "core")
        for kind in ("core", "compatible", "es"):
            with self.subTest(kind):
                profile = self.profile("luajit", script("opengl"), kind, **self.options)
                on_gpu = {path: zone for path, zone in profile.zones().items() if zone["gpu"]}
                found = {path: zone["count"] for path, zone in on_gpu.items()}
                self.assertEqual(found, {"scene": 5, "scene/sky": 5, "scene/ground": 5})
                total, took = (1000 * float(word) for word in profile.process.stdout.split())
                self.assertAlmostEqual(on_gpu["scene"]["wall_ns"], total, delta=10_000)
                self.assertTrue(0.2 * took < total < took, (total, took))
                self.assertEqual(log_of(profile), [])

    def test_without_a_context_the_log_says_so_once(self):
        code = """
            local C = require("binding").C
            C.CreateGlobalInstance() C._rmt_BindOpenGL()
            for _ = 1, 3 do C._rmt_BeginOpenGLSample("a", nil) C._rmt_EndOpenGLSample() end
            C._rmt_UnbindOpenGL()"""
        expected = "luaprof: OpenGL samples are left out: no context is current"
        self.assertEqual(log_of(self.both_ways("luajit", "-e", code)), [expected])
