/* asleep.h: lets a test program wait until one of its threads sleeps, however busy the machine. */
#ifndef ASLEEP_H
#define ASLEEP_H

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static inline void await_sleep(pid_t tid) {
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (;; usleep(1000)) {
        FILE *file = fopen(path, "r");
        if (!file) return;
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
        if (strstr(text, ") S ")) return;
    }
}

#endif
