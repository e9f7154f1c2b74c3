/* properties.h: the program's properties, which it owns and writes, as counters. */
#ifndef LP_RMT_PROPERTIES_H
#define LP_RMT_PROPERTIES_H

/* Forgets them all, without touching them: the program may have freed them already. Under the
 * lock. */
void lp_rmt_properties_reset(void);

#endif
