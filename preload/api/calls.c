#include "preload/api/calls.h"

#include "preload/core/cache.h"
#include "preload/core/name_key.h"
#include "preload/core/thread.h"
#include "preload/lua/errors.h"
#include "preload/lua/stacks.h"
#include "src/lua/behaviour.h"
#include "src/lua/live_state.h"

#define DEEP_STACK_BYTES 32768

_Static_assert(LUAPROF_LINE_SIZE == LP_CONSOLE_LINE, "a line fits");

static inline bool begin_write(void) {
    return lp_thread_ready() && lp_writer_begin();
}

/* A long record that ends in a text, which need not end in a NUL. */
static bool write_text(uint64_t stamp, enum lp_record_type type, const void *head, size_t size,
                       const char *text, size_t length) {
    char *out = lp_write_reserve(size + length + 1);
    if (!out) {
        lp_writer_lose(stamp ? stamp : lp_now());
        return false;
    }
    if (size) memcpy(out, head, size);
    if (length) memcpy(out + size, text, length);
    out[size + length] = '\0';
    lp_write_commit(stamp, type, size + length + 1);
    return true;
}

static LP_NOINLINE unsigned describe_label(const char *text, size_t length, uint64_t key) {
    if (!lp_writer_cache()) return 0;
    struct lp_long_source head = {lp_cache_vacancy_at(lp_name_place(key))};
    if (!write_text(0, LP_LONG_LABEL, &head, sizeof head, text, length)) return 0;
    lp_self.cache[head.place] = key;
    return head.place;
}

/* The place of a name in the cache. Pass a `key` of 0 to have it computed from the text. */
LP_INLINE unsigned label_of(const char *text, size_t length, uint64_t key) {
    if (LP_UNLIKELY(length >= LP_MAX_LABEL)) length = LP_MAX_LABEL - 1;
    if (!key) key = lp_name_key(text, length);
    unsigned place = (unsigned)lp_cache_find_at(lp_name_place(key), key);
    return LP_LIKELY(place) ? place : describe_label(text, length, key);
}

static int is_recording(void) {
    return lp_session_poll();
}

/* A deep stack is slow to read, and has too many frames for the launcher to match zones by. */
static bool is_deep(const struct lp_lua_layout *layout, uint64_t state) {
    return layout->trust && lp_lua_stack_bytes(layout, state) > DEEP_STACK_BYTES;
}

/* The stack by which the launcher can tell that an error has cut a zone short. It is 0 on a Lua
 * whose errors lua/errors.c sees. */
static unsigned stack_of(uint64_t state) {
    if (state != (lp_self.state & LP_ADDRESS_MASK)) return 0;
    const struct lp_runtime *runtime = lp_runtime_of(lp_self.state);
    enum lp_lua_family family = runtime->api.family;
    if (!lp_lua_hides_caught_errors(family) || is_deep(LP_LOAD(runtime->layout), state)) return 0;
    return lp_lua_call_reads_as_yield(family) ? lp_stack_at_yield(lp_self.state)
                                              : lp_stack_at_wait();
}

/* A coroutine that failed runs its __close handlers later, when its zones have been closed. */
static LP_NOINLINE void write_zone(enum lp_record_kind record, const char *name, size_t length,
                                   uint64_t key, unsigned kind, uint64_t state) {
    if ((state && state == lp_failed_state) || !begin_write()) return;
    unsigned stack = state ? stack_of(state) : 0;
    unsigned label = record == LP_RECORD_ZONE ? label_of(name, length, key) : 0;
    lp_write_short(lp_now(), record, label, lp_zone_word(kind, stack));
    lp_writer_end();
}

/* begin_quickly and end_quickly call no function, and so save no registers, which would be much of
 * the cost of a zone from C. They return false where the slow path is needed. */
LP_INLINE bool begin_quickly(const char *name, size_t length, const uint64_t *given_key,
                             unsigned kind) {
    if (!lp_writer_begin_quick()) return false;
    uint64_t key = given_key ? *given_key : lp_name_key(name, length);
    size_t label = lp_cache_find_at(lp_name_place(key), key);
    if (LP_UNLIKELY(!label)) {
        lp_writer_end();
        return false;
    }
    lp_write_quick(LP_RECORD_ZONE, (unsigned)label, lp_zone_word(kind, 0));
    return true;
}

LP_INLINE bool end_quickly(unsigned kind) {
    if (!lp_writer_begin_quick()) return false;
    lp_write_quick(LP_RECORD_ZONE_END, 0, lp_zone_word(kind, 0));
    return true;
}

static LP_NOINLINE void begin_zone(const char *name, size_t length, unsigned kind, void *state) {
    if (state || length >= LP_MAX_LABEL || !begin_quickly(name, length, NULL, kind))
        write_zone(LP_RECORD_ZONE, name, length, 0, kind, (uint64_t)state);
}

static LP_NOINLINE void end_zone(unsigned kind, void *state) {
    if (state || !end_quickly(kind))
        write_zone(LP_RECORD_ZONE_END, NULL, 0, 0, kind, (uint64_t)state);
}

