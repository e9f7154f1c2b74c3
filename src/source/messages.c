#include "src/source/messages.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/wire/mix.h"

#define LONGEST_CHUNK 256
#define LONGEST_WORD 16
#define CODE_OPENS "[string \""
#define CODE_CLOSES "\"]"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The length of the chunk name in a position that `text` starts with, or 0. Only the first position
 * may have blanks in a path. */
static size_t chunk_length(const char *text, bool is_first) {
    const char *end = starts_with(text, CODE_OPENS) ? strstr(text, CODE_CLOSES ":") : NULL;
    size_t length = end ? (size_t)(end - text) + strlen(CODE_CLOSES) : strcspn(text, ":\n");
    bool is_file = length > 4 && starts_with(text + length - 4, ".lua");
    if (text[length] != ':' || length > LONGEST_CHUNK) return 0;
    size_t digits = strspn(text + length + 1, "0123456789");
    if (!digits || digits > 8 || !starts_with(text + length + 1 + digits, ": ")) return 0;
    if (end || (is_file && (is_first || !memchr(text, ' ', length)))) return length;
    return is_first && !memchr(text, ' ', length) ? length : 0;
}

struct lp_message_parts lp_message_parts(const char *text) {
    struct lp_message_parts message = {text};
    for (size_t length; (length = chunk_length(message.words, !message.line));) {
        const char *at = message.words;
        bool is_sure =
            at[length - 1] == ']' || (length > 4 && starts_with(at + length - 4, ".lua"));
        char *end;
        int32_t line = (int32_t)strtol(at + length + 1, &end, 10);
        uint64_t hash = 0;
        while (at < end) hash = lp_mix(hash, (uint8_t)*at++);
        if (!message.line) message.line = line;
        if (is_sure) message.origin = (uint32_t)(hash >> 32) | 1;
        message.words = end + 2;
    }
    return message;
}

/* Puts the next word between blanks, in lower case, and returns what follows; or NULL. A capital
 * after a small letter starts a new word. */
static const char *next_word(const char *text, char word[LONGEST_WORD + 3]) {
    size_t length = 0;
    while ((signed char)*text > 0 && !isalnum((unsigned char)*text)) text++;
    if (!*text) return NULL;
    word[0] = ' ';
    do word[++length] = (char)tolower((unsigned char)*text++);
    while (length < LONGEST_WORD && isalnum((unsigned char)*text) &&
           !(isupper((unsigned char)*text) && islower((unsigned char)text[-1])));
    memcpy(word + length + 1, " ", 2);
    return text;
}

bool lp_message_only_ends(const char *text) {
    static const char endings[] =
        " abort aborted break cancel canceled cancellation cancelled close closed done exit exited "
        "finished interrupted kill killed quit shutdown stop stopped terminate terminated ";
    static const char others[] =
        " async been by caller context coroutine error exception fiber generator has is iteration "
        "iterator job kind name operation parent reason requested sentinel signal tag task the "
        "thread true type user was worker ";
    char word[LONGEST_WORD + 3];
    bool ends = false;
    text = lp_message_parts(text).words;
    if (strcmp(text, "closed") == 0) return false; /* what sockets say when their peer is gone */
    while ((text = next_word(text, word))) {
        if (strstr(endings, word))
            ends = true;
        else if (!strstr(others, word))
            return false;
    }
    return ends;
}

/* The length of the start of a message that is in Lua's own words. */
static size_t own_words(const char *words) {
    static const char *const starts[] = {"attempt to index ",
                                         "attempt to call ",
                                         "attempt to compare ",
                                         "attempt to concatenate ",
                                         "attempt to get length of ",
                                         "attempt to perform arithmetic on ",
                                         "attempt to perform bitwise operation on "};
    static const char *const wholes[] = {"assertion failed!",  "stack overflow",
                                         "C stack overflow",   "not enough memory",
                                         "table index is nil", "cannot resume dead coroutine"};
    size_t line = strcspn(words, "\n");
    for (size_t i = 0; i < LP_COUNT(starts); i++)
        if (starts_with(words, starts[i]))
            return memmem(words, line, " value", strlen(" value")) ? line : strlen(starts[i]);
    for (size_t i = 0; i < LP_COUNT(wholes); i++)
        if (starts_with(words, wholes[i])) return strlen(wholes[i]);
    return starts_with(words, "bad argument #") ? strcspn(words, "(\n") : 0;
}

char *lp_message_without_data(const char *text) {
    const char *words = lp_message_parts(text).words;
    size_t length = own_words(words);
    if (!length && text[0]) return lp_copy("(the message is left out; --full-command keeps it)");
    return lp_format("%.*s%s", (int)length, words, words[length] ? "..." : "");
}
