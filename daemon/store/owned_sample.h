/* Copies of samples that own their word, for keeping beyond the call that lent them. */
#ifndef STORE_OWNED_SAMPLE_H
#define STORE_OWNED_SAMPLE_H

#include "base/sample.h"

#define SAMPLE_STORED_BYTES INT64_C(32) /* About what a number takes in the database. */

int64_t sample_stored_bytes(const struct sample *sample);

/* Returns -1, and leaves *copy alone, if memory is short. */
int sample_copy(struct sample *copy, const struct sample *sample);
void sample_release(struct sample *copy); /* Accepts one that is all zero. */

#endif
