#include "cli/collect/shared/adopt.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/collect/shared/damage.h"
#include "cli/collect/shared/stream.h"
#include "cli/collect/tracks/tracks.h"
#include "cli/process/procfs.h"
#include "src/base/load.h"

#define LONGEST_EXEC LP_SECOND

struct claim {
    struct lp_shared_pool *pool;
    struct lp_slot *slot;
    struct lp_identity identity;
    uint32_t seal;
};

typedef LP_ARRAY(struct claim) claim_list;

static bool has_our_ids(const struct lp_shared *shared, const struct lp_identity *identity) {
    return !identity->pid_namespace || identity->pid_namespace == shared->pid_namespace;
}

/* Returns false if the ids are another namespace's, and the process cannot be found from here. */
static bool translate(const struct lp_shared *shared, struct lp_identity *identity) {
    if (has_our_ids(shared, identity)) return true;
    const struct lp_process_image *image = lp_image_find(shared->intake, identity->image);
    pid_t pid = image ? image->shared.pid : lp_outer_pid(identity->pid_namespace, identity->pid);
    if (!pid || lp_pid_namespace(pid) != identity->pid_namespace) return false;
    pid_t tid = lp_outer_tid(pid, identity->tid);
    if (!tid) return false;
    identity->pid = pid;
    identity->tid = tid;
    return true;
}

/* Without /proc, a thread is ours if its process is. Of another, perf events are about to tell. */
static enum lp_kinship kinship_of(const struct lp_shared *shared, pid_t pid, pid_t tid) {
    enum lp_kinship kinship = lp_kinship_of(pid, tid, &shared->intake->roots);
    if (kinship != LP_STRANGER || lp_has_proc() || tgkill(pid, tid, 0) != 0) return kinship;
    const struct lp_track *leader = lp_track_find(shared->intake, pid);
    if (leader && leader->may_read) return LP_DESCENDANT;
    return shared->intake->usual_source == LP_FROM_PERF && pid != 1 && pid != getpid()
               ? LP_UNPROVEN
               : LP_STRANGER;
}

/* Its end may be noted late, but an id that lives again is certainly another thread's. */
static bool has_passed_id_on(const struct lp_track *track, uint64_t time) {
    return track->gone_at && (track->gone_at < time || !lp_task_is_gone(track->pid, track->tid));
}

/* The track of the thread that claimed a slot at `time`. An earlier thread with its id is retired.
 * Only the first thread of a process claims a second slot, after an exec. */
static struct lp_track *holder_of_id(struct lp_shared *shared, const struct lp_identity *identity,
                                     uint64_t time) {
    struct lp_track *known = lp_track_find(shared->intake, identity->tid);
    if (!known) return NULL;
    bool is_earlier = has_passed_id_on(known, time) ||
                      (known->pid == identity->pid ? known->slot && known->tid != known->pid
                                                   : lp_task_is_gone(known->pid, known->tid));
    if (is_earlier) lp_track_retire(shared->intake, known, known->lived_until);
    return is_earlier ? NULL : known;
}

/* A stranger's ids may be those of another's too, so only its own word shows that it has called
 * exec. */
static struct lp_track *stranger_before_exec(const struct lp_shared *shared,
                                             const struct lp_identity *identity, uint64_t time) {
    if (identity->parent_image || identity->tid != identity->pid) return NULL;
    LP_EACH (each, shared->intake->tracks) {
        struct lp_track *track = *each;
        if (track->source != LP_FROM_ITSELF || !track->slot || track->pid != identity->pid ||
            track->tid != identity->tid ||
            track->slot->identity.pid_namespace != identity->pid_namespace)
            continue;
        uint64_t stamp = track->slot->exec_stamp;
        if (stamp && time - lp_time_of_stamp(&shared->intake->timebase, stamp) < LONGEST_EXEC)
            return track;
    }
    return NULL;
}

static struct lp_track *track_for(struct lp_shared *shared, struct lp_identity *identity,
                                  uint64_t time) {
    enum lp_kinship kinship = LP_STRANGER;
    if (translate(shared, identity) && identity->pid > 0 && identity->tid > 0) {
        struct lp_track *known = holder_of_id(shared, identity, time);
        if (known && known->pid == identity->pid) return known;
        if (!known) kinship = kinship_of(shared, identity->pid, identity->tid);
    }
    struct lp_track *earlier =
        kinship != LP_DESCENDANT ? stranger_before_exec(shared, identity, time) : NULL;
    if (earlier) return earlier;
    uint64_t born = time > identity->cpu_ns ? time - identity->cpu_ns : 0;
    enum lp_source_of_cpu source = lp_source_for(shared->intake, identity->pid);
    struct lp_track *track = lp_track_new(shared->intake, identity->pid, identity->tid,
                                          source == LP_FROM_PERF ? time : born,
                                          kinship == LP_STRANGER ? LP_FROM_ITSELF : source);
    track->may_read = kinship == LP_DESCENDANT;
    if (kinship == LP_GONE) track->gone_at = lp_time_now(&shared->intake->timebase);
    return track;
}

