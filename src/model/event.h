/* event.h: one thing that happened. The collector makes events, a recording stores them, and the
 * model turns them into states.
 *
 * Events come in order of time, which counts nanoseconds from the start of the recording. A thread
 * or a coroutine is named by a handle: a small number from 1, given to another after its end.
 */
#ifndef LP_MODEL_EVENT_H
#define LP_MODEL_EVENT_H

#include <stdbool.h>
#include <stdint.h>

#include "src/wire/events.h"

#define LP_MAX_THREADS (1u << 20) /* alive at once */
#define LP_MAX_COROUTINES (1u << 25)

enum lp_scheduler { LP_SCHEDULER_PROC, LP_SCHEDULER_PERF };

/* What the kernel says of a thread. */
enum lp_cpu {
    LP_CPU_RUNNING,
    LP_CPU_PREEMPTED,
    LP_CPU_ASLEEP,
    LP_CPU_UNKNOWN,
    LP_CPU_STOPPED /* by a signal or a debugger */
};

#define LP_WAIT_ON_INPUT 0x100 /* for standard input, and for nothing else */

enum lp_sample_flag {
    LP_SAMPLE_ESTIMATED = 1,    /* the innermost frame, or its line, may be stale or inlined */
    LP_SAMPLE_TORN = 2,         /* the stack changed under every read, so there is none */
    LP_SAMPLE_NEW_TURN = 4,     /* a turn of the loop may have ended, unrecorded, since the last */
    LP_SAMPLE_COMPILED = 8,     /* LuaJIT ran a trace, or C that a trace called */
    LP_SAMPLE_INTERPRETED = 16, /* LuaJIT ran its interpreter */
    LP_SAMPLE_ONLY_LINE = 64,   /* of an estimate: the function is certain, but not its line */
    /* The function in the registers, or its callers, were not found in any stack that was read. */
    LP_SAMPLE_UNJOINED = 128,
};

static inline bool lp_doubts_function(unsigned sample_flags) {
    return sample_flags & LP_SAMPLE_ESTIMATED && !(sample_flags & LP_SAMPLE_ONLY_LINE);
}

enum lp_loop_flag { LP_LOOP_POLLS = 1, LP_LOOP_IN_COROUTINE = 2, LP_LOOP_IS_PACED = 4 };

enum lp_fate {
    LP_FATE_FINISHED, /* it returned, or was closed */
    LP_FATE_FAILED,
    LP_FATE_COLLECTED, /* the program dropped it */
    LP_FATE_OUTLIVED,  /* its state, its process or the recording ended first */
};

enum lp_zone_ending {
    LP_ZONE_CLOSED,     /* by its own end */
    LP_ZONE_FAILED,     /* by an error */
    LP_ZONE_UNBALANCED, /* by the end of an outer zone, or of its coroutine */
    LP_ZONE_OUTLIVED,   /* its thread or the window ended first */
    LP_ZONE_CUT,        /* its coroutine was still suspended at the end, or events were lost */
    LP_ZONE_ENDINGS
};

/* What could not be measured in some Lua. */
enum lp_memory_gap { LP_MISSES_COLLECTOR = 1, LP_MISSES_ALLOCATIONS = 2, LP_MISSES_FREES = 4 };

/* `heap` numbers the Lua states of a process from 1. A major collection can free any object. */
static inline uint64_t lp_collection_word(uint32_t heap, uint32_t cycles, int is_major) {
    return (uint64_t)cycles << 16 | (uint64_t)(heap & 0x7fff) << 1 | (is_major != 0);
}

/* Small numbers of either sign are stored short. */
static inline uint64_t lp_signed_bits(int64_t value) {
    return value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
}

/* With the bytes reversed, round numbers are stored short. */
static inline uint64_t lp_gauge_bits(double value) {
    union {
        double value;
        uint64_t bits;
    } both = {.value = value};
    return __builtin_bswap64(both.bits);
}

static inline double lp_gauge_value(uint64_t bits) {
    union {
        double value;
        uint64_t bits;
    } both = {.bits = __builtin_bswap64(bits)};
    return both.value;
}

struct lp_event {
    uint64_t time;
    enum lp_event_kind kind;
    uint32_t thread, coroutine, stack;
    uint64_t value, extra;
    const char *text; /* lent for the call that passes the event */
};

struct lp_sink {
    void (*put)(struct lp_sink *sink, const struct lp_event *event);
};

#endif
