/* demangle.h: turns the symbol of a function into the name that its author gave it. */
#ifndef LP_NATIVE_DEMANGLE_H
#define LP_NATIVE_DEMANGLE_H

/* Without its parameters, its version, Rust's hash, or a compiler's suffix such as ".part.0". For
 * the caller to free. C++ and Rust need libstdc++, and stay mangled on a machine that lacks it. */
char *lp_demangle(const char *symbol);

#endif
