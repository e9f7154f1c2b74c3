#include "src/report/jit.h"

#include "src/base/text.h"
#include "src/lua/aborts.h"
#include "src/report/lens.h"

#define HOT 10                /* a line needs one part in this many of the CPU time */
#define LEAST_HOT_NS 20000000 /* and this much */

struct abort_wording {
    const char *text;
    bool is_routine; /* LuaJIT usually goes on to compile the code in another way */
};

// clang-format off
static const struct abort_wording wordings[LP_ABORT_REASONS] = {
    {"raises an error, or runs a hook, while LuaJIT compiles it"},
    {"does too little between calls of C to be worth compiling", true},
    {"is too long for one trace (the limit is maxrecord)"},
    {"calls too deeply, or has too many variables, for one trace"},
    {"has too many branches for one trace (the limit is maxsnap)"},
    {"runs other code that LuaJIT has given up compiling"},
    {"changed a table's shape while LuaJIT compiled it", true},
    {"calls code that LuaJIT cannot compile, such as a function that makes a closure"},
    {"has a loop that ends too soon to be compiled", true},
    {"contains or calls a loop that is not compiled", true},
    {"runs a short loop, or tail calls, too often for one trace (the limit is loopunroll)", true},
    {"passes a builtin an argument of a type that LuaJIT cannot compile"},
    {"calls a function for which the compiler is switched off"},
    {"recurses too deeply for one trace (the limit is callunroll)", true},
    {"returns through a recursion", true},
    {"calls a builtin in a way that LuaJIT cannot compile"},
    {"returns to a caller that LuaJIT cannot compile a return to, such as C or pcall", true},
    {"stores under a key that is nil or NaN"},
    {"needs a metamethod that is missing"},
    {"follows too long a chain of __index or __newindex"},
    {"uses a table that is part array and part hash in a way that LuaJIT cannot compile"},
    {"uses a symbol of a C library for the first time", true},
    {"converts a C type in a way that LuaJIT cannot compile"},
    {"calls a C function of a type that LuaJIT cannot compile, such as one with a struct by value"},
    {"has a check that would always fail once compiled", true},
    {"changes too many variables in one loop for LuaJIT to compile it"},
    {"has a variable whose type keeps changing, which LuaJIT cannot compile"},
    {"could not be compiled, since LuaJIT got no more memory for machine code (see maxmcode)"},
    {"needs too much machine code for one trace (the limit is sizemcode)"},
    {"needed a new area of machine code", true},
    {"keeps too many values alive for LuaJIT to compile it"},
    {"made LuaJIT's register allocator fail"},
    {"needs an operation that LuaJIT cannot compile for this processor"},
    {"moves values between variables in a way that LuaJIT cannot compile"},
    {"has a branch with too many live values for LuaJIT to compile it"},
    [LP_ABORT_FORGOTTEN] = {"failed to compile so often that LuaJIT gave up; it has not kept why"},
    [LP_ABORT_BRANCH] = {"takes a branch that LuaJIT gave up compiling"},
    [LP_ABORT_CLOSURE] = {"makes a closure, which LuaJIT cannot compile"},
    [LP_ABORT_UPVALUE] = {"ends the scope of a variable that a closure uses, which LuaJIT cannot "
                          "compile"},
    [LP_ABORT_VARARG] = {"passes on all of `...` in a way that LuaJIT cannot compile"},
    [LP_ABORT_FUNCTION_OFF] = {"has the compiler switched off for it, by jit.off"},
    [LP_ABORT_ALL_OFF] = {"runs with the compiler switched off, by -joff or jit.off()"},
};
// clang-format on

const char *lp_abort_text(uint32_t reason) {
    const char *text = reason < LP_ABORT_REASONS ? wordings[reason].text : NULL;
    return text ? text : "failed to compile, with an error that luaprof does not know";
}

static void add_time(struct lp_jit_time *sum, struct lp_jit_time time) {
    sum->compiled_ns += time.compiled_ns;
    sum->interpreted_ns += time.interpreted_ns;
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_jit *jit = (struct lp_jit *)observer;
    (void)thread;
    if (!(sample->flags & (LP_SAMPLE_COMPILED | LP_SAMPLE_INTERPRETED))) return;
    struct lp_jit_time time = sample->flags & LP_SAMPLE_COMPILED
                                  ? (struct lp_jit_time){sample->cpu_ns, 0}
                                  : (struct lp_jit_time){0, sample->cpu_ns};
    add_time(&jit->time, time);
    add_time(LP_AT(jit->stacks, sample->stack), time);
}

/* An abort has no caller to be named after, so it may not have the name that the samples have. */
static uint64_t code_key(const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    return lp_mix(lp_mix(function->file, (uint32_t)function->defined), function->shape);
}

/* The latest word on a loop holds, unless all it says is that the reason is lost. */
static void note_abort(struct lp_jit *jit, const struct lp_event *event) {
    const struct lp_names *names = &jit->observer.model->names;
    const struct lp_frame *frame = lp_frame_of(names, event->stack);
    uint64_t key = lp_mix(code_key(names, frame->function), event->extra);
    uint32_t place = lp_map_get(&jit->index, key);
    struct lp_jit_abort abort = {frame->function, frame->line, (uint32_t)event->value};
    if (!place) {
        *LP_APPEND(jit->aborts) = abort;
        lp_map_put(&jit->index, key, (uint32_t)jit->aborts.count);
    } else if (abort.reason != LP_ABORT_FORGOTTEN) {
        jit->aborts.items[place - 1] = abort;
    }
}

