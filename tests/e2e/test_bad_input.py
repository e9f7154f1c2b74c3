"""Files that are wrong, old, piped, or made to be costly, through every command that reads one."""

import json
import resource
import struct

from harness import LUAPROF, TESTS, Case, execute, need_program

RECORDINGS = TESTS / "recordings"
GOOD = RECORDINGS / "v1-zones.luaprof"
FORMATS = ("statemap", "svg", "trace", "pprof", "folded")
MEMORY_CAP = 64 << 20
THREAD, COROUTINE, RESUME, YIELD = 9, 16, 17, 19
TEXT, FUNCTION, STACK, SNAPSHOT_END = range(128, 132)

CROWD = """
local all = {}
for i = 1, 20000 do all[i] = coroutine.wrap(function() while true do coroutine.yield() end end) end
for _ = 1, 50 do for _, resume in ipairs(all) do resume() end end
"""


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def record(kind, *numbers):
    fields = b"".join(map(number, numbers))
    return bytes([kind]) + number(len(fields)) + fields


def block(records, zeros=0, flags=0):
    """A zstd frame of the records as they are, and then so many runs of 128 KB of zeros."""
    size = len(records) + (zeros << 17)
    frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", size)
    frame += (len(records) << 3 | (not zeros)).to_bytes(3, "little") + records
    for left in reversed(range(zeros)):
        frame += (1 << 20 | 2 | (not left)).to_bytes(3, "little") + b"\0"
    header = struct.pack("<4I2Q", flags, len(frame), size, 0, 0, 1000)
    check = 1
    for word in struct.unpack("<4Q", header):
        check = (check ^ word) * 0x9E3779B97F4A7C15 % 2**64
        check ^= check >> 29
    return header + struct.pack("<Q", check) + frame


def recording(*blocks, version=1):
    start = b"\x89luaprof\r\n\x1a\n" + struct.pack("<I", version)
    return start + block(record(SNAPSHOT_END), flags=1) + b"".join(blocks) + block(b"", flags=2)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


class Files(Case):
    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return name

    def luaprof(self, *arguments, **options):
        return execute(LUAPROF, *arguments, cwd=self.folder, **options)

    def readers(self, name):
        budget = self.write("budget.json", '{"max_failed": 0}')
        return [
            ["report", name],
            ["report", "--json", name],
            *(["export", "--format", each, "-o", "out", name] for each in FORMATS),
            ["view", "--no-open", "-o", "out", name],
            ["check", "--budget", budget, name],
            ["check", "--write-budget", "out", name],
            ["compare", name, GOOD],
            ["compare", GOOD, name],
        ]

    def assert_refused(self, arguments, pattern, **options):
        with self.subTest(arguments=arguments):
            done = self.luaprof(*arguments, **options)
            self.assertEqual((done.returncode, done.stdout), (2, ""), done.stderr)
            self.assertRegex(done.stderr, rf"\Aluaprof: .*{pattern}.*\n\Z")
            self.assertFalse((self.folder / "out").exists())


class Wrong(Files):
    def test_one_line_and_status_2(self):
        (self.folder / "folder.luaprof").mkdir()
        causes = {
            "missing.luaprof": "",
            "folder.luaprof": "",
            self.file("empty.luaprof", b""): "is empty",
            self.file("text.luaprof", b"Dear reader,\n" * 100): "not a luaprof recording",
            self.file("picture.luaprof", b"\x89PNG\r\n\x1a\n" + bytes(99)): "not a luaprof rec",
            self.file("packed.luaprof", b"\x1f\x8b\x08" + bytes(99)): "not a luaprof recording",
            self.file("newer.luaprof", recording(version=2)): "version 2.*a newer luaprof",
            self.file("stump.luaprof", GOOD.read_bytes()[:30]): "cut off",
        }
        for name, cause in causes.items():
            for arguments in self.readers(name):
                self.assert_refused(arguments, cause or name)

    def test_as_a_budget(self):
        causes = {
            GOOD: "not a text file",
            "missing": "No such file",
            self.folder: "a directory",
            self.file("empty", b""): "is empty",
            self.file("deep", b"[" * 100000): "not JSON",
            self.file("large", b" " * (1 << 20) + b"{}"): "larger than 1 MB",
            RECORDINGS / "v1-zones.report.json": 'unknown key "version"',
        }
        for name, cause in causes.items():
            self.assert_refused(["check", "--budget", name, GOOD], cause)


class Piped(Files):
    def piped(self, producer, *arguments):
        return execute("sh", "-c", f'{producer} | "$@"', "sh", LUAPROF, *arguments, cwd=self.folder)

    def test_a_recording(self):
        expected = self.luaprof("export", "--format", "trace", GOOD).stdout
        for name in ("-", "/dev/stdin"):
            done = self.piped(f"(sleep 0.1; cat '{GOOD}')", "export", "--format", "trace", name)
            self.assertEqual((done.returncode, done.stdout), (0, expected), done.stderr)

    def test_a_statemap(self):
        self.luaprof("export", "--format", "statemap", "-o", "map.json", GOOD)
        expected = self.luaprof("view", "-o", "-", "map.json").stdout
        done = self.piped("cat map.json", "view", "-o", "-", "-")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stdout.replace('"/dev/stdin"', '"map.json"'), expected)

    def test_an_endless_wrong_stream(self):
        done = self.piped("yes 2>/dev/null", "report", "-")
        self.assertEqual(done.returncode, 2)
        self.assertIn("not a luaprof recording", done.stderr)


class Costly(Files):
    def assert_read(self, name):
        for arguments in self.readers(name):
            done = self.luaprof(*arguments, preexec_fn=cap_memory)
            self.assertIn(done.returncode, (0, 3), (arguments, done.stderr))
        return json.loads(self.luaprof("report", "--json", name).stdout)

    def test_the_largest_ids_fit_a_small_memory(self):
        name, thread, coroutine = 2**26 - 1, 2**20 - 1, 2**25 - 1
        records = [
            record(TEXT, name, ord("f"), 0),
            record(FUNCTION, name, name, name),
            record(STACK, name, 0, name),
            record(THREAD, thread, 7, 7),
            record(COROUTINE, coroutine, name, 7, 1),
            record(RESUME, thread, coroutine),
            record(YIELD, coroutine, name),
        ]
        report = self.assert_read(self.file("sparse.luaprof", recording(block(b"".join(records)))))
        [found] = report["coroutines"]
        self.assertEqual((found["body"]["name"], found["resumes"]), ("f", 1))

    def test_a_real_crowd_fits_the_same(self):
        run = self.profile(need_program("lua5.4"), self.write("crowd.lua", CROWD))
        for arguments in (["report"], ["export", "--format", "svg"], ["view", "-o", "out"]):
            done = self.luaprof(*arguments, run.recording, preexec_fn=cap_memory)
            self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(run.resumes, 1_000_000)

    def test_past_a_limit(self):
        causes = {
            self.file("bomb.luaprof", recording(*[block(b"", zeros=32)] * 25000)): "bytes of rec",
            self.file("id.luaprof", recording(block(record(COROUTINE, 2**25)))): "coroutines at",
        }
        for name, cause in causes.items():
            for arguments in self.readers(name):
                self.assert_refused(arguments, f"more than .* {cause}", preexec_fn=cap_memory)
