"""An aarch64 luaprof under qemu-user. scripts/check-aarch64 builds it, and runs these.

No handler for aarch64 programs is registered with the kernel, so the launcher starts a second
qemu, whose own loader passes over the library and leaves it to the guest's.
"""

import os
import re
from pathlib import Path

import harness
import installed
from harness import execute, need_program

SYSROOT = Path(os.environ["LUAPROF_SYSROOT"])
PREFIX = Path(os.environ["LUAPROF_PREFIX"])
QEMU = (need_program("qemu-aarch64"), "-L", SYSROOT)
LUAPROF = (*QEMU, PREFIX / "bin/luaprof")
SHARED = {"5.1": "-llua5.1", "5.4": "-llua5.4"}
UNHOOKED = {"5.1": "-lluajit-5.1", "5.4": "-l:liblua5.4.a"}


class Emulated(installed.Libraries, harness.Case):
    libdir = PREFIX / "lib"

    def build(self, source, *flags):
        program = self.folder / Path(source).stem
        compiler = (need_program("aarch64-linux-gnu-gcc"), f"--sysroot={SYSROOT}", "-o", program)
        done = execute(*compiler, harness.TESTS / source, *flags, "-lm", "-Wl,-E")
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

    def record(self, *command, version="5.4"):
        words = (*LUAPROF, "run", "-o", self.folder / "out", "--", *QEMU, *command)
        done = execute(*words, env=self.environment(version))
        self.assertEqual(done.returncode, 0, done.stderr)
        return harness.Profile(self.folder / "out")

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

    def test_other_luas_run_unharmed_and_are_explained(self):
        script = self.write("app.lua", installed.SCRIPT)
        for version, library in UNHOOKED.items():
            with self.subTest(library):
                profile = self.record(self.lua(version, library), script, version=version)
                warnings = " ".join(profile.report["warnings"])
                self.assertIn("is not hooked, because code is only patched on x86-64", warnings)

    def test_doctor_says_what_does_not_work(self):
        program = self.lua("5.4", UNHOOKED["5.4"])
        said = self.doctor(*LUAPROF, "doctor", program)
        self.assertIn("GAP code patching code is only patched on x86-64", said)
        self.assertRegex(said, "GAP attaching [^.]* only on x86-64")
        self.assertIn("GAP hook route none, because code is only patched on x86-64", said)
        self.assertIn("for another processor", self.doctor(harness.LUAPROF, "doctor", program))

    def test_the_header_and_remotery(self):
        flags = (f"-I{PREFIX}/include", f"-I{harness.SOURCE}", f"-Wl,-rpath,{self.libdir}")
        library = self.environment()["REMOTERY"]
        profile = self.record(self.build("programs/zones_both_ways.c", *flags, library))
        self.assertEqual(installed.zones_of(profile), {"header": 1, "header/remotery": 1})

    def test_remotery_s_handlers_in_luajit_s_compiled_loops(self):
        """They need the library to read the code of LuaJIT's callbacks."""
        luajit = self.lua("5.1", UNHOOKED["5.1"])
        driver = f"arg = {{...}} assert(jit.status()) dofile('{harness.TESTS}/remotery/hot.lua')"
        for when in ("early", "late"):
            done = execute(*QEMU, luajit, self.write("a.lua", driver), when, env=self.environment())
            self.assertEqual((done.returncode, done.stderr), (0, ""))
