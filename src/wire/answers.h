/* answers.h: how the library learns where the functions of a Lua without symbols are.
 *
 * The launcher searches the file, and posts an answer in the pool's header. It does so beforehand
 * for the command and for a process that it attaches to. For any other file the library asks, with
 * an LP_LONG_QUESTION, and waits a limited time. An answer stays until newer ones push it out.
 */
#ifndef LP_WIRE_ANSWERS_H
#define LP_WIRE_ANSWERS_H

#include <stdatomic.h>
#include <stdint.h>

#define LP_ANSWERS 4
#define LP_ANSWERED_FUNCTIONS 40

/* Text: the file's path. */
struct lp_long_question {
    uint64_t key;     /* see lp_elf_key */
    uint64_t address; /* where a part of the file is mapped */
};

struct lp_answer {
    uint32_t addresses[LP_ANSWERED_FUNCTIONS]; /* the file's own, by enum lp_api; 0 for none */
    uint16_t sizes[LP_ANSWERED_FUNCTIONS];
    uint64_t resumes_by_helper;
    char declined[80]; /* why there are no addresses, or empty */
    uint64_t seal;     /* of all that, and of the code that it points to */
};

struct lp_answers {
    _Atomic uint64_t keys[LP_ANSWERS]; /* each is 0 while its answer is written */
    struct lp_answer all[LP_ANSWERS];
    /* From the library: the time of the pool's beacon when a process last gave up waiting. No other
     * waits until that has moved on. */
    _Atomic uint64_t silent_since;
};

#endif
