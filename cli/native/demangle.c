#include "cli/native/demangle.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "cli/native/rust.h"
#include "src/base/alloc.h"

#define RUST_HASH (sizeof "::h0123456789abcdef" - 1)

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

/* Loaded at first need, which keeps it out of every command's start. */
static demangler *cxx_demangler(void) {
    static demangler *found;
    static bool has_looked;
    if (has_looked) return found;
    has_looked = true;
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library) *(void **)&found = dlsym(library, "__cxa_demangle");
    return found;
}

static void cut_parameters(char *name) {
    char *at = strrchr(name, ')');
    if (!at || strstr(at, "::") || strchr(at, '}')) return;
    for (int depth = 0; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth) continue;
        *at = '\0';
        return;
    }
}

static bool cut_rust_hash(char *name) {
    size_t length = strlen(name);
    if (length <= RUST_HASH) return false;
    char *hash = name + length - RUST_HASH;
    if (strncmp(hash, "::h", 3) != 0 || hash[3 + strspn(hash + 3, "0123456789abcdef")])
        return false;
    *hash = '\0';
    return true;
}

/* The character that an escape such as "$LT$" or "$u20$" stands for, or 0. */
static char rust_escape(const char *at) {
    static const char *const named[] = {"$SP$", "$BP$", "$RF$", "$LT$",
                                        "$GT$", "$LP$", "$RP$", "$C$"};
    static const char meanings[] = "@*&<>(),";
    for (size_t i = 0; i < LP_COUNT(named); i++)
        if (strncmp(at, named[i], strlen(named[i])) == 0) return meanings[i];
    if (at[0] != '$' || at[1] != 'u') return '\0';
    char *end;
    long code = strtol(at + 2, &end, 16);
    return (char)(*end == '$' && code >= ' ' && code <= '~' ? code : 0);
}

static void unescape_rust(char *name) {
    char *out = name;
    for (const char *at = name; *at; at++) {
        char meant = rust_escape(at);
        if (meant) {
            *out++ = meant;
            at = strchr(at + 1, '$');
        } else if (at[0] == '.' && at[1] == '.') {
            out = mempcpy(out, "::", 2);
            at++;
        } else if (at[0] != '_' || at[1] != '$' || (out > name && out[-1] != ':')) {
            *out++ = *at;
        }
    }
    *out = '\0';
}

/* Rust has dots within its symbols, so a suffix is known by its word. */
static size_t length_without_suffix(const char *symbol) {
    static const char *const suffixes[] = {"@",     ".part.",     ".isra.",      ".constprop.",
                                           ".cold", ".lto_priv.", ".localalias", ".llvm."};
    size_t length = strlen(symbol);
    for (size_t i = 0; i < LP_COUNT(suffixes); i++)
        for (const char *at = symbol; (at = strstr(at, suffixes[i])); at++)
            if (at > symbol && at[-1] != '.') length = LP_MIN(length, (size_t)(at - symbol));
    return length;
}

char *lp_demangle(const char *symbol) {
    char *plain = lp_must(strndup(symbol, length_without_suffix(symbol)));
    demangler *demangle = strncmp(plain, "_Z", 2) == 0 ? cxx_demangler() : NULL;
    char *name = demangle ? demangle(plain, NULL, NULL, &(int){0}) : lp_rust_name(plain);
    if (!name) return plain;
    free(plain);
    if (!demangle) return name;
    if (cut_rust_hash(name))
        unescape_rust(name);
    else
        cut_parameters(name);
    return name;
}
