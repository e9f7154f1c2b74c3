/* records.h: what a thread writes into its chunks.
 *
 *   stream = { short | long }
 *   short  = stamp, word(kind, small number, large number)             16 bytes
 *   long   = stamp, word(LP_RECORD_LONG, type, size), payload, padding to 16 bytes
 *
 * records.def lists the kinds and the types. Texts end in a NUL and follow the payload's structure.
 * descriptions.h has the records that describe sources, functions and stacks.
 */
#ifndef LP_WIRE_RECORDS_H
#define LP_WIRE_RECORDS_H

#include <stdbool.h>
#include <stdint.h>

#include "src/wire/descriptions.h"
#include "src/wire/events.h"

#define LP_MAX_TARGET 512 /* longer texts are cut; all three count the NUL */
#define LP_MAX_LABEL 256  /* a name that the program gives */
#define LP_MAX_LOG 8192

/* The low four bits of a word hold the kind of a record that has a small number. The kinds that
 * have none share the last value of those bits, and are told apart by the other twelve. */
#define LP_BARE_RECORD 15

enum {
#define LP_BARE(name, reader) LP_BARE_NUMBER_##name,
#include "src/wire/records.def"
    LP_BARE_KINDS
};

enum lp_record_kind {
    LP_RECORD_LONG = 1,
#define LP_SHORT(name, reader) LP_RECORD_##name,
#include "src/wire/records.def"
    LP_SHORT_KINDS,
#define LP_BARE(name, reader) LP_RECORD_##name = LP_BARE_NUMBER_##name << 4 | LP_BARE_RECORD,
#include "src/wire/records.def"
};

enum lp_record_type {
    LP_LONG_NONE,
#define LP_LONG(name, reader) LP_LONG_##name,
#include "src/wire/records.def"
    LP_LONG_TYPES
};

_Static_assert(LP_SHORT_KINDS <= LP_BARE_RECORD, "four bits hold a kind; make one LP_BARE");
_Static_assert(LP_BARE_KINDS <= 1 << 12 && LP_LONG_TYPES <= 1 << 12 && LP_CACHE_PLACES <= 1 << 12,
               "each is a word's small number");

enum lp_state_news {
    LP_STATE_CLOSED,     /* the address is the global state's */
    LP_STATE_INHERITED,  /* it was running at the fork; perhaps no coroutine */
    LP_STATE_EXISTS,     /* a coroutine that has not been collected when its state closes */
    LP_STATE_CENSUS_END, /* all of those have been listed; the address is the global state's */
    LP_STATE_ENTERED,    /* the host calls into another global state than before, at this address */
    LP_STATE_CLOSING,    /* its heap is about to be freed; the address is the global state's */
    LP_STATE_HOOKED_SWITCH, /* the thread's first switch of C stacks; all of them are recorded */
    LP_STATE_HIDDEN_SWITCH, /* it has switched C stacks where no hook sees that */
    LP_STATE_NEWS
};

/* Added to the address of a PARK if the thread's outermost coroutine is the fiber's own, which
 * then yields by itself. */
#define LP_PARK_WITHIN_FIBER 1

struct lp_record {
    uint64_t stamp;
    uint64_t word;
};

static inline uint64_t lp_word(unsigned kind, unsigned small, uint64_t large) {
    return large << 16 | small << 4 | kind;
}

static inline unsigned lp_word_kind(uint64_t word) {
    return word & ((word & 0xf) == LP_BARE_RECORD ? 0xffff : 0xf);
}

static inline unsigned lp_word_small(uint64_t word) {
    return word >> 4 & 0xfff;
}

static inline uint64_t lp_word_large(uint64_t word) {
    return word >> 16;
}

static inline uint64_t lp_record_padded(uint64_t payload_size) {
    return (payload_size + 15) & ~UINT64_C(15);
}

/* `kind` is as in luaprof.h. `stack` is a place, where errors can only be inferred from it. */
static inline uint64_t lp_zone_word(unsigned kind, unsigned stack) {
    return stack << 8 | (kind & 0xff);
}

