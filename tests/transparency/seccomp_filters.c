/* A program that forbids itself system calls must not be killed for those of the profiler. */
#include "common.h"
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_CALL(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)

static void install(struct sock_filter *steps, unsigned short count) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){count, steps}) != 0)
        _exit(EXIT_SKIP);
}

static void strict_mode(lua_State *co) {
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) != 0) return; /* already filtered */
    CHECK(resume(co, 0) == LUA_YIELD && write(STDOUT_FILENO, "", 0) == 0);
    syscall(SYS_exit, 0);
}

static void allow_list(lua_State *co) {
    struct sock_filter steps[] = {LOAD(nr), IF_CALL(clock_nanosleep, ALLOW),
                                  IF_CALL(nanosleep, ALLOW), IF_CALL(exit_group, ALLOW),
                                  RETURN(KILL_PROCESS)};
    install(steps, COUNT(steps));
    CHECK(resume(co, 0) == LUA_YIELD && usleep(5000) == 0);
    exit(0);
}

/* Recording needs none of these calls, so it goes on. */
static void deny_list(lua_State *co) {
    struct sock_filter steps[] = {LOAD(nr), IF_CALL(shmat, KILL_PROCESS),
                                  IF_CALL(getrusage, ERRNO | EPERM), RETURN(ALLOW)};
    install(steps, COUNT(steps));
    CHECK(counted_resume(co, 0) == LUA_YIELD && usleep(5000) == 0);
    execl("/bin/true", "true", (char *)NULL);
    _exit(99);
}

static void no_new_code(lua_State *co) {
    struct sock_filter steps[] = {LOAD(nr),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                                  LOAD(args[2]),
                                  BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                                  RETURN(KILL_PROCESS),
                                  RETURN(ALLOW)};
    install(steps, COUNT(steps));
    CHECK(dlopen("liblua5.2.so.0", RTLD_NOW) != NULL && counted_resume(co, 0) == LUA_YIELD);
}

int main(void) {
    void (*const sandboxes[])(lua_State *) = {strict_mode, allow_list, deny_list, no_new_code};
    lua_State *co = new_coroutine(new_lua(), "while true do coroutine.yield() end");
    CHECK(counted_resume(co, 0) == LUA_YIELD);
    for (size_t i = 0; i < COUNT(sandboxes); i++) {
        pid_t child = fork();
        if (child == 0) {
            sandboxes[i](co);
            _exit(0);
        }
        int status = reap(child);
        if (status) return status;
    }
    puts("all survived");
    return 0;
}
