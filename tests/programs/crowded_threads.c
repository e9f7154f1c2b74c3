/* crowded_threads.c: 2,000 threads that wait long for a CPU, and end as soon as they get one. Six
 * more keep the CPUs busy. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define SPINNERS 6
#define BATCH 50

static atomic_bool is_done;

static void *spin(void *unused) {
    while (!is_done) continue;
    return unused;
}

static void *end(void *unused) {
    return unused;
}

int main(void) {
    pthread_t spinners[SPINNERS], batch[BATCH];
    for (int i = 0; i < SPINNERS; i++)
        if (pthread_create(&spinners[i], NULL, spin, NULL)) return 1;
    for (int round = 0; round < 2000 / BATCH; round++) {
        for (int i = 0; i < BATCH; i++)
            if (pthread_create(&batch[i], NULL, end, NULL)) return 1;
        for (int i = 0; i < BATCH; i++) pthread_join(batch[i], NULL);
    }
    is_done = true;
    for (int i = 0; i < SPINNERS; i++) pthread_join(spinners[i], NULL);
    return 0;
}
