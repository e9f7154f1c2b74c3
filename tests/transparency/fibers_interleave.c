/* With C fibers, lua_resume calls on one thread do not return in stack order,
 * and a finished fiber's stack is unmapped under any pointer kept into it. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>

#define FIBERS 2
#define STACK_SIZE (128 << 10)

static ucontext_t scheduler, fibers[FIBERS];
static int current;

static int park(lua_State *L) {
    (void)L;
    swapcontext(&fibers[current], &scheduler);
    return 0;
}

static void run_fiber(void) {
    lua_State *L = new_lua();
    lua_register(L, "park", park);
    lua_State *co = new_coroutine(L, "park() for _ = 1, 5e6 do end");
    int status = counted_resume(co, 0);
    printf("fiber %d: status %d\n", current, status);
    lua_close(L);
}

int main(void) {
    void *stacks[FIBERS];
    for (current = 0; current < FIBERS; current++) {
        stacks[current] =
            mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(stacks[current] != MAP_FAILED && getcontext(&fibers[current]) == 0);
        fibers[current].uc_stack = (stack_t){.ss_sp = stacks[current], .ss_size = STACK_SIZE};
        fibers[current].uc_link = &scheduler;
        makecontext(&fibers[current], run_fiber, 0);
        swapcontext(&scheduler, &fibers[current]);
    }
    for (current = 0; current < FIBERS; current++) {
        swapcontext(&scheduler, &fibers[current]);
        munmap(stacks[current], STACK_SIZE);
    }
    for (volatile long i = 0; i < 20000000; i++) {
    }
    poll(NULL, 0, 5);
    puts("done");
    return 0;
}
