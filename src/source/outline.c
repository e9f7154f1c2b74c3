#include "src/source/outline.h"

#include "src/wire/descriptions.h"

#define LOOK_BACK 4

/* What has been opened and not yet closed. Any other value is a definition's number. */
enum { BLOCK = -1, BRACKET = -2, TABLE = -3 };

struct reading {
    struct lp_outline *outline;
    struct lp_lexer lexer;
    struct lp_token before[LOOK_BACK]; /* nearest first */
    LP_ARRAY(int32_t) open;
    LP_ARRAY(int32_t) functions; /* those of `open` that are definitions */
};

/* A name with dots or a colon is one token here. Blanks within it leave only its last part. */
static struct lp_token next_token(struct lp_lexer *lexer) {
    struct lp_token token = lp_next_token(lexer);
    while (token.kind == LP_TOKEN_NAME && lexer->at < lexer->end &&
           (*lexer->at == '.' || *lexer->at == ':')) {
        struct lp_lexer ahead = {lexer->at + 1, lexer->end, lexer->line};
        struct lp_token part = lp_next_token(&ahead);
        if (part.kind != LP_TOKEN_NAME || part.text.text != lexer->at + 1) break;
        token.text.length += 1 + part.text.length;
        *lexer = ahead;
    }
    return token;
}

/* The target of `name = function` or `["name"] = function`. In `a, b = function` it is not the
 * nearest name, unless that is in a table. */
static struct lp_slice assigned_name(const struct reading *reading) {
    const struct lp_token *before = reading->before;
    bool in_table = reading->open.count && reading->open.items[reading->open.count - 1] == TABLE;
    struct lp_slice none = {"", 0};
    if (!lp_token_is(before[0], "=")) return none;
    if (before[1].kind == LP_TOKEN_NAME)
        return lp_token_is(before[2], ",") && !in_table ? none : before[1].text;
    bool is_quoted = lp_token_is(before[1], "]") && before[2].kind == LP_TOKEN_STRING &&
                     lp_token_is(before[3], "[");
    return is_quoted ? before[2].text : none;
}

/* Reads on from `function`, and returns the token after the name. Lua notes the line of that token,
 * except in a statement that starts with the keyword. */
static struct lp_token open_function(struct reading *reading) {
    struct lp_definition_in_text found = {assigned_name(reading), .line = reading->lexer.line};
    struct lp_token last = reading->before[0], token = next_token(&reading->lexer);
    if (token.kind != LP_TOKEN_NAME || lp_token_is(last, "local") || lp_token_is(last, "global"))
        found.line = 0;
    for (; token.kind == LP_TOKEN_NAME || lp_token_among(token, ".:");
         token = next_token(&reading->lexer)) {
        found.is_method |= memchr(token.text.text, ':', token.text.length) != NULL;
        found.name = token.text;
    }
    found.body = token.text.text;
    found.body_line = token.line;
    if (!found.line) found.line = token.line;
    *LP_APPEND(reading->open) = (int32_t)reading->outline->definitions.count;
    *LP_APPEND(reading->functions) = (int32_t)reading->outline->definitions.count;
    *LP_APPEND(reading->outline->definitions) = found;
    return token;
}

static void close_innermost(struct reading *reading, struct lp_token token) {
    int32_t number = reading->open.count ? reading->open.items[--reading->open.count] : BLOCK;
    reading->functions.count -= number >= 0;
    if (number < 0 || !lp_token_is(token, "end")) return;
    struct lp_definition_in_text *definition = &reading->outline->definitions.items[number];
    definition->end = token.text.text;
    definition->last_line = token.line;
    definition->next = (uint32_t)reading->outline->definitions.count;
}

static void note_constant(struct lp_outline *outline, struct lp_token name) {
    lp_map_put(&outline->constants, lp_word_key(name.text.text, name.text.length), 1);
}

/* From 5.5 the attribute may also stand before a list of names. */
static void note_constants(struct reading *reading) {
    struct lp_lexer ahead = reading->lexer;
    if (reading->before[1].kind == LP_TOKEN_NAME) {
        note_constant(reading->outline, reading->before[1]);
        return;
    }
    while (lp_token_among(lp_next_token(&ahead), ">,"))
        note_constant(reading->outline, lp_next_token(&ahead));
}

static void note_word(struct reading *reading, struct lp_token token) {
    if (!reading->functions.count || token.kind == LP_TOKEN_KEYWORD || token.kind == LP_TOKEN_SIGN)
        return;
    int32_t number = reading->functions.items[reading->functions.count - 1];
    reading->outline->definitions.items[number].words +=
        lp_word_key(token.text.text, token.text.length);
}

static void read_token(struct reading *reading, struct lp_token token) {
    if (lp_token_is(token, "function")) token = open_function(reading);
    if (lp_token_among(token, "([{"))
        *LP_APPEND(reading->open) = lp_token_is(token, "{") ? TABLE : BRACKET;
    else if (lp_token_is(token, "do") || lp_token_is(token, "if") || lp_token_is(token, "repeat"))
        *LP_APPEND(reading->open) = BLOCK;
    else if (lp_token_among(token, ")]}") || lp_token_is(token, "end") ||
             lp_token_is(token, "until"))
        close_innermost(reading, token);
    else if (lp_token_is(token, "const") && lp_token_is(reading->before[0], "<"))
        note_constants(reading);
    note_word(reading, token);
    reading->outline->is_foreign |= lp_token_among(token, "!?$@`\\\033");
    memmove(reading->before + 1, reading->before, (LOOK_BACK - 1) * sizeof token);
    reading->before[0] = token;
}

struct lp_outline lp_outline_of(struct lp_slice source) {
    struct lp_outline outline = {source};
    struct reading reading = {&outline, lp_lexer_for(source)};
    for (struct lp_token token; (token = next_token(&reading.lexer)).kind;)
        read_token(&reading, token);
    outline.last_line = reading.before[0].line;
    free(reading.open.items);
    free(reading.functions.items);
    return outline;
}

struct lp_slice lp_last_part(struct lp_slice name) {
    size_t at = name.length;
    while (at && name.text[at - 1] != '.' && name.text[at - 1] != ':') at--;
    return (struct lp_slice){name.text + at, name.length - at};
}

void lp_outline_free(struct lp_outline *outline) {
    free(outline->definitions.items);
    lp_map_free(&outline->constants);
}
