#include "features/live_row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "features/row_batch.h"

/* Leaves room in a message for one more channel, and for the count of the rest. */
#define ENOUGH_SAID 1200

struct live_row {
    struct row_batch batch;
    double *given; /* [channels] */
};

struct live_row *live_row_create(const struct feature_spec *spec, struct error *err)
{
    struct live_row *row = calloc(1, sizeof *row);
    if (row)
        row->given = calloc(spec->channel_count, sizeof *row->given);
    if (row && row->given && row_batch_init(&row->batch, spec, 1, err) == 0)
        return row;
    live_row_free(row);
    error_no_memory(err);
    return NULL;
}

void live_row_free(struct live_row *row)
{
    if (!row)
        return;
    row_batch_free(&row->batch);
    free(row->given);
    free(row);
}

static int refuse_name(const struct feature_spec *spec, const char *name, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < spec->channel_count; i++)
        if (spec->sources[i].count > 0)
            nearest_name_offer(&nearest, spec->sources[i].name);
    error_set(err, ERROR_BAD_REQUEST, "\"%s\" is not an input of the model", name);
    return nearest_name_suggest(&nearest, err);
}

static int refuse_value(const struct channel_spec *channel, const struct sample *value,
                        struct error *err)
{
    const char *cause = "is no reading by its rules for missing, min and max";
    if (value->kind == SAMPLE_GAP)
        cause = "is a gap";
    else if (channel->categories.count > 0)
        cause = "is none of its categories";
    else if (value->kind == SAMPLE_WORD)
        cause = "is not a number";
    return error_set(err, ERROR_BAD_REQUEST, "the value given for %s %s", channel->name, cause);
}

static int take_override(struct live_row *row, const struct row_override *override,
                         struct error *err)
{
    const struct feature_spec *spec = row->batch.spec;
    const struct feature_source *source = feature_spec_find(spec, override->channel, NULL);
    if (!source)
        return refuse_name(spec, override->channel, err);
    for (; source; source = feature_spec_find(spec, override->channel, source)) {
        const double value = bucket_value_of(source->channel, &override->value);
        if (isnan(value))
            return refuse_value(source->channel, &override->value, err);
        row->given[source - spec->sources] = value;
    }
    return 0;
}

/* Writes, for example, "AT at lag 2 (last sample 5h old, held for 3h)". */
static int describe_lack(const struct row_batch *batch, const struct feature *feature,
                         const struct sample_source *source, char *text, size_t size,
                         struct error *err)
{
    const struct channel_spec *channel = feature->source->channel;
    const struct lag_list *lags = feature->source->lags;
    const int64_t lag = lags->items[feature->lag_index];
    const bool is_state = batch->spec->is_dynamic && feature->source->role == SOURCE_TARGET;
    const int64_t timestamp = time_add(batch->times[0], -(lag * batch->spec->step));
    struct bucket newest;
    if (bucket_read_newest(&newest, timestamp, channel, batch->spec->step, source, err) < 0)
        return -1;
    char where[48] = "";
    if (lag > 0)
        snprintf(where, sizeof where, " at lag %" PRId64, lag);
    if (lag < 0)
        snprintf(where, sizeof where, " %" PRId64 " %s ahead", -lag, lag == -1 ? "step" : "steps");
    char age[UNITS_TEXT_SIZE];
    char hold[UNITS_TEXT_SIZE];
    char until[TIME_TEXT_SIZE];
    duration_format_rounded(time_add(timestamp, -newest.last_time), age);
    if (!newest.has_last)
        snprintf(text, size, "%s%s (no sample yet)", channel->name, where);
    else if (isnan(newest.last))
        snprintf(text, size, "%s%s (last sample %s old, and no valid reading)", channel->name,
                 where, age);
    else if (lag < 0)
        snprintf(text, size, "%s%s (known only until %s, hold is %s)", channel->name, where,
                 time_format(newest.last_time, until), duration_format(channel->hold, hold));
    else if (is_state &&
             newest.last_time > time_add(timestamp, -(int64_t)lags->count * batch->spec->step))
        snprintf(text, size, "%s (last sample %s old, from before a gap in the inputs)",
                 channel->name, age);
    else if (is_state)
        snprintf(text, size, "%s (last sample %s old, history is %zu steps)", channel->name, age,
                 lags->count);
    else
        snprintf(text, size, "%s%s (last sample %s old, hold is %s)", channel->name, where, age,
                 duration_format(channel->hold, hold));
    return 0;
}

static int report_lacks(struct live_row *row, const struct sample_source *source, struct error *err)
{
    const struct row_batch *batch = &row->batch;
    char list[sizeof err->message] = "";
    size_t length = 0;
    size_t unnamed = 0;
    for (size_t i = batch->lacks[0]; i < batch->spec->channel_count; i++) {
        const struct feature *lack = row_batch_find_lack(batch, 0, &batch->spec->sources[i]);
        if (!lack || length > ENOUGH_SAID) {
            unnamed += lack != NULL;
            continue;
        }
        length += (size_t)snprintf(list + length, sizeof list - length, "%s", length ? ", " : "");
        if (describe_lack(batch, lack, source, list + length, sizeof list - length, err) < 0)
            return -1;
        length = strlen(list);
    }
    if (unnamed > 0)
        snprintf(list + length, sizeof list - length, " and %zu more", unnamed);
    char time[TIME_TEXT_SIZE];
    return error_set(err, ERROR_MISSING_INPUT, "no value at %s for %s",
                     time_format(batch->times[0], time), list);
}

const double *live_row_build(struct live_row *row, const struct sample_source *source, int64_t time,
                             const struct row_override *overrides, size_t override_count,
                             struct error *err)
{
    struct row_batch *batch = &row->batch;
    for (size_t i = 0; i < batch->spec->channel_count; i++)
        row->given[i] = NAN;
    for (size_t i = 0; i < override_count; i++)
        if (take_override(row, &overrides[i], err) < 0)
            return NULL;

    batch->times[0] = time;
    batch->count = 1;
    if (row_batch_read(batch, source, row->given, err) < 0)
        return NULL;
    if (batch->lacks[0] == ROW_COMPLETE)
        return batch->features;
    report_lacks(row, source, err);
    return NULL;
}
