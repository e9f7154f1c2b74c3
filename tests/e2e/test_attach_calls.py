"""The system call that a thread is in returns what it would have, and no later."""

import errno
import re
import select
import signal
from pathlib import Path

import attaching
import harness


def await_sleep(pid):
    harness.wait_until(lambda: harness.process_state(pid) == "S", "the program to sleep")


def await_threads_sleep(pid):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        await_sleep(int(thread.name))


def pool_size(pid):
    return sum(m.end - m.start for m in attaching.mappings(pid) if "memfd:luaprof" in m.path)


def switches(pid):
    return re.findall(r"ctxt_switches:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())


class Sleeping(attaching.Case):
    def sleeper(self, call):
        sleeper = self.target(harness.compile_c("attach/sleeper.c", None), call)
        await_sleep(sleeper.pid)
        return sleeper

    def outcome(self, sleeper):
        """The call's result and errno, and the milliseconds that it took."""
        result, error, own_mask, ms = map(int, sleeper.stdout.readline().split())
        self.assertTrue(own_mask)
        return (result, error), ms

    def test_waits_go_on(self):
        for call, expected in (
            ("read", (0, 0)),
            ("epoll_wait", (1, 0)),
            ("recv", (1, 0)),
            ("sigtimedwait", (signal.SIGUSR1, 0)),
            ("epoll_pwait", (-1, errno.EINTR)),
            ("sigsuspend", (-1, errno.EINTR)),
        ):
            with self.subTest(call):
                sleeper = self.sleeper(call)
                self.cycle(sleeper.pid)
                self.cycle(sleeper.pid)
                self.assertEqual(select.select([sleeper.stdout], [], [], 0)[0], [])
                sleeper.stdin.close()
                sleeper.send_signal(signal.SIGUSR1)
                self.assertEqual(self.outcome(sleeper)[0], expected)

    def test_a_timeout_whose_rest_is_unknown_does_not_begin_again(self):
        calls = ("epoll_wait", "recv", "terminal", *([] if harness.IS_MUSL else ["sigtimedwait"]))
        sleepers = {call: self.sleeper(f"timed_{call}") for call in calls}
        self.cycle(*(sleeper.pid for sleeper in sleepers.values()))
        for call, sleeper in sleepers.items():
            self.assertEqual(self.outcome(sleeper)[0], (-1, errno.EINTR), call)

    def test_a_read_still_waits_for_its_least_number_of_bytes(self):
        sleepers = {call: self.sleeper(call) for call in ("vmin", "lowat")}
        self.detach(self.attach(*(sleeper.pid for sleeper in sleepers.values())))
        for call, sleeper in sleepers.items():
            sleeper.stdin.close()
            self.assertEqual(self.outcome(sleeper)[0], (8, 0), call)

    def detach_from_event_loop(self, prelude=""):
        """Checks that all is given back, and returns whether the loop's thread was woken."""
        script = f"""local uv = require "luv"
            {prelude}
            uv.new_timer():start(1e6, 0, print)
            print "ok" io.stdout:flush()
            uv.run()"""
        harness.need(harness.execute("lua5.4", "-lluv", "-e", "").returncode == 0, "luv")
        target = self.target("lua5.4", "-e", script)
        code = attaching.constants(target.pid)
        await_threads_sleep(target.pid)
        process = self.attach(target.pid)
        await_threads_sleep(target.pid)
        before, shared = switches(target.pid), pool_size(target.pid)
        self.assertEqual(attaching.outside_warnings(self.detach(process)), [])
        self.assertTrue(attaching.constants(target.pid) == code)
        self.assertEqual(attaching.pointers_into_library(target.pid), 0)
        self.assertLess(pool_size(target.pid), shared / 100)
        return switches(target.pid) != before

    def test_a_detach_lets_an_event_loop_sleep_if_another_thread_will_do(self):
        idle_workers = 'uv.fs_stat("/", function() end) uv.run()'
        self.assertFalse(self.detach_from_event_loop(idle_workers))

    def test_a_detach_wakes_a_lone_event_loop_to_give_memory_back(self):
        self.assertTrue(self.detach_from_event_loop())

    def test_timeouts_neither_shrink_nor_begin_again(self):
        timed_out = (-1, errno.ETIMEDOUT)
        calls = {"nanosleep": (0, 0), "poll": (0, 0), "ppoll": (0, 0), "select": (0, 0)}
        calls["sem_timedwait"] = timed_out
        sleepers = {call: self.sleeper(call) for call in calls}
        outputs = [sleeper.stdout for sleeper in sleepers.values()]

        def all_woke():
            self.cycle(*(sleeper.pid for sleeper in sleepers.values()))
            return len(select.select(outputs, [], [], 0)[0]) == len(outputs)

        harness.wait_until(all_woke, "the timeouts")
        for call, sleeper in sleepers.items():
            outcome, ms = self.outcome(sleeper)
            self.assertEqual(outcome, calls[call], call)
            self.assertGreaterEqual(ms, 999, call)


class Transfers(attaching.Case):
    """The other end moves a little at each line of input, and the rest when that ends."""

    def transfer(self, call, channel, *more):
        target = self.target(harness.compile_c("attach/transfer.c", None), call, channel, *more)
        await_sleep(target.pid)
        return target

    def test_all_bytes_are_moved_once(self):
        calls = ("write", "writev", "send", "sendmsg", "sendfile", "recv", "recvmsg")
        cases = [(call, channel) for call in calls for channel in ("unix", "tcp")]
        cases += [(call, channel) for call in calls[:2] for channel in ("pipe", "terminal")]
        targets = {case: self.transfer(*case) for case in cases}
        for _ in range(2):
            process = self.attach(*(target.pid for target in targets.values()))
            for target in targets.values():
                self.tell(target, "move")
            self.assertEqual(attaching.outside_warnings(self.detach(process)), [])
        for case, target in targets.items():
            self.assertEqual(self.end(target), "whole\n", case)

    def test_transfers_that_are_under_way(self):
        cases = [(*case, "busy") for case in (("write", "pipe"), ("writev", "unix"))]
        cases += [("recvmsg", "unix", "busy"), ("write", "tcp", "busy,timed")]
        targets = {case: self.transfer(*case) for case in cases}
        for _ in range(10):
            self.cycle(*(target.pid for target in targets.values()))
        for case, target in targets.items():
            self.assertEqual(self.end(target), "whole\n", case)

    def test_timed_ones_that_fall_asleep_and_wake_all_the_time(self):
        targets = [self.transfer("write", "tcp", "busy,timed") for _ in range(2)]
        for _ in range(25):
            self.cycle(*(target.pid for target in targets))
        self.assertEqual([self.end(target) for target in targets], ["whole\n"] * 2)

    def test_large_copies_that_never_wait(self):
        program = harness.compile_c("attach/copying.c", None)
        cases = [("read", "/dev/zero"), ("pread", "/dev/urandom"), ("readv", "/dev/urandom")]
        for case in (*cases, ("getrandom",), ("sendfile",), ("copy_file_range",)):
            target = self.target(program, *case)
            self.cycle(target.pid)
            self.cycle(target.pid)
            self.assertEqual(self.end(target), "whole\n", case)

    def test_a_handler_still_ends_one_despite_sa_restart(self):
        cases = ("write", "pipe"), ("sendmsg", "unix"), ("recv", "tcp"), ("recvmsg", "unix")
        targets = {case: self.transfer(*case) for case in cases}
        self.cycle(*(target.pid for target in targets.values()))
        for case, target in targets.items():
            await_sleep(target.pid)
            target.send_signal(signal.SIGUSR1)
            self.assertTrue(select.select([target.stdout], [], [], 30)[0], case)
            self.assertEqual(target.stdout.readline(), "part\n", case)

    def test_a_peer_that_leaves_ends_one(self):
        for call in ("write", "writev", "send"):
            target = self.transfer(call, "unix")
            self.cycle(target.pid)
            print("quit", file=target.stdin, flush=True)
            self.assertEqual(self.end(target), "part\n", call)

    def test_one_that_could_not_go_on_is_not_stopped(self):
        cases = ("write", "unix", "timed"), ("recvmsg", "unix", "control")
        targets = [self.transfer(*case) for case in cases]
        profile = self.detach(self.attach(*(target.pid for target in targets)))
        self.assertEqual(len(attaching.outside_warnings(profile)), len(cases))
        for target in targets:
            self.assertEqual(self.end(target), "whole\n")
