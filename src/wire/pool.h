/* pool.h: the shared memory between the profiled processes and the launcher.
 *
 * A pool is a header, an array of slots and an array of chunks. A thread owns one slot, which
 * says what it is doing now, and a list of chunks, which hold what it did (records.h). Threads
 * claim slots and chunks by setting a bit; once the claim is counted only the launcher
 * clears it, after zeroing the slot or the chunk's header.
 *
 * Neither side trusts what it reads here. Each keeps the geometry and its own positions in
 * private memory, and checks every index and length against them. Seals and counts of claims add
 * nothing new: they let the reader tell when the program has written here.
 */
#ifndef LP_WIRE_POOL_H
#define LP_WIRE_POOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/wire/answers.h"
#include "src/wire/calls.h"

/* Raise the number on any change to a file in this folder, except a new row of calls.def. */
#define LP_WIRE_VERSION ((uint32_t)12 << 8 | LP_CALL_COUNT)

/* "FILTERS," and the pools, largest first, as comma-separated "HOLDER:ID:KEY:CHUNKS", all in
 * hexadecimal. A process with more seccomp filters than FILTERS leaves them alone. ID is a System V
 * segment if HOLDER is 0, and else a descriptor of that process, for a memfd of LP_POOL_FILE. KEY
 * tells it from a later pool with the same id. */
#define LP_POOLS_VARIABLE "LUAPROF_POOLS"

/* The folder of luaprof's modules for Lua. */
#define LP_MODULES_VARIABLE "LUAPROF_MODULES"
#define LP_POOL_FILE "luaprof-pool"

#define LP_POOL_MAX_CHUNKS 65536  /* a pool has a multiple of 64 chunks, and as many slots */
#define LP_POOL_USUAL_CHUNKS 4096 /* a process maps more only for over a thousand threads */
#define LP_POOL_MIN_CHUNKS 64
#define LP_POOL_LIMIT_SHARE 16 /* a process maps at most this fraction of its address space */
#define LP_CHUNK_SIZE 32768
#define LP_CHUNK_CAPACITY (LP_CHUNK_SIZE - 64)

/* Addresses fit in 48 bits. A "tagged state" is a lua_State's address with the number of its
 * runtime above them. */
#define LP_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define LP_RUNTIME_SHIFT 56
#define LP_MAX_RUNTIMES 16
#define LP_MAX_ALLOCATORS 16

#define LP_CONSOLE_LINES 8
#define LP_CONSOLE_LINE 256

enum lp_clock { LP_CLOCK_MONOTONIC, LP_CLOCK_COUNTER };

/* The launcher's monotonic time, and the real time at which that was 0. See lp_clock_shift. */
struct lp_beacon {
    _Atomic uint64_t monotonic, epoch;
};

struct lp_pool_header {
    uint32_t version;
    uint32_t clock; /* enum lp_clock: what a stamp counts */
    uint64_t key;
    uint64_t slow_call;        /* a call shorter than this many stamps cannot have blocked */
    _Atomic uint32_t launcher; /* see lp_pool_is_open */
    uint32_t counts;           /* Lua instructions are to be counted */
    _Atomic uint64_t unseen;   /* events of threads that could not claim a slot */
    uint32_t has_console;      /* lines may be sent */
    _Atomic uint32_t lines_sent;
    _Atomic uint32_t lines_taken; /* by the process that took one last */
    uint32_t memory_rate;         /* bytes between samples of allocations, or 0 for none */
    uint32_t leaves_children;     /* a forked child is not to record */
    _Alignas(64) _Atomic uint64_t slots_taken[LP_POOL_MAX_CHUNKS / 64];
    _Atomic uint64_t chunks_taken[LP_POOL_MAX_CHUNKS / 64];
    _Atomic uint32_t slot_claims, chunk_claims; /* ever; each rises just after a bit is set */
    struct lp_beacon beacon;
    uint64_t allocators[LP_MAX_ALLOCATORS]; /* of the Lua states that an attachment has found */
    /* The launcher's ring of lines for the program. `lines_sent` rises after each is written. */
    char lines[LP_CONSOLE_LINES][LP_CONSOLE_LINE];
    uint32_t line_seals[LP_CONSOLE_LINES];
    struct lp_answers answers;
};

/* A checksum that is never 0. */
static inline uint32_t lp_seal_step(uint32_t seal, uint64_t value) {
    return (uint32_t)((value + seal) * UINT64_C(0x9e3779b97f4a7c15) >> 32) | 1;
}

