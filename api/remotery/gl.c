#include "api/remotery/gl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GL_VERSION = 0x1f02,
    GL_EXTENSIONS = 0x1f03,
    GL_NUM_EXTENSIONS = 0x821d,
    GL_QUERY_RESULT = 0x8866,
    GL_QUERY_RESULT_AVAILABLE = 0x8867,
    GL_TIMESTAMP = 0x8e28,
    GL_QUERY_BUFFER = 0x9192,
    GL_QUERY_BUFFER_BINDING = 0x9193
};

typedef void *finder(const char *name);

/* They are asked for by name, since the program may have opened them with RTLD_LOCAL. */
static const struct window_system {
    const char *library, *current_context, *find;
} systems[] = {{"libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"},
               {"libGLX.so.0", "glXGetCurrentContext", "glXGetProcAddressARB"},
               {"libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"},
               {"libEGL.so", "eglGetCurrentContext", "eglGetProcAddress"},
               {"libOSMesa.so.8", "OSMesaGetCurrentContext", "OSMesaGetProcAddress"}};

/* A library with a current context stays open, so that its functions stay where they are. */
static finder *find_context(struct lp_rmt_gl *gl, const struct window_system *system) {
    void *library = dlopen(system->library, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void *(*current_context)(void) = dlsym(library, system->current_context);
    finder *find = dlsym(library, system->find);
    if (find && current_context && current_context()) {
        *gl = (struct lp_rmt_gl){current_context(), current_context};
        return find;
    }
    dlclose(library);
    return NULL;
}

static bool is_listed(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; at && (at = strstr(at, word)); at += length)
        if (at[length] == ' ' || !at[length]) return true;
    return false;
}

/* From 3.0, to ask for the whole list may be an error. Before it, to ask for an item is. */
static bool has_extension(const struct lp_rmt_gl *gl, finder *find, int version, const char *name) {
    const char *(*get_string)(unsigned) = find("glGetString");
    const char *(*get_item)(unsigned, int) = find("glGetStringi");
    if (version < 30 || !get_item) return is_listed(get_string(GL_EXTENSIONS), name);
    int count = 0;
    gl->get_integer(GL_NUM_EXTENSIONS, &count);
    while (count-- > 0)
        if (is_listed(get_item(GL_EXTENSIONS, count), name)) return true;
    return false;
}

/* "4.5 (Core Profile)" and "OpenGL ES 3.2" are 45 and 32. */
static int version_in(const char *text) {
    char *end;
    long major = strtol(text + strcspn(text, "0123456789"), &end, 10);
    return (int)(10 * major + (*end ? strtol(end + 1, NULL, 10) : 0));
}

static void *find_with(finder *find, const char *name, const char *suffix) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    return find(whole);
}

/* A finder gives an address for any name, so only the version and the extensions tell. */
static bool find_timers(struct lp_rmt_gl *gl, finder *find) {
    const char *(*get_string)(unsigned) = find("glGetString");
    const char *text = get_string ? get_string(GL_VERSION) : NULL;
    gl->get_integer = find("glGetIntegerv");
    if (!text || !gl->get_integer) return false;
    int version = version_in(text);
    bool is_es = strncmp(text, "OpenGL ES", 9) == 0;
    if (is_es ? !has_extension(gl, find, version, "GL_EXT_disjoint_timer_query")
              : version < 33 && !has_extension(gl, find, version, "GL_ARB_timer_query"))
        return false;
    const char *suffix = is_es ? "EXT" : "";
    gl->has_query_buffers =
        !is_es && (version >= 44 || has_extension(gl, find, version, "GL_ARB_query_buffer_object"));
    gl->bind_buffer = find("glBindBuffer");
    gl->get_integer64 = find_with(find, "glGetInteger64v", version < 30 ? suffix : "");
    gl->make_queries = find_with(find, "glGenQueries", suffix);
    gl->delete_queries = find_with(find, "glDeleteQueries", suffix);
    gl->is_query = find_with(find, "glIsQuery", suffix);
    gl->query_counter = find_with(find, "glQueryCounter", suffix);
    gl->get_result = find_with(find, "glGetQueryObjectui64v", suffix);
    return gl->bind_buffer && gl->get_integer64 && gl->make_queries && gl->delete_queries &&
           gl->is_query && gl->query_counter && gl->get_result;
}

const char *lp_rmt_gl_follow(struct lp_rmt_gl *gl) {
    if (!gl->context || gl->current_context() != gl->context) {
        finder *find = NULL;
        *gl = (struct lp_rmt_gl){0};
        for (size_t i = 0; !find && i < sizeof systems / sizeof *systems; i++)
            find = find_context(gl, &systems[i]);
        dlerror();
        if (find && !find_timers(gl, find)) gl->get_result = NULL;
    }
    if (!gl->context) return "luaprof: OpenGL samples are left out: no context is current";
    if (!gl->get_result)
        return "luaprof: OpenGL samples are left out: the context has no timer queries";
    return NULL;
}

uint64_t lp_rmt_gl_now(const struct lp_rmt_gl *gl) {
    int64_t now = 0;
    gl->get_integer64(GL_TIMESTAMP, &now);
    return (uint64_t)now;
}

uint32_t lp_rmt_gl_mark(const struct lp_rmt_gl *gl) {
    uint32_t query = 0;
    gl->make_queries(1, &query);
    if (query) gl->query_counter(query, GL_TIMESTAMP);
    return query;
}

/* With a query buffer bound, GL would take the pointer for an offset into the program's buffer. */
static uint64_t ask(const struct lp_rmt_gl *gl, uint32_t query, unsigned name) {
    uint64_t value = 0;
    int buffer = 0;
    if (gl->has_query_buffers) gl->get_integer(GL_QUERY_BUFFER_BINDING, &buffer);
    if (buffer) gl->bind_buffer(GL_QUERY_BUFFER, 0);
    gl->get_result(query, name, &value);
    if (buffer) gl->bind_buffer(GL_QUERY_BUFFER, (unsigned)buffer);
    return value;
}

/* It is no query if it went into a display list, or its context was replaced. */
bool lp_rmt_gl_is_ready(const struct lp_rmt_gl *gl, uint32_t query) {
    return !gl->is_query(query) || ask(gl, query, GL_QUERY_RESULT_AVAILABLE);
}

uint64_t lp_rmt_gl_take(const struct lp_rmt_gl *gl, uint32_t query) {
    if (!gl->is_query(query)) return 0;
    uint64_t time = ask(gl, query, GL_QUERY_RESULT);
    gl->delete_queries(1, &query);
    return time;
}
