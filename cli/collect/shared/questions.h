/* questions.h: answers the library's questions about a Lua without symbols. */
#ifndef LP_COLLECT_SHARED_QUESTIONS_H
#define LP_COLLECT_SHARED_QUESTIONS_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_question;

#endif
