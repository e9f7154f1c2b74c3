/* refuse.c: refuse CALL... -- COMMAND runs a command with those system calls refused, as a
 * container's seccomp filter does. "code_writes" is systemd's MemoryDenyWriteExecute: mprotect
 * cannot make memory executable. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

static const struct call {
    const char *name;
    unsigned number;
    unsigned flags; /* if any, it is refused only with one of these in its third argument */
} calls[] = {{"perf_event_open", SYS_perf_event_open, 0},
             {"process_vm_readv", SYS_process_vm_readv, 0},
             {"shmget", SYS_shmget, 0},
             {"memfd_create", SYS_memfd_create, 0},
             {"code_writes", SYS_mprotect, PROT_EXEC}};

static bool install(const struct call *call) {
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->number, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, call->flags, 0, !!call->flags),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static bool refuse(const char *name) {
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(name, calls[i].name) == 0) return install(&calls[i]);
    errno = EINVAL;
    return false;
}

int main(int count, char **words) {
    int at = 1;
    while (at < count && refuse(words[at])) at++;
    if (at + 1 < count && strcmp(words[at], "--") == 0) execvp(words[at + 1], words + at + 1);
    perror("refuse");
    return 125;
}
