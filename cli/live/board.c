#include "cli/live/board.h"

bool lp_board_read_line(const struct lp_board *board, uint64_t number, struct lp_board_line *line) {
    *line = board->log[number % LP_BOARD_LOG_LINES];
    atomic_thread_fence(memory_order_acquire);
    return board->logged - number < LP_BOARD_LOG_LINES;
}
