/* Files are paired first, then the functions of each pair. Both ways are the same: every likely
 * pair gets a score, and the best are taken first. */
#include "src/compare/match.h"

#include <string.h>

/* Of a very long list, an item is tried only against so many on each side of its own place. */
#define REACH 200

#define SHORT_LINE 5

/* One of a function's first lines, without its indentation. */
struct head_line {
    uint32_t hash;
    bool is_known, is_short;
};

struct member {
    uint32_t id;
    const struct lp_function *function;
    const char *name;
    uint32_t namesakes, rank; /* in its file, itself included; and its place among them */
    const struct member *partner;
    const struct member *above, *below; /* the nearest that were paired by name, or NULL */
    struct head_line head[LP_HEAD_LINES];
};

struct file {
    const struct lp_names *names;
    const char *path;
    bool is_chunk, is_script;        /* a script's main chunk has no caller in Lua */
    LP_ARRAY(struct member) members; /* by line */
    struct lp_map namesakes;
    struct file *partner;
};

struct version {
    LP_ARRAY(struct file) files;
};

struct scored_pair {
    double score;
    size_t base, new;
};

struct scored_pairs {
    struct scored_pair *items;
    size_t count, capacity;
};

static int best_first(const void *left, const void *right) {
    const struct scored_pair *a = left, *b = right;
    if (a->score != b->score) return LP_DESCENDING(a->score, b->score);
    return a->base != b->base ? LP_DESCENDING(b->base, a->base) : LP_DESCENDING(b->new, a->new);
}

/* The pairs of indices whose score is above 0, the best first. */
static struct scored_pairs rank_pairs(size_t base_count, size_t new_count, const void *context,
                                      double (*score)(const void *, size_t, size_t)) {
    struct scored_pairs found = {0};
    for (size_t base = 0; base < base_count; base++) {
        size_t middle = base * new_count / base_count, end = LP_MIN(middle + REACH, new_count);
        for (size_t new = middle > REACH ? middle - REACH : 0; new < end; new ++) {
            struct scored_pair candidate = {score(context, base, new), base, new};
            if (candidate.score > 0) *LP_APPEND(found) = candidate;
        }
    }
    LP_SORT(found, best_first);
    return found;
}

static int by_line(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return a->function->defined != b->function->defined
               ? LP_DESCENDING(b->function->defined, a->function->defined)
               : LP_DESCENDING(b->id, a->id);
}

/* By the end of the path, so that files of one name lie together whatever their folders. */
static int by_ending(const void *left, const void *right) {
    const char *a = ((const struct file *)left)->path, *b = ((const struct file *)right)->path;
    size_t i = strlen(a), j = strlen(b);
    while (i && j && a[i - 1] == b[j - 1]) i--, j--;
    return LP_DESCENDING(i ? a[i - 1] : 0, j ? b[j - 1] : 0);
}

static uint32_t count_named(const struct file *file, const char *name) {
    return lp_map_get(&file->namesakes, lp_hash_text(0, name));
}

static void read_head(const struct lp_names *names, struct member *member) {
    const struct lp_function *function = member->function;
    for (uint32_t i = 0; i < LP_HEAD_LINES; i++) {
        const char *text = lp_line_of(names, function->file, (uint32_t)function->defined + i);
        if (!text) continue;
        text += strspn(text, " \t");
        member->head[i] =
            (struct head_line){(uint32_t)lp_hash_text(0, text), true, strlen(text) < SHORT_LINE};
    }
}

static void index_members(struct file *file) {
    LP_SORT(file->members, by_line);
    LP_EACH (member, file->members) {
        read_head(file->names, member);
        member->rank = count_named(file, member->name);
        lp_map_put(&file->namesakes, lp_hash_text(0, member->name), member->rank + 1);
    }
    LP_EACH (member, file->members) member->namesakes = count_named(file, member->name);
}

static bool has_lua_caller(const struct lp_names *names, const struct lp_frame *frame) {
    while (frame->caller) {
        frame = lp_frame_of(names, frame->caller);
        if (lp_function_of(names, frame->function)->origin < LP_FROM_C) return true;
    }
    return false;
}

