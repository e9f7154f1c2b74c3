"""A process id takes in its descendants that have a Lua, present and future."""

import json
import re
import signal
from pathlib import Path

import attaching
import harness
import hosts
from harness import LUAPROF, execute


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def pids_in(profile):
    return {thread["pid"] for thread in profile.report["threads"]}


class Nginx(attaching.Case):
    def setUp(self):
        super().setUp()
        self.session = hosts.BareSession(self.folder, "nginx", (), 160, {})
        self.addCleanup(self.session.abandon)
        hosts.start_nginx(self.session)
        self.master = self.session.launcher.pid
        self.workers = self.await_workers()

    def await_workers(self, old=frozenset()):
        def new_workers():
            workers = set(children_of(self.master))
            return len(workers) == 2 and not workers & old and workers

        workers = hosts.wait_until(new_workers, "there are two new workers")
        self.session.load("/item")
        return workers

    def reload(self):
        self.session.launcher.send_signal(signal.SIGHUP)
        return self.await_workers(self.workers)

    def test_the_workers_are_recorded_across_a_reload(self):
        for scheduler in self.each_scheduler():
            process = self.begin("--scheduler", scheduler, self.master)
            self.assertRegex(process.stderr.readline(), r"nginx \(\d+\) and 2 of its descendants")
            self.session.load("/item")
            before, self.workers = self.workers, self.reload()
            profile = self.detach(process)
            self.assertEqual(pids_in(profile), {self.master, *before, *self.workers})
            self.assertEqual(profile.coroutine("query_db")["count"], 320)
            self.assertFalse(any(map(attaching.shows_hooks, (self.master, *self.workers))))

    def test_no_children_takes_the_master_alone(self):
        for scheduler in self.each_scheduler():
            process = self.attach("--no-children", "--scheduler", scheduler, self.master)
            self.workers = self.reload()
            profile = self.detach(process)
            self.assertEqual((pids_in(profile), profile.resumes), ({self.master}, 0))
            self.assertFalse(any(map(attaching.shows_hooks, (self.master, *self.workers))))

    def test_it_says_that_its_targets_have_ended(self):
        process = self.attach(self.master)
        self.session.launcher.send_signal(signal.SIGQUIT)
        self.assertIn(
            "the recording ends because nginx has ended", self.finish(process).process.stderr
        )

    def test_dump(self):
        def dump(*words):
            done = execute(LUAPROF, "dump", *words, self.master, **harness.as_ordinary_user())
            self.assertEqual(done.returncode, 0, done.stderr)
            return done.stdout

        shown = [int(pid) for pid in re.findall(r"(?m)^Process (\d+) \(nginx\)", dump())]
        self.assertEqual((shown[0], set(shown[1:])), (self.master, self.workers))
        whole, alone = (json.loads(dump("--json", *more)) for more in ((), ("--no-children",)))
        self.assertEqual({each["pid"] for each in whole["descendants"]}, self.workers)
        self.assertEqual((whole["pid"], alone["descendants"]), (self.master, []))


class Supervisor(attaching.Case):
    """A shell starts a shell, which starts one Lua after another."""

    def supervisor(self):
        puppet = harness.staged("attach/puppet.lua")
        inner = f"sleep 100 >&- 2>&- & lua5.4 {puppet}; lua5.1 {puppet}; kill $!"
        target = self.target("sh", "-c", f"sh -c '{inner}'; true")
        (self.inner,) = children_of(target.pid)
        return target

    def test_a_new_program_is_found_and_others_are_left_alone(self):
        for scheduler in self.each_scheduler():
            target = self.supervisor()
            process = self.attach("--scheduler", scheduler, target.pid)
            self.tell(target, "resume 100")
            self.tell(target, "exit 0")
            sleeper, second = children_of(self.inner)
            attaching.await_hooks(process, second)
            self.tell(target, "resume 20")
            profile = self.detach(process)
            self.assertEqual(profile.resumes, 120)
            self.assertEqual(list(map(attaching.has_library, (self.inner, sleeper))), [False] * 2)

    def test_dump_shows_them_and_says_why_it_has_no_more(self):
        target = self.supervisor()
        done = execute(LUAPROF, "dump", target.pid, **harness.as_ordinary_user())
        self.assertRegex(done.stdout, r"^Process \d+ \(lua5.4\): 53 coroutines")
        self.assertRegex(done.stderr, rf"no Lua was found in process {target.pid} \(sh\)")
        alone = execute(LUAPROF, "dump", "--no-children", target.pid)
        self.assertEqual((alone.returncode, alone.stdout), (2, ""))

    def test_a_descendant_that_is_closed_to_us_is_named_and_the_rest_recorded(self):
        program = harness.compile_c("attach/hidden_child.c")
        target = self.target(program)
        (warning,) = self.detach(self.attach(target.pid)).report["warnings"]
        self.assertRegex(warning, rf"hidden_child \({children_of(target.pid)[0]}\) is not recorded")
