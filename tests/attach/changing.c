/* changing.c: a host with no Lua at first. Each line of its input makes it fork and wait for the
 * child, or run the rest of the line with exec, or load the Lua that the line names and resume. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int resume_seven_times(const char *path) {
    void *lua = dlopen(path, RTLD_NOW);
    void *L = lua ? ((void *(*)(void))dlsym(lua, "luaL_newstate"))() : NULL;
    if (!L) return 1;
    ((void (*)(void *))dlsym(lua, "luaL_openlibs"))(L);
    ((int (*)(void *, const char *))dlsym(lua, "luaL_loadstring"))(
        L, "for _ = 1, 7 do coroutine.wrap(function() end)() end");
    return ((int (*)(void *, int, int, int, long, void *))dlsym(lua, "lua_pcallk"))(L, 0, 0, 0, 0,
                                                                                    NULL);
}

int main(void) {
    char line[4096];
    setvbuf(stdin, NULL, _IONBF, 0);
    while (printf("ok %d\n", getpid()) > 0 && fflush(stdout) == 0 &&
           fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        if (!strcmp(line, "fork")) {
            if (fork() != 0) return wait(NULL) < 0;
        } else if (!strncmp(line, "exec ", 5)) {
            execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        } else if (resume_seven_times(line) != 0) {
            return 1;
        }
    }
    return 0;
}
