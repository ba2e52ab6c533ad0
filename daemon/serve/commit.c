#include "serve/commit.h"

#include <stdlib.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "serve/rounds.h"
#include "serve/watch.h"

struct commit {
    struct store_job job;
    struct daemon *daemon;
    struct sample_batch *batch;
    int64_t arrived_at;
    struct visit *visits;
    intake_done done;
    void *context;
};

static int run(struct store_job *job, struct store *store, struct error *err)
{
    const struct commit *commit = (struct commit *)job;
    if (store_append(store, commit->batch, commit->arrived_at, err))
        return -1;
    return watch_run(commit->daemon, commit->visits, store, err);
}

/* A full disk fails every write, so only the changes are logged. */
static void note_health(struct daemon *daemon, const struct error *failure)
{
    const bool was_failing = daemon->store_failure.code != ERROR_NONE;
    if (failure && !was_failing)
        log_error("refusing samples: %s", failure->message);
    else if (!failure && was_failing)
        log_info("storing samples again");
    if (failure)
        daemon->store_failure = *failure;
    else
        daemon->store_failure.code = ERROR_NONE;
}

static void take_in(struct daemon *daemon, const struct commit *commit)
{
    catalog_apply(&daemon->catalog, commit->batch);
    recent_apply(daemon->recent, commit->batch, clock_wall());
    if (commit->batch->count > 0 && commit->arrived_at > daemon->catalog.newest_arrival)
        daemon->catalog.newest_arrival = commit->arrived_at;
    rounds_reconsider(daemon);
}

static void end(struct store_job *job, const struct error *failure)
{
    struct commit *commit = (struct commit *)job;
    if (commit->batch->count > 0)
        note_health(commit->daemon, failure);
    if (!failure)
        take_in(commit->daemon, commit);
    watch_end(commit->daemon, commit->visits, !failure);
    commit->done(commit->context, failure);
    free(commit);
}

int commit_samples(struct daemon *daemon, struct sample_batch *batch, bool importing,
                   intake_done done, void *context, struct error *err)
{
    if (catalog_resolve(&daemon->catalog, batch, LIMIT_CHANNELS, err))
        return -1;
    struct commit *commit = malloc(sizeof *commit);
    if (!commit)
        return error_no_memory(err);
    *commit = (struct commit){
        .job = {.run = run, .done = end, .samples = batch->count},
        .daemon = daemon,
        .batch = batch,
        .arrived_at = clock_wall(),
        .visits = watch_plan(daemon, batch, importing),
        .done = done,
        .context = context,
    };
    writer_submit(daemon->writer, &commit->job);
    return 0;
}

static int commit_for_sources(void *daemon, struct sample_batch *batch, intake_done done,
                              void *context, struct error *err)
{
    return commit_samples(daemon, batch, false, done, context, err);
}

struct intake_host commit_host(struct daemon *daemon)
{
    return (struct intake_host){&daemon->loop,   &daemon->catalog,   &daemon->settings,
                                &daemon->recent, commit_for_sources, daemon};
}