LP_INLINE void begin_c_zone(const char *name, size_t length, unsigned kind) {
    if (LP_UNLIKELY(length > LP_SHORT_NAME || !begin_quickly(name, length, NULL, kind)))
        begin_zone(name, length, kind, NULL);
}

static void begin_plain(const char *name, size_t length) {
    begin_c_zone(name, length, LUAPROF_PLAIN);
}

static void end_plain(void) {
    if (LP_UNLIKELY(!end_quickly(LUAPROF_PLAIN))) end_zone(LUAPROF_PLAIN, NULL);
}

static void begin_scoped(const char *name, size_t length) {
    begin_c_zone(name, length, LUAPROF_SCOPED);
}

static void end_scoped(void) {
    if (LP_UNLIKELY(!end_quickly(LUAPROF_SCOPED))) end_zone(LUAPROF_SCOPED, NULL);
}

static void begin_plain_keyed(const char *name, size_t length, uint64_t key) {
    if (LP_UNLIKELY(!begin_quickly(name, length, &key, LUAPROF_PLAIN)))
        write_zone(LP_RECORD_ZONE, name, length, key, LUAPROF_PLAIN, 0);
}

static void begin_scoped_keyed(const char *name, size_t length, uint64_t key) {
    if (LP_UNLIKELY(!begin_quickly(name, length, &key, LUAPROF_SCOPED)))
        write_zone(LP_RECORD_ZONE, name, length, key, LUAPROF_SCOPED, 0);
}

static void write_value(enum lp_record_type type, const char *name, size_t length, double value) {
    if (!begin_write()) return;
    struct lp_long_value record = {value, label_of(name, length, 0)};
    lp_write_long(lp_now(), type, &record, sizeof record, NULL);
    lp_writer_end();
}

static void count(const char *name, size_t length, double delta) {
    write_value(LP_LONG_COUNT, name, length, delta);
}

static void gauge(const char *name, size_t length, double value) {
    write_value(LP_LONG_GAUGE, name, length, value);
}

static void write_event(enum lp_record_type type, const void *head, size_t size, const char *text,
                        size_t length) {
    if (!begin_write()) return;
    write_text(lp_now(), type, head, size, text, length < LP_MAX_LOG ? length : LP_MAX_LOG - 1);
    lp_writer_end();
}

static void frame(void) {
    write_event(LP_LONG_GAME_FRAME, NULL, 0, NULL, 0);
}

static void log_text(const char *text, size_t length) {
    static const struct lp_long_event line = {.kind = LP_EVENT_LOG};
    write_event(LP_LONG_EVENT, &line, sizeof line, text, length);
}

static void name(const char *text, size_t length, int of_thread) {
    if (!begin_write()) return;
    struct lp_long_source record = {length ? label_of(text, length, 0) : 0};
    lp_write_long(lp_now(), of_thread ? LP_LONG_THREAD_NAME : LP_LONG_NAME, &record, sizeof record,
                  NULL);
    lp_writer_end();
}

static void gpu_zone(const char *path, size_t size, uint64_t begin, uint64_t end) {
    if (!lp_thread_ready()) return;
    struct lp_long_gpu_zone record = {begin + lp_self.clock_shift, end + lp_self.clock_shift};
    if (size) write_event(LP_LONG_GPU_ZONE, &record, sizeof record, path, size - 1);
}

/* Each console line goes to one thread of each process. A line is lost if the launcher overwrites
 * it before we read it. */
static int input(char *line) {
    if (!lp_thread_ready()) return 0;
    struct lp_pool_header *header = lp_session.pool.header;
    _Atomic uint32_t *taken = &lp_session.process->lines_taken;
    uint32_t next = LP_LOAD(*taken), sent = LP_LOAD(header->lines_sent);
    uint32_t number = sent - next < LP_CONSOLE_LINES ? next : sent - (LP_CONSOLE_LINES - 1);
    if (next == sent || !lp_pool_is_open(header) ||
        !atomic_compare_exchange_strong(taken, &next, number + 1))
        return 0;
    memcpy(line, header->lines[number % LP_CONSOLE_LINES], LP_CONSOLE_LINE);
    line[LP_CONSOLE_LINE - 1] = '\0';
    bool is_whole = header->line_seals[number % LP_CONSOLE_LINES] == lp_line_seal(number, line);
    if (is_whole) header->lines_taken = number + 1;
    return is_whole;
}

static int has_console(void) {
    return lp_thread_ready() && lp_session.pool.header->has_console;
}

const struct luaprof_calls lp_api_calls = {is_recording,
                                           begin_zone,
                                           end_zone,
                                           count,
                                           gauge,
                                           frame,
                                           log_text,
                                           name,
                                           input,
                                           gpu_zone,
                                           has_console,
                                           begin_plain,
                                           end_plain,
                                           begin_scoped,
                                           end_scoped,
                                           begin_plain_keyed,
                                           begin_scoped_keyed};
