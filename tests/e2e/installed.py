"""What every installation must do. `make installcheck` and scripts/check-package run `Given`."""

import os
import re
import shlex
from pathlib import Path

import harness
import runtimes
import tutorial
import watching
from harness import execute, need_program

SCRIPT = """
    local luaprof, profile = require("luaprof"), require("profile")
    local function worker() while true do coroutine.yield() end end
    local resume = coroutine.wrap(worker)
    luaprof.begin_zone("all")
    profile.start()
    for _ = 1, 100 do resume() end
    profile.stop()
    luaprof.end_zone()
"""
# Besides the calls of calls.def: Lua's entries, what changes a process's reach, and some others.
EXPORTS = """
    lua_call lua_callk lua_close lua_closethread lua_cpcall lua_load lua_loadx lua_pcall lua_pcallk
    lua_resetthread lua_resume lua_yieldk
    execl execle execlp execv execve execveat execvp execvpe fexecve posix_spawn posix_spawnp
    chroot mlockall pivot_root prctl prlimit prlimit64 pthread_create setns setresuid setreuid
    setrlimit setrlimit64 setuid syscall
    __asan_default_options luaprof_control luaprof_early
""".split()
# What the library asks its loader for, and can do without.
OPTIONAL = {"_r_debug", "_dl_debug_addr", "__uClibc_main", "__gmon_start__", "luaprof_early"}
OPTIONAL |= {f"_ITM_{verb}TMCloneTable" for verb in ("register", "deregister")}
OPTIONAL |= {f"__{verb}_frame_info" for verb in ("register", "deregister")}


def zones_of(profile):
    return {path: zone["count"] for path, zone in profile.zones().items()}


def exports_of(library):
    """Without the names of symbol versions, which are absolute, and two that musl adds."""
    listing = execute(need_program("readelf"), "--wide", "--dyn-syms", library).stdout
    return set(re.findall(r"(?:GLOBAL|WEAK) +\w+ +\d+ (\w+)", listing)) - {"_init", "_fini"}


def needs_of(library):
    listing = execute(need_program("readelf"), "--dynamic", library).stdout
    return set(re.findall(r"NEEDED.*\[([^.]*)", listing))


