#include "cli/collect/peek/natives.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "cli/native/syscalls.h"
#include "src/wire/attach.h"

/* Functions of Lua's own that tell what the frames above them do. */
static const struct {
    const char *remark, *names[5];
} jobs[] = {
    {"(rehashing a table)", {"rehash", "luaH_resize", "rehashtab", "lj_tab_resize", "resizetab"}},
    {"(concatenating)", {"luaV_concat", "lj_meta_cat", "lj_buf_cat2str"}},
    {"(growing the string table)", {"luaS_resize", "lj_str_resize"}},
    {"(growing the stack)", {"luaD_growstack", "luaD_reallocstack", "lj_state_growstack"}},
    {"(parsing Lua)", {"luaY_parser", "lj_parse"}},
};

static const char *job_of(const struct lp_routine *routine) {
    for (size_t i = 0; routine->name && i < LP_COUNT(jobs); i++)
        for (size_t j = 0; j < LP_COUNT(jobs[i].names) && jobs[i].names[j]; j++)
            if (strcmp(routine->name, jobs[i].names[j]) == 0) return jobs[i].remark;
    return NULL;
}

/* The step may end in a tail call, and then only its caller or our hook shows it. The hook's own
 * time is the collector's too. */
static bool is_in_collector(const struct lp_code_spot *spot, bool has_called) {
    static const char *const callers[] = {"lua_gc", "lp_on_gc"};
    const struct lp_routine *routine = spot->routine;
    uint64_t step = routine->elf->collector_step;
    if (step && (routine->start == step || (has_called && spot->callee == step))) return true;
    if (!routine->name || routine->name[0] != 'l') return false;
    for (size_t i = 0; has_called && i < LP_COUNT(callers); i++)
        if (strcmp(routine->name, callers[i]) == 0) return true;
    return strcmp(routine->name, "lp_on_step") == 0 || strcmp(routine->name, "luaC_step") == 0 ||
           strcmp(routine->name, "luaC_fullgc") == 0;
}

bool lp_natives_collect(const struct lp_native_part *part) {
    for (size_t at = 0; at < part->count; at++)
        if (part->frames[at].spot && is_in_collector(part->frames[at].spot, at > 0)) return true;
    return false;
}

/* Such as luaH_get and lj_tab_get. */
static bool has_internal_name(const char *name) {
    return strncmp(name, "lj_", 3) == 0 ||
           (strncmp(name, "lua", 3) == 0 && isupper((unsigned char)name[3]) && name[3] != 'L' &&
            name[4] == '_');
}

/* In a host that has Lua built in, a function with no name may be either's. It is taken for Lua's
 * if Lua's own code called it, other than through a pointer. */
static bool is_luas_own(const struct lp_native_part *part, size_t at, bool caller_is) {
    const struct lp_routine *routine = part->frames[at].spot->routine;
    const struct lp_symbol_table *symbols = &routine->elf->symbols;
    if (routine->elf != part->lua && !symbols->lua_end) return false;
    if (routine->start >= symbols->lua_start && routine->start < symbols->lua_end) return true;
    if (routine->name && has_internal_name(routine->name)) return true;
    if (routine->name && !job_of(routine)) return false;
    const struct lp_code_spot *call = at + 1 < part->count ? part->frames[at + 1].spot : NULL;
    return at + part->helpers >= part->count ||
           (caller_is && call && call->routine->elf == routine->elf && !call->calls_pointer);
}

static uint32_t function_of(struct lp_names *names, struct lp_routine *routine, bool is_luas) {
    if (routine->functions[is_luas]) return routine->functions[is_luas];
    const char *file = basename(routine->elf->path);
    char *name = routine->name    ? lp_copy(routine->name)
                 : routine->start ? lp_format("%s+0x%" PRIx64, file, routine->start)
                                  : lp_format("(code in %s)", file);
    struct lp_function function = {
        lp_names_text(names, name), lp_names_text(names, routine->elf->path),
        .origin = is_luas ? LP_FROM_INTERPRETER : LP_FROM_NATIVE, .address = routine->start};
    free(name);
    return routine->functions[is_luas] = lp_names_function(names, function);
}

static uint32_t remark(struct lp_names *names, const char *text) {
    return lp_frame_of(names, lp_names_remark(names, 0, text))->function;
}

/* Our wrappers are shown only for the time that they take themselves. */
static bool is_wrapper(const struct lp_native_part *part, size_t at) {
    return at && strstr(basename(part->frames[at].spot->routine->elf->path), LP_LIBRARY_STEM);
}

size_t lp_name_natives(struct lp_names *names, const struct lp_native_part *part,
                       uint32_t functions[LP_MAX_NATIVE_FUNCTIONS]) {
    size_t count = 0;
    bool is_luas = false, has_job = false;
    if (!lp_names_are_roomy(names)) return 0;
    if (part->is_cut) functions[count++] = remark(names, "(frames left out)");
    for (size_t at = part->count; at--;) {
        const struct lp_code_spot *spot = part->frames[at].spot;
        if (!spot) functions[count++] = remark(names, "(generated code)");
        if (!spot || is_wrapper(part, at)) continue;
        is_luas = is_luas_own(part, at, is_luas);
        const char *job = is_luas && !has_job ? job_of(spot->routine) : NULL;
        if (job) functions[count++] = remark(names, job);
        has_job |= job != NULL;
        functions[count++] = function_of(names, spot->routine, is_luas);
    }
    if (part->in_kernel)
        functions[count++] = lp_names_kernel(names, lp_kernel_entry_name(part->frames));
    return count;
}
