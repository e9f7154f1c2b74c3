"""Whatever goes wrong around it, the program ends as it would alone, what was recorded opens, and
the report says what happened."""

import contextlib
import json
import os
import random
import resource
import shlex
import signal
import stat
import time
from pathlib import Path

import attaching
import harness
import runtimes
from harness import LUAPROF, Profile, as_ordinary_user, execute, wait_until

RESUME = "local function steps() while true do coroutine.yield() end end "
RESUME += "local step = coroutine.wrap(steps) "
ENDING = " print('own') os.exit(3)"
SHORT = RESUME + "for _ = 1, 100 do step() end " + ENDING
LONG = RESUME + "for _ = 1, 1e6 do step() end " + ENDING
SEEDS = int(os.environ.get("LUAPROF_SEEDS", "1"))


def lua(source):
    return harness.need_program("lua5.4"), "-e", source


def limiting_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def resumes_in(report):
    return sum(group["resumes"] for group in report["coroutines"])


def warnings_in(report):
    return " ".join(report["warnings"])


class Case(attaching.Case):
    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def report(self, base):
        done = execute(LUAPROF, "report", "--json", f"{base}.luaprof")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def run_behind(self, prefix, *words, **options):
        """Runs a program that has ENDING."""
        base = self.folder / "out"
        done = execute(*prefix, LUAPROF, "run", "-o", base, *words, cwd=self.folder, **options)
        self.assertEqual((done.returncode, done.stdout), (3, "own\n"), done.stderr)
        return base, done

    def inside(self, setup, *namespaces):
        """A prefix: new namespaces, a shell command in them, and then an ordinary user."""
        unshare = [harness.need_program("unshare"), "--mount", *namespaces]
        if execute(*unshare, "true").returncode != 0:
            self.skipTest("namespaces cannot be made here")
        ids = f"--userspec={harness.NOBODY}:{harness.NOBODY} --groups= --skip-chdir"
        return [*unshare, "sh", "-ec", f'{setup}; exec chroot {ids} / "$@"', "sh"]


