/* inspection.h: what is known of the Luas of a running process. inspect.h fills it in. */
#ifndef LP_INSPECT_INSPECTION_H
#define LP_INSPECT_INSPECTION_H

#include "cli/inspect/maps.h"
#include "cli/inspect/pages.h"
#include "cli/process/remote.h"
#include "src/lua/running.h"

struct lp_found_runtime {
    struct lp_lua_layout layout; /* fitted as far as the process gave evidence */
    char version[48];
    char *file;
    uint64_t start, end; /* of the file's mappings */
    struct lp_jit_offsets jit;
};

enum lp_found_status {
    LP_FOUND_IDLE,      /* it has no frames: new, finished, or a main thread between calls */
    LP_FOUND_SUSPENDED, /* in a yield */
    LP_FOUND_ACTIVE,    /* running, or waiting for one that it resumed */
    LP_FOUND_FAILED,
};

/* A lua_State. Those of one global state follow each other, the main thread first. */
struct lp_found_state {
    uint64_t address, global;
    uint64_t c_frame;     /* of an active one: an address on the C stack that runs it, lower for one
                             that runs inside another; or 0 */
    uint64_t call;        /* of an active one: its innermost frame */
    uint64_t allocator;   /* of one among the `mains`; 0 if unknown */
    uint32_t stack, body; /* 0 if there is none; a body is a stack of one frame */
    uint32_t name;        /* the text of its fiber's, or 0 */
    uint8_t runtime;      /* its place in `runtimes` */
    uint8_t status;       /* enum lp_found_status */
    bool is_main;
    bool is_on_fiber; /* of Tarantool; it counts as suspended while that is parked */
    bool estimated;   /* its innermost frame, or the line of that, is inferred */
};

struct lp_inspection {
    pid_t pid;
    LP_ARRAY(struct lp_found_runtime) runtimes;
    LP_ARRAY(struct lp_found_state) states;
    bool is_whole;           /* no list changed under every attempt to read it */
    bool has_unknown_layout; /* a list could not be read even though it stood still */
    pid_t reader;            /* a thread that is alive, through which the memory is read */
    struct lp_maps maps;
    LP_ARRAY(struct lp_found_state) mains; /* only their addresses, runtimes and allocators */
    struct lp_remote *remote;
    struct lp_pages pages;
    bool keeps_pages; /* after a listing, for a walk of the heap that follows it */
};

#endif
