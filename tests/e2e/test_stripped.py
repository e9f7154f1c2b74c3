"""A static Lua with no symbols, whose functions luaprof finds by their machine code."""

import os
import shutil
import signal
import struct
from pathlib import Path

import attaching
import harness
import musl
import runtimes
import test_runtimes
from runtimes import BY_NAME, for_each

HOST = "runtimes/run_script.c"
LUA, JIT = BY_NAME["liblua5.4"], BY_NAME["libluajit"]
ARCHIVES = [*runtimes.ARCHIVES, BY_NAME["liblua5.4-c++"]]

DT_FLAGS_1, DF_1_PIE = 0x6FFFFFFB, 1 << 27

GARBAGE = """
local function litter()
    for i = 1, 200000 do LAST = { i, tostring(i) } end
end
if jit then jit.off() end
litter()
collectgarbage()
"""


BUGS = """
local function burn(seconds)
    local stop = os.clock() + seconds
    repeat for _ = 1, 100000 do end until os.clock() > stop
end
local function hog() coroutine.yield() burn(0.3) end
local function block() coroutine.yield() os.execute("sleep 0.3") end
local function fail() coroutine.yield() error("on purpose") end
local tasks = { coroutine.create(hog), coroutine.create(block), coroutine.create(fail) }
for _ = 1, 2 do
    for _, task in ipairs(tasks) do coroutine.resume(task) end
end
"""

SPINS = """
local function spin()
    while os.clock() < 0.5 do for _ = 1, 100000 do end end
end
coroutine.wrap(function() spin() end)()
"""


def build(runtime, *flags):
    if "c++" in runtime.name:
        flags += ("-Wl,--no-as-needed", "-lstdc++")
    return runtime.build_static(HOST, flags)


def patched_places(pid, program):
    """Where a process's code starts to differ from its program's file."""
    own = {m: data for m, data in attaching.own_bytes(pid).items() if m.path == program}
    code = [mapping for mapping in own if "x" in mapping.rights]
    loaded = b"".join(own[mapping] for mapping in code)
    stored = Path(program).read_bytes()[code[0].start - min(mapping.start for mapping in own) :]
    changed = [at for at, (a, b) in enumerate(zip(loaded, stored, strict=False)) if a != b]
    return {at for at, last in zip(changed, [-8, *changed], strict=False) if at - last > 4}


class StrippedCase(test_runtimes.RuntimeCase, attaching.Case):
    def strip(self, program, *options):
        stripped = str(self.folder / "stripped")
        harness.execute(
            harness.need_program("objcopy"), "-S", *options, program, stripped, check=True
        )
        return stripped

    def check_whole(self, profile, runtime=LUA, runs=1):
        self.check_program(profile, runs)
        self.assertEqual({found["hooked"] for found in profile.report["runtimes"]}, {"patched"})
        self.assertTrue(profile.report["runtimes"][0]["version"].startswith(runtime.version))
        self.assertEqual(runtimes.blind_spots(profile), [])


class AsWithSymbols(StrippedCase):
    def places_patched_in(self, program):
        script = self.write(
            "waits.lua",
            "collectgarbage() print(io.open('/proc/self/stat'):read('*n')) io.flush() io.read()",
        )
        process = self.start(program, script)
        places = patched_places(int(process.stdout.readline()), program)
        self.finish(process)
        return places

    @for_each(ARCHIVES)
    def test_the_same_functions_are_patched(self, runtime):
        program = build(runtime)
        named = self.places_patched_in(program)
        searched = self.places_patched_in(self.strip(program))
        self.assertGreater(len(searched), 8)
        self.assertLessEqual(searched, named)
        # LuaJIT's lua_load only calls lua_loadx, and the hook on OpenResty's reset does nothing.
        has_reset = runtime.is_jit and b"lua_resetthread\0" in Path(program).read_bytes()
        # Without GC64, the two that make a state are not found; a collection shows the allocator.
        makers = 2 * (runtime.is_jit and not runtimes.luajit_has_gc64())
        self.assertEqual(len(named - searched), runtime.is_jit + has_reset + makers)

    @for_each(ARCHIVES)
    def test_resumes_and_stacks(self, runtime):
        self.check_whole(self.profile(self.strip(build(runtime)), self.program), runtime)

    @for_each([LUA, JIT])
    def test_collector_and_allocations(self, runtime):
        program, script = build(runtime), self.write("garbage.lua", GARBAGE)
        named, searched = (
            self.profile(host, script).report for host in (program, self.strip(program))
        )
        for part, figure in (("memory", "allocated_bytes"), ("gc", "cycles")):
            self.assertTrue(searched[part]["complete"])
            self.assertAlmostEqual(searched[part][figure] / named[part][figure], 1, delta=0.25)

    @for_each(ARCHIVES)
    def test_findings(self, runtime):
        program, script = build(runtime), self.write("bugs.lua", BUGS)
        named, searched = (
            sorted(
                (found["kind"], [(frame["name"], frame["line"]) for frame in found["stack"]][-1])
                for found in self.profile(host, script).report_with("--stall=200ms")["findings"]
            )
            for host in (program, self.strip(program))
        )
        self.assertEqual([kind for kind, _ in named], ["blocked", "error", "hog"])
        self.assertEqual(searched, named)

    def test_fixed_address_and_unused_functions_dropped(self):
        host = build(LUA, "-s", "-no-pie", "-Wl,--gc-sections", "-Wl,-z,noseparate-code")
        self.check_whole(self.profile(host, self.program))

    def test_only_some_functions_are_exported(self):
        host = build(LUA, "-s", "-Wl,--export-dynamic-symbol=lua_pcallk")
        self.check_whole(self.profile(host, self.program))

    @for_each([LUA, JIT])
    def test_attaching_twice(self, runtime):
        puppet = self.puppet(self.strip(build(runtime)))
        before = attaching.constants(puppet.pid)
        for _ in range(2):
            self.check_records(puppet)
        after = attaching.constants(puppet.pid)
        self.assertTrue(all(after[mapping] == data for mapping, data in before.items()))


