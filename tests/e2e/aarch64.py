"""An aarch64 luaprof under qemu-user. scripts/check-aarch64 builds it, and runs these.

No handler for aarch64 programs is registered with the kernel, so the launcher starts a second
qemu, whose own loader passes over the library and leaves it to the guest's.
"""

import os
import re
from pathlib import Path

import harness
import installed
import runtimes
import test_allocations
from harness import execute, need_program

SYSROOT = Path(os.environ["LUAPROF_SYSROOT"])
PREFIX = Path(os.environ["LUAPROF_PREFIX"])
QEMU = (need_program("qemu-aarch64"), "-cpu", "max,pauth-impdef=on", "-L", SYSROOT)
LUAPROF = (*QEMU, PREFIX / "bin/luaprof")
SHARED = {"5.1": "-llua5.1", "5.4": "-llua5.4"}
PATCHED = {"5.1": "-lluajit-5.1", "5.4": "-l:liblua5.4.a"}


class Emulated(installed.Libraries, harness.Case):
    libdir = PREFIX / "lib"

    def build(self, source, *flags):
        program = self.folder / Path(source).stem
        compiler = (need_program("aarch64-linux-gnu-gcc"), f"--sysroot={SYSROOT}", "-o", program)
        done = execute(
            *compiler,
            harness.TESTS / source,
            *flags,
            "-mbranch-protection=standard",
            "-lm",
            "-Wl,-E",
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return program

    def lua(self, version, library):
        return self.build("runtimes/run_script.c", f"-I{SYSROOT}/usr/include/lua{version}", library)

    def environment(self, version="5.4"):
        return {
            "LUA_CPATH": f"{self.libdir}/lua/{version}/?.so",
            "LUA_PATH": f"{harness.TESTS}/remotery/?.lua",
            "REMOTERY": f"{self.libdir}/libluaprof-remotery.so",
        }

    def record(self, *command, version="5.4", options=()):
        words = (*LUAPROF, "run", *options, "-o", self.folder / "out", "--", *QEMU, *command)
        done = execute(*words, env=self.environment(version))
        self.assertEqual(done.returncode, 0, done.stderr)
        return harness.Profile(self.folder / "out", done)

    def doctor(self, *words):
        return re.sub(r"\s+", " ", execute(*words).stdout)

    def test_a_shared_lua_is_interposed(self):
        nap = "local function nap() os.execute('/bin/sleep 0.1') end coroutine.wrap(nap)()"
        script = self.write("app.lua", installed.SCRIPT + nap)
        for version, library in SHARED.items():
            with self.subTest(version):
                profile = self.record(self.lua(version, library), script, version=version)
                self.assertEqual(
                    [lua["hooked"] for lua in profile.report["runtimes"]], ["interposed"]
                )
                self.assertEqual(profile.coroutine("worker")["resumes"], 100)
                self.assertEqual(installed.zones_of(profile), {"all": 1, "all/profile": 1})
                [wait] = [wait for wait in profile.report["waits"] if wait["call"] == "system"]
                self.assertEqual(harness.names_in(wait["stack"]), ["nap"])

    def test_a_static_lua_and_luajit_are_patched(self):
        script = self.write("app.lua", installed.SCRIPT)
        for version, library in PATCHED.items():
            with self.subTest(library):
                lua = self.lua(version, library)
                profile = self.record(lua, script, version=version)
                self.assertEqual([lua["hooked"] for lua in profile.report["runtimes"]], ["patched"])
                self.assertEqual(profile.coroutine("worker")["resumes"], 100)
                self.assertEqual(runtimes.blind_spots(profile), [])

    def test_a_program_with_a_loader_and_no_c_library_starts(self):
        self.record(self.build("programs/bare.c", "-pie", "-nostdlib", "-Wl,--as-needed"))

    def test_each_kind_of_entry_is_moved_or_declined(self):
        code = (f"-I{harness.SOURCE}", harness.SOURCE / "src/arch/aarch64.c")
        done = execute(*QEMU, self.build("programs/aarch64_entries.c", *code))
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "", ""))

    def test_each_line_gets_its_bytes_and_the_collector_is_timed(self):
        for version, library in PATCHED.items():
            with self.subTest(library):
                command = (self.lua(version, library), test_allocations.ALLOCATING, 16)
                profile = self.record(*command, options=("--memory-rate=1KB",))
                test_allocations.Shares.check_shares(self, profile, profile.process.stdout)
                self.assertGreater(profile.report["gc"]["cycles"], 10)

    def test_a_lua_with_tagged_pointers_is_left_alone(self):
        tags = ("-E", "GLIBC_TUNABLES=glibc.mem.tagging=1")
        script = self.write("app.lua", installed.SCRIPT)
        profile = self.record(*tags, self.lua("5.4", SHARED["5.4"]), script)
        self.assertIn("its pointers carry memory tags", " ".join(profile.report["warnings"]))

    def test_doctor_knows_what_can_be_patched(self):
        program = self.lua("5.4", PATCHED["5.4"])
        said = self.doctor(*LUAPROF, "doctor", program)
        self.assertIn("ok code patching", said)
        self.assertIn("ok hook route patched", said)
        self.assertIn("for another processor", self.doctor(harness.LUAPROF, "doctor", program))

    def test_the_header_and_remotery(self):
        flags = (f"-I{PREFIX}/include", f"-I{harness.SOURCE}", f"-Wl,-rpath,{self.libdir}")
        library = self.environment()["REMOTERY"]
        profile = self.record(self.build("programs/zones_both_ways.c", *flags, library))
        self.assertEqual(installed.zones_of(profile), {"header": 1, "header/remotery": 1})

    def test_remotery_s_handlers_in_luajit_s_compiled_loops(self):
        """They need the library to read the code of LuaJIT's callbacks."""
        luajit = self.lua("5.1", PATCHED["5.1"])
        driver = f"arg = {{...}} assert(jit.status()) dofile('{harness.TESTS}/remotery/hot.lua')"
        for when in ("early", "late"):
            done = execute(*QEMU, luajit, self.write("a.lua", driver), when, env=self.environment())
            self.assertEqual((done.returncode, done.stderr), (0, ""))
