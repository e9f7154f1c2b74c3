/* hash.c: the 32-bit MurmurHash3, by which programs may recognise Remotery's names. */
#include <string.h>

#include "api/remotery/abi.h"

static uint32_t rotated(uint32_t word, unsigned bits) {
    return word << bits | word >> (32 - bits);
}

static uint32_t scrambled(const char *bytes, size_t count) {
    uint32_t word = 0;
    memcpy(&word, bytes, count);
    return rotated(word * 0xcc9e2d51, 15) * 0x1b873593;
}

uint32_t _rmt_HashString32(const char *text, int length, uint32_t seed) {
    uint32_t size = text && length > 0 ? (uint32_t)length : 0, hash = seed, at = 0;
    for (; size - at >= 4; at += 4)
        hash = rotated(hash ^ scrambled(text + at, 4), 13) * 5 + 0xe6546b64;
    if (at < size) hash ^= scrambled(text + at, size - at);
    hash ^= size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}
