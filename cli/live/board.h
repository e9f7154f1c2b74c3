/* board.h: what passes between the launcher and its server.
 *
 * The board is memory that only those two share. Console lines go back through the outpost's
 * channel.
 */
#ifndef LP_LIVE_BOARD_H
#define LP_LIVE_BOARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "src/wire/records.h"

#define LP_BOARD_LOG_LINES 2048

struct lp_board_line {
    uint64_t time, coroutine;
    int32_t pid, tid;
    char text[LP_MAX_LOG + 1];
};

struct lp_board {
    /* Console lines count from 1: the last that the program took, and the last that has room. */
    _Atomic uint32_t lines_taken, line_limit;
    char ending[64]; /* a sentence; to be read once the socket has closed */
    /* A ring, since a segment does not repeat the log. The count rises after each is written. */
    _Atomic uint64_t logged;
    struct lp_board_line log[LP_BOARD_LOG_LINES];
};

/* Copies the log's line of this number, from 0. Returns false if it has been overwritten. */
bool lp_board_read_line(const struct lp_board *board, uint64_t number, struct lp_board_line *line);

#endif
