/* launch.c: launch CALL PROGRAM A B starts "PROGRAM A B" by that call of the C library, with
 * LD_PRELOAD taken out of its environment, and ends with its status. "launch wrong" passes each
 * call what it must refuse, and prints the errors. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void execute(const char *call, char **words) {
    char *path = words[0], *name = basename(path);
    if (!strcmp(call, "execl")) execl(path, name, words[1], words[2], NULL);
    if (!strcmp(call, "execlp")) execlp(name, name, words[1], words[2], NULL);
    if (!strcmp(call, "execle")) execle(path, name, words[1], words[2], NULL, environ);
    if (!strcmp(call, "execv")) execv(path, words);
    if (!strcmp(call, "execve")) execve(path, words, environ);
    if (!strcmp(call, "execvp")) execvp(name, words);
    if (!strcmp(call, "execvpe")) execvpe(name, words, environ);
    if (!strcmp(call, "fexecve")) fexecve(open(path, O_RDONLY), words, environ);
    if (!strcmp(call, "syscall")) syscall(SYS_execve, path, words, environ);
    _exit(127);
}

static int launch(const char *call, char **words) {
    char command[4096];
    pid_t child;
    int status = 0;
    snprintf(command, sizeof command, "%s %s '%s'", words[0], words[1], words[2]);
    if (!strcmp(call, "system")) return system(command);
    if (!strcmp(call, "popen")) return pclose(popen(command, "w"));
    if (!strcmp(call, "posix_spawn"))
        posix_spawn(&child, words[0], NULL, NULL, words, environ);
    else if (!strcmp(call, "posix_spawnp"))
        posix_spawnp(&child, basename(words[0]), NULL, NULL, words, environ);
    else if ((child = fork()) == 0)
        execute(call, words);
    waitpid(child, &status, 0);
    return status;
}

static void show(int result) {
    printf("%d %s\n", result, strerror(errno));
}

static void pass_wrong_arguments(void) {
    void *volatile nowhere = (void *)8;
    char *words[] = {"sh", "-c", nowhere, NULL}, *none[] = {NULL};
    show(execve(nowhere, none, none));
    show(execve("/bin/sh", nowhere, none));
    show(execve("/bin/sh", words, none));
    show(execve("/bin/sh", none, nowhere));
    show(execvp("no such program", none));
    show(execl("/etc/passwd", "passwd", NULL));
    show(fexecve(99, none, none));
    printf("%d\n", posix_spawn(NULL, "/no/such/program", NULL, NULL, none, none));
    printf("%d\n", system(NULL));
}

int main(int count, char **arguments) {
    if (count == 2) pass_wrong_arguments();
    if (count != 5) return count != 2;
    unsetenv("LD_PRELOAD");
    return WEXITSTATUS(launch(arguments[1], arguments + 2));
}
