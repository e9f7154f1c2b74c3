"""Programs that another C library, a sandbox or a limit of their own must not set against us."""

import platform
import resource
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import attaching
import harness
import runtimes
from harness import LUAPROF, as_ordinary_user, compile_c, execute, need, need_program

MB = 1 << 20
RESUMES_THRICE = "local step = coroutine.wrap(function() while true do coroutine.yield() end end)"
RESUMES_THRICE += " step() step() step()"
OLD_GLIBCS = ("2.12", "2.17", "2.28")


def warnings_of(profile):
    """But for that of late events, which depends on the machine's load."""
    return " ".join(text for text in profile.report["warnings"] if "arrived late" not in text)


class OtherLibraries(attaching.Case):
    def build(self, *compiler):
        program = self.folder / "portable"
        source = harness.TESTS / "programs/portable.c"
        subprocess.run([*compiler, "-O1", "-o", program, source], check=True)
        return program

    def musl(self):
        return self.build(need_program("musl-gcc"))

    def sysroot(self, version):
        found = list(runtimes.CACHE.glob(f"glibc-{version}/*-linux-gnu/sysroot"))
        return need(found, f"glibc {version} from scripts/install-test-hosts")[0]

    def check_same(self, *command, **options):
        alone = execute(*command, cwd=self.folder)
        profile = self.profile(*command, **options)
        self.assertEqual((alone.returncode, alone.stdout), (0, profile.process.stdout))
        self.assertNotRegex(profile.process.stderr, "ld.so|Error|not found")
        return profile

    def test_musl(self):
        self.assertEqual(warnings_of(self.check_same(self.musl())).count("musl"), 0)

    def test_a_program_for_uclibc_runs_unrecorded(self):
        """Here that is our own C library and loader, with uClibc's names."""
        loader = self.folder / "ld64-uClibc.so.0"
        loader.symlink_to(harness.loader_of(self.build("cc")))
        source = self.write("mark.c", "void __uClibc_main(void) {}")
        mark = compile_c(source, None, ("-shared", "-fPIC"))
        program = self.build("cc", f"-Wl,-I{loader},--no-as-needed", "-lc", mark)
        lua = f"lua5.4 -e '{RESUMES_THRICE}'"
        self.assertIn("another C library", warnings_of(self.check_same(program)))
        profile = self.check_same("env", program, lua)
        self.assertEqual(profile.resumes, 3)
        self.assertIn("portable was out of reach", warnings_of(profile))

    def test_a_program_with_a_loader_and_no_c_library(self):
        for compiler in ("cc", need_program("musl-gcc")):
            with self.subTest(compiler):
                loader = harness.loader_of(self.build(compiler))
                flags = ("-pie", "-fPIE", "-nostdlib", "-fno-stack-protector", f"-Wl,-I{loader}")
                program = compile_c("programs/bare.c", None, flags)
                self.assertIn("statically linked", warnings_of(self.check_same(program)))
                self.check_same("env", program)

    def test_a_lock_on_a_program_outlasts_starting_it(self):
        """Closing any descriptor of the file would end it."""
        script = self.write("script", "#!/bin/sh\n")
        Path(script).chmod(0o755)
        source = f"""if True:
            import fcntl, os
            own = open({str(script)!r})
            fcntl.lockf(own, fcntl.LOCK_SH)
            os.waitpid(os.posix_spawn(own.name, ["script"], os.environ), 0)
            print("lock:" in open(f"/proc/self/fdinfo/{{own.fileno()}}").read())"""
        self.assertEqual(self.check_same(sys.executable, "-c", source).process.stdout, "True\n")

    def test_an_older_glibc(self):
        for version in OLD_GLIBCS:
            with self.subTest(version):
                root = self.sysroot(version)
                loader = next(root.glob("lib64/ld-linux*"))
                flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
                flags.append("-static-libgcc")
                self.check_same(self.build("cc", *flags, f"-Wl,-I{loader},-rpath,{root}/lib64"))

    def test_a_lua_on_an_older_glibc_is_recorded(self):
        lua = runtimes.need_cached(runtimes.CACHE / "lua-5.4.6/bin/lua")
        for version in OLD_GLIBCS[1:]:
            folder = self.sysroot(version) / "lib64"
            loader = [next(folder.glob("ld-linux*")), "--library-path", folder]
            profile = self.check_same(*loader, lua, "-e", RESUMES_THRICE)
            self.assertEqual((profile.resumes, warnings_of(profile)), (3, ""))

    @runtimes.for_each([SimpleNamespace(name=version) for version in OLD_GLIBCS[1:]])
    def test_attaching_to_an_older_glibc(self, version):
        """With libpthread, whose `read` is not libc's."""
        lua = runtimes.need_cached(runtimes.CACHE / "lua-5.4.6/bin/lua")
        folder = self.sysroot(version.name) / "lib64"
        loader = [next(folder.glob("ld-linux*")), "--library-path", folder]
        for libraries in ("", "libpthread.so.0"):
            puppet = self.puppet("env", f"LD_PRELOAD={libraries}", *loader, lua)
            self.check_records(puppet, puppet.pid)
            self.assertRegex(execute(LUAPROF, "dump", puppet.pid).stdout, r"(?s)\b50\b.*parked")
            self.end(puppet)

    def test_a_first_lock_after_attaching_to_a_glibc_without_libpthread(self):
        source = """
            #include <pthread.h>
            #include <signal.h>
            static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
            static void lock(int number) { (void)number, pthread_mutex_lock(&mutex); }
            __attribute__((constructor)) static void start(void) { signal(SIGUSR1, lock); }
        """
        locker = compile_c(self.write("locker.c", source), None, ("-shared", "-fPIC", "-nostdlib"))
        lua = runtimes.need_cached(runtimes.CACHE / "lua-5.4.6/bin/lua")
        folder = self.sysroot("2.28") / "lib64"
        loader = [next(folder.glob("ld-linux*")), "--library-path", folder]
        puppet = self.puppet("env", f"LD_PRELOAD={locker}", *loader, lua)
        attach = self.attach(puppet.pid)
        puppet.send_signal(signal.SIGUSR1)
        self.tell(puppet, "resume 10")
        self.assertEqual(self.detach(attach).resumes, 10)

    def test_several_threads_on_an_older_glibc_need_consent(self):
        self.consent = ()
        source = """
            #include <pthread.h>
            #include <unistd.h>
            static void *idle(void *unused) { pause(); return unused; }
            __attribute__((constructor)) static void start(void) {
                static pthread_t thread;
                pthread_create(&thread, NULL, idle, NULL);
            }
        """
        flags = ("-shared", "-fPIC", "-nostdlib")
        starter = compile_c(self.write("starter.c", source), None, flags)
        lua = runtimes.need_cached(runtimes.CACHE / "lua-5.4.6/bin/lua")
        folder = self.sysroot("2.28") / "lib64"
        loader = [next(folder.glob("ld-linux*")), "--library-path", folder]
        puppet = self.puppet("env", f"LD_PRELOAD=libpthread.so.0:{starter}", *loader, lua)
        profile = self.finish(self.begin("--duration=20ms", puppet.pid))
        self.assertRegex(attaching.outside_warnings(profile)[0], "older than 2.34.*--inject")
        self.assertFalse(attaching.has_library(puppet.pid))
        self.check_records(puppet, "--inject", puppet.pid)
        self.end(puppet)


