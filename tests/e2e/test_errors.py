"""Coroutines that end in errors: where, with what message, and which of them are no faults."""

import json
import re
from pathlib import Path

import attaching
import harness
import runtimes

SCRIPT = harness.staged("programs/failing.lua")
FAULTS = [
    ("parse_job", r"failing.lua:\d+: attempt to index .*'payload'.*"),
    ("numbered", r"failing.lua:\d+: no user 1 with password hunter2"),
    ("asserted", "closed"),
    ("says_more", "connection closed"),
    ("with_message", "quota exceeded"),
    ("with_fields", re.escape('{code = -410, retry = false, status = "gone"}')),
    ("with_item", "wrapped by try"),
    ("with_number", "404"),
    ("long", r"xé{119}\.\.\."),
    ("marked_up", '<b>\x1b\\[2J\ufffd"\nsecond line'),
    ("with_tostring", r"\(a table\)"),
    ("of_class", r"\(a table\)"),
    ("peer_gone", r"failing.lua:\d+: closed"),
    ("inner", r"failing.lua:\d+: deep down"),
    ("rethrower", r"failing.lua:\d+: one"),
    ("rethrower", r"failing.lua:\d+: two"),
]
ENDINGS = {"by_sentinel", "by_named", "by_userdata", "by_word", "by_sentence", "by_false"}


def raiser(item):
    return harness.names_in(item["stack"])[0]


def errors_of(profile):
    return [finding for finding in profile.report["findings"] if finding["kind"] == "error"]


class Errors(attaching.Case):
    def check(self, profile, count):
        errors = errors_of(profile)
        self.assertCountEqual(map(raiser, errors), [name for name, _ in FAULTS])
        for name, pattern in FAULTS:
            own = [error for error in errors if raiser(error) == name]
            found = [error for error in own if re.search(pattern + "$", error["message"])]
            self.assertEqual([error["count"] for error in found], [count], own)
            self.assertEqual(found[0]["messages_differ"], name == "numbered")
        (stack,) = [error["stack"] for error in errors if raiser(error) == "parse_job"]
        self.assertEqual([frame["name"] for frame in stack], ["parse_job", "mailer"])
        lines = Path(SCRIPT).read_text().splitlines()
        self.assertIn("the index fails", lines[stack[0]["line"] - 1])
        endings = {(raiser(ending), ending["kind"]) for ending in profile.report["endings"]}
        self.assertEqual(
            endings, {("outer", "passed_on")} | {(name, "on_purpose") for name in ENDINGS}
        )
        self.assertEqual(
            sum(item["count"] for item in errors + profile.report["endings"]),
            sum(group["failed"] for group in profile.report["coroutines"]),
        )

    @runtimes.for_each([*runtimes.FAMILIES, runtimes.BY_NAME["openresty"]])
    def test_run(self, runtime):
        self.check(self.profile(*runtime.command, SCRIPT, 100), 100)

    @runtimes.for_each([runtimes.BY_NAME["lua5.4"], runtimes.BY_NAME["luajit"]])
    def test_attach(self, runtime):
        target = self.target(*runtime.command, SCRIPT, 5, "wait")
        process = self.attach(target.pid)
        self.tell(target, "go")
        self.check(self.detach(process), 5)

    def test_the_summary_has_the_place_and_the_message(self):
        script = self.write(
            "job.lua",
            """local function parse(job) return job.payload.size end
            local function stop() error(false) end
            coroutine.resume(coroutine.create(parse), {})
            coroutine.resume(coroutine.create(stop))
            coroutine.resume(coroutine.create(function() error("\\27[2J") end))""",
        )
        summary = self.profile("lua5.4", script).process.stderr
        self.assertIn("2 coroutines failed.", " ".join(summary.split()))
        self.assertRegex(summary, r"ERROR +1 failed +parse job.lua:1\n +attempt to index a nil")
        self.assertIn("1 ended on purpose by raising false in stop job.lua:2", summary)
        self.assertNotIn("\x1b", summary)

    def test_a_failing_close_handler_has_its_message(self):
        script = self.write(
            "closing.lua",
            """local function guarded()
              local _ <close> = setmetatable({}, {__close = function() error("no rollback") end})
              coroutine.yield()
            end
            local co = coroutine.create(guarded)
            coroutine.resume(co)
            coroutine.close(co)""",
        )
        (error,) = errors_of(self.profile("lua5.4", script))
        self.assertEqual((raiser(error), error["message"][-11:]), ("guarded", "no rollback"))

    def test_messages_that_all_differ_do_not_fill_the_recording(self):
        script = self.write(
            "noise.lua",
            """local function fail()
              local bytes = {}
              for i = 1, 200 do bytes[i] = math.random(33, 126) end
              error(string.char(table.unpack(bytes)))
            end
            for _ = 1, 5000 do coroutine.resume(coroutine.create(fail)) end""",
        )
        profile = self.profile("lua5.4", script)
        self.assertEqual([error["count"] for error in errors_of(profile)], [5000])
        self.assertLess(Path(profile.recording).stat().st_size, 5000 * 40)

    def test_only_luas_own_words_are_shared(self):
        recording = self.profile("lua5.4", SCRIPT, 2).recording
        page = self.folder / "page.html"

        def shared(*options):
            trace = harness.execute(
                harness.LUAPROF, "export", "--format=trace", *options, recording
            )
            harness.execute(harness.LUAPROF, "view", "--no-open", "-o", page, *options, recording)
            return json.dumps(json.loads(trace.stdout)), page.read_text()

        for text in shared():
            self.assertIn("attempt to index a nil value", text)
            self.assertNotIn("no user 1", text)
        for text in shared("--full-command"):
            self.assertIn("no user 1 with password hunter2", text)
