#include "cli/collect/kernel/rings.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "cli/process/yama.h"
#include "src/wire/stamp.h"

#define MOST_BYTES (512 << 10)
#define AMPLE_BYTES (64 << 10)
#define LEAST_BYTES (16 << 10)
#define ALL_RINGS_BYTES (16 << 20)
#define MOST_BYTES_BESIDE (2 << 20)
#define ALL_BYTES_BESIDE (32 << 20)
#define LEAST_BYTES_BESIDE (64 << 10)
#define MOST_CPUS 8192 /* that a kernel can have */
#define CLOCK_TRIALS 4

static const struct perf_event_attr names_event = {
    .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1, .comm = 1};

struct cpus {
    cpu_set_t set[MOST_CPUS / CPU_SETSIZE];
};

static void add_cpus(struct cpus *cpus, long first, long last) {
    for (long cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
        CPU_SET_S(cpu, sizeof *cpus, cpus->set);
}

static size_t count_of(const struct cpus *cpus) {
    return (size_t)CPU_COUNT_S(sizeof *cpus, cpus->set);
}

/* A container may be shown a false list, but never a false affinity. */
static struct cpus cpus_that_are(const char *state) {
    struct cpus cpus = {0};
    char text[4096], *at = text;
    sched_getaffinity(0, sizeof cpus, cpus.set);
    if (!lp_read_file(text, sizeof text, "/sys/devices/system/cpu/%s", state))
        add_cpus(&cpus, 0, sysconf(_SC_NPROCESSORS_CONF) - 1);
    while (*at >= '0' && *at <= '9') {
        long first = strtol(at, &at, 10);
        add_cpus(&cpus, first, *at == '-' ? strtol(at + 1, &at, 10) : first);
        at += *at == ',';
    }
    return cpus;
}

static int open_event(struct perf_event_attr attributes, pid_t tid, int cpu) {
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.size = sizeof attributes;
    attributes.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attributes.exclude_hv = attributes.sample_id_all = attributes.use_clockid = 1;
    attributes.clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int lp_rings_open_event(const struct lp_rings *rings, pid_t tid, int cpu, bool from_exec) {
    struct perf_event_attr attributes = rings->event;
    attributes.disabled = attributes.enable_on_exec = from_exec;
    attributes.inherit = 1;
    return open_event(attributes, tid, cpu);
}

void lp_ring_copy(const struct lp_ring *ring, uint64_t position, void *out, size_t size) {
    const char *data = (const char *)ring->page + ring->page->data_offset;
    size_t offset = position & (ring->size - 1), first = LP_MIN(size, ring->size - offset);
    memcpy(mempcpy(out, data + offset, first), data, size - first);
}

/* Takes over the descriptor. */
static bool map_ring(struct lp_ring *ring) {
    if (ring->fd < 0) return false;
    ring->page = mmap(NULL, (size_t)getpagesize() + ring->size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      ring->fd, 0);
    if (ring->page != MAP_FAILED) return true;
    close(ring->fd);
    errno = ENOMEM;
    return false;
}

static void close_ring(const struct lp_ring *ring) {
    munmap(ring->page, (size_t)getpagesize() + ring->size);
    close(ring->fd);
}

/* Setting our own name makes a record, which ends with its time, at a moment that we know. That
 * needs no /proc, whose offsets are besides those of our children. */
static bool measure_clock_offset(uint64_t *offset) {
    struct lp_ring ring = {NULL, (size_t)getpagesize(), open_event(names_event, 0, -1)};
    char name[17] = "";
    uint64_t narrowest = UINT64_MAX, head = 0;
    if (!map_ring(&ring)) return false;
    const uint64_t *words = (const uint64_t *)((char *)ring.page + getpagesize());
    prctl(PR_GET_NAME, name);
    for (int i = 0; i < CLOCK_TRIALS; i++) {
        uint64_t before = lp_monotonic(), last = head;
        prctl(PR_SET_NAME, name);
        uint64_t width = lp_monotonic() - before;
        head = __atomic_load_n(&ring.page->data_head, __ATOMIC_ACQUIRE);
        if (head == last || width >= narrowest) continue;
        uint64_t time = words[head / sizeof *words - 1];
        *offset = time - before <= width ? 0 : before + width / 2 - time;
        narrowest = width;
    }
    close_ring(&ring);
    return true;
}

void lp_rings_close(struct lp_rings *rings) {
    int saved = errno;
    LP_EACH (ring, rings->all) close_ring(ring);
    free(rings->all.items);
    *rings = (struct lp_rings){.event = rings->event, .clock_offset = rings->clock_offset};
    errno = saved;
}

static bool open_on(struct lp_rings *rings, pid_t pid, const struct cpus *cpus, size_t size) {
    lp_rings_close(rings);
    for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof *cpus, cpus->set)) continue;
        struct lp_ring ring = {NULL, size, lp_rings_open_event(rings, pid, cpu, true), cpu};
        if (map_ring(&ring))
            *LP_APPEND(rings->all) = ring;
        else if (errno != ENODEV)
            return false;
    }
    return rings->all.count;
}

