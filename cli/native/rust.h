/* rust.h: names from Rust's v0 symbols, which start with "_R". The symbol is untrusted. */
#ifndef LP_NATIVE_RUST_H
#define LP_NATIVE_RUST_H

/* The function's path without generic arguments, for the caller to free. NULL if the symbol is not
 * one, or has a form that is not known here. */
char *lp_rust_name(const char *symbol);

#endif
