#include "src/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "src/base/alloc.h"

#define REPLACEMENT "\xef\xbf\xbd"

size_t lp_decode(const char *bytes, uint32_t *code) {
    const unsigned char *text = (const unsigned char *)bytes;
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    *code = length == 1 ? *text : *text & (0xffu >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool valid = *text < 0xf8 && *code >= least[length] && *code <= 0x10ffff &&
                 (*code < 0xd800 || *code > 0xdfff);
    return valid ? length : 0;
}

static const char *substitute(uint32_t code, enum lp_medium medium) {
    if (medium == LP_FOR_JSON) return NULL;
    if (code == '\n' || code == '\t' || code == '\r') return " ";
    if (code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
        (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff)
        return REPLACEMENT;
    if (medium != LP_FOR_STATEMAP) return NULL;
    switch (code) {
    case '<': return "\xe2\x80\xb9"; /* single angle quotation marks */
    case '>': return "\xe2\x80\xba";
    case '&': return "\xef\xbc\x86"; /* the full-width forms */
    case '\\': return "\xef\xbc\xbc";
    case '"': return "\xe2\x80\x9d";
    default: return NULL;
    }
}

char *lp_clean(const char *text, enum lp_medium medium) {
    char *clean = lp_alloc(3 * strlen(text) + 1), *out = clean;
    while (*text) {
        uint32_t code;
        size_t length = lp_decode(text, &code);
        const char *instead = length ? substitute(code, medium) : REPLACEMENT;
        out = instead ? stpcpy(out, instead) : mempcpy(out, text, length);
        text += length ? length : 1;
    }
    return clean;
}

char *lp_drop_cut_character(char *text) {
    char *end = text + strlen(text), *last = end;
    uint32_t code;
    while (last > text && end - last < 4 && (*--last & 0xc0) == 0x80) {
    }
    if ((*last & 0xc0) == 0xc0 && !lp_decode(last, &code)) end = last;
    *end = '\0';
    return end;
}

size_t lp_text_width(const char *text) {
    size_t width = 0;
    for (; *text; text++) width += (*text & 0xc0) != 0x80;
    return width;
}

void lp_shorten(char *text, size_t width) {
    if (width < 3 || lp_text_width(text) <= width) return;
    for (size_t kept = 0; (*text & 0xc0) == 0x80 || kept++ < width - 3;) text++;
    memcpy(text, "...", 4);
}

static const char *const byte_units[] = {"B", "KB", "MB", "GB", "TB"};

struct lp_figure lp_show_time(uint64_t nanoseconds) {
    static const struct {
        double size, below;
        const char *name;
    } units[] = {{1, 999.5, "ns"},  {1e3, 999.5, "us"},   {1e6, 999.5, "ms"},
                 {1e9, 599.5, "s"}, {6e10, 599.5, "min"}, {3.6e12, 1e30, "h"}};
    struct lp_figure figure = {"0"};
    size_t unit = 0;
    while ((double)nanoseconds / units[unit].size >= units[unit].below) unit++;
    double value = (double)nanoseconds / units[unit].size;
    if (nanoseconds)
        snprintf(figure.text, sizeof figure.text, "%.*f %s", unit && value < 9.95, value,
                 units[unit].name);
    return figure;
}

struct lp_figure lp_show_count(uint64_t count) {
    struct lp_figure figure = {""};
    char digits[24], *out = figure.text;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0) *out++ = ',';
        *out++ = digits[i];
    }
    return figure;
}

struct lp_figure lp_show_bytes(uint64_t bytes) {
    struct lp_figure figure;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < LP_COUNT(byte_units); unit++) value /= 1024;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", unit && value < 99.95, value,
             byte_units[unit]);
    return figure;
}

bool lp_parse_bytes(const char *text, uint64_t *bytes) {
    char *end;
    size_t digits = strspn(text, "0123456789.");
    long double value = strtold(text, &end);
    if (!digits || end != text + digits) return false;
    const char *unit = !*end ? "B" : end + (*end == ' ');
    for (size_t i = 0; i < LP_COUNT(byte_units) && value < 4e18; i++, value *= 1024)
        if (strcasecmp(unit, byte_units[i]) == 0) {
            *bytes = (uint64_t)(value + 0.5);
            return true;
        }
    return false;
}

bool lp_parse_time(const char *text, uint64_t *nanoseconds) {
    static const struct {
        const char *name;
        long double size;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 6e10}};
    char *end;
    size_t digits = strspn(text, "0123456789.");
    long double value = strtold(text, &end);
    if (!digits || end != text + digits) return false;
    for (size_t i = 0; i < LP_COUNT(units); i++)
        if (strcmp(end, units[i].name) == 0 && value * units[i].size < 4e18) {
            *nanoseconds = (uint64_t)(value * units[i].size + 0.5);
            return true;
        }
    return false;
}

bool lp_is_shell_word(const char *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:@_";
    return text[0] && !text[strspn(text, plain)];
}

char *lp_shell_word(const char *text) {
    if (lp_is_shell_word(text)) return lp_copy(text);
    char *word = lp_alloc(4 * strlen(text) + 3), *out = stpcpy(word, "'");
    for (; *text; text++) out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
    stpcpy(out, "'");
    return word;
}
