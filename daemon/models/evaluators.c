#include "models/evaluators.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop/log.h"
#include "protocol/reports.h"
#include "store/mark_table.h"

/* Of one update. More would overrun a subscriber after an import. The newest are kept. */
#define MOST_FINDINGS 1000

/* A predecessor only scores new labels. With more models than this, its networks are read from the
 * store each time, which takes about as long as finding the labels and halves a model's memory. */
#define MOST_MODELS_WITH_ALL_IN_MEMORY 16

#define WELL_BACK MINUTE
#define UNSAVED INT64_MAX

struct entry {
    struct model_version *serving;
    struct model_bundle *predecessor; /* Or NULL. Its `model` is NULL while that is not needed. */
    int64_t predecessor_number;
    struct fleet *fleet;
    bool stands_in;              /* For a newer version, which should serve but is damaged. */
    struct evaluator *evaluator; /* NULL without a version, and after a failure. */
    int64_t saved_through;       /* Of the stored checkpoint, or UNSAVED. */
    int64_t checked_at;
    bool corrects;
    char name[NAME_SIZE];
};

static void empty_entry(struct entry *entry)
{
    evaluator_free(entry->evaluator);
    model_version_release(entry->serving);
    model_bundle_free(entry->predecessor);
    entry->evaluator = NULL;
    entry->serving = NULL;
    entry->predecessor = NULL;
}

static void free_entry(void *entry)
{
    empty_entry(entry);
    fleet_release(((struct entry *)entry)->fleet);
    free(entry);
}

void evaluators_clear(struct evaluators *evaluators)
{
    name_map_clear(&evaluators->by_model, free_entry);
    name_map_clear(&evaluators->uncorrected, NULL);
}

/* An entry that has no version is read from the store whenever it is used. */
static struct entry *find(struct evaluators *evaluators, const struct store *store,
                          const char *name, struct error *err)
{
    if (evaluators->rollbacks != store_rollbacks(store))
        name_map_clear(&evaluators->by_model, free_entry);
    evaluators->rollbacks = store_rollbacks(store);
    struct entry *entry = name_map_get(&evaluators->by_model, name);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (!entry || name_map_put(&evaluators->by_model, name, entry, err)) {
        free(entry);
        error_no_memory(err);
        return NULL;
    }
    snprintf(entry->name, sizeof entry->name, "%s", name);
    entry->corrects = !name_map_get(&evaluators->uncorrected, name);
    return entry;
}

/* A monitor has no labels, and so no evaluator. */
static bool has_labels(const struct entry *entry)
{
    return entry->serving && !entry->serving->spec->is_monitor;
}

/* One that cannot be read, or is a monitor, is done without. */
static void read_predecessor(struct entry *entry, struct store_reader *reader, int64_t number)
{
    struct error err;
    struct stored_model stored = {0};
    const bool is_there = number > 0 &&
                          store_read_model(reader, entry->name, number, &stored, &err) == 1 &&
                          stored.version == number;
    entry->predecessor = is_there ? model_bundle_load(stored.file, stored.size, &err) : NULL;
    if (entry->predecessor && entry->predecessor->monitor) {
        model_bundle_free(entry->predecessor);
        entry->predecessor = NULL;
    }
    entry->predecessor_number = number;
    stored_model_free(&stored);
}

static void unload_predecessor(const struct evaluators *evaluators, const struct entry *entry)
{
    if (!entry->predecessor || evaluators->model_count <= MOST_MODELS_WITH_ALL_IN_MEMORY)
        return;
    tanhd_model_free(entry->predecessor->model);
    entry->predecessor->model = NULL;
}

/* If it can no longer be read, the evaluator has to begin again without it. */
static void reload_predecessor(struct entry *entry, struct store_reader *reader)
{
    if (!entry->predecessor || entry->predecessor->model)
        return;
    struct error err;
    struct tanhd_error cause;
    struct stored_model stored = {0};
    if (store_read_model(reader, entry->name, entry->predecessor_number, &stored, &err) == 1 &&
        stored.version == entry->predecessor_number)
        entry->predecessor->model = tanhd_model_load(stored.file, stored.size, &cause);
    stored_model_free(&stored);
    if (!entry->predecessor->model)
        empty_entry(entry);
}

static int read_versions(struct entry *entry, struct store_reader *reader, bool logs_damage,
                         struct error *err)
{
    struct deployment deployment;
    if (entry->serving)
        return 0;
    if (store_read_deployment(reader, entry->name, &deployment, err) ||
        model_version_load(reader, entry->name, deployment.serving, logs_damage, &entry->serving,
                           err))
        return -1;
    entry->stands_in = model_version_number(entry->serving) != deployment.serving;
    read_predecessor(entry, reader,
                     has_labels(entry) && !entry->stands_in ? deployment.predecessor : 0);
    return 0;
}

