"""The shape of the source, as docs/internals/architecture.md gives it. Nothing is exempt."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import harness

PRODUCT = ("api", "cli", "preload", "src")
INCLUDE_PATH = (Path(), Path("api"))


def sources(tops):
    """The text of each C file, without its comments, by its path from the top."""
    files = (file for top in tops for file in sorted((harness.SOURCE / top).rglob("*")))
    return {
        file.relative_to(harness.SOURCE): re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.S)
        for file in files
        if file.suffix in (".c", ".h", ".def")
    }


def includes(files):
    """Pairs of a file and one of `files` that it includes, however it spells the path."""
    for file, text in files.items():
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', text, re.M):
            for folder in (file.parent, *INCLUDE_PATH):
                path = (harness.SOURCE / folder / name).resolve()
                if path.is_relative_to(harness.SOURCE):
                    if (found := path.relative_to(harness.SOURCE)) in files:
                        yield file, found
                        break


def folders_in_order():
    table = (harness.SOURCE / "docs/internals/architecture.md").read_text().split("| Folder |")[1]
    cells = re.findall(r"^\|([^|]*)\|", table.split("\n\n")[0], re.M)
    return [Path(name) for name in re.findall(r"`(.*?)`", "".join(cells))]


def circles(needs):
    """Reports one circle at a time, and cuts it, until none is left."""
    while True:
        try:
            graphlib.TopologicalSorter(needs).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            needs[circle[0]].remove(circle[1])
            yield " -> ".join(map(str, circle))


class Layers(harness.Case):
    def assert_none(self, faults):
        faults = sorted(faults)
        self.assertFalse(len(faults), "".join(f"\n{fault}" for fault in faults))

    def test_the_table_lists_each_folder_once(self):
        listed = folders_in_order()
        with_code = {file.parent for file in sources(PRODUCT)} | {Path("viewer")}
        self.assert_none(
            f"{folder} is listed {listed.count(folder)} times"
            if folder in with_code
            else f"{folder} is listed, but has no code"
            for folder in with_code | set(listed)
            if listed.count(folder) != (folder in with_code)
        )

    def test_a_folder_includes_only_those_before_it(self):
        rank = {folder: at for at, folder in enumerate(folders_in_order())}
        self.assert_none(
            f"{file} includes {header}"
            for file, header in includes(sources(PRODUCT))
            if rank.get(header.parent, len(rank)) > rank.get(file.parent, len(rank))
        )

    def test_only_the_library_includes_its_own_files(self):
        self.assert_none(
            f"{file} includes {header}"
            for file, header in includes(sources(PRODUCT))
            if header.is_relative_to("preload") and not file.is_relative_to("preload")
        )

    def test_only_the_merge_sees_the_model(self):
        needs = defaultdict(set)
        for file, header in includes(sources(PRODUCT)):
            needs[file].add(header)
        for file in (file for file in list(needs) if file.parent.parent == Path("cli/collect")):
            seen, new = set(), {file}
            while new:
                seen |= new
                new = {header for each in new for header in needs[each]} - seen
            sees = Path("src/model/entities.h") in seen
            self.assertTrue(not sees or file.parent.name == "merge", file)

    def test_no_modules_include_each_other_in_a_circle(self):
        """A module is a .c file with the .h and the .def of its name."""
        needs = defaultdict(set)
        for file, header in includes(sources((*PRODUCT, "bench", "examples", "tests"))):
            if file.with_suffix("") != header.with_suffix(""):
                needs[file.with_suffix("")].add(header.with_suffix(""))
        self.assertIn(Path("cli/options/options"), needs[Path("cli/main")])
        self.assert_none(circles(needs))

    def test_no_tag_is_defined_twice(self):
        """Structs, unions and enums share their tags, also for a debugger and for grep."""
        definition = r"\b(?:struct|union|enum)\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\{"
        homes = defaultdict(list)
        for file, text in sources(PRODUCT).items():
            for tag in re.findall(definition, text):
                homes[tag].append(str(file))
        self.assertIn("lp_options", homes)
        self.assert_none(f"{tag}: {files}" for tag, files in homes.items() if files[1:])

    def test_each_script_of_the_viewer_follows_those_that_it_imports(self):
        """The build joins them in this order, which also rules out a circle."""
        makefile = (harness.SOURCE / "Makefile.am").read_text()
        order = re.findall(r"\w+\.js", re.search(r"^viewer = .*?[^\\]\n", makefile, re.M | re.S)[0])
        order += ["console.js", "live.js"]  # which live.sh adds
        scripts = {file.name: file.read_text() for file in (harness.SOURCE / "viewer").glob("*.js")}
        self.assertCountEqual(order, scripts)
        self.assert_none(
            f"{name} imports {other}"
            for at, name in enumerate(order)
            for other in re.findall(r'^import [^;]*"\./(.*)";', scripts[name], re.M)
            if other not in order[:at]
        )