static struct version version_of(const struct lp_names *names) {
    struct version version = {0};
    struct lp_map numbers = {0};
    for (uint32_t id = 1; id < names->functions.count; id++) {
        const struct lp_function *function = lp_function_of(names, id);
        if (function->origin >= LP_FROM_C) continue;
        if (!lp_map_get(&numbers, function->file)) {
            *LP_APPEND(version.files) = (struct file){names, lp_text_of(names, function->file),
                                                      function->origin == LP_FROM_CHUNK};
            lp_map_put(&numbers, function->file, (uint32_t)version.files.count);
        }
        struct file *file = &version.files.items[lp_map_get(&numbers, function->file) - 1];
        *LP_APPEND(file->members) =
            (struct member){id, function, lp_text_of(names, function->name)};
    }
    LP_EACH (frame, names->stacks) {
        const struct lp_function *function = lp_function_of(names, frame->function);
        if (function->origin < LP_FROM_C && !function->defined && !has_lua_caller(names, frame))
            LP_AT(version.files, lp_map_get(&numbers, function->file) - 1)->is_script = true;
    }
    LP_EACH (file, version.files) index_members(file);
    LP_SORT(version.files, by_ending);
    lp_map_free(&numbers);
    return version;
}

static void free_version(struct version *version) {
    LP_EACH (file, version->files) {
        free(file->members.items);
        lp_map_free(&file->namesakes);
    }
    free(version->files.items);
}

/* How many whole names, of the file and then of its folders, two paths end in alike. */
static unsigned shared_ending(const char *a, const char *b) {
    unsigned names = 0;
    for (size_t i = strlen(a), j = strlen(b); i && j && a[i - 1] == b[j - 1];) {
        i--, j--;
        names += a[i] != '/' && (!i || a[i - 1] == '/') && (!j || b[j - 1] == '/');
    }
    return names;
}

/* The share of the shorter list's named functions that the other file has too. */
static double shared_names(const struct file *a, const struct file *b) {
    if (a->members.count > b->members.count) {
        const struct file *longer = a;
        a = b, b = longer;
    }
    unsigned named = 0, shared = 0;
    LP_EACH (member, a->members) {
        if (!member->name[0] || !member->function->defined) continue;
        named++;
        shared += count_named(b, member->name) > 0;
    }
    return named ? (double)shared / named : 0;
}

/* The context of the two scores below is a list of files for each version. */
struct files {
    struct file **items;
    size_t count, capacity;
};

static double score_by_path(const void *context, size_t base, size_t new) {
    const struct files *lists = context;
    const struct file *a = lists[0].items[base], *b = lists[1].items[new];
    if (a->is_chunk || b->is_chunk) return 0;
    unsigned ending = shared_ending(a->path, b->path);
    return ending ? 2 * ending + shared_names(a, b) : 0;
}

static double score_by_content(const void *context, size_t base, size_t new) {
    const struct files *lists = context;
    const struct file *a = lists[0].items[base], *b = lists[1].items[new];
    if (a->is_chunk != b->is_chunk) return 0;
    double shared = shared_names(a, b);
    return (shared >= 0.5 ? shared : 0) + (a->is_script && b->is_script ? 0.75 : 0);
}

/* Code in a string is its own name, so an edit renames it. */
static double score_last_chunks(const void *context, size_t base, size_t new) {
    const struct files *lists = context;
    (void)base, (void)new;
    return lists[0].count == 1 && lists[1].count == 1;
}

static struct files unpaired(const struct version *version, bool only_chunks) {
    struct files list = {0};
    LP_EACH (file, version->files)
        if (!file->partner && (file->is_chunk || !only_chunks)) *LP_APPEND(list) = file;
    return list;
}

static void pair_files_by(const struct version versions[2], bool only_chunks,
                          double (*score)(const void *, size_t, size_t)) {
    struct files lists[] = {unpaired(&versions[0], only_chunks),
                            unpaired(&versions[1], only_chunks)};
    struct scored_pairs found = rank_pairs(lists[0].count, lists[1].count, lists, score);
    LP_EACH (candidate, found) {
        struct file *a = lists[0].items[candidate->base], *b = lists[1].items[candidate->new];
        if (!a->partner && !b->partner) a->partner = b, b->partner = a;
    }
    free(found.items);
    free(lists[0].items);
    free(lists[1].items);
}

static void pair_files(const struct version versions[2]) {
    LP_EACH (file, versions[0].files) {
        if (!versions[1].files.count) return;
        file->partner = bsearch(file, versions[1].files.items, versions[1].files.count,
                                sizeof *file, by_ending);
        if (file->partner) file->partner->partner = file;
    }
    pair_files_by(versions, false, score_by_path);
    pair_files_by(versions, false, score_by_content);
    pair_files_by(versions, true, score_last_chunks);
}

