#ifndef TABLES_HASH_H
#define TABLES_HASH_H

#include <stdint.h>

/* SplitMix64's finalizer. Times are multiples of large numbers, so their own low bits are alike. */
static inline uint64_t hash_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

#endif
