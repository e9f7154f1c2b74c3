"""One coroutine program on every Lua, however that is linked or loaded."""

import collections
import re
import shutil
from pathlib import Path

import harness
import runtimes
from runtimes import BY_NAME, for_each

PROGRAM = "runtimes/coroutines.lua"
LINES = {
    mark[1]: number
    for number, line in enumerate((harness.TESTS / PROGRAM).read_text().splitlines(), 1)
    if (mark := re.search("-- at: (.*)", line))
}

# body: coroutines, resumes, failed, unfinished
BODIES = {
    "worker": (10, 10 * 301, 0, 0),
    "numbers": (20, 20 * 5, 0, 0),
    "consumer": (20, 20 * 5, 0, 0),
    "faulty": (3, 3 * 2, 3, 0),
    "forgotten": (1, 1, 0, 1),
}
# The lines of a suspended stack, innermost first: how often.
YIELDS = {
    ("pause yields", "take pauses", "worker takes"): 10 * 300,
    ("numbers yields",): 20 * 4,
    ("consumer yields",): 20 * 4,
    ("faulty yields",): 3,
    ("forgotten yields",): 1,
}
PUC_LIBRARIES = [runtime for runtime in runtimes.LIBRARIES if runtime.route == "interposed"]


def counts_of(group):
    return tuple(group[key] for key in ("count", "resumes", "failed", "unfinished"))


def lines_of(stack):
    return tuple(frame["line"] for frame in harness.lua_frames(stack))


def hot_stack(profile):
    return max(profile.report["suspensions"], key=lambda site: site["count"])["stack"]


class RuntimeCase(harness.Case):
    def setUp(self):
        super().setUp()
        self.program = harness.staged(PROGRAM)

    def check_program(self, profile, runs=1):
        """Luas compile a function differently, so each may have a group of its own for a body."""
        self.assertEqual(profile.process.stdout, "suspended\n" * runs)
        self.assertEqual(profile.report["lost_events"], 0)
        bodies = collections.defaultdict(list)
        for group in profile.report["coroutines"]:
            bodies[group["body"]["defined"]].append(counts_of(group))
        self.assertEqual(
            {line: tuple(map(sum, zip(*rows, strict=True))) for line, rows in bodies.items()},
            {LINES[name]: tuple(n * runs for n in row) for name, row in BODIES.items()},
        )
        yields = collections.Counter()
        for site in profile.report["suspensions"]:
            self.assertEqual(site["stack"][0]["name"], "coroutine.yield")
            self.assertEqual(site["stack"][0]["file"], "[C]")
            yields[lines_of(site["stack"])] += site["count"]
        expected = {tuple(map(LINES.get, marks)): count * runs for marks, count in YIELDS.items()}
        self.assertEqual(dict(yields), expected)

    def check_runtime(self, profile, runtime, route):
        (found,) = profile.report["runtimes"]
        self.assertTrue(found["version"].startswith(runtime.version), found)
        self.assertEqual(found["hooked"], route)

    def check_only_threads(self, profile, warning):
        self.assertEqual(profile.process.stdout, "suspended\n")
        self.assertEqual(profile.report["coroutines"], [])
        self.assertGreater(profile.report["threads"][0]["state_ns"]["on-cpu"], 0)
        self.assertRegex(" ".join(profile.report["warnings"]), warning)
        self.assertRegex(" ".join(profile.process.stderr.split()), warning)


class EveryRuntime(RuntimeCase):
    @for_each(runtimes.ALL)
    def test_program(self, runtime):
        profile = self.profile(*runtime.command, self.program)
        self.check_program(profile)
        self.check_runtime(profile, runtime, runtime.route)
        self.assertEqual(runtimes.blind_spots(profile), [])
        for name in BODIES:
            body = profile.coroutine(name)["body"]
            self.assertEqual((body["file"], body["defined"]), (self.program, LINES[name]))
        self.assertEqual(harness.names_in(hot_stack(profile)), ["pause", "queue:take", "worker"])

    @for_each(runtimes.INTERPRETERS)
    def test_names_from_call_sites(self, runtime):
        loader = harness.staged("runtimes/without_source.lua")
        profile = self.profile(*runtime.command, loader, self.program)
        self.check_program(profile)
        self.assertEqual(harness.names_in(hot_stack(profile))[:2], ["pause", "take"])
        self.assertEqual(hot_stack(profile)[1]["file"], "nowhere/coroutines.lua")

    @for_each(runtimes.INTERPRETERS)
    def test_hard_stacks(self, runtime):
        profile = self.profile(*runtime.command, harness.staged("runtimes/shapes.lua"))
        stacks = [site["stack"] for site in profile.report["suspensions"]]
        self.assertEqual(len(stacks), 53)
        places = {(stack[1]["file"], stack[1]["line"]) for stack in stacks}
        self.assertIn(("=long", 1002), places)
        self.assertLessEqual({(f"=reloaded{line}", line) for line in range(1, 51)}, places)
        names = [frame["name"] for frame in max(stacks, key=len)]
        self.assertEqual((names[1], names[-2], names[-1]), ("descend", "descend", "deep"))
        self.assertIn("(frames left out)", names)
        self.assertEqual(runtimes.blind_spots(profile), [])


