#include "preload/core/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/process/confine.h"
#include "preload/process/filters.h"
#include "preload/process/limits.h"
#include "preload/loader/old_glibc.h"
#include "preload/core/window.h"
#include "src/lua/memory.h"
#include "src/wire/stamp.h"
#include "src/wire/text.h"

static struct lp_process idle;
struct lp_session lp_session = {.process = &idle};

/* Survive a fork, for the child to start from. */
static uint64_t last_image, last_namespace;

static void use_pool(struct lp_pool_header *header, uint32_t count, size_t mapped, size_t room) {
    madvise(header, mapped, MADV_DONTDUMP);
    lp_session.pool = lp_pool_at(header, count);
    lp_window_open(lp_session.pool, mapped, room);
    lp_session.clock = header->clock == LP_CLOCK_COUNTER ? LP_CLOCK_COUNTER : LP_CLOCK_MONOTONIC;
    lp_session.slow_call = header->slow_call;
    lp_session.counts = header->counts;
}

static void *map_segment(unsigned long id, size_t size) {
    struct shmid_ds segment;
    bool fits = shmctl((int)id, IPC_STAT, &segment) == 0 && segment.shm_segsz == size;
    if (fits && !segment.shm_cpid) last_namespace = LP_INNER_NAMESPACE; /* it hides the launcher */
    return fits ? shmat((int)id, NULL, 0) : MAP_FAILED;
}

static void name_held_file(unsigned long holder, unsigned long id, char *path, size_t size) {
    lp_append(path, size, "/proc/");
    lp_append_number(path, size, holder);
    lp_append(path, size, "/fd/");
    lp_append_number(path, size, id);
}

/* The holder may be gone, and its id another's, so the file's name is checked before it is opened.
 */
static void *map_held_file(unsigned long holder, unsigned long id, size_t size) {
    static const char expected[] = "/memfd:" LP_POOL_FILE " (deleted)";
    char path[64] = "", name[sizeof expected + 1] = "";
    struct stat info;
    name_held_file(holder, id, path, sizeof path);
    lp_syscall(SYS_readlinkat, AT_FDCWD, (long)path, (long)name, sizeof expected);
    if (strcmp(name, expected) != 0) return MAP_FAILED;
    int fd = (int)lp_syscall(SYS_openat, AT_FDCWD, (long)path, O_RDWR | O_CLOEXEC, 0);
    if (fd < 0) return MAP_FAILED;
    void *memory = lp_fstat(fd, &info) == 0 && (size_t)info.st_size == size
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    lp_syscall(SYS_close, fd, 0, 0, 0);
    return memory;
}

static bool attach(unsigned long holder, unsigned long id, uint64_t key, unsigned long count) {
    if (count == 0 || count % LP_POOL_MIN_CHUNKS || count > LP_POOL_MAX_CHUNKS) return false;
    size_t size = lp_pool_size((uint32_t)count), room = lp_limits_room();
    if (room < LP_BANK_SIZE) return false;
    struct lp_pool_header *header =
        holder ? map_held_file(holder, id, size) : map_segment(id, size);
    if (header == MAP_FAILED) return false;
    if (header->key != key || header->version != LP_WIRE_VERSION || !lp_pool_is_open(header)) {
        munmap(header, size);
        return false;
    }
    use_pool(header, (uint32_t)count, size, room);
    return true;
}

/* Not strtoul, whose symbol version a newer glibc has raised. */
static unsigned long next_number(const char **text) {
    static const char digits[] = "0123456789abcdef";
    unsigned long number = 0;
    for (const char *digit; **text && (digit = strchr(digits, *(*text)++));)
        number = number * 16 + (unsigned long)(digit - digits);
    return number;
}

static bool attach_any(const char *pools) {
    if (!pools) return false;
    lp_filters_trust((unsigned)next_number(&pools));
    if (lp_filters_count() > lp_filters_trusted()) return false;
    while (*pools) {
        unsigned long holder = next_number(&pools);
        unsigned long id = next_number(&pools);
        uint64_t key = next_number(&pools);
        if (attach(holder, id, key, next_number(&pools))) return true;
    }
    return false;
}

/* Capabilities may end with the exec, so only the user counts. */
static bool may_map_later(unsigned long holder, unsigned long id) {
    char path[64] = "";
    struct shmid_ds segment;
    struct stat info;
    name_held_file(holder, id, path, sizeof path);
    if (holder ? lp_syscall(SYS_newfstatat, AT_FDCWD, (long)path, (long)&info, 0) != 0
               : shmctl((int)id, IPC_STAT, &segment) != 0)
        return false;
    uid_t user = (uid_t)lp_syscall(SYS_geteuid, 0, 0, 0, 0);
    return !user || user == (holder ? info.st_uid : segment.shm_perm.uid);
}

