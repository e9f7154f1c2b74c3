"""Names: of closures that share a C function, of code whose file changes, and from any folder."""

import collections
import json
import re
import time

import attaching
import harness
import runtimes
from harness import LUAPROF

FAMILIES = ("5.1", "5.2", "5.3", "5.4", "5.5.0", "jit")
LIBRARIES = [runtimes.BY_NAME[f"liblua{family}"] for family in FAMILIES]
INTERPRETERS = [runtimes.BY_NAME[f"lua{family}"] for family in FAMILIES]
ONE_OF_EACH = [runtimes.BY_NAME[name] for name in ("lua5.1", "lua5.4", "luajit")]
READY = 'print("ok") io.stdout:flush() io.read()\n'


def changed_files(report):
    found = (re.match(r"(.*) has changed since it was loaded", text) for text in report["warnings"])
    return [match[1] for match in found if match]


def counts_by_innermost(rows):
    counts = collections.Counter()
    for row in rows:
        counts[row["stack"][0]["name"] if row["stack"] else None] += row["count"]
    return counts


def yields_by_function(report):
    """By the innermost Lua function."""
    stacks = ((harness.lua_frames(row["stack"]), row) for row in report["suspensions"])
    return counts_by_innermost({**row, "stack": stack} for stack, row in stacks if stack)


def by_function(profile, member):
    totals = collections.Counter()
    for row in profile.report["functions"]:
        totals[row["function"]["name"]] += row[member]
    return totals


class Closures(attaching.Case):
    """The programs call each closure from one place, whose text names none of them."""

    def command(self, runtime, code):
        return runtime.build("names/bindings.c"), self.write("a.lua", code)

    @runtimes.for_each(LIBRARIES)
    def test_in_yields_waits_bodies_and_samples(self, runtime):
        code = """
            local function use(name, ...) engine[name](...) end
            local function task()
                for _, name in ipairs {"draw", "pathfind", "draw", "version", "draw"} do
                    use(name, "yield")
                end
            end
            for _ = 1, 10 do
                local step = coroutine.wrap(task)
                for _ = 1, 6 do step() end
            end
            for _, name in ipairs {"version", "draw", "version"} do use(name, "sleep") end
            for _, name in ipairs {"draw", "version"} do
                pcall(function() coroutine.wrap(engine[name])("nothing") end)
            end
            for _, name in ipairs {"pathfind", "draw"} do use(name, "spin", 0.1) end"""
        profile = self.profile(*self.command(runtime, code))
        report = profile.report
        yields = {"engine.draw": 30, "engine.pathfind": 10, "engine.version": 10}
        self.assertEqual(counts_by_innermost(report["suspensions"]), yields)
        sleeps = counts_by_innermost(row for row in report["waits"] if row["call"] == "usleep")
        self.assertEqual(sleeps, {"engine.version": 2, "engine.draw": 1})
        if runtime.language > (5, 1):
            bodies = {group["name"] for group in report["coroutines"]}
            self.assertEqual(bodies, {"task", "engine.draw", "engine.version"})
        cpu = by_function(profile, "self_ns")
        self.assertNotIn("engine.log", cpu)
        self.assertGreater(min(cpu["engine.pathfind"], cpu["engine.draw"]), cpu["engine.version"])

    @runtimes.for_each(LIBRARIES)
    def test_in_counts_of_instructions(self, runtime):
        code = """
            if jit then jit.off() end
            for name, count in pairs {draw = 1e4, pathfind = 1e5} do
                engine[name]("call", function() for _ = 1, count do end end)
            end"""
        profile = self.profile(*self.command(runtime, code), options=["--count-instructions"])
        counts = by_function(profile, "total_instructions")
        self.assertAlmostEqual(counts["engine.draw"], 1e4, delta=20)
        self.assertAlmostEqual(counts["engine.pathfind"], 1e5, delta=20)

    @runtimes.for_each(LIBRARIES)
    def test_in_a_dump_and_after_an_attach(self, runtime):
        code = """
            parked = {}
            for i, name in ipairs {"draw", "pathfind", "draw"} do
                parked[i] = coroutine.create(function() engine[name]("yield") end)
                coroutine.resume(parked[i])
            end
            print("ok") io.stdout:flush() engine.version("read")"""
        pid = self.target(*self.command(runtime, code)).pid
        harness.wait_until(lambda: harness.process_state(pid) == "S", "the target to sleep")
        done = harness.execute(LUAPROF, "dump", "--json", pid, **harness.as_ordinary_user())
        parked = {"engine.draw": 2, "engine.pathfind": 1}
        found = counts_by_innermost(json.loads(done.stdout)["coroutines"])
        self.assertEqual(found, {**parked, "engine.version": 1})
        report = self.detach(self.attach(pid)).report
        self.assertEqual(counts_by_innermost(report["suspensions"]), parked)

    @runtimes.for_each(LIBRARIES)
    def test_those_made_for_one_call_are_one_function(self, runtime):
        code = """
            local function task()
                for i = 1, 10000 do
                    local future = bind(i)
                    future("yield")
                    engine.draw("yield")
                end
            end
            local step = coroutine.wrap(task)
            for _ = 0, 20000 do step() end"""
        report = self.profile(*self.command(runtime, code)).report
        rows = [(row["stack"][0]["name"], row["count"]) for row in report["suspensions"]]
        self.assertCountEqual(rows, [("future", 10000), ("engine.draw", 10000)])

    @runtimes.for_each(LIBRARIES)
    def test_a_collected_one_leaves_no_name_at_its_address(self, runtime):
        code = """
            local addresses, reused = {}, 0
            local step = coroutine.wrap(function()
                for i = 1, 40 do
                    local name = "job" .. i
                    engine[name] = bind(i)
                    local address = tostring(engine[name])
                    if addresses[address] then reused = reused + 1 end
                    addresses[address] = true
                    engine[name]("yield")
                    engine[name] = nil
                end
            end)
            for _ = 0, 40 do step() collectgarbage() end
            assert(reused > 0)"""
        report = self.profile(*self.command(runtime, code)).report
        names = {f"engine.job{number}": 1 for number in range(1, 41)}
        self.assertEqual(counts_by_innermost(report["suspensions"]), names)

    def test_a_global_iterator_does_not_name_the_others(self):
        code = """
            it = ("x"):gmatch(".")
            local function scan(words) while words() do end end
            local text, start = ("a"):rep(1e5) .. " ", os.clock()
            while os.clock() - start < 0.1 do scan(text:gmatch("%a+")) end"""
        cpu = by_function(self.profile("lua5.4", self.write("a.lua", code)), "self_ns")
        self.assertIn("words", cpu)
        self.assertNotIn("it", cpu)


