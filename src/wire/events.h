/* events.h: the numbers and the fields of the kinds of event in events.def. Safe in the target. */
#ifndef LP_WIRE_EVENTS_H
#define LP_WIRE_EVENTS_H

#include <stdint.h>

enum lp_field {
    LP_THREAD = 1,
    LP_COROUTINE = 2,
    LP_STACK = 4,
    LP_VALUE = 8,
    LP_EXTRA = 16,
    LP_TEXT = 32,
    /* The same as the first two, and the event is ignored unless that one is alive. */
    LP_OF_THREAD = LP_THREAD | 64,
    LP_OF_COROUTINE = LP_COROUTINE | 128,
    /* The library writes it as an LP_LONG_EVENT. The merge adds the thread, and the coroutine that
     * is running. */
    LP_DIRECT = 256,
    /* A value that is how long the event took. The library gives the stamp of its beginning. */
    LP_LENGTH = LP_VALUE | 512,
    /* An extra that is a stack too. Only the launcher makes such events. */
    LP_SECOND_STACK = LP_EXTRA | 1024,
};

enum lp_event_kind {
    LP_EVENT_NONE,
#define LP_EVENT(name, fields, applier) LP_EVENT_##name,
#include "src/wire/events.def"
    LP_EVENT_COUNT
};

static const uint16_t lp_event_fields[LP_EVENT_COUNT] = {
#define LP_EVENT(name, fields, applier) [LP_EVENT_##name] = (fields),
#include "src/wire/events.def"
};

static inline int lp_event_has(enum lp_event_kind kind, enum lp_field field) {
    return (lp_event_fields[kind] & field) == field;
}

/* What a sample may weigh, besides CPU time. Recordings store these numbers. */
enum lp_substance {
    LP_SAMPLED_BYTES, /* allocated; a multiple of the memory rate, and so an estimate */
    LP_EXACT_BYTES,   /* allocated in one block, so large that none is missed */
    LP_SUBSTANCES
};

#endif
