"""luaprof dump: exact counts, states and lines, from programs that it only reads."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import harness
import runtimes

PARKED = "programs/parked.lua"
LUA_54 = runtimes.BY_NAME["lua5.4"]
READY = 'print("ready") io.stdout:flush()\n'


def place(name):
    """A frame of parked.lua: the function, and the line that names it in a comment."""
    lines = (harness.TESTS / PARKED).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"-- {name}")]
    return name, number


def places(group):
    return [(frame["name"], frame["line"]) for frame in harness.lua_frames(group["stack"])]


def rows(dump):
    return [(group["count"], group["state"], places(group)) for group in dump["coroutines"]]


PARKED_ROWS = [
    (300, "suspended", [place("fetch"), place("client")]),
    (70, "suspended", [place("timer")]),
    (4, "suspended", [("unborn", 0)]),
    (3, "failed", [place("broken")]),
    (1, "off-cpu-io", [place("reader")]),
    (1, "resuming", [place("middle")]),
    (1, "resuming", [place("main chunk")]),
]


def status_field(pid, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def wait_for_sleep(pid):
    def states():
        return {harness.process_state(task.name) for task in Path(f"/proc/{pid}/task").iterdir()}

    harness.wait_until(lambda: states() <= {"S", "Z"}, "the target to sleep")


class DumpCase(harness.Case):
    """Target and luaprof both run as an ordinary user, unless a test says otherwise."""

    def target(self, *command, **options):
        process = self.spawn(*command, **(options or harness.as_target()))
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def sleeper(self, *command, **options):
        process = self.target(*command, **options)
        wait_for_sleep(process.pid)
        return process

    def execute(self, *words, user=None):
        user = harness.as_ordinary_user() if user is None else user
        return harness.execute(harness.LUAPROF, "dump", *words, **user)

    def dump(self, pid, user=None):
        done = self.execute("--json", pid, user=user)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        dump = json.loads(done.stdout)
        self.assertEqual(dump["warnings"], [])
        return dump

    def check_parked(self, pid, runtime, user=None):
        dump = self.dump(pid, user)
        self.assertEqual(rows(dump), PARKED_ROWS)
        (found,) = dump["runtimes"]
        self.assertTrue(found["version"].startswith(runtime.version), found)
        return dump

    def stripped_static(self, runtime):
        flags = ("-static", "-s", "-Wl,--gc-sections", *harness.quiet_linker())
        program = runtime.build_static("runtimes/run_script.c", flags)
        self.assertEqual(harness.execute("nm", program).stdout, "")
        return program


class Runtimes(DumpCase):
    @runtimes.for_each(runtimes.ALL)
    def test_every_state(self, runtime):
        target = self.sleeper(*runtime.command, harness.staged(PARKED))
        groups = self.check_parked(target.pid, runtime)["coroutines"]
        self.assertEqual([group["main"] for group in groups], [False] * 6 + [True])
        self.assertEqual([group["count"] for group in groups if not group["started"]], [4])
        self.assertEqual(groups[4]["call"], "read")
        self.assertEqual([thread["tid"] for thread in groups[4]["threads"]], [target.pid])
        self.assertEqual(target.communicate("\n"), ("10\n", ""))

    @runtimes.for_each(runtimes.ARCHIVES)
    def test_static_and_without_symbols(self, runtime):
        target = self.sleeper(self.stripped_static(runtime), harness.staged(PARKED))
        self.check_parked(target.pid, runtime)

    @runtimes.for_each([*runtimes.ARCHIVES, runtimes.BY_NAME["liblua5.5.0"]])
    def test_deleted_library(self, runtime):
        copy = shutil.copy(runtime.shared_object, self.folder / "copy.so")
        host = harness.compile_c("runtimes/load_libraries.c", None)
        target = self.sleeper(host, harness.staged(PARKED), copy, "run")
        os.remove(copy)
        self.check_parked(target.pid, runtime)

    @runtimes.for_each(runtimes.LIBRARIES)
    def test_among_other_luas(self, runtime):
        others = [other.shared_object for other in runtimes.LIBRARIES if other != runtime]
        host = harness.compile_c("runtimes/load_libraries.c", None)
        target = self.sleeper(host, harness.staged(PARKED), runtime.shared_object, *others, "run")
        dump = self.dump(target.pid)
        self.assertEqual(rows(dump), PARKED_ROWS)
        self.assertEqual(len(dump["runtimes"]), len(runtimes.LIBRARIES))

    @runtimes.for_each([*runtimes.ARCHIVES, runtimes.BY_NAME["liblua5.5.0"]])
    def test_many_states_and_a_deadlock(self, runtime):
        if runtime.is_jit and not runtimes.luajit_has_gc64():
            self.skipTest("a LuaJIT without GC64 takes no allocator")
        target = self.target(runtime.build("runtimes/many_states.c"))
        harness.wait_until(lambda: harness.process_state(target.pid) == "Z", "its first thread")
        wait_for_sleep(target.pid)
        workers = {int(task.name) for task in Path(f"/proc/{target.pid}/task").iterdir()}
        workers.remove(target.pid)
        page_tables = status_field(min(workers), "VmPTE")
        dump = self.dump(target.pid)
        self.assertEqual(dump["states"], 500)
        self.assertEqual(
            [(count, state, stack[0][1]) for count, state, stack in rows(dump)],
            [(1500, "suspended", 2), (2, "off-cpu-futex", 4)],
        )
        self.assertEqual({thread["tid"] for thread in dump["coroutines"][1]["threads"]}, workers)
        # Reading the untouched arena would take 16,000 kB of page tables.
        self.assertLess(status_field(min(workers), "VmPTE") - page_tables, 100)


class Chains(harness.Case):
    @runtimes.for_each([*runtimes.ARCHIVES, runtimes.BY_NAME["liblua5.5.0"]])
    def test_from_the_main_thread_to_the_one_that_runs(self, runtime):
        parts = ("fit", "function", "global", "family", "thread", "walk")
        sources = [str(harness.SOURCE / f"src/lua/{part}.c") for part in parts]
        flags = (f"-I{harness.SOURCE}", "-Wno-missing-field-initializers", *sources)
        done = harness.execute(runtime.build("runtimes/resume_chain.c", flags))
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "followed\n", ""))


class Running(DumpCase):
    def spinner(self, command, text):
        target = self.target(*command, self.write("spin.lua", text))
        schedule = Path(f"/proc/{target.pid}/schedstat")
        began = int(schedule.read_text().split()[0])
        harness.wait_until(
            lambda: int(schedule.read_text().split()[0]) > began + 10 * harness.MS, "the loop"
        )
        return target

    def check_endless_loops(self, command):
        target = self.spinner(command, f"{READY}\nwhile true do end\n")
        self.assertEqual(rows(self.dump(target.pid)), [(1, "on-cpu", [("main chunk", 3)])])
        target.kill()
        target = self.spinner(
            command,
            f"local function announce() {READY}end\n"
            "local function stuck()\n"
            "  announce()\n"
            "  local n = 0\n"
            "  while n >= 0 do n = n + 1 end\n"
            "end\n"
            "coroutine.wrap(stuck)()\n",
        )
        outer = (1, "resuming", [("main chunk", 8)])
        self.assertEqual(rows(self.dump(target.pid)), [(1, "on-cpu", [("stuck", 6)]), outer])
        target.send_signal(signal.SIGSTOP)
        harness.wait_until(lambda: harness.process_state(target.pid) == "T", "the stop")
        dump = self.dump(target.pid)
        self.assertEqual(rows(dump), [(1, "off-cpu-blocked", [("stuck", 6)]), outer])
        self.assertTrue(dump["stopped"])
        self.assertEqual(harness.process_state(target.pid), "T")

    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_endless_loops(self, runtime):
        self.check_endless_loops(runtime.command)

    def test_endless_loops_in_luajits_interpreter(self):
        self.check_endless_loops([harness.need_program("luajit"), "-joff"])

    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_stuck_in_a_message_handler(self, runtime):
        text = (
            f"local function report() {READY} io.read() end\n"
            "local function task() xpcall(error, report) end\n"
        )
        for call, others in (("task()", []), ("coroutine.wrap(task)()", ["resuming"])):
            target = self.sleeper(*runtime.command, self.write("handler.lua", text + call))
            found = rows(self.dump(target.pid))
            self.assertEqual([state for _, state, _ in found], ["off-cpu-io", *others])
            self.assertEqual([line for _, line in found[0][2][:2]], [2, 3])

    def check_busy(self, runtime, *mode):
        script = harness.staged("programs/churn.lua")
        target = self.target(*runtime.command, script, 1000, 3000, "tasks", *mode)
        for _ in range(5):
            # A coroutine that is caught as it starts has no stack, which gives a warning.
            groups = json.loads(self.execute("--json", target.pid).stdout)["coroutines"]
            parked = [group for group in groups if "parked" in harness.names_in(group["stack"])]
            self.assertEqual(sum(group["count"] for group in parked), 1000)

    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_while_the_collector_works(self, runtime):
        self.check_busy(runtime)

    def test_in_generational_mode(self):
        self.check_busy(LUA_54, "generational")


class Settings(DumpCase):
    def test_text(self):
        script = harness.staged(PARKED)
        target = self.sleeper(*LUA_54.command, script)
        heading, first, *others = self.execute(target.pid).stdout.split("\n\n")
        self.assertRegex(heading, rf"^Process {target.pid} \(lua5.4\): 379 coroutines in 1 Lua st")
        self.assertEqual(
            first.splitlines(),
            [
                "300 coroutines: suspended",
                "    coroutine.yield  [C]",
                f"    fetch            {script}:{place('fetch')[1]}",
                f"    client           {script}:{place('client')[1]}",
            ],
        )
        self.assertIn("1 coroutine: off-cpu-io in read on a pipe, thread", others[3])

    def test_a_recursion_takes_one_line(self):
        text = f"local function dig(n) if n > 0 then dig(n - 1) else {READY} io.read() end end"
        target = self.sleeper(*LUA_54.command, "-e", f"{text} dig(40)")
        lines = self.execute(target.pid).stdout.splitlines()
        self.assertEqual(
            [line.split(":")[-1] for line in lines if "dig" in line], ["2", "1  (40 frames)"]
        )

    def test_names_stay_text(self):
        text = f'load([[{READY} io.read()]], "=\\27[2J\\255")()'
        target = self.sleeper(*LUA_54.command, self.write("odd.lua", text))
        output = self.execute(target.pid).stdout
        self.assertIn("[2J", output)
        self.assertNotIn("\x1b", output)
        self.assertIn("\x1b[2J\ufffd", self.dump(target.pid)["coroutines"][0]["stack"][1]["file"])

    def test_under_luaprof_run(self):
        if Path("/proc/sys/kernel/yama").exists():
            harness.need_root()  # the launcher's child has not let us trace it
        command = [*LUA_54.command, harness.staged(PARKED)]
        launcher = self.target(harness.LUAPROF, "run", "-o", self.folder / "run", "--", *command)
        children = children_of(launcher.pid)
        (pid,) = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "lua5.4\n"]
        wait_for_sleep(pid)
        self.check_parked(pid, LUA_54, user={})
        self.assertIn("no Lua was found", self.execute(launcher.pid, user={}).stderr)

    def test_in_other_namespaces(self):
        harness.need_root()
        unshare = [harness.need_program("unshare"), "--mount", "--pid", "--kill-child"]
        if harness.execute(*unshare, "true").returncode:
            self.skipTest("may not make namespaces")
        inside = 'mount -t tmpfs none "$1" && cp "$2" "$3" "$1" && exec "$1/lua5.4" "$1/parked.lua"'
        files = (self.folder, *LUA_54.command, harness.TESTS / PARKED)
        outer = self.target(*unshare, "sh", "-c", inside, "sh", *files, cwd="/")
        (pid,) = children_of(outer.pid)
        wait_for_sleep(pid)
        self.check_parked(pid, LUA_54, user={})

    def test_in_a_chroot(self):
        harness.need_root()
        shutil.copy(self.stripped_static(runtimes.BY_NAME["liblua5.4"]), self.folder / "host")
        harness.copy(harness.TESTS / PARKED, self.folder / "app.lua")
        chroot = harness.need_program("chroot")
        target = self.sleeper(chroot, self.folder, "/host", "/app.lua", cwd="/")
        self.check_parked(target.pid, LUA_54, user={})


class Refusals(DumpCase):
    def check(self, words, message):
        done = self.execute(*words)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn(message, done.stderr)

    def test_usage(self):
        self.check([], "the id of one process")
        self.check(["x", "y"], "the id of one process")
        self.check(["lua"], "not a process id")

    def test_process_that_has_ended(self):
        with subprocess.Popen(["true"], **harness.as_ordinary_user()) as process:
            harness.wait_until(lambda: harness.process_state(process.pid) == "Z", "its end")
            self.check([process.pid], f"cannot read process {process.pid}")
        self.check([process.pid], f"there is no process {process.pid}")

    def test_no_lua(self):
        target = self.sleeper("sh", "-c", "echo ready; read line")
        self.check([target.pid], "no Lua was found")

    def test_a_list_of_objects_that_makes_no_sense_is_not_blamed_on_a_busy_program(self):
        source = """
            local ffi = require "ffi"
            ffi.cdef "int read(int, void *, size_t);"
            local read, byte, spoilt = ffi.C.read, ffi.new("char[1]"), {}
            local next_object = ffi.cast("int32_t *", tonumber(("%p"):format(spoilt)))
            collectgarbage("stop")
            next_object[0] = 8
            print("ready") io.stdout:flush()
            read(0, byte, 1)
        """
        target = self.sleeper("luajit", self.write("spoilt.lua", source))
        warnings = " ".join(json.loads(self.execute("--json", target.pid).stdout)["warnings"])
        self.assertNotIn("busy", warnings)
        self.assertRegex(warnings, "differ too much .* for its list of objects to be read")

    def test_no_state(self):
        library = runtimes.BY_NAME["liblua5.4"].shared_object
        source = 'int main(void) { puts("ready"); fflush(stdout); getchar(); }'
        waiter = self.write("waiter.c", f"#include <stdio.h>\n{source}")
        target = self.sleeper("env", f"LD_PRELOAD={library}", harness.compile_c(waiter, None))
        self.check([target.pid], "no state of it was found")

    def test_thread(self):
        target = self.sleeper(runtimes.BY_NAME["liblua5.4"].build("runtimes/many_states.c"))
        tid = max({int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")} - {target.pid})
        self.check([tid], f"its process is {target.pid}")

    def test_another_users_process(self):
        harness.need_root()
        target = self.sleeper(*LUA_54.command, harness.staged(PARKED), cwd="/")
        self.check([target.pid], "root")
