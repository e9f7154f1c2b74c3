"""Programs for musl. Debian has no Lua for it, so they link those for glibc, with some shims."""

import platform
from pathlib import Path

import harness
import runtimes

SHIMS = str(harness.TESTS / "runtimes/musl_shims.c")
# For the kernel's headers and Lua's. musl's own come first.
HEADERS = ("-idirafter/usr/include", f"-idirafter/usr/include/{platform.machine()}-linux-gnu")


def build(source, flags=()):
    flags = (*HEADERS, "-Wl,--eh-frame-hdr", *flags)
    return harness.compile_c(source, None, flags, harness.need_program("musl-gcc"))


def with_lua(source, name, shared=False):
    """`name` is that of one of runtimes.ARCHIVES."""
    runtime = runtimes.BY_NAME[name]
    file = runtime.shared_object if shared else runtime.shared_object.removesuffix(".so") + ".a"
    link = ("-Wl,-E,--allow-shlib-undefined", f"-Wl,-rpath,{Path(file).parent}")
    return build(source, (*harness.package_flags(runtime.package, "--cflags"), SHIMS, file, *link))