class Garbage(Case):
    PARTS = ("header", "slot bits", "chunk bits", "slots", "own slot", "chunks", "all")

    def setUp(self):
        super().setUp()
        flags = ("-shared", "-fPIC", f"-I{harness.SOURCE}")
        flags += tuple(harness.package_flags("lua5.4", "--cflags"))
        module = Path(harness.compile_c("programs/scribbler.c", None, flags))
        self.environment = {
            **os.environ,
            "LUA_CPATH": f"{module.parent}/?;{harness.STAGE}/api/?.so",
        }

    def command(self, *words):
        return harness.need_program("lua5.4"), harness.staged("programs/scribbled.lua"), *words

    def run_scribbled(self, part, how, seed, *options):
        """Returns the profile, and the resumes that the program counted."""
        settings = {"env": self.environment, "input": "\n", **as_ordinary_user()}
        command = self.command(part, how, seed, 1 + seed % 3)
        profile = self.profile(*command, options=options, status=3, **settings)
        return profile, int(profile.process.stdout.removeprefix("ok\n"))

    def assert_no_fiction(self, profile, resumes):
        report = profile.report
        self.assertIn("The data is damaged", warnings_in(report))
        self.assertLessEqual(profile.resumes, resumes)
        # A chunk that is overwritten while it is read may give an event or two before that shows.
        counts = {group["name"]: group["count"] for group in report["coroutines"]}
        self.assertLessEqual(counts.pop("(unknown)", 0), 2)
        self.assertLessEqual(set(counts), {"worker"})
        self.assertLessEqual({thread["name"] for thread in report["threads"]}, {"lua5.4", "sh", ""})
        self.assertLessEqual(report["lost_events"], 2 * resumes)
        self.assertLess(report["duration_ns"], harness.TIMEOUT * 1000 * harness.MS)

    def cases(self, parts, hows):
        """Seeds and schedulers take turns."""
        schedulers = self.each_scheduler()
        cases = [(part, how) for part in parts for how in hows] * SEEDS
        for seed, (part, how) in enumerate(cases):
            yield part, how, seed, f"--scheduler={schedulers[seed % len(schedulers)]}"

    def test_it_is_noticed_or_does_no_harm(self):
        for case in self.cases(self.PARTS, ("random", "zeros", "ones")):
            with self.subTest(case=case):
                profile, resumes = self.run_scribbled(*case)
                if case[0] != "chunks" or profile.resumes != resumes:  # it may miss what is unread
                    self.assert_no_fiction(profile, resumes)

    def test_over_events_that_are_still_unread(self):
        for *words, scheduler in self.cases(("chunks", "slots", "slot bits"), ("random", "zeros")):
            run = self.start(*self.command(*words, 2), options=[scheduler], env=self.environment)
            run.stdout.readline()
            run.send_signal(signal.SIGSTOP)
            wait_until(lambda pid=run.pid: harness.process_state(pid) == "T", "the stop")
            print(file=run.stdin, flush=True)
            resumes = int(run.stdout.readline())
            run.send_signal(signal.SIGCONT)
            self.assert_no_fiction(self.finish(run, 3), resumes)

    def test_the_rest_is_unknown_and_not_blamed(self):
        source = SHORT.replace(ENDING, "io.read() ")
        source += "require('scribbler')('all', 'random', 1) os.execute('sleep 0.3') step()"
        run = self.start(*lua(source), env=self.environment)
        wait_until(Path(f"{run.base}.luaprof").exists, "the recording")
        wait_until(lambda: resumes_in(self.report(run.base)) == 100, "the resumes")
        profile = self.finish(run)
        self.assertGreater(profile.thread("lua5.4")["state_ns"]["unknown"], 200 * harness.MS)
        self.assertEqual((profile.resumes, profile.report["findings"]), (100, []))
        self.assertNotIn("· complete", profile.process.stderr)

    def test_stray_words_that_look_possible(self):
        for case in self.cases(("header", "slots", "chunks", "all"), ["words"]):
            with self.subTest(case=case):
                profile, resumes = self.run_scribbled(*case)
                self.assertLessEqual(profile.resumes, resumes * 1.05)
                self.assertLess(os.path.getsize(profile.recording), 1 << 20)

    def test_a_spoilt_cache_is_only_filled_again(self):
        for case in self.cases(["cache"], ("random", "zeros")):
            profile, resumes = self.run_scribbled(*case)
            self.assertEqual(profile.coroutine("worker")["resumes"], resumes)
            self.assertEqual(profile.report["warnings"], [])

    def test_counters(self):
        for case in self.cases(["counters"], ("random", "zeros", "ones")):
            profile, resumes = self.run_scribbled(*case, "--count-instructions")
            self.assert_no_fiction(profile, resumes)
            self.assertFalse(profile.report["instructions_exact"])

    def test_a_gate_gives_no_verdict(self):
        source = SHORT.replace(ENDING, "require('scribbler')('own slot', 'random', 1)")
        profile = self.profile(*lua(source), env=self.environment)
        done = execute(LUAPROF, "compare", profile.recording, profile.recording)
        self.assertEqual(done.returncode, 3, done.stderr)
        self.assertRegex(done.stdout, "damaged")

    def test_the_program_gets_no_line_that_was_not_sent(self):
        source = """local scribble, api = require 'scribbler', require 'luaprof'
            for seed = 1, 100 do
                scribble('console', 'random', seed) scribble('lines sent', 'random', seed)
                assert(not api.input())
            end"""
        self.profile(*lua(source), env=self.environment)

    def test_flight_recorder_and_live_page(self):
        options = ["--keep-last=1s", "--save-on-stall=10s", "--live"]
        self.assert_no_fiction(*self.run_scribbled("all", "random", 1, *options))

    def test_attached(self):
        for part, how, seed, scheduler in self.cases(("header", "slots", "all"), ["random"]):
            command = self.command(part, how, seed, 2)
            target = self.target(*command, env=self.environment, **harness.as_target())
            process = self.attach(scheduler, target.pid)
            print(file=target.stdin, flush=True)
            resumes = int(self.end(target, 3))
            self.assert_no_fiction(self.finish(process), resumes)


