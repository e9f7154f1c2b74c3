#include "preload/routes/hidden.h"

#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/lock.h"
#include "preload/loader/patch.h"
#include "src/elf/answers.h"
#include "src/wire/stamp.h"
#include "src/wire/text.h"

#define PATIENCE_NS UINT64_C(2000000000)
#define MOST_NAPS 40000 /* which take longer, in case the program fakes its clock */

static bool imports(struct lp_symbols symbols, const char *name) {
    for (size_t i = 0; i < symbols.count; i++)
        if (symbols.table[i].st_shndx == SHN_UNDEF &&
            symbols.table[i].st_name < symbols.names_size &&
            strcmp(symbols.names + symbols.table[i].st_name, name) == 0)
            return true;
    return false;
}

/* Spares nearly every object the reading of its constants. Each Lua raises to powers; PUC Lua
 * compares and searches strings with libc, and LuaJIT protects its machine code. */
static bool imports_as_lua(const struct lp_elf *elf) {
    struct lp_symbols symbols = lp_dynamic_symbols(lp_dynamic_of(elf));
    return (imports(symbols, "pow") || imports(symbols, "powf") || imports(symbols, "powl")) &&
           (imports(symbols, "strcoll") || imports(symbols, "strpbrk") ||
            (imports(symbols, "mprotect") && imports(symbols, "sinh")));
}

static bool copy_answer(const struct lp_pool_header *header, uint64_t key, struct lp_answer *out) {
    for (size_t i = 0; i < LP_ANSWERS; i++) {
        if (header->answers.keys[i] != key) continue;
        *out = header->answers.all[i];
        atomic_thread_fence(memory_order_acquire);
        if (header->answers.keys[i] == key) return true;
    }
    return false;
}

static bool ask(const struct lp_elf *elf, uint64_t key, const char *path) {
    struct lp_long_question question = {key, elf->bias + lp_elf_segment(elf, PT_LOAD)->p_vaddr};
    char text[LP_MAX_TARGET] = "";
    if (!lp_thread_ready() || !lp_writer_begin()) return false;
    lp_append(text, sizeof text, path);
    bool is_written = lp_write_long(0, LP_LONG_QUESTION, &question, sizeof question, text);
    lp_writer_end();
    return is_written;
}

/* The pool closes if the launcher dies. During an attachment it is the launcher that waits. */
static bool await_answer(uint64_t key, struct lp_answer *answer) {
    if (lp_patch_is_deferred() || lp_sandbox_is_hushed()) return false;
    uint64_t end = lp_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    for (int naps = 0; lp_session_poll(); naps++) {
        struct lp_pool_header *header = lp_session.pool.header;
        if (copy_answer(header, key, answer)) return true;
        if (naps == MOST_NAPS || lp_clock_ns(CLOCK_MONOTONIC) > end) {
            header->answers.silent_since = header->beacon.monotonic;
            return false;
        }
        if (header->answers.silent_since == header->beacon.monotonic) return false;
        lp_nap();
    }
    return false;
}

const char *lp_hidden_find(const struct lp_elf *elf, const char *path, struct lp_lua_api *api) {
    static struct lp_answer answer;
    struct lp_lua_api lua;
    uint64_t key = lp_elf_key(elf);
    bool is_answered = copy_answer(lp_session.pool.header, key, &answer);
    if ((!is_answered && !imports_as_lua(elf)) || !lp_elf_find_lua_by_texts(elf, &lua)) return NULL;
    lp_lua_api_fill(&lua, api);
    *api = lua;
    bool has_asked = ask(elf, key, path); /* which also tells the launcher that we know of it */
    if (!is_answered && !(has_asked && await_answer(key, &answer))) return LP_UNANSWERED;
    return lp_answer_take(&answer, elf, api);
}
