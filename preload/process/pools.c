#include "preload/process/pools.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/session.h"
#include "preload/core/window.h"
#include "preload/loader/any_libc.h"
#include "preload/process/filters.h"
#include "src/wire/text.h"

static void *map_segment(unsigned long id, size_t size) {
    struct shmid_ds segment;
    bool fits = shmctl((int)id, IPC_STAT, &segment) == 0 && segment.shm_segsz == size;
    if (fits && !segment.shm_cpid) lp_session_hides_launcher();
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

static bool open_pool(unsigned long holder, unsigned long id, uint64_t key, unsigned long count) {
    if (count == 0 || count % LP_POOL_MIN_CHUNKS || count > LP_POOL_MAX_CHUNKS) return false;
    size_t size = lp_pool_size((uint32_t)count), room = lp_window_room();
    if (room < LP_BANK_SIZE) return false;
    struct lp_pool_header *header =
        holder ? map_held_file(holder, id, size) : map_segment(id, size);
    if (header == MAP_FAILED) return false;
    if (header->key != key || header->version != LP_WIRE_VERSION || !lp_pool_is_open(header)) {
        munmap(header, size);
        return false;
    }
    lp_session_begin(header, (uint32_t)count, size, room);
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

bool lp_pools_open(void) {
    const char *pools = getenv(LP_POOLS_VARIABLE);
    if (pools) lp_filters_trust((unsigned)next_number(&pools));
    if (!pools || lp_filters_count() > lp_filters_trusted()) {
        lp_sandbox.is_hushed = true; /* nobody vouches for the filters that this process has */
        return false;
    }
    while (*pools) {
        unsigned long holder = next_number(&pools);
        unsigned long id = next_number(&pools);
        uint64_t key = next_number(&pools);
        if (open_pool(holder, id, key, next_number(&pools))) return true;
    }
    return false;
}

/* Whether a program that we exec may map this pool. It may lose our capabilities, so we go by the
 * user alone. */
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

bool lp_pools_can_be_joined(const char *pools, bool may_call) {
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

/* After mlockall, a new mapping counts as locked, and is filled at once if it is accessible. So we
 * map it inaccessible, and unlock it first. If even that exceeds the limit, we map one page and
 * grow it. */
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

bool lp_pools_open_file(int fd, uint32_t count) {
    size_t room = lp_window_room();
    if (room < LP_BANK_SIZE) return false;
    lp_session_release();
    size_t size = lp_window_first_size(count, room);
    struct lp_pool_header *header = map_unlocked(fd, size);
    if (header == MAP_FAILED) return false;
    lp_filters_trust(lp_filters_count());
    lp_sandbox.is_hushed = false;
    lp_session_begin_attached(header, count, size, room);
    return true;
}