static struct evaluator_models models_of(const struct entry *entry)
{
    return (struct evaluator_models){entry->serving->bundle, entry->predecessor, entry->corrects,
                                     fleet_committee(entry->fleet, entry->serving)};
}

static int resume(struct entry *entry, struct store_reader *reader, int64_t now, struct error *err)
{
    if (entry->evaluator || !has_labels(entry))
        return 0;
    const struct sample_source source = store_marked_source(reader, entry->name);
    size_t size;
    void *checkpoint = store_read_checkpoint(reader, entry->name, &size, err);
    if (checkpoint)
        entry->evaluator = evaluator_resume(models_of(entry), checkpoint,
                                            entry->stands_in ? 0 : size, &source, now, err);
    if (entry->evaluator) {
        const struct error_tracker *resumed = evaluator_checkpoint(entry->evaluator);
        const bool is_stored = size == error_tracker_size(entry->serving->bundle) &&
                               memcmp(checkpoint, (const void *)resumed, size) == 0;
        entry->saved_through = is_stored || entry->stands_in ? resumed->through : UNSAVED;
    }
    free(checkpoint);
    if (!entry->evaluator)
        return -1;
    entry->checked_at = now;
    return evaluator_check_channels(entry->evaluator, &source, now, err);
}

/* An evaluator that goes by the other setting is resumed under this one. */
static int set_correction(struct evaluators *evaluators, struct entry *entry,
                          const struct model_settings *model, struct error *err)
{
    const bool corrects = model->correction == SETTINGS_CORRECTION_ON;
    if (corrects != entry->corrects) {
        evaluator_free(entry->evaluator);
        entry->evaluator = NULL;
        entry->corrects = corrects;
    }
    return corrects ? 0 : name_map_put(&evaluators->uncorrected, model->name, evaluators, err);
}

static void note_health(struct evaluators *evaluators, const char *name,
                        const struct error *failure)
{
    if (failure && !evaluators->has_complained)
        log_error("model %s: its labels cannot be followed, so predictions go uncorrected: %s",
                  name, failure->message);
    evaluators->has_complained = failure != NULL;
}

/* Goes back through the history as far as the last promotion. */
static bool count_refusal(void *refusals, const char *entry)
{
    struct error ignored;
    struct round_report report;
    json_t *json = json_loads(entry, 0, NULL);
    const bool goes_on = round_report_from_json(&report, json, &ignored) == 0 &&
                         report.verdict.outcome != VERDICT_PROMOTED;
    if (goes_on && strcmp(report.cause, "adopt") != 0)
        *(int64_t *)refusals += diagnosis_counts_refusal(&report.verdict);
    round_report_free(&report);
    json_decref(json);
    return goes_on;
}

int evaluators_load(struct evaluators *evaluators, struct store *store,
                    const struct settings *settings, int64_t now, struct model_state *states,
                    struct error *err)
{
    evaluators->model_count = settings->model_count;
    size_t cursor = 0;
    for (struct entry *entry; (entry = name_map_next(&evaluators->by_model, &cursor));)
        if (!settings_model(settings, entry->name, err))
            empty_entry(entry);

    name_map_clear(&evaluators->uncorrected, NULL);
    struct store_reader *reader = store_reader(store);
    for (size_t i = 0; i < settings->model_count; i++) {
        const char *name = settings->models[i].name;
        struct entry *entry = find(evaluators, store, name, err);
        if (!entry || set_correction(evaluators, entry, &settings->models[i], err))
            return -1;
        if (!entry->evaluator)
            reload_predecessor(entry, reader);
        if (store_read_deployment(reader, name, &states[i].deployment, err) ||
            read_versions(entry, reader, true, err))
            return -1;
        /* A history that cannot be read must not keep a model from serving. */
        store_read_history_back(reader, name, count_refusal, &states[i].refusals, err);
        states[i].serving = model_version_retain(entry->serving);
        note_health(evaluators, name, resume(entry, reader, now, err) ? err : NULL);
        if (entry->evaluator)
            states[i].snapshot = eval_snapshot_copy(evaluator_snapshot(entry->evaluator),
                                                    entry->serving->bundle, err);
        unload_predecessor(evaluators, entry);
    }
    return 0;
}

