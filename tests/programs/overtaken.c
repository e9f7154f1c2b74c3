/* overtaken.c: one thread is held amid the first coroutine of its process, while another runs the
 * same script from start to end. The first child process holds it after its first locked
 * instruction, the next after its second, and so on until there are no more. Prints how many
 * children there were. For x86-64, whose trap flag lets a thread step through itself.
 *
 * Only instructions of luaprof count: the other thread could need a lock of libc.
 */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>

#define TRAP_FLAG 0x100
#define LOCK_PREFIX 0xf0

enum { HELD = 10, NOT_HELD };

static const char script[] = "local function task()\n"
                             "  coroutine.yield()\n"
                             "end\n"
                             "local resume = coroutine.wrap(task) resume() resume()";

static sem_t may_overtake;
static atomic_bool is_stepping, has_overtaken;
static atomic_int locks_left;
static uintptr_t code_start, code_size;

static int find_code(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; strstr(info->dlpi_name, "libluaprof") && i < info->dlpi_phnum; i++) {
        if (!(info->dlpi_phdr[i].p_flags & PF_X)) continue;
        code_start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        code_size = info->dlpi_phdr[i].p_memsz;
    }
    return 0;
}

/* It may interrupt luaprof, so it makes no call that is recorded. */
static void let_overtake(void) {
    sem_post(&may_overtake);
    while (!has_overtaken) sched_yield();
}

static void on_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (locks_left == 0) let_overtake();
    if (is_stepping && locks_left > 0) {
        uintptr_t next = (uintptr_t)registers[REG_RIP];
        locks_left -= next - code_start < code_size && *(const unsigned char *)next == LOCK_PREFIX;
        registers[REG_EFL] |= TRAP_FLAG;
    } else {
        registers[REG_EFL] &= ~TRAP_FLAG;
    }
}

static lua_State *load(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_loadstring(L, script)) exit(1);
    return L;
}

static void *overtake(void *L) {
    if (sem_wait(&may_overtake) || lua_pcall(L, 0, 0, 0)) exit(1);
    has_overtaken = true;
    return NULL;
}

static int race(int locks) {
    pthread_t other;
    lua_State *L = load();
    if (sem_init(&may_overtake, 0, 0) || pthread_create(&other, NULL, overtake, load())) return 1;
    locks_left = locks;
    is_stepping = true;
    raise(SIGTRAP);
    if (lua_pcall(L, 0, 0, 0)) return 1;
    is_stepping = false;
    let_overtake();
    pthread_join(other, NULL);
    return locks_left ? NOT_HELD : HELD;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    dl_iterate_phdr(find_code, NULL);
    int children = 0, status;
    do {
        children++;
        if (fork() == 0) exit(race(children));
        if (wait(&status) < 0 || !WIFEXITED(status)) return 1;
    } while (WEXITSTATUS(status) == HELD);
    printf("%d\n", children);
    return WEXITSTATUS(status) != NOT_HELD;
}
