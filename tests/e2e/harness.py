"""What the end-to-end tests share: a staged luaprof, compiled hosts, and checked runs."""

import atexit
import collections
import contextlib
import ctypes
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

import check_statemap

TESTS = Path(__file__).resolve().parent.parent
SOURCE = TESTS.parent
BUILD = Path(os.environ.get("LUAPROF_BUILD", SOURCE / "build")).resolve()
SCHEDULERS = ("perf", "proc")
LUAS = {"lua5.1", "lua5.2", "lua5.3", "lua5.4", "luajit"}
NOBODY = 65534
TIMEOUT = 120  # seconds; only ends a hang
MS = 1_000_000
MOST_STOLEN = 50 * MS  # the most that a test allows for a hypervisor taking the CPUs away
PR_SET_PTRACER = 0x59616D61

# A background job or nohup ignores these, and so would every program that a test starts.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# An ordinary user can read the stage, wherever the checkout is.
STAGE = Path(tempfile.mkdtemp(prefix="luaprof-tests-"))
STAGE.chmod(0o755)
atexit.register(shutil.rmtree, STAGE, ignore_errors=True)
LIBRARIES = ("api/luaprof.so", "api/profile.so", "api/libluaprof-remotery.so")
PRELOADS = ("preload/libluaprof-preload.so", "preload/libluaprof-preload-musl.so")
for part in ("cli/luaprof", *PRELOADS, *LIBRARIES):
    (STAGE / part).parent.mkdir(exist_ok=True)
    shutil.copy(BUILD / part, STAGE / part)
LUAPROF = str(STAGE / "cli/luaprof")
WITH_MODULES = {**os.environ, "LUA_CPATH": f"{STAGE}/api/?.so;;"}
IS_MUSL = b"/ld-musl-" in Path(LUAPROF).read_bytes()[:4096]
API_FLAGS = (f"-I{SOURCE}/api",)


def need(present, what):
    """Skips the test without something that can be installed. With LUAPROF_STRICT, fails it."""
    if present:
        return present
    if os.environ.get("LUAPROF_STRICT"):
        raise AssertionError(f"needs {what}")
    raise unittest.SkipTest(f"needs {what}")


def need_program(name):
    search = os.environ["PATH"] + ":/usr/sbin:/sbin"
    return need(shutil.which(name, path=search), f"the program {name}")


def need_glibc(why):
    if IS_MUSL:
        raise unittest.SkipTest(f"needs glibc: {why}")


def need_root():
    if os.geteuid() != 0:
        raise unittest.SkipTest("needs root")


def as_ordinary_user():
    """Keyword arguments for subprocess that drop root, if we have it."""
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def as_target():
    """The same, for a process that this user may attach to even under Yama."""
    prctl = ctypes.CDLL(None).prctl
    return {**as_ordinary_user(), "preexec_fn": lambda: prctl(PR_SET_PTRACER, ctypes.c_long(-1))}


def package_flags(package, *options):
    found = subprocess.run(["pkg-config", *options, package], capture_output=True, text=True)
    need(found.returncode == 0, f"the development files of {package}")
    return found.stdout.split()


@functools.cache
def compile_c(source, package="lua5.4", flags=(), compiler="cc"):
    """Builds tests/SOURCE once, against a pkg-config package or None, and returns the program."""
    folder = Path(tempfile.mkdtemp(dir=STAGE))
    folder.chmod(0o755)
    program = folder / Path(source).stem
    lua = package_flags(package, "--cflags", "--libs") if package else []
    command = [compiler, "-O1", "-pthread", "-Wall", "-Wextra", "-Werror", "-o", program]
    libraries = ["-Wl,--as-needed", *flags, *lua, "-ldl", "-lm", "-lrt"]
    if "-fsanitize=address" in flags:
        need_glibc("gcc has no AddressSanitizer for musl")
    if IS_MUSL and compiler == "cc":
        libraries.append("-lucontext")
    subprocess.run([*command, TESTS / source, *libraries], check=True)
    return str(program)


