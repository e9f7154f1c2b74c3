#include "src/report/lens.h"

#include <fnmatch.h>
#include <string.h>

#include "src/base/text.h"
#include "src/model/event.h"

#define CHUNK_LABEL_WIDTH 24
#define PATH_WIDTH 28

enum ownership { UNJUDGED, USERS, LIBRARY };

static const char *const installed[] = {
    "*/share/lua/*",
    "*/lib/lua/*",
    "*/lib64/lua/*",
    "*/share/luajit*",
    "*/lualib/*",
    "lualib/*",
    "*lua_modules/*",
    "*/.luarocks/*",
    "*/lib/prosody/*",
    "*/nvim/runtime/*",
    "vim/*",
    "builtin/*",
    NULL,
};

/* A glob may leave out the folders before it. */
static bool matches(const char *const *globs, const char *file) {
    for (; globs && *globs; globs++)
        for (const char *at = file; at; at = *at ? strchr(at + 1, '/') : NULL)
            if (fnmatch(*globs, at + (at > file), 0) == 0) return true;
    return false;
}

bool lp_is_installed(const char *path) {
    for (const char *const *glob = installed; *glob; glob++)
        if (fnmatch(*glob, path, 0) == 0) return true;
    return false;
}

bool lp_is_users(struct lp_lens *lens, uint32_t id) {
    const struct lp_function *function = lp_function_of(lens->names, id);
    if (!lp_is_lua(function)) return false;
    uint8_t *verdict = LP_AT(lens->verdicts, function->file);
    if (*verdict == UNJUDGED) {
        const char *file = lp_text_of(lens->names, function->file);
        bool is_file = function->origin == LP_FROM_FILE;
        bool library = matches((const char *const *)lens->globs, file + (!is_file && *file == '='));
        library |= is_file && lp_is_installed(file);
        library |= strcmp(file, "=(luaprof)") == 0; /* the chunks of our own modules */
        *verdict = library ? LIBRARY : USERS;
    }
    return *verdict == USERS;
}

uint32_t lp_lead_frame(struct lp_lens *lens, uint32_t stack) {
    uint32_t lua = 0;
    for (uint32_t at = stack; at; at = lp_frame_of(lens->names, at)->caller) {
        uint32_t function = lp_frame_of(lens->names, at)->function;
        if (lp_is_users(lens, function)) return at;
        if (!lua && lp_is_lua(lp_function_of(lens->names, function))) lua = at;
    }
    return lua ? lua : stack;
}

/* A function that is on one line and has no name, or that is in a protected call, only passes the
 * work on. A named one may do more, so only the nameless are taken for wrappers. */
static bool only_passes_on(const struct lp_names *names, const struct lp_frame *frame,
                           uint32_t callee) {
    const struct lp_function *function = lp_function_of(names, frame->function);
    const char *called = lp_text_of(names, lp_function_of(names, callee)->name);
    if (!function->defined) return true; /* a main chunk that runs a loop */
    return !function->name && (frame->line == function->defined || strcmp(called, "pcall") == 0 ||
                               strcmp(called, "xpcall") == 0);
}

uint32_t lp_task_of(struct lp_lens *lens, uint32_t body, uint32_t stack) {
    uint32_t task = 0, callee = 0;
    if (lp_is_users(lens, body) && lp_function_of(lens->names, body)->name) return body;
    while (stack) {
        const struct lp_frame *frame = lp_frame_of(lens->names, stack);
        if (lp_is_users(lens, frame->function) &&
            !(task && only_passes_on(lens->names, frame, callee)))
            task = frame->function;
        callee = frame->function;
        stack = frame->caller;
    }
    return task ? task : body;
}

const char *lp_function_name(const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    if (function->name) return lp_text_of(names, function->name);
    return lp_is_lua(function) ? "(anonymous)" : id ? "(C function)" : "(unknown)";
}

const char *lp_short_file(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash || !slash[1]) return path;
    if (strcmp(slash, "/init.lua") == 0) /* says nothing without its folder */
        while (slash > path && *--slash != '/') {
        }
    return slash + (*slash == '/');
}

static char *file_label(const struct lp_names *names, const struct lp_function *function) {
    const char *file = lp_text_of(names, function->file);
    if (function->origin == LP_FROM_FILE) file = lp_short_file(file);
    bool is_code = function->origin == LP_FROM_CHUNK && file[0] != '=';
    file += function->origin == LP_FROM_CHUNK && !is_code;
    char *part = lp_format("%.*s", (int)strcspn(file, "\n"), file);
    char *label = lp_clean(part, LP_FOR_JSON);
    free(part);
    lp_shorten(label, is_code ? CHUNK_LABEL_WIDTH : 3 * CHUNK_LABEL_WIDTH);
    if (!is_code) return label;
    part = lp_format("[string \"%s\"]", label);
    free(label);
    return part;
}

char *lp_place_label(const struct lp_names *names, uint32_t id, int32_t line) {
    char *file = file_label(names, lp_function_of(names, id));
    if (line <= 0) return file;
    char *place = lp_format("%s:%d", file, line);
    free(file);
    return place;
}

