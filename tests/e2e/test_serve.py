"""--serve: its metrics, its profiles and its guards."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import attaching
import harness
import hosts
import watching
from harness import LUAPROF, execute
from runtimes import DEBIAN, need_cached
from scraping import Served, series_in, total

SERVE = "--serve=0"
TOKEN = "s3cr3t-t0ken"


class Case(attaching.Case):
    def command(self):
        return [hosts.need_module("socket"), harness.staged("programs/served.lua")]

    def serve(self, *options, token=None, **popen_options):
        popen_options |= harness.as_ordinary_user()
        self.run_ = self.start(*self.command(), options=[SERVE, *options], **popen_options)
        self.greeting = self.run_.stdout.readline()
        return Served(self.run_, token=token)

    def order(self, line):
        return float((self.tell(self.run_, line).split() + [0])[1] or 0)

    def settled(self, served):
        """The metrics, once they reach the present."""
        now = time.time()
        return served.await_metrics(
            lambda seen: seen["own_recorded_until_timestamp_seconds"] > now + 0.05, "the present"
        )

    def check_text(self, text):
        done = execute(need_cached(DEBIAN / "usr/bin/promtool"), "check", "metrics", input=text)
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))


class Metrics(Case):
    def test_they_agree_with_the_program_and_the_report(self):
        for scheduler in self.each_scheduler():
            served = self.serve("--scheduler", scheduler, "--stall=150ms")
            blocked, hogged = self.order("block 0.3"), self.order("hog 0.3")
            for line in ("park 40", "keep 5000", "fail"):
                self.tell(self.run_, line)
            seen = self.settled(served)
            report = self.finish(self.run_).report
            self.assertEqual(
                [seen[f'stalls_total{{kind="{k}"}}'] for k in ("blocked", "hog")], [1, 1]
            )
            place = 'stall_place_seconds_total{place="orders.block served.lua:16"}'
            for shown, own in (
                (seen['stall_seconds_total{kind="blocked"}'], blocked),
                (seen[place], blocked),
                (total(seen, 'task_cpu_seconds_total{task="orders.hog '), hogged),
            ):
                self.assert_time(shown * 1e9, own * 1e9, 0.2e9 * own)
            self.assertEqual((total(seen, "coroutines{"), seen["errors_total"]), (41, 1))
            self.assertEqual(seen["resumes_total"], sum(c["resumes"] for c in report["coroutines"]))
            self.assertEqual((seen["processes"], seen["judged_threads"]), (1, 1))
            self.assertAlmostEqual(seen["allocated_bytes_total"], 5.3e6, delta=1.5e6)
            self.assertGreater(seen["heap_bytes"], 2e6)
            lag = "loop_lag_seconds_bucket"
            self.assertGreaterEqual(seen[f'{lag}{{le="+Inf"}}'] - seen[f'{lag}{{le="0.25"}}'], 2)
            self.assertEqual(seen["own_lost_events_total"], 0)
            self.assertGreater(seen['own_cpu_seconds_total{process="recorder"}'], 0)

    def test_a_stall_that_goes_on_is_told(self):
        served = self.serve()
        self.settled(served)
        print("block 100", file=self.run_.stdin, flush=True)
        served.await_metrics(lambda seen: seen["ongoing_stall_seconds"] > 0.3, "the stall")

    def test_labels_are_few_and_stay_text(self):
        served = self.serve()
        self.order("vary 300")
        self.settled(served)
        text = served.get("/metrics").decode()
        tasks = {name: count for name, count in series_in(text).items() if "coroutines{" in name}
        self.assertEqual((len(tasks), sum(tasks.values())), (101, 301))
        self.assertGreater(tasks['coroutines{task="(other)"}'], 200)
        self.check_text(text)

    def test_what_was_not_measured_is_left_out(self):
        served = self.serve("--rate=0", "--memory-rate=0")
        hogged = self.order("hog 0.1")
        seen = self.settled(served)
        self.assertNotIn("allocated_bytes_total", seen)
        self.assert_time(total(seen, 'task_cpu.*"orders.hog ') * 1e9, hogged * 1e9, 0.3e9 * hogged)
        for name, cause in (("profile", b"--rate 0"), ("heap", b"--memory-rate 0")):
            self.assertIn(cause, served.ask(f"/debug/pprof/{name}").text)

    def test_counters_go_on_while_the_recording_drops_its_past(self):
        for output in (self.folder / "kept", os.devnull):
            served = self.serve("--keep-last=200ms", "-o", output)
            for _ in range(3):
                self.order("park 10")
                seen = self.settled(served)
                time.sleep(0.2)
            self.assertEqual(total(seen, "coroutines{"), 31)
            server = watching.server_of(self.run_, "luaprof-serve")
            self.assertLess(len(os.listdir(f"/proc/{server}/fd")), 12)
            self.assertIn("were dropped", self.run_.communicate()[1])

    def test_a_lua_that_cannot_be_followed_is_a_blind_spot(self):
        puppet = self.puppet()
        os.kill(puppet.pid, signal.SIGSTOP)
        harness.wait_until(
            lambda: ") T " in Path(f"/proc/{puppet.pid}/stat").read_text(), "the stop"
        )
        served = Served(self.attach(SERVE, puppet.pid))
        served.await_metrics(lambda seen: seen["own_blind_spot"], "it is watched from outside")
        os.kill(puppet.pid, signal.SIGCONT)
        served.await_metrics(lambda seen: not seen["own_blind_spot"], "it is hooked")

    def test_a_descendant_that_is_refused_is_a_blind_spot(self):
        parent = self.target("sh", "-c", f"lua5.4 {harness.staged('attach/puppet.lua')}; true")
        first = self.attach(
            Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().strip()
        )
        served = Served(self.attach(SERVE, parent.pid))
        served.await_metrics(lambda seen: seen["own_blind_spot"], "the refusal")
        self.detach(first)

    def test_a_server_that_has_fallen_behind_starts_again(self):
        served = self.serve("--keep-last=100ms")
        self.order("park 10")
        server, recording = (
            watching.server_of(self.run_, "luaprof-serve"),
            f"{self.run_.base}.luaprof",
        )
        self.settled(served)
        os.kill(server, signal.SIGSTOP)
        for _ in range(6):
            with open(recording) as old:
                harness.wait_until(lambda: not os.fstat(old.fileno()).st_nlink, "a new file")
            time.sleep(0.05)
        os.kill(server, signal.SIGCONT)
        seen = self.settled(served)
        self.assertGreater(seen["own_restarts_total"], 0)
        self.assertEqual(total(seen, "coroutines{"), 11)


class Profiles(Case):
    def flat(self, served, name, *options):
        text = served.pprof(self.folder, name, "-top", "-nodefraction=0", *options)
        rows = re.findall(r"(?m)^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(\S+)", text)
        return {name: (int(own), int(whole)) for own, whole, name in rows}

    def test_each_opens_in_pprof_with_gos_types(self):
        served = self.serve()
        blocked = self.order("block 0.2")
        for line in ("park 40", "keep 8000", "load"):
            self.order(line)
        self.settled(served)
        memory = "alloc_objects/count alloc_space/bytes{} inuse_objects/count inuse_space/bytes{}"
        for name, types in {
            "heap": memory.format("", "[dflt]"),
            "allocs": memory.format("[dflt]", ""),
            "block": "contentions/count delay/nanoseconds[dflt]",
            "goroutine": "goroutine/count[dflt]",
        }.items():
            raw = served.pprof(self.folder, name, "-raw")
            self.assertIn(f"\nSamples:\n{types}\n", raw)
            self.assertRegex(raw, r"pid:\[\d+\].* task:\[")
        self.assertEqual(self.flat(served, "goroutine")["await_reply"][1], 41)
        self.assertAlmostEqual(
            self.flat(served, "heap", "-unit=B")["orders.keep"][1], 8.3e6, delta=1.5e6
        )
        objects = self.flat(served, "allocs", "-sample_index=alloc_objects")["orders.keep"][1]
        self.assertAlmostEqual(objects, 8000, delta=2000)
        waits = self.flat(served, "block", "-unit=ns")
        self.assert_time(waits["orders.block"][1], blocked * 1e9, 0.2e9 * blocked)
        self.assertNotIn("[select]", waits)

    def test_a_cpu_profile_holds_only_its_seconds(self):
        served = self.serve()
        self.order("load")
        self.settled(served)
        print("hog 100", file=self.run_.stdin, flush=True)
        raw = served.pprof(self.folder, "profile?seconds=1", "-raw")
        self.assertIn("\nSamples:\nsamples/count cpu/nanoseconds[dflt]\n", raw)
        self.assertRegex(raw, r"Duration: 1s\n(?s:.*)task:\[orders.hog served.lua:20\]")
        self.assertNotIn("orders.load", raw)
        samples = re.findall(r"(?m)^ +\d+ +(\d+): ", raw)
        self.assertLess(sum(map(int, samples)), 1.1e9)

    def test_one_that_outlasts_the_program_is_answered(self):
        served = self.serve()
        with served.connect(b"GET /debug/pprof/profile?seconds=600 HTTP/1.0\r\n\r\n") as client:
            self.settled(served)
            self.finish(self.run_)
            self.assertIn(b" 200 ", client.recv(100))

    def test_no_source_text_is_served(self):
        served = self.serve()
        self.order("load")
        self.tell(self.run_, "fail")
        self.settled(served)
        self.assertRegex(served.strings("allocs"), rb"\[string [0-9a-f]{6}\]")
        for text in (served.get("/metrics"), served.strings("allocs"), served.strings("heap")):
            self.assertNotIn(b"secret", text)
        for path in ("/sheet", "/console", "/log", "/debug/pprof/cmdline"):
            self.assertEqual(served.ask(path).status, 404)


class Guards(Case):
    def refused(self, *options, **run_options):
        done = execute(LUAPROF, "run", "-o", self.folder / "no", *options, "true", **run_options)
        self.assertEqual((done.returncode, list(self.folder.glob("no.*"))), (125, []), done.stderr)
        return done.stderr

    def test_loopback_alone_needs_no_token(self):
        served = self.serve()
        listeners = Path("/proc/net/tcp").read_text()
        self.assertIn(f" 0100007F:{served.port:04X} 00000000:0000 0A ", listeners)
        self.assertIn(b"goroutine", served.get("/debug/pprof/"))
        self.assertEqual(served.ask("/metrics", Host="rebound.example").status, 403)
        self.assertIn("needs a token", self.refused("--serve=0.0.0.0:0"))
        self.assertIn(" in use", self.refused(f"--serve=localhost:{served.port}"))

    def test_a_token_from_a_file_or_the_environment(self):
        path = self.write("token", f"\ufeff{TOKEN}\r\n")
        for options, variables in ((["--token-file", path], {}), ([], {"LUAPROF_TOKEN": TOKEN})):
            served = self.serve(*options, token=TOKEN, env=os.environ | variables)
            self.assertEqual(self.greeting.split(), ["ok", "nil"])
            self.assertEqual(served.ask("/metrics", Host="sidecar:6060").status, 200)
            for wrong in ("", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
                self.assertEqual(served.ask("/metrics", Authorization=wrong).status, 401)

    def test_bad_usage_names_its_cause(self):
        for options, cause in (
            (["--serve=http"], "not a port"),
            (["--serve=:80"], "not an IP address"),
            (["--serve=example:80"], "not an IP address"),
            (["--token-file=token"], "is for --serve"),
            ([SERVE, "--token-file=missing"], "No such file"),
            ([SERVE, "--token-file", self.write("empty", " \n")], "is empty"),
            ([SERVE, "--token-file", self.write("two", "a b")], "only a token"),
        ):
            self.assertIn(cause, self.refused(*options))

    def test_requests_past_the_limits_are_refused(self):
        served = self.serve()
        self.assertEqual(served.ask("/metrics", "POST", b"x").status, 405)
        self.assertEqual(served.ask("/metrics", body=b"x").status, 413)
        for seconds in ("0", "601", "1.5", "-1", ""):
            self.assertEqual(served.ask(f"/debug/pprof/profile?seconds={seconds}").status, 400)
        with contextlib.suppress(ConnectionResetError):
            self.assertEqual(served.ask("/metrics", Padding="x" * 17000).status, 431)
        with contextlib.ExitStack() as clients:
            for _ in range(16):
                request = b"GET /debug/pprof/profile?seconds=600 HTTP/1.0\r\n\r\n"
                clients.enter_context(served.connect(request))
            self.settled(served)
            self.assertEqual(served.ask("/debug/pprof/heap?seconds=1").status, 429)
            idle = [clients.enter_context(served.connect()) for _ in range(50)]
            self.assertEqual(served.ask("/metrics").status, 200)
            idle[2].settimeout(10)  # less than the server's patience
            self.assertEqual(idle[2].recv(1), b"")

    def test_bad_clients_and_a_dead_server_cost_the_recording_nothing(self):
        served = self.serve()
        requests = (
            b"GET /met",
            b"\0\xff\r\n\r\n",
            b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500,
        )
        for request in requests:
            self.enterContext(served.connect(request))
        self.order("park 1000")
        self.assertEqual(total(self.settled(served), "coroutines{"), 1001)
        os.kill(watching.server_of(self.run_, "luaprof-serve"), signal.SIGKILL)
        self.assertIn("the recording goes on", self.run_.stderr.readline())
        self.order("park 1000")
        profile = self.finish(self.run_)
        self.assertEqual((profile.resumes, profile.report["lost_events"]), (2013, 0))


class Prometheus(Case):
    def start_prometheus(self, served):
        job = {"job_name": "lua", "static_configs": [{"targets": [f"127.0.0.1:{served.port}"]}]}
        settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        self.address = f"127.0.0.1:{hosts.free_port()}"
        self.spawn(
            need_cached(DEBIAN / "usr/bin/prometheus"),
            f"--config.file={self.write('prometheus.yml', json.dumps(settings))}",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address={self.address}",
            stderr=subprocess.DEVNULL,
        )

    def query(self, expression):
        url = f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(url) as reply:
            return json.load(reply)["data"]["result"]
        return []

    def test_it_shows_a_stall_that_is_planted_in_nginx(self):
        session = hosts.BareSession(self.folder, "nginx", (), 1200, {"BUG": "block"})
        self.addCleanup(session.abandon)
        hosts.start_nginx(session)
        session.send(hosts.http_request("/item"), hosts.read_http_reply, 1)
        served = Served(self.attach(SERVE, session.launcher.pid))
        self.start_prometheus(served)
        hosts.wait_until(lambda: self.query("luaprof_processes == 3"), "the first scrape")
        session.load("/item")
        worst = 'topk(1, luaprof_stall_place_seconds_total{place=~"retry_backoff.*"})'
        (found,) = hosts.wait_until(lambda: self.query(worst), "the stall is scraped")
        self.assertEqual(found["metric"]["place"], "retry_backoff app.lua:11")
        self.assertGreater(float(found["value"][1]), 0.045)
        self.assertTrue(self.query('increase(luaprof_stalls_total{kind="blocked"}[5m]) > 0'))
        requests = 'sum(luaprof_request_duration_seconds_count{task=~"query_db.*"}) == 1200'
        hosts.wait_until(lambda: self.query(requests), "all requests are scraped")
        self.check_text(served.get("/metrics").decode())
        dashboard = json.loads((harness.SOURCE / "examples/production/grafana.json").read_text())
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                expression = target["expr"].replace("$__rate_interval", "5m")
                expression = expression.replace("$instance", ".*")
                hosts.wait_until(functools.partial(self.query, expression), expression)
