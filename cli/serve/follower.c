#include "cli/serve/follower.h"

#include <sys/stat.h>
#include <unistd.h>

#include "src/wire/stamp.h"

#define PATIENCE (20 * LP_MS)

static uint64_t size_of(int fd) {
    struct stat info;
    return fstat(fd, &info) == 0 ? (uint64_t)info.st_size : 0;
}

static void begin_at(struct lp_follower *follower, int fd) {
    if (follower->watch) {
        lp_reader_free(follower->reader);
        lp_watch_free(follower->watch);
        close(follower->recording.fd);
        follower->restarts++;
    }
    follower->recording = (struct lp_recording){fd};
    follower->watch = lp_watch_new(follower->analysis);
    follower->reader = lp_reader_new(&follower->recording, &follower->watch->model);
}

/* A file that has been replaced takes room on the disk for as long as we hold it. */
void lp_follower_take(struct lp_follower *follower, int fd) {
    if (follower->watch && follower->next < 0) {
        follower->next = fd;
        return;
    }
    if (follower->next >= 0) close(follower->next);
    follower->next = -1;
    begin_at(follower, fd);
}

static void move_on(struct lp_follower *follower) {
    int old = follower->recording.fd, next = follower->next;
    follower->next = -1;
    if (lp_reader_move(follower->reader, next, size_of(next)))
        close(old);
    else
        begin_at(follower, next);
}

bool lp_follower_advance(struct lp_follower *follower) {
    if (!follower->watch) return true;
    uint64_t deadline = lp_monotonic() + PATIENCE, before = follower->recording.length;
    bool is_behind = true;
    follower->recording.size = size_of(follower->recording.fd);
    while (is_behind && lp_monotonic() < deadline) is_behind = lp_reader_step(follower->reader);
    if (follower->recording.length != before)
        lp_watch_look(follower->watch, follower->recording.length);
    if (is_behind || follower->next < 0) return !is_behind;
    move_on(follower);
    return false;
}
