"""Runs real hosts under luaprof, with a fixed load on loopback. Their files are in tests/hosts."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import harness
from runtimes import DEBIAN, OPENRESTY_LIBRARIES, need_cached

CONNECTIONS = 16
LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, what):
    deadline = time.monotonic() + harness.TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return result


def need_module(name):
    lua = harness.need_program("lua5.4")
    found = harness.execute(lua, "-e", f"require '{name}'").returncode == 0
    harness.need(found, f"the module {name} for lua5.4")
    return lua


def http_request(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def read_http_reply(stream):
    status, length = stream.readline(), 0
    assert b" 200 " in status, status
    while header := stream.readline().strip().lower():
        if header.startswith(b"content-length:"):
            length = int(header.split(b":")[1])
    body = stream.read(length)
    assert len(body) == length
    return body


def redis_request(*words):
    parts = [f"${len(word)}\r\n{word}\r\n" for word in words]
    return f"*{len(words)}\r\n{''.join(parts)}".encode()


def read_redis_reply(stream):
    reply = stream.readline()
    assert reply[:1] in (b":", b"+"), reply


def exchange(streams, request, read_reply, count):
    """Sends `count` requests, in rounds of one on each stream, and returns the replies."""
    replies = []
    for sent in range(0, count, len(streams)):
        for stream in streams[: count - sent]:
            stream.write(request)
            stream.flush()
        replies += [read_reply(stream) for stream in streams[: count - sent]]
    return replies


class Session:
    """One host under one luaprof, in a folder of their own."""

    def __init__(self, folder, name, options, requests, environment):
        self.folder, self.options, self.requests = folder, options, requests
        self.scripts = Path(harness.copy(harness.TESTS / "hosts" / name, folder / name))
        self.port = free_port()
        self.launcher = None
        self.environment = {
            **os.environ,
            "PORT": str(self.port),
            "REQUESTS": str(requests),
            **environment,
        }

    def start(self, *command, **environment):
        words = [harness.LUAPROF, "run", "-o", self.folder / "run", *self.options, "--", *command]
        self.launch(words, environment)

    def launch(self, words, environment, **options):
        with open(self.folder / "out", "w") as out, open(self.folder / "err", "w") as err:
            self.launcher = subprocess.Popen(
                words,
                cwd=self.folder,
                env={**self.environment, **environment},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **options,
            )

    def output(self, name):
        return (self.folder / name).read_text(errors="surrogateescape")

    def try_to_connect(self):
        assert not self.launcher.poll(), self.output("err")
        try:
            return socket.create_connection((LOOPBACK, self.port), harness.TIMEOUT)
        except ConnectionRefusedError:
            return None

    def connect(self):
        with wait_until(self.try_to_connect, "the host listens") as connection:
            return connection.makefile("rwb")

    def send(self, request, read_reply, count):
        streams = [self.connect() for _ in range(min(count, CONNECTIONS))]
        exchange(streams, request, read_reply, count)
        for stream in streams:
            stream.close()

    def load(self, path):
        self.send(http_request(path), read_http_reply, self.requests)

    def written_pid(self):
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int(self.output("pid"))
        return None

    def signal_host(self, number):
        os.kill(wait_until(self.written_pid, "the host writes its pid"), number)

    def finish(self):
        status = self.launcher.wait(harness.TIMEOUT)
        done = subprocess.CompletedProcess(
            self.launcher.args, status, self.output("out"), self.output("err")
        )
        assert status == 0, done
        profile = harness.Profile(self.folder / "run", done)
        profile.requests = self.requests
        return profile

    def abandon(self):
        """Ends what a failed test has left. A daemon has left the launcher's process group."""
        with contextlib.suppress(OSError):
            pid = self.written_pid()
            if pid and Path(f"/proc/{pid}/cwd").resolve() == self.folder.resolve():
                os.kill(pid, signal.SIGTERM)
        if self.launcher and self.launcher.poll() is None:
            os.killpg(self.launcher.pid, signal.SIGKILL)
            self.launcher.wait()


class BareSession(Session):
    """An ordinary user's host with no luaprof, so `launcher` is the host itself."""

    def start(self, *command, **environment):
        self.launch(command, environment, **harness.as_target())


def start_cqueues(session):
    session.start(need_module("cqueues"), session.scripts / "server.lua")


def cqueues(session):
    start_cqueues(session)
    session.load("/item")
    session.send(http_request("/quit"), read_http_reply, 1)


def start_haproxy(session, production=False):
    """In production a master re-executes itself, and its worker takes a chroot and a new user."""
    command = [need_cached(DEBIAN / "usr/sbin/haproxy"), "-db"]
    environment = {"SCRIPT": str(session.scripts / "app.lua")}
    if production:
        harness.need_root()
        command.append("-W")
        environment["JAIL"] = tempfile.mkdtemp(dir=session.folder)
    need_module("socket")
    session.start(*command, "-f", session.scripts / "haproxy.cfg", **environment)


def haproxy(session, production):
    start_haproxy(session, production)
    session.load("/")
    session.signal_host(signal.SIGUSR1)


def luv(session):
    session.start(need_module("luv"), session.scripts / "app.lua")


