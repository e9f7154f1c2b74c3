/* A wrapper that tries a lock before it waits must give the answers of the lock itself, for every
 * kind of lock. */
#include "common.h"

static pthread_mutex_t mutex;

static void say(const char *what, int error) {
    printf("%s: %s\n", what, error ? strerror(error) : "ok");
}

static void make(int type, int robustness, int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&mutex, &attributes) == 0);
}

static void lock_twice(int type, int robustness, int protocol) {
    make(type, robustness, protocol);
    say("lock", pthread_mutex_lock(&mutex));
    say("lock again", pthread_mutex_lock(&mutex));
    for (int i = 0; i < 3; i++) say("unlock", pthread_mutex_unlock(&mutex));
}

static void *die_holding(void *unused) {
    CHECK(pthread_mutex_lock(&mutex) == 0);
    return unused;
}

static void outlive_owner(int protocol) {
    pthread_t thread;
    make(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_ROBUST, protocol);
    CHECK(pthread_create(&thread, NULL, die_holding, NULL) == 0 && pthread_join(thread, NULL) == 0);
    say("after its owner's death", pthread_mutex_lock(&mutex));
    say("unlock without repair", pthread_mutex_unlock(&mutex));
    for (int i = 0; i < 2; i++) say("beyond repair", pthread_mutex_lock(&mutex));
}

int main(void) {
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    busy_lua(5);
    for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
        lock_twice(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, protocol);
        lock_twice(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_ROBUST, protocol);
        lock_twice(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, protocol);
        outlive_owner(protocol);
    }
    say("write", pthread_rwlock_wrlock(&rwlock));
#ifdef __GLIBC__ /* with musl, these wait for ever */
    say("write again", pthread_rwlock_wrlock(&rwlock));
    say("read as the writer", pthread_rwlock_rdlock(&rwlock));
#endif
    return 0;
}
