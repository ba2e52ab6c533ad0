#include "fleet/neighbourhood.h"

#include <stdint.h>
#include <string.h>

#include "base/names.h"

/* FNV-1a, and then MurmurHash3's finaliser: serial numbers differ in their last bytes alone, which
 * FNV's upper bits barely see. Every release must give the same cell. */
unsigned cell_of(const char *name)
{
    char key[NAME_SIZE];
    name_key(name, key);
    uint32_t hash = 2166136261U;
    for (const unsigned char *at = (const unsigned char *)key; *at; at++)
        hash = (hash ^ *at) * 16777619U;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash >> (32 - 2 * CELL_DIGITS);
}

const char *cell_format(unsigned cell, char text[CELL_TEXT_SIZE])
{
    for (size_t i = 0; i < CELL_DIGITS; i++) {
        text[2 * i] = (char)('0' + (cell >> 2 * (CELL_DIGITS - 1 - i) & 3));
        text[2 * i + 1] = i + 1 < CELL_DIGITS ? '/' : '\0';
    }
    return text;
}

const char *ring_format(unsigned own_cell, size_t ring, char text[CELL_TEXT_SIZE])
{
    const size_t open_digits = ring > 0 ? (ring - 1) / 3 : 0;
    const unsigned difference = ring > 0 ? (unsigned)(ring - 1) % 3 + 1 : 0;
    cell_format(own_cell ^ difference << 2 * open_digits, text);
    memcpy(text + 2 * (CELL_DIGITS - open_digits) - 1, "/#", sizeof "/#");
    return text;
}

size_t ring_of(unsigned own_cell, unsigned other_cell)
{
    size_t ring = 0;
    unsigned difference = own_cell ^ other_cell;
    for (; difference > 3; difference >>= 2)
        ring += 3;
    return ring + difference;
}
