/* portable.c: for any C library. It makes some wrapped calls, prints what it finds of functions
 * that an old glibc lacks, and runs its argument with system. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#pragma weak pthread_join
extern int epoll_pwait2(void) __attribute__((weak));

int main(int count, char **words) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    int slept = poll(NULL, 0, 2);
    pthread_mutex_unlock(&mutex);
    printf("%d %d %d\n", slept, !pthread_join, !epoll_pwait2);
    fflush(stdout);
    return count > 1 && system(words[1]) != 0;
}