/* Polling sees an exec by its new stack, and so would miss one from before the first look. A map
 * of over 32 KB is not that of a program just started. */
static bool has_left_its_pool(const struct lp_shared *shared, const struct lp_track *track) {
    if (!shared->intake->root || track->source != LP_FROM_PROC || track->pid != track->tid)
        return false;
    size_t size;
    char *path = lp_format("/proc/%d/maps", track->pid), *maps = lp_load_file(path, 1 << 15, &size);
    bool has_left = maps && size && !strstr(maps, "/SYSV") && !strstr(maps, LP_POOL_FILE);
    free(maps);
    free(path);
    return has_left;
}

static void adopt(struct lp_shared *shared, struct claim *claim) {
    uint64_t time = lp_time_of_stamp(&shared->intake->timebase, claim->identity.stamp);
    struct lp_track *track = track_for(shared, &claim->identity, time);
    struct lp_task_status status;
    if (track->slot) lp_track_exec(shared->intake, track, time);
    struct lp_process_image *image = lp_image_find(shared->intake, claim->identity.image);
    if (!image || image->shared.pid != track->pid) {
        image = lp_image_new(shared->intake, &claim->identity, track);
        if (track->may_read && !claim->identity.parent_image)
            lp_unreached_note_program(shared->unreached, track->pid);
    }
    if (track->image != image) lp_track_enter_image(track, image, time);
    lp_stream_open(shared, track, claim->pool, claim->slot, claim->seal);
    track->next_found_look = 0;
    if (track->source != LP_FROM_PERF && time >= track->born)
        lp_ledger_usage(&track->ledger, time, (struct lp_usage){claim->identity.cpu_ns});
    track->task.stack_start = track->task.next_poll = track->task.next_status = 0;
    if (track->may_read && lp_task_status(track->pid, track->tid, &status)) {
        lp_track_set_name(track, time, status.name);
        track->task.stack_start = has_left_its_pool(shared, track) ? 1 : status.stack_start;
    }
    if (!image->name[0]) memcpy(image->name, track->name, sizeof image->name);
    shared->has_contact = true;
}

static int earliest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct claim *)b)->identity.stamp,
                         ((const struct claim *)a)->identity.stamp);
}

static size_t words_of_slots(const struct lp_shared_pool *pool) {
    const struct lp_pool_header *header = pool->map.header;
    return lp_pool_words_in_use(
        header->slots_taken, (int32_t)(header->slot_claims - pool->slots_freed), pool->map.count);
}

static bool has_new_claim(const struct lp_shared *shared, const struct lp_shared_pool *pool,
                          pid_t tid) {
    for (size_t word = pool->is_damaged ? 0 : words_of_slots(pool); word--;)
        for (uint64_t bits = pool->map.header->slots_taken[word] & ~pool->adopted[word]; bits;
             bits &= bits - 1) {
            const struct lp_slot *slot =
                &pool->map.slots[word * 64 + (size_t)__builtin_ctzll(bits)];
            if (slot->live && (slot->identity.tid == tid || !has_our_ids(shared, &slot->identity)))
                return true;
        }
    return false;
}

bool lp_awaits_adoption(const struct lp_shared *shared, pid_t tid) {
    LP_EACH (pool, shared->pools)
        if (has_new_claim(shared, *pool, tid)) return true;
    return false;
}

static void list_claims(struct lp_shared *shared, struct lp_shared_pool *pool, claim_list *claims) {
    const struct lp_pool_header *header = pool->map.header;
    size_t words = words_of_slots(pool);
    for (size_t word = 0; word < words; word++)
        for (uint64_t bits = header->slots_taken[word] & ~pool->adopted[word];
             bits && !pool->is_damaged; bits &= bits - 1) {
            struct lp_slot *slot = &pool->map.slots[word * 64 + (size_t)__builtin_ctzll(bits)];
            uint32_t links = slot->links, seal = slot->live; /* a thread seals, and then links */
            if (!seal && !links) continue;
            struct claim claim = {pool, slot, slot->identity, seal};
            if (seal != lp_identity_seal(&claim.identity)) {
                lp_pool_condemn(shared, pool);
                return;
            }
            pool->adopted[word] |= bits & -bits;
            *LP_APPEND(*claims) = claim;
        }
}

/* In order of time, since a thread that forks and then calls exec claims two. A pass may find the
 * second after it has gone by the first, so the last pass is one that finds nothing. */
void lp_adopt_slots(struct lp_shared *shared) {
    claim_list claims = {0};
    for (size_t i = shared->pools.count; i--;) {
        struct lp_shared_pool *pool = shared->pools.items[i];
        lp_audit_pool(shared, pool);
        if (!pool->is_released || lp_pool_is_in_use(pool)) continue;
        lp_pool_destroy(pool);
        shared->pools.items[i] = shared->pools.items[--shared->pools.count];
    }
    for (size_t found = SIZE_MAX; found != claims.count;) {
        found = claims.count;
        LP_EACH (pool, shared->pools) list_claims(shared, *pool, &claims);
    }
    LP_SORT(claims, earliest_first);
    LP_EACH (claim, claims) adopt(shared, claim);
    free(claims.items);
}
