#include "publish/monitor_summary.h"

#include "protocol/message.h"

/* Covers the scheduler's wait for a late channel, and a busy writer. */
#define SCORING_DELAY (10 * SECOND)

int64_t monitor_silent_from(const struct model *model, const struct settings *settings)
{
    const struct monitor_status *monitor = &model->monitor;
    if (monitor->is_learning || !model->serving)
        return INT64_MAX;
    const struct feature_spec *spec = model->serving->spec;
    /* An idle machine gives no rows, and an open alarm hides that it is idle. */
    const bool may_be_idle =
        monitor->state == MONITOR_IDLE || (monitor->state == MONITOR_ALARM && spec->when);
    const int64_t learned = model->serving->bundle->stats->through;
    int64_t newest = time_later(monitor->scored, learned);
    if (monitor->row && !may_be_idle)
        newest = monitor->row->time;
    return time_add(newest, spec->reach + spec->step + settings->commit_every + SCORING_DELAY);
}

void monitor_summary_write(struct json_writer *writer, const struct monitor_status *monitor,
                           bool is_silent)
{
    json_t *fields;
    if (monitor->row) {
        struct row_score worst = *monitor->row;
        if (worst.channel_count > SUMMARY_CHANNELS)
            worst.channel_count = SUMMARY_CHANNELS;
        fields = monitor_row_to_json(monitor->state, &worst);
    } else {
        fields = json_pack("{ss? sn sn s[] s[]}", "state",
                           monitor->is_learning ? NULL : monitor_state_names[monitor->state],
                           "time", "score", "channels", "missing");
    }
    json_writer_flag(writer, "learning", monitor->is_learning);
    json_writer_flag(writer, "silent", is_silent);
    json_writer_fields(writer, fields);
    const struct stored_alarm *open = monitor->alarm;
    json_writer_value(writer, "alarm", open ? json_integer(open->number) : json_null());
    json_writer_flag(writer, "acknowledged", open && open->is_acknowledged);
}
