/* little_stack.c: prints how many bytes of a fiber's stack each of several calls takes, each the
 * first of its kind, outside Lua and then within it. That stack is a part of the thread's own,
 * unless there is an argument. Link it with -z now. */
#include <lauxlib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define PAINT 0xa5
#define ROOM (1 << 16)

static bool is_apart;
static int ends[2];
static lua_State *coroutine;

static void send_byte(void) {
    if (write(ends[0], "x", 1) != 1) abort();
}

static void nap(void) {
    usleep(1000);
}

static void await_peer(void) {
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1);
}

static void nap_by_number(void) {
    syscall(SYS_nanosleep, &(struct timespec){0, 1000000}, NULL);
}

static void exec_nothing(void) {
    execv("/no/such/program", (char *[]){"nothing", NULL});
}

static void exec_no_program(void) {
    execl("/etc/passwd", "passwd", (char *)NULL);
}

static void spawn(void) {
    pid_t child;
    posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, (char *[]){NULL});
}

static void run_shell(void) {
    if (system("true")) abort();
}

static void set_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || setrlimit(RLIMIT_AS, &limit)) abort();
}

static void drop_privileges(void) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static void set_filter(void) {
    static struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
}

static void resume(void) {
    int results;
    lua_resume(coroutine, NULL, 0, &results);
}

static void measure(const char *name, const char *where, void (*call)(void)) {
    static ucontext_t home, fiber;
    static size_t untouched;
    static _Alignas(64) unsigned char apart[ROOM];
    static unsigned char *stack;
    _Alignas(64) unsigned char within[ROOM];
    stack = memset(is_apart ? apart : within, PAINT, ROOM);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = ROOM};
    fiber.uc_link = &home;
    makecontext(&fiber, call, 0);
    swapcontext(&home, &fiber);
    for (untouched = 0; stack[untouched] == PAINT;) untouched++;
    printf("%s%s\t%zu\n", name, where, ROOM - untouched);
    stack = NULL;
}

static int measure_nap(lua_State *L) {
    measure("usleep", lua_tostring(L, 1), nap);
    return 0;
}

static int measure_calls(lua_State *L) {
    const char *where = L ? " in Lua" : "";
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) abort();
    measure("write", where, send_byte);
    measure("usleep", where, nap);
    measure("poll", where, await_peer);
    measure("syscall", where, nap_by_number);
    measure("execv", where, exec_nothing);
    measure("execl", where, exec_no_program);
    measure("posix_spawnp", where, spawn);
    measure("system", where, run_shell);
    measure("setrlimit", where, set_limit);
    measure("prctl", where, drop_privileges);
    measure("seccomp", where, set_filter);
    return 0;
}

int main(int count, char **words) {
    (void)words;
    is_apart = count > 1;
    measure_calls(NULL);
    lua_State *L = luaL_newstate();
    lua_register(L, "measure", measure_calls);
    lua_register(L, "nap", measure_nap);
    if (luaL_dostring(L, "measure()"
                         "local function dive(depth, where)"
                         "  if depth > 0 then dive(depth - 1, where) else nap(where) end "
                         "end "
                         "dive(200, ' in a deep stack') dive(9000, ' in a large stack')"))
        return 1;
    coroutine = lua_newthread(L);
    luaL_loadstring(coroutine, "local unused = 1");
    measure("lua_resume", "", resume);
}
