#include "publish/status.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/delays.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "publish/messages.h"
#include "publish/monitor_summary.h"
#include "report/html.h"
#include "store/owned_sample.h"
#include "store/store.h"

void status_free(struct status *status)
{
    if (!status)
        return;
    for (size_t i = 0; i < status->model_count; i++) {
        struct model_status *model = &status->models[i];
        round_report_free(&model->last_round);
        model_version_release(model->version);
        fleet_release(model->peers.fleet);
        free(model->parameters.items);
        free(model->skills);
        free(model->measured);
        free(model->known_until);
        free(model->shortfall);
        free(model->mismatch);
        monitor_status_free(&model->monitor);
        prediction_free(model->prediction);
    }
    for (size_t i = 0; i < status->page.channel_count; i++)
        sample_release(&status->page.channels[i].newest);
    free(status->page.channels);
    free(status->page.waveforms);
    record_batch_free(&status->page.unstored);
    free(status->sources);
    free(status->store.state);
    free(status->store.folder);
    free(status->store.damaged_folder);
    free(status);
}

const char *status_format_age(const struct status *status, int64_t time, char text[STATUS_AGE_SIZE])
{
    if (time == STATUS_NO_TIME)
        return html_number(NAN, text);
    const int64_t age = time_add(status->time, -time);
    char duration[UNITS_TEXT_SIZE];
    if (age <= -SECOND)
        snprintf(text, STATUS_AGE_SIZE, "in %s",
                 duration_format_rounded(time_add(time, -status->time), duration));
    else if (age < SECOND)
        snprintf(text, STATUS_AGE_SIZE, "just now");
    else
        snprintf(text, STATUS_AGE_SIZE, "%s ago",
                 duration_format_rounded(age - age % SECOND, duration));
    return text;
}

void status_finish(struct status *status)
{
    for (struct model_status *model = status->models;
         model != ARRAY_END(status->models, status->model_count); model++) {
        struct error failure;
        if (model->is_predicting &&
            prediction_finish(model->prediction, status->store.folder, &failure)) {
            model->prediction_failure = failure;
            prediction_free(model->prediction);
            model->prediction = NULL;
        }
        model->is_predicting = false;
    }
}

bool model_status_can_predict(const struct model_status *model)
{
    if (model->is_monitor)
        return !model->monitor.is_learning && !model->is_silent;
    return model->version &&
           (model->prediction_failure.code == ERROR_NONE || model_status_is_idle(model));
}

bool model_status_is_idle(const struct model_status *model)
{
    if (model->is_monitor)
        return model_status_can_predict(model) && model->monitor.state == MONITOR_IDLE;
    return model->prediction_failure.code == ERROR_IDLE;
}

bool model_status_is_borrowed(const struct model_status *model)
{
    return model->version && model_version_number(model->version) == 0;
}

const char *model_status_state(const struct model_status *model)
{
    if (model->monitor.is_learning)
        return "learning";
    if (model->is_silent && !model->monitor.alarm)
        return "silent";
    return monitor_state_names[model->monitor.state];
}

const struct skill *model_status_skill(const struct model_status *model, size_t target)
{
    const struct target_skill *skill = &model->skills[target];
    return skill->live.verdict == SKILL_UNKNOWN ? &skill->expected : &skill->live;
}

const struct runner_result *model_status_backend(const struct model_status *model)
{
    const struct runner_result *backend =
        model->version ? model->version->record.report.backend : NULL;
    return backend && !runner_result_is_empty(backend) ? backend : NULL;
}

const struct runner_reasons *model_status_passed_over(const struct model_status *model)
{
    static const struct runner_reasons none;
    const struct runner_result *backend = model->last_round.backend;
    if (!backend)
        backend = model_status_backend(model);
    return backend ? &backend->passed_over : &none;
}

static void write_time(struct json_writer *writer, const char *key, int64_t time)
{
    json_writer_value(writer, key, time == STATUS_NO_TIME ? json_null() : message_time(time));
}

/* Leaves out one that has not happened. */
static void write_error(struct json_writer *writer, const char *key, const struct error *error)
{
    if (error->code != ERROR_NONE)
        json_writer_value(writer, key, message_error(error));
}

static void write_lost_blocks(struct json_writer *writer, const struct store_status *store)
{
    json_writer_open(writer, "damaged_blocks", '[');
    for (size_t i = 0; i < store->lost_block_count; i++) {
        const struct lost_block *lost = &store->lost_blocks[i];
        json_writer_open(writer, NULL, '{');
        json_writer_value(writer, "channel",
                          lost->channel_id ? message_text(lost->channel) : json_null());
        if (lost->channel_id) {
            write_time(writer, "from", lost->oldest);
            write_time(writer, "to", lost->newest);
            json_writer_integer(writer, "samples", lost->count);
        }
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "]");
}

