#include "src/source/tokens.h"

#include "src/base/alloc.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* LuaJIT allows any byte above ASCII in a name. */
static bool is_letter(char c) {
    return c == '_' || is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c & 0x80;
}

/* Without `goto` and `global`, which some Luas take for names. */
static bool is_keyword(struct lp_slice word) {
    static const char keywords[][9] = {"and",   "break", "do",       "else",   "elseif", "end",
                                       "false", "for",   "function", "if",     "in",     "local",
                                       "nil",   "not",   "or",       "repeat", "return", "then",
                                       "true",  "until", "while"};
    for (size_t i = 0; i < LP_COUNT(keywords) && word.length < sizeof *keywords; i++)
        if (keywords[i][0] == word.text[0] && !keywords[i][word.length] &&
            memcmp(keywords[i], word.text, word.length) == 0)
            return true;
    return false;
}

static char peek(const struct lp_lexer *lexer, size_t ahead) {
    if ((size_t)(lexer->end - lexer->at) <= ahead) return '\0';
    return lexer->at[ahead];
}

static void step(struct lp_lexer *lexer) {
    if (lexer->at == lexer->end) return;
    lexer->line += lp_is_break(*lexer->at);
    lexer->at = lp_is_break(*lexer->at) ? lp_after_break(lexer->at, lexer->end) : lexer->at + 1;
}

static struct lp_slice since(const struct lp_lexer *lexer, const char *start) {
    return (struct lp_slice){start, (size_t)(lexer->at - start)};
}

/* The length of a long bracket that stands here, such as `[==[`; or 0. */
static size_t long_bracket(const struct lp_lexer *lexer, char bracket) {
    size_t length = 1;
    if (peek(lexer, 0) != bracket) return 0;
    while (peek(lexer, length) == '=') length++;
    return peek(lexer, length) == bracket ? length + 1 : 0;
}

static struct lp_slice take_long_text(struct lp_lexer *lexer) {
    size_t length = long_bracket(lexer, '[');
    lexer->at += length;
    if (lp_is_break(peek(lexer, 0))) step(lexer);
    const char *start = lexer->at;
    while (lexer->at < lexer->end && long_bracket(lexer, ']') != length) step(lexer);
    struct lp_slice text = since(lexer, start);
    if (lexer->at < lexer->end) lexer->at += length;
    return text;
}

static struct lp_slice take_quoted(struct lp_lexer *lexer) {
    char quote = *lexer->at++;
    const char *start = lexer->at;
    while (lexer->at < lexer->end && *lexer->at != quote) {
        if (*lexer->at == '\\') step(lexer);
        step(lexer);
    }
    struct lp_slice text = since(lexer, start);
    step(lexer);
    return text;
}

static void skip_blanks(struct lp_lexer *lexer) {
    for (char c; (c = peek(lexer, 0));) {
        if (c == ' ' || (c >= '\t' && c <= '\r')) {
            step(lexer);
        } else if (c == '-' && peek(lexer, 1) == '-') {
            lexer->at += 2;
            if (long_bracket(lexer, '['))
                take_long_text(lexer);
            else
                while (lexer->at < lexer->end && !lp_is_break(*lexer->at)) lexer->at++;
        } else {
            return;
        }
    }
}

static void take_number(struct lp_lexer *lexer) {
    char exponent = (peek(lexer, 1) | 32) == 'x' ? 'p' : 'e';
    for (char c; is_letter(c = peek(lexer, 0)) || c == '.'; lexer->at++)
        if ((c | 32) == exponent && (peek(lexer, 1) == '-' || peek(lexer, 1) == '+')) lexer->at++;
}

static void take_sign(struct lp_lexer *lexer) {
    char first = *lexer->at++, second = peek(lexer, 0);
    if (!first) return;
    if ((second == '=' && strchr("=~<>", first)) || (second == first && strchr(".:/<>", first)))
        lexer->at++;
    if (first == '.' && second == '.' && peek(lexer, 0) == '.') lexer->at++;
}

struct lp_token lp_next_token(struct lp_lexer *lexer) {
    skip_blanks(lexer);
    const char *start = lexer->at;
    char c = peek(lexer, 0);
    enum lp_token_kind kind = LP_TOKEN_NONE;
    if (c == '"' || c == '\'' || long_bracket(lexer, '[')) {
        struct lp_slice text = c == '[' ? take_long_text(lexer) : take_quoted(lexer);
        return (struct lp_token){LP_TOKEN_STRING, lexer->line, text};
    }
    if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1)))) {
        take_number(lexer);
        kind = LP_TOKEN_NUMBER;
    } else if (is_letter(c)) {
        while (is_letter(peek(lexer, 0))) lexer->at++;
        kind = is_keyword(since(lexer, start)) ? LP_TOKEN_KEYWORD : LP_TOKEN_NAME;
    } else if (start < lexer->end) {
        take_sign(lexer);
        kind = LP_TOKEN_SIGN;
    }
    return (struct lp_token){kind, lexer->line, since(lexer, start)};
}

struct lp_lexer lp_lexer_for(struct lp_slice source) {
    struct lp_lexer lexer = {source.text, source.text + source.length, 1};
    if (source.length >= 3 && memcmp(source.text, "\xef\xbb\xbf", 3) == 0) lexer.at += 3;
    if (peek(&lexer, 0) == '#')
        while (lexer.at < lexer.end && *lexer.at != '\n') lexer.at++;
    return lexer;
}