static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    struct lp_jit *jit = (struct lp_jit *)observer;
    (void)thread, (void)coroutine;
    if (event->kind == LP_EVENT_JIT_FLUSH) jit->flushes++;
    if (event->kind == LP_EVENT_JIT_ABORT && event->stack) note_abort(jit, event);
}

static uint32_t innermost_lua_function(const struct lp_names *names, uint32_t stack) {
    while (stack && !lp_function_of(names, lp_frame_of(names, stack)->function)->file)
        stack = lp_frame_of(names, stack)->caller;
    return lp_frame_of(names, stack)->function;
}

/* Gives each abort the time of its function, and the name under which that was sampled. */
static void weigh_aborts(struct lp_jit *jit, const struct lp_names *names) {
    LP_ARRAY(struct lp_jit_abort) sampled = {0};
    struct lp_map places = {0};
    for (uint32_t stack = 1; stack < jit->stacks.count; stack++) {
        struct lp_jit_time time = jit->stacks.items[stack];
        if (!time.compiled_ns && !time.interpreted_ns) continue;
        add_time(LP_AT(jit->functions, lp_frame_of(names, stack)->function), time);
        uint32_t function = innermost_lua_function(names, stack);
        uint64_t key = code_key(names, function);
        if (!lp_map_get(&places, key)) {
            LP_APPEND(sampled)->function = function;
            lp_map_put(&places, key, (uint32_t)sampled.count);
        }
        add_time(&LP_AT(sampled, lp_map_get(&places, key) - 1)->time, time);
    }
    LP_EACH (abort, jit->aborts) {
        uint32_t place = lp_map_get(&places, code_key(names, abort->function));
        if (!place) continue;
        abort->time = LP_AT(sampled, place - 1)->time;
        if (!lp_function_of(names, abort->function)->name)
            abort->function = LP_AT(sampled, place - 1)->function;
    }
    free(sampled.items);
    lp_map_free(&places);
}

static bool is_routine(uint32_t reason) {
    return reason < LP_ABORT_REASONS && wordings[reason].is_routine;
}

static bool has_cost(const struct lp_jit_abort *abort) {
    return abort->reason != LP_ABORT_NONE &&
           abort->time.interpreted_ns > (is_routine(abort->reason) ? abort->time.compiled_ns : 0);
}

/* Of a function's aborts, one that names a cause in the function itself says the most. */
static int rank_of(uint32_t reason) {
    return reason >= LP_ABORT_CLOSURE ? 0 : is_routine(reason) ? 3 : reason >= LP_ABORT_OWN ? 2 : 1;
}

static int largest_first(const void *left, const void *right) {
    const struct lp_jit_abort *a = left, *b = right;
    if (a->time.interpreted_ns != b->time.interpreted_ns)
        return LP_DESCENDING(a->time.interpreted_ns, b->time.interpreted_ns);
    if (a->function != b->function) return LP_DESCENDING(b->function, a->function);
    if (rank_of(a->reason) != rank_of(b->reason)) return rank_of(a->reason) - rank_of(b->reason);
    return a->line != b->line ? LP_DESCENDING(b->line, a->line)
                              : LP_DESCENDING(b->reason, a->reason);
}

/* A loop and the function around it may both fail at one line. */
static void on_finish(struct lp_observer *observer) {
    struct lp_jit *jit = (struct lp_jit *)observer;
    size_t kept = 0;
    weigh_aborts(jit, &observer->model->names);
    LP_SORT(jit->aborts, largest_first);
    LP_EACH (abort, jit->aborts)
        if (has_cost(abort) && (!kept || largest_first(abort, &jit->aborts.items[kept - 1])))
            jit->aborts.items[kept++] = *abort;
    jit->aborts.count = kept;
}

void lp_jit_init(struct lp_jit *jit, struct lp_model *model) {
    *jit = (struct lp_jit){.observer = {.sample = on_sample, .told = on_told, .finish = on_finish}};
    lp_model_observe(model, &jit->observer);
}

void lp_jit_free(struct lp_jit *jit) {
    free(jit->stacks.items);
    free(jit->functions.items);
    free(jit->aborts.items);
    lp_map_free(&jit->index);
}

struct lp_jit_time lp_jit_time_of(const struct lp_jit *jit, uint32_t function) {
    return function < jit->functions.count ? jit->functions.items[function]
                                           : (struct lp_jit_time){0, 0};
}

static bool is_hot(uint64_t ns, uint64_t cpu_ns) {
    return ns >= LEAST_HOT_NS && ns >= cpu_ns / HOT;
}

char *lp_jit_share_text(const struct lp_jit *jit, uint64_t cpu_ns) {
    if (!jit->flushes && !is_hot(jit->time.interpreted_ns, cpu_ns)) return NULL;
    char *times =
        lp_format("%s interpreted, %s compiled", lp_show_time(jit->time.interpreted_ns).text,
                  lp_show_time(jit->time.compiled_ns).text);
    if (!jit->flushes) return times;
    char *text = lp_format("%s · all traces flushed %s time%s", times,
                           lp_show_count(jit->flushes).text, jit->flushes == 1 ? "" : "s");
    free(times);
    return text;
}

char *lp_jit_abort_text(const struct lp_jit *jit, uint64_t cpu_ns) {
    const struct lp_names *names = &jit->observer.model->names;
    const struct lp_jit_abort *worst = jit->aborts.items;
    if (!jit->aborts.count || !is_hot(worst->time.interpreted_ns, cpu_ns)) return NULL;
    char *place = lp_place_label(names, worst->function, worst->line);
    char *text = lp_format("%s %s %s", lp_function_name(names, worst->function), place,
                           lp_abort_text(worst->reason));
    free(place);
    return text;
}
