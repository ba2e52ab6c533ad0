#include "serve/commit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "serve/rounds.h"
#include "serve/upkeep.h"
#include "serve/watch.h"
#include "store/owned_sample.h"

struct commit {
    struct store_job job;
    struct daemon *daemon;
    struct sample_batch *batch;
    struct timeline_marks marks;
    struct visit *visits;
    intake_done done;
    void *context;
};

static int run(struct store_job *job, struct store *store, struct error *err)
{
    const struct commit *commit = (struct commit *)job;
    if (store_append(store, commit->batch, err) ||
        (commit->batch->count > 0 && store_note_arrival(store, &commit->marks, err)))
        return -1;
    return watch_run(commit->daemon, commit->visits, store, err);
}

/* A full disk fails every write, so only the changes are logged. */
static void note_health(struct daemon *daemon, const struct error *failure)
{
    const bool was_failing = daemon->store_failure.code != ERROR_NONE;
    if (failure && failure->code == ERROR_TOO_LARGE)
        return;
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
    for (size_t i = 0; i < commit->batch->channel_count; i++) {
        const struct batch_channel *named = commit->batch->channels[i];
        named->channel->is_ahead = named->last > time_add(commit->marks.newest, RECENT_AHEAD);
    }
    upkeep_note_memory(daemon, (size_t)commit->batch->bytes);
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

static int check_size(const struct settings *settings, const struct sample_batch *batch,
                      struct error *err)
{
    const int64_t largest = store_largest_write(settings->max_size);
    char size[UNITS_TEXT_SIZE];
    if (batch->bytes <= largest)
        return 0;
    return error_set(err, ERROR_TOO_LARGE,
                     "with a max_size of %s, one write may hold about %" PRId64
                     " samples; split it up",
                     size_format(settings->max_size, size), largest / SAMPLE_STORED_BYTES);
}

int commit_samples(struct daemon *daemon, struct sample_batch *batch, bool importing,
                   intake_done done, void *context, struct error *err)
{
    if (check_size(daemon->settings, batch, err) ||
        catalog_resolve(&daemon->catalog, batch, store_most_channels(daemon->settings->max_size),
                        err))
        return -1;
    const struct timeline now = clock_timeline();
    struct commit *commit = malloc(sizeof *commit);
    if (!commit)
        return error_no_memory(err);
    *commit = (struct commit){
        .job = {.run = run, .done = end, .need.bytes = batch->bytes},
        .daemon = daemon,
        .batch = batch,
        .marks = {now.time, now.steps},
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
