"""The man pages and the shells' completion agree with --help."""

import fcntl
import functools
import os
import pty
import re
import shutil
import termios
import uuid
from pathlib import Path

import harness
from harness import LUAPROF, SOURCE, execute, need_program

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")


@functools.cache
def options_by_command():
    commands = re.findall(r"^  (\w+)  ", execute(LUAPROF, "--help").stdout, re.M)
    assert "run" in commands, commands
    helps = {command: execute(LUAPROF, command, "--help").stdout for command in commands}
    option = re.compile(r"^  (?:-., |    )(--[a-z-]+)", re.M)
    return {command: set(option.findall(text)) - {"--help"} for command, text in helps.items()}


class Manual(harness.Case):
    def test_each_command_has_its_options_and_no_others(self):
        page = (SOURCE / "man/luaprof.1").read_text().partition(".Sh ENVIRONMENT")[0]
        parts = dict(re.findall(r"^\.Ss (.*)\n((?:(?!\.Ss).*\n)*)", page, re.M))
        listed = {
            title: {f"-{name}" for name in re.findall(r"^\.It Fl (?:. , )?(-[a-z-]+)", text, re.M)}
            for title, text in parts.items()
        }
        for command, options in options_by_command().items():
            with self.subTest(command):
                self.assertIn(f".Nm\n.Cm {command}\n", page)
                self.assertLessEqual(listed[command], options)
                told = {f"-{name}" for name in re.findall(r" (-[a-z-]+)", parts[command])}
                if "takes the options of\n.Cm run" in parts[command]:
                    told |= listed["run"]
                for title, text in parts.items():
                    if title.endswith(" options") and command in text.partition(".Bl")[0].split():
                        self.assertLessEqual(listed[title], options)
                        told |= listed[title]
                self.assertEqual(options - told, set())

    def test_the_header_s_page_has_the_documented_calls_and_its_example_runs(self):
        page = (SOURCE / "man/luaprof.3").read_text()
        calls = set(re.findall(r"`(luaprof_\w+)", (SOURCE / "docs/reference/api.md").read_text()))
        self.assertEqual(set(re.findall(r"^\.Nm (luaprof_\w+)", page, re.M)), calls)
        example = self.write("example.c", re.search(r"^\.Bd.*?\n(.*)^\.Ed", page, re.M | re.S)[1])
        profile = self.profile(harness.compile_c(example, None, harness.API_FLAGS))
        self.assertEqual(profile.zones()["update"]["count"], 3)


class Completing:
    """Types into a real shell on a terminal. Its `setup` loads our script."""

    def setUp(self):
        super().setUp()
        self.write("recorded.luaprof", "")
        self.write("with space.json", "")
        self.terminal, side = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        path = f"{Path(LUAPROF).parent}:{os.environ['PATH']}"
        environment = {"PATH": path, "HOME": str(self.folder), "TERM": "dumb", "PS1": "ready>"}
        shell = (need_program(self.shell[0]), *self.shell[1:])
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), side)
        take_terminal = functools.partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
        self.spawn(*shell, env=environment, preexec_fn=take_terminal, **streams)
        os.close(side)
        self.read_to_prompt()
        self.enter(self.setup())

    def read_to_prompt(self):
        text = b""
        while not re.search(rb"(^|[\r\n])ready>(\x1b\[\?2004h)?$", text):
            text += os.read(self.terminal, 4096)
        return text.decode()

    def enter(self, keys):
        os.write(self.terminal, f"{keys}; echo finish$?\n".encode())
        text = ""
        while not re.search(r"finish\d", text):
            text += self.read_to_prompt()
        return text

    def complete(self, line):
        """The words of the line after a Tab, as the shell would pass them."""
        self.enter(f"luaprof {line}\t\x01printf '%s\\n' >.line \x05")
        return (self.folder / ".line").read_text().splitlines()[1:]

    def check(self, cases):
        for line, last in cases.items():
            with self.subTest(line):
                self.assertEqual(self.complete(line)[-1].removesuffix("="), last)

    def test_commands_and_options(self):
        known = options_by_command()
        owners = {option: command for command in known for option in known[command]}
        self.check({command[:-1]: command for command in known})
        del owners["--by"]  # --begin starts alike
        self.check({f"{command} {option[:-1]}": option for option, command in owners.items()})
        self.check({"--vers": "--version", "help doc": "doctor", "dump --rat": "--rat"})

    def test_values_and_operands(self):
        self.check(
            {
                "report --by li": "line",
                "export --format fol": "folded",
                "export --format=pp": "--format=pprof",
                "export --weight zone-g": "zone-gpu",
                "run --rate 5 --scheduler a": "auto",
                "run --rate rec": "rec",
                "run -o rec": "recorded.luaprof",
                "check --budget wi": "with space.json",
                "report --json rec": "recorded.luaprof",
                "doctor luapro": "luaprof",
            }
        )

    def test_the_profiled_command(self):
        self.check(
            {
                "run luapro": "luaprof",
                "run -q --live -o out --rate=5 luapro": "luaprof",
                "run -- luapro": "luaprof",
                "check --budget b -- luapro": "luaprof",
                "run -- cat rec": "recorded.luaprof",
                "run cat rec": "recorded.luaprof",
                "run true --schedul": "--schedul",
            }
        )

    def test_process_names(self):
        name = uuid.uuid4().hex[:15]
        self.spawn(shutil.copy(need_program("cat"), self.folder / name))
        (self.folder / name).unlink()
        self.check({f"attach --name {name[:-1]}": name})


class Bash(Completing, harness.Case):
    shell = ("bash", "--norc")

    def setup(self):
        return f"source '{SOURCE}/completion/luaprof.bash'"


class BashWithItsCompletionPackage(Bash):
    def setup(self):
        harness.need(BASH_COMPLETION.exists(), "bash-completion")
        return f"source {BASH_COMPLETION}; {super().setup()}"


class Zsh(Completing, harness.Case):
    shell = ("zsh", "--no-rcs")

    def setup(self):
        return f"bindkey -e; fpath=('{SOURCE}/completion' $fpath); autoload compinit; compinit -uD"
