/* The `predict` operation for a monitor. The newest row has been scored already, and is given at
 * once. Any other is scored from the store, off the loop, and has no bearing on alarms. */
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "features/condition.h"
#include "ops/operations.h"
#include "protocol/message.h"
#include "publish/messages.h"

struct scored_time {
    char name[NAME_SIZE];
    struct model_version *version;
    double sensitivity;
    bool outdated;
    int64_t time;
    struct row_score *row; /* NULL if that time has none. */
};

static void free_scored_time(void *data)
{
    struct scored_time *scored = data;
    model_version_release(scored->version);
    free(scored->row);
    free(scored);
}

/* `row` and `alarm` may be NULL. */
static void write_reply(struct request *request, enum monitor_state state,
                        const struct row_score *row, const struct stored_alarm *alarm)
{
    const struct scored_time *scored = request->data;
    json_t *fields = monitor_row_to_json(state, row);
    if (!row) {
        json_object_set_new(fields, "time", message_time(scored->time));
        json_object_set_new(fields, "score", json_null());
        json_object_set_new(fields, "channels", json_array());
        json_object_set_new(fields, "missing", json_array());
    }
    message_add_heading(&request->reply, scored->name, scored->version);
    json_writer_fields(&request->reply, fields);
    if (alarm)
        json_writer_integer(&request->reply, "alarm", alarm->number);
    if (scored->outdated)
        json_writer_flag(&request->reply, "outdated", true);
}

static int keep_row(void *context, const struct row_score *row, struct error *err)
{
    struct scored_time *scored = context;
    scored->row = row_score_copy(row, err);
    return scored->row ? 1 : -1;
}

static int score_row(struct scored_time *scored, const struct sample_source *source,
                     enum machine_state *machine, struct error *err)
{
    const struct feature_spec *spec = scored->version->spec;
    struct history history = {0};
    *machine = MACHINE_RUNS;
    int result = spec->when
                     ? condition_judge_rows(spec, &scored->time, 1, source, &history, machine, err)
                     : 0;
    history_free(&history);
    if (result || *machine != MACHINE_RUNS)
        return result;
    struct monitor_scorer *scorer =
        monitor_scorer_create(scored->version->bundle, scored->sensitivity, err);
    result = scorer ? monitor_scorer_run(scorer, source, time_add(scored->time, -spec->step),
                                         scored->time, keep_row, scored, err)
                    : -1;
    monitor_scorer_free(scorer);
    return result < 0 ? -1 : 0;
}

static int answer_from_store(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct scored_time *scored = request->data;
    struct store_reader *reader = store_reader_open(services->samples->folder, err);
    if (!reader)
        return -1;
    const struct sample_source source = store_reader_source(reader);
    struct stored_alarm alarm;
    enum machine_state machine;
    const int found = score_row(scored, &source, &machine, err)
                          ? -1
                          : store_read_next_alarm(reader, scored->name, scored->time, &alarm, err);
    store_reader_close(reader);
    char time[TIME_TEXT_SIZE];
    if (found < 0)
        return -1;
    if (found && alarm.alarm.from <= scored->time)
        write_reply(request, MONITOR_ALARM, scored->row, &alarm);
    else if (scored->row)
        write_reply(request, scored->row->is_unfamiliar ? MONITOR_UNFAMILIAR : MONITOR_NORMAL,
                    scored->row, NULL);
    else if (machine == MACHINE_IDLE)
        write_reply(request, MONITOR_IDLE, NULL, NULL);
    else
        return error_set(err, ERROR_MISSING_INPUT, "%s at %s",
                         machine == MACHINE_UNKNOWN ? "its condition, \"when\", has no value"
                                                    : "none of its channels has a value",
                         time_format(scored->time, time));
    return 0;
}

/* Whether no later step can have been scored yet. */
static bool is_newest(const struct services *services, const struct model *model, int64_t now)
{
    const int64_t wait =
        model->serving->spec->step + monitor_scheduler_patience(services->monitors);
    return model->monitor.row && time_add(model->monitor.row->time, wait) >= now &&
           model->monitor.state != MONITOR_IDLE &&
           !monitor_scheduler_is_behind(services->monitors, model);
}

int predict_monitor(struct request *request, const struct model *model, bool is_live, int64_t time,
                    struct error *err)
{
    static const char *const refused[] = {"inputs", "rows", "plan", "features"};
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++) {
        const json_t *field = json_object_get(request->fields, refused[i]);
        if (json_is_true(field) || json_object_size(field) > 0 || json_is_array(field))
            return error_set(err, ERROR_BAD_REQUEST,
                             "a monitor scores stored samples only, so it takes no \"%s\"",
                             refused[i]);
    }
    struct scored_time *scored = request_allocate(request, sizeof *scored, free_scored_time, err);
    if (!scored)
        return -1;
    *scored = (struct scored_time){.version = model_version_retain(model->serving),
                                   .sensitivity = model->settings->monitor.sensitivity,
                                   .outdated = model->outdated,
                                   .time = time};
    snprintf(scored->name, sizeof scored->name, "%s", model->settings->name);
    if (is_live && is_newest(request->context, model, time)) {
        write_reply(request, model->monitor.state, model->monitor.row, model->monitor.alarm);
        request_succeed(request);
    } else {
        request_offload(request, answer_from_store);
    }
    return 0;
}
