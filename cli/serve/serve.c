#include "cli/serve/serve.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/serve/station.h"
#include "src/base/load.h"
#include "src/wire/stamp.h"

#define STEP_INTERVAL (40 * LP_MS) /* less than lies between two files of --keep-last */
#define TOKEN_VARIABLE "LUAPROF_TOKEN"
#define LONGEST_TOKEN 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

static struct lp_outpost outpost = {"--serve", .listener = -1};
static const struct lp_output *shared_recording;
static uint64_t next_step;

/* For the caller to free. */
static char *token_in(const char *text, size_t size, const char *source) {
    const char *end = text + size;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, BLANKS);
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~') length++;
    if (text == end) lp_fail("--serve: %s is empty, and should hold a token", source);
    if (text + length + strspn(text + length, BLANKS) != end)
        lp_fail("--serve: %s must hold only a token: one word of ASCII letters, digits and signs",
                source);
    if (length > LONGEST_TOKEN)
        lp_fail("--serve: the token in %s is longer than %d bytes", source, LONGEST_TOKEN);
    return lp_must(strndup(text, length));
}

/* NULL if there is none. The program that we start is not to know it. */
static char *take_token(const char *file) {
    const char *variable = getenv(TOKEN_VARIABLE);
    char *token = !file && variable ? token_in(variable, strlen(variable), TOKEN_VARIABLE) : NULL;
    unsetenv(TOKEN_VARIABLE);
    if (!file) return token;
    size_t size;
    char *text = lp_load_file(file, (size_t)4 * LONGEST_TOKEN, &size);
    if (!text) lp_fail("--token-file: cannot read %s: %s", file, strerror(errno));
    token = token_in(text, size, file);
    free(text);
    return token;
}

static void step(void *context, struct lp_round *round) {
    char nothing;
    (void)context;
    if (round->now < next_step) return;
    next_step = round->now + STEP_INTERVAL;
    lp_outpost_share(&outpost, shared_recording);
    lp_outpost_hear(&outpost, &nothing, 1);
}

static void end(void *context, const int *wait_status) {
    (void)context, (void)wait_status;
    if (shared_recording) lp_outpost_share(&outpost, shared_recording);
    lp_outpost_dismiss(&outpost);
}

void lp_serve_open(const struct lp_options *options, struct lp_tick_loop *loop) {
    if (!options->serve_host) return;
    struct lp_post post = {&outpost, take_token(options->token_file), options->analysis, getpid()};
    lp_outpost_listen(&outpost, options->serve_host, options->serve_port);
    if (!outpost.is_on_loopback && !post.token)
        lp_fail("--serve: other machines can reach %s, so it needs a token; put one into a file "
                "for --token-file, or into " TOKEN_VARIABLE,
                options->serve_host);
    if (lp_outpost_fork(&outpost, "luaprof-serve")) lp_serve_scrapers(&post);
    free(post.token);
    lp_tick_loop_add(loop, (struct lp_chore){NULL, step, .end = end});
}

void lp_serve_begin(const struct lp_output *recording) {
    if (outpost.listener < 0) return;
    shared_recording = recording;
    lp_outpost_share(&outpost, recording);
    lp_complain("serving http://%s/metrics and /debug/pprof/", outpost.address);
}
