#include "cli/collect/merge/samples.h"

#include "cli/collect/merge/readings.h"
#include "cli/collect/merge/vms.h"
#include "cli/collect/merge/zones.h"

/* The flags that tell of a stack, and so go with it. */
#define OF_THE_STACK (~(unsigned)LP_SAMPLE_NEW_TURN)

struct joined {
    uint32_t stack, native;
    unsigned flags;
};

static void put_sample(struct lp_merge *merge, struct lp_merged_thread *thread,
                       const struct lp_item *item, uint32_t payer, struct joined sample) {
    if (!payer) lp_vm_before_sample(merge, thread, item);
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_SAMPLE,
                                   .coroutine = payer,
                                   .stack = sample.stack,
                                   .value = sample.flags | item->small,
                                   .extra = sample.native});
}

/* Native frames */

static bool is_outside_lua(const struct lp_names *names, uint32_t stack) {
    const struct lp_function *function = lp_function_of(names, lp_frame_of(names, stack)->function);
    return function->origin == LP_FROM_NOWHERE &&
           strcmp(lp_text_of(names, function->name), LP_OUTSIDE_LUA) == 0;
}

static uint32_t with_natives(struct lp_names *names, uint32_t stack, const uint32_t *functions,
                             size_t count) {
    if (!stack || !count || !lp_names_are_roomy(names)) return 0;
    if (is_outside_lua(names, stack)) stack = 0;
    for (size_t i = 0; i < count; i++) stack = lp_names_stack(names, stack, functions[i], 0);
    return stack;
}

static uint32_t with_kernel(struct lp_names *names, uint32_t stack, enum lp_call call) {
    const char *name = call ? lp_calls[call].name : "(system call or page fault)";
    return with_natives(names, stack, &(uint32_t){lp_names_kernel(names, name)}, 1);
}

/* Readings */

/* The coroutine whose CPU time a reading stands for. One that calls into a state that is no
 * coroutine, as a loop does for its callbacks, pays for that too. */
static uint32_t payer_of(const struct lp_merge *merge, const struct lp_merged_thread *thread,
                         const struct lp_item *reading) {
    if (!thread->image || !reading->address) return 0;
    uint32_t own = lp_map_get(&thread->image->coroutines, reading->address);
    if (own || thread->handle >= merge->model->threads.count) return own;
    uint32_t top = merge->model->threads.items[thread->handle].top;
    return top && merge->model->coroutines.items[top].slice_begin + LP_SETTLED < reading->time ? top
                                                                                               : 0;
}

void lp_take_reading(struct lp_merge *merge, struct lp_merged_thread *thread,
                     const struct lp_item *item) {
    union lp_reading_facts facts = {.bits = item->global};
    uint32_t payer = payer_of(merge, thread, item);
    if (merge->zones.count) lp_zones_see(merge, thread, item);
    if (item->stack && (facts.is_no_sample || thread->readings))
        lp_readings_pass(&(struct lp_search){merge, thread, item->time}, item, payer);
    if (facts.is_no_sample) return;
    uint32_t native = facts.call ? with_kernel(merge->lanes->names, item->stack, facts.call) : 0;
    put_sample(merge, thread, item, payer, (struct joined){item->stack, native});
}

/* Captures */

static enum lp_origin origin_of(const struct lp_names *names, uint32_t stack) {
    return lp_function_of(names, lp_frame_of(names, stack)->function)->origin;
}

static uint32_t without_remark(const struct lp_names *names, uint32_t stack) {
    uint32_t caller = lp_frame_of(names, stack)->caller;
    return caller && origin_of(names, stack) == LP_FROM_NOWHERE ? caller : stack;
}

/* Puts the tip's frames in the place of the last frame of `stack`, which is of the same function.
 */
static uint32_t graft(struct lp_names *names, uint32_t stack, const struct lp_tip *tip) {
    uint32_t path[LP_MAX_DEPTH];
    size_t depth = lp_stack_path(names, tip->frames, path);
    struct lp_frame last = *lp_frame_of(names, stack);
    if (!tip->has_line) return stack;
    stack = last.caller;
    for (size_t i = depth; i--;) {
        struct lp_frame frame = *lp_frame_of(names, path[i]);
        stack = lp_names_stack(names, stack, i + 1 == depth ? last.function : frame.function,
                               frame.line);
    }
    return stack;
}

static uint32_t body_running(const struct lp_search *search) {
    uint32_t top = lp_merge_top(search->merge, search->thread);
    return top ? search->merge->model->coroutines.items[top].body : 0;
}

/* A stack that ends in a function. With no reading of it, only the coroutine's body is known. */
static struct joined callers_of(const struct lp_search *search, uint32_t function) {
    struct lp_names *names = search->merge->lanes->names;
    uint32_t stack = lp_reading_through(search, function), body = body_running(search);
    if (stack) return (struct joined){stack};
    if (body && lp_frame_of(names, body)->function == function) return (struct joined){body};
    stack = lp_names_remark(names, body, "(callers not seen)");
    return (struct joined){lp_names_stack(names, stack, function, 0), .flags = LP_SAMPLE_UNJOINED};
}