static void write_store(struct json_writer *writer, const struct store_status *store)
{
    json_writer_open(writer, "store", '{');
    json_writer_value(writer, "folder", message_text(store->state));
    json_writer_integer(writer, "bytes", store->bytes);
    json_writer_integer(writer, "max_size", store->max_size);
    json_writer_integer(writer, "disk_free", store->disk_free);
    json_writer_integer(writer, "largest_write",
                        store_largest_write(store->max_size) / SAMPLE_STORED_BYTES);
    json_writer_integer(writer, "held", store->held);
    json_writer_integer(writer, "lost", store->lost);
    json_writer_integer(writer, "pruned", store->pruned);
    json_writer_integer(writer, "expired", store->expired);
    if (store->damaged_folder) {
        json_writer_open(writer, "damaged", '{');
        json_writer_value(writer, "folder", message_text(store->damaged_folder));
        json_writer_integer(writer, "salvaged", store->salvaged);
        json_writer_flag(writer, "salvaging", store->is_salvaging);
        json_writer_close(writer, "}");
    }
    if (store->lost_block_count > 0)
        write_lost_blocks(writer, store);
    if (store->advice)
        json_writer_text(writer, "advice", store->advice);
    write_error(writer, "error", &store->failure);
    json_writer_close(writer, "}");
}

static void write_skill(struct json_writer *writer, const struct skill *skill,
                        const struct output_words *words)
{
    json_writer_text(writer, "metric", words->error_key);
    json_writer_value(writer, "error", message_number(skill->error));
    json_writer_text(writer, "baseline", words->baselines[skill->baseline].key);
    json_writer_value(writer, "baseline_error", message_number(skill->baseline_error));
    if (skill->verdict == SKILL_UNKNOWN)
        json_writer_value(writer, "better", json_null());
    else
        json_writer_flag(writer, "better", skill->verdict == SKILL_BETTER);
}

static void write_skills(struct json_writer *writer, const struct model_status *model)
{
    json_writer_open(writer, "expected", '{');
    for (size_t t = 0; t < model->target_count; t++) {
        const struct feature_spec *spec = model->version->spec;
        json_writer_open(writer, spec->targets[t].name, '{');
        write_skill(writer, &model->skills[t].expected, output_type(spec)->words);
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "}");

    json_writer_open(writer, "live", '{');
    for (size_t t = 0; t < model->target_count; t++) {
        const struct feature_spec *spec = model->version->spec;
        const struct target_skill *skill = &model->skills[t];
        if (skill->live.labels == 0)
            continue;
        json_writer_open(writer, spec->targets[t].name, '{');
        write_skill(writer, &skill->live, output_type(spec)->words);
        json_writer_integer(writer, "labels", (int64_t)skill->live.labels);
        json_writer_flag(writer, "drifting", skill->drifting);
        if (!output_type(spec)->is_categorical)
            json_writer_value(writer, "coverage", message_number(skill->coverage));
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "}");
}

static void write_counts(struct json_writer *writer, const struct model_status *model)
{
    const struct journal *journal = &model->journal;
    json_writer_open(writer, "counts", '{');
    json_writer_open(writer, "rounds", '{');
    for (enum verdict_outcome outcome = 0; outcome < VERDICT_OUTCOMES; outcome++)
        json_writer_integer(writer, verdict_names[outcome], journal->verdicts[outcome]);
    json_writer_close(writer, "}");
    if (model->is_monitor) {
        json_writer_integer(writer, "alarms", journal->alarms);
    } else {
        json_writer_integer(writer, "drifts", journal->findings[FINDING_DRIFT]);
        json_writer_integer(writer, "anomalies", journal->findings[FINDING_ANOMALY]);
    }
    json_writer_close(writer, "}");
}

static void write_prediction(struct json_writer *writer, const struct model_status *model)
{
    if (!model->prediction && model->prediction_failure.code == ERROR_NONE) {
        json_writer_value(writer, "prediction", json_null());
        return;
    }
    json_writer_open(writer, "prediction", '{');
    if (model->prediction)
        message_add_outputs(writer, "outputs", model->prediction);
    if (model->prediction && model->prediction->borrowing)
        message_add_origin(writer, model->prediction);
    write_error(writer, "error", &model->prediction_failure);
    json_writer_close(writer, "}");
}

