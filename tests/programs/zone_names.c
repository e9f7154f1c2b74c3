/* zone_names.c: three zones of each name of up to 50 bytes that is all "a", but for at most one
 * "b".
 */
#include <luaprof.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        char name[51] = "";
        for (int length = 1; length <= 50; length++) {
            name[length - 1] = 'a';
            for (int odd = 0; odd < length; odd++) {
                name[odd] = 'b';
                luaprof_begin_zone(name);
                luaprof_end_zone();
                name[odd] = 'a';
            }
            luaprof_zone(name);
        }
    }
}
