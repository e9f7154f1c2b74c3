"""What runs inside the machine of scripts/check-aarch64-machine: some of the usual tests, with
programs that were compiled outside, and a few that are for this processor."""

import os
import re
import signal
import sys
from pathlib import Path

import attaching
import harness
import run

PROGRAMS = Path("/programs")
TESTS = """
    aarch64_machine.Machine
    test_attach_calls
""".split()


class Machine(attaching.Case):
    def guarded_bytes(self, pid):
        """Of the code on which the processor checks landing pads."""
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        parts = re.findall(r"^Size: +(\d+) kB.*?^VmFlags:(.*?)$", smaps, re.M | re.S)
        return sum(int(size) for size, flags in parts if " bt" in flags)

    def test_patched_code_stays_guarded(self):
        words = ("lua5.4", "-e", "print('ok', io.open('/proc/self/stat'):read('n')) io.flush() io.read()")
        plain = self.target(*words)
        run = self.start(*words)
        recorded = int(run.stdout.readline().split()[1])
        self.assertGreater(self.guarded_bytes(plain.pid), 0)
        self.assertEqual(self.guarded_bytes(recorded), self.guarded_bytes(plain.pid))
        self.assertEqual([lua["hooked"] for lua in self.finish(run).report["runtimes"]], ["patched"])

    def registers(self, mode):
        return self.target(PROGRAMS / "aarch64_registers", mode)

    def test_a_busy_thread_keeps_its_scalable_vectors(self):
        target = self.registers("vectors")
        self.cycle(target.pid)
        self.cycle(target.pid)
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(self.end(target), "right\n")

    def test_a_thread_in_a_handler_is_not_borrowed(self):
        target = self.registers("handler")
        profile = self.detach(self.attach(target.pid))
        self.assertIn("safe point", attaching.outside_warnings(profile)[0])
        self.assertFalse(attaching.has_library(target.pid))

    def test_a_signal_during_the_stop_interrupts_the_call(self):
        target = self.registers("read")
        status = Path(f"/proc/{target.pid}/status")
        process = self.begin("-q", "--duration=1ms", target.pid)
        while process.poll() is None and "TracerPid:\t0" in status.read_text():
            pass
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(target.stdout.readline(), "interrupted\n")


def compiled(source, *_, **__):
    return str(PROGRAMS / Path(source).stem)


if __name__ == "__main__":
    harness.compile_c = compiled
    harness.compile_module = lambda *_: {**os.environ, "LUA_CPATH": f"{PROGRAMS}/?.so"}
    os.environ["LUAPROF_JOBS"] = "1"
    sys.exit(run.main(sys.argv[1:] or TESTS))