class UnchangedFiles(harness.Case):
    NAMES = (
        *("folded", "escaped", "long_texts", "broken_up", "M.inner.dotted", "M:method"),
        *("M.assigned", "field", "on data", "outer"),
    )

    def assert_named(self, command, text, names):
        """Counting instructions makes luaprof look at every function, and the main chunk too."""
        (self.folder / "a.lua").write_bytes(text.encode())
        report = self.profile(*command, "a.lua", options=["--count-instructions"]).report
        self.assertEqual(changed_files(report), [])
        bodies = [group["body"] for group in report["coroutines"]]
        self.assertCountEqual([body["name"] for body in harness.lua_frames(bodies)], names)

    @runtimes.for_each(INTERPRETERS)
    def test_any_spelling_and_line_end(self, runtime):
        text = (harness.TESTS / "names/spellings.lua").read_text()
        mark = "" if runtime.version.startswith("Lua 5.1") else "\ufeff"
        for start, end in (("", "\n"), (f"{mark}#!/bin/lua function f(\n", "\r\n"), ("", "\r")):
            with self.subTest(end=end):
                self.assert_named(runtime.command, start + text.replace("\n", end), self.NAMES)

    @runtimes.for_each(INTERPRETERS)
    def test_minified(self, runtime):
        names = [f"f{number}" for number in range(20)]
        text = "".join(f"function {name}()print'{name}'end " for name in names)
        self.assert_named(
            runtime.command, text + "for i=0,19 do coroutine.wrap(_G['f'..i])()end", names
        )

    @runtimes.for_each(INTERPRETERS[3:5])
    def test_constants_that_the_compiler_put_in(self, runtime):
        text = """
            local KEY <const>, SIZE <const> = "len", 4096
            local function sized() goto last; ::last:: (print)(string[KEY], KEY, SIZE * 2) end
            local function escaped() print("\\x41\\z
                b\\u{43}", 1 << 20, ~5, 0xffffffffffffffff) end
            coroutine.wrap(sized)() coroutine.wrap(escaped)()"""
        self.assert_named(runtime.command, text, ["sized", "escaped"])

    def test_bytecode_and_other_languages_are_not_said_to_have_changed(self):
        self.write("app.fnl", "(fn step [] (coroutine.yield))\n")
        code = """
            local text = "local function step() coroutine.yield() end step()"
            io.open("compiled.lua", "wb"):write(string.dump(load(text, "@compiled.lua"))):close()
            coroutine.wrap(loadfile("compiled.lua"))() coroutine.wrap(load(text, "@app.fnl"))()"""
        report = self.profile("lua5.4", "-e", code).report
        self.assertEqual((yields_by_function(report), changed_files(report)), ({"step": 2}, []))

    def test_a_file_that_its_host_wraps_in_a_function(self):
        self.write("page.lua", "local function render() coroutine.yield() end\nrender()\n")
        code = """
            local text = "return function(request) " .. io.open("page.lua"):read("a") .. "\\nend"
            coroutine.wrap(load(text, "@page.lua")())()"""
        report = self.profile("lua5.4", "-e", code, options=["--count-instructions"]).report
        self.assertEqual((yields_by_function(report), changed_files(report)), ({"render": 1}, []))

    def test_50000_functions_in_one_file(self):
        """The switches that follow do not fit the shared memory. They come slowly enough for a
        luaprof that reads the file a few times, and not for one that reads it for each function."""
        count, comment = 50000, "-" * 200
        lines = (
            f"function M.f{number}() coroutine.yield() end {comment}\n"
            for number in range(1, count + 1)
        )
        self.write("big.lua", f"local M = {{}} {''.join(lines)} return M")
        code = """
            for _, f in pairs(dofile("big.lua")) do local step = coroutine.wrap(f) step() step() end
            local step = coroutine.wrap(function() while true do coroutine.yield() end end)
            for _ = 1, 4.5e6 do step() for _ = 1, 60 do end end"""
        base = self.folder / "big"
        harness.execute(LUAPROF, "run", "-o", base, "lua5.4", "-e", code, cwd=self.folder)
        report = json.loads(harness.execute(LUAPROF, "report", "--json", base).stdout)
        bodies = [group["body"] for group in report["coroutines"]]
        named = [body for body in bodies if body["name"] == f"M.f{body['defined']}"]
        self.assertEqual((report["lost_events"], len(named)), (0, count))


