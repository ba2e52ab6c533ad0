/* Copies of samples that own their word, for keeping beyond the call that lent them. */
#ifndef STORE_OWNED_SAMPLE_H
#define STORE_OWNED_SAMPLE_H

#include "base/sample.h"

/* Returns -1, and leaves *copy alone, if memory is short. */
int sample_copy(struct sample *copy, const struct sample *sample);
void sample_release(struct sample *copy); /* Accepts one that is all zero. */

#endif
