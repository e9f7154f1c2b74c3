/* Each clue must be met by a token of the function's own text, which leaves out its inner
 * functions. Where a compiler may have computed a constant, clues of that kind are excused. */
#include "src/source/match.h"

#include "src/lua/function.h"

#define MAX_ON_A_LINE 64
#define NUMBER_SIZE 64
#define FILTER_BITS 1024

/* A compiler may fetch a field only when it has read a few tokens more, from a later line. */
#define RECENT 8

struct trial {
    const struct lp_outline *outline;
    const struct lp_loaded_function *function;
    bool met[LP_MAX_CLUES];
    uint64_t filter[FILTER_BITS / 64]; /* has a bit for the key of each clue */
    unsigned excused;                  /* a bit for each kind of clue */
    bool has_all_words, is_refuted, has_table;
    struct lp_token before[2]; /* nearest first */
    uint32_t recent[RECENT];   /* the keys of the last tokens */
    size_t tokens;
    bool after_number, awaits_operand; /* of an operation that may have been computed */
};

static uint32_t key_of(struct lp_token token) {
    return lp_word_key(token.text.text, token.text.length);
}

static bool may_have_key(const struct trial *trial, uint32_t key) {
    return trial->filter[lp_mix(key, 0) % FILTER_BITS / 64] >> lp_mix(key, 0) % 64 & 1;
}

static void add_to_filter(struct trial *trial, uint32_t key) {
    trial->filter[lp_mix(key, 0) % FILTER_BITS / 64] |= UINT64_C(1) << lp_mix(key, 0) % 64;
}

/* Returns whether the function has such a word. */
static bool meet_word(struct trial *trial, uint32_t key, int32_t line) {
    bool has = false;
    for (size_t i = may_have_key(trial, key) ? trial->function->clue_count : 0; i--;) {
        const struct lp_clue *clue = &trial->function->clues[i];
        if (clue->key != key || clue->kind == LP_CLUE_NUMBER) continue;
        trial->met[i] |= clue->kind != LP_CLUE_FETCH || clue->detail == (uint32_t)line;
        has = true;
    }
    return has;
}

static void meet_number(struct trial *trial, uint32_t key) {
    for (size_t i = may_have_key(trial, key) ? trial->function->clue_count : 0; i--;) {
        const struct lp_clue *clue = &trial->function->clues[i];
        trial->met[i] |=
            clue->kind == LP_CLUE_NUMBER && (clue->key == key || (key && clue->detail == key));
    }
}

static void enter_line(struct trial *trial, int32_t line) {
    for (size_t i = 0; i < trial->function->clue_count; i++) {
        const struct lp_clue *clue = &trial->function->clues[i];
        if (clue->kind < LP_CLUE_FETCH || clue->detail != (uint32_t)line) continue;
        trial->met[i] |= clue->kind == LP_CLUE_LINE;
        for (size_t at = 0; at < RECENT; at++) trial->met[i] |= trial->recent[at] == clue->key;
    }
}

/* Large hexadecimal numbers wrap around, and LuaJIT has forms of its own. */
static void read_number(struct trial *trial, struct lp_slice literal) {
    char text[NUMBER_SIZE] = "", *end;
    memcpy(text, literal.text, LP_MIN(literal.length, sizeof text - 1));
    double number = strtod(text, &end);
    if ((size_t)(end - text) != literal.length || ((text[1] | 32) == 'x' && number > INT32_MAX))
        trial->excused |= 1 << LP_CLUE_NUMBER;
    meet_number(trial, lp_number_key(number));
}

/* As in `2 * (3)`, `~1` or `2 + (nil or 1)`. */
static void notice_arithmetic(struct trial *trial, struct lp_token token) {
    bool is_operator = lp_token_among(token, "+-*/%^&|") || lp_token_is(token, "<<") ||
                       lp_token_is(token, ">>") || lp_token_is(token, "~");
    if (trial->awaits_operand && token.kind != LP_TOKEN_NAME && token.kind != LP_TOKEN_SIGN)
        trial->excused |= 1 << LP_CLUE_NUMBER;
    trial->awaits_operand = lp_token_is(token, "~") || (is_operator && trial->after_number) ||
                            (trial->awaits_operand && lp_token_among(token, "(-"));
    trial->after_number =
        token.kind == LP_TOKEN_NUMBER || (trial->after_number && lp_token_is(token, ")"));
}

/* Whether the string's key ends at an escape that may stand for a plain letter, or for none. */
static bool hides_letters(struct lp_slice text) {
    size_t at = lp_word_length(text.text, text.length);
    return at < LP_WORD_BYTES && at + 1 < text.length && text.text[at] == '\\' &&
           !strchr("abfnrtv\\\"'\r\n", text.text[at + 1]);
}

