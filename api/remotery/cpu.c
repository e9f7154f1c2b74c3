/* cpu.c: CPU samples. Each is a zone in the recording, which keeps them by coroutine. For a handler
 * they also make trees, which are kept by thread, so that they are the same without the launcher.
 */
#include "api/remotery/handlers.h"

#define KEPT_AFTER_SENDING 1024 /* samples; a larger tree is not sent again and again */

static void send_copy(struct lp_rmt_thread *thread, uint64_t now) {
    lp_rmt_send(lp_rmt_builder_copy(&thread->cpu, thread->name, now));
    if (thread->cpu.tree->size > KEPT_AFTER_SENDING) lp_rmt_builder_prune(&thread->cpu);
}

static void end_in_tree(struct lp_rmt_thread *thread, uint64_t now) {
    const rmtSample *sample = lp_rmt_builder_end(&thread->cpu, now);
    if (sample && !sample->parent)
        lp_rmt_send(lp_rmt_builder_take(&thread->cpu, thread->name));
    else if (sample && sample->sends)
        send_copy(thread, now);
}

static void end_all(struct lp_rmt_thread *thread) {
    lp_rmt_fail("luaprof: a sample with RMTSF_Root began while others were open on its thread");
    thread->cpu.around = thread->cpu.within = 0;
    while (thread->cpu.tree) end_in_tree(thread, lp_rmt_now());
}

static void begin_in_tree(struct lp_rmt_thread *thread, const char *name, uint32_t flags,
                          uint32_t *hash_cache) {
    LP_RMT_KEEP_ERRNO;
    struct lp_rmt_builder *builder = &thread->cpu;
    if (flags & RMTSF_Root && !lp_rmt_builder_is_idle(builder)) end_all(thread);
    if (builder->tree && builder->tree->size >= LP_RMT_MAX_SAMPLES) send_copy(thread, lp_rmt_now());
    if (lp_rmt.settings.sampletree_handler)
        lp_rmt_builder_begin(builder, name, lp_rmt_name_hash(name, hash_cache), flags,
                             lp_rmt_now());
    else
        lp_rmt_builder_skip(builder);
}

void _rmt_BeginCPUSample(const char *name, uint32_t flags, uint32_t *hash_cache) {
    if (!lp_rmt.current) return;
    if (!name) name = "";
    if (hash_cache) lp_rmt_name_hash(name, hash_cache);
    unsigned kind = LUAPROF_SAMPLE | (flags & RMTSF_Recursive ? LUAPROF_RECURSIVE : 0) |
                    (flags & RMTSF_Root ? LUAPROF_ROOT : 0);
    struct lp_rmt_thread *thread = lp_rmt_thread();
    if (thread && !lp_rmt_is_from_tree_handler(LP_RMT_THIS_CALL))
        begin_in_tree(thread, name, flags, hash_cache);
    LUAPROF_CALL(begin_zone(name, strlen(name), kind, NULL));
}

void _rmt_EndCPUSample(void) {
    if (!lp_rmt.current) return;
    LUAPROF_CALL(end_zone(LUAPROF_SAMPLE, NULL));
    struct lp_rmt_thread *thread = lp_rmt_thread();
    if (thread && !lp_rmt_is_from_tree_handler(LP_RMT_THIS_CALL)) {
        LP_RMT_KEEP_ERRNO;
        end_in_tree(thread, thread->cpu.tree ? lp_rmt_now() : 0);
    }
    lp_rmt_serve(LP_RMT_THIS_CALL, LP_RMT_SAMPLE_END);
}
