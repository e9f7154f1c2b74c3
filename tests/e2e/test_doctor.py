"""luaprof doctor: what it says of a machine, a program and a process is what a run finds."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import harness
import runtimes
from runtimes import BY_NAME, for_each

WAITING = "print('ready') io.stdout:flush() io.read()"


class DoctorCase(harness.Case):
    def doctor(self, *subject, refused=(), **options):
        """The lines of each section: the machine's, then the subject's. Wrapping is undone."""
        wrapper = harness.refusing(*refused) if refused else []
        done = harness.execute(*wrapper, harness.LUAPROF, "doctor", *subject, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        unwrapped = re.sub(r"\n {8,}", " ", done.stdout)
        return [re.sub(" +", " ", section) for section in unwrapped.split("\n\n")]

    def of(self, subject, **options):
        return self.doctor(subject, **options)[1]


class Machine(DoctorCase):
    def test_agrees_with_a_run(self):
        (machine,) = self.doctor()
        for topic in ("library", "shared memory", "memory access", "code patching"):
            self.assertIn(f" ok {topic} ", machine)
        self.assertIn(f" {'ok' if harness.perf_is_allowed() else 'GAP'} scheduler events", machine)

    def test_strict_container(self):
        (machine,) = self.doctor(refused=["perf_event_open", "process_vm_readv"])
        self.assertRegex(machine, "GAP scheduler events .*To have them")
        self.assertRegex(machine, "GAP memory access .*SYS_PTRACE")

    def test_code_writes_refused(self):
        machine, program = self.doctor("lua5.4", refused=["code_writes"])
        self.assertRegex(machine, "GAP code patching .*shared PUC Lua")
        self.assertRegex(program, "GAP hook route .*forbids writing to code")
        linked = self.of(*BY_NAME["liblua5.4"].command, refused=["code_writes"])
        self.assertIn("ok hook route interposed\n", linked)

    def test_missing_library(self):
        (self.folder / "bin").mkdir()
        alone = shutil.copy(harness.LUAPROF, self.folder / "bin")
        if " ok " in (library := harness.execute(alone, "doctor").stdout.splitlines()[1]):
            self.skipTest("an installed luaprof provides the library")
        self.assertRegex(library, "GAP +library")

    def test_bad_usage(self):
        for words, complaint in [
            (["no-such-program"], "no program 'no-such-program'"),
            (["99999999999999999999"], "no process"),
            (["0"], "no process"),
            (["true", "false"], "'false' is a second"),
        ]:
            with self.subTest(words):
                done = harness.execute(harness.LUAPROF, "doctor", *words)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(complaint, done.stderr)


class OrdinaryUser(DoctorCase):
    """With no locked memory of a process's own, and a user whose allowance no other test takes."""

    def setUp(self):
        super().setUp()
        harness.need_root()
        if harness.execute(harness.need_program("unshare"), "--mount", "true").returncode:
            self.skipTest("needs namespaces")
        user = 1_000_000 + os.getpid()
        self.become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        self.limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))}

    def luaprof(self, *words, mounts="true"):
        script = f'{mounts} && exec "$@"'
        return [
            "unshare",
            "--mount",
            "sh",
            "-c",
            script,
            "-",
            *self.become,
            harness.LUAPROF,
            *words,
        ]

    def output(self, *words, **mounts):
        done = harness.execute(*self.luaprof(*words, **mounts), cwd=self.folder, **self.limit)
        return " ".join((done.stdout + done.stderr).split())

    def need_perf_events(self):
        paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        if not harness.perf_is_allowed() or not 0 <= paranoid <= 2:
            self.skipTest("needs perf events for ordinary users, within an allowance")

    def test_several_have_perf_events_until_the_allowance_is_spent(self):
        self.need_perf_events()
        for count in range(100):
            words = ["run", "--scheduler=perf", f"-o{count}", "--", "lua5.4", "-e", WAITING]
            if not self.spawn(*self.luaprof(*words), **self.limit).stdout.readline():
                break
        self.assertGreaterEqual(count, 3)
        self.assertRegex(self.output("doctor"), "GAP scheduler events .*ulimit -l")

    def test_few_of_the_possible_cpus_are_online(self):
        self.need_perf_events()
        mounts = f"mount --bind {self.write('cpus', '0-4095')} /sys/devices/system/cpu/possible"
        self.assertIn("ok scheduler events", self.output("doctor", mounts=mounts))

    def test_yama_is_named(self):
        self.write("kernel/yama/ptrace_scope", "2")
        mounts = f"mount --bind {self.folder}/kernel /proc/sys/kernel"
        self.become += harness.refusing("process_vm_readv")
        spin = ["lua5.4", "-e", "while os.clock() < 0.2 do end"]
        for words in (["doctor"], ["run", "--", *spin]):
            self.assertIn("ptrace_scope is 2", self.output(*words, mounts=mounts))


