#include "publish/snapshot_builder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "features/marked_rows.h"
#include "loop/clock.h"
#include "loop/limits_reached.h"
#include "publish/monitor_summary.h"
#include "publish/waveform_alarms.h"
#include "store/owned_sample.h"
#include "store/store.h"

/* A monotonic time to come, by the wall clock and to the second. One that is past is now. */
static int64_t deadline_to_wall(int64_t monotonic)
{
    const int64_t time = monotonic > clock_monotonic() ? clock_to_wall(monotonic) : clock_wall();
    return time - time_phase(time, SECOND);
}

static int describe_store(struct store_status *store, const struct snapshot_builder *builder,
                          struct error *err)
{
    const struct samples *samples = builder->samples;
    const struct housekeeping *housekeeping = builder->housekeeping;
    const struct salvage *salvage = &housekeeping->salvage;
    *store = (struct store_status){
        .state = strdup(samples->state),
        .folder = strdup(samples->folder),
        .bytes = store_size(housekeeping->store),
        .max_size = samples->settings->max_size,
        .disk_free = store_disk_free(housekeeping->store),
        .held = (int64_t)samples->intake.held_count,
        .lost = (int64_t)samples->intake.lost,
        .pruned = housekeeping->pruned,
        .expired = housekeeping->expired,
        .lost_records = builder->recorder->lost,
        .failure = samples->failure,
        .damaged_folder = salvage->folder ? strdup(salvage->folder) : NULL,
        .salvaged = salvage->copied,
        .is_salvaging = salvage->run != NULL,
        .rescues = housekeeping->rescues,
        .lost_block_count = housekeeping->lost_block_count,
        .new_lost_blocks = housekeeping->new_lost_blocks,
    };
    memcpy(store->lost_blocks, housekeeping->lost_blocks,
           store->lost_block_count * sizeof *store->lost_blocks);
    /* The smallest store prunes from about half of max_size. */
    if (samples->settings->pack_after == INT64_MAX && store->bytes > store->max_size / 3)
        store->advice =
            "With [store] pack_after = 0s, about ten times as many samples fit in max_size.";
    if (!store->state || !store->folder || (salvage->folder && !store->damaged_folder))
        return error_no_memory(err);
    return 0;
}

static int describe_sources(struct status *status, const struct sources *sources, struct error *err)
{
    size_t count = 1; /* The main socket is always there. */
    while (sources_status(sources, count))
        count++;
    status->sources = calloc(count, sizeof *status->sources);
    if (!status->sources)
        return error_no_memory(err);
    for (; status->source_count < count; status->source_count++)
        status->sources[status->source_count] = *sources_status(sources, status->source_count);
    return 0;
}

static int describe_daemon(struct status *status, const struct snapshot_builder *builder,
                           struct error *err)
{
    const struct timeline now = clock_timeline();
    status->time = now.time - time_phase(now.time, MILLISECOND);
    status->is_clock_trusted = timeline_is_trusted(&now);
    if (!timeline_describe_doubt(&now, status->clock_doubt, sizeof status->clock_doubt))
        *status->clock_doubt = '\0';

    const struct catalog *catalog = &builder->samples->catalog;
    status->samples = catalog->samples;
    for (size_t i = 0; i < catalog->count; i++)
        status->channels += catalog->channels[i]->count > 0;

    const struct backoff *backoff = &builder->rounds->backoff;
    int64_t retry_at;
    status->failed_backends = backoff->failed;
    status->gpu_retry_at =
        backoff_gpu_retry(backoff, &retry_at) ? deadline_to_wall(retry_at) : STATUS_NO_TIME;

    status->limits_reached = limits_recently_reached();
    status->reload_failure = *builder->reload_failure;
    status->predict_latency = latency_read(builder->predict_latency);
    if (describe_store(&status->store, builder, err))
        return -1;
    return describe_sources(status, builder->sources, err);
}

static int compare_names(const void *a, const void *b)
{
    return name_compare(*(const char *const *)a, *(const char *const *)b);
}

/* Those that `spec` needs or, if it is NULL, all. Sorting very many would take long, so they are
 * put on pages in the order in which they first came, and only the page is sorted. */
