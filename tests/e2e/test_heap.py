"""luaprof heap: paths and sizes, against what each program measured of itself."""

import contextlib
import json
import os
import re
import signal
import socket
from types import SimpleNamespace

import harness
import hosts
import runtimes
from test_dump import LUA_54, READY, wait_for_sleep

LUA_55 = runtimes.BY_NAME["lua5.5.0"]


# By the names in holders.lua: the path, and the count.
HOLDERS = {
    "upvalue": ("handler (upvalue backlog)", 2000),
    "local": ("worker (local buffer)", 2000),
    "stack": ("(main thread) (local kept).list", 2000),
    "registry": ("(registry).pool", 2000),
    "metatable": ("object (metatable).__index", 2000),
    "key": ("set (key)", 2000),
    "index": ("servers[2].log", 2000),
    "numbers": ("samples", 30000),
    "chain": ("queue", 3000),
    "weak": ("app.state.owner.items", 2000),
    "cdata": ("blocks", 2000),
}


def is_waiting(pid):
    """For its second look, which is the only time that the command sleeps."""
    return harness.process_state(pid) == "S"


class HeapCase(harness.Case):
    """Target and luaprof both run as an ordinary user."""

    def target(self, *command):
        """Also returns the figures that it printed before "ready"."""
        process, figures = self.spawn(*command, **harness.as_target()), {}
        while (line := process.stdout.readline()) != "ready\n":
            self.assertTrue(line, process.poll() and process.stderr.read())
            figures[line.split()[0]] = float(line.split()[1])
        return process, figures

    def script(self, runtime, text):
        process, _ = self.target(
            *runtime.command, self.write("app.lua", f"{text}\n{READY}io.read()")
        )
        wait_for_sleep(process.pid)
        return process

    def execute(self, *words):
        return harness.execute(harness.LUAPROF, *words, **harness.as_ordinary_user())

    def ask(self, command, *words):
        done = self.execute(command, "--json", *words)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return json.loads(done.stdout)

    def heap(self, *words):
        heap = self.ask("heap", *words)
        parts = heap["reachable_bytes"] + heap["garbage_bytes"] + heap["unread_bytes"]
        self.assertEqual(heap["bytes"] + heap["external_bytes"], parts)
        self.assertLessEqual(sum(row["bytes"] for row in heap["holders"]), heap["reachable_bytes"])
        return heap, {row["path"]: row for row in heap["holders"]}

    def assert_near(self, shown, own, share=0.02):
        self.assertAlmostEqual(shown, own, delta=share * own)


