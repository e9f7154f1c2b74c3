/* gate.c: the library that LD_PRELOAD names. It holds nothing and needs nothing, so any C library
 * can load it. It is linked with the real one as its auxiliary filter, which glibc's loader puts in
 * its place and musl's ignores. So a musl program runs as it does alone, and still hands the
 * library on to the programs that it starts. */
typedef int lp_gate_is_empty;
