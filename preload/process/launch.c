#include "preload/process/launch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/aside.h"
#include "preload/core/libc.h"
#include "preload/core/probe.h"
#include "preload/core/thread.h"
#include "preload/process/pools.h"
#include "src/wire/launch.h"
#include "src/wire/text.h"

#define DEFAULT_PATH (lp_libc_is_musl() ? "/usr/local/bin:/bin:/usr/bin" : "/bin:/usr/bin")

static uint64_t entry_of(struct lp_memory *memory, char *const *list, size_t index) {
    return lp_peek(memory, (uint64_t)list + index * sizeof *list, sizeof *list);
}

/* The address of a variable's value, or 0. `prefix` is its name and "=". */
static uint64_t value_of(struct lp_memory *memory, char *const *environment, const char *prefix) {
    char start[sizeof LP_POOLS_VARIABLE "="];
    uint64_t entry;
    for (size_t i = 0; (entry = entry_of(memory, environment, i)); i++) {
        size_t length = lp_peek_text(memory, entry, start, strlen(prefix) + 1);
        if (strcmp(start, prefix) == 0) return entry + length;
    }
    return 0;
}

static bool find_program(int folder, const char *path, struct stat *info) {
    return lp_syscall(SYS_newfstatat, folder, (long)path, (long)info, AT_EMPTY_PATH) == 0 &&
           S_ISREG(info->st_mode) && info->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static LP_NOINLINE bool inherits_recording(struct lp_memory *memory,
                                           const struct lp_launch *launch) {
    char text[LP_MAX_TARGET];
    if (launch->reach.is_hidden) return false;
    lp_peek_text(memory, value_of(memory, launch->environment, "LD_PRELOAD="), text, sizeof text);
    if (!lp_reach_is_listed(text)) return false;
    lp_peek_text(memory, value_of(memory, launch->environment, LP_POOLS_VARIABLE "="), text,
                 sizeof text);
    return lp_pools_can_be_joined(text, launch->reach.may_call);
}

/* As the C library does, this goes by the caller's own PATH. Leaves the last try in `path`. */
static bool search_path(struct lp_memory *memory, const char *name, char *path, struct stat *info) {
    uint64_t at = value_of(memory, environ, "PATH=");
    if (!at) at = (uint64_t)DEFAULT_PATH;
    for (bool is_last = false; !is_last;) {
        lp_peek_text(memory, at, path, LP_MAX_TARGET);
        size_t length = strcspn(path, ":");
        is_last = !path[length];
        at += length + 1;
        path[length] = '\0';
        lp_append(path, LP_MAX_TARGET, length ? "/" : "");
        lp_append(path, LP_MAX_TARGET, name);
        if (find_program(AT_FDCWD, path, info)) return true;
    }
    return false;
}

/* `spare` is as large as `path`. Without /proc, the path stays as it is. */
static void make_absolute(int folder, char *path, char *spare) {
    char link[40] = "/proc/thread-self/";
    if (path[0] == '/') return;
    lp_append(link, sizeof link, folder == AT_FDCWD ? "cwd" : "fd/");
    if (folder != AT_FDCWD) lp_append_number(link, sizeof link, (uint64_t)folder);
    long length = lp_syscall(SYS_readlinkat, AT_FDCWD, (long)link, (long)spare, LP_MAX_TARGET - 1);
    if (length <= 0) return;
    spare[length] = '\0';
    lp_append(spare, LP_MAX_TARGET, path[0] ? "/" : "");
    lp_append(spare, LP_MAX_TARGET, path);
    memcpy(path, spare, strlen(spare) + 1);
}

static LP_NOINLINE bool locate(struct lp_memory *memory, const struct lp_launch *launch, char *path,
                               struct lp_long_launch *record) {
    char name[LP_MAX_TARGET];
    struct stat info;
    lp_peek_text(memory, (uint64_t)launch->file, name, sizeof name);
    memcpy(path, name, strlen(name) + 1);
    if (!launch->reach.may_call) return true;
    if (launch->searches_path && !strchr(name, '/')
            ? !search_path(memory, name, path, &info)
            : !find_program(launch->folder, launch->file, &info))
        return false;
    record->device = info.st_dev;
    record->inode = info.st_ino;
    make_absolute(launch->folder, path, name);
    return true;
}

/* Half a command would mislead, so a longer one is left out. */
static void read_command(struct lp_memory *memory, char *const *arguments, char *command) {
    if (!entry_of(memory, arguments, 0)) return;
    lp_peek_text(memory, entry_of(memory, arguments, 1), command, LP_MAX_TARGET);
    if (strcmp(command, "-c") != 0 || lp_peek_text(memory, entry_of(memory, arguments, 2), command,
                                                   LP_MAX_TARGET) == LP_MAX_TARGET - 1)
        command[0] = '\0';
}

/* Returns false for an exec that must fail. */
static bool tell(const struct lp_launch *launch, pid_t pid, bool may_fail) {
    struct lp_probe probe = lp_probe_for_arguments(launch->reach.may_call);
    struct {
        struct lp_long_launch record;
        char texts[2 * LP_MAX_TARGET];
    } payload = {
        {.pid = pid, .is_hidden = launch->reach.is_hidden, .is_unchecked = !launch->reach.may_call},
        ""};
    if (!locate(&probe.memory, launch, payload.texts, &payload.record) && may_fail) return false;
    char *command = strchr(payload.texts, '\0') + 1;
    command[0] = '\0';
    payload.record.inherits = inherits_recording(&probe.memory, launch);
    if (!payload.record.inherits || !launch->reach.may_call)
        read_command(&probe.memory, launch->arguments, command);
    size_t size = (size_t)(strchr(command, '\0') + 1 - (char *)&payload);
    lp_write_long(lp_now(), LP_LONG_LAUNCH, &payload, size, NULL);
    return true;
}

static uint64_t tell_of_exec(uint64_t address, uint64_t b, uint64_t c) {
    const struct lp_launch *launch = (const struct lp_launch *)address;
    (void)b, (void)c;
    pid_t pid = launch->reach.may_call ? getpid() : lp_session.process->pid;
    bool is_vfork_child = pid != lp_session.process->pid;
    if (tell(launch, pid, true) && !is_vfork_child) LP_STORE(lp_self.slot->exec_stamp, lp_now());
    return true;
}

static uint64_t tell_of_child(uint64_t address, uint64_t child, uint64_t c) {
    (void)c;
    tell((const struct lp_launch *)address, (pid_t)child, false);
    return true;
}

void lp_launch_by_exec(const struct lp_launch *launch) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_aside_or_here((uint64_t)launch, 0, tell_of_exec);
    lp_writer_end();
}

void lp_launch_in_child(const struct lp_launch *launch, pid_t child) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_aside_or_here((uint64_t)launch, (uint64_t)child, tell_of_child);
    lp_writer_end();
}
