/* messages.h: what the text of a Lua error says. */
#ifndef LP_SOURCE_MESSAGES_H
#define LP_SOURCE_MESSAGES_H

#include <stdbool.h>
#include <stdint.h>

/* Lua puts a position, such as "app.lua:3: ", before a message each time that it is raised. */
struct lp_message_parts {
    const char *words; /* what follows the positions */
    int32_t line;      /* of the first, or 0 */
    uint32_t origin;   /* a hash of the last that is surely in Lua code, or 0 */
};

struct lp_message_parts lp_message_parts(const char *text);

/* Whether it says no more than that a coroutine is to end, as "task was cancelled" does. */
bool lp_message_only_ends(const char *text);

/* The same message without what may be the program's data, for the caller to free. Only Lua's own
 * words, and the names in the code that they quote, are left. */
char *lp_message_without_data(const char *text);

#endif
