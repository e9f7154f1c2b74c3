/* walked_fork.c: loads a second Lua, and calls both while another thread stays inside
 * dl_iterate_phdr: first itself, and then in a forked child, where that lock is held for good.
 *
 *   walked_fork both|linked   which of them it calls */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>

#define PATIENCE 60 /* seconds; only ends a hang */

static const char script[] = "coroutine.wrap(function() coroutine.yield() end)()";
static sem_t is_inside, may_leave;

static struct {
    lua_State *(*new_state)(void);
    void (*open)(lua_State *L);
    int (*load)(lua_State *L, const char *text);
    int (*call)(lua_State *L, int arguments, int results, int handler, long context, void *next);
} other;

static int stay(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    sem_post(&is_inside);
    return sem_wait(&may_leave) + 1;
}

static void *walk(void *unused) {
    dl_iterate_phdr(stay, NULL);
    return unused;
}

static int call_luas(void) {
    alarm(PATIENCE);
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_dostring(L, script)) return 1;
    if (!other.call) return 0;
    L = other.new_state();
    other.open(L);
    return other.load(L, script) || other.call(L, 0, 0, 0, 0, NULL);
}

int main(int count, char **words) {
    pthread_t walker;
    int status = 1;
    void *library = dlopen("liblua5.3.so.0", RTLD_NOW);
    if (!library) return 2;
    if (count > 1 && words[1][0] == 'b') {
        *(void **)&other.new_state = dlsym(library, "luaL_newstate");
        *(void **)&other.open = dlsym(library, "luaL_openlibs");
        *(void **)&other.load = dlsym(library, "luaL_loadstring");
        *(void **)&other.call = dlsym(library, "lua_pcallk");
    }
    sem_init(&is_inside, 0, 0);
    sem_init(&may_leave, 0, 0);
    pthread_create(&walker, NULL, walk, NULL);
    sem_wait(&is_inside);
    if (fork() == 0) _exit(call_luas());
    int failed = call_luas();
    wait(&status);
    sem_post(&may_leave);
    pthread_join(walker, NULL);
    return failed || status;
}