static int take_in(struct entry *entry, const struct sample_source *source, int64_t now,
                   struct eval_changes changes, struct findings *findings, struct error *err)
{
    const bool withdraws = changes.withdrawn != EVALUATOR_NO_CHANGE;
    const int is_renewed =
        withdraws ? evaluator_withdraw(entry->evaluator, source, now, changes.withdrawn, err) : 0;
    if (is_renewed < 0 ||
        evaluator_update(entry->evaluator, source, now, changes.written, findings, err))
        return -1;
    if (is_renewed)
        entry->saved_through = UNSAVED;
    const bool is_fresh = entry->checked_at <= now && now - EVAL_CHECK_INTERVAL < entry->checked_at;
    if (is_fresh && !withdraws && changes.written > now - WELL_BACK)
        return 0;
    entry->checked_at = now;
    return evaluator_check_channels(entry->evaluator, source, now, err);
}

static int update(struct entry *entry, struct store_reader *reader, int64_t now,
                  struct eval_changes changes, struct eval_result *result, struct error *err)
{
    reload_predecessor(entry, reader);
    if (read_versions(entry, reader, false, err) || resume(entry, reader, now, err))
        return -1;
    if (!has_labels(entry))
        return 0;
    const struct sample_source source = store_marked_source(reader, entry->name);
    struct findings *findings = &result->findings;
    const size_t first = findings->count;
    const int status = take_in(entry, &source, now, changes, findings, err);
    result->version = model_version_number(entry->serving);
    if (findings->count - first > MOST_FINDINGS) {
        memmove(findings->items + first, findings->items + findings->count - MOST_FINDINGS,
                MOST_FINDINGS * sizeof *findings->items);
        findings->count = first + MOST_FINDINGS;
    }
    for (size_t i = first; i < findings->count; i++)
        findings->items[i].version = result->version;
    if (status) {
        evaluator_free(entry->evaluator);
        entry->evaluator = NULL;
        return -1;
    }
    result->is_in_doubt = evaluator_is_in_doubt(entry->evaluator);
    result->calls_for_rollback = evaluator_calls_for_rollback(entry->evaluator, &result->verdict);
    result->snapshot =
        eval_snapshot_copy(evaluator_snapshot(entry->evaluator), entry->serving->bundle, err);
    return result->snapshot ? 0 : -1;
}

void evaluators_set_fleet(struct evaluators *evaluators, struct store *store, const char *name,
                          struct fleet *fleet)
{
    struct error err; /* The update meets the same failure. */
    struct entry *entry = find(evaluators, store, name, &err);
    if (!entry || entry->fleet == fleet)
        return;
    if (entry->evaluator)
        evaluator_set_committee(entry->evaluator, fleet_committee(fleet, entry->serving));
    fleet_release(entry->fleet);
    entry->fleet = fleet_retain(fleet);
}

void evaluators_update(struct evaluators *evaluators, struct store *store, const char *name,
                       int64_t now, struct eval_changes changes, struct eval_result *result)
{
    free(result->snapshot);
    result->snapshot = NULL;
    result->is_in_doubt = result->calls_for_rollback = false;
    struct error err;
    struct entry *entry = find(evaluators, store, name, &err);
    const bool failed = !entry || update(entry, store_reader(store), now, changes, result, &err);
    note_health(evaluators, name, failed ? &err : NULL);
    if (entry)
        unload_predecessor(evaluators, entry);
}

static int save(struct entry *entry, struct store *store, struct error *err)
{
    const struct error_tracker *checkpoint = evaluator_checkpoint(entry->evaluator);
    entry->saved_through = checkpoint->through;
    return store_save_checkpoint(store, entry->name, checkpoint,
                                 error_tracker_size(entry->serving->bundle), err);
}

int evaluators_save(struct evaluators *evaluators, struct store *store, const char *name,
                    struct error *err)
{
    struct entry *entry = find(evaluators, store, name, err);
    if (!entry || !entry->evaluator ||
        evaluator_checkpoint(entry->evaluator)->through == entry->saved_through)
        return 0;
    return save(entry, store, err);
}

int evaluators_deploy(struct evaluators *evaluators, struct store *store, const char *name,
                      const struct deployment *deployment, struct model_version *serving,
                      int64_t now, struct error *err)
{
    struct entry *entry = find(evaluators, store, name, err);
    if (!entry)
        return -1;
    if (serving->spec->is_monitor) {
        empty_entry(entry);
        entry->serving = model_version_retain(serving);
        return 0;
    }
    struct entry old = *entry;
    entry->serving = model_version_retain(serving);
    entry->stands_in = false;
    entry->checked_at = INT64_MIN;
    read_predecessor(entry, store_reader(store), deployment->predecessor);
    const struct sample_source source = store_marked_source(store_reader(store), entry->name);
    entry->evaluator = evaluator_start(models_of(entry), old.evaluator, &source, now, err);
    empty_entry(&old);
    return entry->evaluator ? save(entry, store, err) : -1;
}
