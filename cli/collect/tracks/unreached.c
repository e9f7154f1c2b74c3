#include "cli/collect/tracks/unreached.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/collect/tracks/tracks.h"
#include "cli/native/hidden.h"
#include "cli/process/procfs.h"
#include "cli/process/program.h"
#include "src/wire/launch.h"

/* The loader takes less than this to reach our constructor. */
#define LOADED_AFTER (100 * LP_MS)

#define MAX_PROGRAMS 1024
#define NAME_LENGTH 15 /* that the kernel keeps of a program's name */

#define UNRECORDED "so its coroutines and short waits are not recorded"
#define MAY_HAVE_RUN_LUA "and may have run Lua: "
#define UNREADABLE MAY_HAVE_RUN_LUA "luaprof cannot read its file"
#define STARTS_OTHERS MAY_HAVE_RUN_LUA "it can start other programs, "

struct lp_awaited_launch {
    pid_t pid;
    uint64_t time;
    char *warning;
    bool was_gone; /* at the last look, so any slot of its has been adopted since */
};

static const char *remedy_for(const struct lp_unreached *unreached, bool is_foreign) {
    if (is_foreign) return "It " LP_OTHER_LIBC ".";
    if (!unreached->intake->root)
        return "An attach follows a new program only if that has a Lua, and lasts for a tenth of a "
               "second or so; `luaprof run` follows them all.";
    if (unreached->has_inner_luaprof)
        return "It may have been started by another luaprof, whose recording then has it.";
    if (unreached->has_left_environment)
        return "It may have been started after a chroot, a change of user or a seccomp filter had "
               "put luaprof's library out of reach; start luaprof inside those.";
    return "It is static or setuid, runs as another user or under a seccomp filter that luaprof "
           "could not examine, or was started without LD_PRELOAD and LUAPROF_POOLS; pass both on, "
           "or run it under luaprof directly.";
}

static char *warning_of(const struct lp_unreached *unreached, const char *name,
                        const char *consequence, bool is_foreign) {
    return lp_format("%.*s was out of reach, %s. %s", NAME_LENGTH, name[0] ? name : "A process",
                     consequence, remedy_for(unreached, is_foreign));
}

