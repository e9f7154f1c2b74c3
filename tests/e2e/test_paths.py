"""What a command reads or writes may be a descriptor, a pipe or a link, whichever command it is."""

import os
import socket
import stat
import subprocess
from pathlib import Path

from harness import LUAPROF, TESTS, Case, as_ordinary_user, execute

GOOD = TESTS / "recordings/v1-zones.luaprof"
EXPORT = ("export", "--format=folded", GOOD, "-o")
VIEW = ("view", "--no-open", GOOD, "-o")
BUDGET = ("check", "-q", GOOD, "--write-budget")
FLAME = ("compare", GOOD, GOOD, "--flamegraph")
MARKDOWN = ("compare", GOOD, GOOD, "--markdown")
WRITERS = (EXPORT, VIEW, BUDGET, FLAME, MARKDOWN)


class Paths(Case):
    def luaprof(self, *arguments, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return execute(
            LUAPROF,
            *arguments,
            **{"cwd": self.folder, "capture_output": False, **streams, **options},
        )


class Outputs(Paths):
    def expected(self, writer):
        text = self.luaprof(*writer, "-").stdout
        self.assertTrue(text)
        return text

    def test_a_descriptor_is_written_where_it_stands(self):
        """The link is what /dev/stderr is, which root must never replace."""
        link, log = self.folder / "link", self.folder / "log"
        link.symlink_to("/proc/self/fd/2")
        names = {"/dev/stdout": "stdout", "/proc/self/fd/1": "stdout", link: "stderr"}
        for writer in WRITERS:
            expected = self.expected(writer)
            for name, stream in names.items():
                with self.subTest(writer=writer, name=name), open(log, "w") as file:
                    print("before", file=file, flush=True)
                    self.luaprof(*writer, name, **{stream: file})
                    print("after", file=file, flush=True)
                    self.assertTrue(log.read_text() == f"before\n{expected}after\n")
                    self.assertTrue(link.is_symlink())

    def test_a_descriptor_that_cannot_be_opened_again(self):
        """Such as a socket, which is what systemd and Node give a child."""
        for writer in (EXPORT, BUDGET):
            ours, theirs = socket.socketpair()
            with ours, theirs, ours.makefile() as received:
                fd = theirs.fileno()
                done = self.luaprof(*writer, f"/dev/fd/{fd}", pass_fds=[fd])
                theirs.close()
                self.assertEqual(received.read(), self.expected(writer), done.stderr)

    def test_a_descriptor_that_is_closed_or_only_for_reading(self):
        for writer in WRITERS:
            for name in ("/dev/fd/9", "/dev/stdin"):
                with open(self.write("input", "kept")) as file:
                    done = self.luaprof(*writer, name, stdin=file)
                self.assertEqual(
                    done.stderr, f"luaprof: cannot write {name}: Bad file descriptor\n"
                )
                self.assertEqual((done.returncode, Path(file.name).read_text()), (2, "kept"))

    def test_only_what_is_published_follows_a_link_and_the_umask(self):
        for number, writer in enumerate(WRITERS):
            target, link = Path(self.write("target", "")), self.folder / f"link{number}"
            link.symlink_to(target)
            for path in (link, self.folder / f"new{number}"):
                self.luaprof(*writer, path, umask=0o027)
            is_public = writer not in (EXPORT, VIEW)
            self.assertEqual((link.is_symlink(), bool(target.read_text())), (is_public, is_public))
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o640 if is_public else 0o600)

    def test_an_earlier_budget_is_kept_wherever_it_lies(self):
        path = Path(self.write("budget.json", "chosen"))
        self.luaprof(*BUDGET, f"/dev/..{path}")
        self.assertEqual(Path(f"{path}.~1~").read_text(), "chosen")


class Inputs(Paths):
    def test_a_name_that_the_program_or_its_folder_has_too(self):
        expected = self.luaprof("report", "--json", GOOD).stdout
        self.write("folder/main.lua", "")
        self.write("script", "#!/usr/bin/env lua\n")
        for name in ("folder", "script"):
            (self.folder / f"{name}.luaprof").symlink_to(GOOD)
            self.assertEqual(self.luaprof("report", "--json", name).stdout, expected)

    def test_a_socket_or_a_pipe_of_another_user(self):
        expected = self.luaprof("report", "--json", GOOD).stdout
        for name in ("-", "/dev/stdin"):
            for source, sink in ([end.detach() for end in socket.socketpair()], os.pipe()):
                with open(sink, "wb") as file:
                    file.write(GOOD.read_bytes())
                with open(source) as file:
                    done = self.luaprof("report", "--json", name, stdin=file, **as_ordinary_user())
                self.assertEqual(done.stdout, expected, done.stderr)

    def test_a_named_pipe_whose_writer_comes_second(self):
        os.mkfifo(self.folder / "fifo")
        reader = self.spawn(LUAPROF, "report", "--json", "fifo")
        self.spawn("sh", "-c", 'sleep 0.05; cat "$0" >fifo', GOOD)
        self.assertEqual(reader.stdout.read(), self.luaprof("report", "--json", GOOD).stdout)

    def test_a_named_pipe_with_no_writer(self):
        os.mkfifo(self.folder / "fifo")
        done = self.luaprof("report", "fifo")
        self.assertEqual(done.stderr, "luaprof: cannot read fifo: nothing was written to it\n")
        self.assertEqual(done.returncode, 2)

    def test_compare_takes_pipes(self):
        expected = self.luaprof("compare", "--json", GOOD, GOOD)
        done = execute("bash", "-c", 'cat "$1" | "$0" compare --json - <(cat "$1")', LUAPROF, GOOD)
        self.assertEqual((done.returncode, done.stdout), (expected.returncode, expected.stdout))
