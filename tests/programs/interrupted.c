/* interrupted.c: resumes a coroutine flat out, while a timer's handler interrupts it.
 *
 *   fork  The handler forks, and returns in the child, which resumes a few times more. Prints the
 *         resumes that were begun in all.
 *   jump  The handler jumps out of luaprof's code. Then a task of a new state sleeps five times.
 *   both  The same, but it forks between the two.
 *   leap  There is no timer. The coroutine itself jumps out of its resume, before those sleeps. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <lauxlib.h>
#include <lualib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FORKS 100
#define PAUSE_US 200
#define RESUMES_IN_CHILD 20

static volatile sig_atomic_t forks, is_child;
static sigjmp_buf way_out;
static lua_State *coroutine;
static void *library;

static void resume(void) {
    int results;
    lua_resume(coroutine, NULL, 0, &results);
}

/* It fires once. A fork takes longer than the pause, so each handler sets it again. */
static void set_timer(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, microseconds}}, NULL);
}

static void on_timer(void (*handler)(int, siginfo_t *, void *), long microseconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
    set_timer(microseconds);
}

static void fork_here(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    if (!is_child && forks++ < FORKS) is_child = !fork();
    if (!is_child && forks < FORKS) set_timer(PAUSE_US);
}

static void jump_from_library(int signal, siginfo_t *info, void *context) {
    Dl_info place;
#ifdef __x86_64__
    void *pc = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    void *pc = (void *)((ucontext_t *)context)->uc_mcontext.pc;
#endif
    (void)signal, (void)info;
    if (dladdr(pc, &place) && place.dli_fbase == library) siglongjmp(way_out, 1);
    set_timer(PAUSE_US);
}

static int fork_often(void) {
    atomic_long *resumes =
        mmap(NULL, sizeof *resumes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long own = 0;
    on_timer(fork_here, PAUSE_US);
    for (; forks < FORKS && !is_child; own++) resume();
    if (is_child)
        for (own = 0; own < RESUMES_IN_CHILD; own++) resume();
    *resumes += own;
    if (is_child) _exit(0);
    on_timer(fork_here, 0);
    while (wait(NULL) > 0) continue;
    printf("%ld\n", *resumes);
    return 0;
}

static int nap(lua_State *L) {
    (void)L;
    usleep(60000);
    return 0;
}

static int leap(lua_State *L) {
    (void)L;
    siglongjmp(way_out, 1);
}

int main(int count, char **words) {
    lua_State *first = luaL_newstate(), *second = luaL_newstate();
    const char *mode = words[count - 1];
    Dl_info wrapper;
    luaL_openlibs(first);
    luaL_openlibs(second);
    lua_register(second, "nap", nap);
    coroutine = lua_newthread(first);
    if (!strcmp(mode, "leap")) lua_register(first, "leap", leap);
    luaL_loadstring(coroutine, "while true do coroutine.yield() if leap then leap() end end");
    resume();
    if (!strcmp(mode, "fork")) return fork_often();
    dladdr(dlsym(RTLD_DEFAULT, "usleep"), &wrapper);
    library = wrapper.dli_fbase;
    if (!sigsetjmp(way_out, 1))
        for (on_timer(jump_from_library, mode[0] == 'l' ? 0 : PAUSE_US);;) resume();
    on_timer(fork_here, 0);
    if (mode[0] == 'b' && fork()) return wait(NULL) < 0;
    return luaL_dostring(second, "local task = coroutine.wrap(function()\n"
                                 "  while true do nap() coroutine.yield() end\n"
                                 "end)\n"
                                 "for _ = 1, 5 do task() end");
}
