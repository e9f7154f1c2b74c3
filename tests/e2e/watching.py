"""A client of the server of --live."""

import collections
import contextlib
import http.client
import json
import re
import socket
from pathlib import Path

import harness

Reply = collections.namedtuple("Reply", "status headers text")


def script_in(html, name):
    return json.loads(re.search(f'class="{name}">(.*?)</script>', html)[1])


def server_of(launcher, server_name="luaprof-live"):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = stat.read_text().rpartition(") ")
            if name.endswith(f"({server_name}") and int(rest.split()[2]) == launcher.pid:
                parents[int(stat.parent.name)] = int(rest.split()[1])
    assert parents, "there is no server in the launcher's group"
    return next(pid for pid, parent in parents.items() if parent not in parents)  # not its fork


class Live:
    """Reads the address from the next line of a started luaprof's standard error."""

    def __init__(self, process):
        said = process.stderr.readline()
        found = re.fullmatch(r"luaprof: live at (http://127.0.0.1:(\d+)/\?token=(\w+))\n", said)
        assert found, said
        self.url, self.port, self.token = found[1], int(found[2]), found[3]

    def ask(self, path, body=None, query=None, **headers):
        query = f"?token={self.token}" if query is None else query
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=harness.TIMEOUT)
        try:
            connection.request("GET" if body is None else "POST", path + query, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def get(self, path, body=None):
        reply = self.ask(path, body)
        assert reply.status == 200, reply
        return reply.text

    def state(self):
        return json.loads(self.get("/state"))

    def facts(self):
        return script_in(self.get("/sheet"), "facts")

    def send(self, line):
        self.get("/console", line.encode())

    def leave_unread(self, path, times=1):
        """Sends requests, and returns their socket, which takes in as little as it can."""
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        client.connect(("127.0.0.1", self.port))
        request = f"GET {path}?token={self.token} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        client.sendall(request.encode() * times)
        return client
