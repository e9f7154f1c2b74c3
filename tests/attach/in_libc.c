/* Sleeps for ever in a function of the C library, or in one that it has called back. The argument
 * names the place. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void say_ok(void) {
    if (write(STDOUT_FILENO, "ok\n", 3) != 3) abort();
}

static void in_read(void) {
    char byte;
    say_ok();
    _exit(read(STDIN_FILENO, &byte, 1) < 0);
}

static void in_handler(int number) {
    (void)number;
    in_read();
}

static int in_comparison(const void *a, const void *b) {
    in_read();
    return a < b;
}

/* It is never at a safe point itself, from before it says so. */
static void *in_sort(void *unused) {
    char items[2] = {0};
    qsort(items, 2, 1, in_comparison);
    return unused;
}

int main(int count, char **arguments) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    const char *place = arguments[count - 1];
    pthread_t thread;
    sem_t semaphore;
    if (!strcmp(place, "read")) in_read();
    if (!strcmp(place, "sort")) in_sort(NULL);
    if (!strcmp(place, "handler") && signal(SIGUSR1, in_handler) != SIG_ERR) raise(SIGUSR1);
    if (!strcmp(place, "fork") && !pthread_atfork(in_read, NULL, NULL)) return fork() < 0;
    if (!strcmp(place, "exit")) return atexit(in_read);
    if (!strcmp(place, "join") && !pthread_create(&thread, NULL, in_sort, NULL))
        pthread_join(thread, NULL);
    say_ok();
    if (!strcmp(place, "semaphore") && !sem_init(&semaphore, 0, 0)) sem_wait(&semaphore);
    if (!strcmp(place, "condition") && !pthread_mutex_lock(&mutex))
        pthread_cond_wait(&condition, &mutex);
    return 1;
}
