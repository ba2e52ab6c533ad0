#include "serve/change.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "serve/events.h"
#include "serve/rounds.h"
#include "serve/watch.h"

json_t *change_entry(const char *cause, const struct verdict *verdict)
{
    const int64_t now = clock_wall();
    json_t *entry = json_pack("{s:o, s:s}", "time",
                              message_time(now - time_phase(now, MILLISECOND)), "cause", cause);
    if (verdict)
        verdict_report(verdict, entry);
    return entry;
}

json_t *change_reply(const char *name, json_t *entry)
{
    json_t *reply = json_pack("{s:s}", "model", name);
    json_object_update(reply, entry);
    return reply;
}

/* The model is loaded from the very bytes that are stored, as it will be after a restart. */
static int promote(struct change *change, struct store *store, struct error *err)
{
    struct standing *standing = &change->standing;
    if (standing->pinned) {
        struct verdict pinned = {.outcome = VERDICT_REFUSED};
        snprintf(pinned.reason, sizeof pinned.reason,
                 "version %" PRId64 " is pinned until \"resume\"", standing->serving);
        verdict_report(&pinned, change->entry);
        return 0;
    }
    change->served = served_create(&change->stored, &change->refusal);
    if (!change->served)
        return 0;
    if (store_save_model(store, change->name, &change->served->stored, err))
        return error_prefix(err, "save model %s", change->name);
    if (!change->sight.is_in_doubt)
        standing->predecessor = standing->serving;
    standing->serving = change->served->stored.version;
    return 0;
}

static struct served *find_earlier(struct change *change, struct store_reader *reader,
                                   struct error *err)
{
    const struct standing *standing = &change->standing;
    if (change->kind == CHANGE_UNDO &&
        (standing->serving != change->version || !standing->predecessor)) {
        error_set(err, ERROR_BUSY, "another version serves by now");
        return NULL;
    }
    if (change->kind == CHANGE_ROLLBACK && change->version)
        return served_read(reader, change->name, change->version, err);
    if (standing->predecessor)
        return served_read(reader, change->name, standing->predecessor, err);
    const int64_t earlier = store_find_earlier(reader, change->name, standing->serving, err);
    if (earlier == 0)
        error_set(err, ERROR_BAD_REQUEST,
                  "model \"%s\" has no version before %" PRId64 " to go back to", change->name,
                  standing->serving);
    return earlier > 0 ? served_read(reader, change->name, earlier, err) : NULL;
}

static int roll_back(struct change *change, struct store *store, struct error *err)
{
    struct standing *standing = &change->standing;
    struct error refusal;
    change->served = find_earlier(change, store_reader(store), &refusal);
    if (!change->served) {
        change->refusal = refusal;
        return 0;
    }
    if (change->served->stored.version < standing->serving &&
        store_mark_undone(store, change->name, standing->serving, err))
        return -1;
    json_object_set_new(change->entry, "replaced", json_integer(standing->serving));
    standing->serving = change->served->stored.version;
    standing->predecessor = 0;
    standing->pinned = change->kind == CHANGE_ROLLBACK;
    return 0;
}

static int add_entry(const struct change *change, struct store *store, struct error *err)
{
    json_object_set_new(change->entry, "version", json_integer(change->standing.serving));
    char *text = json_dumps(change->entry, JSON_COMPACT);
    const int result =
        text ? store_add_history(store, change->name, text, err) : error_no_memory(err);
    free(text);
    return result;
}

/* A refusal is no failure of the job, which would undo the writes that share its transaction. */
static int run(struct store_job *job, struct store *store, struct error *err)
{
    struct change *change = (struct change *)job;
    struct following *following = &change->daemon->following;
    struct standing *standing = &change->standing;
    if (store_read_standing(store_reader(store), change->name, standing, err))
        return -1;
    following_look(following, store, change->name, change->now, EVALUATOR_NO_CHANGE,
                   &change->sight);
    if (change->kind == CHANGE_PROMOTE && promote(change, store, err))
        return -1;
    if ((change->kind == CHANGE_ROLLBACK || change->kind == CHANGE_UNDO) &&
        roll_back(change, store, err))
        return -1;
    if (change->kind == CHANGE_PAUSE)
        standing->paused = true;
    if (change->kind == CHANGE_RESUME)
        standing->paused = standing->pinned = false;
    if (change->refusal.code != ERROR_NONE)
        return 0;
    if (store_save_standing(store, change->name, standing, err) ||
        (change->entry && add_entry(change, store, err)) ||
        (change->served && following_hand_over(following, store, change->name, change->now, err)))
        return -1;
    if (change->served)
        following_look(following, store, change->name, change->now, EVALUATOR_NO_CHANGE,
                       &change->sight);
    return 0;
}

static void take_effect(struct change *change, struct model *model)
{
    struct daemon *daemon = change->daemon;
    model->pinned = change->standing.pinned;
    model->paused = change->standing.paused;
    if (change->entry) {
        journal_add_round(&model->journal, change->entry);
        events_publish_round(daemon, change->name, change->entry);
    }
    if (change->kind == CHANGE_RESUME)
        model->schedule.not_before = 0;
    if (change->served) {
        model_serve(model, served_retain(change->served));
        events_publish_model(daemon, model);
        upkeep_note_memory(daemon, 4 * change->served->stored.size);
    }
    if (change->kind == CHANGE_ROLLBACK || change->kind == CHANGE_UNDO) {
        log_warning("model %s: rolled back to version %" PRId64 ": %s", change->name,
                    change->standing.serving,
                    json_string_value(json_object_get(change->entry, "reason")));
        rounds_abandon(daemon, model, "abandoned for a rollback");
        model_keep_report(model, change->entry);
        if (model->outdated)
            model->schedule = (struct schedule){0};
    }
    if (change->kind == CHANGE_PAUSE)
        rounds_abandon(daemon, model, "abandoned for a pause");
    watch_apply(daemon, change->name, &change->sight);
    watch_wake(daemon);
    rounds_reconsider(daemon);
}

static void end(struct store_job *job, const struct error *failure)
{
    struct change *change = (struct change *)job;
    struct error removed;
    struct model *model = model_find(change->daemon, change->name, &removed);
    if (!failure && change->refusal.code != ERROR_NONE)
        failure = &change->refusal;
    if (!failure && model)
        take_effect(change, model);
    if (change->done)
        change->done(change, failure);
    stored_model_free(&change->stored);
    json_decref(change->entry);
    served_release(change->served);
    sight_free(&change->sight);
    free(change);
}

struct change *change_create(struct daemon *daemon, const char *name, enum change_kind kind,
                             struct error *err)
{
    struct change *change = calloc(1, sizeof *change);
    if (!change) {
        error_no_memory(err);
        return NULL;
    }
    change->job.run = run;
    change->job.done = end;
    change->daemon = daemon;
    change->kind = kind;
    change->now = clock_rows_until();
    snprintf(change->name, sizeof change->name, "%s", name);
    return change;
}

void change_submit(struct change *change)
{
    change->job.need.bytes = (int64_t)change->stored.size;
    writer_submit(change->daemon->writer, &change->job);
}
