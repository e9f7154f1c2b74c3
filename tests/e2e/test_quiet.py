"""The library asks little of the thread that it runs on: little stack, and no system calls."""

import collections
import platform

from harness import MS, Case, compile_c, execute, need

MOST_STACK = 256
WAITS = 20


def bytes_used(output):
    return {name: int(size) for name, size in (line.split("\t") for line in output.splitlines())}


class Stack(Case):
    def test_a_first_call_adds_little(self):
        program = compile_c("programs/little_stack.c", flags=("-Wl,-z,now",))
        alone = bytes_used(execute(program).stdout)
        profile = self.profile(program)
        for name, size in bytes_used(profile.process.stdout).items():
            self.assertLessEqual(size - alone.pop(name), MOST_STACK, name)
        self.assertEqual(alone, {})
        seen = {(wait["call"], bool(wait["stack"])) for wait in profile.report["waits"]}
        self.assertLessEqual({("usleep", False), ("usleep", True), ("poll", True)}, seen)


class SystemCalls(Case):
    def each_run(self, mode):
        """Gives the profile, and the lines and targets of its waits."""
        need(platform.machine() == "x86_64", "x86-64")
        for scheduler in self.each_scheduler():
            options = ["--scheduler", scheduler]
            profile = self.profile(compile_c("programs/silent.c"), mode, options=options)
            waits = collections.Counter()
            for span in profile.spans(profile.thread("silent")["entity"]):
                if span.state == "off-cpu-waiting":
                    self.assertEqual(span.tag["call"], "ppoll")
                    waits[span.tag.get("line", "")[-1:], span.tag.get("target")] += 1
            slept = int(profile.process.stdout)
            self.assertGreater(slept, WAITS)
            # Polling cannot ask a thread that has ended, and takes its last waits to have slept.
            most = slept if scheduler == "perf" else 2 * WAITS
            self.assertTrue(slept <= waits.total() <= most, (scheduler, slept, waits))
            yield profile, set(waits)

    def test_a_known_wait_makes_none(self):
        for _, waits in self.each_run("unseen"):
            self.assertEqual(waits, {("4", "anon_inode:[timerfd]")})

    def test_none_is_made_once_an_inline_filter_may_come(self):
        for profile, waits in self.each_run("announced"):
            self.assertIn(("4", "anon_inode:[timerfd]"), waits)
            self.assertIn("inline system call", " ".join(profile.report["warnings"]))

    def test_refusals_change_no_state(self):
        for _, waits in self.each_run("refusing"):
            self.assertEqual(waits, {("4", "anon_inode:[timerfd]")})

    def test_a_descriptor_that_is_used_again(self):
        for _, waits in self.each_run("reopened"):
            targets = ("anon_inode:[timerfd]", "anon_inode:[eventfd]")
            self.assertEqual(waits, {("4", target) for target in targets})


class Handlers(Case):
    FORKS = 100

    def interrupted(self, mode):
        profile = self.profile(compile_c("programs/interrupted.c"), mode)
        self.assertNotIn("damage", " ".join(profile.report["warnings"]))
        return profile

    def test_a_fork_loses_at_most_the_event_that_it_interrupts(self):
        profile = self.interrupted("fork")
        begun, lost = int(profile.process.stdout) + 1, profile.report["lost_events"]
        self.assertLessEqual(begun, profile.resumes + lost)
        self.assertLessEqual(profile.resumes, begun + self.FORKS)

    def test_a_jump_hides_no_later_stall(self):
        for mode in ("leap", "jump", "both", "jump", "both"):
            profile = self.interrupted(mode)
            (stall,) = [each for each in profile.report["findings"] if each["call"] == "usleep"]
            self.assertEqual(stall["count"], 5)
            self.assertGreaterEqual(stall["max_ns"], 59 * MS)
            self.assertLessEqual(profile.report["lost_events"], 2)
