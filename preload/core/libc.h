/* libc.h: one build of the library serves glibc and musl, whichever it was built with. The two
 * agree on what we pass to their functions. This is what we read of their own structures. */
#ifndef LP_PRELOAD_CORE_LIBC_H
#define LP_PRELOAD_CORE_LIBC_H

#include "preload/core/guest.h"

/* Where each loader publishes its list for debuggers. The other's has no address. uClibc uses
 * musl's name. */
extern struct r_debug lp_glibc_debug __asm__("_r_debug") __attribute__((weak));
extern struct r_debug *lp_musl_debug __asm__("_dl_debug_addr") __attribute__((weak));
extern lp_function lp_uclibc_main __asm__("__uClibc_main") __attribute__((weak));

/* A program may name a loader and no C library, as some of Go's do. Nothing calls us there but that
 * loader. */
static inline bool lp_libc_is_loaded(void) {
    extern lp_function lp_errno_location __asm__("__errno_location") __attribute__((weak));
    return &lp_errno_location != NULL;
}

/* We record nothing there, and only pass the program's calls on. */
static inline bool lp_libc_is_uclibc(void) {
    return &lp_uclibc_main != NULL;
}

static inline bool lp_libc_is_musl(void) {
    return &lp_musl_debug != NULL && !lp_libc_is_uclibc();
}

static inline int lp_int_at(const volatile void *object, size_t offset) {
    return *(const volatile int *)((const volatile char *)object + offset);
}

/* Of a FILE, or -1 for NULL. fileno would take the file's lock. */
static inline int lp_file_descriptor(const void *file) {
    enum { GLIBC_FD = 112, MUSL_FD = 120 };
    return file ? lp_int_at(file, lp_libc_is_musl() ? MUSL_FD : GLIBC_FD) : -1;
}

/* The id of the thread that holds it, or 0. musl notes none in a mutex of the default type. */
static inline uint32_t lp_mutex_holder(const void *mutex) {
    enum { GLIBC_OWNER = 8, MUSL_TYPE = 0, MUSL_TYPE_BITS = 15, MUSL_LOCK = 4, ID = 0x3fffffff };
    if (!lp_libc_is_musl()) return (uint32_t)lp_int_at(mutex, GLIBC_OWNER);
    return lp_int_at(mutex, MUSL_TYPE) & MUSL_TYPE_BITS ? lp_int_at(mutex, MUSL_LOCK) & ID : 0;
}

/* The same for a lock that is held for writing. Only glibc notes it. */
static inline uint32_t lp_rwlock_writer(const void *lock) {
    enum { GLIBC_WRITER = 24 };
    return lp_libc_is_musl() ? 0 : (uint32_t)lp_int_at(lock, GLIBC_WRITER);
}

/* In glibc, trying a robust mutex that is beyond repair leaves it locked, which locking it does
 * not. */
static inline bool lp_mutex_may_be_tried(const void *mutex) {
    enum { GLIBC_KIND = 16, ROBUST = 16 };
    return !(lp_int_at(mutex, GLIBC_KIND) & ROBUST) || lp_libc_is_musl();
}

/* How much of a thread's descriptor to search for the bounds of its stack. That of musl's first
 * thread lies among the loader's records, which have bounds too. */
static inline size_t lp_thread_descriptor_size(void) {
    return lp_libc_is_musl() ? 128 : 2048;
}

#endif
