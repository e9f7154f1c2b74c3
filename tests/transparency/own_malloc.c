/* The program's malloc takes a pthread mutex, so a mutex wrapper or sampling
 * handler that allocates (directly or through dlsym) recurses or deadlocks. */
#include "common.h"

#define HEADER 16

static pthread_mutex_t heap_lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(HEADER) char heap[32 << 20];
static size_t used;

void *malloc(size_t size) {
    char *block = NULL;
    pthread_mutex_lock(&heap_lock);
    if (size < sizeof heap && used + size + HEADER + HEADER <= sizeof heap) {
        memcpy(heap + used, &size, sizeof size);
        block = heap + used + HEADER;
        used += HEADER + (size + HEADER - 1) / HEADER * HEADER;
    }
    pthread_mutex_unlock(&heap_lock);
    return block;
}

void free(void *block) {
    (void)block;
}

/* Blocks are never reused, so they are already zero. */
void *calloc(size_t count, size_t size) {
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : malloc(total);
}

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    if (block && old) {
        size_t old_size;
        memcpy(&old_size, (char *)old - HEADER, sizeof old_size);
        memcpy(block, old, old_size < size ? old_size : size);
    }
    return block;
}

static void *allocate(void *unused) {
    run_lua(new_lua(), "coroutine.wrap(function() for i = 1, 5e4 do local _ = {i} end end)()");
    busy_lua(20);
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0);
    allocate(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
    printf("own heap used: %s\n", yes_no(used > 1 << 20));
    return 0;
}
