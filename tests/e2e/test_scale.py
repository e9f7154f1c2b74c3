"""Many threads, workers, chunks and events: exact counts, in bounded memory."""

import os
import pty
import subprocess
from pathlib import Path

import harness

SWITCHES = """local resume = coroutine.wrap(function() while true do coroutine.yield() end end)
    for _ = 1, 1500000 do resume() end os.execute('sleep 0.05')"""
SLACK_KB = 512


class Multitudes(harness.Case):
    def multitude(self, kind, count, scheduler):
        program = harness.compile_c("programs/multitude.c")
        profile = self.profile(program, kind, count, options=(f"--scheduler={scheduler}",))
        group = profile.coroutine("task")
        self.assertEqual((group["count"], group["resumes"]), (count, 10 * count))
        return profile

    def test_a_thousand_threads(self):
        for scheduler in self.each_scheduler():
            self.assertEqual(
                len(self.multitude("threads", 1000, scheduler).report["threads"]), 1001
            )

    def test_sixty_four_workers(self):
        for scheduler in self.each_scheduler():
            threads = self.multitude("workers", 64, scheduler).report["threads"]
            self.assertEqual(len({thread["pid"] for thread in threads}), 65)

    def test_more_threads_come_and_go_than_a_process_maps_chunks_for(self):
        for scheduler in self.each_scheduler():
            profile = self.multitude("churn", 5000, scheduler)
            self.assertEqual(len(profile.report["threads"]), 5001)
            early, late = map(int, profile.process.stdout.split())
            self.assertLess(late, early + SLACK_KB)

    def test_code_loaded_without_end(self):
        code = """for i = 1, 30000 do
                coroutine.wrap(load('coroutine.yield(' .. i .. ')'))()
                if i == 3000 or i == 30000 then
                    collectgarbage()
                    print(io.open('/proc/self/status'):read('a'):match('RssAnon:%s*(%d+)'))
                end
            end"""
        profile = self.profile("lua5.4", "-e", code)
        early, late = map(int, profile.process.stdout.split())
        self.assertLess(late, early + SLACK_KB)
        self.assertEqual(profile.resumes, 30000)


class LongRecordings(harness.Case):
    def test_a_late_window_does_not_decode_what_came_before(self):
        profile = self.profile("lua5.4", "-e", SWITCHES)
        window = f"--begin={profile.report['duration_ns'] - 10 * harness.MS}ns"
        before = profile.report_with(window)
        data = bytearray(Path(profile.recording).read_bytes())
        data[80] ^= 0xFF  # within the first block, past its header
        Path(profile.recording).write_bytes(data)
        self.assertEqual(profile.report_with(window), before)
        self.assertIn(
            "damaged", harness.execute(harness.LUAPROF, "report", profile.recording).stderr
        )

    def test_progress_shows_only_on_a_terminal(self):
        recording = self.profile("lua5.4", "-e", "os.execute('sleep 0.6')").recording
        slowly = ["-o/dev/null", "-P", recording, "-einject=pread64:delay_enter=150000"]
        words = [harness.need_program("strace"), *slowly, harness.LUAPROF, "report", recording]
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        environment = {**os.environ, "TERM": "xterm"}
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
        os.write(theirs, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(ours, 4096)
        self.assertRegex(shown, rb"luaprof: reading: \d+%\r\x1b\[Kend$")
        self.assertEqual(harness.execute(*words, env=environment).stderr, "")
