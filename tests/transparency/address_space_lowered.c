/* A program that lowers its own RLIMIT_AS, as a shell does for `ulimit -v`, must keep its memory
 * although the profiler's mappings were made before. */
#include "common.h"
#include <sys/resource.h>

#define MIB (1L << 20)

int main(void) {
    lua_State *co = new_coroutine(new_lua(), "while true do coroutine.yield() end");
    CHECK(counted_resume(co, 0) == LUA_YIELD);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 * MIB, 64 * MIB}) == 0);
    void *memory = mmap(NULL, 40 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("40 MiB fits: %s\n", yes_no(memory != MAP_FAILED));
    CHECK(counted_resume(co, 0) == LUA_YIELD);
    return 0;
}
