#include "cli/process/yama.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/process/procfs.h"

enum lp_yama lp_yama_scope(void) {
    char text[8];
    lp_read_file(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope");
    return (enum lp_yama)strtol(text, NULL, 10);
}

bool lp_has_capability(int capability) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

const char *lp_yama_advice(void) {
    enum lp_yama scope = lp_yama_scope();
    if (scope == LP_YAMA_NOBODY)
        return "Yama forbids it to everyone (kernel.yama.ptrace_scope is 3). Set that to 1 for the "
               "next boot.";
    if (scope != LP_YAMA_CAPABLE || lp_has_capability(CAP_SYS_PTRACE)) return NULL;
    return "Yama forbids it (kernel.yama.ptrace_scope is 2). Set that to 1, or to 0 for attaching, "
           "or run luaprof as root or with CAP_SYS_PTRACE.";
}
