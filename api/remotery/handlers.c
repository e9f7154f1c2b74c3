#include "api/remotery/handlers.h"

#include <pthread.h>

#include "api/remotery/luajit.h"

#define MAX_DUE_SAMPLES ((size_t)4 * LP_RMT_MAX_SAMPLES)
#define TREES_A_CALL 1024        /* so that other threads cannot keep one serving for ever */
#define FRAME_PATIENCE 250000000 /* ns for which a line waits for the next frame */

/* A handler, as it was last seen in the settings. */
struct binding {
    lp_rmt_function *function;
    uintptr_t entry; /* see lp_rmt_luajit_entry */
    pthread_t owner;
};

struct handler {
    struct binding binding;       /* written under the lock, */
    _Atomic unsigned changes;     /* while this is odd */
    _Atomic pthread_t runner;     /* the thread that is in it, or 0, */
    const void *_Atomic run_from; /* and the frame that called it */
};

static struct handler for_input, for_trees, for_snapshots;
static _Atomic pthread_t setter;
static struct lp_rmt_queue due_trees;
static _Atomic bool are_trees_due, is_snapshot_due;
static _Atomic uint64_t frames, last_frame;

/* Each call of each thread comes here, so the lock is taken only during a change. */
static inline struct binding binding_of(const struct handler *handler) {
    unsigned changes = handler->changes;
    struct binding binding = handler->binding;
    atomic_thread_fence(memory_order_acquire);
    if (changes % 2 == 0 && changes == handler->changes) return binding;
    lp_rmt_lock();
    binding = handler->binding;
    lp_rmt_unlock();
    return binding;
}

static inline lp_rmt_function *setting_of(const struct handler *handler) {
    if (handler == &for_input) return (lp_rmt_function *)lp_rmt.settings.input_handler;
    return handler == &for_trees ? (lp_rmt_function *)lp_rmt.settings.sampletree_handler
                                 : (lp_rmt_function *)lp_rmt.settings.snapshot_callback;
}

static void rebind(struct handler *handler, lp_rmt_function *function) {
    uintptr_t entry = lp_rmt_luajit_entry(function);
    lp_rmt_lock();
    if (setting_of(handler) == function && handler->binding.function != function) {
        handler->changes++;
        handler->binding = (struct binding){function, entry, setter};
        handler->changes++;
    }
    lp_rmt_unlock();
}

static inline void notice(struct handler *handler) {
    lp_rmt_function *function = setting_of(handler);
    if (function != binding_of(handler).function) rebind(handler, function);
}

/* The program writes to the settings whenever it likes. */
static void notice_all(void) {
    notice(&for_input);
    notice(&for_trees);
    notice(&for_snapshots);
}

void lp_rmt_handlers_may_change(void) {
    notice_all();
    setter = pthread_self();
}

/* The handler, without its function unless this call may run it. */
static inline struct binding usable(const struct handler *handler, struct lp_rmt_call call) {
    struct binding binding = binding_of(handler);
    bool is_safe = !binding.entry || (lp_rmt_luajit_interprets(binding.entry, call.code) &&
                                      pthread_equal(binding.owner, pthread_self()));
    if (!is_safe) binding.function = NULL;
    return binding;
}

static void stay_usable(struct binding binding) {
    if (binding.function && binding.entry)
        lp_rmt_luajit_stay_interpreted(binding.entry, binding.function);
}

/* An error may have left the handler, and then the thread's stack is back above it. */
static bool is_within(const struct handler *handler, struct lp_rmt_call call) {
    return handler->runner == pthread_self() &&
           (uintptr_t)call.stack < (uintptr_t)handler->run_from;
}

/* As in Remotery, a handler runs on one thread at a time, and not within itself. */
static bool enter(struct handler *handler, struct lp_rmt_call call, const void *frame) {
    pthread_t runner = handler->runner;
    if (runner && (runner != pthread_self() || is_within(handler, call))) return false;
    if (!atomic_compare_exchange_strong(&handler->runner, &runner, pthread_self())) return false;
    handler->run_from = frame;
    return true;
}

static void leave(struct handler *handler) {
    handler->runner = 0;
    notice_all(); /* it may have set handlers */
}

bool lp_rmt_is_from_tree_handler(struct lp_rmt_call call) {
    return for_trees.runner && is_within(&for_trees, call);
}

