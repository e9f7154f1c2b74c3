"""What runs inside the machine of scripts/check-aarch64-machine: some of the usual tests, with
programs that were compiled outside, and a few that are for this processor."""

import os
import re
import signal
import sys
from pathlib import Path

import attaching
import harness
import musl
import run
import runtimes
import test_captures as captures

PROGRAMS = Path("/programs")
SECONDS = 3
TESTS = """
    aarch64_machine.Machine
    aarch64_machine.Samples
    test_attach.Existing.test_coroutines_are_found_lua5_1
    test_attach.Existing.test_coroutines_are_found_lua5_4
    test_attach.Existing.test_coroutines_are_found_luajit
    test_allocations.Shares.test_after_an_attach_luajit
    test_attach_calls.Sleeping.test_waits_go_on
    test_attach_calls.Sleeping.test_a_timeout_whose_rest_is_unknown_does_not_begin_again
    test_attach_calls.Sleeping.test_timeouts_neither_shrink_nor_begin_again
    test_attach_calls.Transfers.test_all_bytes_are_moved_once
    test_attach_calls.Transfers.test_a_handler_still_ends_one_despite_sa_restart
    test_attach_harmless.Awkward.test_unchanged_transfer
    test_musl.Luas.test_static_liblua5_4
    test_musl.Luas.test_time_and_memory_go_to_the_function_that_allocates_liblua5_4
    test_musl.Running.test_attach_records_and_leaves_no_trace_liblua5_4
    test_musl.Running.test_attach_finds_waits_and_allocations
    test_musl.Borrowing
""".split()


class Machine(attaching.Case):
    def guarded_bytes(self, pid):
        """Of the code on which the processor checks landing pads."""
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        parts = re.findall(r"^Size: +(\d+) kB.*?^VmFlags:(.*?)$", smaps, re.M | re.S)
        return sum(int(size) for size, flags in parts if " bt" in flags)

    def test_patched_code_stays_guarded(self):
        words = (
            "lua5.4",
            "-e",
            "print('ok', io.open('/proc/self/stat'):read('n')) io.flush() io.read()",
        )
        plain = self.target(*words)
        process = self.start(*words)
        recorded = int(process.stdout.readline().split()[1])
        self.assertGreater(self.guarded_bytes(plain.pid), 0)
        self.assertEqual(self.guarded_bytes(recorded), self.guarded_bytes(plain.pid))
        self.assertEqual(
            [lua["hooked"] for lua in self.finish(process).report["runtimes"]], ["patched"]
        )

    def test_dump_lists_the_coroutines(self):
        for lua in ("lua5.1", "lua5.4", "luajit"):
            done = harness.execute(harness.LUAPROF, "dump", self.puppet(lua).pid)
            self.assertRegex(done.stdout, r"(?s)\b50\b.*parked", done.stderr)

    def registers(self, mode):
        return self.target(PROGRAMS / "aarch64_registers", mode)

    def test_a_busy_thread_keeps_its_scalable_vectors(self):
        target = self.registers("vectors")
        self.cycle(target.pid)
        self.cycle(target.pid)
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(self.end(target), "right\n")

    def test_a_thread_restores_itself_if_luaprof_is_killed(self):
        target = self.registers("vectors")
        process = self.begin("-q", target.pid)
        maps = Path(f"/proc/{target.pid}/maps")
        while process.poll() is None and "libluaprof" not in maps.read_text():
            pass
        process.kill()
        process.wait()
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(self.end(target), "right\n")

    def test_a_thread_in_a_handler_is_not_borrowed(self):
        target = self.registers("handler")
        profile = self.detach(self.attach(target.pid))
        self.assertIn("safe point", attaching.outside_warnings(profile)[0])
        self.assertFalse(attaching.has_library(target.pid))

    def test_a_return_from_an_alternate_stack_is_not_taken_for_a_call(self):
        target = self.registers("returns")
        for _ in range(10):
            self.cycle(target.pid)
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(self.end(target), "right\n")

    def test_nor_under_a_filter_that_came_during_the_attach(self):
        for _ in range(6):
            target = self.registers("returns")
            process = self.attach(target.pid)
            self.tell(target, "filter")
            self.detach(process)
            target.send_signal(signal.SIGUSR1)
            self.assertEqual(self.end(target), "right\n")

    def test_a_signal_during_the_stop_interrupts_the_call(self):
        target = self.registers("read")
        status = Path(f"/proc/{target.pid}/status")
        process = self.begin("-q", "--duration=1ms", target.pid)
        while process.poll() is None and "TracerPid:\t0" in status.read_text():
            pass
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(target.stdout.readline(), "interrupted\n")


