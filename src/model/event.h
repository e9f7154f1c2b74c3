/* event.h: one thing that happened. The collector makes events, a recording stores them, and the
 * model turns them into states.
 *
 * Events come in order of time, which counts nanoseconds from the start of the recording. A thread
 * or a coroutine is named by a handle: a small number from 1, given to another after its end.
 */
#ifndef LP_MODEL_EVENT_H
#define LP_MODEL_EVENT_H

#include <stdint.h>

#define LP_MAX_THREADS (1u << 20) /* alive at once */
#define LP_MAX_COROUTINES (1u << 25)

enum lp_field {
    LP_THREAD = 1,
    LP_COROUTINE = 2,
    LP_STACK = 4,
    LP_VALUE = 8,
    LP_EXTRA = 16,
    LP_TEXT = 32,
};

/* X(name, fields). Recordings store these numbers, so new kinds go at the end. */
#define LP_EVENT_KINDS(X)                                                                          \
    /* value: the wall clock at time 0; text: the host */                                          \
    X(BEGIN, LP_VALUE | LP_TEXT)                                                                   \
    /* value: its place in the command */                                                          \
    X(ARGUMENT, LP_VALUE | LP_TEXT)                                                                \
    /* value: enum lp_scheduler */                                                                 \
    X(SCHEDULER, LP_VALUE)                                                                         \
    /* value: the samples a second that were asked for */                                          \
    X(SAMPLING, LP_VALUE)                                                                          \
    /* value: the pid; extra: enum lp_route; text: the version, a newline, and the file */         \
    X(RUNTIME, LP_VALUE | LP_EXTRA | LP_TEXT)                                                      \
    X(WARNING, LP_TEXT)                                                                            \
    /* value: the number of events lost; extra: of events that came late, and were moved */        \
    X(LOST, LP_VALUE | LP_EXTRA)                                                                   \
    /* value: the command's wait status plus 1, or 0 if it was still running */                    \
    X(END, LP_VALUE)                                                                               \
    /* value: the pid; extra: the tid */                                                           \
    X(THREAD, LP_THREAD | LP_VALUE | LP_EXTRA)                                                     \
    X(THREAD_NAME, LP_THREAD | LP_TEXT)                                                            \
    /* value: 1 if it was cut off: killed, or still running at the end of the recording */         \
    X(THREAD_END, LP_THREAD | LP_VALUE)                                                            \
    /* value: enum lp_cpu */                                                                       \
    X(CPU, LP_THREAD | LP_VALUE)                                                                   \
    /* value: enum lp_call_kind, perhaps with LP_WAIT_ON_INPUT; */                                 \
    /* text: the call, a newline, and its file, pipe or peer */                                    \
    X(WAIT, LP_THREAD | LP_STACK | LP_VALUE | LP_TEXT)                                             \
    /* stack: the wait's, if it was unknown at its start */                                        \
    X(WAIT_END, LP_THREAD | LP_STACK)                                                              \
    /* value: 1 where the thread's events start to be lost, and 0 where that ends */               \
    X(GAP, LP_THREAD | LP_VALUE)                                                                   \
    /* stack: the body; value: the pid; extra: its number in the process */                        \
    X(COROUTINE, LP_COROUTINE | LP_STACK | LP_VALUE | LP_EXTRA)                                    \
    X(RESUME, LP_THREAD | LP_COROUTINE)                                                            \
    /* it runs without a resume: it is being closed, or ran at a fork or a segment's start; */     \
    /* without a thread, its state is unknown; value: 1 if it is known to have yielded before */   \
    X(ENTER, LP_THREAD | LP_COROUTINE | LP_VALUE)                                                  \
    X(YIELD, LP_COROUTINE | LP_STACK)                                                              \
    /* value: enum lp_fate */                                                                      \
    X(COROUTINE_END, LP_COROUTINE | LP_VALUE)                                                      \
    /* coroutine: the one whose stack it is, or 0; value: enum lp_sample_flag */                   \
    X(SAMPLE, LP_THREAD | LP_COROUTINE | LP_STACK | LP_VALUE)                                      \
    /* text: its name */                                                                           \
    X(COUNTER, LP_VALUE | LP_TEXT)                                                                 \
    /* a suspended coroutine has outlived two collections, so the program holds on to it */        \
    X(HELD, LP_COROUTINE)                                                                          \
    /* in a snapshot: the thread has an event loop, run by the coroutine if any; */                \
    /* stack: its wait's; value: enum lp_loop_flag, and from bit 8 that wait's level plus 1; */    \
    /* extra: its lp_site_key */                                                                   \
    X(LOOP, LP_THREAD | LP_COROUTINE | LP_STACK | LP_VALUE | LP_EXTRA)                             \
    /* value: stalls longer than this were looked for while recording */                           \
    X(STALL_LIMIT, LP_VALUE)                                                                       \
    /* instructions are counted; text: why the count cannot be trusted, if so */                   \
    X(COUNTING, LP_TEXT)                                                                           \
    /* the same instructions twice: those lately run at a stack, and on a thread */                \
    X(STACK_INSTRUCTIONS, LP_STACK | LP_VALUE)                                                     \
    X(THREAD_INSTRUCTIONS, LP_THREAD | LP_VALUE)                                                   \
    /* a zone of the coroutine, or without one of the thread; stack: its path of labels */         \
    X(ZONE, LP_THREAD | LP_COROUTINE | LP_STACK)                                                   \
    /* their innermost one ends; value: enum lp_zone_ending */                                     \
    X(ZONE_END, LP_THREAD | LP_COROUTINE | LP_VALUE)                                               \
    /* stack: its path; value: how long ago it began; extra: its length */                         \
    X(GPU_ZONE, LP_THREAD | LP_STACK | LP_VALUE | LP_EXTRA)                                        \
    /* a counter of the program's own; stack: its label; value: lp_gauge_bits */                   \
    X(GAUGE, LP_STACK | LP_VALUE)                                                                  \
    /* a frame ends; value: its length */                                                          \
    X(GAME_FRAME, LP_THREAD | LP_VALUE)                                                            \
    X(LOG, LP_THREAD | LP_COROUTINE | LP_TEXT)                                                     \
    /* stack: its body, under the name that the program has given it; 0 for its own again */       \
    X(COROUTINE_NAME, LP_COROUTINE | LP_STACK)                                                     \
    /* text: which Lua ran unrecorded, and why */                                                  \
    X(BLIND_SPOT, LP_TEXT)                                                                         \
    /* value: how many calls from C into Lua are now open; stack: the callee of one that ended */  \
    X(DEPTH, LP_THREAD | LP_STACK | LP_VALUE)                                                      \
    /* a wait that did not sleep; value: enum lp_call_kind; text: the call */                      \
    X(POLL, LP_THREAD | LP_STACK | LP_VALUE | LP_TEXT)                                             \
    /* a call that `require` made has returned; value: its length; text: the module */             \
    X(MODULE, LP_THREAD | LP_VALUE | LP_TEXT)                                                      \
    /* the thread began before the recording, or the segment, did */                               \
    X(UNDER_WAY, LP_THREAD)

enum lp_event_kind {
    LP_EVENT_NONE,
#define LP_EVENT_ENUM(name, fields) LP_EVENT_##name,
    LP_EVENT_KINDS(LP_EVENT_ENUM) LP_EVENT_COUNT
};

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
    LP_SAMPLE_ESTIMATED = 1, /* the innermost frame is */
    LP_SAMPLE_TORN = 2,      /* the stack changed under every read, so there is none */
    LP_SAMPLE_NEW_TURN = 4,  /* a turn of the loop may have ended, unrecorded, since the last */
};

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