static int describe_channels(struct page_status *page, const struct catalog *catalog,
                             const struct feature_spec *spec, size_t number, struct error *err)
{
    const size_t total = spec ? spec->need_count : catalog->count;
    page->pages = (total + STATUS_PAGE_CHANNELS - 1) / STATUS_PAGE_CHANNELS;
    page->number = number < page->pages ? number : 0;
    page->channels = calloc(STATUS_PAGE_CHANNELS, sizeof *page->channels);
    if (!page->channels)
        return error_no_memory(err);

    const char *names[STATUS_PAGE_CHANNELS];
    size_t count = 0;
    for (size_t i = page->number * STATUS_PAGE_CHANNELS; i < total && count < STATUS_PAGE_CHANNELS;
         i++)
        names[count++] = spec ? spec->needs[i].name : catalog->channels[i]->name;
    qsort((void *)names, count, sizeof *names, compare_names);

    for (size_t i = 0; i < count; i++) {
        if (i > 0 && name_equal(names[i], names[i - 1]))
            continue;
        const struct channel *channel = catalog_find(catalog, names[i]);
        struct channel_status *out = &page->channels[page->channel_count++];
        snprintf(out->name, sizeof out->name, "%s", channel ? channel->name : names[i]);
        if (!channel)
            continue;
        out->count = channel->count;
        if (sample_copy(&out->newest, &channel->newest))
            return error_no_memory(err);
    }
    return 0;
}

static int describe_waveforms(struct page_status *page, const struct snapshot_builder *builder,
                              const struct model *only, struct error *err)
{
    const size_t most = builder->registry->settings->waveform_specs.count;
    if (most == 0)
        return 0;
    page->waveforms = calloc_or_error(most, sizeof *page->waveforms, err);
    if (!page->waveforms)
        return -1;
    for (struct waveform *each = NULL; (each = sources_next_waveform(builder->sources, each));)
        if (!only || model_reads_waveform(only, waveform_spec_of(each)))
            page->waveforms[page->waveform_count++] = *waveform_view_of(each);
    return 0;
}

static int describe_known(struct model_status *out, const struct model *model,
                          const struct samples *samples, struct error *err)
{
    char shortfall[KNOWN_SHORTFALL_SIZE];
    if (known_inputs_describe_shortfall(model->settings->spec, samples->settings, shortfall)) {
        out->shortfall = strdup(shortfall);
        if (!out->shortfall)
            return error_no_memory(err);
    }
    const struct model_version *version = model_predictor(model);
    const struct feature_spec *spec = version ? version->spec : NULL;
    if (!spec || spec->known_count == 0)
        return 0;
    out->known_until = calloc(spec->known_count, sizeof *out->known_until);
    if (!out->known_until)
        return error_no_memory(err);
    for (size_t i = 0; i < spec->known_count; i++)
        out->known_until[i] = known_input_until(spec, i, &samples->catalog);
    return 0;
}

static void describe_version(struct model_status *out, const struct model *model)
{
    out->version = model_version_retain(model_predictor(model));
    const struct round_report *report = &out->version->record.report;
    out->step = out->version->spec->step;
    out->diagnosis = model->diagnosis;
    if (*report->cause)
        out->trained_at = report->time;
}

/* Returns the first of a monitor's patterns that none of the spec's watched channels suits, or
 * NULL. */
static const char *unmatched_pattern(const struct word_list *listed,
                                     const struct feature_spec *spec)
{
    for (size_t i = 0; i < listed->count; i++) {
        bool is_matched = !name_is_pattern(listed->items[i]);
        for (size_t k = spec->input_count - spec->watched_count;
             !is_matched && k < spec->input_count; k++)
            is_matched = name_matches(listed->items[i], spec->inputs[k].name);
        if (!is_matched)
            return listed->items[i];
    }
    return NULL;
}

static int describe_patterns(struct model_status *out, const struct model *model,
                             const struct monitor_scheduler *scheduler, struct error *err)
{
    const struct error *refusal;
    const struct feature_spec *spec = monitor_scheduler_spec(scheduler, model, &refusal);
    if (model->monitor.is_learning &&
        (refusal || spec->watched_count == 0 || scheduler->samples->catalog.samples == 0))
        return 0; /* That is what it waits for. */
    const char *unmatched =
        refusal ? NULL : unmatched_pattern(&model->settings->monitor.channels, spec);
    char text[sizeof refusal->message + NAME_SIZE];
    if (refusal)
        snprintf(text, sizeof text, "cannot train again: %s", refusal->message);
    else if (unmatched)
        snprintf(text, sizeof text,
                 "finds no channel that matches \"%s\". \"tanhctl channels\" lists their names",
                 unmatched);
    else
        return 0;
    out->mismatch = strdup(text);
    return out->mismatch ? 0 : error_no_memory(err);
}

