#include "features/live_row.h"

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
    double *given;   /* [parts] */
    double *scratch; /* [features] */
};

struct live_row *live_row_create(const struct feature_spec *spec, struct error *err)
{
    struct live_row *row = calloc(1, sizeof *row);
    if (row) {
        row->given = calloc(feature_spec_parts(spec), sizeof *row->given);
        row->scratch = calloc(feature_spec_features(spec), sizeof *row->scratch);
    }
    if (row && row->given && row->scratch && row_batch_init(&row->batch, spec, 1, err) == 0)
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
    free(row->scratch);
    free(row);
}

static bool is_read_as(const struct row_part *part, const char *name)
{
    for (size_t i = 0; part->lags->count > 0 && i < channel_spec_names(part->channel); i++)
        if (name_equal(channel_spec_name(part->channel, i), name))
            return true;
    return false;
}

static int refuse_name(const struct feature_spec *spec, const char *name, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        if (part.lags->count > 0)
            nearest_name_offer(&nearest, part.channel->name);
    }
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
    bool taken = false;
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        if (!is_read_as(&part, override->channel))
            continue;
        row->given[i] = bucket_value_of(part.channel, &override->value);
        if (isnan(row->given[i]))
            return refuse_value(part.channel, &override->value, err);
        taken = true;
    }
    return taken ? 0 : refuse_name(spec, override->channel, err);
}

/* Sets *lag to the first at which the part has no value, or to NULL. */
static int find_empty_lag(struct live_row *row, const struct row_part *part,
                          const struct sample_source *source, const uint32_t **lag,
                          struct error *err)
{
    struct row_batch *batch = &row->batch;
    const int64_t step = batch->spec->step;
    for (size_t i = 0; i < part->lags->count; i++)
        batch->timestamps[i] = time_add(batch->times[0], -(part->lags->items[i] * step));
    if (buckets_read(batch->buckets, batch->timestamps, part->lags->count, part->channel, step,
                     source, err) < 0)
        return -1;
    *lag = NULL;
    for (size_t i = 0; !*lag && i < part->lags->count; i++)
        if (!bucket_write(&batch->buckets[i], batch->timestamps[i], part->channel, part->summaries,
                          row->scratch))
            *lag = &part->lags->items[i];
    return 0;
}

/* Writes, for example, "AT at lag 2 (last sample 5h old, held for 3h)". */
static int describe_lack(const struct row_batch *batch, const struct row_part *part, uint32_t lag,
                         const struct sample_source *source, char *text, size_t size,
                         struct error *err)
{
    const struct channel_spec *channel = part->channel;
    const int64_t timestamp = time_add(batch->times[0], -(lag * batch->spec->step));
    struct bucket newest;
    if (bucket_read_newest(&newest, timestamp, channel, batch->spec->step, source, err) < 0)
        return -1;
    char where[32] = "";
    if (lag > 0)
        snprintf(where, sizeof where, " at lag %u", lag);
    char age[UNITS_TEXT_SIZE];
    char hold[UNITS_TEXT_SIZE];
    duration_format_rounded(time_add(timestamp, -newest.last_time), age);
    if (!newest.has_last)
        snprintf(text, size, "%s%s (no sample yet)", channel->name, where);
    else if (isnan(newest.last))
        snprintf(text, size, "%s%s (last sample %s old, and no valid reading)", channel->name,
                 where, age);
    else if (batch->spec->is_dynamic && part->is_target &&
             newest.last_time >
                 time_add(timestamp, -(int64_t)part->lags->count * batch->spec->step))
        snprintf(text, size, "%s (last sample %s old, from before a gap in the inputs)",
                 channel->name, age);
    else if (batch->spec->is_dynamic && part->is_target)
        snprintf(text, size, "%s (last sample %s old, history is %zu steps)", channel->name, age,
                 part->lags->count);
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
    for (size_t i = batch->lacks[0]; i < feature_spec_parts(batch->spec); i++) {
        const struct row_part part = feature_spec_part(batch->spec, i);
        const uint32_t *lag = NULL;
        if (batch->spec->is_dynamic)
            lag = row_batch_has_history(batch, 0, i) ? NULL : part.lags->items;
        else if (isnan(row->given[i]) && find_empty_lag(row, &part, source, &lag, err) < 0)
            return -1;
        if (!lag || length > ENOUGH_SAID) {
            unnamed += lag != NULL;
            continue;
        }
        length += (size_t)snprintf(list + length, sizeof list - length, "%s", length ? ", " : "");
        if (describe_lack(batch, &part, *lag, source, list + length, sizeof list - length, err) < 0)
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
    for (size_t i = 0; i < feature_spec_parts(batch->spec); i++)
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
