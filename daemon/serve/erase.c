/* The `erase` operation. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/times.h"
#include "loop/log.h"
#include "serve/call.h"
#include "serve/rounds.h"
#include "serve/watch.h"
#include "store/owned_sample.h"

struct erasing {
    struct store_job job;
    struct call *call;
    struct erasure erasure;
};

static void free_erasing(void *data)
{
    struct erasing *erasing = data;
    sample_release(&erasing->erasure.newest);
    free(erasing);
}

static int run(struct store_job *job, struct store *store, struct error *err)
{
    return store_erase(store, &((struct erasing *)job)->erasure, err);
}

/* Models that learned from the samples train again, as after an import. */
static void take_effect(struct daemon *daemon, struct erasure *erasure)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    log_info("erased %" PRId64 " samples of %s, from %s to %s", erasure->count,
             erasure->channel->name, time_format(erasure->from, from),
             time_format(erasure->to, to));
    catalog_erase(&daemon->catalog, erasure);
    recent_erase(daemon->recent, erasure->channel->name, erasure->from, erasure->to);
    watch_note_change(daemon, erasure->from);
    rounds_end_import(daemon);
    rounds_reconsider(daemon);
}

static void end(struct store_job *job, const struct error *failure)
{
    struct erasing *erasing = (struct erasing *)job;
    struct erasure *erasure = &erasing->erasure;
    if (failure) {
        call_fail(erasing->call, failure);
        return;
    }
    if (erasure->count > 0)
        take_effect(erasing->call->daemon, erasure);
    call_reply(erasing->call, json_pack("{s:s, s:I}", "channel", erasure->channel->name, "erased",
                                        (json_int_t)erasure->count));
}

static int start(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    struct erasure erasure = {0};
    if (fields_read_span(call->request, &erasure.from, &erasure.to, err))
        return -1;
    erasure.channel = catalog_expect(&daemon->catalog, call_text(call, "channel"), err);
    if (!erasure.channel)
        return -1;
    struct erasing *erasing = call->data = malloc(sizeof *erasing);
    if (!erasing)
        return error_no_memory(err);
    call->release = free_erasing;
    *erasing = (struct erasing){{.run = run, .done = end}, call, erasure};
    intake_flush(&daemon->sources.intake);
    writer_submit(daemon->writer, &erasing->job);
    return 0;
}

const struct operation erase_operation = {
    .name = "erase",
    .fields = (const struct field[]){{"channel", FIELD_TEXT, true},
                                     {"from", FIELD_TIME, true},
                                     {"to", FIELD_TIME, true},
                                     {0}},
    .privileged = true,
    .start = start,
};
