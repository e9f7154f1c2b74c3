"""Follows docs/tutorial.md as its reader would."""

import re

import harness

PAGE = harness.SOURCE / "docs/tutorial.md"

# These build or install, which the scripts/check* and test_install.py do.
BUILDS = re.compile(r"(sudo )?(scripts/|autoreconf|\./configure|make\b|dpkg|apt|tar |cd |export )")

# What the page says that a command shows, however busy the machine is.
PROMISES = {
    "run -o shop": [
        r"Found \d+ stalls",
        r"\nNext: luaprof \w+ .*shop.luaprof\n\Z",
    ],
    "--weight live": [r"SOURCE\nhandle shop.lua:39 "],
    "--lines search": [r"% +30 +table.insert\(matches, 1, item\)"],
    "run -o fixed": [r"no leaked coroutine"],
    "compare": [r"Faster: time -\d+.*"],
    "view": [r"shop.html"],
}


def commands_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if line.strip() and not BUILDS.match(line)]


def follow(case, bindir, examples, **options):
    """Leaves its files in the case's folder. `options` are for subprocess, and have the user and
    the environment."""
    harness.copy(examples, case.folder / "examples")
    options["env"] = {"PATH": f"{bindir}:{options['env']['PATH']}"}
    kept = set()
    for command in commands_of(PAGE):
        done = harness.execute("sh", "-c", command, **options | {"cwd": case.folder})
        case.assertEqual(done.returncode, 0, f"{command}\n{done.stderr}")
        for words in filter(command.__contains__, PROMISES):
            kept.add(words)
            for pattern in PROMISES[words]:
                case.assertRegex(done.stdout + done.stderr, pattern)
    case.assertEqual(kept, set(PROMISES))