class Runtimes(HeapCase):
    def check_totals(self, heap, own):
        self.assertEqual((heap["warnings"], heap["unread_objects"]), ([], 0))
        for member, bytes_ in (
            ("bytes", own["total"]),
            ("reachable_bytes", own["total"] - own["garbage"]),
            ("garbage_bytes", own["garbage"]),
        ):
            self.assertAlmostEqual(heap[member], bytes_, delta=2000, msg=member)

    @runtimes.for_each(runtimes.ARCHIVES)
    def test_static_and_without_symbols(self, runtime):
        flags = ("-static", "-s", "-Wl,--gc-sections", *harness.quiet_linker())
        host = SimpleNamespace(command=[runtime.build_static("runtimes/run_script.c", flags)])
        target = self.script(host, "kept = {} for i = 1, 2000 do kept[i] = { i } end")
        self.assertEqual(self.heap(target.pid)[1]["kept"]["count"], 2000)

    def check_shapes(self, rows, own):
        cache = rows["package.loaded.cache.entries"]
        self.assertEqual(cache["count"], 3000)
        self.assert_near(cache["bytes"], own["cache"], 0.1)  # the table of strings grew too
        self.assertEqual([path for path in rows if "cache" in path], [cache["path"]])
        self.assertEqual(rows["queue"]["mostly"], "queue.next (repeated)")
        self.assert_near(rows["lru"]["bytes"], own["ring"])
        self.assertEqual(rows["by_id[*]"]["also"], "index.sorted[*]")
        self.assertEqual(rows["by_id[*]"]["count"], 2000)
        self.assert_near(rows["by_id[*]"]["bytes"], own["shared"], 0.25)  # all but the two arrays
        self.assert_near(rows["template (code) (constant)"]["bytes"], 200000)
        self.assertIn(r'_G["\027[2J\"\000\255\010"]["end"]', rows)
        self.assertEqual([path for path in rows if path.startswith("seen")], [])

    @runtimes.for_each(runtimes.ALL)
    def test_every_kind_of_holder(self, runtime):
        target, own = self.target(*runtime.command, harness.staged("programs/holders.lua"))
        wait_for_sleep(target.pid)
        heap, rows = self.heap(target.pid)
        self.check_totals(heap, own)
        self.check_shapes(rows, own)
        for name in own.keys() & HOLDERS.keys():
            path, count = HOLDERS[name]
            self.assertEqual(rows[path]["count"], count, path)
            self.assert_near(rows[path]["bytes"], own[name])
        is_51 = runtime.language == (5, 1)
        weak = r"notes\[\(table 0x\w+\)\]" if is_51 else r"subject \(value in weak table notes\)"
        (path,) = [path for path in rows if re.fullmatch(weak, path)]
        self.assert_near(rows[path]["bytes"], own["ephemeron"])
        if "user" in own:
            path = "file (environment)" if is_51 else "file (user value 1)"
            self.assert_near(rows[path]["bytes"], own["user"])
        self.assertEqual(target.communicate("\n"), ("2000\n", ""))

    @runtimes.for_each([*runtimes.ARCHIVES, runtimes.BY_NAME["liblua5.5.0"]])
    def test_what_only_c_holds(self, runtime):
        target, _ = self.target(runtime.build("runtimes/held_from_c.c"))
        wait_for_sleep(target.pid)
        _, rows = self.heap(target.pid)
        paths = ["callback (upvalue 2)", "(running coroutine) (local own)", "(registry)"]
        for path in paths + ["handle (user value 3)"] * (runtime.language >= (5, 4)):
            self.assert_near(rows[path]["bytes"], 100000, 0.12)

    def test_a_few_states_are_numbered_and_many_are_added_up(self):
        host = runtimes.BY_NAME["liblua5.4"].build("runtimes/held_from_c.c")
        _, rows = self.heap(self.target(host, 2)[0].pid)
        self.assertLessEqual({f"(state {n}) callback (upvalue 2)" for n in (1, 2)}, rows.keys())
        heap, rows = self.heap(self.target(host, 300)[0].pid)
        self.assertEqual((heap["states"], rows["callback (upvalue 2)"]["count"]), (300, 300))
        self.assert_near(rows["callback (upvalue 2)"]["bytes"], 300 * 100000)

    @runtimes.for_each([LUA_54, LUA_55])
    def test_a_value_that_holds_its_weak_key_is_garbage(self, runtime):
        text = """collectgarbage("stop")
            notes, first = setmetatable({}, {__mode = "k"}), {}
            local function chain(key, count)
                for _ = 1, count do notes[key] = {key, {}} key = notes[key][2] end
                notes[key] = ("x"):rep(1000000)
            end
            chain(first, 50) chain({}, 50)"""
        heap, _ = self.heap(self.script(runtime, text).pid)
        self.assert_near(heap["reachable_bytes"], 1000000, 0.1)
        self.assertGreater(heap["garbage_bytes"], 1000000)
        self.assertRegex(heap["holders"][0]["path"], "^first")
        self.assertEqual(heap["external_bytes"] > 2000000, runtime == LUA_55)

    def test_compiled_code_and_string_buffers(self):
        if runtimes.is_old_luajit(runtimes.BY_NAME["luajit"]):
            self.skipTest("this LuaJIT is older than string buffers")
        text = """output = require("string.buffer").new():put(("x"):rep(300000))
            jobs = {}
            for i = 1, 100 do jobs[i] = load("local s = 0 for i = 1, 200 do s = s + i end") end
            for _, job in ipairs(jobs) do job() end
            collectgarbage() collectgarbage()"""
        heap, rows = self.heap(self.script(runtimes.BY_NAME["luajit"], text).pid)
        self.assertGreater(rows["output"]["bytes"], 300000)
        self.assertEqual(rows["jobs"]["mostly"], "jobs[*] (code) (compiled code)")
        self.assertLess(heap["unread_bytes"], 0.03 * heap["bytes"])
        self.assertEqual(heap["unread_objects"], 0)


