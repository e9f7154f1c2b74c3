#include "preload/session.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/lua/memory.h"
#include "src/wire/stamp.h"

/* Under an address-space limit the pool takes at most this fraction of it. */
#define LIMIT_SHARE 16
#define SMALLEST_POOL 64 /* chunks */

static struct lp_process idle;
struct lp_session lp_session = {.process = &idle};

/* Survive a fork, for the child to start from. */
static uint64_t last_image, last_namespace;

static bool fits_limit(size_t size) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return size <= limit.rlim_cur / LIMIT_SHARE;
}

static bool attach(unsigned long id, uint64_t key, unsigned long count) {
    struct shmid_ds segment;
    if (count == 0 || count % SMALLEST_POOL || count > LP_POOL_MAX_CHUNKS) return false;
    size_t size = lp_pool_size((uint32_t)count);
    if (!fits_limit(size) || shmctl((int)id, IPC_STAT, &segment) != 0 || segment.shm_segsz != size)
        return false;
    struct lp_pool_header *header = shmat((int)id, NULL, 0);
    if (header == MAP_FAILED) return false;
    if (header->key != key || header->version != LP_WIRE_VERSION || LP_LOAD(header->stop)) {
        shmdt(header);
        return false;
    }
    madvise(header, size, MADV_DONTDUMP);
    lp_session.pool = lp_pool_at(header, (uint32_t)count);
    lp_session.clock = header->clock == LP_CLOCK_COUNTER ? LP_CLOCK_COUNTER : LP_CLOCK_MONOTONIC;
    lp_session.slow_call = header->slow_call;
    return true;
}

static unsigned long next_number(const char **text) {
    char *end;
    unsigned long number = strtoul(*text, &end, 16);
    *text = *end ? end + 1 : end;
    return number;
}

static bool attach_any(const char *pools) {
    while (pools && *pools) {
        unsigned long id = next_number(&pools);
        uint64_t key = next_number(&pools);
        if (attach(id, key, next_number(&pools))) return true;
    }
    return false;
}

bool lp_session_open(void) {
    if (!attach_any(getenv(LP_POOLS_VARIABLE))) return false;
    void *page =
        mmap(NULL, sizeof idle, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) {
        madvise(page, sizeof idle, MADV_WIPEONFORK);
        lp_session.process = page;
    }
    LP_STORE(lp_session.recording, true);
    return true;
}

bool lp_session_has_room(void) {
    return fits_limit(lp_pool_size(SMALLEST_POOL));
}

void lp_session_fit_limit(void) {
    if (fits_limit(lp_pool_size(lp_session.pool.count))) return;
    lp_session_stop();
    shmdt(lp_session.pool.header);
    lp_session.pool = (struct lp_pool){0};
    if (!attach_any(getenv(LP_POOLS_VARIABLE))) return;
    LP_STORE(lp_session.process->announced, 0);
    LP_STORE(lp_session.recording, true);
}

bool lp_session_identify(struct lp_identity *identity) {
    struct lp_process *process = lp_session.process;
    if (!LP_LOAD(process->image)) { /* after an exec or a fork there is only this thread */
        struct stat namespace;
        if (stat("/proc/self/ns/pid", &namespace) == 0) last_namespace = namespace.st_ino;
        process->pid = getpid();
        process->pid_namespace = last_namespace;
        process->parent_image = last_image;
        last_image = lp_mix(lp_clock_ns(CLOCK_MONOTONIC), (uint64_t)process->pid << 40) | 2;
        LP_STORE(process->image, last_image);
    }
    identity->pid = process->pid;
    identity->pid_namespace = process->pid_namespace;
    identity->parent_image = process->parent_image;
    identity->image = last_image;
    return process->pid == getpid();
}

bool lp_session_poll(void) {
    if (LP_LOAD(lp_session.recording) && LP_LOAD(lp_session.pool.header->stop)) lp_session_stop();
    return LP_LOAD(lp_session.recording);
}

void lp_session_stop(void) {
    LP_STORE(lp_session.recording, false);
    LP_STORE(lp_session.process->image, 0);
}
