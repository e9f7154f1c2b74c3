#include "src/report/words.h"

#include <ctype.h>
#include <string.h>

#include "src/source/outline.h"

static bool is_name_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

bool lp_has_word(const char *name, const char *const *words) {
    for (const char *at = name; *at; at++) {
        if (at > name && isalpha((unsigned char)at[-1]) && !isupper((unsigned char)*at)) continue;
        for (const char *const *word = words; *word; word++)
            if (strncasecmp(at, *word, strlen(*word)) == 0) return true;
    }
    return false;
}

const char *lp_source_at(const struct lp_names *names, uint32_t frame, int32_t offset) {
    const struct lp_frame *at = lp_frame_of(names, frame);
    int64_t number = (int64_t)at->line + offset;
    const char *line =
        at->line > 0 && number > 0
            ? lp_line_of(names, lp_source_of(lp_function_of(names, at->function)), (uint32_t)number)
            : NULL;
    return line ? line : "";
}

static enum lp_purpose purpose_of_name(const char *name) {
    static const char *const locks[] = {"lock", "acquire", "mutex", "sema", NULL};
    static const char *const inputs[] = {"read",   "recv",    "receive", "pop",     "take",
                                         "accept", "dequeue", "next",    "clients", NULL};
    static const char *const pauses[] = {"sleep", "msleep", "yield", "wait", "idle",
                                         "poll",  "select", "delay", "park", NULL};
    return lp_has_word(name, locks)    ? LP_TO_LOCK
           : lp_has_word(name, inputs) ? LP_TO_TAKE_INPUT
           : lp_has_word(name, pauses) ? LP_TO_PAUSE
                                       : LP_TO_WORK;
}

/* By the first name that the line calls, and that tells. */
static enum lp_purpose purpose_of_line(const char *line) {
    char name[64];
    for (size_t length; *line; line += LP_MAX(length, 1)) {
        for (length = 0; is_name_byte(line[length]);) length++;
        char next = line[length + (line[length] == ' ')];
        if (!length || length >= sizeof name || !next || !strchr("(\"'", next)) continue;
        *(char *)mempcpy(name, line, length) = '\0';
        if (purpose_of_name(name) != LP_TO_WORK) return purpose_of_name(name);
    }
    return LP_TO_WORK;
}

static bool is_within(const char *text, const char *end, const char *word) {
    return memmem(text, (size_t)(end - text), word, strlen(word)) != NULL;
}

/* Whatever its name, a call takes input if its result is called a job. So does a `get` with no
 * arguments and a use for its result, which is a queue's. `callee` is empty if it is not known. */
static bool takes_next(const char *line, const char *callee) {
    static const char *const results[] = {"local job = ", "local task = ", "local work = "};
    for (size_t i = 0; i < LP_COUNT(results); i++) {
        const char *call = strstr(line, results[i]);
        if (call && strchr(call, '(') && is_within(call, strchr(call, '('), callee)) return true;
    }
    const char *get = strstr(line, ":get()");
    return get && strcspn(line, "=(") < (size_t)(get - line) && strstr("get", callee);
}

/* A library's function may have passed the call on to another, so the line tells more of it. */
enum lp_purpose lp_purpose_of(struct lp_lens *lens, uint32_t caller, uint32_t callee) {
    const struct lp_names *names = lens->names;
    const struct lp_frame *from = lp_frame_of(names, caller);
    uint32_t function = lp_frame_of(names, callee)->function;
    const char *name = lp_function_name(names, function), *line = lp_source_at(names, caller, 0);
    bool is_one_line = from->line == lp_function_of(names, from->function)->defined;
    bool goes_by_line = !lp_is_users(lens, function) && !is_one_line;
    if (takes_next(line,
                   goes_by_line ? "" : lp_last_part((struct lp_slice){name, strlen(name)}).text))
        return LP_TO_TAKE_INPUT;
    enum lp_purpose by_line = goes_by_line ? purpose_of_line(line) : LP_TO_WORK;
    return by_line != LP_TO_WORK ? by_line : purpose_of_name(name);
}

bool lp_may_top_open_loop(const struct lp_names *names, uint32_t frame) {
    for (int32_t back = 0; back <= LP_CONTEXT_LINES; back++) {
        const char *line = lp_source_at(names, frame, -back), *loop = strstr(line, "for ");
        if (back && strstr(line, " end")) continue;
        if (strstr(line, "while ") || strstr(line, "repeat")) return true;
        if (loop && strstr(loop, " do")) return strstr(loop, " in ") || strstr(loop, "huge");
    }
    return !lp_source_at(names, frame, 0)[0];
}

bool lp_mentions(const struct lp_names *names, uint32_t frame, uint32_t function) {
    const char *name = lp_function_name(names, function), *line = lp_source_at(names, frame, 0);
    const char *part = lp_last_part((struct lp_slice){name, strlen(name)}).text;
    for (const char *at = line; *part && (at = strstr(at, part)); at++)
        if ((at == line || !is_name_byte(at[-1])) && !is_name_byte(at[strlen(part)])) return true;
    return false;
}