class Changing(HeapCase):
    @runtimes.for_each(runtimes.FAMILIES)
    def test_growth_ranks_first_in_a_busy_program(self, runtime):
        target, _ = self.target(*runtime.command, harness.staged("programs/leaky.lua"))
        heap, rows = self.heap("--duration", "300ms", target.pid)
        self.assertGreaterEqual(heap["duration_ns"], 300 * harness.MS)
        growth = [row["grown_bytes"] for row in heap["holders"]]
        self.assertEqual(growth, sorted(growth, reverse=True))
        settled = rows["package.loaded.app.settled"]
        self.assertEqual((settled["count"], settled["grown_bytes"]), (20000, 0))
        (backlog,) = [row for path, row in rows.items() if path.endswith(" backlog)")]
        self.assertGreater(backlog["grown_bytes"], 0)
        dump = self.ask("dump", target.pid)
        self.assertEqual((dump["unreachable"], dump["coroutines"][0]["count"]), ([], 200))

    def test_growth_is_exact_however_small(self):
        text = f"""large, small, gone = {{}}, {{items = {{}}}}, {{("x"):rep(90000)}}
            for i = 1, 50000 do large[i] = {{i}} end
            {READY} io.read()
            gone[1] = nil collectgarbage()
            local before = collectgarbage("count")
            for i = 1, 100 do small.items[i] = {{i}} end
            print((collectgarbage("count") - before) * 1024) io.stdout:flush() io.read()"""
        target, _ = self.target(*LUA_54.command, self.write("app.lua", text))
        words = (harness.LUAPROF, "heap", "--json", "--duration", "2s", target.pid)
        tool = self.spawn(*words, **harness.as_ordinary_user())
        harness.wait_until(lambda: is_waiting(tool.pid), "the first look")
        tool.send_signal(signal.SIGSTOP)
        target.stdin.write("\n")
        target.stdin.flush()
        own = float(target.stdout.readline())
        tool.send_signal(signal.SIGCONT)
        first, *_, last = json.loads(tool.communicate()[0])["holders"]
        self.assertEqual((first["path"], first["grown_bytes"]), ("small.items", own))
        self.assert_near(-last["grown_bytes"], 90000)

    def test_a_program_that_ends_between_the_looks(self):
        target = self.script(LUA_54, "")
        words = (harness.LUAPROF, "heap", "--duration", "10m", target.pid)
        tool = self.spawn(*words, **harness.as_ordinary_user())
        harness.wait_until(lambda: is_waiting(tool.pid), "the first look")
        target.kill()
        output, errors = tool.communicate()
        self.assertEqual((tool.returncode, output), (2, ""))
        self.assertIn(f"process {target.pid} ended", errors)


class Text(HeapCase):
    def test_table(self):
        target = self.script(LUA_54, 'pages = {} for i = 1, 99 do pages[i] = {("x"):rep(2^14)} end')
        lines = self.execute("heap", target.pid).stdout.splitlines()
        self.assertRegex(
            lines[0], rf"^Process {target.pid} \(lua5.4\): 1\.\d MB in 1 Lua state, Lua"
        )
        self.assertRegex(lines[1], r"^1.6 MB reachable in \d+ objects, .* garbage, 0 B not read$")
        self.assertEqual(lines[3].split(), ["Size", "Share", "Count", "Held", "by"])
        self.assertEqual(lines[4].split(), ["1.6", "MB", "99%", "99", "pages"])
        self.assertEqual(lines[5].split(), ["mostly", "pages[*][*]"])

    def test_keys_stay_text(self):
        keys = r'"\27]0;\7", "\194\155", "\u{202e}", "é", ("k"):rep(300), ""'
        text = f'for _, key in ipairs({{{keys}}}) do _G[key] = ("x"):rep(1e5) end'
        numbers = 't = {[-3] = ("x"):rep(1e5), [0.5] = ("x"):rep(1e5)}'
        target = self.script(LUA_54, f"{text} {numbers}")
        output = self.execute("heap", target.pid).stdout
        self.assertEqual(re.findall("[\0-\t\v-\x1f\x7f-\x9f\u202e]", output), [])
        for key in (r'"\027]0;\007"', r'"\194\155"', '"é"', f'"{"k" * 64}..."', '""'):
            self.assertIn(f" _G[{key}]\n", output)
        self.assertEqual(re.findall(r" t\[(.*)\]", output), ["-3", "?"])

    def test_refusals(self):
        shell, _ = self.target("sh", "-c", "echo ready; read line")
        for words, message in (
            ([], "the id of one process"),
            (["lua"], "not a process id"),
            (["--duration", "0s", shell.pid], "must be above 0"),
            ([shell.pid], "no Lua was found"),
        ):
            done = self.execute("heap", *words)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(message, done.stderr)