static void note_path(struct lp_unreached *unreached, const char *path) {
    unreached->has_inner_luaprof |= strcmp(basename(path), "luaprof") == 0;
    LP_EACH (known, unreached->programs)
        if (strcmp(*known, path) == 0) return;
    if (unreached->programs.count < MAX_PROGRAMS) *LP_APPEND(unreached->programs) = lp_copy(path);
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

static struct lp_contents contents_of_launch(struct lp_unreached *unreached, const char *program,
                                             const struct lp_long_launch *launch) {
    const char *path = (const char *)(launch + 1), *command = strchr(path, '\0') + 1;
    const char *name = basename(path);
    bool is_shell = !strcmp(name, "sh") || !strcmp(name, "dash") || !strcmp(name, "bash");
    if (is_shell && command[0]) return lp_contents_of_command(&unreached->files, command);
    return program ? lp_contents_of(&unreached->files, program)
                   : (struct lp_contents){.is_unknown = true};
}

/* How a program that is not recorded may hide Lua; NULL if it cannot. A static one hands the
 * library on. For a setuid one the loader removes it, and the kernel ends perf events. */
static const char *danger_of(struct lp_unreached *unreached, const struct lp_track *track,
                             const char *program, const struct lp_long_launch *launch) {
    struct lp_contents contents = contents_of_launch(unreached, program, launch);
    bool is_privileged = program && lp_program_is_privileged(program);
    bool is_watched =
        lp_source_for(unreached->intake, track->pid) == LP_FROM_PERF && !is_privileged;
    if (contents.is_unknown) return UNREADABLE;
    if (is_watched) return NULL;
    if (contents.has_lua) return UNRECORDED;
    if (!contents.runs_more) return NULL;
    if (is_privileged) return STARTS_OTHERS "which luaprof cannot follow";
    return launch->inherits ? NULL : STARTS_OTHERS "which luaprof sees only with perf events";
}

static void await(struct lp_unreached *unreached, struct lp_awaited_launch launch,
                  bool may_arrive) {
    if (may_arrive && launch.pid > 0) {
        *LP_APPEND(unreached->awaited) = launch;
        return;
    }
    lp_warn_blind_spot(unreached->intake, launch.warning);
    free(launch.warning);
}

void lp_unreached_read_launch(struct lp_unreached *unreached, const struct lp_track *track,
                              uint64_t time, const void *payload) {
    const struct lp_long_launch *launch = payload;
    if (lp_is_left_out(unreached->intake, launch->pid)) return;
    char *program = program_of(track, launch);
    const char *path = (const char *)(launch + 1), *danger = NULL;
    bool is_out = !launch->inherits || (program && is_obstructed(program));
    bool is_foreign = program && lp_program_has_other_libc(program);
    bool must_fail = launch->is_unchecked && !launch->is_hidden && !program && path[0] == '/' &&
                     access(path, F_OK) != 0 && errno == ENOENT;
    unreached->has_lost_library |= is_out || launch->is_unchecked;
    unreached->has_left_environment |= launch->is_hidden;
    if ((is_out || launch->is_unchecked) && !must_fail)
        danger = danger_of(unreached, track, program, launch);
    if (!is_out && program) note_path(unreached, program);
    free(program);
    if (!danger && !is_foreign) return;
    char *warning = warning_of(unreached, basename(path), danger ? danger : UNRECORDED, is_foreign);
    if (!danger) {
        lp_warn(unreached->intake, "%s", warning);
        free(warning);
        return;
    }
    /* A child is told of after it has started. */
    uint64_t since = unreached->intake->root && launch->pid != track->pid ? 0 : time;
    await(unreached, (struct lp_awaited_launch){launch->pid, since, warning},
          !unreached->intake->root || !is_out);
}

void lp_unreached_settle(struct lp_unreached *unreached, bool is_final) {
    size_t kept = 0;
    LP_EACH (launch, unreached->awaited) {
        const struct lp_track *track = lp_track_find(unreached->intake, launch->pid);
        bool is_followed = track && track->entered > launch->time;
        if (!is_followed && !is_final && !launch->was_gone) {
            launch->was_gone = lp_task_is_gone(launch->pid, launch->pid);
            unreached->awaited.items[kept++] = *launch;
            continue;
        }
        if (!is_followed) lp_warn_blind_spot(unreached->intake, launch->warning);
        free(launch->warning);
    }
    unreached->awaited.count = kept;
    if (!unreached->suspicion || !unreached->has_lost_library) return;
    lp_warn_blind_spot(unreached->intake, unreached->suspicion);
    free(unreached->suspicion);
    unreached->suspicion = NULL;
}

/* What the kernel tells */

/* With no file, as after a bare fork or when /proc keeps it back, the name is looked up. */
static struct lp_contents contents_of_track(struct lp_unreached *unreached,
                                            const struct lp_track *track) {
    struct lp_contents_cache *cache = &unreached->files;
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
static bool is_surely_unreached(const struct lp_unreached *unreached, const struct lp_track *track,
                                bool is_over) {
    return unreached->has_lost_library || unreached->excused ||
           (is_over && !track->unreached.has_library);
}

void lp_unreached_judge(struct lp_unreached *unreached, const struct lp_track *track, uint64_t time,
                        bool is_over) {
    bool is_long = time >= track->unreached.since + LOADED_AFTER;
    bool is_sure = is_long || is_surely_unreached(unreached, track, is_over);
    if (track->image || track->pid != track->tid ||
        (track->pid == unreached->intake->root && unreached->excused) || unreached->has_damage ||
        unreached->has_no_pool ||
        (!is_long && (track->source != LP_FROM_PERF || !track->unreached.files.count)) ||
        (!is_sure && (!is_over || unreached->suspicion)))
        return;
    struct lp_contents contents = contents_of_track(unreached, track);
    char *text = warning_of(unreached, track->name,
                            contents.is_unknown && !contents.has_lua ? UNREADABLE : UNRECORDED,
                            has_other_libc(&track->unreached));
    if (!is_sure)
        unreached->suspicion = contents.has_lua ? lp_copy(text) : NULL;
    else if (contents.has_lua || contents.is_unknown)
        lp_warn_blind_spot(unreached->intake, text);
    else if (is_long)
        lp_warn(unreached->intake, "%s", text);
    free(text);
}

/* Why no Lua was found */

void lp_unreached_note_program(struct lp_unreached *unreached, pid_t pid) {
    char path[PATH_MAX];
    if (lp_read_link(path, sizeof path, "/proc/%d/exe", pid)) note_path(unreached, path);
}

/* A short command may have ended before /proc was asked about it. */
static void note_command(struct lp_unreached *unreached, const char *command) {
    char path[PATH_MAX], *program = lp_program_find(command);
    if (program && realpath(program, path)) note_path(unreached, path);
    free(program);
}

void lp_unreached_excuse(struct lp_unreached *unreached, const char *warning) {
    char *path = unreached->command ? lp_program_find(unreached->command) : NULL;
    unreached->excused = true;
    if (path && lp_contents_of(&unreached->files, path).has_lua)
        lp_warn_blind_spot(unreached->intake, warning);
    else
        lp_warn(unreached->intake, "%s", warning);
    free(path);
}

/* The library tells of a Lua that it has asked about. Where it was not loaded, other warnings do.
 */
static bool has_untold_lua(const struct lp_unreached *unreached, const char *path) {
    if (!lp_program_hides_lua(path)) return false;
    const struct lp_hidden_file *hidden = lp_hidden_in(path, 0, path);
    return !hidden->lua.api.family ||
           (unreached->intake->root && !lp_map_get(&unreached->asked, hidden->key) &&
            !is_obstructed(path));
}

void lp_unreached_finish(struct lp_unreached *unreached) {
    const struct lp_intake *intake = unreached->intake;
    bool explained = unreached->excused || unreached->has_damage || intake->has_lua ||
                     intake->lanes.labels.all.count;
    lp_unreached_settle(unreached, true);
    if (intake->root && !unreached->excused) note_command(unreached, unreached->command);
    LP_EACH (path, unreached->programs) {
        if (!has_untold_lua(unreached, *path)) continue;
        char *text = lp_format("%s " LP_NO_SYMBOLS, *path);
        lp_warn_blind_spot(intake, text);
        free(text);
        explained = true;
    }
    if (explained) return;
    lp_warn(
        intake,
        "No Lua was found, so only threads' states are recorded. If the program has one, it was "
        "never loaded, or is much changed and lacks symbols. `luaprof doctor PROGRAM` tells more.");
}

void lp_unreached_free(struct lp_unreached *unreached) {
    LP_EACH (path, unreached->programs) free(*path);
    free(unreached->programs.items);
    free(unreached->command);
    lp_contents_free(&unreached->files);
    lp_map_free(&unreached->asked);
    free(unreached->awaited.items);
    free(unreached->suspicion);
}