class ChangedFiles(attaching.Case):
    SERVER = """local function pause(seconds) os.execute("sleep " .. seconds) coroutine.yield() end
        local function slow() pause(0.05) end
        local function innocent() pause(0) end
        local function task() while true do slow() end end
        local function other() while true do coroutine.yield() end end
        local tasks = {coroutine.wrap(task), coroutine.wrap(other)}
        print("ok") io.stdout:flush() io.read()
        for _ = 1, 3 do for _, step in ipairs(tasks) do step() end end"""

    def record_edited(self, runtime, before, after):
        target = self.target(*runtime.command, self.write("dep.lua", before))
        time.sleep(0.03)  # /proc gives the start of a process only to 10 ms
        self.write("dep.lua", after)
        process = self.attach(target.pid)
        self.end(target)
        return self.finish(process)

    def shown_lines(self, profile):
        """The source lines that the viewer shows around the frames."""
        page = harness.execute(LUAPROF, "view", "-o", "-", profile.recording).stdout
        facts = json.loads(re.search(r'class="facts">(.*?)</script>', page)[1])
        return {line.strip() for source in facts["sources"].values() for line in source.values()}

    def assert_slow_is_blamed(self, profile):
        stacks = {tuple(harness.names_in(row["stack"])) for row in profile.report["suspensions"]}
        self.assertIn("slow", {name for stack in stacks for name in stack})
        self.assertNotIn("innocent", {name for stack in stacks for name in stack})
        self.assertEqual(changed_files(profile.report), [str(self.folder / "dep.lua")])

    def swapped(self, text):
        lines = text.splitlines()
        lines[1:3] = lines[2], lines[1]
        return "\n".join(lines)

    @runtimes.for_each(INTERPRETERS)
    def test_functions_that_differ_in_a_number_change_places(self, runtime):
        profile = self.record_edited(runtime, self.SERVER, self.swapped(self.SERVER))
        self.assert_slow_is_blamed(profile)
        self.assertIn("dep.lua has changed since it was loaded", profile.process.stderr)

    @runtimes.for_each(ONE_OF_EACH)
    def test_functions_that_differ_in_nothing_change_places(self, runtime):
        text = self.SERVER.replace("pause(0)", "pause(0.05)")
        self.assert_slow_is_blamed(self.record_edited(runtime, text, self.swapped(text)))

    def test_no_line_of_the_new_text_is_shown(self):
        lua = runtimes.BY_NAME["lua5.4"]
        same = self.record_edited(lua, self.SERVER, self.SERVER)
        self.assertIn("local function slow() pause(0.05) end", self.shown_lines(same))
        self.assertEqual(changed_files(same.report), [])
        moved = self.record_edited(lua, self.SERVER, "-- new\n" + self.SERVER)
        self.assert_slow_is_blamed(moved)
        self.assertNotEqual(moved.report["findings"], [])
        self.assertEqual(self.shown_lines(moved), set())

    def test_a_dump_says_so_too(self):
        code = "local function reader() " + READY + "end\nreader()"
        pid = self.target("lua5.4", self.write("dep.lua", code)).pid
        harness.wait_until(lambda: harness.process_state(pid) == "S", "the target to sleep")
        self.write("dep.lua", "local function innocent()\nend\ninnocent()")
        done = harness.execute(LUAPROF, "dump", "--json", pid, **harness.as_ordinary_user())
        dump = json.loads(done.stdout)
        self.assertEqual(harness.names_in(dump["coroutines"][0]["stack"]), ["reader", "main chunk"])
        self.assertEqual(changed_files(dump), [str(self.folder / "dep.lua")])

    @runtimes.for_each(ONE_OF_EACH)
    def test_old_and_reloaded_code_each_keep_their_names(self, runtime):
        module = """local M = {}
            function M.cheap() for _ = 1, 2 do coroutine.yield(2e6) end end
            function M.costly() for _ = 1, 2 do coroutine.yield(3e7) end end
            return M"""
        code = f"""
            local function run(f) local step = coroutine.wrap(f) step() step() step() end
            local old = dofile("module.lua")
            run(old.cheap) {READY}
            local new = dofile("module.lua")
            run(new.costly) run(old.costly) run(old.cheap) run(new.costly)"""
        self.write("module.lua", "-- a comment\n" + module)
        process = self.start(*runtime.command, self.write("main.lua", code))

        def has_seen_the_old():
            return "M.cheap" in harness.execute(LUAPROF, "report", "--json", process.base).stdout

        harness.wait_until(has_seen_the_old, "the first name")
        self.write("module.lua", module)
        report = self.finish(process).report
        bodies = [
            (row["name"], row["body"]["defined"], row["count"]) for row in report["coroutines"]
        ]
        self.assertCountEqual(bodies, [("M.cheap", 3, 2), ("M.costly", 3, 2), ("M.costly", 4, 1)])
        self.assertEqual(changed_files(report), [])

    @runtimes.for_each(ONE_OF_EACH)
    def test_reloaded_code_without_a_file(self, runtime):
        code = """
            for i = 1, 100 do
                local name = i % 2 == 0 and "even" or "odd"
                local text = "local function %s() coroutine.yield(%d) end %s()"
                text = text:format(name, 1000000 + i, name)
                coroutine.wrap((loadstring or load)(text, "=rule"))()
            end"""
        report = self.profile(*runtime.command, self.write("a.lua", code)).report
        self.assertEqual(yields_by_function(report), {"even": 50, "odd": 50})
        self.assertLess(len(report["suspensions"]), 20)


