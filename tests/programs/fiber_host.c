/* fiber_host.c: runs each function of a script's table as a fiber with a C stack of its own, for so
 * many rounds, or until it is ended. In Lua, park() switches to the scheduler, and park(true) never
 * comes back: the fiber's stack is unmapped and its state is left to the collector.
 *
 *   fiber_host SCRIPT pcall|resume [ROUNDS]
 *
 * It switches with swapcontext, or with -DBY_HAND by code of its own. */
#define _GNU_SOURCE
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "../runtimes/any_lua.h"

#define STACK_SIZE (128 << 10)
#define MOST_FIBERS 16

#ifdef BY_HAND
typedef void *context;
void switch_stacks(context *from, context *to);
__asm__(".text; switch_stacks: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static void prepare(context *fresh, char *stack, void (*start)(void)) {
    void (**top)(void) = (void (**)(void))(stack + STACK_SIZE);
    top[-2] = start;
    *fresh = top - 8;
}
#else
typedef ucontext_t context;
#define switch_stacks swapcontext

static void prepare(context *fresh, char *stack, void (*start)(void)) {
    CHECK(getcontext(fresh) == 0);
    fresh->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(fresh, start, 0);
}
#endif

static struct fiber {
    context context;
    char *stack;
    lua_State *state;
    int reference, is_over;
} fibers[MOST_FIBERS], *current;

static context scheduler;
static int resumes;

static int park(lua_State *L) {
    current->is_over = lua_toboolean(L, 1);
    switch_stacks(&current->context, &scheduler);
    return 0;
}

static void run_fiber(void) {
    CHECK((resumes ? resume(current->state, 0) : lua_pcall(current->state, 0, 0, 0)) == 0);
    current->is_over = 1;
    switch_stacks(&current->context, &scheduler);
}

static void start(lua_State *L, int number) {
    current->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(current->stack != MAP_FAILED);
    current->state = lua_newthread(L);
    current->reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_rawgeti(L, 1, number);
    lua_xmove(L, current->state, 1);
    prepare(&current->context, current->stack, run_fiber);
}

static void drop(lua_State *L) {
    munmap(current->stack, STACK_SIZE);
    luaL_unref(L, LUA_REGISTRYINDEX, current->reference);
    *current = (struct fiber){.stack = NULL};
    lua_gc(L, LUA_GCCOLLECT, 0);
}

static int count_functions(lua_State *L) {
    for (int count = 0;; count++) {
        lua_rawgeti(L, 1, count + 1);
        int is_last = lua_isnil(L, -1);
        lua_pop(L, 1);
        if (is_last) return count;
    }
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "park", park);
    CHECK(argc >= 3 && luaL_loadfile(L, argv[1]) == 0 && lua_pcall(L, 0, 1, 0) == 0);
    resumes = strcmp(argv[2], "resume") == 0;
    int count = count_functions(L);
    CHECK(count <= MOST_FIBERS);
    for (int round = 0; argc == 3 || round < atoi(argv[3]); round++) {
        for (current = fibers; current < fibers + count; current++) {
            if (!current->stack) start(L, (int)(current - fibers) + 1);
            switch_stacks(&scheduler, &current->context);
            if (current->is_over) drop(L);
        }
        poll(NULL, 0, 1);
        if (!round) puts("ready"), fflush(stdout);
    }
    puts("done");
    return 0;
}