/* A function without a symbol is named after its object already. */
static char *native_label(const char *name, const char *path) {
    const char *object = basename(path);
    size_t length = strlen(object);
    if (!length || (strncmp(name, object, length) == 0 && name[length] == '+'))
        return lp_copy(name);
    return object[0] == '[' ? lp_format("%s %s", name, object) : lp_format("%s [%s]", name, object);
}

static char *label(const struct lp_names *names, uint32_t id, int32_t line) {
    const struct lp_function *function = lp_function_of(names, id);
    if (function->origin >= LP_FROM_NATIVE)
        return native_label(lp_function_name(names, id), lp_text_of(names, function->file));
    if (!lp_is_lua(function)) return lp_copy(lp_function_name(names, id));
    char *place = lp_place_label(names, id, line > 0 ? line : function->defined);
    if (strcmp(lp_function_name(names, id), place) == 0) return place; /* named after its file */
    char *text = lp_format("%s %s", lp_function_name(names, id), place);
    free(place);
    return text;
}

char *lp_function_label(const struct lp_names *names, uint32_t function) {
    return label(names, function, 0);
}

char *lp_function_row_label(const struct lp_names *names, uint32_t function) {
    const char *name = lp_function_name(names, function);
    if (lp_function_of(names, function)->origin == LP_FROM_C && !strpbrk(name, ".("))
        return lp_format("%s [C]", name);
    return lp_function_label(names, function);
}

char *lp_frame_label(const struct lp_names *names, uint32_t stack) {
    return label(names, lp_frame_of(names, stack)->function, lp_frame_of(names, stack)->line);
}

static bool names_holder(const char *target) {
    return strncmp(target, LP_HELD_BY, strlen(LP_HELD_BY)) == 0;
}

char *lp_call_label(const char *call, const char *target) {
    if (strncmp(target, "pipe:[", 6) == 0) target = "a pipe";
    if (strncmp(target, "socket:[", 8) == 0) target = "a socket";
    if (strncmp(target, "anon_inode:", 11) == 0) target += 11;
    const char *link = names_holder(target) ? ", " : target[0] ? " on " : "";
    return lp_format("%s%s%s", call[0] ? call : "an unknown call", link, target);
}

char *lp_short_call_label(const char *call, const char *target) {
    const char *rest = target;
    while (!names_holder(target) && strlen(rest) > PATH_WIDTH && strchr(rest + 1, '/'))
        rest = strchr(rest + 1, '/');
    char *path = lp_format("%s%s", rest > target ? "..." : "", rest);
    char *label = lp_call_label(call, path);
    free(path);
    return label;
}

/* Of a function that calls itself, across any frames that were left out. */
static uint32_t outermost_call(const struct lp_names *names, uint32_t stack) {
    uint32_t function = lp_frame_of(names, stack)->function;
    for (uint32_t at = stack; at; at = lp_frame_of(names, at)->caller) {
        uint32_t other = lp_frame_of(names, at)->function;
        if (other == function)
            stack = at;
        else if (lp_function_of(names, other)->origin != LP_FROM_NOWHERE)
            break;
    }
    return stack;
}

char *lp_stack_label(const struct lp_names *names, struct lp_lens *lens, uint32_t stack,
                     unsigned most) {
    if (lens) stack = lp_lead_frame(lens, stack);
    bool filters = lens && lp_is_users(lens, lp_frame_of(names, stack)->function);
    char *text = lp_copy("");
    uint32_t file = 0;
    for (; stack && most; stack = lp_frame_of(names, stack)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, stack);
        const struct lp_function *function = lp_function_of(names, frame->function);
        if (filters && !lp_is_users(lens, frame->function)) continue;
        char *part =
            function->file == file && frame->line > 0
                ? lp_format("%s :%d", lp_function_name(names, frame->function), frame->line)
                : lp_frame_label(names, stack);
        uint32_t outermost = lens ? outermost_call(names, stack) : stack;
        char *longer = lp_format("%s%s%s%s", text, text[0] ? " < " : "", part,
                                 outermost != stack ? " (recursive)" : "");
        stack = outermost;
        free(part);
        free(text);
        text = longer;
        if (lp_is_lua(function)) file = function->file;
        most--;
    }
    return text;
}

cJSON *lp_function_json(const struct lp_names *names, uint32_t id, int32_t line) {
    const struct lp_function *function = lp_function_of(names, id);
    cJSON *frame = lp_must(cJSON_CreateObject());
    lp_json_text(frame, "name", lp_function_name(names, id));
    lp_json_text(frame, "file", function->file ? lp_text_of(names, function->file) : "[C]");
    lp_json_integer(frame, "defined", (uint64_t)function->defined);
    lp_json_integer(frame, "line", (uint64_t)line);
    return frame;
}

cJSON *lp_stack_json(const struct lp_names *names, uint32_t stack) {
    cJSON *frames = lp_must(cJSON_CreateArray());
    for (; stack; stack = lp_frame_of(names, stack)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, stack);
        lp_json_add(frames, NULL, lp_function_json(names, frame->function, frame->line));
    }
    return frames;
}
