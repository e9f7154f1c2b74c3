/* calls.h: numbers and facts for the calls of calls.def. Safe in the target. */
#ifndef LP_WIRE_CALLS_H
#define LP_WIRE_CALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum lp_call {
    LP_CALL_NONE,
#define LP_CALL(result, name, ...) LP_CALL_##name,
#define LP_LOCK(name, ...) LP_CALL_##name,
#define LP_BY_HAND(name, ...) LP_CALL_##name,
#include "src/wire/calls.def"
    LP_CALL_COUNT
};

/* Stored in recordings: add at the end. */
enum lp_call_kind {
    LP_KIND_OTHER,
    LP_KIND_IO,
    LP_KIND_LOCK,
    LP_KIND_SLEEP, /* for a time or a signal */
    LP_KIND_CHILD,
    LP_KIND_POLL,
    LP_KIND_EPOLL,
    LP_KIND_COUNT
};

enum lp_subject {
    LP_SUBJECT_NONE,
    LP_SUBJECT_FD,
    LP_SUBJECT_PATH,
    LP_SUBJECT_POLL,
    LP_SUBJECT_ADDRESS,
    LP_SUBJECT_HOLDER
};

/* A socket that is still connecting has no peer to ask for, so the subject is where the caller
 * keeps the address, with its size in the top byte. */
static inline uint64_t lp_address_subject(uint64_t pointer, uint64_t size) {
    return (pointer << 8 >> 8) | size << 56;
}

static inline uint64_t lp_subject_pointer(uint64_t subject) {
    return subject << 8 >> 8;
}

static inline size_t lp_subject_size(uint64_t subject) {
    return subject >> 56 & 127; /* fits a struct sockaddr_storage */
}

struct lp_call_info {
    const char *name;
    enum lp_call_kind kind;
    enum lp_subject subject;
};

_Static_assert(LP_CALL_COUNT <= UINT8_MAX, "a call fits in a byte");

extern const struct lp_call_info lp_calls[LP_CALL_COUNT];

/* A select of the first descriptor alone is for standard input. A prompt gives it no timeout. */
static inline uint64_t lp_select_subject(int count, const void *timeout) {
    return count != 1 ? UINT64_MAX : (uint64_t)(timeout != NULL) << 32;
}

/* Whether a call waits for standard input and for nothing else. */
static inline bool lp_is_input(enum lp_call call, uint64_t subject) {
    return lp_calls[call].subject == LP_SUBJECT_FD && !subject;
}

/* The call that a system call makes, or LP_CALL_NONE if it is not known to block. `subject`
 * receives the argument that calls.def asks for. */
enum lp_call lp_call_of_syscall(long number, const uint64_t arguments[3], uint64_t *subject);

#endif