bool lp_session_can_be_joined(const char *pools, bool may_call) {
    unsigned long filters = next_number(&pools);
    if (may_call && filters < lp_filters_trusted()) return false;
    while (*pools) {
        unsigned long holder = next_number(&pools);
        unsigned long id = next_number(&pools);
        if (next_number(&pools) == lp_session.pool.header->key)
            return !may_call || may_map_later(holder, id);
        next_number(&pools);
    }
    return false;
}

static void map_process(void) {
    if (lp_session.process != &idle) return;
    void *page =
        mmap(NULL, sizeof idle, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    madvise(page, sizeof idle, MADV_WIPEONFORK);
    lp_session.process = page;
}

static void begin_image(struct lp_process *process) {
    struct stat namespace;
    process->pid = getpid();
    if (lp_syscall(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/ns/pid", (long)&namespace, 0) == 0)
        last_namespace = namespace.st_ino;
    else if (last_image && process->pid == 1)
        last_namespace = LP_INNER_NAMESPACE;
    process->pid_namespace = last_namespace;
    process->parent_image = last_image;
    LP_STORE(process->lines_taken, LP_LOAD(lp_session.pool.header->lines_sent));
    last_image = lp_mix(lp_clock_ns(CLOCK_MONOTONIC), (uint64_t)process->pid << 40) | 2;
    LP_STORE(process->image, last_image);
}

bool lp_session_open(void) {
    if (!attach_any(getenv(LP_POOLS_VARIABLE))) return false;
    map_process();
    begin_image(lp_session.process); /* first, since other constructors may have started threads */
    LP_STORE(lp_session.recording, lp_session.pool.header);
    return true;
}

/* After mlockall, a new mapping counts as locked, and one that can be used is filled at once. One
 * that only grows is neither. */
static void *map_unlocked(int fd, size_t size) {
    size_t mapped = size;
    void *memory = mmap(NULL, mapped, PROT_NONE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED && errno == EAGAIN)
        memory = mmap(NULL, mapped = 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) return memory;
    munlock(memory, mapped);
    void *whole = mprotect(memory, mapped, PROT_READ | PROT_WRITE) == 0 ? memory : MAP_FAILED;
    if (whole == memory && mapped < size) whole = mremap(memory, mapped, size, MREMAP_MAYMOVE);
    if (whole == MAP_FAILED) munmap(memory, mapped);
    return whole;
}

bool lp_session_open_file(int fd, uint32_t count) {
    size_t room = lp_limits_room();
    if (room < LP_BANK_SIZE) return false;
    lp_session_release();
    size_t size = lp_window_first_size(count, room);
    struct lp_pool_header *header = map_unlocked(fd, size);
    if (header == MAP_FAILED) return false;
    lp_filters_trust(lp_filters_count());
    map_process();
    use_pool(header, count, size, room);
    lp_session.number++;
    last_image = 0;
    LP_STORE(lp_session.process->announced, 0);
    begin_image(lp_session.process);
    LP_STORE(lp_session.recording, header);
    return true;
}

void lp_session_divert(const struct lp_slot *slot) {
    if (lp_confine_has_filter()) return;
    int saved = errno;
    struct lp_pool pool = lp_session.pool;
    size_t room = lp_limits_room(), size = lp_window_first_size(pool.count, room);
    struct lp_pool_header *header = mremap(pool.header, 0, size, MREMAP_MAYMOVE);
    if (header != MAP_FAILED) {
        lp_window_keep_only(slot);
        use_pool(header, pool.count, size, room);
        lp_window_blank_leftovers();
        LP_STORE(lp_session.recording, header);
    }
    errno = saved;
}

void lp_session_release(void) {
    if (lp_session.pool.header && !lp_session_poll()) lp_window_close();
}

bool lp_session_identify(struct lp_identity *identity) {
    struct lp_process *process = lp_session.process;
    /* After a fork there is only this thread. */
    if (!LP_LOAD(process->image) && LP_LOAD(lp_session.recording)) begin_image(process);
    identity->pid = process->pid;
    identity->pid_namespace = process->pid_namespace;
    identity->parent_image = process->parent_image;
    identity->image = last_image;
    return process->pid == getpid();
}

/* A thread that is slow here must not stop the next attachment. */
bool lp_session_poll(void) {
    uint64_t image = LP_LOAD(lp_session.process->image);
    struct lp_pool_header *header = LP_LOAD(lp_session.recording);
    if (!header || lp_pool_is_open(header)) return header;
    if (atomic_compare_exchange_strong(&lp_session.recording, &header, NULL))
        atomic_compare_exchange_strong(&lp_session.process->image, &image, 0);
    return false;
}

void lp_session_stop(void) {
    LP_STORE(lp_session.recording, NULL);
    LP_STORE(lp_session.process->image, 0);
}
