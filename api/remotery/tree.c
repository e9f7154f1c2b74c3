#include "api/remotery/tree.h"

#include <stdlib.h>
#include <string.h>

static size_t length_of(const char *name) {
    return strnlen(name, LP_RMT_NAME_SIZE - 1);
}

uint32_t lp_rmt_name_hash(const char *name, uint32_t *cache) {
    uint32_t hash = cache ? __atomic_load_n(cache, __ATOMIC_RELAXED) : 0;
    if (hash) return hash;
    hash = _rmt_HashString32(name, (int)strnlen(name, LP_RMT_NAME_SIZE), 0);
    if (cache) __atomic_store_n(cache, hash, __ATOMIC_RELAXED);
    return hash;
}

/* A sample like `model`, without its children, as the last child of `parent` or as the root. */
static rmtSample *add(rmtSampleTree *tree, rmtSample *parent, const rmtSample *model,
                      const char *name) {
    size_t length = length_of(name);
    rmtSample *sample = malloc(sizeof *sample + length + 1);
    if (!sample) return NULL;
    *sample = *model;
    sample->parent = parent;
    sample->first_child = sample->last_child = sample->next = NULL;
    memcpy(sample->name, name, length);
    sample->name[length] = '\0';
    tree->size++;
    if (!parent) return tree->root = sample;
    *(parent->last_child ? &parent->last_child->next : &parent->first_child) = sample;
    return parent->last_child = sample;
}

static void free_sample(rmtSample *sample) {
    for (rmtSample *child = sample->first_child, *next; child; child = next) {
        next = child->next;
        free_sample(child);
    }
    free(sample);
}

void lp_rmt_tree_free(rmtSampleTree *tree) {
    if (tree && tree->root) free_sample(tree->root);
    free(tree);
}

/* Not by the hash, since a binding may use one cache for many names. */
static bool is_named(const rmtSample *sample, const char *name) {
    return strncmp(sample->name, name, LP_RMT_NAME_SIZE - 1) == 0;
}

static rmtSample *child_named(const rmtSample *parent, const char *name) {
    rmtSample *child = parent->first_child;
    while (child && !is_named(child, name)) child = child->next;
    return child;
}

static rmtSample *add_new(struct lp_rmt_builder *builder, const char *name, uint32_t hash,
                          uint64_t now) {
    if (!builder->tree) builder->tree = calloc(1, sizeof *builder->tree);
    if (!builder->tree) return NULL;
    rmtSample *sample =
        add(builder->tree, builder->innermost, &(rmtSample){.start = now, .hash = hash}, name);
    if (!builder->tree->root) {
        free(builder->tree);
        builder->tree = NULL;
    }
    return sample;
}

rmtSample *lp_rmt_builder_begin(struct lp_rmt_builder *builder, const char *name, uint32_t hash,
                                uint32_t flags, uint64_t now) {
    rmtSample *parent = builder->innermost, *sample = NULL;
    if (!builder->within && parent && flags & RMTSF_Recursive && is_named(parent, name)) {
        parent->recursions++;
        parent->calls++;
        return parent;
    }
    if (!builder->within && builder->depth < LP_RMT_MAX_DEPTH) {
        if (parent && flags & RMTSF_Aggregate) sample = child_named(parent, name);
        if (!sample) sample = add_new(builder, name, hash, now);
    }
    if (!sample) {
        lp_rmt_builder_skip(builder);
        return NULL;
    }
    sample->calls++;
    sample->entered = now;
    sample->is_open = true;
    sample->sends = flags & RMTSF_SendOnClose;
    builder->depth++;
    return builder->innermost = sample;
}

void lp_rmt_builder_skip(struct lp_rmt_builder *builder) {
    ++*(builder->tree ? &builder->within : &builder->around);
}

static void close_sample(rmtSample *sample, uint64_t now) {
    sample->is_open = false;
    sample->time += now - sample->entered;
    if (sample->parent) sample->parent->time_within += now - sample->entered;
}

rmtSample *lp_rmt_builder_end(struct lp_rmt_builder *builder, uint64_t now) {
    rmtSample *sample = builder->innermost;
    if (!sample) {
        builder->around -= builder->around > 0;
    } else if (builder->within) {
        builder->within--;
    } else if (sample->recursions) {
        sample->recursions--;
    } else {
        close_sample(sample, now);
        builder->innermost = sample->parent;
        builder->depth--;
        return sample;
    }
    return NULL;
}

static rmtSampleTree *of_thread(rmtSampleTree *tree, const char *name) {
    memcpy(tree->thread_name, name, length_of(name));
    return tree;
}

rmtSampleTree *lp_rmt_builder_take(struct lp_rmt_builder *builder, const char *thread_name) {
    rmtSampleTree *tree = builder->tree;
    if (!tree || builder->innermost) return NULL;
    builder->tree = NULL;
    return of_thread(tree, thread_name);
}

static bool copy_sample(rmtSampleTree *tree, rmtSample *parent, const rmtSample *original,
                        uint64_t now) {
    rmtSample *copy = add(tree, parent, original, original->name);
    if (!copy) return false;
    for (const rmtSample *child = original->first_child; child; child = child->next)
        if (!copy_sample(tree, copy, child, now)) return false;
    if (copy->is_open) close_sample(copy, now);
    return true;
}

rmtSampleTree *lp_rmt_builder_copy(const struct lp_rmt_builder *builder, const char *thread_name,
                                   uint64_t now) {
    rmtSampleTree *tree = calloc(1, sizeof *tree);
    if (tree && copy_sample(tree, NULL, builder->tree->root, now))
        return of_thread(tree, thread_name);
    lp_rmt_tree_free(tree);
    return NULL;
}

void lp_rmt_builder_prune(struct lp_rmt_builder *builder) {
    for (rmtSample *at = builder->innermost, *open = NULL; at; open = at, at = at->parent) {
        for (rmtSample *child = at->first_child, *next; child; child = next) {
            next = child->next;
            if (child != open) free_sample(child);
        }
        at->first_child = at->last_child = open;
        if (open) open->next = NULL;
    }
    builder->tree->size = builder->depth;
}

void lp_rmt_builder_clear(struct lp_rmt_builder *builder) {
    lp_rmt_tree_free(builder->tree);
    *builder = (struct lp_rmt_builder){0};
}

void lp_rmt_queue_add(struct lp_rmt_queue *queue, rmtSampleTree *tree) {
    tree->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = tree;
    queue->last = tree;
    queue->samples += tree->size;
}

rmtSampleTree *lp_rmt_queue_take(struct lp_rmt_queue *queue) {
    rmtSampleTree *tree = queue->first;
    if (!tree) return NULL;
    queue->first = tree->next;
    queue->samples -= tree->size;
    return tree;
}
