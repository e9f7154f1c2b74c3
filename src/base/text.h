/* text.h: makes text from the profiled program safe to show, and writes figures for people. */
#ifndef LP_BASE_TEXT_H
#define LP_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum lp_medium {
    LP_FOR_JSON,     /* valid UTF-8 */
    LP_FOR_TERMINAL, /* and no control or direction-changing character */
    LP_FOR_STATEMAP, /* and nothing that the statemap renderer pastes unescaped into its SVG */
};

/* A copy for the caller to free. Bytes that the medium cannot take are replaced, not dropped. */
char *lp_clean(const char *text, enum lp_medium medium);

/* The length of the character at `bytes`, or 0 if they are not UTF-8. */
size_t lp_decode(const char *bytes, uint32_t *code);

/* Takes off a last character that a cut has left incomplete. Returns the new end. */
char *lp_drop_cut_character(char *text);

/* The number of characters in valid UTF-8. */
size_t lp_text_width(const char *text);

/* Shortens valid UTF-8, in place, to `width` characters that end in "...". */
void lp_shorten(char *text, size_t width);

/* Whether a shell takes it as it is. */
bool lp_is_shell_word(const char *text);

/* A copy for the caller to free, in quotes if a shell needs them. */
char *lp_shell_word(const char *text);

struct lp_figure {
    char text[32];
};

struct lp_figure lp_show_time(uint64_t nanoseconds); /* "477 ms" */
struct lp_figure lp_show_count(uint64_t count);      /* "21,904" */
struct lp_figure lp_show_bytes(uint64_t bytes);      /* "1.2 MB" */

/* Reads a number of bytes, which B, KB, MB or GB may follow. Each unit is 1,024 of the last. */
bool lp_parse_bytes(const char *text, uint64_t *bytes);

/* Reads a number followed by ns, us, ms, s or m. */
bool lp_parse_time(const char *text, uint64_t *nanoseconds);

#endif