class Program(DoctorCase):
    def static_lua(self, *flags):
        return BY_NAME["liblua5.4"].build_static("runtimes/run_script.c", flags)

    @for_each(runtimes.ALL)
    def test_version_and_route(self, runtime):
        program = self.of(*runtime.command)
        self.assertIn(f"ok Lua version {runtime.version}", program)
        self.assertIn(f"ok hook route {runtime.route}", program)
        self.assertNotIn("GAP", program)

    def test_script_is_not_run(self):
        script = self.write("app", "#!/usr/bin/env lua5.3\nio.open('ran', 'w')\n")
        os.chmod(script, 0o755)
        harness.need_program("lua5.3")
        self.assertIn("ok Lua version Lua 5.3", self.of(script, cwd=self.folder))
        self.assertFalse((self.folder / "ran").exists())

    def test_script_without_an_interpreter(self):
        self.assertRegex(self.of(self.write("app.lua", "print(1)")), "GAP loading .*Name the")

    def test_symbol_table(self):
        self.assertRegex(self.of(self.static_lua()), "ok Lua version .*its symbol table")

    def test_no_symbols(self):
        program = self.of(self.static_lua("-s"))
        self.assertRegex(program, "ok Lua version Lua 5.4.*machine code.*\n ok hook route patched")

    def test_no_symbols_and_no_unwind_tables(self):
        program = self.of(self.static_lua(*runtimes.UNSEARCHABLE))
        self.assertRegex(program, "GAP hook route none.*nor unwind tables.*-Wl,-E")

    def test_no_lua(self):
        self.assertRegex(self.of("true"), "GAP Lua version no Lua .*doctor PID")

    def test_statically_linked(self):
        program = harness.compile_c("programs/refuse.c", None, ("-static",))
        self.assertRegex(self.of(program), "GAP loading .*statically linked.*shared C library")

    def test_setuid(self):
        harness.need_root()
        program = shutil.copy(*BY_NAME["lua5.4"].command, self.folder)
        os.chown(program, harness.NOBODY, -1)
        os.chmod(program, 0o4755)
        if harness.execute(program, "-e", "assert(io.open('/proc/self/environ'))").returncode == 0:
            self.skipTest("setuid has no effect here")
        self.assertRegex(self.of(program), "GAP loading .*setuid")

    def test_library_not_found(self):
        library = BY_NAME["liblua5.4.8"]
        flags = (f"-I{library.headers}", library.shared_object)
        program = harness.compile_c("runtimes/run_script.c", None, flags)
        self.assertRegex(self.of(program), "GAP libraries liblua.so.5.4.*LD_LIBRARY_PATH")
        found = self.of(program, env={"LD_LIBRARY_PATH": str(library.library.parent)})
        self.assertIn("ok Lua version Lua 5.4.8", found)

    def test_damaged_files(self):
        with open(*BY_NAME["lua5.4"].command, "rb") as file:
            whole = file.read()
        for size in (0, 4, 63, 64, 700, 5000, len(whole) // 2):
            with self.subTest(size):
                (self.folder / "cut").write_bytes(whole[:size])
                self.assertIn("GAP", self.of(self.folder / "cut"))


class Process(DoctorCase):
    def start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(command, text=True, **pipes))
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def test_interpreter_is_left_running(self):
        process = self.start(*BY_NAME["luajit"].command, "-e", WAITING)
        found = self.of(process.pid)
        self.assertIn("ok Lua version LuaJIT 2.1", found)
        self.assertIn("ok hook route patched", found)
        self.assertRegex(found, "ok memory access|GAP memory access .*Yama")
        self.assertIsNone(process.poll())

    def test_libraries_loaded_later(self):
        host = harness.compile_c("runtimes/load_libraries.c", None)
        libraries = [BY_NAME[name].shared_object for name in ("liblua5.1", "liblua5.4")]
        found = self.of(self.start(host, self.write("wait.lua", WAITING), *libraries, "run").pid)
        self.assertCountEqual(
            re.findall(r"ok Lua version (Lua 5\.\d)", found), ["Lua 5.1", "Lua 5.4"]
        )

    def test_program_deleted_by_an_upgrade(self):
        program = shutil.copy(*BY_NAME["lua5.4"].command, self.folder)
        process = self.start(program, "-e", WAITING)
        os.remove(program)
        self.assertIn("ok Lua version Lua 5.4", self.of(process.pid))

    def test_no_lua(self):
        process = self.start("sh", "-c", "echo ready; read line")
        self.assertRegex(self.of(process.pid), "GAP Lua version no Lua is loaded")

    def test_another_users(self):
        harness.need_root()
        process = self.start(*BY_NAME["lua5.4"].command, "-e", WAITING)
        found = self.of(process.pid, **harness.as_ordinary_user())
        self.assertRegex(found, "GAP memory access .*as root")
        self.assertRegex(found, "GAP Lua version .*as root")
