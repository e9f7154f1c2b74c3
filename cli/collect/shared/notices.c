#include "cli/collect/shared/notices.h"

#include "cli/collect/tracks/tracks.h"

static const char *const miscounts[LP_NOTICE_COUNT] = {
    [LP_NOTICE_OWN_HOOK] = "the program sets or removes a Lua hook of its own, and a state has "
                           "only one; turn that off, or measure time",
    [LP_NOTICE_COMPILED] = "LuaJIT's compiler is on, and compiled code calls no hook; use `luajit "
                           "-joff` or jit.off(), or measure time",
    [LP_NOTICE_UNCOUNTED] = "a Lua lacks lua_sethook, or its lua_pcall cannot be hooked; use a "
                            "stock Lua, or measure time",
    [LP_NOTICE_MANY_RUNTIMES] = "not every copy of Lua is recorded",
    [LP_NOTICE_CONFINED] = "a process forbade what recording needs",
    [LP_NOTICE_HUSHED] = "a process may have forbidden what recording needs",
};

static const uint8_t memory_gaps[LP_NOTICE_COUNT] = {
    [LP_NOTICE_NO_COLLECTOR] = LP_MISSES_COLLECTOR,
    [LP_NOTICE_NO_CYCLES] = LP_MISSES_COLLECTOR,
    [LP_NOTICE_NO_ALLOCATOR] = LP_MISSES_ALLOCATIONS,
    [LP_NOTICE_UNFOLLOWED] = LP_MISSES_FREES,
};

/* A forked child tells of the Lua that it inherited only once it runs that. */
static bool may_have_lua(const struct lp_intake *intake, const struct lp_process_image *image) {
    for (size_t forks = 0; image && forks <= intake->images.count; forks++) {
        for (size_t i = 0; i < LP_MAX_RUNTIMES; i++)
            if (image->runtimes[i].layout.family != LP_LUA_NONE) return true;
        if (!image->shared.parent_token) return false;
        image = lp_image_find(intake, image->shared.parent_token);
    }
    return true;
}

bool lp_read_notice(struct lp_stream *stream, struct lp_payload payload) {
    static const char *const texts[LP_NOTICE_COUNT] = {
        [LP_NOTICE_LAYOUT] = "has a Lua whose structures differ too much from the stock ones. "
                             "States are recorded, but function names and stacks are missing; a "
                             "stock build of Lua gives them.",
        [LP_NOTICE_NO_DLOPEN] = "cannot be watched as it loads libraries (a debugger is attached, "
                                "or code may not be written). A Lua that it "
                                "loads later is seen only if that is a shared PUC Lua.",
        [LP_NOTICE_NO_LOAD_HOOK] = "has a Lua whose lua_load cannot be hooked. If it reloads code, "
                                   "a stack may keep the names of the code before.",
        [LP_NOTICE_MANY_RUNTIMES] = "has more than 16 copies of Lua loaded. The others are not "
                                    "recorded.",
        [LP_NOTICE_CONFINED] = "forbade itself calls that recording needs (seccomp), or limited "
                               "its address space to under 33 MB. From then on only its threads' "
                               "states are recorded; lift that restriction to see the rest.",
        [LP_NOTICE_HUSHED] =
            "has a seccomp filter that refuses luaprof's system calls, or may set one by an inline "
            "system call, so luaprof makes none in it. Some names, stacks and targets are missing.",
        [LP_NOTICE_NO_COLLECTOR] = "has a Lua whose garbage collector cannot be hooked. Its pauses "
                                   "are missing, and count as the time of the code that allocates.",
        [LP_NOTICE_NO_CYCLES] = "has a Lua whose garbage collector differs too much from the stock "
                                "one. Its cycles are not counted, and growth is not judged.",
        [LP_NOTICE_NO_ALLOCATOR] = "has a Lua state whose allocator cannot be hooked. Its "
                                   "allocations are missing; `luaprof heap` tells what it holds.",
        [LP_NOTICE_UNFOLLOWED] = "has more sampled blocks than can be followed, so live bytes are "
                                 "too low. Raise --memory-rate.",
        [LP_NOTICE_NO_FIBERS] = "is a Tarantool whose switch of fibers cannot be hooked: its code "
                                "is not the known one, or may not be written. Fibers are not "
                                "recorded; `luaprof dump` lists them.",
        [LP_NOTICE_HIDDEN_SWITCH] = LP_HIDDEN_SWITCH_TEXT,
        [LP_NOTICE_NEWER_API] = "has code that was built with the luaprof.h of a later luaprof. "
                                "Its zones and counters are missing; record it with that version.",
    };
    const struct lp_intake *intake = stream->intake;
    const struct lp_process_image *image = stream->track->image;
    uint32_t notice = ((const struct lp_long_notice *)payload.bytes)->notice;
    if (notice >= LP_NOTICE_COUNT) return true;
    if (notice == LP_NOTICE_UNREADABLE) /* that only matters if a program is then started */
        stream->shared->unreached->has_left_environment = true;
    bool is_blind_spot = notice == LP_NOTICE_CONFINED
                             ? may_have_lua(intake, image)
                             : notice == LP_NOTICE_MANY_RUNTIMES || notice == LP_NOTICE_LAYOUT ||
                                   notice == LP_NOTICE_HIDDEN_SWITCH;
    if (miscounts[notice] && (is_blind_spot || notice != LP_NOTICE_CONFINED))
        lp_warn_miscount(intake, miscounts[notice]);
    if (memory_gaps[notice])
        lp_tell_fact(&intake->lanes,
                     (struct lp_event){.kind = LP_EVENT_MEMORY_GAP, .value = memory_gaps[notice]});
    if (!texts[notice]) return true;
    char *text = lp_format("%s %s", image->name[0] ? image->name : "A process", texts[notice]);
    if (is_blind_spot)
        lp_warn_blind_spot(intake, text);
    else
        lp_warn(intake, "%s", text);
    free(text);
    return true;
}
