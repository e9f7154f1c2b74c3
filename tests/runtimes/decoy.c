/* decoy.c: no Lua, but its messages, and a function that takes and does what lua_resume does,
 * except to run anything in protected mode. */
#include <math.h>
#include <stdio.h>
#include <string.h>

struct state {
    char before[10], status;
};

static void announce(struct state *state) {
    printf("%d\n", state->status);
}

__attribute__((noipa)) static void call(struct state *state, void (*function)(struct state *),
                                        int *count) {
    while ((*count)--) function(state);
}

__attribute__((noipa)) static int resume(struct state *state, struct state *from, int count,
                                         int *results) {
    if (from->status) return puts("cannot resume non-suspended coroutine");
    call(state, announce, &count);
    state->status = 1;
    return *results = count;
}

int main(int argc, char **argv) {
    struct state state = {0}, from = {0};
    int results;
    if (pow(argc, argc) > 1 && strcoll(argv[0], argv[1]))
        printf("attempt to yield across a C-call boundary, attempt to perform arithmetic on, "
               "variable '%s' got a non-closable value\n",
               argv[1]);
    return resume(&state, &from, argc, &results) != -1;
}
