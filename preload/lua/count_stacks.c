#include "preload/lua/count_stacks.h"

#include <errno.h>

#include "preload/lua/describe.h"

struct path {
    struct lp_lua_frame frames[LP_MAX_FRAMES + 1]; /* innermost first; then an LP_FRAME_END */
    uint64_t keys[LP_MAX_FRAMES]; /* of the stack up to each frame; 0 for one that is left out */
    size_t count;
};

LP_INLINE bool read_frames(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           uint64_t state, struct path *path) {
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state, false);
    for (path->count = 0;; path->count++) {
        path->frames[path->count] = lp_lua_next_frame(layout, memory, state, &walk);
        if (path->frames[path->count].kind == LP_FRAME_BAD) return false;
        if (path->frames[path->count].kind == LP_FRAME_END) return path->count;
    }
}

static inline bool is_among(const uint64_t *codes, size_t count, uint64_t code) {
    while (count--)
        if (codes[count] == code) return true;
    return false;
}

/* Fills in the keys, and returns the whole stack's. */
LP_INLINE uint64_t fold(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        struct path *path) {
    uint64_t key = lp_first_key(LP_COUNT_KEY, layout), kept[LP_MAX_FRAMES];
    size_t count = 0;
    for (size_t i = path->count; i--;) {
        uint64_t code = lp_function_key(layout, memory, path->frames[i]);
        bool repeats = i ? is_among(kept, count, code) : count && kept[count - 1] == code;
        if (!repeats) key = lp_mix(key, kept[count++] = code) | 1;
        path->keys[i] = repeats ? 0 : key;
    }
    return key;
}

/* Describes the inner frames, up to the first caller whose own stack is in the cache. */
static unsigned describe(struct lp_description *task, const struct path *path, uint64_t key,
                         const _Atomic uint64_t *counters) {
    struct lp_long_stack_end end = {0};
    if (!lp_describe_stack_begin()) return 0;
    for (size_t i = 0; i < path->count; i++) {
        struct lp_lua_frame frame = path->frames[i];
        if (!path->keys[i]) continue;
        if ((end.caller = lp_cache_find(path->keys[i]))) break;
        frame.pc = 0;
        if (!lp_describe_frame(task, frame, path->frames[i + 1])) return 0;
    }
    end.place = lp_cache_vacancy(key);
    end.counted_from = LP_LOAD(counters[end.place]) + 1;
    return lp_describe_stack_end(task, end, key);
}

static LP_NOINLINE unsigned checked_stack(uint64_t tagged, struct path *path,
                                          const _Atomic uint64_t *counters) {
    int saved = errno;
    struct lp_runtime *runtime = lp_runtime_of(tagged);
    struct lp_description task;
    unsigned place = 0;
    if (lp_describe_start(&task, tagged, false, true)) {
        bool readable = read_frames(&task.layout, &task.probe.memory, task.state, path);
        uint64_t key = readable ? fold(&task.layout, &task.probe.memory, path) : 0;
        lp_describe_note_walk(runtime, &task, readable, &runtime->reads_hooked);
        if (key && !(place = lp_cache_find(key))) place = describe(&task, path, key, counters);
    }
    errno = saved;
    return place;
}

unsigned lp_counted_stack(uint64_t tagged_state, const _Atomic uint64_t *counters) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    bool reads_hooked = LP_LOAD(runtime->reads_hooked);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    struct path path;
    unsigned place = 0;
    if (reads_hooked && read_frames(layout, NULL, tagged_state & LP_ADDRESS_MASK, &path))
        place = lp_cache_find(fold(layout, NULL, &path));
    return place ? place : checked_stack(tagged_state, &path, counters);
}

static LP_NOINLINE unsigned describe_calls(unsigned stack, uint64_t key,
                                           const _Atomic uint64_t *counters) {
    int saved = errno;
    struct lp_description task = {0};
    struct lp_long_stack_end end = {lp_cache_vacancy(key), stack, .counts_calls = true};
    end.counted_from = LP_LOAD(counters[end.place]) + 1;
    unsigned place = lp_describe_stack_begin() ? lp_describe_stack_end(&task, end, key) : 0;
    errno = saved;
    return place;
}

unsigned lp_counted_calls(unsigned stack, const _Atomic uint64_t *counters) {
    if (!stack) return 0;
    uint64_t key = lp_mix(lp_self.cache[stack], LP_CALLS_KEY) | 1;
    unsigned place = lp_cache_find(key);
    return place ? place : describe_calls(stack, key, counters);
}

uint64_t lp_counted_global(uint64_t tagged_state) {
    if (!lp_writer_begin()) return 0;
    int saved = errno;
    struct lp_description task;
    bool fits = lp_describe_start(&task, tagged_state, false, true);
    lp_writer_end();
    errno = saved;
    return fits ? lp_lua_global(&task.layout, NULL, task.state) : 0;
}
