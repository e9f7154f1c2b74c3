#include "src/heap/steps.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "src/base/alloc.h"
#include "src/base/text.h"

#define SHOWN_BYTES 64 /* of a key or a name */

static const struct {
    uint8_t cost;
    const char *words; /* NULL if they depend on the detail */
} kinds[LP_VIA_KINDS] = {
    [LP_VIA_INTERNAL] = {LP_MAX_STEP_COST, "(Lua's own)"},
    [LP_VIA_FIELD] = {2, NULL},
    [LP_VIA_INDEX] = {3, NULL},
    [LP_VIA_OBJECT_KEY] = {4, NULL},
    [LP_VIA_OTHER_KEY] = {4, NULL},
    [LP_VIA_KEY] = {8, "(key)"},
    [LP_VIA_EPHEMERON] = {10, NULL},
    [LP_VIA_METATABLE] = {8, "(metatable)"},
    [LP_VIA_UPVALUE] = {4, NULL},
    [LP_VIA_C_UPVALUE] = {8, NULL},
    [LP_VIA_CELL] = {1, ""},
    [LP_VIA_LOCAL] = {3, NULL},
    [LP_VIA_SLOT] = {24, "(stack)"},
    [LP_VIA_USER_VALUE] = {6, NULL},
    [LP_VIA_ENVIRONMENT] = {10, "(environment)"},
    [LP_VIA_CODE] = {16, "(code)"},
    [LP_VIA_CONSTANT] = {16, "(constant)"},
    [LP_VIA_TRACE] = {48, "(compiled code)"},
    [LP_VIA_STATE] = {1, NULL},
    [LP_VIA_GLOBALS] = {1, "_G"},
    [LP_VIA_LOADED] = {2, "package.loaded"},
    [LP_VIA_REGISTRY] = {12, "(registry)"},
    [LP_VIA_MAIN_THREAD] = {12, "(main thread)"},
    [LP_VIA_RUNNING] = {56, "(running coroutine)"},
};

struct step_text {
    char bytes[SHOWN_BYTES + 8]; /* the rest is zeros */
    size_t length;
    bool is_cut;
};

static void read_text(struct lp_memory *memory, uint64_t detail, struct step_text *text) {
    uint64_t address = detail & ((UINT64_C(1) << LP_TEXT_LENGTH_SHIFT) - 1);
    size_t length = detail >> LP_TEXT_LENGTH_SHIFT;
    *text = (struct step_text){0};
    length = length ? length - 1 : lp_peek_text(memory, address, text->bytes, SHOWN_BYTES + 2);
    text->length = LP_MIN(length, SHOWN_BYTES);
    text->is_cut = length > SHOWN_BYTES;
    if (text->length && !memory->read(memory, address, text->bytes, text->length))
        *text = (struct step_text){.is_cut = true};
    memset(text->bytes + text->length, 0, sizeof text->bytes - text->length);
}

unsigned lp_heap_step_cost(struct lp_heap_step step) {
    return kinds[step.kind].cost;
}

uint64_t lp_heap_step_identity(struct lp_memory *memory, struct lp_heap_step step) {
    struct step_text text;
    uint64_t identity = lp_mix(1, step.kind);
    if (step.kind == LP_VIA_EPHEMERON) return identity;
    if (!lp_heap_step_has_name(step)) return lp_mix(identity, step.detail);
    read_text(memory, step.detail, &text);
    for (size_t at = 0; at < text.length; at += 8)
        identity = lp_mix(identity, lp_peek(NULL, (uintptr_t)text.bytes + at, 8));
    return lp_mix(identity, text.is_cut ? step.detail : text.length);
}

static bool is_identifier(const struct step_text *text) {
    static const char *const reserved[] = {"and",   "break", "do",       "else", "elseif", "end",
                                           "false", "for",   "function", "goto", "if",     "in",
                                           "local", "nil",   "not",      "or",   "repeat", "return",
                                           "then",  "true",  "until",    "while"};
    for (size_t i = 0; i < text->length; i++) {
        unsigned char letter = (unsigned char)text->bytes[i];
        if (letter > '~' || !(letter == '_' || (i ? isalnum(letter) : isalpha(letter))))
            return false;
    }
    for (size_t i = 0; i < LP_COUNT(reserved); i++)
        if (strcmp(text->bytes, reserved[i]) == 0) return false;
    return text->length && !text->is_cut;
}

