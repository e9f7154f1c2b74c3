/* gl.h: timer queries, through whichever OpenGL the program has loaded. We load none.
 *
 * Nothing here raises a GL error, reads one, or leaves a binding changed.
 */
#ifndef LP_RMT_GL_H
#define LP_RMT_GL_H

#include <stdbool.h>
#include <stdint.h>

/* A context, and the calls that it has. */
struct lp_rmt_gl {
    void *context;
    void *(*current_context)(void);
    bool has_query_buffers;
    void (*get_integer)(unsigned name, int *value);
    void (*get_integer64)(unsigned name, int64_t *value);
    void (*bind_buffer)(unsigned target, unsigned buffer);
    void (*make_queries)(int count, uint32_t *queries);
    void (*delete_queries)(int count, const uint32_t *queries);
    unsigned char (*is_query)(uint32_t query);
    void (*query_counter)(uint32_t query, unsigned target);
    void (*get_result)(uint32_t query, unsigned name, uint64_t *value);
};

/* Makes `gl`, zeroed at first, that of the thread's current context. Returns NULL, or why not. */
const char *lp_rmt_gl_follow(struct lp_rmt_gl *gl);

/* The rest need that to have succeeded. Times are nanoseconds on the GPU's clock. */
uint64_t lp_rmt_gl_now(const struct lp_rmt_gl *gl);

/* A new query for the time at which the GPU gets this far. */
uint32_t lp_rmt_gl_mark(const struct lp_rmt_gl *gl);

/* Whether to take the query's time would not wait. */
bool lp_rmt_gl_is_ready(const struct lp_rmt_gl *gl, uint32_t query);

/* Deletes the query. Returns 0 if it has no time. */
uint64_t lp_rmt_gl_take(const struct lp_rmt_gl *gl, uint32_t query);

#endif