static size_t size_for(const struct cpus *cpus) {
    size_t size = MOST_BYTES;
    while (size > AMPLE_BYTES && size * count_of(cpus) > ALL_RINGS_BYTES) size /= 2;
    return LP_MAX(size, (size_t)getpagesize());
}

/* If so, another luaprof can have as much, whatever is left of the allowance. */
static bool fits_own_limit(const struct cpus *cpus, size_t size, rlim_t limit) {
    return count_of(cpus) * (size + (size_t)getpagesize()) <= limit;
}

/* Rings that need the allowance take half of what they could, and leave the rest to others. */
static bool open_within(struct lp_rings *rings, pid_t pid, rlim_t limit) {
    struct cpus possible = cpus_that_are("possible"), online = cpus_that_are("online");
    size_t size = size_for(&possible), least = LP_MAX(LEAST_BYTES, (size_t)getpagesize());
    if (fits_own_limit(&possible, size, lp_has_capability(CAP_IPC_LOCK) ? RLIM_INFINITY : limit) &&
        open_on(rings, pid, &possible, size))
        return true;
    for (size = size_for(&online); !open_on(rings, pid, &online, size); size /= 2)
        if (errno != ENOMEM || size == least) return false;
    if (size > least && !fits_own_limit(&online, size, limit) &&
        !open_on(rings, pid, &online, size / 2))
        return false;
    rings->lacks_cpus = rings->all.count < count_of(&possible);
    return true;
}

/* Returns the limit as it was. */
static struct rlimit raise_limit(void) {
    struct rlimit limit = {0, 0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit;
}

static bool finish_opening(struct lp_rings *rings, bool opened, struct rlimit limit) {
    int error = errno;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    if (!opened) lp_rings_close(rings);
    errno = error;
    return opened;
}

bool lp_rings_open(struct lp_rings *rings, pid_t pid) {
    struct rlimit limit = raise_limit();
    *rings = (struct lp_rings){.event = names_event};
    rings->event.comm_exec = rings->event.task = rings->event.mmap = 1;
    rings->event.context_switch = 1;
    bool opened =
        measure_clock_offset(&rings->clock_offset) && open_within(rings, pid, limit.rlim_max);
    return finish_opening(rings, opened, limit);
}

/* Where another luaprof would need the allowance for its first rings, these too take half of
 * what they could. */
static bool open_in_rest(struct lp_rings *rings, const struct lp_rings *first, pid_t pid,
                         rlim_t limit) {
    struct cpus cpus = {0};
    size_t size = MOST_BYTES_BESIDE;
    LP_EACH (ring, first->all) add_cpus(&cpus, ring->cpu, ring->cpu);
    while (size > LEAST_BYTES_BESIDE && size * count_of(&cpus) > ALL_BYTES_BESIDE) size /= 2;
    for (; !open_on(rings, pid, &cpus, size); size /= 2)
        if (errno != ENOMEM || size == LEAST_BYTES_BESIDE) return false;
    if (lp_has_capability(CAP_IPC_LOCK) || fits_own_limit(&cpus, AMPLE_BYTES, limit)) return true;
    return size / 2 >= LEAST_BYTES_BESIDE && open_on(rings, pid, &cpus, size / 2);
}

bool lp_rings_open_beside(struct lp_rings *rings, const struct lp_rings *first, pid_t pid,
                          struct perf_event_attr event) {
    struct rlimit limit = raise_limit();
    *rings = (struct lp_rings){.event = event, .clock_offset = first->clock_offset};
    return finish_opening(rings, open_in_rest(rings, first, pid, limit.rlim_max), limit);
}

bool lp_rings_miss_a_cpu(const struct lp_rings *rings) {
    struct cpus online = cpus_that_are("online");
    LP_EACH (ring, rings->all) CPU_CLR_S(ring->cpu, sizeof online, online.set);
    return count_of(&online);
}