class FoundLater(StrippedCase):
    def test_children(self):
        host = self.strip(build(LUA))
        command = f"cd {self.folder}; ./stripped {self.program}; {host} {self.program}"
        self.check_whole(self.profile("sh", "-c", command), runs=2)

    def test_child_for_musl(self):
        flags = (*harness.package_flags(LUA.package, "--cflags"), musl.SHIMS, "-s")
        host = musl.build(HOST, (*flags, LUA.shared_object.removesuffix(".so") + ".a"))
        self.check_whole(self.profile("sh", "-c", '"$@"; true', "sh", host, self.program))

    def library(self):
        """The archives make no library, but a program serves as one without its flag for that."""
        program = Path(build(LUA, "-s", "-pie", "-Wl,--export-dynamic-symbol=main")).read_bytes()
        flagged, plain = (struct.pack("QQ", DT_FLAGS_1, flags) for flags in (DF_1_PIE, 0))
        library = self.folder / "libgame.so"
        library.write_bytes(program.replace(flagged, plain))
        return library

    def test_library_that_hides_its_lua(self):
        host = harness.compile_c("runtimes/run_library.c", None)
        self.check_whole(self.profile(host, self.library(), self.program))

    def test_waiting_under_a_filter_that_kills_for_a_futex(self):
        confined = [harness.compile_c("programs/sandboxed.c", None), "futexless"]
        with self.subTest("library"):
            self.check_whole(self.profile(*confined, "load", self.library(), self.program))
        with self.subTest("child"):
            profile = self.profile(*confined, "execv", build(LUA, "-s"), self.program)
            self.assertIn("suspended\n", profile.process.stdout)

    def run_after(self, number):
        """Starts a stripped child after luaprof has had a signal, and waits for its output."""
        command = f"echo ready; read line; {build(LUA, '-s')} {self.program}"
        process = self.start("sh", "-c", command)
        self.assertEqual(process.stdout.readline(), "ready\n")
        os.kill(process.pid, number)
        harness.wait_until(lambda: harness.process_state(process.pid) in "TZ", "the signal")
        print(file=process.stdin, flush=True)
        self.assertEqual(process.stdout.readline(), "suspended\n")
        return process

    def test_launcher_is_dead(self):
        self.run_after(signal.SIGKILL)

    def test_launcher_is_stopped(self):
        process = self.run_after(signal.SIGSTOP)
        os.kill(process.pid, signal.SIGCONT)
        self.assertRegex(
            " ".join(runtimes.blind_spots(self.finish(process))), "did not search it in time"
        )


class InDoubt(StrippedCase):
    def test_no_unwind_tables(self):
        profile = self.profile(build(LUA, *runtimes.UNSEARCHABLE), self.program)
        self.check_only_threads(profile, "not hooked, because it has neither symbols nor unwind")

    def test_debug_file_needs_no_search(self):
        program = build(LUA, "-Wl,--no-eh-frame-hdr")
        debug = shutil.copy(program, self.folder / "host.debug")
        host = self.strip(program, f"--add-gnu-debuglink={debug}")
        self.check_whole(self.profile(host, self.program))

    def test_messages_alone_make_no_lua(self):
        profile = self.profile(harness.compile_c("runtimes/decoy.c", None, ("-s",)))
        self.assertEqual(profile.process.stdout, "0\n")
        self.assertRegex(" ".join(runtimes.blind_spots(profile)), "cannot be told for certain")


class Unhooked(StrippedCase):
    def check_sampled(self, *command):
        script = self.write("spins.lua", SPINS)
        for scheduler in self.each_scheduler():
            profile = self.profile(*command, script, options=("--scheduler", scheduler))
            self.assertRegex(profile.process.stderr, r"\nspin spins.lua:2 ")
            self.assertTrue(profile.report["warnings"])
            self.assertNotIn("threads' states", " ".join(runtimes.blind_spots(profile)))

    def static_host(self):
        return build(LUA, "-s", "-static", "-Wl,--gc-sections", *harness.quiet_linker())

    def test_static_program(self):
        self.check_sampled(self.static_host())

    def test_static_child(self):
        self.check_sampled("sh", "-c", '"$@"; true', "sh", self.static_host())

    def test_declined_lua(self):
        self.check_sampled(build(LUA, *runtimes.UNSEARCHABLE))
