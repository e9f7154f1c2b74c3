/* markdown.c: an outcome as Markdown, with the tables of GitHub and GitLab.
 *
 * Escapes do not stop those sites from making mentions, references and links. So a word that could
 * mean anything goes into a code span, and what could end a span or a cell stays outside it.
 */
#include <ctype.h>
#include <string.h>

#include "src/gate/outcome.h"

#define SEPARATORS " |<>&`"

static bool is_plain_at(const char *word, size_t length, size_t at) {
    unsigned char byte = (unsigned char)word[at];
    bool is_inner = at && at + 1 < length && isalnum((unsigned char)word[at - 1]) &&
                    isalnum((unsigned char)word[at + 1]);
    if (byte == '_') return is_inner;
    if (byte == ':')
        return at + 1 == length || (isdigit((unsigned char)word[at + 1]) &&
                                    !memchr(word + at + 1, ':', length - at - 1));
    if (byte == '%') return at && isdigit((unsigned char)word[at - 1]); /* %1 is a milestone */
    return byte >= 0x80 || isalnum(byte) || strchr(".,;/()+-='\"?", byte);
}

static void put_word(FILE *out, const char *word, size_t length) {
    bool is_plain = !memmem(word, length, "www.", 4);
    for (size_t at = 0; at < length; at++) is_plain &= is_plain_at(word, length, at);
    fprintf(out, is_plain ? "%.*s" : "`%.*s`", (int)length, word);
}

static void put_text(FILE *out, const char *text) {
    for (; *text; text++) {
        size_t length = strcspn(text, SEPARATORS);
        put_word(out, text, length);
        text += length;
        switch (*text) {
        case '\0': return;
        case ' ': fputc(' ', out); break;
        case '<': fputs("&lt;", out); break;
        case '>': fputs("&gt;", out); break;
        case '&': fputs("&amp;", out); break;
        default: fprintf(out, "&#%d;", *text);
        }
    }
}

static void put_table(FILE *out, const struct lp_table *table) {
    size_t columns = strlen(table->alignment);
    fputc('\n', out);
    for (size_t i = 0; i < table->cells.count; i++) {
        fputs("| ", out);
        put_text(out, table->cells.items[i]);
        fputs((i + 1) % columns ? " " : " |\n", out);
        if (i + 1 != columns) continue;
        for (const char *side = table->alignment; *side; side++)
            fputs(*side == 'r' ? "| ---: " : "| --- ", out);
        fputs("|\n", out);
    }
}

void lp_outcome_write_markdown(const struct lp_outcome *outcome, FILE *out) {
    static const char *const words[] = {
        [LP_PASSED] = "passed", [LP_FAILED_GATE] = "failed", [LP_NO_VERDICT] = "no verdict"};
    fprintf(out, "### luaprof %s: %s\n\n", outcome->command, words[outcome->verdict]);
    put_text(out, outcome->headline);
    fputc('\n', out);
    LP_EACH (table, outcome->tables) put_table(out, table);
    if (outcome->notes.count) fputc('\n', out);
    LP_EACH (note, outcome->notes) {
        fputs("- ", out);
        put_text(out, *note);
        fputc('\n', out);
    }
}
