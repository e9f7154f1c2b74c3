/* opengl.h: OpenGL samples. A tree of them waits, on its thread, until the GPU has got through it.
 */
#ifndef LP_RMT_OPENGL_H
#define LP_RMT_OPENGL_H

/* Records this thread's trees that are ready, and makes them due to the handler. Never waits. */
void lp_rmt_opengl_collect(void);

#endif
