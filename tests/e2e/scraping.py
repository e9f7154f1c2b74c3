"""A client of the server of --serve."""

import gzip
import http.client
import os
import re
import socket

import harness
from watching import Reply


def series_in(text):
    """Each value by its series, as in `stalls_total{kind="hog"}`."""
    rows = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("luaprof_"): float(value) for name, _, value in rows}


def total(series, pattern):
    return sum(value for name, value in series.items() if re.match(pattern, name))


class Served:
    """Reads the address from a started luaprof's standard error, or from what that has said."""

    def __init__(self, process=None, said="", token=None):
        while process and "serving" not in said:
            said = process.stderr.readline()
            assert said.startswith("luaprof: "), said
        self.port = int(re.search(r"luaprof: serving http://\S+:(\d+)/metrics", said)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def ask(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=harness.TIMEOUT)
        try:
            connection.request(method, path, body, self.headers | headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path):
        reply = self.ask(path)
        assert reply.status == 200, reply
        return reply.text

    def metrics(self):
        return series_in(self.get("/metrics").decode())

    def await_metrics(self, condition, what):
        seen = {}
        harness.wait_until(lambda: seen.update(self.metrics()) or condition(seen), what)
        return seen

    def strings(self, name):
        """A profile, unpacked, in which to look for texts."""
        return gzip.decompress(self.get(f"/debug/pprof/{name}"))

    def connect(self, sent=b""):
        client = socket.create_connection(("127.0.0.1", self.port), harness.TIMEOUT)
        client.sendall(sent)
        return client

    def pprof(self, home, name, *options):
        words = [harness.need_program("go"), "tool", "pprof", *options]
        done = harness.execute(
            *words, f"{self.url}/debug/pprof/{name}", env={**os.environ, "HOME": str(home)}
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