class Symbols(RuntimeCase):
    def run_static(self, runtime, *flags):
        return self.profile(runtime.build_static("runtimes/run_script.c", flags), self.program)

    @for_each(runtimes.ARCHIVES)
    def test_only_in_the_symbol_table(self, runtime):
        profile = self.run_static(runtime)
        self.check_program(profile)
        self.check_runtime(profile, runtime, "patched")

    def test_exported_and_not_stripped_at_a_fixed_address(self):
        self.check_program(self.run_static(BY_NAME["liblua5.4"], "-Wl,-E", "-no-pie"))

    @for_each(runtimes.ARCHIVES)
    def test_unused_functions_dropped(self, runtime):
        self.check_program(self.run_static(runtime, "-Wl,--gc-sections"))


class LoadedLater(RuntimeCase):
    def load(self, *steps):
        host = harness.compile_c("runtimes/load_libraries.c", None)
        words = [BY_NAME[step].shared_object if step in BY_NAME else step for step in steps]
        return [host, self.program, *words]

    @for_each(runtimes.LIBRARIES)
    def test_unload_and_reload(self, runtime):
        profile = self.profile(*self.load(*[runtime.name, "run", "close"] * 3))
        self.check_program(profile, runs=3)
        self.assertEqual({found["hooked"] for found in profile.report["runtimes"]}, {"patched"})

    def test_every_version_at_once(self):
        names = [runtime.name for runtime in runtimes.LIBRARIES]
        profile = self.profile(*self.load(*names, "run", "run"))
        self.check_program(profile, runs=2 * len(names))
        self.assertEqual(len(profile.report["runtimes"]), len(names))

    def test_one_version_after_another(self):
        steps = [step for runtime in runtimes.LIBRARIES for step in (runtime.name, "run", "close")]
        self.check_program(self.profile(*self.load(*steps * 2)), runs=2 * len(runtimes.LIBRARIES))

    def test_beside_a_linked_version(self):
        harness.need_glibc("without symbol versions, the second Lua calls the first")
        host = BY_NAME["liblua5.3"].build("runtimes/load_libraries.c", ("-Wl,--no-as-needed",))
        steps = self.load("liblua5.4", "liblua5.3", "liblua5.1", "run")[1:]
        self.check_program(self.profile(host, *steps), runs=3)

    def test_with_deep_binding_beside_a_linked_version(self):
        harness.need_glibc("musl has no RTLD_DEEPBIND")
        flags = ("-DMODE=RTLD_LAZY|RTLD_DEEPBIND", "-Wl,--no-as-needed")
        host = BY_NAME["liblua5.4.8"].build("runtimes/load_libraries.c", flags)
        steps = self.load("liblua5.5.0", "liblua5.4.8", "run")[1:]
        self.check_program(self.profile(host, *steps), runs=2)

    def test_coming_and_going_while_another_thread_runs_a_linked_version(self):
        host = BY_NAME["liblua5.4"].build("runtimes/unloader.c")
        profile = self.profile(host, BY_NAME["liblua5.3"].shared_object, 3000)
        routes = {(found["version"][:7], found["hooked"]) for found in profile.report["runtimes"]}
        self.assertEqual(routes, {("Lua 5.4", "interposed"), ("Lua 5.3", "patched")})
        self.assertEqual(runtimes.blind_spots(profile), [])

    def test_forking_while_another_thread_calls_one_of_two(self):
        host = BY_NAME["liblua5.4"].build("runtimes/forker.c")
        self.assertEqual(self.profile(host, BY_NAME["liblua5.3"].shared_object).resumes, 50)

    def test_too_many_copies_are_reported(self):
        library = BY_NAME["liblua5.4"].shared_object
        copies = [shutil.copy(library, self.folder / f"copy{i}.so") for i in range(18)]
        profile = self.profile(*self.load(*copies, "run"))
        self.assertEqual(profile.process.stdout, "suspended\n" * 18)
        self.assertRegex(" ".join(profile.report["warnings"]), "more than 16 copies")

    def test_after_the_launcher_has_gone(self):
        # A daemon's later children load the library, and find no recording to join.
        library = Path(harness.LUAPROF).parent.parent / "preload/libluaprof-preload.so"
        names = [runtime.name for runtime in runtimes.LIBRARIES]
        done = harness.execute(*self.load(*names, "run"), env={"LD_PRELOAD": str(library)})
        self.assertEqual((done.returncode, done.stdout), (0, "suspended\n" * len(names)))