static int describe_monitor(struct model_status *out, const struct model *model,
                            const struct snapshot_builder *builder, struct error *err)
{
    const struct monitor_scheduler *scheduler = builder->rounds->monitors;
    out->is_monitor = true;
    out->cannot_score = scheduler->plans[model->slot].is_failing;
    out->is_silent = clock_wall() >= monitor_silent_from(model, builder->samples->settings);
    out->sensitivity = model->settings->monitor.sensitivity;
    if (monitor_status_copy(&out->monitor, &model->monitor, err))
        return -1;
    return describe_patterns(out, model, scheduler, err);
}

static int describe_targets(struct model_status *out, const struct model *model,
                            struct samples *samples, struct error *err)
{
    const struct model_bundle *bundle = out->version->bundle;
    const struct eval_snapshot *snapshot = model_predictor_snapshot(model);
    out->drifting = model_is_drifting(model);
    if (snapshot)
        out->newest_label = snapshot->after->through;
    out->no_better = eval_snapshot_is_no_better(snapshot, bundle);
    if (bundle->model && fitted_parameters_of(&out->parameters, bundle->model, err))
        return -1;

    out->skills = calloc(bundle->spec->target_count, sizeof *out->skills);
    out->measured = calloc(bundle->spec->target_count, sizeof *out->measured);
    if (!out->skills || !out->measured)
        return error_no_memory(err);
    out->target_count = bundle->spec->target_count;
    for (size_t t = 0; t < out->target_count; t++) {
        out->skills[t] = eval_snapshot_skill(snapshot, bundle, t);
        out->measured[t] =
            snapshot && snapshot->after->has_label ? snapshot->after->targets[t].last_label : NAN;
    }

    const struct timeline now = clock_timeline();
    struct prediction *prediction =
        prediction_create(model, time_step_end(now.time, MILLISECOND), err);
    if (!prediction)
        return -1;
    struct error failure;
    const enum prediction_state state = prediction_try(prediction, samples, &now, true, &failure);
    if (state == PREDICTION_FAILED)
        out->prediction_failure = failure;
    out->is_predicting = state == PREDICTION_DEFERRED && prediction->cache;
    if (state == PREDICTION_DONE || out->is_predicting)
        out->prediction = prediction;
    else
        prediction_free(prediction);
    return 0;
}

static int describe_model(struct model_status *out, const struct model *model,
                          const struct snapshot_builder *builder, struct error *err)
{
    const struct rounds *rounds = builder->rounds;
    snprintf(out->name, sizeof out->name, "%s", model->settings->name);
    out->step = model->settings->spec->step;
    out->trained_at = out->newest_label = STATUS_NO_TIME;
    out->outdated = model->outdated;
    out->is_losing_rows = name_map_get(&builder->housekeeping->losing_models, out->name) != NULL;
    out->pinned = model->deployment.pinned;
    out->paused = model->deployment.paused;
    out->training = rounds_is_training(rounds, model);
    out->journal = builder->journals.of[model->slot];
    const struct model_rounds *state = &rounds->of[model->slot];
    pace_describe(&state->pace, model, &state->last, clock_monotonic(), out->delay,
                  sizeof out->delay);
    const struct mark_list *open = &builder->samples->open_marks;
    for (size_t i = 0; i < open->count && out->open_mark == 0; i++) {
        const struct mark *mark = &open->items[i];
        if (mark_excludes_rows(mark) && mark->from <= clock_wall() &&
            mark_concerns(mark, out->name, model->settings->spec)) {
            out->open_mark = mark->number;
            out->open_mark_from = mark->from;
        }
    }
    waiting_describe(&out->waiting, rounds, model);
    out->next_round_at = out->waiting.until == SCHEDULE_NEVER
                             ? STATUS_NO_TIME
                             : deadline_to_wall(out->waiting.until);
    if (round_report_copy(&out->last_round, &rounds->of[model->slot].last, err) ||
        describe_known(out, model, builder->samples, err))
        return -1;
    out->peers = (struct fleet_status){fleet_retain(model->fleet),
                                       model_borrowed_share(model, INT64_MAX, NULL)};
    if (model_predictor(model))
        describe_version(out, model);
    if (model_is_monitor(model))
        return describe_monitor(out, model, builder, err);
    return out->version ? describe_targets(out, model, builder->samples, err) : 0;
}

