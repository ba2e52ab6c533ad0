#include "models/prediction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/sample_set.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"

#define CACHE_SAMPLES 500000 /* 16 MB at the most. */
#define SAMPLES_ON_LOOP                                                                            \
    20000 /* That a prediction may read there: some tenths of a millisecond.                       \
           */

#define FORMULA_WORK_ON_LOOP 50000 /* About as long. */

/* The specs that a model's predictions read: the serving version's, and its committee's. */
static size_t list_specs(const struct model *model,
                         const struct feature_spec *specs[MOST_PEERS + 1])
{
    size_t count = 0;
    for (; model->fleet && count < model->fleet->ranking.committee.count; count++)
        specs[count] = model->fleet->ranking.committee.members[count]->spec;
    if (model->serving)
        specs[count++] = model->serving->spec;
    return count;
}

int cache_planner_plan(const struct cache_planner *planner, struct error *err)
{
    const struct settings *settings = planner->registry->settings;
    struct cache *plan = cache_create(CACHE_SAMPLES, err);
    if (!plan)
        return -1;
    for (size_t i = 0; i < planner->registry->count; i++) {
        const struct model *model = planner->registry->models[i];
        if (model_is_monitor(model)) /* It is scored from the store. */
            continue;
        const struct feature_spec *specs[MOST_PEERS + 1];
        int result = cache_track(plan, model->settings->spec, settings, err);
        for (size_t k = list_specs(model, specs); result == 0 && k > 0; k--)
            result = cache_track(plan, specs[k - 1], settings, err);
        if (result) {
            cache_free(plan);
            return -1;
        }
    }
    samples_plan_cache(planner->samples, plan);
    return 0;
}

static void on_model(void *context, const struct model_event *event)
{
    const struct cache_planner *planner = context;
    const bool has_new_specs =
        event->kind == MODEL_RANKED || (event->kind == MODEL_DEPLOYED && event->has_new_version);
    if (!has_new_specs || model_is_monitor(event->model))
        return;
    const struct feature_spec *specs[MOST_PEERS + 1];
    bool is_covered = true;
    for (size_t k = list_specs(event->model, specs); is_covered && k > 0; k--)
        is_covered =
            cache_covers(planner->samples->plan, specs[k - 1], planner->registry->settings);
    struct error err;
    if (!is_covered && cache_planner_plan(planner, &err))
        log_warning("model %s: its predictions will have to read the store: %s",
                    event->model->settings->name, err.message);
}

void cache_planner_start(struct cache_planner *planner, struct registry *registry,
                         struct samples *samples)
{
    *planner = (struct cache_planner){registry, samples, {on_model, .context = planner}};
    registry_listen(registry, &planner->listener);
}

struct prediction *prediction_create(const struct model *model, int64_t time, struct error *err)
{
    struct model_version *version = model_predictor(model);
    const struct eval_snapshot *snapshot = model_predictor_snapshot(model);
    const struct feature_spec *spec = version->spec;
    struct prediction *prediction =
        malloc(sizeof *prediction + spec->value_count * sizeof(struct correction) +
               (spec->feature_count + spec->output_count) * sizeof(double));
    if (!prediction) {
        error_no_memory(err);
        return NULL;
    }
    *prediction = (struct prediction){
        .version = model_version_retain(version),
        .outdated = model->outdated,
        .time = time,
        .after = INT64_MIN,
        .corrections = (struct correction *)(prediction + 1),
    };
    memcpy(prediction->name, model->settings->name, strnlen(model->settings->name, NAME_SIZE - 1));
    prediction->features = (double *)(prediction->corrections + spec->value_count);
    prediction->outputs = prediction->features + spec->feature_count;
    eval_snapshot_correction(snapshot, version->bundle, time, prediction->corrections);
    /* After a reload, the snapshot is a moment behind the settings. */
    if (model->settings->correction == SETTINGS_CORRECTION_OFF && snapshot &&
        error_tracker_corrects(snapshot->after))
        eval_snapshot_correction(NULL, version->bundle, time, prediction->corrections);
    if (borrowing_create(&prediction->borrowing, model, time, err) == 0)
        return prediction;
    prediction_free(prediction);
    return NULL;
}

