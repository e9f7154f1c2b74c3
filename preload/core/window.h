/* window.h: the part of the pool that this process has mapped.
 *
 * A pool has room for over ten thousand threads, and counts against the program's limits as far as
 * it is mapped. So chunks are mapped in banks, which come when threads need them and go when the
 * program needs the room. No thread is stopped for that: each says which chunks it holds before it
 * touches them, and those stay where they are.
 */
#ifndef LP_PRELOAD_CORE_WINDOW_H
#define LP_PRELOAD_CORE_WINDOW_H

#include "preload/core/guest.h"
#include "src/wire/pool.h"

#define LP_BANK_SIZE ((size_t)LP_POOL_MIN_CHUNKS * LP_CHUNK_SIZE)

/* The room for chunks: the bytes that the program's limit on address space leaves us. */
size_t lp_window_room(void);

/* How much of a pool must be mapped for it to be opened with a room of so many bytes. */
size_t lp_window_first_size(uint32_t count, size_t room);

/* Takes over the first `mapped` bytes of a pool, and gives up what is left of the one before. */
void lp_window_open(struct lp_pool pool, size_t mapped, size_t room);

/* These preserve errno, and return NULL if nothing is free. The chunk is held by the slot's thread,
 * and `*number` counts from 1. */
struct lp_slot *lp_window_claim_slot(void);
struct lp_chunk *lp_window_claim_chunk(const struct lp_slot *slot, uint32_t *number);

/* The slot's thread will not touch this chunk again. 0 is none. */
void lp_window_leave_chunk(const struct lp_slot *slot, uint32_t number);

/* Unmaps, or maps, until the chunks take about `room` bytes, or the usual amount if that is less.
 */
void lp_window_narrow(size_t room);
void lp_window_widen(size_t room);

/* As lp_window_narrow, but leaves all slots. */
void lp_window_drop_chunks(size_t room);

/* After mlockall, leaves the program its whole allowance. */
void lp_window_unlock(void);

/* Unmaps all that no thread holds. For when recording has stopped. */
void lp_window_close(void);

/* For a forked child, around lp_window_open: forgets the chunks of other threads, and then puts
 * private memory in the place of what is left of the last pool. */
void lp_window_keep_only(const struct lp_slot *slot);
void lp_window_blank_leftovers(void);

/* From now on nothing is mapped or unmapped, since a filter might kill the program for it. The same
 * holds while we are hushed. */
void lp_window_freeze(void);
bool lp_window_is_frozen(void);

#endif