@functools.cache
def quiet_linker():
    """Flags against the warnings that glibc gives a static program, where the linker has any."""
    return ("-Wl,--no-warnings",) if "--no-warnings" in execute("ld", "--help").stdout else ()


def loader_of(program):
    return re.search(r"interpreter: (.*)\]", execute("readelf", "-l", program).stdout)[1]


def refusing(*calls):
    """A prefix for a command, under which these calls of programs/refuse.c fail."""
    return [compile_c("programs/refuse.c", None), *calls, "--"]


def compile_module(source, package="lua5.4"):
    """Builds a Lua module that links no Lua, and returns an environment for `require` of it."""
    module = compile_c(source, None, ("-shared", "-fPIC", *package_flags(package, "--cflags")))
    return {**os.environ, "LUA_CPATH": str(Path(module).parent / "?")}


def copy(source, target):
    """A copy of a file or a folder that may be changed, as `make distcheck`'s source may not."""
    made = Path((shutil.copytree if source.is_dir() else shutil.copy)(source, target))
    for path in (made, *made.rglob("*")):
        path.chmod(path.stat().st_mode | 0o200)
    return str(made)


@functools.cache
def staged(source):
    """A copy of tests/SOURCE that an ordinary user can read."""
    target = STAGE / "files" / source
    target.parent.mkdir(parents=True, exist_ok=True)
    return copy(TESTS / source, target)


def words_of(command):
    """As text. A test that names a Lua needs it."""
    words = [str(word) for word in command]
    for lua in LUAS.intersection(words):
        need_program(lua)
    return words


def execute(*command, **options):
    """Runs to the end and captures the output as text. Takes the options of subprocess.run."""
    defaults = {"capture_output": True, "text": True, "errors": "surrogateescape"}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    return subprocess.run(words_of(command), **{"timeout": TIMEOUT, **defaults, **options})


@functools.cache
def perf_is_allowed():
    trial = execute(LUAPROF, "run", "-q", "--scheduler=perf", "-o", STAGE / "trial", "true")
    return trial.returncode == 0


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


def process_state(pid):
    """The letter that ps shows, or None for a process that is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def stolen_ns():
    """What a hypervisor has taken from all CPUs so far."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks * 1000 * MS // os.sysconf("SC_CLK_TCK")


def end_group(leader):
    """Until its leader has been waited for, a group's id cannot be anyone else's."""
    if leader.returncode is None:
        os.killpg(leader.pid, signal.SIGKILL)


Span = collections.namedtuple("Span", "begin end state tag")


def spans_of(statemap, entity):
    """An entity's states until its end, each with the definition of its tag or {}."""
    changes = statemap.entities[entity]
    return [
        Span(begin, end, state, statemap.tags[state, tag] if tag else {})
        for (begin, state, tag), (end, _, _) in zip(changes, changes[1:], strict=False)
    ]


def time_per_state(statemap, entity):
    totals = collections.Counter()
    for span in spans_of(statemap, entity):
        totals[span.state] += span.end - span.begin
    return dict(totals)


def lua_frames(stack):
    return [frame for frame in stack if frame["file"] != "[C]"]


def names_in(stack):
    return [frame["name"] for frame in lua_frames(stack)]


class Profile:
    """The two files of a run. Loading them checks what must hold of every recording."""

    def __init__(self, base, process=None):
        self.process = process
        self.recording = f"{base}.luaprof"
        self.statemap = check_statemap.load(f"{base}.json")
        self.report = self.report_with()
        for entity in self.report["threads"] + self.report["coroutines"]:
            assert sum(entity["state_ns"].values()) == entity["lifetime_ns"], entity

    def report_with(self, *options):
        done = execute(LUAPROF, "report", "--json", *options, self.recording)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @property
    def resumes(self):
        return sum(group["resumes"] for group in self.report["coroutines"])

    def coroutine(self, name):
        """The one group of coroutines whose body has this name."""
        found = [group for group in self.report["coroutines"] if group["name"] == name]
        assert len(found) == 1, (name, self.report["coroutines"])
        return found[0]

    def thread(self, name):
        """The one thread of this name, with its statemap entity added."""
        found = [thread for thread in self.report["threads"] if thread["name"] == name]
        assert len(found) == 1, (name, self.report["threads"])
        return {**found[0], "entity": "{pid}/{tid}".format(**found[0])}

    def zones(self):
        """The report's zones by their paths, such as "outer/inner"."""
        return {"/".join(zone["path"]): zone for zone in self.report["zones"]}

    def counters(self):
        return {counter["name"]: counter for counter in self.report["counters"]}

    def rows(self, name):
        """The statemap's entities for the coroutines whose body has this name."""
        described = self.statemap.descriptions.items()
        return [row for row, text in described if "/co" in row and text.split(" ")[0] == name]

    def spans(self, entity):
        return spans_of(self.statemap, entity)


