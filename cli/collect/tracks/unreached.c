#include "cli/collect/tracks/unreached.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "cli/process/procfs.h"
#include "cli/process/program.h"
#include "src/wire/launch.h"

/* The loader takes less than this to reach our constructor. */
#define LOADED_AFTER (100 * LP_MS)

#define MOST_FILES 1024 /* of one program */
#define NAME_LENGTH 15  /* that the kernel keeps of a program's name */

#define ONLY_STATES "so only its threads' states are recorded"
#define MAY_HAVE_RUN_LUA "and may have run Lua: "
#define UNREADABLE MAY_HAVE_RUN_LUA "luaprof cannot read its file"
#define STARTS_OTHERS MAY_HAVE_RUN_LUA "it can start other programs, "

struct lp_awaited_launch {
    pid_t pid;
    uint64_t time;
    char *warning;
    bool was_gone; /* at the last look, so any slot of its has been adopted since */
};

static const char *remedy_for(const struct lp_collector *collector, bool is_foreign) {
    if (is_foreign) return "It " LP_OTHER_LIBC ".";
    if (!collector->root)
        return "Attaching does not follow a program that the process starts; attach to that too, "
               "or use --name.";
    if (collector->has_inner_luaprof)
        return "It may have been started by another luaprof, whose recording then has it.";
    if (collector->has_left_environment)
        return "It may have been started after a chroot, a change of user or a seccomp filter had "
               "put luaprof's library out of reach; start luaprof inside those.";
    return "It is static or setuid, runs as another user or under a seccomp filter that luaprof "
           "could not examine, or was started without LD_PRELOAD and LUAPROF_POOLS; pass both on, "
           "or run it under luaprof directly.";
}

static char *warning_of(const struct lp_collector *collector, const char *name,
                        const char *consequence, bool is_foreign) {
    return lp_format("%.*s was out of reach, %s. %s", NAME_LENGTH, name[0] ? name : "A process",
                     consequence, remedy_for(collector, is_foreign));
}

/* What the library tells */

static bool is_file_of(const struct lp_long_launch *launch, const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && info.st_dev == launch->device && info.st_ino == launch->inode;
}

/* A name is taken to be in our own PATH. */
static bool is_same_from_here(const char *path) {
    return path[0] == '/' || !strchr(path, '/');
}

/* The file that the kernel loads, for the caller to free; NULL if we cannot see it. The process
 * may have another root than we. */
static char *program_of(const struct lp_track *track, const struct lp_long_launch *launch) {
    const char *path = (const char *)(launch + 1);
    if (launch->is_unchecked ? is_same_from_here(path) : is_file_of(launch, path)) {
        char *program = lp_program_find(path), *real = program ? realpath(program, NULL) : NULL;
        free(program);
        return real;
    }
    char *inner = lp_format("/proc/%d/root%s", track->pid, path);
    char *program = track->may_read && is_file_of(launch, inner) ? lp_program_find(inner) : NULL;
    free(inner);
    return program;
}

static bool is_obstructed(const char *program) {
    char *obstacle = lp_program_obstacle(program);
    bool has_obstacle = obstacle;
    free(obstacle);
    return has_obstacle;
}

static struct lp_contents contents_of_launch(struct lp_collector *collector, const char *program,
                                             const struct lp_long_launch *launch) {
    const char *path = (const char *)(launch + 1), *command = strchr(path, '\0') + 1;
    const char *name = basename(path);
    bool is_shell = !strcmp(name, "sh") || !strcmp(name, "dash") || !strcmp(name, "bash");
    if (is_shell && command[0]) return lp_contents_of_command(&collector->unreached.files, command);
    return program ? lp_contents_of(&collector->unreached.files, program)
                   : (struct lp_contents){.is_unknown = true};
}

/* How a program that is not recorded may hide Lua; NULL if it cannot. A static one hands the
 * library on. For a setuid one the loader removes it, and the kernel ends perf events. */
static const char *danger_of(struct lp_collector *collector, const struct lp_track *track,
                             const char *program, const struct lp_long_launch *launch) {
    struct lp_contents contents = contents_of_launch(collector, program, launch);
    bool is_privileged = program && lp_program_is_privileged(program);
    bool is_watched = lp_source_for(collector, track->pid) == LP_FROM_PERF && !is_privileged;
    if (contents.is_unknown) return UNREADABLE;
    if (is_watched) return NULL;
    if (contents.has_lua) return ONLY_STATES;
    if (!contents.runs_more) return NULL;
    if (is_privileged) return STARTS_OTHERS "which luaprof cannot follow";
    return launch->inherits ? NULL : STARTS_OTHERS "which luaprof sees only with perf events";
}

static void await(struct lp_collector *collector, struct lp_awaited_launch launch,
                  bool may_arrive) {
    if (may_arrive && launch.pid > 0) {
        *LP_APPEND(collector->unreached.awaited) = launch;
        return;
    }
    lp_warn_blind_spot(collector, launch.warning);
    free(launch.warning);
}

