#include "models/monitor_records.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models/monitor_status.h"
#include "samples/recorder.h"

struct monitor_records {
    const char *model;
    int64_t version, period;
    size_t width;
    struct record peak; /* Of the newest period. */

    /* The last rows, in a ring. Only an alarm tells which of their channels are worth recording. */
    size_t rows; /* So far. */
    struct past_row {
        int64_t time;
        size_t count;
    } past[MONITOR_MARGIN_ROWS];
    struct channel_score *channels; /* [MONITOR_MARGIN_ROWS][width] */

    struct alarm followed; /* Its channels are being recorded... */
    size_t rows_left;      /* ...for so many more rows. */
};

struct monitor_records *
monitor_records_create(const char *model, const struct model_version *version, struct error *err)
{
    const size_t width = version->spec->watched_count;
    struct monitor_records *records = malloc(sizeof *records);
    struct channel_score *channels = calloc(MONITOR_MARGIN_ROWS * width + 1, sizeof *channels);
    if (!records || !channels) {
        free(records);
        free(channels);
        error_no_memory(err);
        return NULL;
    }
    *records = (struct monitor_records){
        model, model_version_number(version), recorder_period(version->spec->step),
        width, .peak.time = INT64_MIN,        .channels = channels};
    return records;
}

void monitor_records_free(struct monitor_records *records)
{
    if (records)
        free(records->channels);
    free(records);
}

static struct record record_of(const struct monitor_records *records, int64_t time, double value)
{
    return (struct record){time_step_end(time, records->period), records->version, value, NAN, NAN};
}

static int add_value(const struct monitor_records *records, const char *prefix, const char *name,
                     struct record record, struct record_batch *batch, struct error *err)
{
    char series[sizeof MONITOR_EXPECTED_SERIES + NAME_SIZE];
    snprintf(series, sizeof series, "%s%s", prefix, name);
    return isfinite(record.value) ? record_batch_add(batch, records->model, series, &record, err)
                                  : 0;
}

/* Records one channel in the newest `count` rows. */
static int add_channel(const struct monitor_records *records, const char *name, size_t count,
                       struct record_batch *batch, struct error *err)
{
    for (size_t row = records->rows > count ? records->rows - count : 0; row < records->rows;
         row++) {
        const struct past_row *past = &records->past[row % MONITOR_MARGIN_ROWS];
        const struct channel_score *each =
            records->channels + row % MONITOR_MARGIN_ROWS * records->width;
        const struct channel_score *const end = each + past->count;
        while (each < end && strcmp(each->name, name) != 0)
            each++;
        if (each < end && (add_value(records, MONITOR_ACTUAL_SERIES, name,
                                     record_of(records, past->time, each->actual), batch, err) ||
                           add_value(records, MONITOR_EXPECTED_SERIES, name,
                                     record_of(records, past->time, each->expected), batch, err)))
            return -1;
    }
    return 0;
}

static bool is_followed(const struct monitor_records *records, const char *name)
{
    for (size_t i = 0; records->rows_left > 0 && i < records->followed.channel_count; i++)
        if (strcmp(records->followed.channels[i].name, name) == 0)
            return true;
    return false;
}

int monitor_records_add(struct monitor_records *records, const struct row_score *row,
                        const struct alarm_tracker *tracker, struct record_batch *batch,
                        struct error *err)
{
    const size_t slot = records->rows++ % MONITOR_MARGIN_ROWS;
    records->past[slot] = (struct past_row){row->time, row->channel_count};
    memcpy(records->channels + slot * records->width, row->channels,
           row->channel_count * sizeof *row->channels);

    const struct record score = record_of(records, row->time, row->score);
    const bool shares_period =
        score.time == records->peak.time && records->rows > 1 &&
        records->past[(records->rows - 2) % MONITOR_MARGIN_ROWS].time < row->time;
    if (!shares_period || score.value > records->peak.value)
        records->peak = score;
    if (add_value(records, MONITOR_SCORE_SERIES, "", records->peak, batch, err))
        return -1;

    if (!tracker->is_open && records->rows_left == 0)
        return 0;
    const struct alarm *alarm = tracker->is_open ? &tracker->alarm : &records->followed;
    for (size_t i = 0; i < alarm->channel_count; i++) {
        const char *name = alarm->channels[i].name;
        if (add_channel(records, name, is_followed(records, name) ? 1 : MONITOR_MARGIN_ROWS, batch,
                        err))
            return -1;
    }
    if (tracker->is_open)
        records->followed = tracker->alarm;
    records->rows_left = tracker->is_open ? MONITOR_MARGIN_ROWS : records->rows_left - 1;
    return 0;
}
