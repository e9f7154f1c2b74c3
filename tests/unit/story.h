/* story.h: lists of events, written out or random, to play into a model or a recording. */
#ifndef LP_TESTS_STORY_H
#define LP_TESTS_STORY_H

#include "src/record/reader.h"
#include "tests/unit/tally.h"

#define STORY_PID 77
#define STORY_WALL_START UINT64_C(1700000000123456789)

/* The stacks that every story has. */
enum { WORKER_BODY = 1, RARE_BODY, IN_WORKER, IN_RECEIVE, STORY_STACKS = IN_RECEIVE };

void story_add_stacks(struct lp_names *names);

/* After those, very many that nothing uses, and then copies of them. Returns what to add to an id
 * to get its copy's. */
uint32_t story_add_late_stacks(struct lp_names *names);

/* A thread's tid and a coroutine's number are their handles. */
#define EVENT(at, name, ...) ((struct lp_event){.time = (at), .kind = LP_EVENT_##name, __VA_ARGS__})
#define THREAD(at, id) EVENT(at, THREAD, .thread = (id), .value = STORY_PID, .extra = (id))
#define COROUTINE(at, id, body)                                                                    \
    EVENT(at, COROUTINE, .coroutine = (id), .stack = (body), .value = STORY_PID, .extra = (id))
#define RESUME(at, on, id) EVENT(at, RESUME, .thread = (on), .coroutine = (id))
#define YIELD(at, id) EVENT(at, YIELD, .coroutine = (id), .stack = IN_RECEIVE)
#define END(at, id, fate) EVENT(at, COROUTINE_END, .coroutine = (id), .value = LP_FATE_##fate)
#define CPU(at, on, cpu) EVENT(at, CPU, .thread = (on), .value = LP_CPU_##cpu)
#define GAP(at, on, opens) EVENT(at, GAP, .thread = (on), .value = (opens))
#define LOOP_WAIT(at, on, call_kind, call)                                                         \
    EVENT(at, WAIT, .thread = (on), .value = (call_kind), .text = (call), .stack = RARE_BODY)
#define WAIT(at, on, call_kind, call)                                                              \
    EVENT(at, WAIT, .thread = (on), .stack = IN_WORKER, .value = (call_kind), .text = (call))

struct story {
    struct lp_event *items;
    size_t count, capacity;
    uint64_t end;
};

struct story story_of(const struct lp_event *events, size_t count, uint64_t end);

#define STORY(end, ...)                                                                            \
    story_of((struct lp_event[]){__VA_ARGS__}, LP_COUNT(((struct lp_event[]){__VA_ARGS__})), end)

/* Events of a few threads and coroutines, in an order that need not make sense. */
struct story story_random(uint64_t seed, size_t count);

/* The same, with samples, zones, given names, frames, counters and memory among them. A zone's path
 * is IN_WORKER, or IN_RECEIVE within that, as the collector would have it. A GPU's is RARE_BODY. */
struct story story_annotated(uint64_t seed, size_t count);

/* The whole for an even seed, and its middle third for an odd one. */
static inline struct lp_window story_window(struct story story, int seed) {
    return seed % 2 ? (struct lp_window){story.end / 3, story.end / 3 * 2} : LP_WHOLE;
}

/* The finished tally of the story's window, with no recording between. */
struct tally *story_play(struct story story, struct lp_window window);

/* A whole recording in a file that has no name. With `cut_every`, segments have so many events. */
struct lp_recording story_record(struct story story, size_t cut_every);

#endif
