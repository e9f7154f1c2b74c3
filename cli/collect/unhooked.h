/* unhooked.h: finds the states of a Lua that no hook sees entered, in a command that is run.
 *
 * That is a Lua in a static program, one that was declined, or one whose lua_pcall was inlined. Its
 * states are then watched from outside, as after an attachment, which gives CPU samples their
 * stacks.
 */
#ifndef LP_COLLECT_UNHOOKED_H
#define LP_COLLECT_UNHOOKED_H

struct lp_collector;

/* Between two ticks. */
void lp_unhooked_look(struct lp_collector *collector);

#endif
