/* attach.h: how the launcher starts a library that it has loaded into a running process.
 *
 * The library exports one struct lp_control. Its `start` changes none of the program's code or
 * pointers, since other threads are running. It lists the changes as edits. The launcher makes
 * them with all threads stopped, and later undoes them without running any code in the target.
 */
#ifndef LP_WIRE_ATTACH_H
#define LP_WIRE_ATTACH_H

#include "src/wire/pool.h"

#define LP_LIBRARY_STEM "libluaprof-preload"
#define LP_CONTROL_SYMBOL "luaprof_control"

/* It applies only where the bytes are still `before`, and is undone only where they are `after`. */
struct lp_edit {
    uint64_t address, before, after;
    uint32_t size;      /* up to 8 bytes; 0 for no edit */
    uint32_t displaced; /* bytes of instructions, inside which no thread may stand */
};

/* Places among the edits. Jumps outlast an attachment; pointers are listed afresh for each. */
enum {
    LP_EDIT_LOADER,
    LP_EDIT_STDIO,
    LP_EDIT_ALLOCATORS = LP_EDIT_STDIO + 3,
    LP_EDIT_RUNTIMES = LP_EDIT_ALLOCATORS + LP_MAX_ALLOCATORS,
    LP_EDITS_A_RUNTIME = 20,
    LP_EDIT_POINTERS = LP_EDIT_RUNTIMES + LP_MAX_RUNTIMES * LP_EDITS_A_RUNTIME,
    LP_MAX_EDITS = 8192
};

/* While the edits stand, the loader binds `real` as `wrapper`, so that may spread to other slots.
 */
struct lp_redirect {
    uint64_t real, wrapper;
};

#define LP_MAX_REDIRECTS 160

enum lp_start_result { LP_STARTED, LP_START_BUSY, LP_START_NO_MEMORY };

struct lp_control {
    uint32_t version; /* LP_WIRE_VERSION; first in every version */
    uint32_t filters; /* of seccomp, under which it has survived being started */
    uint32_t edit_count, redirect_count;
    uint64_t image; /* as the process's slots will state it */
    /* At a point where the thread could call dlopen. `fd` holds a pool, and stays open. */
    long (*start)(int fd, uint32_t chunks);
    /* Once the pool is closed, unmaps it. At the same kind of point. */
    void (*release)(void);
    struct lp_redirect redirects[LP_MAX_REDIRECTS];
    struct lp_edit *edits;
};

#endif