class NoRoom(Case):
    def assert_cut_off(self, report, cause):
        self.assertFalse(report["complete"])
        self.assertRegex(warnings_in(report), f"cut off after .*{cause}")

    def test_full_disk(self):
        """The disk goes with its namespace, so it is copied out."""
        mount = "mkdir -p disk; mount -t tmpfs -o size=256k tmpfs disk"
        script = '"$@"; status=$?; cp -r disk/. $0; exit $status'
        modes = [[f"--scheduler={name}"] for name in self.each_scheduler()]
        for number, options in enumerate([*modes, ["--keep-last=60m"], ["--live"]]):
            with self.subTest(options=options):
                copy = self.folder / f"copy{number}"
                prefix = [*self.inside(mount), "sh", "-c", script, copy]
                _, done = self.run_behind(prefix, "-o", "disk/out", *options, *lua(LONG))
                self.assertIn("cannot write disk/out.luaprof: No space left", done.stderr)
                self.assert_cut_off(self.report(copy / "out"), "No space left")
                self.assertLessEqual(set(os.listdir(copy)), {"out.luaprof", "out.json"})
                if (copy / "out.json").exists():
                    Profile(copy / "out")

    def test_attach_on_a_full_disk(self):
        puppet = self.puppet()
        prefix = self.inside("mkdir disk; mount -t tmpfs -o size=64k tmpfs disk")
        script = '"$@"; status=$?; cp disk/out.luaprof .; exit $status'
        words = ["sh", "-c", script, "sh", LUAPROF, "attach", "-o", "disk/out", puppet.pid]
        process = self.spawn(*prefix, *words)
        while process.poll() is None:
            self.tell(puppet, "resume 10000")
        self.assertEqual((process.returncode, self.end(puppet)), (2, ""))
        self.assert_cut_off(self.report(self.folder / "out"), "No space left")

    def test_file_size_limit(self):
        for size in (1000, 200_000):
            settings = {"preexec_fn": limiting_files(size), **as_ordinary_user()}
            base, done = self.run_behind([], *lua(LONG), **settings)
            self.assertIn("cannot write", done.stderr)
            self.assert_cut_off(self.report(base), "File too large")

    def test_no_room_for_a_recording_that_opens(self):
        done = execute(LUAPROF, "run", "echo", cwd=self.folder, preexec_fn=limiting_files(40))
        self.assertEqual((done.returncode, done.stdout, self.files()), (125, "", []))

    def test_attach_under_a_file_size_limit(self):
        """The pool is a file too. The first limit leaves room for the smallest."""
        puppet = self.puppet()
        user = {"preexec_fn": limiting_files(2_200_000), **as_ordinary_user()}
        process = self.attach(puppet.pid, user=user)
        execute(
            "prlimit", f"--pid={process.pid}", "--fsize=50000", check=True, **as_ordinary_user()
        )
        while process.poll() is None:
            self.tell(puppet, "resume 10000")
        self.assertEqual((process.returncode, self.end(puppet)), (2, ""))
        self.assert_cut_off(self.report(process.base), "File too large")

    def test_an_output_is_whole_or_stays_as_it_was(self):
        recording = self.profile(*lua(SHORT), status=3).recording
        earlier = Path(self.write("earlier", "as it was"))
        before = self.files()
        for words in (["view", "--no-open"], ["export", "--format=statemap"]):
            done = execute(LUAPROF, *words, "-o", earlier, recording, preexec_fn=limiting_files(99))
            self.assertEqual(done.returncode, 2)
            self.assertIn("File too large", done.stderr)
            self.assertEqual((earlier.read_text(), self.files()), ("as it was", before))


