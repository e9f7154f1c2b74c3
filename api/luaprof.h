/* luaprof.h: lets a program name what matters to it: zones, counters, frames, a log.
 *
 * This header is all there is; nothing is linked. Unless luaprof is recording the process, each
 * call is one test of a pointer. With LUAPROF_DISABLE defined, or away from 64-bit Linux, the calls
 * compile to nothing.
 *
 * Any thread may make any call. None blocks, fails or changes errno. Texts are copied; a name is
 * cut at 255 bytes, and a line of the log at 8,191.
 */
#ifndef LUAPROF_H
#define LUAPROF_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The calls that luaprof provides, for bindings. Programs use the functions further down. Later
 * versions only add to the end. */
#define LUAPROF_VERSION 2
#define LUAPROF_LINE_SIZE 256

/* An end closes the innermost open zone of its own kind, and all within that. */
enum { LUAPROF_PLAIN, LUAPROF_SCOPED, LUAPROF_PROFILE, LUAPROF_SAMPLE };

/* Added to a kind. */
enum {
    LUAPROF_FAILED = 4,    /* of an end */
    LUAPROF_RECURSIVE = 8, /* of a beginning: directly within a zone of its name, is part of that */
    LUAPROF_ROOT = 16      /* of a beginning: first closes the open zones of its kind */
};

struct luaprof_calls {
    int (*is_recording)(void);
    /* `state` is the lua_State that called, or NULL. */
    void (*begin_zone)(const char *name, size_t length, unsigned kind, void *state);
    void (*end_zone)(unsigned kind, void *state);
    void (*count)(const char *name, size_t length, double delta);
    void (*gauge)(const char *name, size_t length, double value);
    void (*frame)(void);
    void (*log)(const char *text, size_t length);
    void (*name)(const char *text, size_t length, int of_thread);
    int (*input)(char *line);
    /* Work that a GPU has finished. `path` is the names from the outermost, each with its NUL.
     * Times are nanoseconds of CLOCK_MONOTONIC. */
    void (*gpu_zone)(const char *path, size_t size, uint64_t begin, uint64_t end);
    int (*has_console)(void); /* whether `input` may come to give a line */
    /* Quicker ways to begin_zone and end_zone, for two kinds and no state. */
    void (*begin_plain)(const char *name, size_t length);
    void (*end_plain)(void);
    void (*begin_scoped)(const char *name, size_t length);
    void (*end_scoped)(void);
    /* Quicker still. `key` is an odd hash of the name's bytes, and no other name may have it. */
    void (*begin_plain_keyed)(const char *name, size_t length, uint64_t key);
    void (*begin_scoped_keyed)(const char *name, size_t length, uint64_t key);
};

#if defined(__linux__) && defined(__LP64__) && defined(__GNUC__) && !defined(LUAPROF_DISABLE)
#define LUAPROF_TEXT_OF(number) #number
#define LUAPROF_TEXT(number) LUAPROF_TEXT_OF(number)

/* Each program or library has its own. luaprof finds it by the note, and sets it. */
extern const struct luaprof_calls *volatile luaprof_link;
__attribute__((weak, used, visibility("hidden"))) const struct luaprof_calls *volatile luaprof_link;
__asm__(".pushsection .note.luaprof, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, " LUAPROF_TEXT(LUAPROF_VERSION) "\n"
                                                     ".asciz \"luaprof\"\n"
                                                     ".long luaprof_link - .\n"
                                                     ".popsection");
#define LUAPROF_LINK luaprof_link
#else
#define LUAPROF_LINK ((const struct luaprof_calls *)0)
#endif

#define LUAPROF_CALL(call)                                                                         \
    do {                                                                                           \
        const struct luaprof_calls *luaprof = LUAPROF_LINK;                                        \
        if (luaprof) luaprof->call;                                                                \
    } while (0)

static inline size_t luaprof_length(const char *text) {
    return text ? strlen(text) : 0;
}