/* The value of a `<const>` local may have been put in its place. */
static bool is_constant(const struct trial *trial, struct lp_token token) {
    return token.kind == LP_TOKEN_NAME && lp_map_get(&trial->outline->constants, key_of(token));
}

/* Lets any fetch be met by this token, whose value is unknown. */
static void excuse_value(struct trial *trial) {
    trial->excused |= 1 << LP_CLUE_STRING | 1 << LP_CLUE_NUMBER;
    if (lp_token_among(trial->before[0], "[(") || trial->before[0].kind == LP_TOKEN_KEYWORD)
        trial->excused |= 1 << LP_CLUE_FETCH;
}

/* The other way round: code holds every field that its text reads, and every name that it calls. */
static void require_word(struct trial *trial, struct lp_token token) {
    struct lp_token name = trial->before[0], before = trial->before[1];
    if (!trial->has_all_words || name.kind != LP_TOKEN_NAME) return;
    bool is_field = lp_token_is(before, ".") || lp_token_is(before, ":");
    bool is_called = lp_token_is(token, "(") && !lp_token_is(before, "goto") &&
                     !lp_token_is(before, "global") && !lp_token_is(name, "continue") &&
                     !is_constant(trial, name);
    if (is_field || is_called) trial->is_refuted |= !meet_word(trial, key_of(name), 0);
}

static void read_token(struct trial *trial, struct lp_token token) {
    bool is_word = token.kind == LP_TOKEN_NAME || token.kind == LP_TOKEN_STRING;
    uint32_t key = is_word ? key_of(token) : 0;
    if (token.line != trial->before[0].line) enter_line(trial, token.line);
    if (is_word) meet_word(trial, key, token.line);
    if (token.kind == LP_TOKEN_NUMBER) read_number(trial, token.text);
    if (is_constant(trial, token) || (token.kind == LP_TOKEN_STRING && hides_letters(token.text)))
        excuse_value(trial);
    if (lp_token_is(token, "global")) /* 5.5 tests such a name after the whole statement */
        trial->excused |= 1 << LP_CLUE_FETCH;
    notice_arithmetic(trial, token);
    require_word(trial, token);
    trial->has_table |= lp_token_is(token, "{");
    trial->recent[trial->tokens++ % RECENT] = key;
    trial->before[1] = trial->before[0];
    trial->before[0] = token;
}

/* `inner` is the number of the first definition that may lie within the text. */
static void read_text(struct trial *trial, struct lp_lexer lexer, size_t inner) {
    const struct lp_outline *outline = trial->outline;
    for (struct lp_token token; !trial->is_refuted && (token = lp_next_token(&lexer)).kind;) {
        read_token(trial, token);
        if (inner == outline->definitions.count) continue;
        const struct lp_definition_in_text *skipped = &outline->definitions.items[inner];
        if (token.text.text != skipped->body) continue;
        if (!skipped->end) return;
        lexer.at = skipped->end;
        lexer.line = skipped->last_line;
        inner = skipped->next;
        trial->excused |= 1 << LP_CLUE_UPVALUE; /* it may only pass them on */
    }
}

/* A loop's step is 1 unless it is written. LuaJIT counts a table's items in constants, and for the
 * last one adds 2^52. */
static bool is_implied(const struct trial *trial, const struct lp_clue *clue) {
    static const char *const words[] = {"self", "arg", "_ENV"};
    if (clue->kind == LP_CLUE_NUMBER)
        return clue->key == lp_number_key(1) || clue->detail == lp_number_key(1) ||
               (trial->has_table && (clue->key == lp_number_key(0x1p52) ||
                                     (clue->key > lp_number_key(255) && trial->tokens > 510 &&
                                      clue->key <= lp_number_key((double)trial->tokens))));
    for (size_t i = 0; i < LP_COUNT(words); i++)
        if (clue->key == lp_word_key(words[i], strlen(words[i]))) return true;
    return clue->kind >= LP_CLUE_CODE;
}

