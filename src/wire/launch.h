/* launch.h: the record of a program that a process starts, LP_LONG_LAUNCH. */
#ifndef LP_WIRE_LAUNCH_H
#define LP_WIRE_LAUNCH_H

#include <stdint.h>

/* Texts: the file's path, empty if unknown; and, unless it is sure to inherit, the argument after a
 * first argument of "-c". That one may hold secrets, so it is looked at and never recorded. */
struct lp_long_launch {
    uint64_t device, inode; /* of the file */
    int32_t pid;            /* that runs it, or 0 if unknown */
    uint8_t inherits;       /* it is given the library and a pool that it can map */
    uint8_t is_hidden;      /* we have taken the library out of its environment */
    /* The kernel could not be asked, for fear of a filter. So the path is as the program gave it,
     * the exec may fail, and a program that inherits may yet leave the pool alone. */
    uint8_t is_unchecked;
};

#endif
