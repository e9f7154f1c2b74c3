"""Attaching and detaching leave a program as it was, whatever it is doing."""

import collections
import os
import random
import re
import signal
import time
from pathlib import Path

import attaching
import harness
import runtimes
from attaching import outside_warnings

CYCLES = 200
Mode = collections.namedtuple("Mode", "name")


def memory_kb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}


class Busy(attaching.Case):
    def busy(self, *words):
        return self.target(harness.compile_c("attach/busy.c", flags=("-O2",)), *words)

    def test_many_cycles(self):
        target = self.busy()
        for cycle in range(CYCLES):
            self.cycle(target.pid, "--scheduler", self.each_scheduler()[cycle % 2 - 1])
            if cycle == 9:
                early = memory_kb(target.pid), len(attaching.mappings(target.pid))
            if cycle > 9:  # each detach unmaps the shared memory, even during a dlopen
                self.assertLess(memory_kb(target.pid)["VmSize"], early[0]["VmSize"] + 100_000)
        late = memory_kb(target.pid)
        # The library that it keeps loading and unloading takes some of each.
        for name in ("VmSize", "VmRSS"):
            self.assertLess(late[name], early[0][name] + 1024, name)
        self.assertLess(len(attaching.mappings(target.pid)), early[1] + 10)
        self.assertEqual(self.end(target), "all results were right\n")

    def test_luaprof_killed_while_it_has_a_thread(self):
        """The kernel forgets the deadline of a sleep that the thread has to restore by itself."""
        target, chance = self.busy("interruptible"), random.Random(6)
        status = Path(f"/proc/{target.pid}/status")
        for _ in range(30):
            process = self.begin("-q", "--duration=1ms", target.pid)
            while process.poll() is None and "TracerPid:\t0" in status.read_text():
                pass
            time.sleep(chance.random() / 1000)
            process.kill()
            process.wait()
            if target.poll() is not None:
                self.end(target)
        self.cycle(target.pid)
        self.assertEqual(self.end(target), "all results were right\n")

    def test_a_target_that_ends_meanwhile(self):
        chance = random.Random(6)
        for round_number in range(20):
            target = self.busy()
            process = self.begin("--duration=20ms", target.pid)
            time.sleep(chance.random() / 10)
            if round_number % 2:
                target.kill()
            self.end(target, -signal.SIGKILL if round_number % 2 else 0)
            errors = process.communicate()[1]
            self.assertIn(process.returncode, (0, 2), errors)
            if process.returncode:
                self.assertRegex(errors, "has ended|is ending|no process")


class Stopped(attaching.Case):
    def stop(self, puppet):
        puppet.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, puppet.pid, os.WSTOPPED)

    def test_it_is_attached_to_once_it_goes_on(self):
        puppet = self.puppet()
        self.stop(puppet)
        process = self.attach(puppet.pid)
        self.assertEqual(harness.process_state(puppet.pid), "T")
        puppet.send_signal(signal.SIGCONT)
        attaching.await_hooks(process, puppet.pid)
        self.tell(puppet, "resume 10")
        profile = self.detach(process)
        self.assertEqual((profile.resumes, profile.coroutine("parked")["count"]), (10, 50))
        self.assertIn("it is stopped", outside_warnings(profile)[0])

    def test_it_stays_stopped_through_a_detach(self):
        puppet = self.puppet()
        before = attaching.constants(puppet.pid)
        process = self.attach(puppet.pid)
        self.stop(puppet)
        self.detach(process)
        harness.wait_until(lambda: harness.process_state(puppet.pid) == "T", "the stop to last")
        self.assertTrue(attaching.constants(puppet.pid) == before)
        puppet.send_signal(signal.SIGCONT)
        self.check_records(puppet)


class LeftBehind(attaching.Case):
    @runtimes.for_each(runtimes.FAMILIES)
    def test_a_coroutine_is_freed_before_luaprof_sees_it_end(self, runtime):
        target = self.target(*runtime.command, harness.staged("attach/left_behind.lua"))
        process = self.attach("--memory-rate=64", target.pid)
        for _ in range(20):
            self.tell(target, "stay")
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        self.tell(target, "leave")
        self.tell(target, "go on")
        process.send_signal(signal.SIGCONT)
        self.assertEqual(outside_warnings(self.detach(process)), [])
        self.end(target)


