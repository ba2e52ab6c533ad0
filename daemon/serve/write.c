/* The `write` operation: samples go to the store, and are acknowledged once on the disk. */
#include <stdlib.h>

#include "base/times.h"
#include "protocol/limits.h"
#include "serve/call.h"
#include "serve/clock.h"
#include "serve/connection.h"
#include "serve/log.h"
#include "serve/rounds.h"
#include "serve/watch.h"

/* Samples that may wait for the disk, from all clients together. */
#define MOST_BACKLOG 2000000

struct commit {
    struct store_job job;
    struct call *call;
    struct visit *visits;
};

static int read_values(struct call *call, const json_t *object, struct error *err)
{
    struct sample sample = {.time = call->arrived_at};
    if (fields_read_time(object, "time", &sample.time, err))
        return -1;
    json_t *values = json_object_get(object, "values");
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *name = json_object_iter_key(at);
        if (fields_read_value(json_object_iter_value(at), &sample, err))
            return error_prefix(err, "the value of \"%.512s\"", name);
        if (sample_batch_add(&call->batch, name, &sample, err))
            return -1;
    }
    return 0;
}

static int read_list_item(struct call *call, json_t *item, struct error *err)
{
    static const struct field fields[] = {
        {"time", FIELD_TIME, false},
        {"values", FIELD_OBJECT, true},
        {0},
    };
    if (!json_is_object(item))
        return error_set(err, ERROR_BAD_REQUEST, "expected an object with \"values\"");
    return fields_check(item, fields, err) ? -1 : read_values(call, item, err);
}

static int prepare(struct call *call, struct error *err)
{
    const json_t *request = call->request;
    const json_t *list = json_object_get(request, "samples");
    const bool has_values = json_object_get(request, "values");
    if (list && (has_values || json_object_get(request, "time")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "with \"samples\", each of them has its own \"time\" and \"values\"");
    if (!list && !has_values && !json_object_get(request, "import_end"))
        return error_set(err, ERROR_BAD_REQUEST, "a write needs \"values\" or \"samples\"");

    if (read_values(call, request, err))
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (read_list_item(call, json_array_get(list, i), err))
            return error_prefix(err, "samples[%zu]", i);
    }
    /* Freeing many values takes as long as parsing them, and here may be off the loop. */
    json_object_del(call->request, "samples");
    json_object_del(call->request, "values");
    return 0;
}

static int check_not_ahead(const struct call *call, struct error *err)
{
    const int64_t now = clock_wall();
    if (!clock_is_trusted(now, call->daemon->catalog.newest_arrival))
        return 0;
    for (size_t i = 0; i < call->batch.channel_count; i++) {
        const struct batch_channel *channel = call->batch.channels[i];
        char dated[TIME_TEXT_SIZE], shown[TIME_TEXT_SIZE];
        if (channel->last > now + LIMIT_AHEAD_MINUTES * MINUTE)
            return error_set(err, ERROR_BAD_REQUEST,
                             "a sample of \"%s\" is dated %s, more than %d minutes ahead of the "
                             "clock (%s); check the sender's clock and time zone",
                             channel->name, time_format(channel->last, dated), LIMIT_AHEAD_MINUTES,
                             time_format(now - time_phase(now, SECOND), shown));
    }
    return 0;
}

static int run_commit(struct store_job *job, struct store *store, struct error *err)
{
    const struct commit *commit = (struct commit *)job;
    struct call *call = commit->call;
    if (store_append(store, &call->batch, call->arrived_at, err))
        return -1;
    return watch_run(call->daemon, commit->visits, store, err);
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

static void take_in(struct daemon *daemon, const struct call *call)
{
    catalog_apply(&daemon->catalog, &call->batch);
    recent_apply(daemon->recent, &call->batch, clock_wall());
    if (call->batch.count > 0 && call->arrived_at > daemon->catalog.newest_arrival)
        daemon->catalog.newest_arrival = call->arrived_at;

    const json_t *import_end = json_object_get(call->request, "import_end");
    struct connection *connection = call->connection;
    if (json_is_false(import_end) && !connection->importing_since)
        connection->importing_since = clock_monotonic();
    if (json_is_true(import_end)) {
        connection->importing_since = 0;
        rounds_end_import(daemon);
    }
    rounds_reconsider(daemon);
}

static void after_commit(struct store_job *job, const struct error *failure)
{
    struct call *call = ((struct commit *)job)->call;
    if (call->batch.count > 0)
        note_health(call->daemon, failure);
    if (!failure)
        take_in(call->daemon, call);
    watch_end(call->daemon, ((struct commit *)job)->visits, !failure);
    if (failure)
        call_fail(call, failure);
    else
        call_reply(call, json_pack("{s:I}", "stored", (json_int_t)call->batch.count));
    free(job);
}

static int start(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    if (writer_backlog(daemon->writer) > MOST_BACKLOG)
        return error_set(err, ERROR_BUSY,
                         "more than %d samples are waiting for the disk; send these again later",
                         MOST_BACKLOG);
    if (check_not_ahead(call, err) ||
        catalog_resolve(&daemon->catalog, &call->batch, LIMIT_CHANNELS, err))
        return -1;
    struct commit *commit = malloc(sizeof *commit);
    if (!commit)
        return error_no_memory(err);
    commit->call = call;
    commit->visits = watch_plan(daemon, &call->batch,
                                json_is_false(json_object_get(call->request, "import_end")));
    commit->job.run = run_commit;
    commit->job.done = after_commit;
    commit->job.samples = call->batch.count;
    writer_submit(daemon->writer, &commit->job);
    return 0;
}

const struct operation write_operation = {
    .name = "write",
    .fields =
        (const struct field[]){
            {"time", FIELD_TIME, false},
            {"values", FIELD_OBJECT, false},
            {"samples", FIELD_LIST, false},
            {"import_end", FIELD_FLAG, false},
            {0},
        },
    .pipelined = true,
    .prepare = prepare,
    .start = start,
};