class Samples(harness.Case):
    """An emulator's costs are not a processor's, and its clock counts the time for which its host
    ran something else. So these ask where samples fall, and hold shares only loosely."""

    def captured(self, variant, script, *arguments):
        command = (*variant.runtime.command, captures.program(script), SECONDS, *variant.arguments)
        options = ("--scheduler=perf", "--rate=200")
        return self.profile(*command, *arguments, options=options, env=harness.compile_module())

    def exact_lines(self, profile):
        exact = captures.by_line(profile) - captures.by_line(profile, "estimated_ns")
        every = captures.by_line(profile)
        self.assertGreater(exact.total(), every.total() / 2, (exact, every))
        return captures.shares(exact)

    @runtimes.for_each([captures.PUC[2], captures.INTERPRETED])
    def test_lines_that_hardly_run_get_no_time(self, variant):
        lines = self.exact_lines(self.captured(variant, "cold_lines.lua"))
        self.assertGreater(sum(lines[line] for line in (6, 7, 8, 12)), 95, lines)

    def test_a_function_that_a_trace_inlines(self):
        """In one run of ten or so, the emulator spends a third of its time on the jump to the side
        trace. So this goes by the calls of libm, which are all on line 5."""
        profile = self.captured(captures.COMPILED, "inlined.lua")
        stacks = captures.native_stacks(profile)
        in_libm = re.findall(r"^(.*);(?:sin|exp) \[libm.* (\d+)$", stacks, re.M)
        total = sum(int(ns) for _, ns in in_libm)
        self.assertGreater(total, SECONDS * 1e9 / 4)
        in_rare = sum(int(ns) for callers, ns in in_libm if re.search(r";rare [^;]*$", callers))
        self.assertGreater(in_rare, 0.95 * total, stacks)
        exact = captures.by_line(profile) - captures.by_line(profile, "estimated_ns")
        self.assertGreater(exact[5], total, exact)

    @runtimes.for_each([captures.PUC[2], captures.INTERPRETED])
    def test_native_frames_under_their_lua_caller(self, variant):
        profile = self.captured(variant, "busy.lua")
        self.assertRegex(captures.native_stacks(profile), r"drive[^\n]*;busy_round[^;]*;heavy")
        shown, own = captures.by_native(profile), captures.own_figures(profile)
        self.assertGreater(shown["heavy"], own["heavy"] * 1e9 / 2, (shown, own))

    def test_a_system_call_is_named(self):
        source = f"""local file = io.open("/dev/urandom")
            while os.clock() < {SECONDS} do file:seek("set") end"""
        shown = captures.by_native(self.profile("lua5.4", "-e", source, options=["--rate=200"]))
        self.assertGreater(shown["[kernel] lseek"], 0, shown)


def compiled(source, *_, **__):
    return str(PROGRAMS / Path(source).stem)


if __name__ == "__main__":
    harness.compile_c = musl.build = musl.with_lua = compiled
    harness.compile_module = lambda *_: {**os.environ, "LUA_CPATH": f"{PROGRAMS}/?.so"}
    os.environ["LUAPROF_JOBS"] = "1"
    sys.exit(run.main(sys.argv[1:] or TESTS))
