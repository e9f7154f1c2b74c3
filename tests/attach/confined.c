/* confined.c: confines itself as its first argument says, then runs a Lua script. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

static void die_of(unsigned number) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

int main(int count, char **arguments) {
    lua_State *L = new_lua();
    CHECK(count == 3 && luaL_loadfile(L, arguments[2]) == 0);
    if (!strcmp(arguments[1], "harsh")) die_of(SYS_memfd_create);
    if (!strcmp(arguments[1], "unrecordable")) die_of(SYS_getrusage);
    if (!strcmp(arguments[1], "mild")) die_of(SYS_reboot);
    if (!strcmp(arguments[1], "chroot")) CHECK(chroot(".") == 0);
    if (!strcmp(arguments[1], "undumpable")) CHECK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
    return lua_pcall(L, 0, 0, 0);
}
