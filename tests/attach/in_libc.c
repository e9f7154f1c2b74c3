/* Sleeps for ever in a function of the C library, or in one that it has called back. The argument
 * names the place. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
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

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void await_mutex(void) {
    say_ok();
    pthread_mutex_lock(&mutex);
}

static void *fork_and_exit(void *unused) {
    if (fork() == 0) exit(0);
    puts(wait(NULL) > 0 ? "ok" : "lost");
    fflush(stdout);
    return unused;
}

/* Another thread's fork waits, in a handler, for a mutex that this one holds until a line comes. */
static int beside_fork(void) {
    pthread_t thread;
    char byte;
    pthread_mutex_lock(&mutex);
    pthread_atfork(await_mutex, NULL, NULL);
    pthread_create(&thread, NULL, fork_and_exit, NULL);
    if (read(STDIN_FILENO, &byte, 1) == 1) pthread_mutex_unlock(&mutex);
    return pthread_join(thread, NULL);
}

/* It holds the lock of the list of files, which a fork takes after the loader's. */
static void *in_flush(void *unused) {
    static char block[1 << 22];
    int ends[2];
    FILE *file = pipe(ends) ? NULL : fdopen(ends[1], "w");
    if (!file || setvbuf(file, block, _IOFBF, sizeof block)) abort();
    for (size_t i = 0; i < sizeof block / 2; i++) putc(0, file);
    say_ok();
    fflush(NULL);
    return unused;
}

/* Another thread's fork holds the loader's lock, and waits for a third. Each line is answered with
 * whether this thread can be cancelled. */
static int locked_out(void) {
    pthread_t thread;
    char byte;
    int state;
    pthread_create(&thread, NULL, in_flush, NULL);
    if (read(STDIN_FILENO, &byte, 1) == 1) pthread_create(&thread, NULL, fork_and_exit, NULL);
    say_ok();
    while (read(STDIN_FILENO, &byte, 1) == 1 &&
           !pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state) && state == PTHREAD_CANCEL_ENABLE)
        say_ok();
    _exit(1);
}

int main(int count, char **arguments) {
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    const char *place = arguments[count - 1];
    pthread_t thread;
    sem_t semaphore;
    if (!strcmp(place, "read")) in_read();
    if (!strcmp(place, "flush")) in_flush(NULL);
    if (!strcmp(place, "locked_out")) return locked_out();
    if (!strcmp(place, "beside_fork")) return beside_fork();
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
