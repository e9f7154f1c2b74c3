#include "preload/waits/targets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "preload/core/aside.h"
#include "preload/core/cache.h"
#include "preload/core/probe.h"
#include "src/wire/peer.h"
#include "src/wire/text.h"

#define GENERATIONS 4096 /* descriptors beyond that share them */

static _Atomic uint32_t generations[GENERATIONS], common_generation;

/* The key of the last descriptor that this thread saw and did not name. */
static LP_THREAD_LOCAL uint32_t last_unnamed;

void lp_target_forget_thread(void) {
    last_unnamed = 0;
}

void lp_target_changes(int fd) {
    atomic_fetch_add_explicit(fd < 0 ? &common_generation : &generations[fd % GENERATIONS], 1,
                              memory_order_relaxed);
}

/* A vfork child has its parent's memory, and descriptors of its own. */
static bool name_descriptor(int fd, char *out) {
    if (lp_syscall(SYS_getpid, 0, 0, 0, 0) != lp_session.process->pid) return false;
    lp_peer_name(fd, out, LP_MAX_TARGET);
    if (out[0]) return true;
    char link[40] = "/proc/thread-self/fd/";
    lp_append_number(link, sizeof link, (uint64_t)fd);
    long length = lp_syscall(SYS_readlinkat, AT_FDCWD, (long)link, (long)out, LP_MAX_TARGET - 1);
    out[length > 0 ? length : 0] = '\0';
    if (length > 0) return true;
    lp_append(out, LP_MAX_TARGET, "fd ");
    lp_append_number(out, LP_MAX_TARGET, (uint64_t)fd);
    return true;
}

static void name_address(struct lp_memory *memory, uint64_t subject, char *out) {
    struct sockaddr_storage address = {0};
    if (memory->read(memory, lp_subject_pointer(subject), &address, lp_subject_size(subject)))
        lp_address_name(&address, out, LP_MAX_TARGET);
}

static uint64_t key_of_text(const char *text) {
    uint64_t key = LP_TARGET_KEY;
    while (*text) key = lp_mix(key, (uint8_t)*text++);
    return key | 1;
}

/* With a `key` of 0, the target is cached under a key made from its name. */
static uint64_t describe_target(uint64_t kind, uint64_t subject, uint64_t key) {
    struct lp_probe probe = lp_probe_new();
    char text[LP_MAX_TARGET] = "";
    if (kind == LP_SUBJECT_PATH) lp_peek_text(&probe.memory, subject, text, sizeof text);
    if (kind == LP_SUBJECT_ADDRESS) name_address(&probe.memory, subject, text);
    if ((kind == LP_SUBJECT_FD && !name_descriptor((int)subject, text)) || !lp_writer_cache())
        return 0;
    if (!key) key = key_of_text(text);
    struct lp_long_source record = {lp_cache_find(key)};
    if (record.place) return record.place;
    record.place = lp_cache_vacancy(key);
    if (!lp_write_long(0, LP_LONG_TARGET, &record, sizeof record, text)) return 0;
    lp_self.cache[record.place] = key;
    return record.place;
}

unsigned lp_target_of(enum lp_call call, uint64_t subject, bool has_lasted) {
    enum lp_subject kind = lp_calls[call].subject;
    if (kind == LP_SUBJECT_NONE || (kind == LP_SUBJECT_POLL && !subject)) return 0;
    if (kind == LP_SUBJECT_HOLDER) return (unsigned)subject;
    if (kind == LP_SUBJECT_PATH || kind == LP_SUBJECT_ADDRESS)
        return has_lasted ? (unsigned)lp_aside(kind, subject, 0, describe_target) : 0;
    int fd = kind == LP_SUBJECT_POLL ? *(const volatile int *)subject : (int)subject;
    if (fd < 0) return 0;
    uint32_t generation = LP_LOAD(generations[fd % GENERATIONS]) + LP_LOAD(common_generation);
    uint64_t key = lp_mix(lp_mix(LP_TARGET_KEY, (uint64_t)fd), generation) | 1;
    unsigned place = lp_cache_find(key);
    bool comes_again = last_unnamed == (uint32_t)key;
    if (place) return place;
    last_unnamed = (uint32_t)key;
    return has_lasted || comes_again
               ? (unsigned)lp_aside(LP_SUBJECT_FD, (uint64_t)fd, key, describe_target)
               : 0;
}