void prediction_free(struct prediction *prediction)
{
    if (!prediction)
        return;
    model_version_release(prediction->version);
    borrowing_free(prediction->borrowing);
    free(prediction->overrides);
    free(prediction->trajectory);
    cache_free(prediction->cache);
    uncommitted_free(&prediction->uncommitted);
    free(prediction);
}

struct estimate prediction_estimate(const struct prediction *prediction, size_t value)
{
    const struct feature_spec *spec = prediction->version->spec;
    return correction_apply(
        prediction->corrections[value],
        output_type(spec)->value(prediction->outputs, spec->output_count, value));
}

int64_t prediction_target_time(const struct prediction *prediction, size_t value)
{
    return time_add(prediction->time, prediction->version->spec->outputs[value].horizon);
}

bool prediction_is_out_of_range(const struct prediction *prediction, size_t feature)
{
    if (!prediction->version->bundle->model)
        return borrowing_is_out_of_range(prediction->borrowing, prediction->features, feature);
    const struct tanhd_model_parts *parts = tanhd_model_parts(prediction->version->bundle->model);
    return prediction->features[feature] < parts->input_low[feature] ||
           prediction->features[feature] > parts->input_high[feature] ||
           (prediction->trajectory && trajectory_leaves_range(prediction->trajectory, feature));
}

static bool has_plan(const struct prediction *prediction)
{
    return prediction->trajectory && prediction->trajectory->has_plan;
}

static int run(struct prediction *prediction, struct tanhd_predictor *predictor, struct error *err)
{
    const struct feature_spec *spec = prediction->version->spec;
    const struct output_type *type = output_type(spec);
    if (predictor && !prediction->trajectory)
        tanhd_predict(predictor, prediction->features, prediction->outputs);
    if (prediction->trajectory && trajectory_run(prediction->trajectory, predictor,
                                                 prediction->features, prediction->outputs, err))
        return -1;
    if (prediction->borrowing && borrowing_apply(prediction->borrowing, prediction->version->bundle,
                                                 prediction->outputs, prediction->corrections, err))
        return -1;
    bool is_finite = true;
    for (size_t i = 0; i < spec->output_count; i++)
        is_finite &= isfinite(prediction->outputs[i]) != 0;
    for (size_t t = 0; is_finite && !type->is_categorical && t < spec->value_count; t++) {
        const struct estimate estimate = prediction_estimate(prediction, t);
        is_finite = isfinite(estimate.low) && isfinite(estimate.high);
    }
    return is_finite ? 0 : error_set(err, ERROR_BAD_REQUEST, "%s", type->not_finite);
}

int prediction_run_row(struct prediction *prediction, struct tanhd_predictor *predictor,
                       struct error *err)
{
    eval_snapshot_correction(NULL, prediction->version->bundle, prediction->time,
                             prediction->corrections);
    return run(prediction, predictor, err);
}

struct known_samples {
    const struct sample_source *all;
    int64_t after;
};

static int scan_known(void *context, const char *channel, int64_t after, int64_t until,
                      sample_visitor visit, void *visit_context, struct error *err)
{
    const struct known_samples *known = context;
    return known->all->scan(known->all->context, channel,
                            after > known->after ? after : known->after, until, visit,
                            visit_context, err);
}

/* Of its own version, and with that the answers of its peers. */
static int find_features(struct prediction *prediction, struct live_row *row, bool is_on_loop,
                         const struct sample_source *source, struct error *err)
{
    struct known_samples known = {source, prediction->after};
    const struct row_question question = {{.scan = scan_known, .context = &known},
                                          prediction->time,
                                          prediction->overrides,
                                          prediction->override_count};
    const double *features = live_row_build(row, &question.source, question.time,
                                            question.overrides, question.override_count, err);
    if (!features && err->code == ERROR_MISSING_INPUT && prediction->after != INT64_MIN)
        error_prefix(err, "the clock had gone back, so samples from before that do not count");
    if (!features ||
        (prediction->borrowing && borrowing_ask(prediction->borrowing, &question, is_on_loop, err)))
        return -1;
    memcpy(prediction->features, features,
           prediction->version->spec->feature_count * sizeof *features);
    prediction->has_features = true;
    return 0;
}

static bool is_overridden(const struct prediction *prediction, const struct channel_spec *channel)
{
    for (size_t i = 0; i < prediction->override_count; i++) {
        if (name_equal(prediction->overrides[i].channel, channel->name))
            return true;
    }
    return false;
}

