#include "api/remotery/opengl.h"

#include "api/remotery/handlers.h"

#define MAX_AWAITED 16384           /* samples, with two queries each */
#define CALIBRATION_LIFE 1000000000 /* ns */
#define CALIBRATION_TRIES 3
#define PATH_SIZE 4096

static _Atomic bool is_bound;

/* The quickest of a few readings, since the thread may be preempted within one. */
static void calibrate(struct lp_rmt_gpu *gpu) {
    if (gpu->context == gpu->gl.context && lp_rmt_now() - gpu->calibrated < CALIBRATION_LIFE)
        return;
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < CALIBRATION_TRIES; i++) {
        uint64_t before = lp_rmt_now(), there = lp_rmt_gl_now(&gpu->gl);
        gpu->calibrated = lp_rmt_now();
        if (gpu->calibrated - before >= quickest) continue;
        quickest = gpu->calibrated - before;
        gpu->offset = before + quickest / 2 - there;
    }
    gpu->context = gpu->gl.context;
}

static uint64_t later_of(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* No mark is passed before it was issued, or before an earlier one. */
static uint64_t time_of(struct lp_rmt_gpu *gpu, uint32_t query, uint64_t issued) {
    uint64_t there = lp_rmt_gl_take(&gpu->gl, query);
    return gpu->reached = later_of(gpu->reached, later_of(there ? there + gpu->offset : 0, issued));
}

/* `path` holds `size` bytes of the names around the sample. One that does not fit is only timed. */
static void settle(struct lp_rmt_gpu *gpu, rmtSample *sample, char *path, size_t size) {
    size_t name_size = strlen(sample->name) + 1;
    bool fits = size + name_size <= PATH_SIZE;
    if (fits) memcpy(path + size, sample->name, name_size);
    sample->start = time_of(gpu, sample->queries[0], sample->entered);
    sample->time_within = 0;
    for (rmtSample *child = sample->first_child; child; child = child->next) {
        settle(gpu, child, path, size + name_size);
        sample->time_within += child->time;
    }
    uint64_t end = time_of(gpu, sample->queries[1], 0);
    sample->time = end - sample->start;
    if (fits) LUAPROF_CALL(gpu_zone(path, size + name_size, sample->start, end));
}

/* A context passes its marks in order, so a tree is ready when its root's end is. */
static void collect(struct lp_rmt_gpu *gpu, bool waits) {
    if (!gpu->awaited.first || lp_rmt_gl_follow(&gpu->gl)) return;
    struct lp_rmt_queue others = {0};
    for (rmtSampleTree *tree; (tree = gpu->awaited.first);) {
        char path[PATH_SIZE];
        if (tree->context != gpu->gl.context) {
            lp_rmt_queue_add(&others, lp_rmt_queue_take(&gpu->awaited));
            continue;
        }
        if (!waits && !lp_rmt_gl_is_ready(&gpu->gl, tree->root->queries[1])) break;
        calibrate(gpu);
        settle(gpu, lp_rmt_queue_take(&gpu->awaited)->root, path, 0);
        if (lp_rmt.settings.sampletree_handler)
            lp_rmt_send(tree);
        else
            lp_rmt_tree_free(tree);
    }
    while (others.first) lp_rmt_queue_add(&gpu->awaited, lp_rmt_queue_take(&others));
}

static struct lp_rmt_thread *bound_thread(void) {
    return is_bound && lp_rmt.current ? lp_rmt_thread() : NULL;
}

void lp_rmt_opengl_collect(void) {
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_thread *thread = bound_thread();
    if (thread) collect(&thread->gpu, false);
}

/* Whether marks can be set now, in the context of the open tree if there is one. */
static bool can_mark(struct lp_rmt_gpu *gpu) {
    const char *obstacle = lp_rmt_gl_follow(&gpu->gl);
    if (obstacle) lp_rmt_warn(obstacle);
    return !obstacle && (!gpu->open.tree || gpu->open.tree->context == gpu->gl.context);
}

static void end_sample(struct lp_rmt_thread *thread) {
    struct lp_rmt_gpu *gpu = &thread->gpu;
    rmtSample *sample = lp_rmt_builder_end(&gpu->open, lp_rmt_now());
    if (!sample) return;
    if (can_mark(gpu)) sample->queries[1] = lp_rmt_gl_mark(&gpu->gl);
    if (sample->parent) return;
    lp_rmt_queue_add(&gpu->awaited, lp_rmt_builder_take(&gpu->open, thread->name));
    collect(gpu, false);
}

static void end_all(struct lp_rmt_thread *thread) {
    thread->gpu.open.around = thread->gpu.open.within = 0;
    while (thread->gpu.open.tree) end_sample(thread);
}

/* Trees of a context that never comes back make way. Those of a GPU that lags are waited for. */
static bool has_room(struct lp_rmt_gpu *gpu) {
    if (gpu->awaited.samples >= MAX_AWAITED) collect(gpu, false);
    if (gpu->awaited.samples < MAX_AWAITED) return true;
    lp_rmt_warn("luaprof: OpenGL samples are left out: too many are waiting for their times");
    if (gpu->awaited.first->context == gpu->gl.context) return false;
    lp_rmt_tree_free(lp_rmt_queue_take(&gpu->awaited));
    return true;
}

static void begin_sample(struct lp_rmt_thread *thread, const char *name, uint32_t hash) {
    struct lp_rmt_gpu *gpu = &thread->gpu;
    if (gpu->open.depth == LP_RMT_MAX_DEPTH ||
        (gpu->open.tree && gpu->open.tree->size == MAX_AWAITED)) {
        lp_rmt_warn("luaprof: OpenGL samples were closed early: is an end missing?");
        end_all(thread);
    }
    bool is_wanted = gpu->open.tree || lp_rmt.settings.sampletree_handler || luaprof_is_recording();
    if (!is_wanted || !can_mark(gpu) || (!gpu->open.tree && !has_room(gpu))) {
        lp_rmt_builder_skip(&gpu->open);
        return;
    }
    rmtSample *sample = lp_rmt_builder_begin(&gpu->open, name, hash, 0, lp_rmt_now());
    if (!sample) return;
    gpu->open.tree->context = gpu->gl.context;
    sample->type = RMT_SampleType_OpenGL;
    sample->queries[0] = lp_rmt_gl_mark(&gpu->gl);
}

void _rmt_BindOpenGL(void) {
    LP_RMT_KEEP_ERRNO;
    if (!lp_rmt.current) return;
    is_bound = true;
    struct lp_rmt_thread *thread = lp_rmt_thread();
    if (!thread) return;
    thread->gpu.gl.context = NULL; /* a new context may have the address of an old one */
    const char *obstacle = lp_rmt_gl_follow(&thread->gpu.gl);
    if (obstacle) lp_rmt_fail(obstacle);
}

void _rmt_UnbindOpenGL(void) {
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_thread *thread = bound_thread();
    if (!thread) return;
    end_all(thread);
    collect(&thread->gpu, true);
    while (thread->gpu.awaited.first) lp_rmt_tree_free(lp_rmt_queue_take(&thread->gpu.awaited));
    is_bound = false;
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_LAST_CALL);
}

void _rmt_BeginOpenGLSample(const char *name, uint32_t *hash_cache) {
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_thread *thread = bound_thread();
    if (!name) name = "";
    if (thread)
        begin_sample(thread, name, lp_rmt_name_hash(name, hash_cache));
    else if (lp_rmt.current)
        lp_rmt_warn("luaprof: OpenGL samples are left out: call _rmt_BindOpenGL first");
}

void _rmt_EndOpenGLSample(void) {
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_thread *thread = bound_thread();
    if (!thread) return;
    end_sample(thread);
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_SAMPLE_END);
}