class Sandboxes(harness.Case):
    def sandboxed(self, route, *words, **options):
        program = compile_c("programs/sandboxed.c", None, (f"-D{route.upper()}",))
        return self.profile(program, *words, **options)

    def lua(self, action):
        command = [need_program("lua5.4"), self.write("thrice.lua", RESUMES_THRICE)]
        return [action, " ".join(command)] if action == "system" else [action, *command]

    def test_a_change_of_identity_makes_no_call(self):
        harness.need_glibc("musl's own setuid makes other calls")
        for route in ("wrapped", "inline"):
            self.sandboxed(route, "bare", "identity")

    def test_an_exec_makes_no_call_that_a_known_filter_forbids(self):
        self.sandboxed("wrapped", "bare", "execv", "/no/such/program", status=255)

    def test_a_child_leaves_the_pool_alone_and_is_reported(self):
        for route in ("wrapped", "inline"):
            for action in ("posix_spawn", "execle", "execv", "system"):
                for scheduler in self.each_scheduler():
                    with self.subTest((route, action, scheduler)):
                        options = ["--scheduler", scheduler]
                        profile = self.sandboxed(
                            route, "no_shm", *self.lua(action), options=options
                        )
                        self.assertRegex(warnings_of(profile), "was out of reach.*seccomp")

    def test_a_child_that_no_wrapper_has_seen(self):
        self.assertEqual(self.sandboxed("inline", "no_shm", *self.lua("raw")).resumes, 0)

    def test_a_mild_filter_hides_no_child(self):
        for action in ("execv", "system"):
            profile = self.sandboxed("wrapped", "mild", *self.lua(action))
            self.assertEqual(profile.resumes, 3)


