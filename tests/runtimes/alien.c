/* alien.c: a program with just enough of Lua 5.4's names to be taken for it, and none of its
 * structures. For each line of input it resumes one coroutine 100 times, and says "ok". */
#include <stdio.h>

const char lua_ident[] = "Lua 5.4.4";

static long coroutine[64];

__attribute__((noinline)) int lua_status(const long *state) {
    return state == coroutine;
}

__attribute__((noinline)) int lua_resume(long *state, void *from, int arguments, int *results) {
    state[32] += from != NULL;
    state[33] += arguments;
    *results = 0;
    return 1;
}

int main(void) {
    int (*volatile resume)(long *, void *, int, int *) = lua_resume;
    char line[64];
    int results;
    while (puts("ok") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin))
        for (int i = 0; i < 100; i++) resume(coroutine, NULL, 0, &results);
    return 0;
}
