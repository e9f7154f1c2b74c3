#include "api/remotery/state.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

rmtProperty lp_rmt_root_property = {true, .name = "Root Property", .description = ""};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t key;
static bool has_key;

void lp_rmt_lock(void) {
    pthread_mutex_lock(&lock);
}

void lp_rmt_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void drop_samples(struct lp_rmt_thread *thread) {
    lp_rmt_builder_clear(&thread->cpu);
    lp_rmt_builder_clear(&thread->gpu.open);
    while (thread->gpu.awaited.first) lp_rmt_tree_free(lp_rmt_queue_take(&thread->gpu.awaited));
}

static void end_thread(void *thread) {
    drop_samples(thread);
    free(thread);
}

/* The library is linked so that it is never unloaded, which these two need. */
__attribute__((constructor)) static void start(void) {
    has_key = pthread_key_create(&key, end_thread) == 0;
    pthread_atfork(lp_rmt_lock, lp_rmt_unlock, lp_rmt_unlock);
}

static struct lp_rmt_thread *new_thread(void) {
    static _Atomic unsigned count;
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_thread *thread = calloc(1, sizeof *thread);
    if (!thread || pthread_setspecific(key, thread) != 0) {
        free(thread);
        return NULL;
    }
    snprintf(thread->name, sizeof thread->name, "Thread%X", count++);
    return thread;
}

struct lp_rmt_thread *lp_rmt_thread(void) {
    if (!has_key) return NULL;
    struct lp_rmt_thread *thread = pthread_getspecific(key);
    if (!thread) thread = new_thread();
    if (thread && thread->life != lp_rmt.life) {
        drop_samples(thread);
        thread->life = lp_rmt.life;
    }
    return thread;
}

void lp_rmt_fail(const char *message) {
    struct lp_rmt_thread *thread = lp_rmt_thread();
    if (thread) thread->error = message;
}

void lp_rmt_warn(const char *message) {
    struct lp_rmt_thread *thread = lp_rmt_thread();
    if (!thread) return;
    if (thread->warning != message) luaprof_log(message);
    thread->error = thread->warning = message;
}

bool lp_rmt_require_instance(void) {
    if (lp_rmt.current) return true;
    lp_rmt_fail("luaprof: there is no Remotery instance; create one first");
    return false;
}

const char *rmt_GetLastErrorMessage(void) {
    const struct lp_rmt_thread *thread = lp_rmt_thread();
    return thread && thread->error ? thread->error : "No error message";
}
