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
        calls = ("epoll_wait", "recv", "sigtimedwait", "terminal")
        sleepers = {call: self.sleeper(f"timed_{call}") for call in calls}
        self.cycle(*(sleeper.pid for sleeper in sleepers.values()))
        for call, sleeper in sleepers.items():
            self.assertEqual(self.outcome(sleeper)[0], (-1, errno.EINTR), call)

    def test_a_detach_lets_an_event_loop_sleep(self):
        script = """local uv = require "luv"
            uv.new_timer():start(1e6, 0, print)
            print "ok" io.stdout:flush()
            uv.run()"""
        harness.need(harness.execute("lua5.4", "-lluv", "-e", "").returncode == 0, "luv")
        target = self.target("lua5.4", "-e", script)
        code = attaching.constants(target.pid)
        process = self.attach(target.pid)
        await_sleep(target.pid)
        before = switches(target.pid)
        self.assertEqual(attaching.outside_warnings(self.detach(process)), [])
        self.assertEqual(switches(target.pid), before)
        self.assertTrue(attaching.constants(target.pid) == code)
        self.assertEqual(attaching.pointers_into_library(target.pid), 0)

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
        cases = ("write", "pipe"), ("writev", "unix"), ("recvmsg", "unix")
        targets = [self.transfer(*case, "busy") for case in cases]
        for _ in range(10):
            self.cycle(*(target.pid for target in targets))
        for target in targets:
            self.assertEqual(self.end(target), "whole\n")

    def test_a_handler_still_ends_one(self):
        target = self.transfer("write", "pipe")
        self.cycle(target.pid)
        await_sleep(target.pid)
        target.send_signal(signal.SIGUSR1)
        self.assertEqual(target.stdout.readline(), "part\n")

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