/* From -1 to 1: how alike two functions begin. Earlier lines weigh more, since later ones may be
 * past the end, and short ones such as "end" not at all. */
static double likeness(const struct member *a, const struct member *b) {
    double all = 0, alike = 0;
    for (uint32_t i = 0; i < LP_HEAD_LINES; i++) {
        struct head_line was = a->head[i], is = b->head[i];
        if (!was.is_known || !is.is_known || (was.is_short && is.is_short)) continue;
        double weight = 1.0 / (i + 1);
        all += weight;
        alike += was.hash == is.hash ? weight : -weight;
    }
    return all > 0 ? alike / LP_MAX(all, 1.5) : 0;
}

static int64_t shift_of(const struct member *a, const struct member *b) {
    return (int64_t)b->function->defined - a->function->defined;
}

static void find_neighbours(struct file *file) {
    const struct member *above = NULL, *below = NULL;
    for (size_t i = 0; i < file->members.count; i++) {
        struct member *lower = &file->members.items[i];
        struct member *upper = &file->members.items[file->members.count - 1 - i];
        lower->above = above;
        upper->below = below;
        /* The main chunk stays at line 0 whatever moves. */
        if (lower->partner && lower->function->defined) above = lower;
        if (upper->partner) below = upper;
    }
}

static bool moved_by(const struct member *member, int64_t shift) {
    return member && shift_of(member, member->partner) == shift;
}

/* Whether the functions at these places, paired or not, look like one that moved by `shift`. */
static bool line_up(const struct file *file, size_t base, size_t new, int64_t shift) {
    if (base >= file->members.count || new >= file->partner->members.count) return false;
    const struct member *a = &file->members.items[base], *b = &file->partner->members.items[new];
    return a->function->defined && shift_of(a, b) == shift && strcmp(a->name, b->name) == 0;
}

static double score_by_name(const void *context, size_t base, size_t new) {
    const struct file *file = context;
    const struct member *a = &file->members.items[base], *b = &file->partner->members.items[new];
    return a->name[0] && a->namesakes == 1 && b->namesakes == 1 && strcmp(a->name, b->name) == 0;
}

static double score_by_evidence(const void *context, size_t base, size_t new) {
    const struct file *file = context;
    const struct member *a = &file->members.items[base], *b = &file->partner->members.items[new];
    if (a->partner || b->partner || !a->function->defined != !b->function->defined) return 0;
    bool is_unchanged = !shift_of(a, b) && a->function->shape == b->function->shape;
    /* A name may come from a call, and so differ from run to run. */
    if (strcmp(a->name, b->name) != 0) return is_unchanged;
    bool keeps_rank = a->namesakes == b->namesakes && a->rank == b->rank;
    int64_t shift = shift_of(a, b);
    int in_line = line_up(file, base - 1, new - 1, shift) + line_up(file, base + 1, new + 1, shift);
    bool with_neighbour = moved_by(a->above, shift) || moved_by(a->below, shift);
    double evidence = 6 * likeness(a, b) + 3 * is_unchanged + 2.5 * with_neighbour +
                      2 * keeps_rank + 1.2 * in_line + !shift;
    double distance = (double)llabs(shift);
    /* One that keeps its rank may have been rewritten, so nothing speaks enough against it. */
    return evidence > 0 || keeps_rank ? LP_MAX(evidence, 0) + 0.1 / (1 + distance) : 0;
}

static void pair_members_by(struct file *file, double (*score)(const void *, size_t, size_t)) {
    struct scored_pairs found =
        rank_pairs(file->members.count, file->partner->members.count, file, score);
    LP_EACH (candidate, found) {
        struct member *a = &file->members.items[candidate->base];
        struct member *b = &file->partner->members.items[candidate->new];
        if (!a->partner && !b->partner) a->partner = b, b->partner = a;
    }
    free(found.items);
}

void lp_match_functions(struct lp_import *import) {
    struct version versions[] = {version_of(import->from), version_of(import->to)};
    pair_files(versions);
    LP_EACH (file, versions[0].files) {
        if (!file->partner) continue;
        pair_members_by(file, score_by_name);
        find_neighbours(file);
        pair_members_by(file, score_by_evidence);
        LP_EACH (member, file->members)
            if (member->partner) *LP_AT(import->functions, member->id) = member->partner->id;
    }
    free_version(&versions[0]);
    free_version(&versions[1]);
}