void lp_rmt_send(rmtSampleTree *tree) {
    if (!tree) return;
    lp_rmt_lock();
    bool fits = due_trees.samples + tree->size <= MAX_DUE_SAMPLES;
    if (fits) lp_rmt_queue_add(&due_trees, tree);
    are_trees_due = true;
    lp_rmt_unlock();
    if (fits) return;
    lp_rmt_tree_free(tree);
    lp_rmt_warn("luaprof: sample trees are dropped, since sampletree_handler is too slow or its "
                "thread makes no interpreted call");
}

static rmtSampleTree *next_tree(void) {
    lp_rmt_lock();
    rmtSampleTree *tree = lp_rmt_queue_take(&due_trees);
    are_trees_due = due_trees.first != NULL;
    lp_rmt_unlock();
    return tree;
}

/* Returns whether there may be more. */
static __attribute__((noinline)) bool serve_tree(struct lp_rmt_call call) {
    static rmtSampleTree *shown; /* not on the stack, which an error may unwind */
    void (*handle)(void *, rmtSampleTree *) = (void *)usable(&for_trees, call).function;
    if (!handle || !enter(&for_trees, call, __builtin_frame_address(0))) return false;
    lp_rmt_tree_free(shown);
    shown = next_tree();
    if (shown) handle(lp_rmt.settings.sampletree_context, shown);
    leave(&for_trees);
    return true;
}

static void serve_snapshot(struct lp_rmt_call call, enum lp_rmt_occasion occasion) {
    struct binding binding = usable(&for_snapshots, call);
    void (*handle)(void *, rmtProperty *) = (void *)binding.function;
    if (occasion == LP_RMT_SNAPSHOT) is_snapshot_due = binding_of(&for_snapshots).function != NULL;
    if (!handle || !is_snapshot_due || !atomic_exchange(&is_snapshot_due, false)) return;
    if (occasion == LP_RMT_SNAPSHOT) stay_usable(binding);
    if (lp_rmt_root_property.firstChild)
        handle(lp_rmt.settings.snapshot_context, &lp_rmt_root_property);
    notice_all();
}

static bool has_console(void) {
    const struct luaprof_calls *luaprof = LUAPROF_LINK;
    return luaprof && luaprof->has_console();
}

/* A call that runs a LuaJIT callback stays out of compiled code, so the rarest is chosen: the
 * frame's, if the program marks frames. That one also without a console, which an attach may add.
 */
static bool takes_lua_input(struct binding binding, enum lp_rmt_occasion occasion) {
    if (occasion != LP_RMT_FRAME && !has_console()) return false;
    const struct lp_rmt_thread *thread = lp_rmt_thread();
    bool is_rare = occasion == LP_RMT_FRAME || occasion == LP_RMT_LAST_CALL;
    bool stays = is_rare || frames < 2 || (thread && lp_rmt_builder_is_idle(&thread->cpu));
    bool takes = is_rare || frames < 2 || lp_rmt_now() - last_frame > FRAME_PATIENCE;
    if (!(stays || takes) || !lp_rmt_is_mapped(binding.function)) return false;
    if (stays) stay_usable(binding);
    if (occasion == LP_RMT_FRAME) {
        frames++;
        last_frame = lp_rmt_now();
    }
    return takes;
}

/* Returns whether there was one. */
static __attribute__((noinline)) bool serve_line(struct lp_rmt_call call) {
    char line[LUAPROF_LINE_SIZE];
    void (*handle)(const char *, void *) = (void *)usable(&for_input, call).function;
    if (!handle || !enter(&for_input, call, __builtin_frame_address(0))) return false;
    bool has_line = luaprof_input(line);
    if (has_line) handle(line, lp_rmt.settings.input_handler_context);
    leave(&for_input);
    return has_line;
}

void lp_rmt_serve(struct lp_rmt_call call, enum lp_rmt_occasion occasion) {
    const rmtSettings *settings = &lp_rmt.settings;
    if (!settings->input_handler && !settings->sampletree_handler && !settings->snapshot_callback)
        return;
    LP_RMT_KEEP_ERRNO;
    notice_all();
    serve_snapshot(call, occasion);

    if (occasion == LP_RMT_SAMPLE_END) stay_usable(usable(&for_trees, call));
    size_t most = occasion == LP_RMT_LAST_CALL ? MAX_DUE_SAMPLES : TREES_A_CALL;
    while (most && are_trees_due && serve_tree(call)) most--;

    struct binding input = usable(&for_input, call);
    if (!input.function || (input.entry && !takes_lua_input(input, occasion))) return;
    while (has_console() && serve_line(call)) continue;
}

void lp_rmt_handlers_reset(void) {
    while (due_trees.first) lp_rmt_tree_free(lp_rmt_queue_take(&due_trees));
    are_trees_due = false;
    is_snapshot_due = false;
    frames = 0;
}