class Dump(HeapCase):
    TEXT = """collectgarbage("stop")
        local function task(other) coroutine.yield() return other end
        local function start(other)
            local made = coroutine.create(task)
            coroutine.resume(made, other)
            return made
        end
        local function plant()
            weak, held = setmetatable({}, {__mode = "v"}), {}
            for i = 1, 40 do weak[i] = start(start()) end
            for i = 1, 3 do held[i] = start(start()) end
            wrapped = coroutine.wrap(task)
            wrapped(nil)
        end
        local planter = coroutine.create(plant)
        assert(coroutine.resume(planter))
        planter = nil"""

    @runtimes.for_each(runtimes.INTERPRETERS)
    def test_sets_apart_what_nothing_refers_to(self, runtime):
        dump = self.ask("dump", self.script(runtime, self.TEXT).pid)
        self.assertEqual(dump["warnings"], [])
        for member, count in (("coroutines", 7), ("unreachable", 80)):
            groups = [group for group in dump[member] if not group["main"]]
            self.assertEqual(sum(group["count"] for group in groups), count)
            self.assertEqual(harness.lua_frames(groups[0]["stack"])[0]["line"], 2)

    def test_text(self):
        output = self.execute("dump", self.script(LUA_54, self.TEXT).pid).stdout
        self.assertIn(": 7 coroutines in 1 Lua state", output)
        self.assertRegex(output, r"Nothing refers to 80 more.*\n\n80 coroutines: unreachable\n")


class Hosts(HeapCase):
    def serve(self, port, *command, **environment):
        """Returns the server, and a stream to it."""
        server = self.spawn(*command, env=os.environ | environment, **harness.as_target())

        def connect():
            self.assertIsNone(server.poll())
            with contextlib.suppress(ConnectionRefusedError):
                return socket.create_connection((hosts.LOOPBACK, port), harness.TIMEOUT)

        with hosts.wait_until(connect, "the host listens") as connection:
            return server, self.enterContext(connection.makefile("rwb"))

    def check_whole(self, heap):
        self.assertEqual((heap["warnings"], heap["unread_objects"]), ([], 0))
        self.assertLess(heap["unread_bytes"], 0.1 * heap["bytes"])

    def test_redis_whose_tables_are_modified(self):
        program = runtimes.need_cached(runtimes.DEBIAN / "usr/bin/redis-server")
        port = hosts.free_port()
        server, stream = self.serve(port, program, "--bind", hosts.LOOPBACK, "--port", port)
        for number in range(300):
            request = hosts.redis_request("EVAL", f"return #'{number:1000}'", "0")
            hosts.exchange([stream], request, hosts.read_redis_reply, 1)
        heap, _ = self.heap(server.pid)
        self.check_whole(heap)
        self.assertRegex(heap["holders"][0]["path"], r"^\(state \d\) \(registry\)$")
        self.assertGreater(heap["holders"][0]["bytes"], 300 * 1000)

    def test_nginx_with_a_leak_and_killed_threads(self):
        program = runtimes.need_cached(runtimes.DEBIAN / "usr/sbin/nginx")
        text, port = (harness.TESTS / "hosts/nginx/nginx.conf").read_text(), hosts.free_port()
        for word, value in {
            "DEBIAN": runtimes.DEBIAN,
            "SCRIPTS": self.folder,
            "PORT": port,
        }.items():
            text = text.replace(f"@{word}@", str(value))
        self.write("nginx.conf", f"master_process off;\n{text}")
        self.write("app.lua", "return {seen = {}}")
        self.write(
            "content.lua",
            """collectgarbage("stop")
            table.insert(require("app").seen, ("x"):rep(5000) .. ngx.var.request_id)
            ngx.thread.kill(ngx.thread.spawn(function() ngx.sleep(1000) end))
            ngx.header.content_length = 0""",
        )
        options = ("-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        libraries = str(runtimes.OPENRESTY_LIBRARIES)
        server, stream = self.serve(port, program, *options, LD_LIBRARY_PATH=libraries)
        hosts.exchange([stream], hosts.http_request("/"), hosts.read_http_reply, 200)
        wait_for_sleep(server.pid)
        heap, _ = self.heap(server.pid)
        self.check_whole(heap)
        first = heap["holders"][0]
        self.assertEqual((first["path"], first["count"]), ("package.loaded.app.seen", 200))
        dump = self.ask("dump", server.pid)
        self.assertEqual([group for group in dump["coroutines"] if group["started"]], [])
        self.assertEqual(dump["unreachable"][0]["count"], 200)
