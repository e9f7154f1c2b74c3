"""The Luas that the tests run on. scripts/install-test-hosts provides them all."""

import functools
import os
import re
import unittest
from dataclasses import dataclass
from pathlib import Path

import harness

CACHE = Path(os.environ.get("LUAPROF_TEST_HOSTS", "/var/cache/luaprof-test-hosts"))
DEBIAN = CACHE / "debian"
OPENRESTY_LIBRARIES = DEBIAN / "usr/lib/x86_64-linux-gnu"

# Link flags for a static Lua whose functions luaprof cannot find.
UNSEARCHABLE = ("-s", "-Wl,--no-eh-frame-hdr")


def need_cached(path):
    harness.need(path.exists(), f"{path}; run scripts/install-test-hosts")
    return str(path)


def blind_spots(profile):
    """The warnings that say a Lua was not seen whole. Others depend on the machine and its load."""
    about_lua = "out of reach|not hooked|cannot be (hooked|watched)|differ too|No Lua|no symbols"
    return [warning for warning in profile.report["warnings"] if re.search(about_lua, warning)]


def library_file(name):
    path = harness.execute("cc", f"-print-file-name={name}").stdout.strip()
    harness.need(os.path.isabs(path), f"the library {name}")
    if harness.IS_MUSL and b"\0libc.so.6\0" in Path(path).read_bytes():
        harness.need(False, f"the library {name}, for musl")
    return os.path.normpath(path)


def luajit_has_gc64():
    return not harness.execute("luajit", "-e", "assert(require('ffi').abi('gc64'))").returncode


def is_old_luajit(runtime):
    """Before 2021, as in Debian 11, it lacks string buffers, and luaprof cannot read its traces."""
    lacks = "os.exit(pcall(require, 'string.buffer') and 1 or 0)"
    return "luajit" in runtime.name and not harness.execute("luajit", "-e", lacks).returncode


def need_recent_luajit(runtime=None):
    """docs/reference/runtimes.md lists what differs in an old one."""
    if is_old_luajit(runtime or BY_NAME["luajit"]):
        raise unittest.SkipTest("needs a LuaJIT of 2021 or later")


def need_own_allocators(runtime):
    if runtime.is_jit and not luajit_has_gc64():
        raise unittest.SkipTest("without GC64, LuaJIT takes no allocator of its host's")


def need_lua_5_4_3():
    """Earlier releases close variables and count C calls in other ways."""
    version = harness.execute("lua5.4", "-v").stdout.split()[1]
    if int(version.split(".")[2]) < 3:
        raise unittest.SkipTest("needs Lua 5.4.3 or later")


def mangled_names(library):
    """Those of a Lua with C++ linkage, by their plain names."""
    found = re.findall(rb"\0(_Z(\d+)(lua\w+))", Path(library).read_bytes())
    return {rest[: int(size)].decode(): whole.decode() for whole, size, rest in found}


# From Debian 13 it has C++ linkage, so luaprof's exports do not stand in front of it.
CPP_NAMES = next(map(mangled_names, Path("/usr/lib").glob("*/liblua5.4-c++.so")), {})


@functools.cache
def cpp_linkage_flags():
    """They let a C program call that library."""
    header = harness.STAGE / "cpp_linkage.h"
    header.write_text("".join(f"#pragma redefine_extname {a} {b}\n" for a, b in CPP_NAMES.items()))
    return (f"-include{header}",)