/* Makes a status that lacks only its models. If a reload has removed the job's model, a page falls
 * back on the overview, and any other job fails. */
static int begin(struct snapshot_builder *builder, const struct status_job *job, struct error *err)
{
    const struct registry *registry = builder->registry;
    const struct model *only = job->model ? registry_find(registry, job->model, err) : NULL;
    const size_t index = only ? (size_t)(only->settings - registry->settings->models) : 0;
    const bool takes_all = !job->model || job->is_for_page;
    if (!takes_all && !only)
        return -1;
    const size_t count = takes_all ? registry->count : 1;
    builder->configurations = registry->configurations;
    builder->next_model = takes_all ? 0 : index;
    builder->end_model = builder->next_model + count;

    status_free(builder->status);
    struct status *status = calloc(1, sizeof *status + count * sizeof *status->models);
    builder->status = status;
    if (!status)
        return error_no_memory(err);
    if (describe_daemon(status, builder, err))
        return -1;
    if (!job->is_for_page)
        return 0;
    status->page.only = only ? &status->models[index] : NULL;
    status->page.range = job->range;
    if (recorder_copy_unstored(builder->recorder, only ? only->settings->name : NULL,
                               &status->page.unstored, err) ||
        describe_waveforms(&status->page, builder, only, err))
        return -1;
    const struct feature_spec *spec = only ? only->settings->spec : NULL;
    if (only && model_is_monitor(only))
        spec = monitor_scheduler_spec(builder->rounds->monitors, only, NULL);
    return describe_channels(&status->page, &builder->samples->catalog, spec, job->page, err);
}

/* Does one turn's share of the first job. */
static int advance(struct snapshot_builder *builder, struct error *err)
{
    const struct registry *registry = builder->registry;
    const int64_t until = clock_monotonic() + LOOP_TURN;
    if (!builder->status || builder->configurations != registry->configurations) {
        if (begin(builder, STAILQ_FIRST(&builder->jobs), err))
            return -1;
    }
    struct status *status = builder->status;
    while (builder->next_model < builder->end_model && clock_monotonic() < until) {
        if (describe_model(&status->models[status->model_count++],
                           registry->models[builder->next_model++], builder, err))
            return -1;
    }
    return 0;
}

/* `failure` is NULL if the status is whole. */
static void end_first_job(struct snapshot_builder *builder, const struct error *failure)
{
    struct status_job *job = STAILQ_FIRST(&builder->jobs);
    struct status *status = builder->status;
    builder->status = NULL;
    STAILQ_REMOVE_HEAD(&builder->jobs, link);
    if (STAILQ_EMPTY(&builder->jobs))
        uv_idle_stop(&builder->idle);
    if (failure) {
        status_free(status);
        status = NULL;
    }
    job->done(job, status, failure);
}

static void on_idle(uv_idle_t *idle)
{
    struct snapshot_builder *builder = idle->data;
    struct error err;
    if (advance(builder, &err))
        end_first_job(builder, &err);
    else if (builder->next_model == builder->end_model)
        end_first_job(builder, NULL);
}

void snapshot_builder_start(struct snapshot_builder *builder)
{
    STAILQ_INIT(&builder->jobs);
    uv_idle_init(builder->samples->loop, &builder->idle);
    builder->idle.data = builder;
    journals_start(&builder->journals, builder->registry);
}

void snapshot_builder_stop(struct snapshot_builder *builder)
{
    struct error why;
    error_stopping(&why);
    builder->stopping = true;
    while (!STAILQ_EMPTY(&builder->jobs))
        end_first_job(builder, &why);
}

int snapshot_builder_add(struct snapshot_builder *builder, struct status_job *job,
                         struct error *err)
{
    if (builder->stopping) /* The handle may be closed, and libuv would start it all the same. */
        return error_stopping(err);
    if (job->model && !registry_find(builder->registry, job->model, err))
        return -1;
    STAILQ_INSERT_TAIL(&builder->jobs, job, link);
    uv_idle_start(&builder->idle, on_idle);
    if (job->may_end_at_once && STAILQ_FIRST(&builder->jobs) == job)
        on_idle(&builder->idle);
    return 0;
}
