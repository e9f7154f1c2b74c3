"""What attach records: of the past, of the present, and of processes that come and go."""

import os
import shutil
import signal
import uuid

import attaching
import harness
import runtimes
from attaching import outside_warnings


def check_sampled(case, profile, spun):
    totals = {entry["function"]["name"]: entry["total_ns"] for entry in profile.report["functions"]}
    case.assert_sampled(profile, totals["spin"], spun, 0.6)


class Existing(attaching.Case):
    @runtimes.for_each(runtimes.ALL)
    def test_coroutines_are_found(self, runtime):
        puppet = self.puppet(*runtime.command)
        profile = self.check_records(puppet)
        (lua,) = profile.report["runtimes"]
        self.assertTrue(lua["version"].startswith(runtime.version))
        self.assertEqual(lua["hooked"], "patched")
        self.assertEqual(runtimes.blind_spots(profile), [])
        pending = {
            (frame["name"], frame["line"]): entry["pending"]
            for entry in profile.report["suspensions"]
            for frame in harness.lua_frames(entry["stack"])[:1]
        }
        self.assertEqual(pending, {("parked", 4): 50, ("step", 9): 1})
        outer, reader = (profile.coroutine(name)["state_ns"] for name in ("outer", "reader"))
        self.assertEqual(max(outer, key=outer.get), "resuming")
        self.assertLess(reader.get("suspended", 0), 10)
        self.assertEqual(self.end(puppet), "")

    def test_the_running_coroutine_is_sampled_and_seen_to_leave(self):
        for lua in ("lua5.4", "luajit"):
            for scheduler in self.each_scheduler():
                with self.subTest(lua=lua, scheduler=scheduler):
                    puppet = self.puppet(harness.need_program(lua))
                    process = self.attach("--scheduler", scheduler, puppet.pid)
                    spun = {"reader": self.cpu_for(puppet, "spin 0.2")}
                    self.tell(puppet, "leave")
                    spun["outer"] = self.cpu_for(puppet, "spin 0.1")
                    profile = self.detach(process)
                    self.assertEqual(profile.report["scheduler"], scheduler)
                    for name, own in spun.items():
                        on_cpu = profile.coroutine(name)["state_ns"]["on-cpu"]
                        self.assert_time(on_cpu, own, own / 4)
                    check_sampled(self, profile, sum(spun.values()))
                    stacks = [harness.names_in(s["stack"]) for s in profile.report["suspensions"]]
                    self.assertIn(["reader"], stacks)

    def test_a_wait_in_progress_has_its_call_and_stack(self):
        for scheduler in self.each_scheduler():
            puppet = self.puppet()
            harness.wait_until(lambda p=puppet: harness.process_state(p.pid) == "S", "the read")
            profile = self.finish(
                self.attach("--scheduler", scheduler, "--duration=200ms", puppet.pid)
            )
            (finding,) = [f for f in profile.report["findings"] if f["kind"] == "blocked"]
            self.assertEqual(finding["call"], "read")
            self.assertEqual(harness.names_in(finding["stack"]), ["obey", "reader"])

    def test_each_recording_warns_of_what_a_lua_lacks(self):
        target = self.target(harness.compile_c("runtimes/alien.c", None))
        for _ in range(2):
            attach = self.attach(target.pid)
            self.tell(target, "resume")
            profile = self.detach(attach)
            self.assertEqual(profile.resumes, 100)
            for warning in ("structures differ too much", "lua_load cannot be hooked"):
                self.assertIn(warning, " ".join(profile.report["warnings"]))
        self.end(target)

    def test_a_program_that_run_has_stopped_recording(self):
        words = ["run", "-q", "--duration=1s", "-o", self.folder / "run", "sh", "-c"]
        script = f"echo ok $$; exec lua5.4 {harness.staged('attach/puppet.lua')}"
        puppet = self.target(harness.LUAPROF, *words, script)
        puppet.stdout.readline()
        harness.wait_until((self.folder / "run.json").exists, "the first recording")
        self.check_records(puppet, puppet.said.split()[1])
        self.check_records(puppet, puppet.said.split()[1])


