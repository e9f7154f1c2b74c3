"""What is made to be passed on holds no secret, and is small enough to open."""

import collections
import gzip
import json
import re
import urllib.request

import harness
from harness import LUAPROF, Case, execute

FORMATS = ("statemap", "svg", "trace", "pprof", "folded")
ARGUMENT, IN_LINE, IN_TEXT = "pass-argument", "pass-line", "pass-text"
SECRETS = (ARGUMENT, IN_LINE, IN_TEXT)

# The stall puts the loaded text's lines into the page.
LOADER = """
local pass = "pass"
local task = coroutine.wrap(load(([[
local function job() --------------------- %s-line
    coroutine.yield()
    os.execute("sleep 0.05 # %s-text")
    coroutine.yield()
end
job()]]):format(pass, pass)))
task() task() task()
"""

BUSY = """
local luaprof = require("luaprof")
local function spin()
    for i = 1, math.huge do
        luaprof.begin_zone("brief") luaprof.gauge("level", i % 1000) luaprof.end_zone()
        if i % 4 == 0 then luaprof.log("line " .. i) end
        coroutine.yield()
    end
end
local step = coroutine.wrap(spin)
for _ = 1, 200000 do step() end
coroutine.wrap(function()
    luaprof.begin_zone("long") os.execute("sleep 0.05") luaprof.end_zone()
end)()
"""


class Sharing(Case):
    def output(self, *arguments):
        done = execute(LUAPROF, *arguments, cwd=self.folder, text=False, errors=None)
        self.assertEqual(done.returncode, 0, done.stderr)
        data = gzip.decompress(done.stdout) if "--format=pprof" in arguments else done.stdout
        return data.decode(errors="replace")


class Secrets(Sharing):
    def secrets_in(self, text):
        return {secret for secret in SECRETS if secret in text}

    def test_only_the_option_shows_them(self):
        self.write("app.lua", LOADER)
        self.profile("lua5.4", "app.lua", f"--key={ARGUMENT}")
        self.assertFalse(self.secrets_in((self.folder / "run1.json").read_text()))
        writers = {form: ["export", f"--format={form}"] for form in FORMATS}
        for form in ("pprof", "folded"):
            writers[form].append("--weight=blocked")
        writers["page"] = ["view", "-o", "-"]
        for name, words in writers.items():
            with self.subTest(name):
                text = self.output(*words)
                self.assertFalse(self.secrets_in(text))
                self.assertIn("app.lua" if name != "folded" else "job [string", text)
                shown = {"page": SECRETS, "pprof": SECRETS, "folded": ()}.get(name, [ARGUMENT])
                self.assertEqual(self.secrets_in(self.output(*words, "--full-command")), set(shown))

    def test_the_live_page(self):
        self.write("app.lua", LOADER + "io.read()")
        run = self.start("lua5.4", "app.lua", ARGUMENT, options=["--live"])
        address = run.stderr.readline().split()[-1].replace("/?", "/sheet?")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def has_the_stall():
            with direct.open(address) as answer:
                sheet = answer.read().decode()
            self.assertFalse(self.secrets_in(sheet))
            return '"kind":"blocked"' in sheet

        harness.wait_until(has_the_stall, "the stall")
        self.finish(run)

    def test_the_program_and_its_script_remain(self):
        self.write("main", "")
        self.write("my app", "os.execute(':')")
        self.write("app.lua", "")
        for command, title in (
            (["lua5.4", "main"], "lua5.4 main"),
            (["lua5.4", "-e", "key = 1", "app.lua", "key.lua"], "lua5.4 ... app.lua ..."),
            (["lua5.4", "-W", "my app", "key"], "lua5.4 ... my app ..."),
            (["lua5.4", "-e", "key = 1 -- key.lua"], "lua5.4 ..."),
            (["env", "KEY=a.lua", "lua5.4", "app.lua"], "env ... lua5.4 app.lua"),
            (["true", "--language", "lua", "key"], "true ..."),
            (["sh", "-c", "lua5.4 app.lua key"], "sh ..."),
        ):
            self.assertEqual(self.profile(*command).statemap.metadata["title"], title)

    def test_a_title_that_a_server_gave_itself(self):
        words = [f"server: --key {ARGUMENT}", "-e", "print() io.flush() io.read()"]
        lua = harness.need_program("lua5.4")
        target = self.spawn(*words, executable=lua, **harness.as_target())
        target.stdout.readline()
        self.output("attach", "--duration=10ms", "-o", "a", target.pid)
        title = harness.Profile(self.folder / "a").statemap.metadata["title"]
        self.assertEqual(title, "server: ...")

    def test_what_compare_publishes(self):
        self.write("app.lua", "os.exit(arg[2] and 1 or 0)")
        good = f"KEY={ARGUMENT} lua5.4 app.lua '{ARGUMENT}'"
        for option, new in (("--flamegraph=out", good), ("--markdown=out", good + " fail")):
            execute(LUAPROF, "compare", "--runs=1", option, good, new, cwd=self.folder)
            text = (self.folder / "out").read_text()
            self.assertIn("lua5.4 app.lua", text)
            self.assertNotIn(ARGUMENT, text)


class Size(Sharing):
    def test_a_large_trace_is_reduced(self):
        profile = self.profile("lua5.4", self.write("app.lua", BUSY), env=harness.WITH_MODULES)
        done = execute(LUAPROF, "export", "--format=trace", profile.recording)
        self.assertLess(len(done.stdout), 100_000_000)
        events = json.loads(done.stdout)["traceEvents"]
        for event in events:
            event.setdefault("args", {})
        reduced = events[0]["args"]["reduced"]
        self.assertRegex(reduced, "lowered resolution, no zones.*counter.*of 50,000 lines")
        self.assertIn(reduced, done.stderr)
        self.check_states(events, profile)
        named = collections.defaultdict(list)
        for event in events:
            named[event["name"]].append(event)
        self.assertEqual(len(named["long"]), 2)
        left_out = int(re.search(r"\((.*) left out", reduced)[1].replace(",", ""))
        self.assertEqual(len(named["brief"]) // 2 + left_out, 200_000)
        levels = [event["args"]["value"] for event in named["level"]]
        self.assertEqual((min(levels), max(levels), levels[-1]), (0, 999, 0))
        self.assertEqual(named["log"][-1]["args"]["text"], "line 200000")
        self.check_exact(profile)

    def check_states(self, events, profile):
        """Each state keeps its time, and a long wait its call."""
        (tid,) = [
            event["tid"]
            for event in events
            if re.fullmatch(r"spin \S+ co\d+", event["args"].get("name", ""))
        ]
        totals = collections.Counter()
        for event in events:
            if event["tid"] == tid and event["ph"] in "BE":
                totals[event["name"]] += round(event["ts"] * 1000) * (-1) ** (event["ph"] == "B")
        self.assertEqual(totals, profile.coroutine("spin")["state_ns"])
        self.assertIn("system", {event["args"].get("call") for event in events})

    def check_exact(self, profile):
        export = self.spawn(LUAPROF, "export", "--format=trace", "--exact", profile.recording)
        self.assertEqual(sum('"name":"brief"' in line for line in export.stdout), 400_000)
        self.assertEqual((export.wait(), export.stderr.read()), (0, ""))