class Filters(harness.Case):
    """The program is killed, and so the profile fails, at any system call of ours."""

    def filtered(self, *steps, flags=()):
        return self.profile(compile_c("programs/filtered.c", flags=flags), *steps)

    def hushed(self, *steps):
        need(platform.machine() == "x86_64", "x86-64")
        return self.filtered(*steps, flags=("-DINLINE",))

    def test_a_second_filter(self):
        self.filtered("drop", "prctl", "prctl", "lua")
        self.hushed("drop", "inline", "prctl", "lua")

    def test_one_that_forbids_only_a_yield(self):
        self.filtered("drop", "no_yield", "prctl", "lua")

    def test_prctl_by_its_number(self):
        self.filtered("drop", "syscall", "lua")
        self.hushed("syscall_drop", "inline", "lua")

    def test_nothing_makes_a_call_afterwards(self):
        actions = ("lua", "mlockall", "setrlimit", "exec", "fork", "lua")
        self.filtered("drop", "prctl", *actions)
        self.hushed("drop", "inline", *actions)

    def test_a_call_that_never_blocked_is_no_loss(self):
        lost = self.hushed("drop", "inline", "fork", "writes", "naps").report["lost_events"]
        self.assertIn(lost, range(5, 1000))

    def test_a_refusal_is_not_blamed_on_lua(self):
        warnings = warnings_of(self.filtered("drop", "refusing", "lua"))
        self.assertIn("refuses luaprof's system calls", warnings)
        self.assertNotIn("structures", warnings)


class TwoLuas(harness.Case):
    def test_a_call_takes_no_lock_of_the_loader(self):
        harness.need_glibc("without symbol versions, the second Lua calls the first")
        runtimes.library_file("liblua5.3.so.0")
        self.assertEqual(self.profile(compile_c("programs/walked_fork.c"), "both").resumes, 4)

    def test_nor_does_a_call_of_the_linked_one_where_code_cannot_be_patched(self):
        runtimes.library_file("liblua5.3.so.0")
        command = [LUAPROF, "run", "-q", compile_c("programs/walked_fork.c"), "linked"]
        done = execute(*harness.refusing("code_writes"), *command, cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)


def pool_size(pid):
    return sum(m.end - m.start for m in attaching.mappings(pid) if "luaprof-pool" in m.path)


class Memory(attaching.Case):
    LIMITS = ("setrlimit", "syscall", "mlockall")

    def setUp(self):
        super().setUp()
        need(resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] not in range(8 * MB), "ulimit -l 8192")
        self.program = compile_c("programs/limited.c")

    def check_whole(self, profile, answer):
        self.assertEqual(profile.resumes, int(answer.split()[1]))
        self.assertEqual((profile.report["lost_events"], runtimes.blind_spots(profile)), (0, []))

    def test_the_pool_gives_way_while_threads_write(self):
        for how in self.LIMITS:
            with self.subTest(how):
                profile = self.profile(self.program, how, **as_ordinary_user())
                self.check_whole(profile, profile.process.stdout)

    def test_root_does_not_lock_the_pool(self):
        harness.need_root()
        profile = self.profile(self.program, "mlockall")
        self.check_whole(profile, profile.process.stdout)

    def test_so_does_that_of_an_attachment(self):
        for how in self.LIMITS:
            with self.subTest(how):
                target = self.target(self.program, how, "wait")
                attach = self.attach(target.pid)
                answer = self.tell(target, "go")
                self.check_whole(self.detach(attach), answer)

    def test_a_detach_gives_the_pool_back(self):
        puppet = self.puppet()
        for _ in range(6):
            attach = self.attach(puppet.pid)
            self.tell(puppet, "resume 1000")
            self.assertGreater(pool_size(puppet.pid), 16 * MB)
            self.detach(attach)
            self.assertLess(pool_size(puppet.pid), MB // 3)

    def test_a_limit_that_luaprof_may_not_read(self):
        harness.need_root()
        puppet = self.puppet(need_program("prlimit"), f"--as={256 * MB}", "lua5.4")
        setpriv = [need_program("setpriv"), "--bounding-set=-sys_resource"]
        attach = self.spawn(*setpriv, LUAPROF, "attach", "-o", self.folder / "out", puppet.pid)
        self.assertRegex(attach.stderr.readline(), "recording")
        self.assertIn(pool_size(puppet.pid) // MB, range(1, 17))


class ManyThreads(harness.Case):
    def test_ten_thousand_at_once(self):
        count = 10_000
        allowed = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        need(allowed not in range(2 * count), "ulimit -u 20000")
        # On a loaded machine, so many would overrun the kernel's ring of perf events.
        program = compile_c("programs/multitude.c")
        profile = self.profile(program, "threads", count, options=["--scheduler=proc"])
        group = profile.coroutine("task")
        self.assertEqual((group["count"], group["resumes"]), (count, 10 * count))
        self.assertEqual(len(profile.report["threads"]), count + 1)
        self.assertEqual((profile.report["lost_events"], runtimes.blind_spots(profile)), (0, []))
