/* tree.h: the trees of samples that the program's handler walks. The recording does not use them.
 *
 * A tree has one owner at a time: a builder, then a queue, then the handler. Times are nanoseconds.
 */
#ifndef LP_RMT_TREE_H
#define LP_RMT_TREE_H

#include <stdbool.h>
#include <stddef.h>

#include "api/remotery/abi.h"

#define LP_RMT_NAME_SIZE 256
#define LP_RMT_MAX_DEPTH 256
#define LP_RMT_MAX_SAMPLES 65536 /* in a tree */

struct lp_rmt_sample {
    rmtSample *parent, *first_child, *last_child, *next;
    uint64_t start, time, time_within;
    uint64_t entered; /* at its latest call */
    uint32_t hash, calls;
    uint32_t recursions; /* open calls that are merged into it */
    uint32_t queries[2]; /* OpenGL's, for its beginning and its end */
    rmtSampleType type;
    bool is_open, sends;
    char name[];
};

struct lp_rmt_tree {
    rmtSampleTree *next; /* in a queue */
    rmtSample *root;
    uint32_t size;
    void *context; /* OpenGL's, which has its queries */
    char thread_name[LP_RMT_NAME_SIZE];
};

struct lp_rmt_builder {
    rmtSampleTree *tree; /* NULL between two trees */
    rmtSample *innermost;
    uint32_t depth;
    uint64_t around, within; /* open samples that are left out, outside the tree and inside it */
};

struct lp_rmt_queue {
    rmtSampleTree *first, *last;
    size_t samples;
};

/* The hash of a name, through a cache that may be NULL. */
uint32_t lp_rmt_name_hash(const char *name, uint32_t *cache);

/* Opens a sample, or merges it into one. Returns NULL for one that is left out of the tree. */
rmtSample *lp_rmt_builder_begin(struct lp_rmt_builder *builder, const char *name, uint32_t hash,
                                uint32_t flags, uint64_t now);

/* Counts a sample as open that is not to be in a tree. */
void lp_rmt_builder_skip(struct lp_rmt_builder *builder);

/* Returns the sample that this closes, or NULL if it ends a recursion or one that was left out. */
rmtSample *lp_rmt_builder_end(struct lp_rmt_builder *builder, uint64_t now);

/* Gives up the tree, once its root is closed. Until then returns NULL. */
rmtSampleTree *lp_rmt_builder_take(struct lp_rmt_builder *builder, const char *thread_name);

/* The tree as if its open samples ended now, or NULL if there is no memory. */
rmtSampleTree *lp_rmt_builder_copy(const struct lp_rmt_builder *builder, const char *thread_name,
                                   uint64_t now);

/* Frees the closed samples. Their time stays in their parents'. */
void lp_rmt_builder_prune(struct lp_rmt_builder *builder);

void lp_rmt_builder_clear(struct lp_rmt_builder *builder);

static inline bool lp_rmt_builder_is_idle(const struct lp_rmt_builder *builder) {
    return !builder->tree && !builder->around;
}

void lp_rmt_tree_free(rmtSampleTree *tree);

void lp_rmt_queue_add(struct lp_rmt_queue *queue, rmtSampleTree *tree);

/* The oldest tree, or NULL. */
rmtSampleTree *lp_rmt_queue_take(struct lp_rmt_queue *queue);

#endif
