/* image.h: what intake knows of a process between two execs: its Luas and their heaps. */
#ifndef LP_COLLECT_TRACKS_IMAGE_H
#define LP_COLLECT_TRACKS_IMAGE_H

#include "cli/collect/queue/lanes.h"
#include "cli/native/space.h"
#include "cli/process/code.h"
#include "src/lua/aborts.h"
#include "src/lua/global.h"
#include "src/lua/running.h"
#include "src/wire/pool.h"

struct lp_remote_runtime {
    struct lp_lua_layout layout; /* its family is LP_LUA_NONE if there is no such runtime */
    uint64_t loads_address;
    struct lp_jit_offsets jit;
    struct lp_compiler_offsets compiler;
    bool is_hooked; /* else its main threads are watched from outside */
};

/* What cli/collect/peek/vms.c keeps of a Lua state. */
struct lp_heap_visits {
    uint64_t next;
    uint64_t state; /* one of its lua_States, or 0 */
    uint8_t count;
    bool is_found; /* by an attachment */
    bool has_libraries, is_named, is_closing, is_closed;
};

/* One of LuaJIT's traces, whose end may show a flush. */
struct lp_trace_witness {
    uint64_t key, code, first_bytes;
    uint32_t number;
};

/* A Lua's global state. */
struct lp_watched_heap {
    uint64_t address;
    uint8_t runtime;
    uint64_t bytes, next_counter;
    uint64_t sign, looked_at;                 /* see lp_lua_collection_sign */
    uint64_t changed_after[LP_SIGNS_TO_FREE]; /* the looks before its last changes, oldest first */
    uint32_t surveyed;                        /* the coroutine at which the last survey stopped */
    struct lp_heap_visits visits;
    uint32_t next_trace; /* this and the next two are for peek/jit.c */
    uint64_t compiler_seen_at;
    struct lp_trace_witness witness;
};

struct lp_process_image {
    struct lp_image shared;
    char name[17];
    char *folder; /* its working directory at first sight */
    struct lp_remote_runtime runtimes[LP_MAX_RUNTIMES];
    struct lp_map frames; /* a frame as read from outside, to a stack of that one frame */
    uint64_t loads;       /* the count for which `frames` holds */
    struct lp_known_code code;
    struct lp_address_space space;
    bool has_interpreter; /* a capture has shown where */
    LP_ARRAY(struct lp_watched_heap) heaps;
    struct lp_map heap_numbers; /* a global state's key to its place in `heaps` plus 1 */
    uint64_t surveyed_at;
    uint64_t visit_round, last_visited; /* for peek/vms.c */
    bool refuses_reading;
    bool is_outside; /* it has no library of ours */
};

/* Both may give NULL. */
struct lp_watched_heap *lp_heap_find(const struct lp_process_image *image, uint32_t key);
struct lp_watched_heap *lp_heap_add(struct lp_process_image *image, uint64_t tagged_state,
                                    uint64_t global);

/* What was garbage before this time has been freed by now. */
static inline uint64_t lp_heap_settled(const struct lp_watched_heap *heap) {
    return heap ? heap->changed_after[0] : 0;
}

void lp_image_free(struct lp_process_image *image);

#endif