class Locked(attaching.Case):
    def check_waits_for_a_safe_point(self, *words):
        target = self.target(harness.compile_c("attach/held_lock.c", flags=("-s",)), *words)
        process = self.attach(target.pid)
        self.assertFalse(attaching.has_library(target.pid))
        self.tell(target, "go on")
        attaching.await_hooks(process, target.pid)
        for _ in range(5):
            self.tell(target, "resume")
        profile = self.detach(process)
        self.assertGreaterEqual(profile.resumes, 4)
        self.assertIn("safe point", outside_warnings(profile)[0])
        self.end(target)

    def test_a_thread_inside_malloc(self):
        self.check_waits_for_a_safe_point("malloc")

    def test_a_thread_inside_a_nameless_helper_of_malloc(self):
        target = self.target(harness.compile_c("attach/held_lock.c", flags=("-s", "-O2")), "malloc")
        self.detach(self.attach(target.pid))
        self.tell(target, "go on")
        self.cycle(target.pid)
        self.end(target)

    def test_a_fork_and_the_first_attach_do_not_wait_for_each_other(self):
        program = harness.compile_c("attach/forking_thread.c")
        for _ in range(12):
            target = self.target(program)
            self.cycle(target.pid)
            self.assertLess(int(self.end(target)), 15000)  # a fork gives up after 20,000 naps

    def test_a_thread_that_stops_late_does_not_keep_its_lock(self):
        harness.need_glibc("only its malloc can be made to call the program")
        target = self.target(harness.compile_c("attach/late_thread.c"))
        self.cycle(target.pid, "--no-children")
        self.end(target)

    def test_another_thread_inside_the_loader(self):
        harness.need_glibc("musl's loader holds no lock while it calls the program")
        self.check_waits_for_a_safe_point("loader", "with a sleeper")


class Awkward(attaching.Case):
    """Each program checks itself once its input ends."""

    def program(self):
        return harness.compile_c("attach/awkward.c", None, ("-O2", "-Wl,-z,now"))

    def awkward(self, mode):
        return self.target(self.program(), mode)

    @runtimes.for_each([Mode(name) for name in ("dlerror", "transfer", "main_ends")])
    def test_unchanged(self, mode):
        target = self.awkward(mode.name)
        if mode.name == "transfer":
            calls = Path(f"/proc/{target.pid}/task")
            harness.wait_until(
                lambda: any(
                    call.read_text().startswith(f"{attaching.WRITE} ")
                    for call in calls.glob("*/syscall")
                ),
                "the write",
            )
        self.cycle(target.pid)
        self.cycle(target.pid)
        self.assertEqual(self.end(target), "right\n")

    def test_no_memory_of_ours_is_locked(self):
        harness.need_root()  # an ordinary user may not lock enough for the library to start
        target = self.target(self.program(), "locked", user=0)
        self.assertEqual(outside_warnings(self.detach(self.attach(target.pid, user={}))), [])
        self.assertEqual(self.end(target), "right\n")

    def test_a_fibers_stack_is_not_used(self):
        target = self.awkward("fiber")
        (warning,) = outside_warnings(self.detach(self.attach(target.pid)))
        self.assertIn("its own stack", warning)
        self.assertEqual(self.end(target), "right\n")


class Restored(attaching.Case):
    @runtimes.for_each([runtimes.BY_NAME[name] for name in ("lua5.4", "liblua5.4", "luajit")])
    def test_code_pointers_and_descriptors(self, runtime):
        puppet = self.puppet(*runtime.command)
        before, descriptors = attaching.constants(puppet.pid), os.listdir(f"/proc/{puppet.pid}/fd")
        process = self.attach(puppet.pid)
        self.tell(puppet, "spin 0.01")
        self.assertFalse(attaching.constants(puppet.pid) == before)
        self.assertGreater(attaching.pointers_into_library(puppet.pid), 0)
        self.detach(process)
        self.assertTrue(attaching.constants(puppet.pid) == before)
        self.assertEqual(attaching.pointers_into_library(puppet.pid), 0)
        self.assertEqual(os.listdir(f"/proc/{puppet.pid}/fd"), descriptors)

    def test_after_luaprof_was_killed(self):
        puppet = self.puppet()
        before = attaching.constants(puppet.pid)
        process = self.attach(puppet.pid)
        process.kill()
        process.wait()
        self.tell(puppet, "resume 1000000")
        self.assertLess(memory_kb(puppet.pid)["RssShmem"], 1024)
        self.check_records(puppet)
        self.assertTrue(attaching.constants(puppet.pid) == before)
