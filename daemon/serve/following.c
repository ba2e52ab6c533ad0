#include "serve/following.h"

#include <stdlib.h>

#include "loop/log.h"
#include "serve/served.h"

/* Of one look. More would overrun a subscriber after an import. The newest are kept. */
#define MOST_EVENTS 1000

/* It has its own copies of the versions, because the loop's are counted without a lock. */
struct followed {
    struct served *serving, *predecessor;
    struct evaluator *evaluator; /* NULL if there is no version. */
    int64_t saved_through;       /* Of the stored checkpoint. */
};

static void free_followed(void *value)
{
    struct followed *followed = value;
    if (!followed)
        return;
    evaluator_free(followed->evaluator);
    served_release(followed->serving);
    served_release(followed->predecessor);
    free(followed);
}

void following_clear(struct following *following)
{
    name_map_clear(&following->by_model, free_followed);
}

void sight_free(struct sight *sight)
{
    eval_snapshot_free(sight->snapshot);
    json_decref(sight->events);
    *sight = (struct sight){0};
}

static struct followed *find(struct following *following, const struct store *store,
                             const char *name)
{
    if (following->rollbacks != store_rollbacks(store))
        following_clear(following);
    following->rollbacks = store_rollbacks(store);
    return name_map_get(&following->by_model, name);
}

static struct evaluator_models models_of(const struct followed *followed)
{
    return (struct evaluator_models){followed->serving->bundle,
                                     followed->predecessor ? followed->predecessor->bundle : NULL};
}

/* *as_stored is false if the version that should serve is damaged, and an older one stands in. */
static struct followed *load(struct store_reader *reader, const char *name, bool *as_stored,
                             struct error *err)
{
    struct standing standing;
    struct followed *followed = calloc(1, sizeof *followed);
    if (!followed) {
        error_no_memory(err);
        return NULL;
    }
    if (store_read_standing(reader, name, &standing, err) ||
        served_load(reader, name, standing.serving, false, &followed->serving, err)) {
        free_followed(followed);
        return NULL;
    }
    *as_stored = followed->serving && followed->serving->stored.version == standing.serving;
    if (*as_stored && standing.predecessor)
        followed->predecessor = served_read(reader, name, standing.predecessor, err);
    return followed;
}

/* Takes over `followed`, and frees any that it replaces. */
static struct followed *keep(struct following *following, const char *name,
                             struct followed *followed, struct error *err)
{
    struct followed *old = name_map_get(&following->by_model, name);
    if ((followed->serving && !followed->evaluator) ||
        name_map_put(&following->by_model, name, followed, err)) {
        free_followed(followed);
        return NULL;
    }
    free_followed(old);
    return followed;
}

static struct followed *resume(struct following *following, struct store_reader *reader,
                               const char *name, int64_t now, struct error *err)
{
    bool as_stored;
    struct followed *followed = load(reader, name, &as_stored, err);
    if (!followed)
        return NULL;
    const struct sample_source source = store_reader_source(reader);
    size_t size;
    void *checkpoint = followed->serving ? store_read_checkpoint(reader, name, &size, err) : NULL;
    if (checkpoint)
        followed->evaluator = evaluator_resume(models_of(followed), checkpoint,
                                               as_stored ? size : 0, &source, now, err);
    if (followed->evaluator)
        followed->saved_through = evaluator_checkpoint(followed->evaluator)->through;
    free(checkpoint);
    return keep(following, name, followed, err);
}

static void add_events(struct sight *sight, const char *name, const json_t *events)
{
    const size_t count = json_array_size(events);
    if (count > 0 && !sight->events)
        sight->events = json_array();
    for (size_t i = count > MOST_EVENTS ? count - MOST_EVENTS : 0; i < count; i++) {
        json_t *event =
            json_pack("{s:s, s:I}", "model", name, "version", (json_int_t)sight->version);
        json_object_update(event, json_array_get(events, i));
        json_array_append_new(sight->events, event);
    }
}

static int look(struct followed *followed, struct store_reader *reader, const char *name,
                int64_t now, int64_t changed, struct sight *sight, struct error *err)
{
    const struct sample_source source = store_reader_source(reader);
    json_t *events = json_array();
    const int result = evaluator_update(followed->evaluator, &source, now, changed, events, err);
    sight->version = followed->serving->stored.version;
    add_events(sight, name, events);
    json_decref(events);
    if (result)
        return -1;
    sight->is_in_doubt = evaluator_is_in_doubt(followed->evaluator);
    sight->calls_for_rollback = evaluator_calls_for_rollback(followed->evaluator, &sight->verdict);
    sight->snapshot =
        eval_snapshot_copy(evaluator_snapshot(followed->evaluator), followed->serving->bundle, err);
    return sight->snapshot ? 0 : -1;
}

void following_look(struct following *following, struct store *store, const char *name, int64_t now,
                    int64_t changed, struct sight *sight)
{
    struct error err;
    eval_snapshot_free(sight->snapshot);
    sight->snapshot = NULL;
    sight->is_in_doubt = sight->calls_for_rollback = false;
    struct followed *followed = find(following, store, name);
    if (!followed)
        followed = resume(following, store_reader(store), name, now, &err);
    const bool failed = !followed || (followed->evaluator && look(followed, store_reader(store),
                                                                  name, now, changed, sight, &err));
    if (failed && !following->has_complained)
        log_error("model %s: its labels cannot be followed, so predictions go uncorrected: %s",
                  name, err.message);
    if (failed)
        following_clear(following);
    following->has_complained = failed;
}

static int save(struct followed *followed, struct store *store, const char *name, struct error *err)
{
    const struct error_tracker *checkpoint = evaluator_checkpoint(followed->evaluator);
    followed->saved_through = checkpoint->through;
    return store_save_checkpoint(store, name, checkpoint,
                                 error_tracker_size(followed->serving->bundle), err);
}

int following_save(struct following *following, struct store *store, const char *name,
                   struct error *err)
{
    struct followed *followed = find(following, store, name);
    if (!followed || !followed->evaluator ||
        evaluator_checkpoint(followed->evaluator)->through == followed->saved_through)
        return 0;
    return save(followed, store, name, err);
}

int following_hand_over(struct following *following, struct store *store, const char *name,
                        int64_t now, struct error *err)
{
    const struct followed *old = find(following, store, name);
    const struct sample_source source = store_reader_source(store_reader(store));
    bool as_stored;
    struct followed *followed = load(store_reader(store), name, &as_stored, err);
    if (!followed)
        return -1;
    if (followed->serving)
        followed->evaluator =
            evaluator_start(models_of(followed), old ? old->evaluator : NULL, &source, now, err);
    followed = keep(following, name, followed, err);
    if (!followed)
        return -1;
    return followed->evaluator ? save(followed, store, name, err) : 0;
}
