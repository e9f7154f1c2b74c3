"""Real hosts under load: no event is lost, and coroutines are named from the host's scripts."""

from pathlib import Path

import harness
import hosts
import runtimes


def line_of(script, text):
    lines = (harness.TESTS / "hosts" / script).read_text().splitlines(keepends=True)
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def defined_at(profile, script, text):
    """The coroutines whose body starts on the line of a script that has this text."""
    (group,) = [
        group
        for group in profile.report["coroutines"]
        if group["body"]["file"].endswith(script)
        and group["body"]["defined"] == line_of(script, text)
    ]
    return group


def suspensions_in(profile, *names):
    """How often coroutines were suspended with all these functions on the stack."""
    return sum(
        site["count"]
        for site in profile.report["suspensions"]
        if set(names) <= {frame["name"] for frame in site["stack"]}
    )


class Hosts(harness.Case):
    def run_host(self, name, version, route, options=()):
        profile = hosts.run(self, name, options=options)
        self.assertEqual(profile.report["lost_events"], 0)
        self.assertTrue(profile.report["complete"])
        found = {(lua["version"][:7], lua["hooked"]) for lua in profile.report["runtimes"]}
        self.assertEqual(found, {(version, route)})
        self.assertEqual(runtimes.blind_spots(profile), [])
        self.assertNotIn("error", [finding["kind"] for finding in profile.report["findings"]])
        return profile

    def test_cqueues(self):
        profile = self.run_host("cqueues", "Lua 5.4", "patched")
        connections = defined_at(profile, "cqueues/server.lua", "pcall(connection, con)")
        self.assertEqual(connections["count"], hosts.CONNECTIONS + 1)
        self.assertEqual(suspensions_in(profile, "query_db", "handle_item"), profile.requests)

    def check_haproxy(self, name):
        profile = self.run_host(name, "Lua 5.3", "interposed")
        for registration in ("register_action", "register_service"):
            group = defined_at(profile, "haproxy/app.lua", registration)
            self.assertEqual((group["count"], group["unfinished"]), (profile.requests, 0))
        # HAProxy's count hook yields in the middle of the loop.
        self.assertGreaterEqual(suspensions_in(profile, "burn"), profile.requests)
        return profile

    def test_haproxy(self):
        self.check_haproxy("haproxy")

    def test_haproxy_with_a_master_and_a_confined_worker(self):
        profile = self.check_haproxy("haproxy-production")
        self.assertEqual(len({thread["pid"] for thread in profile.report["threads"]}), 2)

    def test_luv(self):
        profile = self.run_host("luv", "Lua 5.4", "patched")
        self.assertEqual(profile.coroutine("task")["resumes"], 8 + 3 * profile.requests)
        self.assertEqual(suspensions_in(profile, "sleep", "indexer"), profile.requests)

    def test_neovim(self):
        profile = self.run_host("neovim", "LuaJIT ", "patched")
        self.assertEqual(profile.resumes, int(profile.process.stdout))
        self.assertEqual(profile.coroutine("split")["count"], profile.requests)
        self.assertEqual(suspensions_in(profile, "sleep", "linter"), profile.requests)

    def test_nginx(self):
        profile = self.run_host("nginx", "LuaJIT ", "patched")
        self.assertEqual(len({lua["pid"] for lua in profile.report["runtimes"]}), 3)
        handlers = profile.coroutine("main chunk")
        self.assertEqual(Path(handlers["body"]["file"]).name, "content.lua")
        self.assertEqual(handlers["count"], profile.requests)
        self.assertEqual(profile.coroutine("query_db")["resumes"], 2 * profile.requests)
        self.assertEqual(suspensions_in(profile, "query_db"), profile.requests)
        (handler,) = profile.report["handlers"]
        self.assertEqual((handler["phase"], handler["location"]), ("content", "/"))
        self.assertEqual(handler["count"], 2 * profile.requests)  # each has a light thread

    def check_prosody(self, profile):
        self.assertEqual(suspensions_in(profile, "query_db", "handle_item"), profile.requests)
        self.assertNotIn("left running", profile.process.stderr)

    def test_prosody(self):
        self.check_prosody(self.run_host("prosody", "Lua 5.4", "patched"))

    def test_prosody_daemon_is_followed(self):
        options = ("--wait-children",)
        self.check_prosody(self.run_host("prosody-daemon", "Lua 5.4", "patched", options))

    def test_prosody_daemon_outlives_the_recording(self):
        profile = hosts.run(self, "prosody-daemon", requests=160)
        self.assertEqual(suspensions_in(profile, "handle_item"), 0)
        summary = " ".join(profile.process.stderr.split())
        self.assertRegex(summary, "Processes were left running.*--wait-children")

    def test_redis(self):
        profile = self.run_host("redis", "Lua 5.1", "patched")
        (group,) = [group for group in profile.report["coroutines"] if group["resumes"]]
        self.assertEqual(
            (group["count"], group["resumes"]), (profile.requests, 11 * profile.requests)
        )
        (site,) = profile.report["suspensions"]
        self.assertEqual(site["stack"][0]["name"], "coroutine.yield")
        self.assertEqual(site["stack"][1]["file"], "user_script")
        self.assertEqual(site["stack"][1]["line"], line_of("redis/generator.lua", "yield"))
