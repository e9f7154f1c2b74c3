#include "cli/native/rust.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "src/base/alloc.h"

#define LONGEST 512
#define MOST_STEPS 2000 /* a symbol can refer to parts of itself, and so may never end */

struct rust_parser {
    const char *start, *at;
    unsigned steps;
    unsigned hidden; /* while it is not 0, what is parsed is not written */
    bool has_failed;
    size_t length;
    char name[LONGEST];
};

static bool take(struct rust_parser *parser, char wanted) {
    bool is_next = *parser->at == wanted;
    parser->at += is_next;
    return is_next;
}

static char next(struct rust_parser *parser) {
    parser->has_failed |= !*parser->at || ++parser->steps > MOST_STEPS;
    return (char)(parser->has_failed ? 0 : *parser->at++);
}

static void put_part(struct rust_parser *parser, const char *text, size_t length) {
    if (parser->hidden) return;
    length = LP_MIN(length, LONGEST - 1 - parser->length);
    memcpy(parser->name + parser->length, text, length);
    parser->length += length;
}

static void put(struct rust_parser *parser, const char *text) {
    put_part(parser, text, strlen(text));
}

/* In base 62, less 1, and ended by an underscore. */
static size_t number(struct rust_parser *parser) {
    size_t value = 0;
    if (take(parser, '_')) return 0;
    for (int digit; (digit = (unsigned char)next(parser)) && digit != '_';)
        value = 62 * value + (size_t)(digit - (isdigit(digit)   ? '0'
                                               : islower(digit) ? 'a' - 10
                                                                : 'A' - 36));
    return value + 1;
}

static void skip_number_after(struct rust_parser *parser, char tag) {
    if (take(parser, tag)) number(parser);
}

static void identifier(struct rust_parser *parser) {
    size_t length = 0;
    skip_number_after(parser, 's');
    take(parser, 'u');
    if (!take(parser, '0'))
        while (isdigit((unsigned char)*parser->at) && length < LONGEST)
            length = 10 * length + (size_t)(*parser->at++ - '0');
    take(parser, '_');
    parser->has_failed |= strnlen(parser->at, length) < length;
    if (parser->has_failed) return;
    put_part(parser, parser->at, length);
    parser->at += length;
}

static void hide(struct rust_parser *parser, void (*parse)(struct rust_parser *)) {
    parser->hidden++;
    parse(parser);
    parser->hidden--;
}

static void refer_back(struct rust_parser *parser, void (*parse)(struct rust_parser *)) {
    size_t offset = number(parser);
    const char *after = parser->at;
    parser->has_failed |= offset >= (size_t)(after - parser->start);
    if (parser->has_failed || parser->hidden) return;
    parser->at = parser->start + offset;
    parse(parser);
    parser->at = after;
}

static void list(struct rust_parser *parser, void (*parse)(struct rust_parser *),
                 const char *between) {
    for (bool is_first = true; !parser->has_failed && !take(parser, 'E'); is_first = false) {
        put(parser, is_first ? "" : between);
        parse(parser);
    }
}

static void path(struct rust_parser *parser);
static void type(struct rust_parser *parser);

static void constant(struct rust_parser *parser) {
    if (take(parser, 'p')) return;
    next(parser);
    number(parser);
}

static void argument(struct rust_parser *parser) {
    if (take(parser, 'L'))
        number(parser);
    else
        (take(parser, 'K') ? constant : type)(parser);
}

static void arguments(struct rust_parser *parser) {
    list(parser, argument, "");
}

static void signature(struct rust_parser *parser) {
    skip_number_after(parser, 'G');
    take(parser, 'U');
    if (take(parser, 'K') && !take(parser, 'C')) identifier(parser);
    list(parser, type, "");
    type(parser);
}

static void bound(struct rust_parser *parser) {
    path(parser);
    while (!parser->has_failed && take(parser, 'p')) {
        hide(parser, identifier);
        hide(parser, type);
    }
}

static void compound_type(struct rust_parser *parser, char tag) {
    if (tag == 'A' || tag == 'S' || tag == 'T') {
        put(parser, tag == 'T' ? "(" : "[");
        if (tag == 'T') list(parser, type, ", ");
        if (tag != 'T') type(parser);
        if (tag == 'A') constant(parser);
        put(parser, tag == 'T' ? ")" : "]");
    } else if (tag == 'D') {
        put(parser, "dyn ");
        skip_number_after(parser, 'G');
        list(parser, bound, " + ");
        skip_number_after(parser, 'L');
    } else if (tag == 'F') {
        put(parser, "fn");
        hide(parser, signature);
    } else {
        put(parser, tag == 'R' ? "&" : tag == 'Q' ? "&mut " : tag == 'P' ? "*const " : "*mut ");
        skip_number_after(parser, 'L');
        type(parser);
    }
}

static void type(struct rust_parser *parser) {
    static const char *const basic[26] = {"i8",   "bool",  "char",  "f64", "str", "f32", "",
                                          "u8",   "isize", "usize", "",    "i32", "u32", "i128",
                                          "u128", "_",     "",      "",    "i16", "u16", "()",
                                          "...",  "",      "i64",   "u64", "!"};
    char tag = *parser->at;
    bool is_basic = tag >= 'a' && tag <= 'z';
    if (!is_basic && !strchr("ASTDFRQPOB", tag))
        path(parser);
    else if (!next(parser))
        return;
    else if (is_basic)
        put(parser, basic[tag - 'a']);
    else if (tag == 'B')
        refer_back(parser, type);
    else
        compound_type(parser, tag);
}

/* 'M' is a type's own method; 'X' and 'Y' are a trait's. */
static void implementation(struct rust_parser *parser, char tag) {
    if (tag != 'Y') skip_number_after(parser, 's');
    if (tag != 'Y') hide(parser, path);
    put(parser, tag == 'M' ? "" : "<");
    type(parser);
    if (tag == 'M') return;
    put(parser, " as ");
    path(parser);
    put(parser, ">");
}

static void nested(struct rust_parser *parser) {
    char space = next(parser);
    path(parser);
    put(parser, space == 'C' ? "::{{closure}}" : space == 'S' ? "::{{shim}}" : "::");
    parser->hidden += space == 'C' || space == 'S';
    identifier(parser);
    parser->hidden -= space == 'C' || space == 'S';
}

static void path(struct rust_parser *parser) {
    char tag = next(parser);
    if (tag == 'C') {
        identifier(parser);
    } else if (tag == 'N') {
        nested(parser);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
        implementation(parser, tag);
    } else if (tag == 'I') {
        path(parser);
        hide(parser, arguments);
    } else if (tag == 'B') {
        refer_back(parser, path);
    } else {
        parser->has_failed = true;
    }
}

char *lp_rust_name(const char *symbol) {
    if (strncmp(symbol, "_R", 2) != 0) return NULL;
    struct rust_parser parser = {symbol + 2, symbol + 2};
    path(&parser);
    return parser.has_failed || !parser.length ? NULL : lp_copy(parser.name);
}
