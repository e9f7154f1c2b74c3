/* held_lock.c: the main thread waits for a line of input inside its own malloc, which is locked, or
 * inside the loader. With a second argument, another thread sleeps at a point that is safe by
 * itself. Then it runs Lua until the input ends. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

#define WAITING_SIZE 12345

#ifdef __GLIBC__
void *real_malloc(size_t size) __asm__("__libc_malloc");
void real_free(void *block) __asm__("__libc_free");
#else
#define real_malloc ((void *(*)(size_t))dlsym(RTLD_NEXT, "malloc"))
#define real_free ((void (*)(void *))dlsym(RTLD_NEXT, "free"))
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void await_line(void) {
    char byte = 0;
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    while (byte != '\n') CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

__attribute__((noinline)) static void *allocate(size_t size) {
    pthread_mutex_lock(&lock);
    if (size == WAITING_SIZE) await_line();
    void *block = real_malloc(size);
    pthread_mutex_unlock(&lock);
    return block;
}

/* When optimised, this leaves no frame. */
void *malloc(size_t size) {
    return allocate(size);
}

void free(void *block) {
    real_free(block);
}

static int wait_in_loader(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    await_line();
    return 1;
}

static void *sleep_on(void *unused) {
    while (!unused) CHECK(usleep(1000) == 0);
    return unused;
}

int main(int count, char **arguments) {
    static void *volatile block;
    pthread_t thread;
    lua_State *L = new_lua();
    if (count > 2) CHECK(pthread_create(&thread, NULL, sleep_on, NULL) == 0);
    if (strcmp(arguments[1], "malloc") == 0)
        block = malloc(WAITING_SIZE);
    else
        dl_iterate_phdr(wait_in_loader, NULL);
    free(block);
    CHECK(luaL_dostring(
              L, "repeat coroutine.wrap(print)('ok') io.stdout:flush() until not io.read()") == 0);
    return 0;
}
