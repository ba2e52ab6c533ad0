/* Large requests are read off the loop, and one at a time: as JSON values, one takes up to fifty
 * times its size. */
#ifndef SERVE_LARGE_CALLS_H
#define SERVE_LARGE_CALLS_H

#include <stddef.h>

#include "base/error.h"

struct call;

/* Start from {0}. */
struct large_calls {
    struct call *current;
    struct call *first, *last; /* Those that wait, linked by `next_large`. */
    size_t waiting_bytes;
};

/* Copies the text, and later hands it to call_read() and the call to call_after_reading(). */
int large_calls_add(struct call *call, const char *text, struct error *err);

/* Says that the call has let go of its request, so that the next may be read. Accepts any call. */
void large_calls_release(struct call *call);

#endif
