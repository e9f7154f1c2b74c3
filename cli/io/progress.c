#include "cli/io/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/wire/stamp.h"

#define SHOWN_AFTER (700 * LP_MS)
#define INTERVAL (100 * LP_MS)

static uint64_t began, due;
static unsigned passes; /* of the recording, that have ended */
static bool is_shown;

/* A job in the background would write over what the user is typing. */
void lp_progress_show(const char *text) {
    const char *terminal = getenv("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    bool may_show = isatty(STDERR_FILENO) && (foreground <= 0 || foreground == getpgrp()) &&
                    !(terminal && strcmp(terminal, "dumb") == 0);
    if (text ? may_show : is_shown) fprintf(stderr, "\r\033[K%s", text ? text : "");
    is_shown = text && may_show;
}

void lp_progress_begin(void) {
    began = lp_monotonic();
    due = began + SHOWN_AFTER;
    passes = 0;
}

void lp_progress(const char *what, double part) {
    uint64_t now = lp_monotonic();
    char text[80];
    if (part >= 1) lp_progress_show(NULL);
    if (part >= 1 || !began || now < due) return;
    due = now + INTERVAL;
    if (part < 0)
        snprintf(text, sizeof text, "luaprof: %s: %.1f s", what, (double)(now - began) / LP_SECOND);
    else
        snprintf(text, sizeof text, "luaprof: %s: %d%%", what, (int)(100 * part));
    lp_progress_show(text);
}

void lp_progress_of_replay(double part) {
    char what[48];
    snprintf(what, sizeof what, passes ? "reading, pass %u" : "reading", passes + 1);
    lp_progress(what, part);
    passes += part >= 1;
}
