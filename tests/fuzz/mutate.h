/* Nearly every change of a byte breaks the syntax, so half of the fuzzers' mutations are these. */
#ifndef FUZZ_MUTATE_H
#define FUZZ_MUTATE_H

#include <stddef.h>
#include <stdint.h>

/* Replaces one word by a value at some limit, or by another word of the input, if there is room for
 * that. Returns the new size. `seed` is as for rand_r(). */
size_t mutate_word(uint8_t *data, size_t size, size_t room, unsigned *seed);

#endif