#if defined(__OPTIMIZE__) && (defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8))
/* The key of a name of up to 64 bytes that the compiler knows; otherwise 0. No code is left of it.
 */
#ifdef __clang__
__attribute__((no_sanitize("integer")))
#endif
static inline __attribute__((always_inline)) uint64_t
luaprof_key(const char *name, size_t length) {
    uint64_t key = UINT64_C(0xc2b2ae3d27d4eb4f);
    size_t at;
    if (!__builtin_constant_p(length) || length > 64) return 0;
#ifndef __clang__
#pragma GCC unroll 64
#endif
    for (at = 0; at < length; at++) {
        key = (key ^ (name[at] & 0xff)) * UINT64_C(0x9e3779b97f4a7c15);
        key ^= key >> 32;
    }
    return __builtin_constant_p(key) ? key | 1 : 0;
}
#else
#define luaprof_key(name, length) 0
#endif

#define LUAPROF_BEGIN(call, name)                                                                  \
    do {                                                                                           \
        const struct luaprof_calls *luaprof = LUAPROF_LINK;                                        \
        if (luaprof) {                                                                             \
            size_t luaprof_size = luaprof_length(name);                                            \
            uint64_t luaprof_hash = luaprof_key(name, luaprof_size);                               \
            if (luaprof_hash)                                                                      \
                luaprof->call##_keyed(name, luaprof_size, luaprof_hash);                           \
            else                                                                                   \
                luaprof->call(name, luaprof_size);                                                 \
        }                                                                                          \
    } while (0)

/* Whether the calls are recorded now, for a program that would skip preparing them. */
static inline int luaprof_is_recording(void) {
    const struct luaprof_calls *luaprof = LUAPROF_LINK;
    return luaprof && luaprof->is_recording();
}

/* Zones nest. They belong to the Lua coroutine that is running, or else to the thread. */
static inline void luaprof_begin_zone(const char *name) {
    LUAPROF_BEGIN(begin_plain, name);
}

static inline void luaprof_end_zone(void) {
    LUAPROF_CALL(end_plain());
}

/* A counter starts at 0. The first adds to it, and the second sets it. */
static inline void luaprof_count(const char *name, double delta) {
    LUAPROF_CALL(count(name, luaprof_length(name), delta));
}

static inline void luaprof_gauge(const char *name, double value) {
    LUAPROF_CALL(gauge(name, luaprof_length(name), value));
}

/* Ends a frame, and begins the next. */
static inline void luaprof_frame(void) {
    LUAPROF_CALL(frame());
}

static inline void luaprof_log(const char *text) {
    LUAPROF_CALL(log(text, luaprof_length(text)));
}

/* Names the Lua coroutine that is running, or else the thread. */
static inline void luaprof_name(const char *text) {
    LUAPROF_CALL(name(text, luaprof_length(text), 0));
}

/* Takes the next line that was typed into the console of `--live`. Returns 0 if there is none. */
static inline int luaprof_input(char line[LUAPROF_LINE_SIZE]) {
    const struct luaprof_calls *luaprof = LUAPROF_LINK;
    return luaprof && luaprof->input(line);
}

#ifdef __GNUC__
static inline char luaprof_begin_scope(const char *name) {
    LUAPROF_BEGIN(begin_scoped, name);
    return 0;
}

static inline void luaprof_end_scope(const char *scope) {
    (void)scope;
    LUAPROF_CALL(end_scoped());
}

#define LUAPROF_JOINED(a, b) a##b
#define LUAPROF_JOIN(a, b) LUAPROF_JOINED(a, b)

/* A zone from here to the end of the block. */
#define luaprof_zone(name)                                                                         \
    __attribute__((cleanup(luaprof_end_scope), unused)) const char LUAPROF_JOIN(                   \
        luaprof_scope_, __COUNTER__) = luaprof_begin_scope(name)
#endif

#ifdef __cplusplus
}
#endif

#endif
