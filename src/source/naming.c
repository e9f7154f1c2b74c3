#include "src/source/naming.h"

#include <string.h>

static bool is_break(char c) {
    return c == '\n' || c == '\r';
}

struct lp_slice lp_source_line(struct lp_slice source, long number) {
    const char *at = source.text, *end = at + source.length;
    while (at < end && number > 1) {
        char c = *at++;
        if (!is_break(c)) continue;
        if (at < end && is_break(*at) && *at != c) at++;
        number--;
    }
    const char *start = at;
    while (number == 1 && at < end && !is_break(*at)) at++;
    return (struct lp_slice){start, (size_t)(at - start)};
}

/* LuaJIT allows any byte above ASCII in a name. */
static bool is_letter(char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c & 0x80;
}

static bool is(struct lp_slice token, const char *text) {
    return token.length == strlen(text) && memcmp(token.text, text, token.length) == 0;
}

/* A dotted name, a quoted string or one other character; empty at the end or at a comment. */
static struct lp_slice next_token(struct lp_slice *rest) {
    const char *at = rest->text, *end = at + rest->length;
    while (at < end && (*at == ' ' || *at == '\t')) at++;
    const char *start = at;
    if (at == end || (end - at > 1 && at[0] == '-' && at[1] == '-'))
        return (struct lp_slice){at, 0};
    if (is_letter(*at)) {
        while (at < end &&
               (is_letter(*at) || ((*at == '.' || *at == ':') && at + 1 < end && is_letter(at[1]))))
            at++;
    } else if (*at++ == '"' || *start == '\'') {
        while (at < end && *at != *start) at += *at == '\\' && at + 1 < end ? 2 : 1;
        if (at < end) at++;
    }
    *rest = (struct lp_slice){at, (size_t)(end - at)};
    return (struct lp_slice){start, (size_t)(at - start)};
}

/* The target of `name = function` or `["name"] = function`, from the tokens before `function`,
 * nearest first. In `a, b = function` it is not the nearest name. */
static struct lp_slice assigned_name(const struct lp_slice before[4], bool in_table) {
    struct lp_slice none = {"", 0};
    if (!is(before[0], "=") || !before[1].length) return none;
    if (is_letter(before[1].text[0])) return is(before[2], ",") && !in_table ? none : before[1];
    bool quoted = before[2].length > 2 && (before[2].text[0] == '"' || before[2].text[0] == '\'');
    return is(before[1], "]") && quoted && is(before[3], "[")
               ? (struct lp_slice){before[2].text + 1, before[2].length - 2}
               : none;
}

/* Where one function lies inside another on the line, the outer is the one with children. */
bool lp_name_in_line(struct lp_slice line, bool has_children, struct lp_slice *name) {
    struct lp_slice before[4] = {{"", 0}, {"", 0}, {"", 0}, {"", 0}}, token;
    int functions = 0, assignments = 0;
    bool ended = false, in_table = false;
    while ((token = next_token(&line)).length) {
        if (is(token, "function")) {
            if (ended || ++functions > 2) return false;
            struct lp_slice rest = line, next = next_token(&rest);
            if (!next.length || !is_letter(next.text[0]))
                next = assigned_name(before, in_table || assignments > 1);
            if (functions == 1 || !has_children) *name = next;
        }
        ended |= functions && is(token, "end");
        in_table |= is(token, "{") || (is(token, ",") && !before[0].length);
        assignments += is(token, "=");
        memmove(before + 1, before, 3 * sizeof *before);
        before[0] = token;
    }
    return functions > 0;
}
