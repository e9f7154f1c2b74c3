"""What the tests of attach share. Targets and luaprof both run as an ordinary user."""

import collections
import contextlib
import errno
import platform
import re
import signal
import struct
from pathlib import Path

import harness

PPOLL, WRITE = {"x86_64": (271, 1), "aarch64": (73, 64)}[platform.machine()]
PT_LOAD = 1
LIBC, VERSION = platform.libc_ver()
GLIBC = tuple(map(int, VERSION.split("."))) if LIBC == "glibc" and not harness.IS_MUSL else ()
IS_OLD_GLIBC = () < GLIBC < (2, 34)
Mapping = collections.namedtuple("Mapping", "start end rights path")


def mappings(pid):
    found = []
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        extent, rights, _, _, _, *path = line.split(maxsplit=5)
        found.append(Mapping(*(int(end, 16) for end in extent.split("-")), rights, "".join(path)))
    return found


def has_library(pid):
    return any("libluaprof" in mapping.path for mapping in mappings(pid))


def own_bytes(pid):
    """The code and data of the program and its own libraries, by mapping."""
    own = [m for m in mappings(pid) if m.path.startswith("/") and "luaprof-p" not in m.path]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return {
            m: memory.seek(m.start) and memory.read(m.end - m.start)
            for m in own
            if m.rights[0] == "r" and "/locale/" not in m.path and "gconv" not in m.path
        }


def constants(pid):
    return {mapping: data for mapping, data in own_bytes(pid).items() if "w" not in mapping.rights}


def segments_in(mapping, start):
    """The addresses of an object's segments, from the start of its first mapping."""
    table, count = struct.unpack_from("Q16xH", start, 32)
    headers = [struct.unpack_from("I12xQ16xQ", start, table + 56 * i) for i in range(count)]
    loads = [(address, size) for kind, address, size in headers if kind == PT_LOAD]
    bias = mapping.start - loads[0][0]
    return [range(bias + address, bias + address + size) for address, size in loads]


def pointers_into_library(pid):
    """Only within segments: musl gives the rest of their pages to malloc."""
    (code,) = [m for m in mappings(pid) if "libluaprof" in m.path and "x" in m.rights]
    own = own_bytes(pid).items()
    firsts = {mapping.path: (mapping, data) for mapping, data in reversed(own)}.values()
    segments = [
        part for m, data in firsts if data[:4] == b"\x7fELF" for part in segments_in(m, data)
    ]
    return sum(
        code.start <= word < code.end and any(mapping.start + 8 * i in part for part in segments)
        for mapping, data in own
        # These keep the library's handlers for exits, which stay. glibc has them in no file.
        if "x" not in mapping.rights and not re.search("/libpthread|musl", mapping.path)
        for i, (word,) in enumerate(struct.iter_unpack("Q", data))
    )


def shows_hooks(pid):
    """False too while the mappings are changing: the loader maps the library piece by piece, and
    the library maps the program's files for a moment to read their symbols."""
    try:
        return pointers_into_library(pid) > 0
    except ValueError:
        return False
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return False


def await_hooks(attach, pid):
    """For a process that luaprof hooks after its first line. It polls only between its tasks."""
    call = Path(f"/proc/{attach.pid}/syscall")
    harness.wait_until(lambda: shows_hooks(pid), "the hooks")
    harness.wait_until(lambda: call.read_text().startswith(f"{PPOLL} "), "luaprof to go on")


def outside_warnings(profile):
    return [warning for warning in profile.report["warnings"] if "from outside" in warning]


class Case(harness.Case):
    consent = ("--inject",) if IS_OLD_GLIBC else ()  # to load beside other threads there

    def target(self, *command, **options):
        """Starts a program, and waits for its first line."""
        process = self.spawn(*command, **(options or harness.as_target()))
        process.said = process.stdout.readline()
        self.assertTrue(process.said.startswith("ok"), process.said or process.stderr.read())
        return process

    def tell(self, target, line):
        with contextlib.suppress(BrokenPipeError):
            print(line, file=target.stdin, flush=True)
        answer = target.stdout.readline()
        self.assertTrue(answer.startswith("ok"), answer or (target.stderr.read(), target.wait()))
        return answer

    def cpu_for(self, puppet, line):
        """The nanoseconds of CPU that a puppet measures for obeying a line."""
        before = float(self.tell(puppet, "wait").split()[1])
        return (float(self.tell(puppet, line).split()[1]) - before) * 1000 * harness.MS

    def end(self, target, status=0):
        output, errors = target.communicate()
        self.assertEqual((target.returncode, errors), (status, ""))
        return output

    def begin(self, *words, user=None):
        """Starts luaprof attach."""
        self.runs += 1
        base = self.folder / f"attach{self.runs}"
        user = harness.as_ordinary_user() if user is None else user
        process = self.spawn(harness.LUAPROF, "attach", "-o", base, *self.consent, *words, **user)
        process.base = base
        return process

    def attach(self, *words, user=None):
        """The same, and waits until it records."""
        process = self.begin(*words, user=user)
        said = process.stderr.readline()
        self.assertTrue(said.startswith("luaprof: recording"), said)
        return process

    def detach(self, process):
        process.send_signal(signal.SIGINT)
        return self.finish(process)

    def cycle(self, pid, *options):
        """A brief recording, which must have had the library."""
        base = self.folder / "cycle"
        words = ["attach", "--duration=1ms", "-o", base, *self.consent, *options, pid]
        done = harness.execute(harness.LUAPROF, *words, **harness.as_ordinary_user())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotRegex(done.stderr, "from outside|stay in place")

    def refusal(self, *words, user=None):
        process = self.begin(*words, user=user)
        errors = process.communicate()[1]
        self.assertEqual(process.returncode, 2, errors)
        self.assertEqual(len(errors.splitlines()), 1, errors)
        self.assertEqual(list(self.folder.glob(f"{process.base.name}.*")), [])
        return errors

    def puppet(self, *command, **options):
        command = command or ["lua5.4"]
        return self.target(*command, harness.staged("attach/puppet.lua"), **options)

    def check_records(self, puppet, *words, user=None):
        """Attaches to a puppet, and finds its coroutines and exact resumes."""
        process = self.attach(*(words or [puppet.pid]), user=user)
        self.tell(puppet, "resume 1000")
        profile = self.detach(process)
        self.assertEqual(outside_warnings(profile), [])
        self.assertEqual((profile.coroutine("step")["resumes"], profile.resumes), (1000, 1000))
        self.assertEqual(profile.coroutine("parked")["count"], 50)
        return profile
