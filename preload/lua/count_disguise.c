#include "preload/lua/count_disguise.h"

#include <string.h>

#include "src/lua/behaviour.h"
#include "src/lua/live_state.h"

#define TYPE_NUMBER 3
#define JIT_REGISTRY (-10000)

/* How lua_Debug starts in every version. */
struct record_head {
    int event;
    const char *name, *kind_of_name, *what;
};

/* Calls a function of the API, which takes the state and then arguments of these types. */
#define CALL(tagged, result, name, ...)                                                            \
    LP_LUA_CALL(lp_runtime_of(tagged), name, result (*)(uint64_t, ##__VA_ARGS__))

static uint64_t state_of(uint64_t tagged) {
    return tagged & LP_ADDRESS_MASK;
}

static int type_at(uint64_t tagged, int index) {
    return CALL(tagged, int, lua_type, int)(state_of(tagged), index);
}

static int top_of(uint64_t tagged) {
    return CALL(tagged, int, lua_gettop)(state_of(tagged));
}

static void set_top(uint64_t tagged, int top) {
    CALL(tagged, void, lua_settop, int)(state_of(tagged), top);
}

static void push_text(uint64_t tagged, const char *text) {
    CALL(tagged, void, lua_pushstring, const char *)(state_of(tagged), text);
}

static void push_nil(uint64_t tagged) {
    CALL(tagged, void, lua_pushnil)(state_of(tagged));
}

bool lp_can_disguise(const struct lp_runtime *runtime) {
    static const enum lp_api needed[] = {
        LP_API_lua_gettop,     LP_API_lua_settop,   LP_API_lua_getinfo,    LP_API_lua_type,
        LP_API_lua_tolstring,  LP_API_lua_tothread, LP_API_lua_topointer,  LP_API_lua_rawget,
        LP_API_lua_pushstring, LP_API_lua_pushnil,  LP_API_lua_pushinteger};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (!runtime->api.address[needed[i]]) return false;
    return true;
}

/* The top of a Lua function's frame may hold dead values, so only their types are read here. */
bool lp_disguise_may_be_results(uint64_t tagged, void *record) {
    return top_of(tagged) >= LP_HOOK_RESULTS && type_at(tagged, -3) == LP_T_STRING &&
           type_at(tagged, -2) == LP_T_STRING && type_at(tagged, -1) == TYPE_NUMBER &&
           CALL(tagged, int, lua_getinfo, const char *, void *)(state_of(tagged), "S", record) &&
           strcmp(((const struct record_head *)record)->what, "C") == 0;
}

static bool has_text(uint64_t tagged, int index, const char *text) {
    return type_at(tagged, index) == LP_T_STRING &&
           strcmp(CALL(tagged, const char *, lua_tolstring, int, size_t *)(state_of(tagged), index,
                                                                           NULL),
                  text) == 0;
}

uint64_t lp_disguise_subject(uint64_t tagged) {
    const char *mask = lp_lua_hooks_c_returns(lp_runtime_of(tagged)->api.family) ? "cr" : "c";
    if (!has_text(tagged, -3, "external hook") || !has_text(tagged, -2, mask)) return 0;
    uint64_t argument = CALL(tagged, uint64_t, lua_tothread, int)(state_of(tagged), 1);
    return argument ? argument | (tagged & ~LP_ADDRESS_MASK) : tagged;
}

/* From 5.4 on, a state without a hook gives a single nil. We cannot change the number of results,
 * so there all three become nil. */
void lp_disguise_results(uint64_t tagged) {
    enum lp_lua_family family = lp_runtime_of(tagged)->api.family;
    set_top(tagged, top_of(tagged) - LP_HOOK_RESULTS);
    push_nil(tagged);
    if (!lp_lua_describes_missing_hook(family)) {
        push_nil(tagged);
        push_nil(tagged);
    } else {
        push_text(tagged, "");
        CALL(tagged, void, lua_pushinteger, long)(state_of(tagged), 0);
    }
}

/* Pushes a field of the table at `index`, which counts with the key pushed. Returns its type. */
static int push_field(uint64_t tagged, int index, const char *key) {
    push_text(tagged, key);
    CALL(tagged, void, lua_rawget, int)(state_of(tagged), index);
    return type_at(tagged, -1);
}

static uint64_t jit_gethook_closure(uint64_t tagged) {
    int top = top_of(tagged);
    bool found = push_field(tagged, JIT_REGISTRY, "_LOADED") == LP_T_TABLE &&
                 push_field(tagged, -2, "debug") == LP_T_TABLE &&
                 push_field(tagged, -2, "gethook") == LP_T_FUNCTION;
    uint64_t closure = found ? CALL(tagged, uint64_t, lua_topointer, int)(state_of(tagged), -1) : 0;
    set_top(tagged, top);
    return closure;
}

uint64_t lp_disguise_find_jit_gethook(uint64_t tagged) {
    static LP_THREAD_LOCAL uint64_t looked_at;
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    const struct lp_lua_layout *layout = LP_LOAD(runtime->layout);
    if (!layout->trust) return 0;
    uint64_t global = lp_lua_global(layout, NULL, state_of(tagged));
    uint64_t key = lp_mix(lp_mix(global, 0), LP_LOAD(lp_runtimes.loads));
    if (key == looked_at) return 0;
    looked_at = key;
    uint64_t closure = lp_can_disguise(runtime) ? jit_gethook_closure(tagged) : 0;
    return closure ? lp_jit_builtin_code_slot(layout, closure) : 0;
}
