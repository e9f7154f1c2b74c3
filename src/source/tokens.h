/* tokens.h: cuts any bytes into the tokens of Lua. It finds no errors, and ends on any input. */
#ifndef LP_SOURCE_TOKENS_H
#define LP_SOURCE_TOKENS_H

#include <stdint.h>
#include <string.h>

#include "src/source/lines.h"

enum lp_token_kind {
    LP_TOKEN_NONE, /* the text has ended */
    LP_TOKEN_NAME,
    LP_TOKEN_KEYWORD,
    LP_TOKEN_NUMBER,
    LP_TOKEN_STRING,
    LP_TOKEN_SIGN
};

struct lp_token {
    enum lp_token_kind kind;
    int32_t line;         /* on which it ends, as that is the one that Lua notes */
    struct lp_slice text; /* of a string, without its quotes or brackets */
};

struct lp_lexer {
    const char *at, *end;
    int32_t line;
};

/* Starts after a byte order mark and a first line with `#`, as Lua does in a file. */
struct lp_lexer lp_lexer_for(struct lp_slice source);

struct lp_token lp_next_token(struct lp_lexer *lexer);

/* Whether it is this name, keyword or sign. */
static inline bool lp_token_is(struct lp_token token, const char *text) {
    return token.kind != LP_TOKEN_STRING && token.text.length == strlen(text) &&
           memcmp(token.text.text, text, token.text.length) == 0;
}

/* Whether it is a sign that starts with one of these. */
static inline bool lp_token_among(struct lp_token token, const char *signs) {
    return token.kind == LP_TOKEN_SIGN && token.text.text[0] && strchr(signs, token.text.text[0]);
}

#endif
