/* zone.c: times a zone of luaprof.h, two reads of the clock that luaprof uses, two empty calls,
 * and a zone whose name the compiler cannot know, in turns. Prints the median nanoseconds of each.
 * It rests between rounds, so that the launcher keeps up and every zone is recorded. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/luaprof.h"
#include "src/wire/stamp.h"

#define BATCH 20000
#define ROUNDS 201

enum { ZONE, CLOCK, EMPTY, VARIABLE, KINDS };

static const char *volatile variable_name = "update physics";

__attribute__((noinline)) static void empty(const char *name) {
    __asm__ volatile("" : : "r"(name) : "memory");
}

static double time_batch(int kind) {
    uint64_t start = lp_monotonic();
    for (int i = 0; kind == ZONE && i < BATCH; i++) {
        luaprof_begin_zone("update physics");
        luaprof_end_zone();
    }
    for (int i = 0; kind == CLOCK && i < BATCH; i++) {
        __asm__ volatile("" : : "r"(lp_stamp(LP_CLOCK_COUNTER)));
        __asm__ volatile("" : : "r"(lp_stamp(LP_CLOCK_COUNTER)));
    }
    for (int i = 0; kind == EMPTY && i < BATCH; i++) {
        empty("update physics");
        empty(NULL);
    }
    for (int i = 0; kind == VARIABLE && i < BATCH; i++) {
        luaprof_begin_zone(variable_name);
        luaprof_end_zone();
    }
    return (double)(lp_monotonic() - start) / BATCH;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(void) {
    static double times[KINDS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < KINDS; turn++) {
            int kind = (round + turn) % KINDS;
            times[kind][round] = time_batch(kind);
        }
        usleep(10000);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        qsort(times[kind], ROUNDS, sizeof **times, ascending);
        printf("%.2f ", times[kind][ROUNDS / 2]);
    }
    printf("%d\n", 2 * ROUNDS * BATCH);
    return 0;
}
