/* properties.h: the program's properties, which it owns and writes, as counters. */
#ifndef LP_RMT_PROPERTIES_H
#define LP_RMT_PROPERTIES_H

#include "api/remotery/abi.h"

extern rmtProperty lp_rmt_root_property;

/* Forgets them all, without touching them: the program may have freed them already. Under the
 * lock. */
void lp_rmt_properties_reset(void);

#endif
