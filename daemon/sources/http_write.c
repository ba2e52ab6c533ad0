#include "sources/http_write.h"

#include "loop/clock.h"

#define SLICE_BYTES 8192

/* A long body is spread over several commits, and any of them may have failed. */
static void end_write(void *context, const struct error *failure)
{
    (void)failure;
    struct http_write *write = context;
    const struct intake *intake = write->intake;
    write->done(write, intake->failures != write->failures_before ? &intake->failure : NULL);
}

bool http_writes_advance(struct http_writes *queue, struct source *source)
{
    struct http_write *write = STAILQ_FIRST(queue);
    struct intake *intake = source->intake;
    if (!write || intake_is_full(intake))
        return false;
    if (!write->intake) {
        write->intake = intake;
        write->failures_before = intake->failures;
    }
    write->reader.sink = source_sink(source, clock_wall());
    if (write->position < write->body.size)
        write->position +=
            line_reader_read(&write->reader, write->body.bytes + write->position,
                             write->body.size - write->position, SLICE_BYTES, LINE_WHOLE);
    if (write->position == write->body.size) {
        STAILQ_REMOVE_HEAD(queue, link);
        intake_flush_then(intake, end_write, write);
    }
    return !STAILQ_EMPTY(queue);
}

void http_writes_abandon(struct http_writes *queue, const struct error *why)
{
    for (struct http_write *write; (write = STAILQ_FIRST(queue));) {
        STAILQ_REMOVE_HEAD(queue, link);
        write->done(write, why);
    }
}
