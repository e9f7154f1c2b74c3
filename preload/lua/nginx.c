/* The Lua module keeps each coroutine's request in a field that OpenResty adds to LuaJIT's states.
 * The two functions that we call only read a field each. */
#include "preload/lua/nginx.h"

#include "preload/core/writer.h"
#include "preload/lua/runtime.h"
#include "src/wire/text.h"

#define HTTP_SIGNATURE 0x50545448 /* the requests of the stream module lack it */
#define MAX_HANDLER 128

/* The start of ngx_http_core_loc_conf_t, and of ngx_http_request_t. */
struct nginx_location {
    size_t length;
    const char *name;
};

struct nginx_request {
    uint32_t signature;
    void *connection, *contexts, *main_settings, *server_settings;
    const struct nginx_location **locations; /* by module; the core's comes first */
};

typedef const struct nginx_request *request_getter(uint64_t state);
typedef int phase_getter(const struct nginx_request *request, const char **problem);

_Atomic bool lp_is_nginx;

static request_getter *_Atomic request_of;
static phase_getter *_Atomic phase_of;

/* A reload of the configuration may load the module anew, which is then examined again. */
void lp_nginx_examine(struct lp_dynamic object) {
    const Elf64_Sym *symbol = lp_dynamic_lookup(object, "lua_getexdata");
    if (symbol) LP_STORE(request_of, (request_getter *)(object.bias + symbol->st_value));
    symbol = lp_dynamic_lookup(object, "ngx_http_lua_ffi_get_phase");
    if (symbol) LP_STORE(phase_of, (phase_getter *)(object.bias + symbol->st_value));
    LP_STORE(lp_is_nginx, LP_LOAD(request_of) && LP_LOAD(phase_of));
}

/* A phase is a bit. Releases agree on these, and number the later ones differently. */
static const char *phase_name(int phase) {
    static const char names[][16] = {"set", "rewrite",       "access",      "content",
                                     "log", "header_filter", "body_filter", "timer"};
    for (unsigned bit = 0; bit < sizeof names / sizeof *names; bit++)
        if (phase == 1 << bit) return names[bit];
    return "other";
}

void lp_nginx_record_handler(uint64_t stamp, uint64_t tagged_state) {
    if (lp_runtime_of(tagged_state)->api.family != LP_LUA_JIT) return;
    const struct nginx_request *request = LP_LOAD(request_of)(tagged_state & LP_ADDRESS_MASK);
    const char *problem;
    if (!request || request->signature != HTTP_SIGNATURE) return;
    int phase = LP_LOAD(phase_of)(request, &problem);
    char *text = phase > 0 ? lp_write_reserve(MAX_HANDLER) : NULL;
    if (!text) return;
    const struct nginx_location *location = request->locations ? request->locations[0] : NULL;
    text[0] = '\0';
    lp_append(text, MAX_HANDLER, phase_name(phase));
    if (location && location->length) {
        lp_append(text, MAX_HANDLER, " ");
        lp_append_part(text, MAX_HANDLER, location->name, location->length);
    }
    lp_write_commit(stamp, LP_LONG_HANDLER, strnlen(text, MAX_HANDLER - 1) + 1);
}