static struct joined join_in_lua(const struct lp_search *search, const struct lp_tip *tip) {
    struct lp_names *names = search->merge->lanes->names;
    const struct lp_kept_reading *like = lp_reading_like(search, tip);
    uint32_t root = lp_stack_root(names, tip->frames);
    if (like && tip->callee) return (struct joined){without_remark(names, like->stack)};
    const struct lp_kept_reading *likely = like ? NULL : lp_reading_in_callee(search, tip);
    if (likely)
        return (struct joined){without_remark(names, likely->stack), .flags = LP_SAMPLE_ESTIMATED};
    if (!root)
        return tip->callee_function ? callers_of(search, tip->callee_function) : (struct joined){0};
    /* A function that is inlined here may have had other callers there. */
    if (like && root == tip->frames)
        return (struct joined){graft(names, without_remark(names, like->stack), tip)};
    struct joined sample = callers_of(search, lp_frame_of(names, root)->function);
    sample.stack = graft(names, sample.stack, tip);
    if (tip->callee_function)
        sample.stack = lp_names_stack(names, sample.stack, tip->callee_function, 0);
    if (tip->callee && !tip->callee_function)
        sample.flags |= LP_SAMPLE_ESTIMATED;
    else if (!tip->has_line && !tip->callee)
        sample.flags |= LP_SAMPLE_ESTIMATED | LP_SAMPLE_ONLY_LINE;
    return sample;
}

/* A coroutine has no Lua function on the C stack while it is being resumed, or is yielding. */
static struct joined join_in_host(const struct lp_search *search, const struct lp_tip *tip) {
    const struct lp_merge *merge = search->merge;
    const struct lp_kept_reading *like = lp_reading_like(search, tip);
    uint32_t body = body_running(search);
    if (like && tip->callee)
        return (struct joined){without_remark(merge->lanes->names, like->stack)};
    return (struct joined){body ? body : lp_names_remark(merge->lanes->names, 0, LP_OUTSIDE_LUA)};
}

static unsigned in_doubt(unsigned flags) {
    return (flags | LP_SAMPLE_ESTIMATED) & ~(unsigned)LP_SAMPLE_ONLY_LINE;
}

static uint32_t with_remark(struct lp_names *names, uint32_t stack, uint32_t remark) {
    if (lp_frame_of(names, stack)->function == remark) return stack;
    return lp_names_stack(names, is_outside_lua(names, stack) ? 0 : stack, remark, 0);
}

/* Native frames go with a stand-in only where it too was in machine code, not in Lua's own. With no
 * stand-in, the time goes to the next sample. A capture may show the collector and no function, as
 * when LuaJIT has left a trace to collect. */
static struct joined stand_in(const struct lp_search *search, const struct lp_tip *tip) {
    struct lp_names *names = search->merge->lanes->names;
    const struct lp_kept_reading *reading = lp_reading_left_over(search, tip);
    if (!reading) return (struct joined){.flags = LP_SAMPLE_UNJOINED};
    struct joined sample = {reading->stack, 0, reading->flags & OF_THE_STACK};
    bool is_outside = is_outside_lua(names, reading->stack);
    if (tip->kind == LP_TIP_MISSED) {
        sample.native = with_kernel(names, sample.stack, reading->facts.call);
        if (!reading->facts.call && !is_outside) sample.flags = in_doubt(sample.flags);
        return sample;
    }
    if (tip->remark)
        sample.stack = with_remark(names, without_remark(names, sample.stack), tip->remark);
    if (tip->kind == LP_TIP_UNKNOWN && (is_outside || reading->facts.callee))
        sample.native = with_natives(names, sample.stack, tip->natives, tip->native_count);
    if (tip->kind != LP_TIP_UNKNOWN || !is_outside)
        sample.flags = in_doubt(sample.flags) | LP_SAMPLE_UNJOINED;
    return sample;
}

static struct joined join(const struct lp_search *search, const struct lp_tip *tip) {
    struct lp_names *names = search->merge->lanes->names;
    struct joined sample = {0};
    if (tip->kind == LP_TIP_IN_HOST) sample = join_in_host(search, tip);
    if (tip->kind == LP_TIP_IN_LUA && (tip->frames || tip->callee))
        sample = join_in_lua(search, tip);
    if (!sample.stack) return stand_in(search, tip);
    if (tip->remark) sample.stack = with_remark(names, sample.stack, tip->remark);
    sample.native = with_natives(names, sample.stack, tip->natives, tip->native_count);
    return sample;
}

void lp_take_capture(struct lp_merge *merge, struct lp_merged_thread *thread,
                     const struct lp_item *item) {
    struct lp_tip *tip = lp_item_data(item);
    if (thread->handle < merge->model->threads.count)
        put_sample(merge, thread, item, lp_merge_top(merge, thread),
                   join(&(struct lp_search){merge, thread, item->time}, tip));
    free(tip);
}