void lp_unreached_read_launch(struct lp_collector *collector, const struct lp_track *track,
                              uint64_t time, const void *payload) {
    const struct lp_long_launch *launch = payload;
    char *program = program_of(track, launch);
    const char *path = (const char *)(launch + 1), *danger = NULL;
    bool is_out = !launch->inherits || (program && is_obstructed(program));
    bool is_foreign = program && lp_program_has_other_libc(program);
    bool must_fail = launch->is_unchecked && !launch->is_hidden && !program && path[0] == '/' &&
                     access(path, F_OK) != 0 && errno == ENOENT;
    collector->unreached.has_lost_library |= is_out || launch->is_unchecked;
    collector->has_left_environment |= launch->is_hidden;
    if ((is_out || launch->is_unchecked) && !must_fail)
        danger = danger_of(collector, track, program, launch);
    if (!is_out && program) lp_note_path(collector, program);
    free(program);
    if (!danger && !is_foreign) return;
    char *warning =
        warning_of(collector, basename(path), danger ? danger : ONLY_STATES, is_foreign);
    if (!danger) {
        lp_collector_warn(collector, "%s", warning);
        free(warning);
        return;
    }
    /* A child is told of after it has started. */
    uint64_t since = collector->root && launch->pid != track->pid ? 0 : time;
    await(collector, (struct lp_awaited_launch){launch->pid, since, warning},
          !collector->root || !is_out);
}

void lp_unreached_settle(struct lp_collector *collector, bool is_final) {
    size_t kept = 0;
    LP_EACH (launch, collector->unreached.awaited) {
        const struct lp_track *track = lp_track_find(collector, launch->pid);
        bool is_followed = track && track->entered > launch->time;
        if (!is_followed && !is_final && !launch->was_gone) {
            launch->was_gone = lp_task_is_gone(launch->pid, launch->pid);
            collector->unreached.awaited.items[kept++] = *launch;
            continue;
        }
        if (!is_followed) lp_warn_blind_spot(collector, launch->warning);
        free(launch->warning);
    }
    collector->unreached.awaited.count = kept;
    if (!collector->unreached.suspicion || !collector->unreached.has_lost_library) return;
    lp_warn_blind_spot(collector, collector->unreached.suspicion);
    free(collector->unreached.suspicion);
    collector->unreached.suspicion = NULL;
}

/* What the kernel tells */

void lp_unreached_see_file(struct lp_track *track, const char *path) {
    struct lp_unreached_program *program = &track->unreached;
    bool is_file = path[0] == '/' && path[1] != '/'; /* and not "[vdso]" or "//anon" */
    if (track->image || !is_file || program->files.count == MOST_FILES) return;
    if (strstr(basename(path), "libluaprof-preload"))
        program->has_library = true;
    else
        *LP_APPEND(program->files) = lp_copy(path);
}

void lp_unreached_look(struct lp_track *track) {
    char path[PATH_MAX];
    if (track->image || track->retired || track->pid != track->tid || !track->may_read ||
        track->source == LP_FROM_PERF)
        return;
    lp_unreached_restart(track, track->unreached.since);
    if (lp_read_link(path, sizeof path, "/proc/%d/exe", track->pid))
        lp_unreached_see_file(track, path);
}

/* With no file, as after a bare fork or when /proc keeps it back, the name is looked up. */
static struct lp_contents contents_of_track(struct lp_collector *collector,
                                            const struct lp_track *track) {
    struct lp_contents_cache *cache = &collector->unreached.files;
    struct lp_contents contents = {0};
    LP_EACH (path, track->unreached.files) {
        struct lp_contents file = lp_contents_of(cache, *path);
        contents.has_lua |= file.has_lua;
        contents.is_unknown |= file.is_unknown && path == track->unreached.files.items;
    }
    char *found = track->unreached.files.count ? NULL : lp_program_find(track->name);
    if (found) contents.has_lua = lp_contents_of(cache, found).has_lua;
    free(found);
    return contents;
}

static bool has_other_libc(const struct lp_unreached_program *program) {
    return program->files.count && lp_program_has_other_libc(program->files.items[0]);
}

/* A short process that had the library, and that nothing kept from the pool, was killed before it
 * began, or is recorded under the ids of another namespace. Polling may catch a child before its
 * exec, so there only the library tells of short ones. */
static bool is_surely_unreached(const struct lp_collector *collector, const struct lp_track *track,
                                bool is_over) {
    return collector->unreached.has_lost_library || collector->excused ||
           (is_over && !track->unreached.has_library);
}

void lp_unreached_judge(struct lp_collector *collector, const struct lp_track *track, uint64_t time,
                        bool is_over) {
    bool is_long = time >= track->unreached.since + LOADED_AFTER;
    bool is_sure = is_long || is_surely_unreached(collector, track, is_over);
    if (track->image || track->pid != track->tid ||
        (track->pid == collector->root && collector->excused) || collector->has_damage ||
        (collector->root && !collector->pools.count) ||
        (!is_long && (track->source != LP_FROM_PERF || !track->unreached.files.count)) ||
        (!is_sure && (!is_over || collector->unreached.suspicion)))
        return;
    struct lp_contents contents = contents_of_track(collector, track);
    char *text = warning_of(collector, track->name,
                            contents.is_unknown && !contents.has_lua ? UNREADABLE : ONLY_STATES,
                            has_other_libc(&track->unreached));
    if (!is_sure)
        collector->unreached.suspicion = contents.has_lua ? lp_copy(text) : NULL;
    else if (contents.has_lua || contents.is_unknown)
        lp_warn_blind_spot(collector, text);
    else if (is_long)
        lp_collector_warn(collector, "%s", text);
    free(text);
}

void lp_unreached_restart(struct lp_track *track, uint64_t time) {
    LP_EACH (path, track->unreached.files) free(*path);
    free(track->unreached.files.items);
    track->unreached = (struct lp_unreached_program){.since = time};
}

void lp_unreached_free(struct lp_unreached *unreached) {
    lp_contents_free(&unreached->files);
    free(unreached->awaited.items);
    free(unreached->suspicion);
}
