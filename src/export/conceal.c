#include "src/export/conceal.h"

#include <fnmatch.h>
#include <string.h>

#include "src/source/messages.h"

#define LEFT_OUT "..."
#define BLANKS " \t\n"
#define NOT_IN_PLAIN_PATH BLANKS "=:@;,'\"`$()[]{}<>|&\\"

/* The bytes that every Lua shows of a chunk that is its own name, and of a label with its "=". */
#define CODE_SHOWN 43
#define LABEL_SHOWN 60

static bool is_plain_path(const char *word) {
    return word[0] && word[0] != '-' && !strpbrk(word, NOT_IN_PLAIN_PATH);
}

/* After an option, "lua" is only its value. */
static bool is_interpreter(char *const *words, size_t at) {
    const char *name = basename(words[at]);
    if (!is_plain_path(words[at]) || strncmp(name, "lua", 3) != 0) return false;
    name += strncmp(name, "luajit", 6) == 0 ? 6 : 3;
    return !name[strspn(name, "0123456789.-")] && !(at && words[at - 1][0] == '-');
}

static bool was_loaded(const struct lp_names *names, const char *word) {
    LP_EACH (function, names->functions)
        if (function->origin == LP_FROM_FILE && !strcmp(lp_text_of(names, function->file), word))
            return true;
    return false;
}

/* A short script may be in no stack, so its name or its place must do too. */
static bool is_script(const struct lp_names *names, char *const *words, size_t at) {
    const char *word = words[at];
    if (at && word[0] && word[0] != '-' && is_interpreter(words, at - 1)) return true;
    return (is_plain_path(word) && fnmatch("*.lua", word, 0) == 0) || was_loaded(names, word);
}

/* A server may have written a title with its arguments over its first word, and a shell command may
 * start by setting a variable. */
static char *program_in(const char *word) {
    int length = (int)strcspn(word, BLANKS);
    if (!length || memchr(word, '=', (size_t)length)) return lp_copy(LEFT_OUT);
    return lp_format("%.*s%s", length, word, word[length] ? " " LEFT_OUT : "");
}

static void conceal_arguments(struct lp_run *run, const struct lp_names *names) {
    struct lp_run shown = {0};
    bool has_script = false, has_gap = false;
    for (size_t i = 0; i < run->command.count; i++) {
        const char *word = run->command.items[i];
        bool is_the_script = !has_script && is_script(names, run->command.items, i);
        bool is_shown = is_the_script || (!has_script && is_interpreter(run->command.items, i));
        if (is_shown || !has_gap)
            *LP_APPEND(shown.command) =
                is_shown ? lp_copy(word) : (i ? lp_copy(LEFT_OUT) : program_in(word));
        has_gap = !is_shown && strstr(shown.command.items[shown.command.count - 1], LEFT_OUT);
        has_script |= is_the_script;
    }
    __typeof__(run->command) whole = run->command;
    run->command = shown.command;
    shown.command = whole;
    lp_run_free(&shown);
}

static void cut_chunk_name(char **name) {
    bool is_label = (*name)[0] == '=';
    size_t length = is_label ? strnlen(*name, LABEL_SHOWN) : 0;
    while (!is_label && length < CODE_SHOWN && (unsigned char)(*name)[length] >= ' ') length++;
    if (!(*name)[length]) return;
    while (length && ((*name)[length] & 0xc0) == 0x80) length--; /* not within a character */
    char *cut = lp_format("%.*s" LEFT_OUT, (int)length, *name);
    free(*name);
    *name = cut;
}

void lp_conceal(struct lp_model *model) {
    struct lp_names *names = &model->names;
    struct lp_map done = {0};
    conceal_arguments(&model->run, names);
    LP_EACH (function, names->functions) {
        if (function->origin != LP_FROM_CHUNK) continue;
        function->source = LP_NO_SOURCE;
        if (!names->texts.items[function->file] || lp_map_get(&done, function->file)) continue;
        lp_map_put(&done, function->file, true);
        cut_chunk_name(&names->texts.items[function->file]);
    }
    lp_map_free(&done);
}

void lp_conceal_findings(struct lp_findings *findings) {
    LP_EACH (finding, findings->list) {
        if (!finding->message) continue;
        char *shown = lp_message_without_data(finding->message);
        free(finding->message);
        finding->message = shown;
    }
}

/* From the first quote on, a blank may be within a word, so all the rest counts as one. A word with
 * any of the shell's syntax is emptied, and so is never shown. */
char *lp_conceal_command(const char *line) {
    struct lp_run run = {0};
    while (*(line += strspn(line, BLANKS))) {
        size_t length = strcspn(line, BLANKS);
        if (strcspn(line, "'\"\\`") < length) length = strlen(line);
        char *word = *LP_APPEND(run.command) = lp_must(strndup(line, length));
        if (strpbrk(word, NOT_IN_PLAIN_PATH)) word[0] = '\0';
        line += length;
    }
    conceal_arguments(&run, &(struct lp_names){0});
    char *shown = lp_run_command_line(&run);
    lp_run_free(&run);
    return shown;
}
