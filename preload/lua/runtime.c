#include "preload/lua/runtime.h"

#include "preload/core/thread.h"

struct lp_runtimes lp_runtimes;

static size_t put_text(char *out, const char *text) {
    size_t length = text ? strnlen(text, LP_MAX_TARGET - 1) : 0;
    if (length) memcpy(out, text, length);
    out[length] = '\0';
    return length + 1;
}

void lp_runtimes_announce(void) {
    for (unsigned i = 0; i < LP_MAX_RUNTIMES; i++) {
        const struct lp_runtime *runtime = &lp_runtimes.all[i];
        if (!runtime->hooked || LP_LOAD(lp_session.process->announced) >> i & 1) continue;
        struct lp_long_runtime head = {
            (uint64_t)&lp_runtimes.loads,  (uint8_t)i,     runtime->api.family,
            (uint8_t)runtime->api.release, runtime->route, runtime->misses_calls};
        char *out = lp_write_reserve(sizeof head + (size_t)3 * LP_MAX_TARGET);
        if (!out) return;
        size_t size = sizeof head;
        memcpy(out, &head, size);
        size += put_text(out + size, runtime->api.version);
        size += put_text(out + size, runtime->path);
        size += put_text(out + size, runtime->declined);
        lp_write_commit(0, LP_LONG_RUNTIME, size);
        if (runtime->misses_loads) lp_writer_notice(LP_NOTICE_NO_LOAD_HOOK);
        if (runtime->misses_collector) lp_writer_notice(LP_NOTICE_NO_COLLECTOR);
        atomic_fetch_or(&lp_session.process->announced, 1u << i);
    }
}

void lp_runtimes_announce_now(void) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_runtimes_announce();
    lp_writer_end();
}