class Killed(Case):
    def test_program_at_random_moments(self):
        """It tells of each thousand resumes, and all that it has told of must be recorded."""
        source = RESUME + "while true do for _ = 1, 1000 do step() end print() io.flush() end"
        modes = [[f"--scheduler={name}"] for name in self.each_scheduler()] + [["--keep-last=60m"]]
        for seed, options in enumerate(modes * 2 * SEEDS):
            command = lua("print(io.open('/proc/self/stat'):read('n')) io.flush() " + source)
            run = self.start(*command, options=options, **as_ordinary_user())
            pid = int(run.stdout.readline())
            time.sleep(random.Random(seed).uniform(0, 0.03))
            os.kill(pid, signal.SIGKILL)
            told = 1000 * len(run.stdout.read())
            self.assertEqual(run.wait(), -signal.SIGKILL)
            report = self.report(run.base)
            self.assertTrue(told <= resumes_in(report) <= told + 1000, (told, resumes_in(report)))
            self.assertEqual((report["signal"], report["warnings"]), (signal.SIGKILL, []))
            self.assertTrue(Path(f"{run.base}.json").exists())

    def test_launcher_before_the_recording_has_its_name(self):
        process = self.attach("--name", f"none{os.getpid()}")
        process.kill()
        process.wait()
        self.assertEqual(self.files(), [])

    def test_launcher_while_it_writes_the_statemap(self):
        run = self.start(*lua(LONG), **as_ordinary_user())
        self.assertEqual(run.stdout.read(), "own\n")

        def outputs():
            paths = set()
            with contextlib.suppress(FileNotFoundError):  # it is closing descriptors meanwhile
                paths = set(map(os.readlink, Path(f"/proc/{run.pid}/fd").iterdir()))
            return {path for path in paths if f"{self.folder}/" in path}

        wait_until(lambda: run.poll() is not None or len(outputs()) > 1, "the statemap's file")
        run.kill()
        run.wait()
        self.assertIn(self.files(), (["run1.luaprof"], ["run1.json", "run1.luaprof"]))
        self.assertTrue(self.report(run.base)["complete"])

    def test_launcher_in_each_mode(self):
        source = RESUME + "print() io.flush() io.read() for _ = 1, 1e5 do step() end" + ENDING
        modes = [f"--scheduler={name}" for name in self.each_scheduler()]
        for option in (*modes, "--keep-last=60m", "--live"):
            run = self.start(*lua(source), options=[option], **as_ordinary_user())
            run.stdout.readline()
            wait_until(Path(f"{run.base}.luaprof").exists, "the recording")
            run.kill()
            self.assertEqual(run.communicate()[0], "own\n")  # all that had the pipes have ended
            self.assertIn("cut off", warnings_in(self.report(run.base)))
        self.assertEqual({Path(name).suffix for name in self.files()}, {".luaprof"})

    def test_attached_launcher_stopped_and_then_killed(self):
        for scheduler in self.each_scheduler():
            puppet = self.puppet()
            process = self.attach(f"--scheduler={scheduler}", puppet.pid)
            wait_until(Path(f"{process.base}.luaprof").exists, "the recording")
            for number in (signal.SIGSTOP, signal.SIGKILL):
                process.send_signal(number)
                self.tell(puppet, "resume 100000")
            self.assertEqual(self.end(puppet), "")
            self.assertIn("cut off", warnings_in(self.report(process.base)))


