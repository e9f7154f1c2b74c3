/* machine.c: what this machine allows. Each check tries the thing itself. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/collect/kernel/perf.h"
#include "cli/collect/shared/pools.h"
#include "cli/doctor/checks.h"
#include "cli/io/message.h"
#include "cli/launch/library.h"
#include "cli/process/procfs.h"
#include "cli/process/remote.h"
#include "cli/process/yama.h"
#include "src/arch/code.h"

#define TEXT_COLUMN 26

void lp_check_heading(const char *format, ...) {
    static int headings;
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    if (headings++) putchar('\n');
    lp_print_styled(stdout, lp_screen_of(stdout), LP_BOLD, text);
    putchar('\n');
    free(text);
}

void lp_check_result(bool ok, const char *topic, const char *format, ...) {
    struct lp_screen screen = lp_screen_of(stdout);
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments);
    va_end(arguments);
    lp_print_styled(stdout, screen, ok ? NULL : LP_YELLOW, ok ? "  ok   " : "  GAP  ");
    printf("%-*s", TEXT_COLUMN - 7, topic);
    lp_print_wrapped(stdout, screen, TEXT_COLUMN, text);
    free(text);
}

bool lp_may_write_code(void) {
    size_t size = (size_t)getpagesize();
    void *page = (void *)((uintptr_t)lp_may_write_code & -size);
    return mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
           mprotect(page, size, PROT_READ | PROT_EXEC) == 0;
}

/* The kernel checks the right to read before it checks the address. */
int lp_memory_refusal(pid_t pid) {
    struct lp_remote *remote = lp_alloc(sizeof *remote);
    lp_remote_look(remote, pid, NULL);
    lp_peek(&remote->memory, (uint64_t)getpagesize(), 1);
    int refusal = remote->refusal;
    free(remote);
    return refusal;
}

static void check_library(void) {
    char *problem = NULL, *library = lp_find_library(&problem);
    lp_check_result(library, "library", "%s", library ? library : problem);
    free(library);
    free(problem);
}

static void check_shared_memory(void) {
    struct lp_timebase timebase;

    lp_timebase_init(&timebase);
    struct lp_shared_pool *pool = lp_pool_create(LP_POOL_USUAL_CHUNKS, &timebase);
    if (!pool) {
        const char *cause = strerror(errno);
        pool = lp_pool_create_held(LP_POOL_MIN_CHUNKS, &timebase);
        lp_check_result(false, "shared memory",
                        "a segment of %zu MB is refused (%s). A smaller one loses events sooner. "
                        "Without one, %s. Allow shmget, and raise kernel.shmmax, kernel.shmall and "
                        "kernel.shmmni.",
                        lp_pool_size(LP_POOL_USUAL_CHUNKS) >> 20, cause,
                        pool ? "luaprof uses a memfd, which programs reach only through /proc"
                             : "only threads' states are recorded, since a memfd fails too");
        if (pool) lp_pool_destroy(pool);
        return;
    }
    lp_pool_destroy(pool);
    lp_check_result(true, "shared memory", "System V; events are stamped with %s",
                    timebase.clock == LP_CLOCK_COUNTER ? "the TSC" : "CLOCK_MONOTONIC");
}

static const char *remedy_for_perf(int error) {
    char paranoid[16];
    lp_read_file(paranoid, sizeof paranoid, "/proc/sys/kernel/perf_event_paranoid");
    if (error == ENOMEM)
        return "allow more locked memory (ulimit -l, or kernel.perf_event_mlock_kb), or end this "
               "user's other profilers";
    if (error == EMFILE || error == ENFILE) return "allow more open files (ulimit -n)";
    if (strtol(paranoid, NULL, 10) > 2) return "set kernel.perf_event_paranoid to 2";
    if (lp_status_field(getpid(), "Seccomp") != 0)
        return "allow perf_event_open in the seccomp filter (Docker: --cap-add PERFMON)";
    return error == EACCES || error == EPERM ? "allow them in the SELinux or AppArmor policy"
                                             : "use a kernel that has CONFIG_PERF_EVENTS";
}

static void check_scheduler(pid_t child) {
    char schedstat[96];
    struct lp_perf *perf = lp_perf_open(child);
    if (perf) {
        lp_perf_close(perf);
        lp_check_result(true, "scheduler events", "perf events report each context switch");
        return;
    }
    const char *cause = strerror(errno), *remedy = remedy_for_perf(errno);
    bool has_proc = lp_read_file(schedstat, sizeof schedstat, "/proc/self/schedstat") > 0;
    lp_check_result(false, "scheduler events", "perf events are refused (%s). %s To have them, %s.",
                    cause,
                    has_proc ? "luaprof uses /proc, and estimates when threads were preempted."
                             : "/proc has no schedstat either, so preempted time may show as CPU.",
                    remedy);
}

static void check_memory(pid_t child) {
    int refusal = lp_memory_refusal(child);
    const char *yama = lp_yama_advice();
    if (refusal)
        lp_check_result(
            false, "memory access",
            "process_vm_readv is refused (%s). States work, but there are no CPU stacks "
            "and leaks are unconfirmed. %s",
            strerror(refusal),
            yama ? yama : "Allow it in the seccomp filter (Docker: --cap-add SYS_PTRACE).");
    else
        lp_check_result(true, "memory access",
                        "the Lua stacks of a child can be read from outside");
}

static void check_patching(void) {
    if (!lp_may_write_code())
        lp_check_result(false, "code patching",
                        "the system forbids writing to code, so coroutines are seen only in a "
                        "shared PUC Lua. Link the program to one, or lift the ban "
                        "(MemoryDenyWriteExecute, SELinux).");
    else
        lp_check_result(true, "code patching", "works, as a static Lua and LuaJIT need");
}

void lp_check_machine(void) {
    lp_check_heading("This machine");
    fflush(stdout);
    pid_t child = fork();
    if (child < 0) lp_fail("cannot start a process to test with: %s", strerror(errno));
    if (child == 0) {
        alarm(10); /* in case the parent is killed first */
        pause();
        _exit(0);
    }
    check_library();
    check_shared_memory();
    check_scheduler(child);
    check_memory(child);
    check_patching();
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}