class Changing(attaching.Case):
    def host(self):
        return self.target(harness.compile_c("attach/changing.c", None))

    def test_a_lua_that_is_loaded_meanwhile(self):
        host, library = self.host(), runtimes.BY_NAME["liblua5.4"].shared_object
        for _ in range(2):
            process = self.attach(host.pid)
            self.tell(host, library)
            self.assertEqual(self.detach(process).resumes, 7)
            self.assertEqual(attaching.pointers_into_library(host.pid), 0)

    def test_children_forked_during_the_attach_are_not_out_of_reach(self):
        host = self.target(harness.compile_c("attach/forking.c"), "300")
        for scheduler in self.each_scheduler():
            process = self.attach("--scheduler", scheduler, "--duration=200ms", host.pid)
            report = self.finish(process).report
            self.assertEqual([text for text in report["warnings"] if "reach" in text], [])
            self.assertGreater(len(report["threads"]), 1)

    def test_a_forked_child_is_recorded_and_restored(self):
        host, library = self.host(), runtimes.BY_NAME["liblua5.4"].shared_object
        self.tell(host, library)
        before = attaching.constants(host.pid)
        process = self.attach(host.pid)
        child = int(self.tell(host, "fork").split()[1])
        self.tell(host, library)
        profile = self.detach(process)
        self.assertEqual(profile.resumes, 7)
        self.assertEqual({thread["pid"] for thread in profile.report["threads"]}, {host.pid, child})
        self.assertTrue(attaching.constants(child) == before)

    def test_an_exec_is_followed(self):
        host = self.host()
        process = self.attach(host.pid)
        self.tell(host, f"exec lua5.4 {harness.staged('attach/puppet.lua')}")
        attaching.await_hooks(process, host.pid)
        self.tell(host, "resume 10")
        self.assertEqual(self.detach(process).coroutine("parked")["count"], 50)

    def test_the_end_of_the_target_ends_the_recording(self):
        puppet = self.puppet()
        process = self.attach(puppet.pid)
        self.tell(puppet, "resume 10")
        print("exit 7", file=puppet.stdin)
        self.end(puppet, 7)
        profile = self.finish(process)
        self.assertEqual((profile.resumes, profile.report["complete"]), (10, True))

    def test_several_processes(self):
        puppets = [self.puppet(), self.puppet(harness.need_program("luajit"))]
        process = self.attach(*(puppet.pid for puppet in puppets))
        for puppet in puppets:
            self.tell(puppet, "resume 10")
        profile = self.detach(process)
        self.assertEqual((profile.resumes, len(profile.report["runtimes"])), (20, 2))

    def test_every_process_of_a_name(self):
        name = f"t{uuid.uuid4().hex}"  # longer than the kernel keeps
        program = shutil.copy(harness.need_program("lua5.4"), self.folder / name)
        first, bystander = self.puppet(program), self.puppet()
        process = self.attach("--name", name)
        later = self.puppet(program)
        attaching.await_hooks(process, later.pid)
        for puppet in (first, later, bystander):
            self.tell(puppet, "resume 10")
        self.end(first)
        self.end(later)
        profile = self.finish(process)
        self.assertEqual({lua["pid"] for lua in profile.report["runtimes"]}, {first.pid, later.pid})
        self.assertEqual(profile.coroutine("parked")["count"], 100)
        self.assertFalse(attaching.has_library(bystander.pid))

    def test_a_name_that_never_appears(self):
        process = self.begin("--duration=100ms", "--name", uuid.uuid4().hex)
        self.assertIn("no process named", process.communicate()[1])
        self.assertEqual(process.returncode, 2)
        self.assertEqual(os.listdir(self.folder), [])


class Confined(attaching.Case):
    consent = ()

    def check_outside(self, puppet, cause, user=None):
        process = self.attach(puppet.pid, user=user)
        own = self.cpu_for(puppet, "spin 0.2")
        profile = self.detach(process)
        (warning,) = outside_warnings(profile)
        self.assertRegex(warning, f"{cause}.*coroutines' states.*missing")
        self.assertEqual([lua["hooked"] for lua in profile.report["runtimes"]], ["no"])
        on_cpu = profile.report["threads"][0]["state_ns"]["on-cpu"]
        self.assert_time(on_cpu, own, own / 4)
        check_sampled(self, profile, own)
        self.assertFalse(attaching.has_library(puppet.pid))
        self.assertEqual(self.end(puppet), "")

    def confined(self, how, **options):
        return self.puppet(harness.compile_c("attach/confined.c"), how, **options)

    def test_a_seccomp_filter_keeps_it_outside(self):
        self.check_outside(self.confined("harsh"), "seccomp.*--inject")

    def test_doctor_tells_beforehand(self):
        for puppet, line in (
            (self.puppet(), "ok +attaching"),
            (self.confined("harsh"), "GAP +attaching +from outside only"),
        ):
            words = [harness.LUAPROF, "doctor", puppet.pid]
            self.assertRegex(harness.execute(*words, **harness.as_ordinary_user()).stdout, line)

    def test_inject_takes_the_risk(self):
        puppet = self.confined("mild")
        self.check_records(puppet, "--inject", puppet.pid)

    def test_a_chroot(self):
        harness.need_root()
        self.check_outside(self.confined("chroot", user=0), "chroot", user={})

    def test_a_static_program(self):
        flags = ("-static", "-s")
        program = runtimes.BY_NAME["liblua5.4"].build_static("runtimes/run_script.c", flags)
        self.check_outside(self.puppet(program), "statically")

    def test_from_a_host_into_a_container(self):
        harness.need_root()
        unshare = [harness.need_program("unshare"), "--mount", "--pid", "--ipc", "--net", "--fork"]
        if harness.execute(*unshare, "--mount-proc", "true").returncode:
            self.skipTest("needs namespaces")
        hide = f'mount -t tmpfs none {harness.STAGE}/preload && exec setpriv --reuid=12345 "$@"'
        name = f"t{uuid.uuid4().hex}"[:15]
        program = shutil.copy(harness.need_program("lua5.4"), self.folder / name)
        puppet = self.puppet(*unshare, "--mount-proc", "sh", "-c", hide, "sh", program, user=0)
        for _ in range(2):
            profile = self.check_records(puppet, "--name", name, user={})
            (thread,) = profile.report["threads"]
            self.assertNotEqual(thread["pid"], 1)

    def test_libraries_that_an_upgrade_has_deleted(self):
        files = [runtimes.library_file(name) for name in ("libc.so.6", "liblua5.4.so.0")]
        copies = [shutil.copy(file, self.folder) for file in files]
        environment = {**os.environ, "LD_LIBRARY_PATH": str(self.folder)}
        command = runtimes.BY_NAME["liblua5.4"].command
        puppet = self.puppet(*command, env=environment, **harness.as_target())
        for copy in copies:
            os.unlink(copy)
        self.check_records(puppet)


