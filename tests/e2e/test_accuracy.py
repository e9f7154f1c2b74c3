"""Times in each state agree with what the program measured of itself, in the same run."""

import os
import subprocess

from attaching import IS_OLD_GLIBC
from harness import MS, Case, compile_module, need_program, staged, stolen_ns

TOLERANCE = 0.05
THREADS = {"LD_PRELOAD": "libpthread.so.0"} if IS_OLD_GLIBC else {}  # see runtimes.md
RIVALS = 3


def use_two_cpus():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


class Accuracy(Case):
    def add_rivals(self):
        for _ in range(RIVALS):
            rival = subprocess.Popen(["sh", "-c", "while :; do :; done"], preexec_fn=use_two_cpus)
            self.addCleanup(rival.wait)
            self.addCleanup(rival.kill)

    def figures(self, kind, scheduler):
        """Each figure that the program printed, with luaprof's times for the same entity."""
        profile = self.profile(
            need_program("lua5.4"),
            staged("programs/measured.lua"),
            kind,
            options=["--scheduler", scheduler],
            env=compile_module("programs/measure.c") | THREADS,
            preexec_fn=use_two_cpus,
        )
        self.assertEqual(profile.report["scheduler"], scheduler)
        self.assertEqual(profile.report["lost_events"], 0)
        find = profile.coroutine if kind == "coroutines" else profile.thread
        lines = [line.split() for line in profile.process.stdout.splitlines()]
        return [(name, state, int(ns), find(name)["state_ns"]) for name, state, ns in lines]

    def compare(self, kind, count, contended):
        if contended:
            self.add_rivals()
        for scheduler in self.each_scheduler():
            with self.subTest(scheduler=scheduler):
                self.stolen_before = stolen_ns()
                figures = self.figures(kind, scheduler)
                self.assertEqual(len(figures), count)
                self.assertGreaterEqual(min(truth for _, _, truth, _ in figures), 150 * MS)
                with self.despite_steal():
                    for name, state, truth, shown in figures:
                        error = shown.get(state, 0) / truth - 1
                        self.assertLessEqual(abs(error), TOLERANCE, (name, state, truth, shown))
                if contended:
                    self.assertTrue(any("off-cpu-runnable" in shown for *_, shown in figures))

    def test_threads(self):
        self.compare("threads", 12, contended=False)

    def test_threads_among_rivals(self):
        self.compare("threads", 12, contended=True)

    def test_coroutines(self):
        self.compare("coroutines", 7, contended=False)

    def test_coroutines_among_rivals(self):
        self.compare("coroutines", 7, contended=True)

    def test_rapid_switches_among_rivals(self):
        self.compare("switches", 1, contended=True)
