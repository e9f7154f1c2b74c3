/* descriptors.h: makes this process's descriptors fit for recording. */
#ifndef LP_CLI_DESCRIPTORS_H
#define LP_CLI_DESCRIPTORS_H

/* Our own files must not take the numbers of closed standard streams. These close again at exec. */
void lp_reserve_standard_descriptors(void);

/* Each thread may take two, or one for each CPU. A child forked earlier keeps its own limit. */
void lp_raise_descriptor_limit(void);

/* Closes `first` and all above it. It allocates nothing, so a forked child may call it. */
void lp_close_from(int first);

#endif
