/* threads.h: records the birth and the end of each thread. */
#ifndef LP_PRELOAD_PROCESS_THREADS_H
#define LP_PRELOAD_PROCESS_THREADS_H

/* Has the end of each thread recorded. Call it once. */
void lp_threads_watch_exits(void);

/* Records the end of the calling thread. Preserves errno. */
void lp_threads_record_exit(void);

#endif
