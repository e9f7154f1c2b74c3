"""Every resume, yield and end of a coroutine is seen, on both kinds of Lua 5.4."""

import textwrap

import runtimes
from harness import MS, Case, compile_c, compile_module, lua_frames, names_in, need_program

# On the first line of each script, so that the lines below keep their numbers.
PRELUDE = (
    'local c = require "from_c"; local create, wrap, resume, yield = '
    "coroutine.create, coroutine.wrap, coroutine.resume, coroutine.yield"
)


class Checks:
    def run_lua(self, source, may_warn=()):
        """The line after the opening quotes is line 2."""
        script = self.write("app.lua", PRELUDE + textwrap.dedent(source))
        profile = self.profile(self.lua(), script, env=compile_module("programs/from_c.c"))
        self.assertEqual(profile.report["lost_events"], 0)
        warnings = [text for text in profile.report["warnings"] if not text.startswith(may_warn)]
        self.assertEqual(warnings, [])
        return profile

    def expect(self, profile, name, count, resumes, failed=0, unfinished=0):
        group = profile.coroutine(name)
        expected = {"count": count, "resumes": resumes, "failed": failed, "unfinished": unfinished}
        self.assertEqual({key: group[key] for key in expected}, expected, name)

    def test_runtime_and_exact_counts(self):
        profile = self.run_lua("""
            local function ticker(n) for _ = 1, n do yield() end end
            local function wrapped() for _ = 1, 99 do yield() end end
            local all = {}
            for i = 1, 10 do all[i] = create(ticker) end
            for _ = 1, 1000 do for _, co in ipairs(all) do assert(resume(co, 999)) end end
            local step = wrap(wrapped)
            for _ = 1, 100 do step() end
            create(print)
        """)
        [runtime] = profile.report["runtimes"]
        self.assertEqual(runtime["hooked"], self.hooked)
        self.assertRegex(runtime["version"], r"^Lua 5\.4\.\d+$")
        self.expect(profile, "ticker", count=10, resumes=10_000)
        self.expect(profile, "wrapped", count=1, resumes=100)
        self.assertEqual(profile.resumes, 10_100)
        self.assertEqual(len(profile.rows("ticker")), 10)

    def test_nested_resumes(self):
        profile = self.run_lua("""
            local function inner() c.sleep(30); yield() end
            local function middle() local co = wrap(inner); co(); yield(); co() end
            local function outer() local co = wrap(middle); co(); co() end
            wrap(outer)()
        """)
        for name, resumes in (("outer", 1), ("middle", 2), ("inner", 2)):
            self.expect(profile, name, count=1, resumes=resumes)
        inner, middle, outer = (
            profile.coroutine(name)["state_ns"] for name in ("inner", "middle", "outer")
        )
        self.assertGreater(inner["off-cpu-waiting"], 0)
        self.assertNotIn("resuming", inner)
        self.assertNotIn("off-cpu-waiting", {**middle, **outer})
        self.assertNotIn("suspended", outer)
        self.assertEqual(middle["resuming"], sum(inner.values()) - inner["suspended"])
        self.assertEqual(outer["resuming"], sum(middle.values()) - middle["suspended"])
        self.assertGreaterEqual(profile.coroutine("inner")["longest_slice_ns"], 29 * MS)

    def test_ends(self):
        profile = self.run_lua("""
            local function returns() yield() end
            local function raises() yield(); error("no") end
            local function raises_in_wrap() error({}) end
            local function recovers() pcall(function() yield(); error("no") end) end
            local function stays() yield() end
            for _, body in ipairs {returns, raises, recovers} do
                local co = create(body)
                resume(co); resume(co)
            end
            assert(not pcall(wrap(raises_in_wrap)))
            kept = create(stays); resume(kept)
        """)
        self.expect(profile, "returns", count=1, resumes=2)
        self.expect(profile, "raises", count=1, resumes=2, failed=1)
        self.expect(profile, "raises_in_wrap", count=1, resumes=1, failed=1)
        self.expect(profile, "recovers", count=1, resumes=2)
        self.expect(profile, "stays", count=1, resumes=1, unfinished=1)
        for name, state in (("returns", "off-cpu-dead"), ("raises", "failed")):
            self.assertEqual(profile.statemap.entities[profile.rows(name)[0]][-1][1], state)
        pending = [each for each in profile.report["suspensions"] if each["pending"]]
        self.assertEqual([names_in(each["stack"]) for each in pending], [["stays"]])

    def test_close(self):
        runtimes.need_lua_5_4_3()
        for close in ("coroutine.close", "c.reset"):
            with self.subTest(close=close):
                profile = self.run_lua(f"""
                    local function guard(f) return setmetatable({{}}, {{__close = f}}) end
                    local function nap() c.sleep(20) end
                    local function plain() yield() end
                    local function tidy() local _ <close> = guard(nap); yield() end
                    local function untidy() local _ <close> = guard(error); yield() end
                    local function broken() error("no") end
                    for body, ok in pairs {{[plain] = 1, [tidy] = 1, [untidy] = 0, [broken] = 0}} do
                        local co = create(body)
                        resume(co)
                        assert({close}(co) == (ok == 1))
                    end
                    assert({close}(create(plain)))
                """)
                self.expect(profile, "plain", count=1, resumes=1)
                self.expect(profile, "tidy", count=1, resumes=1)
                self.expect(profile, "untidy", count=1, resumes=1, failed=1)
                self.expect(profile, "broken", count=1, resumes=1, failed=1)
                self.assertIn("off-cpu-waiting", profile.coroutine("tidy")["state_ns"])

    def test_from_c(self):
        profile = self.run_lua("""
            local function driven() for _ = 1, 9 do yield() end end
            local function continued() c.yield_times(4) end
            local function raises() error("no") end
            local co = create(driven)
            for _ = 1, 10 do assert(c.resume(co)) end
            assert(not c.resume(co))
            co = create(continued)
            for _ = 1, 5 do assert(c.resume(co)) end
            assert(not c.resume(create(raises)))
            co = wrap(c.yield_times)
            for _ = 1, 3 do co(2) end
        """)
        self.expect(profile, "driven", count=1, resumes=10)
        self.expect(profile, "continued", count=1, resumes=5)
        self.expect(profile, "raises", count=1, resumes=1, failed=1)
        self.expect(profile, "from_c.yield_times", count=1, resumes=3)
        self.assertEqual(profile.coroutine("from_c.yield_times")["body"]["file"], "[C]")
        self.assertEqual(profile.resumes, 19)

    def test_moving_between_threads(self):
        profile = self.run_lua("""
            local function traveller() for _ = 1, 19 do yield() end end
            local co = create(traveller)
            for _ = 1, 20 do assert(c.resume_on_new_thread(co)) end
        """)
        self.expect(profile, "traveller", count=1, resumes=20)
        self.assertEqual(len(profile.report["threads"]), 21)
        self.assertNotIn("unknown", profile.coroutine("traveller")["state_ns"])

    def test_body_names(self):
        profile = self.run_lua("""
            local M = {}
            local function a_local() end
            function a_global() end
            function M.a_field() end
            function M:a_method() end
            local assigned = function() end
            for _, f in ipairs {a_local, a_global, M.a_field, M.a_method, assigned} do wrap(f)() end
            wrap(function() end)()
        """)
        bodies = {group["body"]["defined"]: group for group in profile.report["coroutines"]}
        self.assertEqual(sorted(bodies), [3, 4, 5, 6, 7, 9])
        for line, name in enumerate(("a_local", "a_global", "a_field", "a_method", "assigned"), 3):
            self.assertRegex(bodies[line]["name"], rf"^(M[.:])?{name}$")
            self.assertEqual(bodies[line]["body"]["file"], str(self.folder / "app.lua"))
        self.assertTrue(any("app.lua:9" in text for text in profile.statemap.descriptions.values()))

    def test_yield_stacks(self):
        profile = self.run_lua("""
            local function pause()
                yield()
            end
            local function fetch()
                pause()
            end
            local function body()
                for _ = 1, 3 do fetch() end
                for _ = 1, 5 do pause() end
                yield()
                yield()
            end
            local co = create(body)
            while resume(co) do end
        """)
        found = {
            tuple((frame["name"], frame["line"]) for frame in lua_frames(each["stack"])): each[
                "count"
            ]
            for each in profile.report["suspensions"]
        }
        expected = {
            (("pause", 3), ("fetch", 6), ("body", 9)): 3,
            (("pause", 3), ("body", 10)): 5,
            (("body", 11),): 1,
            (("body", 12),): 1,
        }
        self.assertEqual(found, expected)
        spans = profile.spans(profile.rows("body")[0])
        lines = [span.tag["line"].split(":")[-1] for span in spans if span.state == "suspended"]
        self.assertEqual(lines, ["3"] * 8 + ["11", "12"])

    def test_reused_addresses(self):
        profile = self.run_lua("""
            local function dropped() yield() end
            local function finished() end
            local seen, reused = {}, 0
            for i = 1, 400 do
                local co = create(i % 2 == 0 and dropped or finished)
                resume(co)
                if seen[tostring(co)] then reused = reused + 1 end
                seen[tostring(co)], co = true, nil
                collectgarbage()
            end
            print(reused)
        """)
        self.assertGreater(int(profile.process.stdout), 0)
        for name in ("dropped", "finished"):
            group = profile.coroutine(name)
            self.assertEqual((group["count"], group["resumes"]), (200, 200))
            self.assertEqual(len(profile.rows(name)), 200)

    def test_recycled_coroutine(self):
        profile = self.run_lua("""
            local function first() yield() end
            local function second() error("no") end
            local co = create(print)
            for _ = 1, 5 do
                c.recycle(co, first); c.resume(co)
                c.recycle(co, second); c.resume(co)
            end
        """)
        self.expect(profile, "first", count=5, resumes=5)
        self.expect(profile, "second", count=5, resumes=5, failed=5)

    def test_refused_resumes(self):
        profile = self.run_lua("""
            local function ended() end
            local function broken() error("no") end
            local function selfish() assert(not resume(coroutine.running())) end
            local function child(parent) assert(not resume(parent)) end
            local function parent() assert(resume(create(child), (coroutine.running()))) end
            for _, body in ipairs {ended, broken, selfish, parent} do
                local co = create(body)
                assert(resume(co) == (body ~= broken))
                assert(not resume(co) and not c.resume(co))
            end
            assert(not resume(coroutine.running()))
        """)
        for name in ("ended", "broken", "selfish", "child", "parent"):
            self.expect(profile, name, count=1, resumes=1, failed=int(name == "broken"))
        self.assertEqual(profile.resumes, 5)

    def test_resumes_refused_for_c_stack_overflow(self):
        runtimes.need_lua_5_4_3()
        profile = self.run_lua("""
            local chain, woken = {}, 0
            local function fresh() end
            local function link(i)
                yield()
                woken = woken + 1
                local ok, problem = resume(chain[i + 1])
                if not ok then print(problem, select(2, resume(create(fresh)))) end
            end
            for i = 1, 300 do chain[i] = create(link); resume(chain[i], i) end
            resume(chain[1])
            print(woken)
        """)
        refusals, woken = profile.process.stdout.splitlines()
        self.assertEqual(refusals.count("C stack overflow"), 2)
        woken = int(woken)
        self.expect(profile, "link", count=300, resumes=300 + woken, unfinished=300 - woken)
        self.assertEqual([group["name"] for group in profile.report["coroutines"]], ["link"])

    def test_reloaded_code(self):
        profile = self.run_lua("""
            for i = 1, 200 do
                local source = ("\\n"):rep(i % 7) .. "coroutine.yield()"
                local co = wrap(load(source, "=version" .. i))
                co(); co()
                co = nil
                collectgarbage()
            end
        """)
        stacks = [lua_frames(each["stack"]) for each in profile.report["suspensions"]]
        places = sorted((frame["file"].lstrip("="), frame["line"]) for [frame] in stacks)
        self.assertEqual(places, sorted((f"version{i}", i % 7 + 1) for i in range(1, 201)))

    def test_fork_outside_a_coroutine(self):
        profile = self.run_lua("""
            local function shared() for _ = 1, 10 do yield() end end
            local co = create(shared)
            resume(co)
            local is_child = c.fork() == 0
            for _ = 1, is_child and 10 or 3 do assert(resume(co)) end
            if not is_child then assert(c.wait()) end
        """)
        self.expect(profile, "shared", count=2, resumes=14, unfinished=1)
        pids = {str(thread["pid"]) for thread in profile.report["threads"]}
        self.assertEqual({row.split("/")[0] for row in profile.rows("shared")}, pids)

    def test_fork_inside_a_coroutine(self):
        profile = self.run_lua("""
            local function forker()
                local is_child = c.fork() == 0
                if is_child then c.sleep(20) end
                for _ = 1, is_child and 5 or 2 do yield() end
                if not is_child then assert(c.wait()) end
            end
            local co = create(forker)
            while resume(co) do end
        """)
        self.expect(profile, "forker", count=2, resumes=8)
        spans = [span for row in profile.rows("forker") for span in profile.spans(row)]
        self.assertIn("usleep", [span.tag.get("call") for span in spans])

    def test_deep_stacks(self):
        source = """
            local function descend(n) if n == 0 then yield() else descend(n - 1) end end
            local function body(n) descend(n) end
            for _, depth in ipairs {20, 100000} do
                local co = wrap(body)
                co(depth); co()
            end
        """
        profile = self.run_lua(source, may_warn="The heap rose")  # which shows if the run is slow
        self.expect(profile, "body", count=2, resumes=4)
        stacks = [names_in(each["stack"]) for each in profile.report["suspensions"]]
        shallow, deep = sorted(stacks, key=len)
        self.assertEqual(shallow, ["descend"] * 21 + ["body"])
        self.assertEqual(deep[:21], ["descend"] * 21)


class StaticLua(Checks, Case):
    hooked = "patched"

    def lua(self):
        return need_program("lua5.4")


class SharedLua(Checks, Case):
    hooked = "interposed"

    def lua(self):
        return compile_c("programs/lua_host.c")