static void write_choice(struct json_writer *writer, const struct feature_spec *spec)
{
    char delays[DELAYS_TEXT_SIZE];
    json_writer_open(writer, "features", '[');
    for (size_t i = 0; i < spec->feature_count; i++)
        json_writer_text(writer, NULL, spec->features[i].name);
    json_writer_close(writer, "]");
    json_writer_value(writer, "delays", message_text(delays_describe(spec, delays)));
}

static void write_known(struct json_writer *writer, const struct model_status *model)
{
    const struct feature_spec *spec = model->version->spec;
    json_writer_open(writer, "known_until", '{');
    for (size_t i = 0; i < spec->known_count; i++)
        write_time(writer, known_input(spec, i)->name, model->known_until[i]);
    json_writer_close(writer, "}");
}

static void write_model(struct json_writer *writer, const struct model_status *model, int64_t now)
{
    const struct runner_result *backend = model_status_backend(model);
    const struct round_report *last = &model->last_round;
    char step[UNITS_TEXT_SIZE];
    json_writer_open(writer, model->name, '{');
    json_writer_integer(writer, "version", model_version_number(model->version));
    json_writer_flag(writer, "outdated", model->outdated);
    write_time(writer, "trained_at", model->trained_at);
    json_writer_value(writer, "backend",
                      backend ? json_string(tanhd_backend_name(backend->used)) : json_null());
    json_writer_value(writer, "details", backend ? message_text(backend->details) : json_null());
    json_writer_value(writer, "passed_over",
                      runner_reasons_to_json(model_status_passed_over(model)));
    json_writer_text(writer, "step", duration_format(model->step, step));
    if (model->parameters.applies)
        json_writer_value(writer, "parameters", fitted_parameters_to_json(&model->parameters));
    if (model_version_number(model->version) > 0 && model->version->spec->is_auto)
        write_choice(writer, model->version->spec);
    if (model->known_until)
        write_known(writer, model);
    json_writer_flag(writer, "pinned", model->pinned);
    json_writer_flag(writer, "paused", model->paused);
    json_writer_flag(writer, "idle", model_status_is_idle(model));
    json_writer_flag(writer, "monitor", model->is_monitor);
    if (model->is_monitor) {
        monitor_summary_write(writer, &model->monitor, model->is_silent);
    } else {
        write_skills(writer, model);
        json_writer_flag(writer, "no_better", model->no_better);
        json_writer_flag(writer, "drifting", model->drifting);
        write_prediction(writer, model);
        fleet_summary_write(writer, &model->peers, now);
    }
    json_writer_flag(writer, "training", model->training);
    json_writer_value(writer, "waiting_for", message_text(model->waiting.text));
    write_time(writer, "next_round_at", model->next_round_at);
    json_writer_value(writer, "last_round",
                      *last->cause ? round_report_to_json(last) : json_null());
    write_counts(writer, model);
    json_writer_close(writer, "}");
}

void status_write(struct json_writer *writer, const struct status *status)
{
    json_writer_open(writer, "alarms", '[');
    for (size_t i = 0; i < status->model_count; i++)
        if (status->models[i].monitor.alarm)
            json_writer_value(writer, NULL, stored_alarm_to_json(status->models[i].monitor.alarm));
    json_writer_close(writer, "]");

    json_writer_text(writer, "release", TANHD_VERSION);
    json_writer_integer(writer, "samples", status->samples);
    json_writer_integer(writer, "channels", status->channels);
    write_store(writer, &status->store);
    write_error(writer, "reload_error", &status->reload_failure);

    json_writer_open(writer, "clock", '{');
    write_time(writer, "time", status->time);
    json_writer_flag(writer, "trusted", status->is_clock_trusted);
    if (*status->clock_doubt)
        json_writer_text(writer, "doubt", status->clock_doubt);
    json_writer_close(writer, "}");

    json_writer_open(writer, "sources", '{');
    for (size_t i = 0; i < status->source_count; i++)
        json_writer_value(writer, status->sources[i].name,
                          source_status_to_json(&status->sources[i]));
    json_writer_close(writer, "}");

    json_writer_open(writer, "training", '{');
    json_writer_value(writer, "passed_over", runner_reasons_to_json(&status->failed_backends));
    write_time(writer, "gpu_retry_at", status->gpu_retry_at);
    json_writer_close(writer, "}");

    json_writer_open(writer, "models", '{');
    for (size_t i = 0; i < status->model_count; i++)
        write_model(writer, &status->models[i], status->time);
    json_writer_close(writer, "}");
}
