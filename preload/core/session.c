#include "preload/core/session.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/sandbox.h"
#include "preload/core/window.h"
#include "src/wire/mix.h"
#include "src/wire/stamp.h"

static struct lp_process idle;
struct lp_session lp_session = {.process = &idle};

/* These are outside `struct lp_process`, so that a forked child still knows its parent's. */
static uint64_t last_image, last_namespace;

static void use_pool(struct lp_pool_header *header, uint32_t count, size_t mapped, size_t room) {
    madvise(header, mapped, MADV_DONTDUMP);
    lp_session.pool = lp_pool_at(header, count);
    lp_window_open(lp_session.pool, mapped, room);
    lp_session.clock = header->clock == LP_CLOCK_COUNTER ? LP_CLOCK_COUNTER : LP_CLOCK_MONOTONIC;
    lp_session.slow_call = header->slow_call;
    lp_session.leaves_children = header->leaves_children;
    lp_session.counts = header->counts;
    lp_session.memory_rate = header->memory_rate;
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

void lp_session_hides_launcher(void) {
    last_namespace = LP_INNER_NAMESPACE;
}

void lp_session_begin(struct lp_pool_header *header, uint32_t count, size_t mapped, size_t room) {
    use_pool(header, count, mapped, room);
    map_process();
    begin_image(lp_session.process); /* first, since other constructors may have started threads */
    LP_STORE(lp_session.recording, header);
}

void lp_session_begin_attached(struct lp_pool_header *header, uint32_t count, size_t mapped,
                               size_t room) {
    map_process();
    use_pool(header, count, mapped, room);
    lp_session.number++;
    last_image = 0;
    LP_STORE(lp_session.process->announced, 0);
    begin_image(lp_session.process);
    LP_STORE(lp_session.recording, header);
}

void lp_session_divert(const struct lp_slot *slot) {
    if (lp_sandbox_has_filter()) return;
    int saved = errno;
    struct lp_pool pool = lp_session.pool;
    size_t room = lp_window_room(), size = lp_window_first_size(pool.count, room);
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
    if (!LP_LOAD(process->image) && LP_LOAD(lp_session.recording)) {
        if (lp_session.leaves_children) {
            lp_session_stop();
            return false;
        }
        begin_image(process);
    }
    identity->pid = process->pid;
    identity->pid_namespace = process->pid_namespace;
    identity->parent_image = process->parent_image;
    identity->image = last_image;
    return process->pid == getpid();
}

/* A thread may be preempted here until the next attachment has begun. So it clears only the values
 * that it read, and never those of the new recording. */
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