class Folders(harness.Case):
    GAME = """World = {}
        function World.step() coroutine.yield() end
        coroutine.wrap(function() World.step() end)()"""

    def setUp(self):
        super().setUp()
        self.write("games/one/main.lua", self.GAME)
        self.write(
            "elsewhere/main.lua", "-- another program\n" + self.GAME.replace("World", "Other")
        )

    def host(self, game):
        """Names its chunk from the game's folder, as LÖVE does."""
        code = f'load(io.open({game} .. "/main.lua"):read("a"), "@main.lua")()'
        return "lua5.4", self.write("host/host.lua", code)

    def assert_found(self, *command, folder):
        report = self.profile(*command, cwd=self.folder / folder).report
        self.assertEqual((yields_by_function(report)["World.step"], changed_files(report)), (1, []))

    def test_one_on_the_command_line(self):
        game = self.folder / "games/one"
        for folder, word in (("games/one", "."), ("elsewhere", "../games/one"), ("host", game)):
            with self.subTest(folder):
                self.assert_found(*self.host("..."), word, folder=folder)

    def test_one_that_only_the_host_knows(self):
        self.assert_found(*self.host('"games/one"'), folder=".")

    def test_love(self):
        love = harness.need_program("love")
        off = "t.window = nil for name in pairs(t.modules) do t.modules[name] = name == 'event' end"
        self.write("games/one/conf.lua", f"function love.conf(t) {off} end")
        self.write("games/one/main.lua", self.GAME + " love.event.quit()")
        self.assert_found(love, ".", folder="games/one")
        self.assert_found(love, "../games/one", folder="elsewhere")

    def test_a_budget_matches_with_and_without_the_source(self):
        unread = f'load([[{self.GAME}]], "@packed/main.lua")()'
        for command in (("lua5.4", "games/one/main.lua"), ("lua5.4", "-e", unread)):
            recording = self.profile(*command, options=["--count-instructions"]).recording
            for match, status in (("World.step", 1), ("step", 1), ("Other.*", 2), ("tep", 2)):
                with self.subTest(match=match, command=command):
                    budget = {"functions": [{"match": match, "max_instructions": 1}]}
                    path = self.write("budget.json", json.dumps(budget))
                    done = harness.execute(LUAPROF, "check", "--budget", path, recording)
                    self.assertEqual(done.returncode, status, done.stdout + done.stderr)
