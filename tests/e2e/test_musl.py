"""The same library records programs for musl, and those for glibc that are beside them."""

import re
from pathlib import Path
from types import SimpleNamespace

import attaching
import harness
import musl
import runtimes
import test_attach_calls
import test_captures
import test_runtimes
import test_transparency
from harness import LUAPROF, execute, need_program
from runtimes import BY_NAME, for_each
from test_transparency import ONE, on

INTERPRETER = "runtimes/run_script.c"


def interpreter(name="liblua5.4"):
    return musl.with_lua(INTERPRETER, name)


class Luas(test_runtimes.RuntimeCase):
    @for_each(runtimes.ARCHIVES)
    def test_static(self, runtime):
        profile = self.profile(interpreter(runtime.name), self.program)
        self.check_program(profile)
        self.check_runtime(profile, runtime, "patched")
        self.assertEqual(runtimes.blind_spots(profile), [])

    def test_shared(self):
        profile = self.profile(musl.with_lua(INTERPRETER, "liblua5.4", shared=True), self.program)
        self.check_program(profile)
        self.check_runtime(profile, BY_NAME["liblua5.4"], "interposed")

    def loading(self):
        host = musl.build("runtimes/load_libraries.c", (musl.SHIMS, "-Wl,-E"))
        luas = [BY_NAME[name].shared_object for name in ("liblua5.1", "liblua5.4")]
        return [host, self.program, *luas, "run"]

    def test_loaded_later(self):
        profile = self.profile(*self.loading())
        self.check_program(profile, runs=2)
        self.assertEqual([found["hooked"] for found in profile.report["runtimes"]], ["patched"] * 2)
        self.assertEqual(runtimes.blind_spots(profile), [])

    def test_loaded_later_where_code_cannot_be_written(self):
        self.check_program(self.profile(*harness.refusing("code_writes"), *self.loading()), runs=2)

    def test_children_of_either_kind(self):
        source = """
            local program, next = ...
            dofile(program)
            if next then io.stdout:flush() assert(os.execute(next)) end
        """
        chain = f"{self.write('chain.lua', source)} {self.program}"
        inner = f"{need_program('lua5.4')} {chain} '{interpreter()} {chain}'"
        for scheduler in self.each_scheduler():
            options = ["--scheduler", scheduler]
            profile = self.profile(interpreter(), *chain.split(), inner, options=options)
            self.check_program(profile, runs=3)
            self.assertEqual(runtimes.blind_spots(profile), [])

    def test_the_module(self):
        script = self.write("zone.lua", "local l = require 'luaprof' l.begin_zone 'a' l.end_zone()")
        profile = self.profile(interpreter(), script, env=harness.WITH_MODULES)
        self.assertEqual(profile.zones()["a"]["count"], 1)

    def test_a_wait_in_stdio_has_its_file_and_stack(self):
        source = "local function slurp() return (io.popen('sleep 0.2'):read('*a')) end slurp()"
        for scheduler in self.each_scheduler():
            options = ["--scheduler", scheduler]
            profile = self.profile(interpreter(), self.write("slurp.lua", source), options=options)
            reads = [wait for wait in profile.report["waits"] if wait["call"] == "read"]
            wait = max(reads, key=lambda wait: wait["total_ns"])
            self.assertRegex(wait["target"], "pipe")
            self.assertEqual(harness.names_in(wait["stack"])[0], "slurp")

    @for_each([BY_NAME["liblua5.4"], BY_NAME["libluajit"]])
    def test_time_and_memory_go_to_the_function_that_allocates(self, runtime):
        source = """
            local function churn(kept)
                for i = 1, 1e5 do kept[i % 100] = {i, i} end
            end
            local stop = os.clock() + 0.4
            while os.clock() < stop do churn({}) end
        """
        report = self.profile(interpreter(runtime.name), self.write("churn.lua", source)).report
        self.assertEqual(harness.names_in(report["allocations"][0]["stack"])[0], "churn")
        in_lua = [row for row in report["functions"] if row["function"]["name"][0] != "("]
        self.assertEqual(max(in_lua, key=lambda row: row["self_ns"])["function"]["name"], "churn")
        self.assertGreater(report["gc"]["cycles"], 0)

    def test_a_sample_in_musl_has_its_callers(self):
        if not harness.perf_is_allowed():
            self.skipTest("needs perf events")
        source = """
            local function fill(pattern) return #pattern:format(1, 2, 3, 4, 5, 6, 7, 8) end
            while os.clock() < 0.4 do for _ = 1, 1000 do fill(("%d"):rep(8)) end end
        """
        profile = self.profile(interpreter(), self.write("format.lua", source))
        stacks = test_captures.native_stacks(profile)
        rows = [row.rsplit(" ", 1) for row in stacks.splitlines() if "vfprintf" in row]
        whole = [int(ns) for stack, ns in rows if re.search("fill.*vsnprintf.*vfprintf", stack)]
        self.assertGreater(sum(whole), 50 * harness.MS, stacks)
        self.assertGreater(sum(whole), 0.9 * sum(int(ns) for _, ns in rows), stacks)

    def test_doctor_finds_a_linked_lua(self):
        said = execute(LUAPROF, "doctor", musl.with_lua(INTERPRETER, "liblua5.4", shared=True))
        self.assertRegex(said.stdout, r"(?s)ok +loading.*ok +Lua version +Lua 5\.4")