class Refusals(attaching.Case):
    def test_bad_usage(self):
        ended = self.spawn("true")
        ended.wait()
        for words, cause in (
            ([], "process ids or --name"),
            (["--name", uuid.uuid4().hex, ended.pid], "process ids or --name"),
            (["12x"], "'12x' is not a process id"),
            ([ended.pid], f"no process {ended.pid}"),
        ):
            self.assertIn(cause, self.refusal(*words))

    def test_a_process_that_is_ending(self):
        """It has no memory left, and is not yet a zombie."""
        pid = self.target(harness.compile_c("attach/ending.c", None)).said.split()[1]
        if pid == "without":
            self.skipTest("namespaces cannot be made here")
        self.assertNotEqual(harness.process_state(pid), "Z")
        self.assertIn("it has ended", self.refusal(pid))

    def test_a_second_attach(self):
        puppet = self.puppet()
        first = self.attach(puppet.pid)
        self.assertIn("another luaprof", self.refusal(puppet.pid))
        self.tell(puppet, "resume 10")
        self.assertEqual(self.detach(first).resumes, 10)

    def test_a_program_that_run_is_recording(self):
        script = f"echo ok $$; exec lua5.4 {harness.staged('attach/puppet.lua')}"
        run = self.start("sh", "-c", script, **harness.as_target())
        pid = run.stdout.readline().split()[1]
        run.stdout.readline()
        self.assertIn("another luaprof", self.refusal(pid))
        self.tell(run, "resume 10")
        self.assertEqual(self.finish(run).coroutine("step")["resumes"], 11)

    def test_another_users_process(self):
        harness.need_root()
        self.assertRegex(self.refusal(self.puppet(user=0).pid), "owner.*root.*CAP_SYS_PTRACE")

    def test_a_process_that_is_not_dumpable(self):
        puppet = self.puppet(harness.compile_c("attach/confined.c"), "undumpable")
        self.assertRegex(self.refusal(puppet.pid), "not dumpable.*CAP_SYS_PTRACE")

    def test_a_process_that_is_traced(self):
        script = "echo ok $$; exec cat"
        tracer = self.target(harness.need_program("strace"), "-o", os.devnull, "sh", "-c", script)
        errors = self.refusal(tracer.said.split()[1])
        self.assertIn(f"already traced by process {tracer.pid} (strace)", errors)

    def test_a_refusal_touches_no_process_and_keeps_an_earlier_recording(self):
        puppet, earlier = self.puppet(), self.write("attach1.luaprof", "earlier")
        zombie = self.spawn("true", **harness.as_target())
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        process = self.begin(puppet.pid, zombie.pid)
        self.assertIn("it has ended", process.communicate()[1])
        self.assertFalse(attaching.has_library(puppet.pid))
        self.assertEqual(os.path.getsize(earlier), len("earlier"))

    def test_each_signal_ends_the_recording(self):
        puppet = self.puppet()
        for number in (signal.SIGTERM, signal.SIGHUP):
            process = self.attach(puppet.pid)
            process.send_signal(number)
            self.assertTrue(self.finish(process).report["complete"])
