"""The library asks little of the thread that it runs on: little stack, and no system calls."""

import collections
import itertools
import platform

import runtimes
from harness import MS, Case, compile_c, execute, names_in, need

MOST_STACK = 300 if execute("cc", "-dumpversion").stdout == "10\n" else 256
WAITS = 20


def bytes_used(output):
    return {name: int(size) for name, size in (line.split("\t") for line in output.splitlines())}


class Stack(Case):
    def check_first_calls(self, *arguments):
        program = compile_c("programs/little_stack.c", flags=("-Wl,-z,now",))
        alone = bytes_used(execute(program, *arguments).stdout)
        profile = self.profile(program, *arguments)
        for name, size in bytes_used(profile.process.stdout).items():
            self.assertLessEqual(size - alone.pop(name), MOST_STACK, name)
        self.assertEqual(alone, {})
        return {(wait["call"], bool(wait["stack"])) for wait in profile.report["waits"]}

    def test_also_on_a_stack_of_the_hosts_own(self):
        self.assertIn(("poll", False), self.check_first_calls("apart"))

    def test_a_first_call_adds_little(self):
        seen = self.check_first_calls()
        self.assertLessEqual({("usleep", False), ("usleep", True), ("poll", True)}, seen)

    def test_so_does_one_of_many_at_once(self):
        program = compile_c("programs/crowded.c", flags=("-Wl,-z,now",))
        alone = int(execute(program).stdout)
        self.assertLessEqual(int(self.profile(program).process.stdout) - alone, MOST_STACK)


class Targets(Case):
    def test_a_descriptor_that_has_changed(self):
        """The program prints the target that each of its polls should have."""
        profile = self.profile(compile_c("programs/renamed.c", None))
        spans = profile.spans(profile.thread("renamed")["entity"])
        targets = [span.tag.get("target") for span in spans if span.tag.get("call") == "poll"]
        shown = [target for target, _ in itertools.groupby(targets)]
        self.assertEqual(shown, profile.process.stdout.splitlines())


class DeepStacks(Case):
    """The two callers differ only at the far end of the stack. After `forbid`, any system call but
    a sleep kills the program."""

    SOURCE = """
        local function dive(depth) if depth > 0 then dive(depth - 1) else nap() end end
        local function left() dive(%d) end
        local function right() dive(%d) end
        collectgarbage("stop")
        if jit then jit.off() end
        for round = 1, 16 do
          if round == 13 then forbid() end
          left() right()
        end
        leave()
    """

    @runtimes.for_each([runtimes.BY_NAME[f"liblua{end}"] for end in ("5.1", "5.3", "5.4", "jit")])
    def test_a_known_wait_makes_no_call(self, runtime):
        need(platform.machine() == "x86_64", "x86-64")
        program = runtime.build("programs/deep_naps.c")
        for depth in (110, 700, 9000):
            with self.subTest(depth):
                profile = self.profile(program, self.write("app.lua", self.SOURCE % (depth, depth)))
                waits = [wait for wait in profile.report["waits"] if wait["call"] == "usleep"]
                callers = [{"left", "right"} & set(names_in(wait["stack"])) for wait in waits]
                self.assertCountEqual(callers, [{"left"}, {"right"}])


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