/* Enough of a stamp to order two that are days apart. */
static inline uint64_t lp_short_stamp(uint64_t stamp) {
    return stamp << 12 >> 16;
}

static inline bool lp_short_stamp_follows(uint64_t later, uint64_t earlier) {
    return (int64_t)((later - earlier) << 16) > 0;
}

/* The thread's CPU time, and how often it has left the CPU. */
struct lp_usage {
    uint64_t cpu_ns;
    uint32_t sleeps, preemptions;
};

struct lp_long_start {
    uint64_t state; /* tagged */
    uint64_t global;
    uint64_t body; /* a stack of one frame */
};

/* A wrapped call that was slow, and so may have slept, written at its end. */
struct lp_long_wait {
    uint64_t begin_stamp;
    uint32_t target; /* a place; or the subject, if that is a holder */
    uint16_t stack;  /* a place */
    uint8_t call;
    uint8_t is_input : 1;     /* see lp_is_input */
    uint8_t may_end_turn : 1; /* it is a poll if it did not sleep */
};

/* An event whose row in events.def is LP_DIRECT. Text: its own, if it has one. */
struct lp_long_event {
    uint64_t value, extra;
    uint16_t kind, stack; /* the second is a place */
};

/* The thread is about to end. Text: its name. */
struct lp_long_exit {
    struct lp_usage usage;
};

/* Events were dropped from `begin_stamp` until this record. */
struct lp_long_lost {
    uint64_t begin_stamp;
};

enum lp_route { LP_ROUTE_NONE, LP_ROUTE_INTERPOSED, LP_ROUTE_PATCHED };

/* Texts: the version, the file, and why the route is none. */
struct lp_long_runtime {
    uint64_t loads_address; /* of the process's count of loaded chunks */
    uint8_t number, family, release, route;
    uint8_t misses_calls; /* its lua_pcall is not hooked */
};

enum lp_notice {
    LP_NOTICE_LAYOUT,        /* the runtime's structures could not be understood */
    LP_NOTICE_NO_DLOPEN,     /* libraries loaded later cannot be patched */
    LP_NOTICE_NO_LOAD_HOOK,  /* lua_load is not watched, so stacks may be stale */
    LP_NOTICE_MANY_RUNTIMES, /* more than LP_MAX_RUNTIMES */
    LP_NOTICE_CONFINED,      /* the process forbade what recording needs */
    LP_NOTICE_UNREADABLE,    /* the process can no longer read the library */
    LP_NOTICE_OWN_HOOK,      /* the program set or removed a Lua hook, so instructions are missed */
    LP_NOTICE_COMPILED,      /* LuaJIT's compiler is on, and compiled code calls no hook */
    LP_NOTICE_UNCOUNTED,     /* a Lua lacks what counting needs */
    LP_NOTICE_NEWER_API,     /* an object was built with a later luaprof.h */
    LP_NOTICE_HUSHED,        /* something was not described, for fear of a seccomp filter */
    LP_NOTICE_NO_COLLECTOR,  /* a Lua's collector is not hooked */
    LP_NOTICE_NO_CYCLES,     /* it is, but the end of a cycle cannot be told */
    LP_NOTICE_NO_ALLOCATOR,  /* a state's allocator is not hooked */
    LP_NOTICE_UNFOLLOWED,    /* there was no room to follow a sampled block */
    LP_NOTICE_NO_FIBERS,     /* Tarantool's switch of fibers is not hooked */
    LP_NOTICE_HIDDEN_SWITCH, /* see LP_STATE_HIDDEN_SWITCH */
    LP_NOTICE_COUNT
};

struct lp_long_notice {
    uint32_t notice;
};

struct lp_long_value {
    double value;
    uint32_t label;
};

/* Times are monotonic. Texts: the names of its path, from the outermost. */
struct lp_long_gpu_zone {
    uint64_t begin, end;
};

#endif