class Libraries:
    """For a case with a `libdir`. These only read the files, so they suit any processor."""

    def test_the_library_exports_only_what_it_must(self):
        table = (harness.SOURCE / "src/wire/calls.def").read_text()
        wrapped = re.findall(r"^LP_(?:\w*CALL\([^,]+, |LOCK\()(\w+)", table, re.M)
        closing = (harness.SOURCE / "preload/waits/closing.def").read_text()
        wrapped += re.findall(r"^LP_CLOSING\([^,]+, (\w+)", closing, re.M)
        by_hand = re.findall(r"^LP_BY_HAND\((\w+)", table, re.M)
        exports = exports_of(self.libdir / "luaprof/libluaprof-preload.so")
        self.assertEqual(exports - set(by_hand), {*wrapped, *EXPORTS} - set(by_hand))

    def test_a_module_exports_only_its_opener(self):
        for name in ("luaprof", "profile"):
            self.assertEqual(exports_of(self.libdir / f"lua/5.4/{name}.so"), {f"luaopen_{name}"})

    def test_no_loader_can_refuse_the_library(self):
        """It would not start the program either."""
        library = self.libdir / "luaprof/libluaprof-preload.so"
        listing = execute(need_program("readelf"), "--wide", "--dyn-syms", "-rd", library).stdout
        self.assertEqual(re.findall(r"GLOBAL +\w+ +UND \w+|IRELATIVE|NEED", listing), [])
        self.assertRegex(listing, r"JUMP_SLOT +0+ luaprof_early ")

    def check_calls_are_in(self, libcs, name):
        library = self.libdir / "luaprof/libluaprof-preload.so"
        listing = execute(need_program("readelf"), "--wide", "--dyn-syms", library).stdout
        calls = set(re.findall(r"WEAK +\w+ +UND (\w+)", listing)) - OPTIONAL
        self.assertIn("mmap", calls)
        self.assertEqual(calls - exports_of(harness.need(list(libcs), name)[0]), set())

    def test_musl_has_all_that_the_library_calls(self):
        self.check_calls_are_in(Path("/lib").glob("ld-musl-*"), "musl")

    def test_the_oldest_glibc_has_all_that_the_library_calls(self):
        libcs = runtimes.CACHE.glob("glibc-2.12/*/sysroot/lib64/libc.so.6")
        self.check_calls_are_in(libcs, "glibc 2.12 from scripts/install-test-hosts")

    def test_what_programs_load_needs_only_libc(self):
        glibc = {"libc", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
        libraries = [*self.libdir.glob("luaprof/**/*.so"), *self.libdir.glob("libluaprof*.so")]
        self.assertEqual(len(libraries), 5)
        for library in libraries:
            if "preload" not in library.name and not harness.IS_MUSL:
                self.assertIn("libc", needs_of(library), library)
            self.assertLessEqual(needs_of(library), glibc, library)


class Works(Libraries):
    """For a case with a `bindir` and a `libdir`, both below its `destdir` if it has one."""

    destdir = ""

    @property
    def luaprof(self):
        return self.bindir / "luaprof"

    def as_user(self, version="5.4"):
        """Root stays root only for a prefix that nobody else can reach."""
        is_open = all(folder.stat().st_mode & 1 for folder in self.bindir.parents)
        environment = {
            "PATH": os.environ["PATH"],
            "LUA_CPATH": f"{self.libdir}/lua/{version}/?.so",
            "LD_LIBRARY_PATH": str(self.libdir),
        }
        user = harness.as_ordinary_user() if is_open else {}
        return {"env": environment, "cwd": self.folder, **user}

    def succeed(self, *command, **options):
        done = execute(*command, **(options or self.as_user()))
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def record(self, *command, version="5.4"):
        self.succeed(self.luaprof, "run", "-o", "out", "--", *command, **self.as_user(version))
        return harness.Profile(self.folder / "out")

    def check_lua(self, *command, version):
        profile = self.record(*command, self.write("app.lua", SCRIPT), version=version)
        self.assertEqual(profile.coroutine("worker")["resumes"], 100)
        self.assertEqual(zones_of(profile), {"all": 1, "all/profile": 1})

    def test_a_static_lua_with_the_modules(self):
        self.check_lua(need_program("lua5.4"), version="5.4")
        self.succeed(self.luaprof, "view", "--no-open", "-o", "page.html", "out.luaprof")
        self.assertIn("app.lua", (self.folder / "page.html").read_text())

    def test_a_shared_lua_with_the_modules(self):
        self.check_lua(harness.compile_c("runtimes/run_script.c", "lua5.1"), version="5.1")

    def test_it_preloads_its_own_library(self):
        path = self.succeed(self.luaprof, "run", "-q", "printenv", "LD_PRELOAD").strip()
        self.assertTrue(Path(path).samefile(self.libdir / "luaprof/libluaprof-preload.so"), path)

    def test_the_live_page(self):
        code = "local l = require 'luaprof' repeat line = l.input() until line print(line)"
        lua = (need_program("lua5.4"), "-e", code)
        process = self.spawn(self.luaprof, "run", "-q", "--live", *lua, **self.as_user())
        live = watching.Live(process)
        self.assertIn("<script", live.get("/"))
        harness.wait_until(lambda: live.ask("/console", b"hello").status == 200, "the console")
        self.assertEqual((process.stdout.readline(), process.wait()), ("hello\n", 0))

    def test_the_header_and_remotery(self):
        search = {
            "PKG_CONFIG_LIBDIR": str(self.libdir / "pkgconfig"),
            "PKG_CONFIG_SYSROOT_DIR": str(self.destdir),
        }
        flags = self.succeed(need_program("pkg-config"), "--cflags", "luaprof", env=search)
        libraries = (f"-L{self.libdir}", "-lluaprof-remotery")
        flags = (*shlex.split(flags), f"-I{harness.SOURCE}", "-flto", *libraries)
        program = harness.compile_c("programs/zones_both_ways.c", None, flags)
        self.assertEqual(zones_of(self.record(program)), {"header": 1, "header/remotery": 1})


class Given(Works, harness.Case):
    @classmethod
    def setUpClass(cls):
        cls.destdir = os.environ["LUAPROF_DESTDIR"]
        cls.bindir = Path(cls.destdir + os.environ["LUAPROF_BINDIR"])
        cls.libdir = Path(cls.destdir + os.environ["LUAPROF_LIBDIR"])

    def test_the_tutorial(self):
        examples = self.bindir.parent / "share/doc/luaprof/examples"
        tutorial.follow(self, self.bindir, examples, **self.as_user())

    def test_run_finds_its_own_module(self):
        options = self.as_user()
        del options["env"]["LUA_CPATH"]
        code = "print(require('luaprof').is_recording())"
        lua = (need_program("lua5.4"), "-e", code)
        self.assertEqual(self.succeed(self.luaprof, "run", "-q", *lua, **options), "true\n")
