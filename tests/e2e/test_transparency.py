"""Each program in tests/transparency must not be able to tell that it is profiled.

A profiler that records nothing would pass that, so its resumes must be in the recording too.
"""

import json
import os
import re
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import harness
import runtimes
from runtimes import BY_NAME, for_each

CANNOT_RUN = 77
EVENTS_TO_RECOVER = 1024  # after a write that a signal handler abandoned
FOLDER = harness.TESTS / "transparency"


def named(*names):
    return [BY_NAME[name] for name in names]


def since(version, choices):
    return [runtime for runtime in choices if runtime.language >= version]


# One of each route. Cases that lean on Lua's own workings run on every version.
ONE = named("liblua5.4")
BOTH = named("liblua5.4", "libluajit")
LIBRARIES = [runtime for runtime in runtimes.LIBRARIES if runtime.name != "liblua5.4.6"]
PUC_LIBRARIES = [runtime for runtime in LIBRARIES if not runtime.is_jit]
SCRIPTS = [
    *named("lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.4.8", "lua5.5.0", "luajit", "openresty"),
    *named("liblua5.4", "liblua5.4-c++"),
]


@dataclass(frozen=True)
class Sample:
    file: str
    runtime: runtimes.Runtime
    status: int = 0
    resumes: object = 0  # those that it does not count itself, or a function of its output
    exact: bool = True  # else there may be more
    lossy: bool = False
    most_lost: int = 0  # otherwise

    @property
    def name(self):
        return f"{Path(self.file).stem}_on_{self.runtime.name}"


def on(choices, file, **expected):
    return [Sample(file, runtime, **expected) for runtime in choices]


def last_number(output):
    return int(output.split()[-1])


def depths_reached(output):
    return sum(int(line.split()[0]) - 1 for line in output.splitlines())


SAMPLES = [
    *on(BOTH, "address_space_limit.c"),
    *on(BOTH, "address_space_lowered.c"),
    *on(LIBRARIES, "allocator_limit.c"),
    *on(BOTH, "before_and_after_main.c"),
    *on(named("liblua5.1", "liblua5.3", "liblua5.4"), "cancel_in_wait.c"),
    *on(ONE, "cond_monotonic.c"),
    *on(LIBRARIES, "coroutine_migrates.c"),
    *on(named("liblua5.1", "liblua5.4", "liblua5.5.0", "libluajit"), "dlerror_kept.c"),
    *on(ONE, "dlopen_link_map.c", resumes=2000),
    *on(BOTH, "dlopen_origin.c"),
    *on(ONE, "dlopen_reload.c", resumes=3 * 2000),
    *on(ONE, "dlopen_two_versions.c", resumes=4 * 2000),
    *on(BOTH, "drop_privileges.c"),
    *on(ONE, "eintr_waits.c"),
    *on(LIBRARIES, "errno_preserved.c"),
    *on(named("liblua5.4-c++", "libluajit", "libopenresty"), "exceptions.cc", resumes=2),
    *on(BOTH, "exec_self.c", status=6),
    *on(BOTH, "exit_abort.c", status=-signal.SIGABRT, resumes=1),
    *on(BOTH, "exit_immediate.c", status=42, resumes=1),
    *on(BOTH, "exit_killed.c", status=-signal.SIGKILL, exact=False),
    *on(ONE, "exit_sigpipe.c", status=-signal.SIGPIPE),
    *on(ONE, "fd_close_all.c"),
    *on(LIBRARIES, "fibers_interleave.c"),
    *on(ONE, "fork_outlives_parent.c", exact=False),
    *on(BOTH, "fork_threaded.c"),
    # A handler's call that interrupts a write and is then preempted may have slept, and is lost.
    *on(ONE, "handler_calls_wrappers.c", most_lost=30),
    *on(LIBRARIES, "hook_yields.c"),
    *on(ONE, "inheritance.c"),
    *on(ONE, "mutex_kinds.c"),
    *on(ONE, "own_clock.c"),
    *on(BOTH, "own_malloc.c", resumes=2),
    *on(BOTH, "own_timers.c"),
    *on(BOTH, "pid_namespace.c"),
    *on(BOTH, "raw_clone.c"),
    *on(ONE, "raw_syscall.c"),
    *on(ONE, "seccomp_filters.c"),
    *on(ONE, "signals_blocked.c"),
    *on(BOTH, "single_threaded.c"),
    *on(LIBRARIES, "small_stack.c"),
    *on(ONE, "spawn_children.c"),
    *on(LIBRARIES, "state_address_reuse.c"),
    *on(BOTH, "thread_churn.c"),
    *on(BOTH, "weak_references.c"),
    *on(since((5, 3), PUC_LIBRARIES), "yield_continuations.c"),
    *on(since((5, 4), SCRIPTS), "close_variables.lua", resumes=5),
    *on(SCRIPTS, "error_traceback.lua", resumes=4),
    *on(named("lua5.4", "liblua5.4", "luajit"), "event_flood.lua", resumes=1_070_000, lossy=True),
    *on(SCRIPTS, "gc_coroutines.lua", resumes=300),
    *on(SCRIPTS, "gc_heap_untouched.lua", resumes=102),
    *on(SCRIPTS, "hook_absent.lua", resumes=1),
    *on(SCRIPTS, "hook_count.lua", resumes=2),
    *on(SCRIPTS, "odd_chunk_names.lua", resumes=5),
    *on(SCRIPTS, "read_stdin.lua", resumes=5),
    *on(SCRIPTS, "resume_depth.lua", resumes=depths_reached, exact=False),
    *on(SCRIPTS, "stack_depth.lua", resumes=2),
    *on(SCRIPTS, "subprocesses.lua", resumes=1),
    *on(SCRIPTS, "yield_across.lua", resumes=last_number),
]


