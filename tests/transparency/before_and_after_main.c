/* Wrappers must work before the profiler's constructor has run (preinit comes
 * first of all) and while the process is exiting. */
#include "common.h"

static void use_wrappers(const char *line) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char byte;
    int fd = open("/dev/zero", O_RDONLY);
    pthread_mutex_lock(&mutex);
    CHECK(read(fd, &byte, 1) == 1 && poll(NULL, 0, 1) == 0);
    pthread_mutex_unlock(&mutex);
    close(fd);
    busy_lua(10);
    CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void preinit(void) {
    use_wrappers("preinit\n");
}
__attribute__((section(".preinit_array"), used)) static void (*preinit_entry)(void) = preinit;

__attribute__((constructor)) static void construct(void) {
    use_wrappers("constructor\n");
}
__attribute__((destructor)) static void destruct(void) {
    use_wrappers("destructor\n");
}
static void at_exit(void) {
    use_wrappers("atexit\n");
}

int main(void) {
    atexit(at_exit);
    use_wrappers("main\n");
    return 0;
}
