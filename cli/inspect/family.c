#include "cli/inspect/family.h"

#include <string.h>
#include <unistd.h>

#include "cli/inspect/runtimes.h"
#include "cli/process/procfs.h"
#include "src/wire/mix.h"
#include "src/wire/stamp.h"

#define MOST_NEW_IDS 512 /* with more, it is quicker to list all processes */
#define MOST_FILES 65536
#define LONGEST_PAUSE (5 * LP_SECOND) /* between two looks at a candidate, which may load a Lua */

enum contents { UNKNOWN, WITHOUT_LUA, WITH_LUA };

struct lp_relative {
    pid_t pid;
    uint64_t since, next_look; /* monotonic */
};

void lp_family_add(struct lp_family *family, pid_t pid) {
    lp_map_put(&family->members, (uint64_t)pid, 1);
}

static bool is_descendant(const struct lp_family *family, pid_t pid) {
    return pid != getpid() && !lp_map_get(&family->members, (uint64_t)pid) &&
           lp_kinship_of(pid, pid, &family->members) == LP_DESCENDANT;
}

static void consider(struct lp_family *family, pid_t pid) {
    LP_EACH (candidate, family->candidates)
        if (candidate->pid == pid) return;
    if (is_descendant(family, pid))
        *LP_APPEND(family->candidates) = (struct lp_relative){pid, lp_monotonic()};
}

void lp_family_remove(struct lp_family *family, pid_t pid) {
    lp_map_remove(&family->members, (uint64_t)pid);
    consider(family, pid);
}

/* Stays one search behind the kernel, except in the first. */
static void find_candidates(struct lp_family *family) {
    pid_t from = family->latest, to = family->given_out;
    family->given_out = lp_latest_pid();
    family->latest = from ? to : family->given_out;
    if (from && to >= from && to - from <= MOST_NEW_IDS) {
        for (pid_t id = from + 1; id <= to; id++)
            if (lp_status_field(id, "Tgid") == id) consider(family, id);
        return;
    }
    pid_t *pids = lp_list_threads(0);
    for (const pid_t *pid = pids; *pid; pid++) consider(family, *pid);
    free(pids);
}

static bool is_luas_file(struct lp_family *family, const struct lp_maps *maps,
                         const struct lp_mapping *code) {
    uint64_t key = lp_hash_text(lp_mix(lp_mix(code->device, 0), code->inode), code->path);
    enum contents contents = lp_map_get(&family->files, key);
    struct lp_found_runtime runtime;
    if (contents) return contents == WITH_LUA;
    bool has_lua = lp_runtime_in(maps, code, &runtime);
    if (has_lua) free(runtime.file);
    if (family->files.count == MOST_FILES) lp_map_free(&family->files);
    /* A process that ends meanwhile makes any file look as if it had none. */
    if (has_lua || !lp_task_is_gone(maps->pid, maps->pid))
        lp_map_put(&family->files, key, has_lua ? WITH_LUA : WITHOUT_LUA);
    return has_lua;
}

/* A process that is closed to us counts if it is its parent's copy, so that the user hears of it.
 */
static bool is_copy_of_member(const struct lp_family *family, pid_t pid) {
    struct lp_task_status own, parent;
    return lp_task_status(pid, pid, &own) && !own.is_ending &&
           lp_map_get(&family->members, (uint64_t)own.parent) &&
           lp_task_status(own.parent, own.parent, &parent) && strcmp(own.name, parent.name) == 0;
}

static bool has_lua(struct lp_family *family, pid_t pid) {
    struct lp_maps maps;
    bool found = lp_maps_read(&maps, lp_live_thread(pid)) != 0 && is_copy_of_member(family, pid);
    LP_EACH (mapping, maps.all)
        found = found ||
                (lp_mapping_starts_code(&maps, mapping) && is_luas_file(family, &maps, mapping));
    lp_maps_free(&maps);
    return found;
}

pid_t *lp_family_search(struct lp_family *family) {
    LP_ARRAY(pid_t) found = {0};
    size_t kept = 0;
    find_candidates(family);
    uint64_t now = lp_monotonic();
    LP_EACH (candidate, family->candidates) {
        if (now >= candidate->next_look) {
            if (!is_descendant(family, candidate->pid)) continue;
            if (has_lua(family, candidate->pid)) {
                lp_family_add(family, *LP_APPEND(found) = candidate->pid);
                continue;
            }
            candidate->next_look = now + LP_MIN((now - candidate->since) / 2, LONGEST_PAUSE);
        }
        family->candidates.items[kept++] = *candidate;
    }
    family->candidates.count = kept;
    *LP_APPEND(found) = 0;
    return found.items;
}

void lp_family_free(struct lp_family *family) {
    lp_map_free(&family->members);
    lp_map_free(&family->files);
    free(family->candidates.items);
}