class Case(unittest.TestCase):
    """Each test has a folder of its own, which an ordinary user may write to."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=STAGE))
        self.folder.chmod(0o777)
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)
        self.runs = 0
        self.stolen_before = stolen_ns()

    @contextlib.contextmanager
    def despite_steal(self):
        """For checks that stolen time can upset. Gives the time stolen since `stolen_before`, up
        to MOST_STOLEN. If more was stolen and a check fails, the test is skipped, even with
        LUAPROF_STRICT: the machine is then too disturbed to judge luaprof by."""
        stolen = stolen_ns() - self.stolen_before
        try:
            yield min(stolen, MOST_STOLEN)
        except self.failureException as failure:
            if stolen <= MOST_STOLEN:
                raise
            amounts = f"{stolen // MS} ms, of {MOST_STOLEN // MS} ms allowed"
            self.skipTest(f"a hypervisor stole {amounts}, and {str(failure)[:200]}")

    def assert_time(self, shown, own, margin):
        """Against the program's own figure. Time stolen from a brief slice may show as CPU time."""
        with self.despite_steal() as stolen:
            self.assertAlmostEqual(shown, own, delta=margin + stolen)

    def assert_sampled(self, profile, shown, cpu, share=1):
        """That samples show a share of some CPU time. While its own CPU is stolen, luaprof takes
        no samples, so that much of the time may be left as not sampled."""
        rows = [r for r in profile.report["functions"] if r["function"]["name"] == "(not sampled)"]
        with self.despite_steal() as stolen:
            excused = min(sum(row["self_ns"] for row in rows), stolen)
            self.assertGreaterEqual(shown, share * (cpu - excused), profile.report["functions"][:6])

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def each_scheduler(self):
        """The schedulers that this machine allows; a container may refuse perf events."""
        return [name for name in SCHEDULERS if name != "perf" or perf_is_allowed()]

    def profile(self, *command, options=(), status=0, **run_options):
        """Runs a command under luaprof. A `status` of None accepts any."""
        self.runs += 1
        base = self.folder / f"run{self.runs}"
        run_options.setdefault("cwd", self.folder)
        done = execute(LUAPROF, "run", "-o", base, *options, "--", *command, **run_options)
        if status is not None:
            self.assertEqual(done.returncode, status, done.stderr)
        return Profile(base, done)

    def start(self, *command, options=(), **popen_options):
        """Spawns a run."""
        self.runs += 1
        base = self.folder / f"run{self.runs}"
        process = self.spawn(LUAPROF, "run", "-o", base, *options, "--", *command, **popen_options)
        process.base = base
        return process

    def spawn(self, *command, **popen_options):
        """Starts a process in a group of its own, with text pipes, and ends it afterwards."""
        words = words_of(command)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {**pipes, "text": True, "cwd": self.folder, "start_new_session": True}
        process = subprocess.Popen(words, **{**defaults, **popen_options})
        watchdog = threading.Timer(TIMEOUT, end_group, [process])
        watchdog.start()
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(end_group, process)
        self.addCleanup(watchdog.cancel)
        return process

    def finish(self, process, status=0):
        """Closes the input of a started run, waits for its end, and loads its files."""
        if process.stdin:
            process.stdin.close()
        output, errors = process.stdout.read(), process.stderr.read()
        self.assertEqual(process.wait(), status, errors)
        done = subprocess.CompletedProcess(process.args, status, output, errors)
        return Profile(process.base, done)