class Surroundings(Case):
    FAMILY = RESUME + (
        "for _ = 1, 50 do step() end "
        "while os.clock() < 0.05 do end "
        f"os.execute({json.dumps('lua5.4 -e ' + shlex.quote(SHORT) + ' >/dev/null; sleep 0.15')}) "
        "while os.clock() < 0.1 do end "
        "for _ = 1, 50 do step() end" + ENDING
    )

    def check_family(self, prefix, warning=None, **options):
        """A Lua that starts another."""
        for scheduler in self.each_scheduler():
            with self.subTest(scheduler=scheduler):
                words = [f"--scheduler={scheduler}", *lua(self.FAMILY)]
                profile = Profile(*self.run_behind(prefix, *words, **options))
                threads = [(thread["pid"], thread["tid"]) for thread in profile.report["threads"]]
                self.assertEqual((profile.resumes, len(threads)), (200, len(set(threads))))
                self.assertIn("system", [wait["call"] for wait in profile.report["waits"]])
                self.assertIn("main chunk", json.dumps(profile.report["functions"]))
                self.assertEqual(
                    len(profile.report["warnings"]), bool(warning), profile.report["warnings"]
                )
                self.assertIn(warning or "", warnings_in(profile.report))

    def test_small_or_no_dev_shm(self):
        self.check_family(self.inside("mount -t tmpfs -o size=4k,ro tmpfs /dev/shm"))

    def test_a_clock_other_than_the_counter(self):
        """As in many virtual machines."""
        clock = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
        prefix = self.inside(f"mount --bind {self.write('clock', 'kvm-clock')} {clock}")
        self.check_family(prefix)
        program = harness.compile_c("programs/zones.c", flags=harness.API_FLAGS)
        done = execute(*prefix, LUAPROF, "run", "-o", self.folder / "zones", program)
        profile = Profile(self.folder / "zones", done)
        self.assertEqual((profile.zones()["many"]["count"], profile.report["warnings"]), (5000, []))
        self.assertGreaterEqual(profile.zones()["nap"]["wall_ns"], 100 * harness.MS)

    def test_no_proc(self):
        self.check_family(self.inside("mount -t tmpfs tmpfs /proc"), "/proc is not mounted")
        self.assertEqual(self.files(), ["out.json", "out.luaprof"])

    def test_no_proc_and_a_shell_that_forks_and_execs(self):
        self.FAMILY = self.FAMILY.replace("sleep 0.15", "bash -c 'sleep 0.15; exec true'")
        self.test_no_proc()

    def test_proc_of_another_namespace(self):
        self.check_family(self.inside(":", "--pid", "--fork"), "/proc is not mounted")

    def test_first_process_of_a_container(self):
        self.check_family(self.inside(":", "--pid", "--fork", "--mount-proc", "--ipc"))

    def test_a_sandbox_with_its_own_ids_and_no_proc(self):
        """Outside, its ids mean other threads or none, whose ends must not pass for its own."""
        hide = 'mount -t tmpfs tmpfs /proc; exec unshare --pid --fork sh -c \'"$@"; exit\' sh "$@"'
        sandbox = self.inside(hide)
        outside = ["unshare", "--pid", "--fork", "--mount-proc"]  # where small ids are in use
        for scheduler in self.each_scheduler():
            words = [f"--scheduler={scheduler}", *sandbox, *lua(self.FAMILY)]
            profile = Profile(*self.run_behind(outside, *words))
            self.assertEqual(profile.resumes, 200)
            self.assertNotIn("damaged", warnings_in(profile.report))

    def test_attach_without_proc(self):
        puppet = self.puppet()
        prefix = self.inside("mount -t tmpfs tmpfs /proc")
        done = execute(*prefix, LUAPROF, "attach", puppet.pid, cwd=self.folder)
        self.assertEqual((done.returncode, self.end(puppet), self.files()), (2, "", []))
        self.assertIn("mount /proc", done.stderr)

    def test_system_v_memory_refused(self):
        self.check_family(harness.refusing("shmget"), **as_ordinary_user())

    def test_system_v_memory_used_up(self):
        self.check_family(self.inside("echo 0 >/proc/sys/kernel/shmmni", "--ipc"))

    def test_a_memfd_leaves_no_descriptor(self):
        source = "os.execute('ls /proc/$PPID/fd >fds; ls /proc/self/fd >>fds')" + ENDING
        execute(*lua(source), cwd=self.folder)
        alone = (self.folder / "fds").read_text()
        self.run_behind(harness.refusing("shmget"), *lua(source))
        self.assertEqual((self.folder / "fds").read_text(), alone)

    def test_no_shared_memory_at_all(self):
        profile = Profile(*self.run_behind(harness.refusing("shmget", "memfd_create"), *lua(SHORT)))
        (warning,) = profile.report["warnings"]
        self.assertIn("No memory can be shared", warning)
        self.assertIn("on-cpu", profile.report["threads"][0]["state_ns"])

    def test_all_refused_at_once(self):
        prefix = harness.refusing("perf_event_open", "process_vm_readv", "code_writes", "shmget")
        host = harness.compile_c("programs/lua_host.c")
        script = self.write("app.lua", self.FAMILY)
        profile = Profile(*self.run_behind(prefix, host, script, **as_ordinary_user()))
        self.assertEqual((profile.resumes, profile.report["scheduler"]), (100, "proc"))
        self.assertRegex(warnings_in(profile.report), "cannot be read.*process_vm_readv")
        self.assertRegex(warnings_in(profile.report), "not hooked.*writing to code")

    def test_attach_with_calls_refused(self):
        for refused, cause in (("perf_event_open", None), ("process_vm_readv", "process_vm_readv")):
            puppet = self.puppet()
            words = [*harness.refusing(refused), LUAPROF, "attach", "-o", refused, puppet.pid]
            process = self.spawn(*words, **as_ordinary_user())
            process.base = self.folder / refused
            self.assertIn("recording", process.stderr.readline())
            self.tell(puppet, "resume 100")
            profile = self.detach(process)
            self.assertEqual(self.end(puppet), "")
            if cause:
                self.assertIn(cause, warnings_in(profile.report))
            else:
                self.assertEqual((profile.resumes, profile.report["scheduler"]), (100, "proc"))

    def test_attach_to_a_program_that_may_not_write_code(self):
        puppet = self.puppet(*harness.refusing("code_writes"), "lua5.4")
        process = self.attach("--inject", puppet.pid)
        self.tell(puppet, "resume 100")
        self.assertRegex(warnings_in(self.detach(process).report), "not hooked.*writing to code")
        self.assertEqual(self.end(puppet), "")

    def test_attach_beside_a_sanitizer_or_another_preload(self):
        host = harness.compile_c("programs/lua_host.c", flags=("-fsanitize=address",))
        jemalloc = f"LD_PRELOAD={runtimes.library_file('libjemalloc.so.2')}"
        for command in (["ASAN_OPTIONS=detect_leaks=0", host], [jemalloc, "lua5.4"]):
            puppet = self.puppet("env", *command)
            self.check_records(puppet)
            self.assertEqual(self.end(puppet), "")

    def test_under_another_luaprof(self):
        for scheduler in self.each_scheduler():
            outer = [LUAPROF, "run", f"--scheduler={scheduler}", "-o", self.folder / "outer", "--"]
            words = [f"--scheduler={scheduler}", *lua(self.FAMILY)]
            inner = Profile(*self.run_behind(outer, *words, **as_ordinary_user()))
            self.assertEqual((inner.resumes, inner.report["warnings"]), (200, []))
            report = Profile(self.folder / "outer").report
            self.assertEqual((resumes_in(report), report["exit_status"]), (0, 3))
            self.assertRegex(warnings_in(report), "lua5.4 .*another luaprof")

    def test_own_options_for_address_sanitizer(self):
        host = harness.compile_c("programs/own_asan_options.c", flags=("-fsanitize=address",))
        profile = self.profile("sh", "-c", f"{host}; exit $?", status=3, **as_ordinary_user())
        self.assertEqual((profile.process.stdout, profile.resumes), ("done\n", 100))
        self.assertIn("heap-use-after-free", self.profile(host, "err", status=42).process.stderr)


