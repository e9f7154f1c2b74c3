/* zone_literals.c: three zones of each of some literal names that are much alike: a plain one, a
 * scoped one, and one whose name the compiler cannot know. Prints whether a literal has a key. */
#include <stdio.h>

#include <luaprof.h>

#define LONG "0123456789012345678901234567890123456789012345678901234567890"
#define ZONES(name)                                                                                \
    do {                                                                                           \
        const char *volatile hidden = name;                                                        \
        luaprof_begin_zone(name);                                                                  \
        luaprof_end_zone();                                                                        \
        luaprof_begin_zone(hidden);                                                                \
        luaprof_end_zone();                                                                        \
        luaprof_zone(name);                                                                        \
    } while (0)

/* Not in main, where little is inlined. */
int zones(void) {
    ZONES("a");
    ZONES("aa");
    ZONES("ab");
    ZONES("ba");
    ZONES("\xc3\xa9");
    ZONES("\xc3\xa8");
    ZONES(LONG "abc");
    ZONES(LONG "abd");
    ZONES(LONG "abcd");
    ZONES(LONG "abce");
    return luaprof_key("ab", 2) != 0;
}

int main(void) {
    int (*volatile call)(void) = zones;
    return printf("%d\n", call() + call()) < 0;
}