class CodeWritesRefused(RuntimeCase):
    load = LoadedLater.load

    def confined(self, *command):
        forbid = harness.refusing("code_writes")
        base = self.folder / "confined"
        done = harness.execute(*forbid, harness.LUAPROF, "run", "-o", base, "--", *command)
        self.assertEqual(done.returncode, 0, done.stderr)
        return harness.Profile(base, done)

    @for_each(PUC_LIBRARIES)
    def test_linked(self, runtime):
        profile = self.confined(*runtime.command, self.program)
        self.check_program(profile)
        self.check_runtime(profile, runtime, "interposed")

    def test_every_version_loaded_at_once(self):
        names = [runtime.name for runtime in PUC_LIBRARIES]
        self.check_program(self.confined(*self.load(*names, "run")), runs=len(names))

    def test_one_version_after_another(self):
        steps = [step for runtime in PUC_LIBRARIES for step in (runtime.name, "run", "close")]
        self.check_program(self.confined(*self.load(*steps)), runs=len(PUC_LIBRARIES))

    def test_unloading_one_that_was_loaded_before_luaprof_started(self):
        harness.need_glibc("musl unloads nothing")
        early = f'-DEARLY="{BY_NAME["liblua5.3"].shared_object}"'
        host = harness.compile_c("runtimes/load_libraries.c", None, (early,))
        steps = self.load("run", "close", "liblua5.2", "run")[1:]
        self.check_program(self.confined(host, *steps), runs=2)

    def test_forking_while_another_thread_calls_lua(self):
        self.assertEqual(self.confined(BY_NAME["liblua5.4"].build("runtimes/forker.c")).resumes, 50)

    def test_static_lua_is_declined_with_the_reason(self):
        profile = self.confined(*BY_NAME["lua5.4"].command, self.program)
        self.check_runtime(profile, BY_NAME["lua5.4"], "no")
        self.check_only_threads(profile, "forbids writing to code")

    def test_refused_by_the_command_itself(self):
        forbid = harness.refusing("code_writes")
        self.check_program(self.profile(*forbid, *BY_NAME["liblua5.4"].command, self.program))


class HostsOfOurOwn(harness.Case):
    @for_each(runtimes.LIBRARIES)
    def test_pooled_and_moved_between_threads(self, runtime):
        profile = self.profile(runtime.build("runtimes/scheduler.c"))
        jobs = 36 * 60 // 5  # of each body: one takes three resumes, the other two
        self.assertEqual(counts_of(profile.coroutine("first")), (jobs, 3 * jobs, 0, 0))
        self.assertEqual(counts_of(profile.coroutine("second")), (jobs, 2 * jobs, 0, 0))
        self.assertEqual(len(profile.report["threads"]), 5)
        self.assertEqual((profile.report["lost_events"], runtimes.blind_spots(profile)), (0, []))

    @for_each([BY_NAME[f"lib{name}"] for name in ("lua5.4", "lua5.4.8", "lua5.5.0", "openresty")])
    def test_recycled(self, runtime):
        profile = self.profile(runtime.build("runtimes/recycler.c"))
        self.assertEqual(counts_of(profile.coroutine("first"))[:3], (75, 75, 0))
        self.assertEqual(counts_of(profile.coroutine("second"))[:3], (25, 25, 0))