class Privacy(Case):
    def test_files_whatever_the_umask(self):
        self.profile(*lua(SHORT), status=3, umask=0)
        commands = [["view", "--no-open", "-o", "page", "run1.luaprof"]]
        for name in ("statemap", "svg", "folded", "trace", "pprof"):
            commands.append(["export", f"--format={name}", "-o", name, "run1.luaprof"])
        for words in commands:
            done = execute(LUAPROF, *words, cwd=self.folder, umask=0)
            self.assertEqual(done.returncode, 0, done.stderr)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in self.folder.iterdir()}
        self.assertEqual(modes, dict.fromkeys(modes, 0o600))

    def test_another_user_cannot_join_a_pool(self):
        harness.need_root()
        for prefix in ([], harness.refusing("shmget")):
            source = (
                "print(os.getenv('LD_PRELOAD'), os.getenv('LUAPROF_POOLS')) io.flush() io.read()"
            )
            run = self.spawn(*prefix, LUAPROF, "run", "-o", "out", *lua(source), umask=0)
            library, pools = run.stdout.readline().split()
            environment = {"LD_PRELOAD": library, "LUAPROF_POOLS": pools}
            maps = [harness.need_program("cat"), "/proc/self/maps"]
            pool = "/SYSV|luaprof-pool"
            self.assertRegex(execute(*maps, env=environment).stdout, pool)
            self.assertNotRegex(execute(*maps, env=environment, **as_ordinary_user()).stdout, pool)
            self.assertEqual(self.modes_of_pools(run.pid), {0o600})
            run.communicate()

    def test_the_pool_of_an_attachment(self):
        harness.need_root()
        puppet = self.puppet()
        self.attach(puppet.pid)
        self.assertEqual(self.modes_of_pools(puppet.pid), {0o600})

    def modes_of_pools(self, pid):
        rows = [row.split() for row in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
        modes = {int(row[2], 8) & 0o777 for row in rows if int(row[4]) == pid}
        files = [m for m in attaching.mappings(pid) if "luaprof-pool" in m.path]
        links = [Path(f"/proc/{pid}/map_files/{m.start:x}-{m.end:x}") for m in files]
        return modes | {stat.S_IMODE(link.stat().st_mode) for link in links}