def command_of(sample, flags=()):
    source = f"transparency/{sample.file}"
    if sample.file == "close_variables.lua":
        runtimes.need_lua_5_4_3()
    if source.endswith(".lua"):
        return [*sample.runtime.command, harness.staged(source)]
    if sample.file in ("allocator_limit.c", "state_address_reuse.c"):
        runtimes.need_own_allocators(sample.runtime)
    if sample.file == "hook_yields.c":
        runtimes.need_recent_luajit(sample.runtime)
    if sample.file == "dlopen_link_map.c":
        harness.need_glibc("the program reads its loader's list")
    if source.endswith(".cc"):
        runtimes.library_file("libstdc++.so.6")
        flags += ("-Wl,--no-as-needed", "-lstdc++")
    return [sample.runtime.build(source, flags)]


class Transparency(harness.Case):
    def run_counting(self, command, environment):
        """Returns what the program did, and how many resumes it counted."""
        counter = self.folder / "resumes"
        counter.write_bytes(bytes(8))
        environment = {**os.environ, "RESUMES_FILE": str(counter), **environment}
        text = (FOLDER / "read_stdin.stdin").read_text()
        done = harness.execute(*command, input=text, env=environment, cwd=self.folder)
        counted = int.from_bytes(counter.read_bytes(), sys.byteorder)
        return (done.returncode, done.stdout, done.stderr), counted

    def check(self, sample, command, luaprof=harness.LUAPROF, **environment):
        alone, _ = self.run_counting(command, environment)
        if alone[0] == CANNOT_RUN:
            self.skipTest("this machine does not allow what the case needs")
        self.assertEqual(alone[0], sample.status, alone)
        base = self.folder / "run"
        launcher = [luaprof, "run", "-q", "-o", base, "--"]
        profiled, counted = self.run_counting(launcher + command, environment)
        self.assertEqual(profiled, alone)
        done = harness.execute(harness.LUAPROF, "report", "--json", f"{base}.luaprof")
        report = json.loads(done.stdout)
        uncounted = sample.resumes(alone[1]) if callable(sample.resumes) else sample.resumes
        self.check_resumes(sample, report, counted + uncounted)
        return report

    def check_resumes(self, sample, report, expected):
        recorded = sum(group["resumes"] for group in report["coroutines"])
        self.assertGreater(min(recorded, expected), 0)
        if not sample.lossy:
            self.assertLessEqual(report["lost_events"], sample.most_lost)
        if sample.exact:
            self.assertLessEqual(recorded, expected)
        self.assertGreaterEqual(recorded + report["lost_events"], expected)

    @for_each(SAMPLES)
    def test(self, sample):
        self.check(sample, command_of(sample))

    @for_each(on(ONE, "small_stack.c") + on(ONE, "fibers_interleave.c") + on(ONE, "raw_clone.c"))
    def test_static(self, sample):
        self.check(sample, [sample.runtime.build_static(f"transparency/{sample.file}")])

    @for_each(on(BOTH, "coroutine_migrates.c") + on(ONE, "cond_monotonic.c"))
    def test_address_sanitizer(self, sample):
        command = command_of(sample, ("-fsanitize=address",))
        self.check(sample, command, ASAN_OPTIONS="detect_leaks=0")

    @for_each(on(BOTH, "fork_threaded.c") + on(ONE, "thread_churn.c"))
    def test_preloaded_jemalloc(self, sample):
        self.check(sample, command_of(sample), LD_PRELOAD=runtimes.library_file("libjemalloc.so.2"))

    @for_each(on(BOTH, "handler_longjmps.c", resumes=3000, exact=False, lossy=True))
    def test_recovery(self, sample):
        groups = self.check(sample, command_of(sample))["coroutines"]
        (resumes,) = [group["resumes"] for group in groups if group["name"] == "afterwards"]
        self.assertGreaterEqual(resumes, 3000 - EVENTS_TO_RECOVER)

    def test_shell_with_little_address_space(self):
        profile = self.profile(
            "bash", "-c", "ulimit -v 20000; printf -v big %2000000s; echo ${#big}"
        )
        self.assertEqual(profile.process.stdout, "2000000\n")
        self.assertRegex(" ".join(profile.report["warnings"]), "limited its address space")

    def test_exec_after_chroot(self):
        harness.need_root()
        (sample,) = on(ONE, "exec_confined.c")
        root = self.folder / "root"
        for path in ["/bin/true", *re.findall(r"/\S+", harness.execute("ldd", "/bin/true").stdout)]:
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
        self.check(sample, [*command_of(sample), "chroot", root, "/bin/true"])

    def test_exec_after_setuid(self):
        harness.need_root()
        (sample,) = on(ONE, "exec_confined.c")
        private = self.folder / "private"
        private.mkdir(0o700)
        for part in ("cli", "preload"):
            shutil.copytree(harness.STAGE / part, private / part)
        command = [*command_of(sample), "setuid", harness.NOBODY, "/bin/true"]
        self.check(sample, command, luaprof=private / "cli/luaprof")

    def test_every_case_is_run(self):
        programs = {path.name for path in FOLDER.iterdir() if path.suffix not in (".h", ".stdin")}
        with_own_tests = {"exec_confined.c", "handler_longjmps.c"}
        self.assertEqual(programs, {sample.file for sample in SAMPLES} | with_own_tests)