static bool text_matches(const struct lp_outline *outline,
                         const struct lp_loaded_function *function, struct lp_lexer lexer,
                         size_t inner, unsigned excused) {
    struct trial trial = {outline, function, .excused = excused};
    for (size_t i = 0; i < function->clue_count; i++) {
        const struct lp_clue *clue = &function->clues[i];
        add_to_filter(&trial, clue->key);
        if (clue->kind == LP_CLUE_NUMBER) add_to_filter(&trial, clue->detail);
        trial.has_all_words |= clue->kind == LP_CLUE_NO_MORE;
    }
    read_text(&trial, lexer, inner);
    for (size_t i = 0; i < function->clue_count && !trial.is_refuted; i++) {
        const struct lp_clue *clue = &function->clues[i];
        trial.is_refuted =
            !trial.met[i] && !(trial.excused >> clue->kind % 32 & 1) && !is_implied(&trial, clue);
    }
    return !trial.is_refuted;
}

/* The parameters are the first locals. */
static bool parameters_match(const struct lp_loaded_function *function, struct lp_lexer lexer,
                             bool is_method) {
    const struct lp_clue *clue = function->clues, *end = clue + function->clue_count;
    bool has_all = clue < end && end[-1].kind == LP_CLUE_NO_MORE;
    struct lp_token token = {LP_TOKEN_NAME, 0, {"self", is_method ? 4 : 0}};
    for (lp_next_token(&lexer); token.kind == LP_TOKEN_NAME || lp_token_is(token, ",");
         token = lp_next_token(&lexer)) {
        if (token.kind != LP_TOKEN_NAME || !token.text.length) continue;
        if (clue == end || clue->kind != LP_CLUE_LOCAL) return !has_all;
        if (clue++->key != key_of(token)) return false;
    }
    return true;
}

static bool definition_matches(const struct lp_outline *outline,
                               const struct lp_loaded_function *function, size_t number) {
    const struct lp_definition_in_text *definition = &outline->definitions.items[number];
    struct lp_lexer lexer = {definition->body, definition->end, definition->body_line};
    if (!definition->end || definition->last_line != function->last_defined ||
        (definition->next > number + 1) != (function->shape & LP_SHAPE_HAS_CHILDREN))
        return false;
    lexer.end += strlen("end");
    return parameters_match(function, lexer, definition->is_method) &&
           text_matches(outline, function, lexer, number + 1, 0);
}

/* The number of the first definition that starts on or after a line. */
static size_t first_from(const struct lp_outline *outline, int64_t line) {
    size_t low = 0, high = outline->definitions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (outline->definitions.items[middle].line < line)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct lp_match match_definitions(const struct lp_outline *outline,
                                         const struct lp_loaded_function *function) {
    size_t first = first_from(outline, function->defined);
    size_t end = first_from(outline, (int64_t)function->defined + 1);
    struct lp_match match = {end > first + MAX_ON_A_LINE ? LP_UNTESTED : LP_OTHER_TEXT};
    for (size_t i = first; i < end && match.likeness != LP_UNTESTED; i++) {
        if (!definition_matches(outline, function, i)) continue;
        const struct lp_definition_in_text *found = &outline->definitions.items[i];
        if (match.likeness && (match.name.length || found->name.length))
            return (struct lp_match){LP_SAME_LINES, {"", 0}, match.text};
        match = (struct lp_match){LP_SAME_FUNCTION,
                                  found->name,
                                  {found->body, (size_t)(found->end - found->body)},
                                  found->words};
    }
    return match;
}

void lp_take_fingerprint(struct lp_loaded_function *function) {
    uint64_t hash = lp_mix(lp_mix(function->shape, 0),
                           lp_pair((uint32_t)function->defined, (uint32_t)function->last_defined));
    for (size_t i = 0; i < function->clue_count; i++) {
        const struct lp_clue *clue = &function->clues[i];
        hash = lp_mix(lp_mix(hash, clue->kind), lp_pair(clue->key, clue->detail));
    }
    function->fingerprint = hash;
}

/* Some hosts wrap a whole file in a function, with variables of their own. */
struct lp_match lp_match_in(const struct lp_outline *outline,
                            const struct lp_loaded_function *function) {
    struct lp_match match = {LP_OTHER_TEXT};
    if (function->defined) match = match_definitions(outline, function);
    bool may_wrap = function->defined == 1 && function->last_defined >= outline->last_line;
    if (match.likeness || (function->defined && !may_wrap) ||
        (outline->definitions.count > 0) != (function->shape & LP_SHAPE_HAS_CHILDREN) ||
        !text_matches(outline, function, lp_lexer_for(outline->source), 0,
                      may_wrap ? 1 << LP_CLUE_LOCAL | 1 << LP_CLUE_UPVALUE : 0))
        return match;
    if (may_wrap) return (struct lp_match){LP_SAME_LINES, {"", 0}, outline->source};
    return (struct lp_match){LP_SAME_FUNCTION, {"main chunk", 10}, outline->source};
}
