"""`make install` and `make uninstall`, into the places that people choose."""

import contextlib
import os
import tempfile
from pathlib import Path

import harness
import installed


def make(*words):
    """The folders are given to make alone, so the build stays as it was configured."""
    clean = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    command = (harness.need_program("make"), "-C", harness.BUILD, *words)
    done = harness.execute(*command, env=clean, umask=0o077)
    assert done.returncode == 0, done.stderr


def places(prefix, libdir):
    folders = {"bindir": "bin", "libdir": libdir, "includedir": "include", "datarootdir": "share"}
    return [f"prefix={prefix}", *(f"{name}={prefix}/{path}" for name, path in folders.items())]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class OddPrefix(installed.Works, harness.Case):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(dir=harness.STAGE))
        folder.chmod(0o755)
        prefix = folder / "my tools/c++ & lua"
        cls.bindir, cls.libdir = prefix / "bin", prefix / "lib"
        make("install", *places(prefix, "lib"))

    @classmethod
    def tearDownClass(cls):
        """Removes the links by which LD_PRELOAD reached a path with spaces."""
        for link in Path("/tmp").glob("luaprof-[0-9]*/*"):
            with contextlib.suppress(OSError):
                if link.readlink().is_relative_to(cls.libdir):
                    link.unlink()


class Files(harness.Case):
    def make(self, target, *words):
        make(target, f"DESTDIR={self.folder}/a b", *places("/usr", "lib/triplet"), *words)
        return self.folder / "a b/usr"

    def test_all_is_there_for_anyone_to_read(self):
        prefix = self.make("install")
        wanted = """bin/luaprof include/luaprof.h lib/triplet/pkgconfig/luaprof.pc
            lib/triplet/libluaprof-remotery.so lib/triplet/luaprof/libluaprof-preload.so
            lib/triplet/luaprof/libluaprof-preload-musl.so
            lib/triplet/lua/5.1/luaprof.so lib/triplet/lua/5.5/profile.so
            share/man/man1/luaprof.1 share/man/man3/luaprof.3 share/luaprof/types/luaprof.lua
            share/bash-completion/completions/luaprof share/zsh/site-functions/_luaprof
            share/doc/luaprof/LICENSE share/doc/luaprof/docs/install.md"""
        self.assertEqual(set(wanted.split()) - files_in(prefix), set())
        for name in files_in(prefix):
            self.assertEqual((prefix / name).stat().st_mode & 0o026, 0o004, name)
        self.assertIn("prefix=/usr\n", (prefix / "lib/triplet/pkgconfig/luaprof.pc").read_text())

    def test_uninstall_leaves_only_what_others_put_there(self):
        prefix = self.make("install")
        (prefix / "lib/triplet/lua/5.4/other.so").touch()
        self.make("uninstall")
        self.assertEqual(files_in(prefix), {"lib/triplet/lua/5.4/other.so"})
        self.assertEqual(list(prefix.rglob("luaprof")), [])

    def test_a_program_suffix_spares_the_libraries(self):
        files = files_in(self.make("install", "program_transform_name=s/$$/-2/"))
        self.assertIn("bin/luaprof-2", files)
        self.assertEqual([name for name in files if ".so-2" in name], [])
