#include "preload/routes/install.h"

#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/edits.h"
#include "preload/loader/patch.h"
#include "preload/lua/hooks.h"
#include "preload/memory/allocators.h"
#include "preload/memory/pauses.h"
#include "preload/routes/tarantool.h"
#include "src/lua/behaviour.h"
#include "src/lua/route.h"

/* Whether the loader sends the library's own calls of a function through our export. */
static bool is_interposed(const struct lp_runtime *runtime, enum lp_api hook) {
    return !lp_edits_are_listed() && runtime->exported &&
           (runtime->from_start || !lp_runtimes.watching) &&
           lp_dynamic_reference(lp_dynamic_of(&runtime->elf), lp_api_names[hook]);
}

static void settle_route(struct lp_runtime *runtime, const struct lp_patch *patches) {
    const struct lp_patch *resumes = &patches[LP_API_lua_resume];
    runtime->route = lp_lua_route(runtime->api.family, is_interposed(runtime, LP_API_lua_resume),
                                  resumes->declined);
    if (!runtime->route) runtime->declined = resumes->declined;
    enum lp_api loads = lp_lua_load_function(runtime->api.family);
    runtime->misses_loads =
        runtime->route && patches[loads].declined && !is_interposed(runtime, loads);
    runtime->misses_collector = runtime->route && patches[LP_API_STEP].declined;
    enum lp_api calls =
        runtime->api.address[LP_API_lua_pcallk] ? LP_API_lua_pcallk : LP_API_lua_pcall;
    runtime->misses_calls = patches[calls].declined && !is_interposed(runtime, calls);
    if (lp_session.counts && (!runtime->route || runtime->misses_calls))
        lp_thread_notice(LP_NOTICE_UNCOUNTED);
}

/* An interposed library is patched as well, for callers that got its functions from dlsym. */
void lp_install_hooks(struct lp_runtime *runtime) {
#define HOOK_ADDRESS(name, handler) lp_hook_##name,
    static lp_lua_call *const handlers[LP_API_PATCHES] = {
        LP_LUA_HOOKS(HOOK_ADDRESS)[LP_API_STEP] = (lp_lua_call *)lp_step_entry,
        [LP_API_lua_gc] = lp_on_gc, [LP_API_lua_newstate] = lp_on_new_state,
        [LP_API_luaL_newstate] = lp_on_new_default_state,
        [LP_API_lua_setallocf] = lp_on_set_allocator};
    struct lp_patch patches[LP_API_PATCHES];
    if (runtime->unfound[0]) {
        runtime->declined = runtime->unfound;
        return;
    }
    if (!runtime->api.family) {
        runtime->declined = runtime->has_tagged_pointers ? "its pointers carry memory tags"
                                                         : "its version is not supported";
        return;
    }
    /* Without the loader's notice, other threads may already be running a new library. */
    bool may_patch = runtime->from_start || lp_runtimes.watching || lp_patch_is_deferred();
    const char *declined = may_patch ? LP_CODE_NOT_FOUND : "it was loaded unwatched";
    size_t edits = LP_EDIT_RUNTIMES + (runtime->tag >> LP_RUNTIME_SHIFT) * LP_EDITS_A_RUNTIME;
    _Static_assert(LP_API_PATCHES + LP_TARANTOOL_PATCHES <= LP_EDITS_A_RUNTIME,
                   "each hook has a place");
    for (int hook = 0; hook < LP_API_PATCHES; hook++) {
        patches[hook] = (struct lp_patch){.handler = (uint64_t)handlers[hook],
                                          .declined = declined,
                                          .edit = lp_edits_jump(edits + (size_t)hook),
                                          .context = hook >= LP_API_HOOKS ? runtime : NULL};
        if (patches[hook].edit) patches[hook].edit->size = 0;
        if (may_patch && lp_lua_is_patched(&runtime->api, hook))
            patches[hook].function = lp_elf_hook_code(&runtime->elf, &runtime->api, hook);
    }
    if (runtime->api.resumes_by_helper)
        patches[LP_API_lua_resume].handler = (uint64_t)lp_hook_resume_helper;
    runtime->trampolines = lp_patch_prepare(patches, LP_API_PATCHES, runtime->tag);
    for (int hook = 0; hook < LP_API_PATCHES; hook++)
        if (patches[hook].original) runtime->real[hook] = (lp_lua_call *)patches[hook].original;
    lp_patch_apply(patches, LP_API_PATCHES, runtime->trampolines);
    settle_route(runtime, patches);
    lp_tarantool_install(runtime, edits + LP_API_PATCHES);
}