def private_homes(session):
    homes = ("HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    return dict.fromkeys((*homes, "XDG_RUNTIME_DIR"), str(session.folder))


def love(session):
    session.start(harness.need_program("love"), session.scripts, **private_homes(session))


def neovim(session, script="app.lua"):
    command = [harness.need_program("nvim"), "--headless", "-u", "NONE", "-i", "NONE", "-n"]
    session.start(*command, "-c", f"luafile {session.scripts}/{script}", **private_homes(session))


def neovim_start(session):
    folder = session.scripts / "start"
    command = [harness.need_program("nvim"), "--clean", "--headless", "-u", folder / "init.lua"]
    session.start(*command, "-c", "q", CONFIGURATION=str(folder), **private_homes(session))


def start_nginx(session, master=True):
    program = need_cached(DEBIAN / "usr/sbin/nginx")
    text = (session.scripts / "nginx.conf").read_text()
    for word, value in {"DEBIAN": DEBIAN, "SCRIPTS": session.scripts, "PORT": session.port}.items():
        text = text.replace(f"@{word}@", str(value))
    (session.folder / "nginx.conf").write_text(text)
    options = ["-p", session.folder, "-c", "nginx.conf", "-e", "stderr"]
    if not master:
        options += ["-g", "master_process off;"]
    session.start(program, *options, LD_LIBRARY_PATH=str(OPENRESTY_LIBRARIES))


def nginx(session):
    start_nginx(session)
    session.load("/item")
    session.signal_host(signal.SIGQUIT)


def prosody(session, daemon):
    command = [need_module("lxp"), need_cached(DEBIAN / "usr/bin/prosody")]
    options = ["--config", session.scripts / "prosody.cfg.lua", "-D" if daemon else "-F"]
    session.start(*command, *options, FOLDER=str(session.folder), SCRIPTS=str(session.scripts))
    if daemon and "--wait-children" not in session.options:
        session.launcher.wait(harness.TIMEOUT)
    session.load("/item")
    session.signal_host(signal.SIGTERM)
    wait_until(lambda: not session.written_pid(), "Prosody has stopped")


def redis(session):
    options = ["--bind", LOOPBACK, "--port", str(session.port), "--save", "", "--pidfile", "pid"]
    session.start(need_cached(DEBIAN / "usr/bin/redis-server"), *options)
    script = (session.scripts / "generator.lua").read_text()
    session.send(redis_request("EVAL", script, "1", "sum"), read_redis_reply, session.requests)
    session.send(redis_request("BGSAVE"), read_redis_reply, 1)
    wait_until((session.folder / "dump.rdb").exists, "the forked child has saved")
    session.signal_host(signal.SIGTERM)


# name: folder in tests/hosts, driver, requests. A planted bug strikes at least twice in these.
HOSTS = {
    "cqueues": ("cqueues", cqueues, 6400),
    "haproxy": ("haproxy", lambda session: haproxy(session, production=False), 1600),
    "haproxy-production": ("haproxy", lambda session: haproxy(session, production=True), 1600),
    "love": ("love", love, 350),
    "luv": ("luv", luv, 800),
    "neovim": ("neovim", neovim, 160),
    "neovim-start": ("neovim", neovim_start, 0),
    "nginx": ("nginx", nginx, 3200),
    "prosody": ("prosody", lambda session: prosody(session, daemon=False), 1600),
    "prosody-daemon": ("prosody", lambda session: prosody(session, daemon=True), 1600),
    "redis": ("redis", redis, 1600),
}


def run(case, name, bug="", options=(), requests=None):
    """Runs a host to its end, and returns a harness.Profile that also has `requests`.

    The bugs are "block" (cqueues, haproxy, nginx), "hog" (cqueues, love), "leak" (cqueues), and
    "growth" and "churn" (cqueues, nginx).
    """
    scripts, drive, usual_requests = HOSTS[name]
    folder = Path(tempfile.mkdtemp(dir=case.folder))
    folder.chmod(0o755)
    session = Session(folder, scripts, options, requests or usual_requests, {"BUG": bug})
    try:
        drive(session)
        return session.finish()
    finally:
        session.abandon()


# name: how it starts, requests, the body of each reply
SERVERS = {
    "cqueues": (start_cqueues, 6400, ",".join(str(i * i) for i in range(1, 51))),
    "haproxy": (start_haproxy, 1600, str(sum(i % 7 for i in range(1, 10001)))),
    "neovim": (lambda session: neovim(session, "server.lua"), 4000, "90"),
    "nginx": (lambda session: start_nginx(session, master=False), 3200, "row"),
}


class Server:
    """A host that an ordinary user runs until the test ends, with connections that stay open.

    The bugs are those of `run`, and "block" and "hog" for neovim.
    """

    def __init__(self, case, name, bug=""):
        start, self.requests, self.body = SERVERS[name]
        self.session = BareSession(case.folder, name, (), self.requests, {"BUG": bug})
        case.addCleanup(self.session.abandon)
        start(self.session)
        self.pid = self.session.launcher.pid
        self.streams = [case.enterContext(self.session.connect()) for _ in range(CONNECTIONS)]
        self.serve(CONNECTIONS)

    def serve(self, count):
        """Sends requests, and checks each reply."""
        replies = exchange(self.streams, http_request("/item"), read_http_reply, count)
        assert replies == [self.body.encode()] * count, set(replies)
