"""An ordinary user attaches to real hosts that are already serving, and finds what `run` finds."""

import signal

import harness
import hosts
import runtimes
from test_findings import PLANTED, Planted, Sound, check_comes_first
from test_hosts import defined_at, suspensions_in


class Attaching(harness.Case):
    def record(self, server, requests):
        """Attaches for a load. The server must answer as before, during it and afterwards."""
        self.runs += 1
        base = self.folder / f"attach{self.runs}"
        words = [harness.LUAPROF, "attach", "-o", base, str(server.pid)]
        process = self.spawn(*words, **harness.as_ordinary_user())
        process.base = base
        said = []
        while not (said and said[-1].startswith("luaprof: recording")):
            said.append(process.stderr.readline())
            self.assertTrue(said[-1], said)
        server.serve(requests)
        process.send_signal(signal.SIGINT)
        profile = self.finish(process)
        server.serve(10 * hosts.CONNECTIONS)
        server.session.send(hosts.http_request("/item"), hosts.read_http_reply, 1)
        self.assertEqual(profile.report["lost_events"], 0)
        self.assertTrue(profile.report["complete"])
        self.assertEqual(runtimes.blind_spots(profile), [])
        return profile


class Attached(Attaching):
    def record_sound(self, name, version):
        server = hosts.Server(self, name)
        profile = self.record(server, server.requests)
        self.assertEqual({lua["version"][:7] for lua in profile.report["runtimes"]}, {version})
        # The limit is far above any pause of the machine, and below the length of the run.
        self.assertEqual(profile.report_with("--stall=150ms")["findings"], [])
        return server, profile

    def test_cqueues_without_a_bug(self):
        server, profile = self.record_sound("cqueues", "Lua 5.4")
        connections = defined_at(profile, "cqueues/server.lua", "pcall(connection, con)")
        self.assertEqual(connections["count"], hosts.CONNECTIONS)
        self.assertEqual(suspensions_in(profile, "query_db", "handle_item"), server.requests)
        # The coroutine that accepts is never resumed, so only a search can have found it.
        acceptor = defined_at(profile, "cqueues/server.lua", "cq:wrap(function()\n")
        self.assertEqual((acceptor["count"], acceptor["resumes"]), (1, 0))

    def test_haproxy_without_a_bug(self):
        server, profile = self.record_sound("haproxy", "Lua 5.3")
        self.assertEqual(len(profile.report["threads"]), 2)
        for registration in ("register_action", "register_service"):
            group = defined_at(profile, "haproxy/app.lua", registration)
            self.assertEqual(group["count"], server.requests)
        self.assertEqual(defined_at(profile, "haproxy/app.lua", "register_task")["count"], 1)

    def test_neovim_without_a_bug(self):
        server, profile = self.record_sound("neovim", "LuaJIT ")
        self.assertEqual(profile.coroutine("connection")["count"], hosts.CONNECTIONS)
        self.assertEqual(profile.coroutine("split")["resumes"], 21 * server.requests)
        self.assertEqual(suspensions_in(profile, "sleep", "handle_item"), server.requests)

    @runtimes.for_each(
        [
            *PLANTED,
            Planted("neovim-block", "neovim", "block", "blocked", "run_formatter"),
            Planted("neovim-hog", "neovim", "hog", "hog", "sort_imports"),
        ]
    )
    def test_planted_bug_comes_first(self, row):
        server = hosts.Server(self, row.host, row.bug)
        check_comes_first(self, self.record(server, server.requests), row)

    @runtimes.for_each([Sound(name) for name in hosts.SERVERS])
    def test_a_second_attach_sees_as_much(self, row):
        server = hosts.Server(self, row.name)
        for _ in range(2):
            profile = self.record(server, 5 * hosts.CONNECTIONS)
            self.assertGreaterEqual(profile.resumes, 5 * hosts.CONNECTIONS)
            self.assertGreaterEqual(suspensions_in(profile), 5 * hosts.CONNECTIONS)