class Harmless(harness.Case):
    run_counting = test_transparency.Transparency.run_counting
    check = test_transparency.Transparency.check
    check_resumes = test_transparency.Transparency.check_resumes

    @for_each(
        [
            *on(ONE, "before_and_after_main.c"),
            *on(ONE, "cancel_in_wait.c"),
            *on(ONE, "coroutine_migrates.c"),
            *on(ONE, "dlerror_kept.c"),
            *on(ONE, "drop_privileges.c"),
            *on(ONE, "errno_preserved.c"),
            *on(ONE, "exec_self.c", status=6),
            *on(ONE, "fork_threaded.c"),
            *on(ONE, "mutex_kinds.c"),
            *on(ONE, "seccomp_filters.c"),
            *on(ONE, "small_stack.c"),
            *on(ONE, "spawn_children.c"),
        ]
    )
    def test(self, sample):
        program = musl.with_lua(f"transparency/{sample.file}", sample.runtime.name, shared=True)
        self.check(sample, [program])


class Running(attaching.Case):
    def test_dump(self):
        said = execute(LUAPROF, "dump", self.puppet(interpreter()).pid)
        self.assertRegex(said.stdout, r"(?s)\b50\b.*parked")

    @for_each([BY_NAME["liblua5.4"], BY_NAME["libluajit"]])
    def test_attach_records_and_leaves_no_trace(self, runtime):
        puppet = self.puppet(interpreter(runtime.name))
        ignored = re.compile(r"SigIgn:.*")
        status = Path(f"/proc/{puppet.pid}/status")
        before = attaching.constants(puppet.pid), ignored.findall(status.read_text())
        for _ in range(2):
            self.assertEqual(runtimes.blind_spots(self.check_records(puppet)), [])
            after = attaching.constants(puppet.pid), ignored.findall(status.read_text())
            self.assertTrue(after == before)
        self.end(puppet)

    def test_attach_finds_waits_and_allocations(self):
        source = """
            local function slurp() return (io.popen('sleep 0.2'):read('*a')) end
            local function churn(kept) for i = 1, 2e5 do kept[i % 100] = {i, i} end end
            local function work() slurp() churn({}) end
            for _ = 1, 2 do print("ok") io.stdout:flush() io.read() work() end
        """
        target = self.target(interpreter(), self.write("work.lua", source))
        process = self.attach(target.pid)
        self.tell(target, "work")
        report = self.detach(process).report
        pipes = [wait for wait in report["waits"] if wait["total_ns"] > 100 * harness.MS]
        self.assertIn(["slurp", "work"], [harness.names_in(wait["stack"])[:2] for wait in pipes])
        churn = report["allocations"][0]
        self.assertEqual(harness.names_in(churn["stack"])[0], "churn")
        self.assertAlmostEqual(churn["bytes"] / (2e5 * (56 + 2 * 16)), 1, delta=0.1)
        self.end(target)

    def test_a_timed_wait_that_musl_would_begin_again_is_left_asleep(self):
        sleeper = self.target(musl.build("attach/sleeper.c"), "timed_sigtimedwait")
        test_attach_calls.await_sleep(sleeper.pid)
        before = test_attach_calls.switches(sleeper.pid)
        (warning,) = attaching.outside_warnings(self.detach(self.attach(sleeper.pid)))
        self.assertIn("safe point", warning)
        self.assertEqual(test_attach_calls.switches(sleeper.pid), before)

    def test_the_library_has_no_destructor_for_a_forked_child_to_wait_for(self):
        listing = execute("readelf", "--dynamic", harness.STAGE / harness.PRELOADS[1]).stdout
        self.assertIn("SYMTAB", listing)
        self.assertNotIn("FINI", listing)


class Borrowing(attaching.Case):
    def places(self, place):
        return self.target(musl.build("attach/in_libc.c"), place)

    @for_each([SimpleNamespace(name=name) for name in ("read", "condition", "join", "semaphore")])
    def test_a_thread_is_borrowed_in(self, place):
        target = self.places(place.name)
        self.cycle(target.pid)
        self.assertTrue(attaching.has_library(target.pid))

    @for_each([SimpleNamespace(name=name) for name in ("handler", "fork", "exit", "sort", "flush")])
    def test_no_thread_is_borrowed_in(self, place):
        target = self.places(place.name)
        test_attach_calls.await_sleep(target.pid)
        (warning,) = attaching.outside_warnings(self.detach(self.attach(target.pid)))
        self.assertIn("safe point", warning)
        self.assertFalse(attaching.has_library(target.pid))

    def test_beside_a_fork_that_waits_for_the_borrowed_thread(self):
        target = self.places("beside_fork")
        process = self.attach(target.pid)
        self.assertTrue(attaching.has_library(target.pid))
        self.tell(target, "")
        self.assertEqual(attaching.outside_warnings(self.finish(process)), [])

    def test_a_thread_that_cannot_get_the_loaders_lock_is_given_back_unchanged(self):
        target = self.places("locked_out")
        test_attach_calls.await_threads_sleep(target.pid)
        self.tell(target, "")
        test_attach_calls.await_threads_sleep(target.pid)
        (warning,) = attaching.outside_warnings(self.detach(self.attach(target.pid)))
        self.assertRegex(warning, "loader was at work|safe point")
        self.assertFalse(attaching.has_library(target.pid))
        self.tell(target, "")
