/* objects.h: the program and libraries of another process, as far as loading ours depends on them.
 * All is read while the process runs, so that little is left for when a thread stands still. */
#ifndef LP_ATTACH_OBJECTS_H
#define LP_ATTACH_OBJECTS_H

#include <elfutils/libdwfl.h>

#include "cli/attach/machine.h"
#include "cli/inspect/maps.h"
#include "cli/process/remote.h"

enum lp_libc_function { LP_DLOPEN, LP_DLERROR, LP_SYSCALL, LP_ERRNO_LOCATION, LP_LIBC_FUNCTIONS };

struct lp_range {
    uint64_t start, end;
};

typedef LP_ARRAY(struct lp_range) lp_ranges;

struct lp_objects {
    struct lp_maps maps;
    Dwfl *dwfl;
    struct lp_remote remote;

    struct lp_range libc, vdso, library; /* the last is ours; each may be empty */
    struct lp_range loader;              /* in musl, which is its own, only dlopen */
    struct lp_range libpthread;          /* a part of libc, before glibc 2.34 */
    struct lp_range allocator;           /* the object whose malloc the loader calls */
    uint64_t malloc, free;
    uint64_t musl_dladdr; /* which takes the loader's lock, and does little else */
    uint64_t musl_set_cancel_state;
    bool allocator_is_library, has_thread_sanitizer, has_musl;
    lp_ranges luas;            /* code that is certainly a Lua's, if that object is not libc */
    lp_ranges allocating;      /* its functions that allocate or free */
    lp_ranges plain;           /* those of libc that take no lock of their own */
    lp_ranges idling;          /* those of musl in which a wait on a futex is for no lock */
    lp_ranges excluding_forks; /* those of musl that may sleep under a lock that fork takes */
    struct lp_range loader_data;
    uint64_t debug;                        /* the loader's struct r_debug */
    uint64_t debug_pointer;                /* where musl keeps that address */
    uint64_t functions[LP_LIBC_FUNCTIONS]; /* before glibc 2.34 there is no LP_DLERROR */
    struct lp_range main_start;            /* the function of libc that calls main */
    uint64_t errno_offset, dlerror_offset; /* in its thread-local data; the second may be 0 */
    uint64_t spare_code; /* LP_SPARE_CODE_SIZE bytes that can run, and that nothing uses */
    uint64_t control;    /* in our library */
    uint64_t list;       /* lp_objects_list, when this was read */
};

static inline bool lp_has_own_allocator(const struct lp_objects *objects) {
    return objects->allocator.start != objects->libc.start;
}

static inline bool lp_range_has(struct lp_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

bool lp_ranges_have(const lp_ranges *ranges, uint64_t address);

/* Returns NULL, with errno, if the process cannot be read. */
struct lp_objects *lp_objects_read(pid_t pid);
void lp_objects_free(struct lp_objects *objects);

/* A hash of the loader's list as it is now; 0 while that is changing. */
uint64_t lp_objects_list(struct lp_objects *objects);

/* Whether a thread, or with 0 any, holds a lock of the loader. */
bool lp_objects_holds_loader(struct lp_objects *objects, pid_t tid);

#endif
