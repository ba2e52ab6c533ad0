/* Keeps the heap small. malloc() would hold on to the memory of the largest burst for good. */
#ifndef LOOP_HEAP_H
#define LOOP_HEAP_H

#include <stddef.h>
#include <uv.h>

/* Call it once, before there are threads. */
void heap_start(uv_loop_t *loop);

/* Says that this much memory has been used and freed. After a burst it goes back to the system. For
 * the loop's thread. */
void heap_note_freed(size_t bytes);

/* Calls `release` on another thread, for what takes too long to free on the loop. */
void heap_release_later(void (*release)(void *data), void *data);

#define HEAP_BURST_BYTES 65536

#endif
