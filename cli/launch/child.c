#include "cli/launch/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/launch/library.h"
#include "cli/process/program.h"
#include "src/base/load.h"
#include "src/wire/filters.h"
#include "src/wire/pool.h"

#define LARGEST_STATUS (1 << 20) /* with 65,536 groups */

/* Ours goes first, to see calls before any other wrapper. Under another luaprof, ours replaces
 * that one's, since a process records into one pool. */
static void set_preload(const char *library) {
    const char *old = getenv("LD_PRELOAD");
    char *list = lp_copy(library), *words = lp_copy(old ? old : ""), *rest = words;
    for (const char *word; (word = strsep(&rest, " :"));) {
        if (!word[0] || strstr(word, "libluaprof-preload")) continue;
        char *longer = lp_format("%s:%s", list, word);
        free(list);
        list = longer;
    }
    setenv("LD_PRELOAD", list, 1);
    free(words);
    free(list);
}

/* We have made the library's calls under our own filters, and so may it. */
static void set_pools(const char *pools) {
    struct lp_filter_scan scan = {.count = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0};
    size_t size;
    char *status = lp_load_file("/proc/self/status", LARGEST_STATUS, &size);
    char *value = lp_format("%*s,%s", LP_FILTER_DIGITS, "", pools);
    if (status) lp_filter_scan(&scan, status, size);
    lp_filter_digits(scan.count, value);
    setenv(LP_POOLS_VARIABLE, value, 1);
    free(value);
    free(status);
}

static void set_modules(const char *library) {
    char *folder = lp_find_modules(library);
    if (folder) setenv(LP_MODULES_VARIABLE, folder, 1);
    free(folder);
}

/* A file without "#!" is for the shell. glibc's execvp sees to that, and musl's does not. */
static void run_as_script(char *const *command) {
    LP_ARRAY(char *) words = {0};
    char *path = lp_program_find(command[0]);
    if (!path) return;
    *LP_APPEND(words) = "/bin/sh";
    *LP_APPEND(words) = path;
    for (char *const *word = command + 1; *word; word++) *LP_APPEND(words) = *word;
    *LP_APPEND(words) = NULL;
    execv(words.items[0], words.items);
    free(words.items);
    free(path);
}

static _Noreturn void run_child(int channel, char *const *command, const char *library,
                                const char *pools, const struct lp_inheritance *inheritance) {
    char go;
    if (library) {
        set_preload(library);
        set_pools(pools);
        set_modules(library);
    }
    if (read(channel, &go, 1) != 1) _exit(LP_EXIT_RUN);
    if (inheritance->streams.input) dup2(inheritance->streams.input, STDIN_FILENO);
    if (inheritance->streams.output) dup2(inheritance->streams.output, STDOUT_FILENO);
    if (inheritance->streams.errors) dup2(inheritance->streams.errors, STDERR_FILENO);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(command[0], command);
    if (errno == ENOEXEC) run_as_script(command);
    int error = errno;
    send(channel, &error, sizeof error, MSG_NOSIGNAL);
    _exit(LP_EXIT_RUN);
}

struct lp_child lp_child_fork(char *const *command, const char *library, const char *pools,
                              const struct lp_inheritance *inheritance) {
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid < 0) lp_fail("cannot start %s: %s", command[0], strerror(errno));
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) run_child(ends[1], command, library, pools, inheritance);
    return (struct lp_child){pid, ends[0]};
}

int lp_child_release(struct lp_child *child) {
    int error = 0;
    send(child->channel, "", 1, MSG_NOSIGNAL);
    if (read(child->channel, &error, sizeof error) != sizeof error) error = 0;
    close(child->channel);
    return error;
}

void lp_child_cancel(struct lp_child *child) {
    shutdown(child->channel, SHUT_RDWR);
    waitpid(child->pid, NULL, 0);
}

/* All that luaprof opens is close-on-exec, and nothing inherited can be. */
static void drop_if_inherited(int fd, int null) {
    if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0) return;
    if (fd > STDERR_FILENO)
        close(fd);
    else if (null >= 0)
        dup2(null, fd);
}

void lp_drop_inherited_descriptors(void) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[0] != '.') drop_if_inherited((int)strtol(entry->d_name, NULL, 10), null);
    for (int fd = 0; !listing && fd < FD_SETSIZE; fd++) drop_if_inherited(fd, null);
    if (listing) closedir(listing);
    if (null >= 0) close(null);
}

void lp_exit_like(int wait_status) {
    if (WIFEXITED(wait_status)) exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); /* a core of ours would replace the program's */
    signal(number, SIG_DFL);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    exit(128 + number); /* the first process of a container cannot be killed this way */
}
