#include "serve/removal.h"

#include <stdlib.h>

#include "store/owned_sample.h"

struct removing {
    struct store_job job;
    struct daemon *daemon;
    struct removal removal;
    struct erasure erasure; /* The part that is with the writer. */
};

static int run(struct store_job *job, struct store *store, struct error *err)
{
    return store_erase(store, &((struct removing *)job)->erasure, err);
}

static void take_in(struct removing *removing)
{
    struct daemon *daemon = removing->daemon;
    struct erasure *erasure = &removing->erasure;
    removing->removal.count += erasure->count;
    catalog_erase(&daemon->catalog, erasure);
    recent_erase(daemon->recent, removing->removal.channel->name, erasure->from, erasure->reached);
}

static void end(struct store_job *job, const struct error *failure)
{
    struct removing *removing = (struct removing *)job;
    struct erasure *erasure = &removing->erasure;
    struct error stopping;
    if (!failure)
        take_in(removing);
    const bool has_more = !failure && erasure->reached < erasure->to;
    if (has_more && !removing->daemon->stopping) {
        erasure->from = erasure->reached + 1;
        writer_submit(removing->daemon->writer, job);
        return;
    }
    error_set(&stopping, ERROR_BUSY, "tanhd is stopping");
    removing->removal.done(&removing->removal, has_more ? &stopping : failure);
    sample_release(&erasure->newest);
    free(removing);
}

int removal_start(struct daemon *daemon, const struct removal *removal, struct error *err)
{
    struct removing *removing = malloc(sizeof *removing);
    if (!removing)
        return error_no_memory(err);
    *removing = (struct removing){
        .job = {.run = run, .done = end, .need.frees = true},
        .daemon = daemon,
        .removal = *removal,
        .erasure = {removal->channel->id, removal->from, removal->to,
                    .is_routine = removal->is_routine},
    };
    writer_submit(daemon->writer, &removing->job);
    return 0;
}
