#include "loop/heap.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/times.h"
#include "loop/clock.h"

#define LARGE_BLOCK (256 << 10)
#define TRIM_AFTER (500 * MILLISECOND)

static uv_timer_t timer;

void heap_start(uv_loop_t *loop)
{
    /* A fixed threshold makes malloc() return large blocks to the system at once. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    mallopt(M_TRIM_THRESHOLD, LARGE_BLOCK);
    mallopt(M_MXFAST, 0); /* Or each thread would keep the small blocks of its largest request. */
    uv_timer_init(loop, &timer);
}

static void trim(uv_timer_t *unused)
{
    (void)unused;
    malloc_trim(0);
}

void heap_note_freed(size_t bytes)
{
    if (bytes >= HEAP_BURST_BYTES && timer.loop)
        clock_set_timer(&timer, trim, TRIM_AFTER);
}

struct garbage {
    uv_work_t job;
    void (*release)(void *data);
    void *data;
};

static void release_off_loop(uv_work_t *job)
{
    const struct garbage *garbage = (struct garbage *)job;
    garbage->release(garbage->data);
}

static void after_release(uv_work_t *job, int status)
{
    (void)status;
    free(job);
    heap_note_freed(HEAP_BURST_BYTES);
}

void heap_release_later(void (*release)(void *data), void *data)
{
    struct garbage *garbage = timer.loop ? malloc(sizeof *garbage) : NULL;
    if (!garbage) {
        release(data);
        return;
    }
    *garbage = (struct garbage){.release = release, .data = data};
    uv_queue_work(timer.loop, &garbage->job, release_off_loop, after_release);
}