static inline uint32_t lp_line_seal(uint32_t number, const char *line) {
    uint32_t seal = lp_seal_step(1, number);
    while (*line) seal = lp_seal_step(seal, (uint64_t)(unsigned char)*line++ << 32);
    return seal;
}

/* `launcher` is a robust futex. It holds the launcher's id until that wants no more, or until the
 * kernel finds it dead. */
static inline bool lp_pool_is_open(const struct lp_pool_header *header) {
    return atomic_load_explicit(&header->launcher, memory_order_acquire) & 0x3fffffff;
}

#define LP_INNER_NAMESPACE 1 /* not the launcher's, and without a /proc to tell which */

/* Ids are those that the thread sees, in its own pid namespace. */
struct lp_identity {
    int32_t pid, tid;
    uint64_t pid_namespace; /* inode, LP_INNER_NAMESPACE, or 0 if unknown */
    uint64_t image;         /* differs after each fork and exec */
    uint64_t parent_image;  /* after a fork, the parent's; after an exec, 0 */
    uint64_t stamp;         /* when the slot was claimed */
    uint64_t cpu_ns;        /* the thread's CPU time then */
};

static inline uint32_t lp_identity_seal(const struct lp_identity *identity) {
    uint32_t seal =
        lp_seal_step(1, (uint64_t)(uint32_t)identity->pid << 32 | (uint32_t)identity->tid);
    seal = lp_seal_step(lp_seal_step(seal, identity->pid_namespace), identity->image);
    seal = lp_seal_step(lp_seal_step(seal, identity->parent_image), identity->stamp);
    return lp_seal_step(seal, identity->cpu_ns);
}

struct lp_slot {
    _Alignas(64) _Atomic uint32_t live; /* the seal of `identity`, once that is complete */
    struct lp_identity identity;
    /* Chunk numbers here and in lp_chunk count from 1, so that 0 is none. */
    _Atomic uint32_t first_chunk;
    _Atomic uint32_t cache_chunk; /* scratch memory of the thread, freed with the slot */
    _Atomic uint32_t count_chunk; /* instructions so far, by place (records.h); freed with it too */

    _Alignas(64) _Atomic uint64_t state; /* the tagged state that is running, or 0 */
    _Atomic uint64_t call_stamp;         /* when the wrapped call began; 0 outside one */
    _Atomic uint64_t call_subject;       /* as calls.def says */
    _Atomic uint32_t call;               /* enum lp_call */
    _Atomic uint64_t lost;               /* events dropped so far */
    _Atomic uint64_t lost_since; /* the stamp of the first of them, while none can be written */
    /* From the launcher: the tagged state that has been running since before an attachment, and
     * so stands for a `state` of 0. */
    _Atomic uint64_t found_state;
    _Atomic uint32_t links; /* chunks ever on the list; rises just after one is added */

    _Alignas(64) _Atomic uint64_t pause_stamp; /* when Lua's collector began to run; 0 outside it */
    _Atomic uint64_t pause_frame;              /* the lp_lua_frame_mark of its cause, or 0 */
    _Atomic uint64_t found_main; /* from the launcher: the same as `found_state`, if no coroutine */
    _Atomic uint64_t exec_stamp; /* when the thread last called exec, or 0 */
};

struct lp_chunk {
    _Atomic uint32_t used; /* bytes of whole records, stored with release order */
    _Atomic uint32_t next; /* set once `used` is final */
    _Alignas(64) unsigned char data[LP_CHUNK_CAPACITY];
};

/* The last byte of a chunk of scratch memory. */
#define LP_SCRATCH_SEAL 0xa5

/* One side's private view of a mapped pool. */
struct lp_pool {
    struct lp_pool_header *header;
    struct lp_slot *slots;
    struct lp_chunk *chunks;
    uint32_t count; /* of slots, and of chunks */
};

#define LP_POOL_HEADER_SIZE 20480
_Static_assert(sizeof(struct lp_pool_header) <= LP_POOL_HEADER_SIZE, "the header fits its pages");
_Static_assert(sizeof(struct lp_chunk) == LP_CHUNK_SIZE, "chunks are whole pages");

static inline size_t lp_pool_size(uint32_t count) {
    return LP_POOL_HEADER_SIZE + count * (sizeof(struct lp_slot) + sizeof(struct lp_chunk));
}

static inline struct lp_pool lp_pool_at(void *memory, uint32_t count) {
    struct lp_slot *slots = (struct lp_slot *)((char *)memory + LP_POOL_HEADER_SIZE);
    return (struct lp_pool){memory, slots, (struct lp_chunk *)(slots + count), count};
}

#endif