/* As between the quotes of a Lua string. */
static void put_escaped(FILE *out, const struct step_text *text) {
    for (size_t at = 0, length; at < text->length; at += length) {
        uint32_t code = 0;
        length = lp_decode(text->bytes + at, &code);
        if (!length || code < ' ' || (code > '~' && code < 0xa0)) {
            fprintf(out, "\\%03u", (unsigned char)text->bytes[at]);
            length = 1;
        } else {
            fprintf(out, "%s%.*s", code == '"' || code == '\\' ? "\\" : "", (int)length,
                    text->bytes + at);
        }
    }
    if (text->is_cut) fputs("...", out);
}

static void put_field(FILE *out, const struct step_text *key, bool is_global) {
    if (is_identifier(key)) {
        fprintf(out, "%s%s", is_global ? "" : ".", key->bytes);
        return;
    }
    fputs("[\"", out);
    put_escaped(out, key);
    fputs("\"]", out);
}

static void put_key(FILE *out, struct lp_heap_step step) {
    static const char *const types[16] = {[LP_OBJECT_TABLE] = "table",
                                          [LP_OBJECT_FUNCTION] = "function",
                                          [LP_OBJECT_USERDATA] = "userdata",
                                          [LP_OBJECT_THREAD] = "coroutine",
                                          [LP_OBJECT_CDATA] = "cdata"};
    uint64_t detail = step.detail;
    if (step.kind == LP_VIA_INDEX)
        fprintf(out, "[%" PRId64 "]", (int64_t)(detail << 8) >> 8);
    else if (step.kind == LP_VIA_OBJECT_KEY && types[detail % 16])
        fprintf(out, "[(%s 0x%" PRIx64 ")]", types[detail % 16], detail / 16);
    else
        fputs("[?]", out);
}

static void put_named(FILE *out, const char *words, const struct step_text *name) {
    fprintf(out, "(%s%s", words, name->length ? " " : "");
    put_escaped(out, name);
    fputc(')', out);
}

static void put_words(FILE *out, struct lp_heap_step step, const struct step_text *name) {
    uint64_t number = step.detail;
    switch (step.kind) {
    case LP_VIA_EPHEMERON: put_named(out, "value in weak table", name); break;
    case LP_VIA_UPVALUE: put_named(out, "upvalue", name); break;
    case LP_VIA_LOCAL: put_named(out, "local", name); break;
    case LP_VIA_C_UPVALUE: fprintf(out, "(upvalue %" PRIu64 ")", number); break;
    case LP_VIA_USER_VALUE: fprintf(out, "(user value %" PRIu64 ")", number); break;
    case LP_VIA_STATE: fprintf(out, "(state %" PRIu64 ")", number); break;
    default: fputs(kinds[step.kind].words, out);
    }
}

static bool is_silent(struct lp_heap_step step) {
    return step.kind == LP_VIA_CELL || (step.kind == LP_VIA_STATE && !step.detail);
}

/* A global goes by its bare name, where it has one. */
static bool is_bare_global(struct lp_memory *memory, const struct lp_path_step *steps,
                           size_t left) {
    struct step_text key;
    if (left < 2 || steps[0].step.kind != LP_VIA_GLOBALS || steps[1].is_any ||
        steps[1].step.kind != LP_VIA_FIELD)
        return false;
    read_text(memory, steps[1].step.detail, &key);
    return is_identifier(&key);
}

static void put_step(FILE *out, struct lp_memory *memory, struct lp_path_step at, bool is_global) {
    struct step_text text = {0};
    if (lp_heap_step_has_name(at.step) || at.step.kind == LP_VIA_EPHEMERON)
        read_text(memory, at.step.detail, &text);
    if (ftell(out) && (is_global || !lp_heap_step_is_entry(at.step))) fputc(' ', out);
    if (at.is_any)
        fputs("[*]", out);
    else if (at.step.kind == LP_VIA_FIELD)
        put_field(out, &text, is_global);
    else if (lp_heap_step_is_entry(at.step))
        put_key(out, at.step);
    else
        put_words(out, at.step, &text);
    if (at.repeats) fputs(" (repeated)", out);
}

char *lp_path_text(struct lp_memory *memory, const struct lp_path_step *steps, size_t count) {
    char *path = NULL;
    size_t size;
    FILE *out = lp_must(open_memstream(&path, &size));
    for (size_t i = 0; i < count; i++) {
        bool is_global = is_bare_global(memory, steps + i, count - i);
        i += is_global;
        if (!is_silent(steps[i].step)) put_step(out, memory, steps[i], is_global);
    }
    fclose(out);
    return lp_must(path);
}
