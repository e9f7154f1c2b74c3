/* scribbler.c: a Lua module that writes garbage over the memory that it shares with luaprof. */
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/wire/pool.h"

struct range {
    void *begin;
    size_t size;
};

static struct lp_pool find_pool(lua_State *L) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long begin = 0;
    for (char line[512]; !begin && fgets(line, sizeof line, maps);)
        if (strstr(line, "/SYSV") || strstr(line, LP_POOL_FILE)) sscanf(line, "%lx", &begin);
    fclose(maps);
    if (!begin) {
        luaL_error(L, "there is no pool");
        abort();
    }
    const char *rest = getenv(LP_POOLS_VARIABLE);
    unsigned count = 0;
    if (!rest || sscanf(rest, "%*x,%*x:%*x:%*x:%x", &count) != 1) count = LP_POOL_MAX_CHUNKS;
    return lp_pool_at((void *)begin, count);
}

static struct range scratch(struct lp_pool pool, uint32_t number) {
    if (number - 1 >= pool.count) return (struct range){NULL, 0};
    return (struct range){pool.chunks[number - 1].data, LP_CHUNK_CAPACITY};
}

/* Slots and chunks are claimed from the first, so this many hold all that is in use. */
#define USED LP_POOL_MIN_CHUNKS

static struct range find_part(lua_State *L, const char *name) {
    struct lp_pool pool = find_pool(L);
    struct lp_pool_header *header = pool.header;
    const struct {
        const char *name;
        struct range range;
    } parts[] = {{"header", {header, LP_POOL_HEADER_SIZE}},
                 {"slot bits", {header->slots_taken, sizeof header->slots_taken}},
                 {"chunk bits", {header->chunks_taken, sizeof header->chunks_taken}},
                 {"console", {header->lines, sizeof header->lines}},
                 {"lines sent", {&header->lines_sent, sizeof header->lines_sent}},
                 {"slots", {pool.slots, USED * sizeof *pool.slots}},
                 {"own slot", {pool.slots, sizeof *pool.slots}},
                 {"cache", scratch(pool, pool.slots->cache_chunk)},
                 {"counters", scratch(pool, pool.slots->count_chunk)},
                 {"chunks", {pool.chunks, USED * sizeof *pool.chunks}},
                 {"all", {header, (char *)(pool.chunks + USED) - (char *)header}}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strcmp(name, parts[i].name) == 0) return parts[i].range;
    luaL_error(L, "there is no part %s", name);
    return parts[0].range;
}

/* scribble(part, how, seed). "words" changes one in a hundred, to numbers that look possible. */
static int scribble(lua_State *L) {
    enum { RANDOM, ZEROS, ONES, WORDS };
    struct range range = find_part(L, luaL_checkstring(L, 1));
    int how =
        luaL_checkoption(L, 2, NULL, (const char *[]){"random", "zeros", "ones", "words", NULL});
    volatile uint32_t *words = range.begin;
    srand48(luaL_checkinteger(L, 3));
    struct lp_pool pool = find_pool(L);
    for (size_t i = 0; i < range.size / sizeof *words; i++) {
        if (words + i == (void *)(pool.slots + USED)) /* not all slots are mapped */
            i = (size_t)((uint32_t *)pool.chunks - words);
        if (how != WORDS)
            words[i] = how == RANDOM ? (uint32_t)mrand48() : how == ONES ? UINT32_MAX : 0;
        else if (lrand48() % 100 == 0)
            words[i] = (uint32_t)mrand48() >> lrand48() % 32;
    }
    return 0;
}

int luaopen_scribbler(lua_State *L) {
    lua_pushcfunction(L, scribble);
    return 1;
}