@dataclass(frozen=True)
class Runtime:
    """A Lua as an interpreter, which has it built in, or as a library."""

    name: str
    version: str  # how the report's version starts
    route: str
    interpreter: str | Path | None = None  # a name in PATH, or a file in the cache
    package: str | None = None  # for pkg-config
    headers: Path | None = None
    library: Path | None = None

    @property
    def is_jit(self):
        return self.version.startswith("LuaJIT")

    @property
    def is_mangled(self):
        """No C module can be loaded into such a Lua."""
        return self.package == "lua5.4-c++" and bool(CPP_NAMES)

    @property
    def language(self):
        return (5, 1) if self.is_jit else (5, int(self.version[6]))

    def build(self, source, flags=()):
        """Compiles tests/SOURCE against this library."""
        if self.is_mangled:
            flags += cpp_linkage_flags()
        if not self.library:
            return harness.compile_c(source, self.package, flags)
        if self.headers:
            flags += (f"-I{self.headers}",)
        else:
            flags += tuple(harness.package_flags(self.package, "--cflags"))
        flags += (need_cached(self.library), f"-Wl,-rpath,{self.library.parent}")
        return harness.compile_c(source, None, flags)

    @property
    def shared_object(self):
        """The library's file."""
        if self.library:
            return need_cached(self.library)
        (flag,) = harness.package_flags(self.package, "--libs-only-l")
        return library_file(f"lib{flag[2:]}.so")

    def build_static(self, source, flags=()):
        """Compiles tests/SOURCE with this library's archive, which Debian's packages have."""
        headers = harness.package_flags(self.package, "--cflags")
        if self.is_mangled:
            flags += cpp_linkage_flags()
        archive = self.shared_object.removesuffix(".so") + ".a"
        return harness.compile_c(source, None, (*flags, *headers, archive))

    @property
    def command(self):
        """The words that run the script named after them."""
        if isinstance(self.interpreter, Path):
            return [need_cached(self.interpreter)]
        if self.interpreter:
            return [harness.need_program(self.interpreter)]
        return [self.build("runtimes/run_script.c")]


def debian(number):
    name, version = f"lua{number}", f"Lua {number}."
    return [
        Runtime(name, version, "patched", interpreter=name),
        Runtime(f"lib{name}", version, "interposed", package=name),
    ]


def conda(release):
    home, version = CACHE / f"lua-{release}", f"Lua {release}"
    files = {"headers": home / "include", "library": home / "lib/liblua.so"}
    return [
        Runtime(f"lua{release}", version, "patched", interpreter=home / "bin/lua"),
        Runtime(f"liblua{release}", version, "interposed", **files),
    ]


ALL = [
    *debian("5.1"),
    *debian("5.2"),
    *debian("5.3"),
    *debian("5.4"),
    Runtime(
        "liblua5.4-c++", "Lua 5.4.", "patched" if CPP_NAMES else "interposed", package="lua5.4-c++"
    ),
    *conda("5.4.6"),
    *conda("5.4.8"),
    *conda("5.5.0"),
    Runtime("luajit", "LuaJIT 2.1", "patched", interpreter="luajit"),
    Runtime("libluajit", "LuaJIT 2.1", "patched", package="luajit"),
    Runtime("openresty", "LuaJIT 2.1", "patched", interpreter=DEBIAN / "usr/bin/luajit"),
    Runtime(
        "libopenresty",
        "LuaJIT 2.1",
        "patched",
        package="luajit",
        library=OPENRESTY_LIBRARIES / "libluajit-5.1.so.2",
    ),
]
BY_NAME = {runtime.name: runtime for runtime in ALL}
INTERPRETERS = [runtime for runtime in ALL if runtime.interpreter]
LIBRARIES = [runtime for runtime in ALL if not runtime.interpreter]
FAMILIES = [BY_NAME[f"lua{end}"] for end in ("5.1", "5.2", "5.3", "5.4", "5.5.0", "jit")]
ARCHIVES = [BY_NAME[f"liblua{end}"] for end in ("5.1", "5.2", "5.3", "5.4", "jit")]


def for_each(rows):
    """Decorates a method that takes a row, to make a test of it for each. A row has a `name`."""

    class Expansion:
        def __init__(self, method):
            self.method = method

        def __set_name__(self, owner, name):
            delattr(owner, name)
            for row in rows:
                suffix = re.sub(r"\W", "_", row.name)
                setattr(owner, f"{name}_{suffix}", lambda case, row=row: self.method(case, row))

    return Expansion
