/* busy_allocators.c: threads that make, use and close Lua states without a rest, and fork.
 *
 * Every other state has an allocator that keeps accounts and runs out of memory. It says "ok" at
 * the start, and for each line of input once every thread has done more rounds. It fails if a
 * result or an account is wrong.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "any_lua.h"

#define THREADS 2
#define LIMIT (256 << 10)
#define ROUNDS_TO_A_FORK 4

static const char script[] =
    "if jit then jit.off() end\n" /* or a fork may find the lock of libgcc's unwinder taken */
    "local kept, sum = {}, 0\n"
    "local function deep(n) if n == 0 then return { 1 } end return { deep(n - 1)[1] + 1 } end\n"
    "for i = 1, 200 do kept[i % 20 + 1] = coroutine.wrap(deep)(i % 30)[1] .. 'x' end\n"
    "for _, text in ipairs(kept) do sum = sum + tonumber(text:sub(1, -2)) end\n"
    "assert(not pcall(function() local s = 'xy' for _ = 1, 18 do s = s .. s end error() end))\n"
    "collectgarbage()\n"
    "return sum";

static atomic_bool is_over;
static atomic_long rounds[THREADS];

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
    size_t *in_use = data, had = block ? old_size : 0;
    if (size > had && size > LIMIT) return NULL;
    *in_use += size - had;
    if (size) return realloc(block, size);
    free(block);
    return NULL;
}

static void work(lua_State *state) {
    CHECK(luaL_dostring(state, script) == 0);
    CHECK(lua_tonumber(state, -1) == 230);
}

static void work_in_child(lua_State *state) {
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        work(state);
        lua_close(state);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *run(void *counter) {
    for (atomic_long *round = counter; !is_over; ++*round) {
        size_t in_use = 0;
        lua_State *state = *round % 2 ? new_state(allocate, &in_use) : luaL_newstate();
        CHECK(state != NULL);
        luaL_openlibs(state);
        work(state);
        if (round == rounds && *round % ROUNDS_TO_A_FORK == 1) work_in_child(state);
        lua_close(state);
        CHECK(in_use == 0);
    }
    return NULL;
}

static void await_rounds(void) {
    for (int i = 0; i < THREADS; i++)
        for (long goal = rounds[i] + ROUNDS_TO_A_FORK + 1; rounds[i] < goal;) usleep(1000);
    puts("ok");
    fflush(stdout);
}

int main(void) {
    pthread_t threads[THREADS];
    char line[64];
    lua_State *lasting = new_lua(); /* so that an attachment always finds a Lua */
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run, &rounds[i]);
    do await_rounds();
    while (fgets(line, sizeof line, stdin));
    is_over = 1;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    lua_close(lasting);
    return 0;
}