/* Of a sender that is days ahead, the samples that are dated now are days old. */
static int check_senders(const struct prediction *prediction, const struct catalog *catalog,
                         const struct timeline *now, struct error *err)
{
    const struct feature_spec *spec = prediction->version->spec;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const struct channel *channel =
            need->source->reach > 0 ? catalog_find(catalog, need->name) : NULL;
        if (channel && channel->is_ahead && !is_overridden(prediction, need->source->channel) &&
            !is_overridden(prediction, need->read.channel) &&
            (!timeline_is_trusted(now) || channel->newest.time <= now->time))
            return error_set(err, ERROR_MISSING_INPUT,
                             "the age of %s is unknown: its last sample was dated far ahead of "
                             "the clock; check that and the sender's",
                             channel->name);
    }
    return 0;
}

enum prediction_state prediction_try(struct prediction *prediction, struct samples *samples,
                                     const struct timeline *now, bool is_live, struct error *err)
{
    struct cache_reader reader = {samples_cache(samples, now), .budget = SAMPLES_ON_LOOP};
    if (prediction->version->spec->formula_work > FORMULA_WORK_ON_LOOP)
        reader.budget = 0;
    if (prediction->time > time_add(now->time, LIMIT_AHEAD_MINUTES * MINUTE))
        reader.cache = NULL;
    const struct workspace *workspace = model_version_workspace(prediction->version, err);
    if (!workspace || (is_live && check_senders(prediction, &samples->catalog, now, err)))
        return PREDICTION_FAILED;
    if (is_live &&
        now->ages_known_from > time_add(now->time, -prediction->version->spec->needed_reach))
        prediction->after = now->ages_known_from - 1;

    const struct sample_source source = cache_source(&reader);
    const bool is_heavy = prediction->borrowing && borrowing_is_heavy(prediction->borrowing);
    if (is_heavy || find_features(prediction, workspace->row, true, &source, err)) {
        if (!is_heavy && !reader.missed && !reader.is_spent)
            return PREDICTION_FAILED;
        prediction->cache = reader.missed || !reader.cache ? NULL : cache_share(reader.cache);
        return samples_copy_uncommitted(samples, prediction->version->spec,
                                        &prediction->uncommitted, err)
                   ? PREDICTION_FAILED
                   : PREDICTION_DEFERRED;
    }
    if (has_plan(prediction))
        return PREDICTION_DEFERRED;
    return run(prediction, workspace->predictor, err) ? PREDICTION_FAILED : PREDICTION_DONE;
}

/* From the store, with the samples that were on their way there laid over it. */
static int read_store(struct prediction *prediction, struct live_row *row, const char *folder,
                      struct error *err)
{
    struct sample_set *set = sample_set_create(err);
    struct store_reader *reader = set ? store_reader_open(folder, err) : NULL;
    int result = reader ? 0 : -1;
    for (size_t i = 0; result == 0 && i < prediction->uncommitted.count; i++) {
        const struct uncommitted_sample *item = &prediction->uncommitted.items[i];
        result = sample_set_add(set, item->channel, &item->sample, err);
    }
    if (result == 0) {
        const struct sample_source stored = store_reader_source(reader);
        struct sample_overlay overlay = {set, &stored};
        const struct sample_source source = sample_overlay_source(&overlay);
        result = find_features(prediction, row, false, &source, err);
    }
    store_reader_close(reader);
    sample_set_free(set);
    return result;
}

static int read_features(struct prediction *prediction, struct live_row *row, const char *folder,
                         struct error *err)
{
    struct cache_reader reader = {.cache = prediction->cache};
    const struct sample_source source = cache_shared_source(&reader);
    if (reader.cache && find_features(prediction, row, false, &source, err) == 0)
        return 0;
    return reader.cache && !reader.missed ? -1 : read_store(prediction, row, folder, err);
}

int prediction_finish(struct prediction *prediction, const char *folder, struct error *err)
{
    struct workspace workspace;
    if (workspace_init(&workspace, prediction->version, err))
        return -1;
    int result =
        prediction->has_features ? 0 : read_features(prediction, workspace.row, folder, err);
    /* The running correction is that of forecasts with the inputs held, so a plan gets none. */
    if (result == 0)
        result =
            (has_plan(prediction) ? prediction_run_row : run)(prediction, workspace.predictor, err);
    workspace_free(&workspace);
    return result;
}
