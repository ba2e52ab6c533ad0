#include "rows/live.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "rows/batch.h"

/* Leaves room in a message for one more channel, and for the count of the rest. */
#define ENOUGH_SAID 1200

struct live_row {
    struct batch batch;
    double *given;   /* [parts] */
    double *scratch; /* [features] */
};

struct live_row *live_row_create(const struct row_recipe *recipe, struct error *err)
{
    struct live_row *row = calloc(1, sizeof *row);
    if (row) {
        row->given = calloc(row_recipe_parts(recipe), sizeof *row->given);
        row->scratch = calloc(row_recipe_features(recipe), sizeof *row->scratch);
    }
    if (row && row->given && row->scratch && batch_init(&row->batch, recipe, 1, err) == 0)
        return row;
    live_row_free(row);
    error_no_memory(err);
    return NULL;
}

void live_row_free(struct live_row *row)
{
    if (!row)
        return;
    batch_free(&row->batch);
    free(row->given);
    free(row->scratch);
    free(row);
}

static bool is_read_as(const struct row_part *part, const char *name)
{
    for (size_t i = 0; part->lags->count > 0 && i < row_channel_names(part->channel); i++)
        if (name_equal(row_channel_name(part->channel, i), name))
            return true;
    return false;
}

static int refuse_name(const struct row_recipe *recipe, const char *name, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (part.lags->count > 0)
            nearest_name_offer(&nearest, part.channel->name);
    }
    error_set(err, ERROR_BAD_REQUEST, "\"%s\" is not an input of the model", name);
    return nearest_name_suggest(&nearest, err);
}

static int refuse_value(const struct row_channel *channel, const struct sample *value,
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
    const struct row_recipe *recipe = row->batch.recipe;
    bool taken = false;
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (!is_read_as(&part, override->channel))
            continue;
        row->given[i] = cell_value_of(part.channel, &override->value);
        if (isnan(row->given[i]))
            return refuse_value(part.channel, &override->value, err);
        taken = true;
    }
    return taken ? 0 : refuse_name(recipe, override->channel, err);
}

/* Sets *lag to the first at which the part has no value, or to NULL. */
static int find_empty_lag(struct live_row *row, const struct row_part *part,
                          const struct sample_source *source, const uint32_t **lag,
                          struct error *err)
{
    struct batch *batch = &row->batch;
    const int64_t step = batch->recipe->step;
    for (size_t i = 0; i < part->lags->count; i++)
        batch->moments[i] = time_add(batch->times[0], -(part->lags->items[i] * step));
    if (cells_read(batch->cells, batch->moments, part->lags->count, part->channel, step, source,
                   err) < 0)
        return -1;
    *lag = NULL;
    for (size_t i = 0; !*lag && i < part->lags->count; i++)
        if (!cell_write(&batch->cells[i], batch->moments[i], part->channel, part->summaries,
                        row->scratch))
            *lag = &part->lags->items[i];
    return 0;
}

/* Writes, for example, "AT at lag 2 (last sample 5h old, held for 3h)". */
static int describe_lack(const struct batch *batch, const struct row_part *part, uint32_t lag,
                         const struct sample_source *source, char *text, size_t size,
                         struct error *err)
{
    const struct row_channel *channel = part->channel;
    const int64_t moment = time_add(batch->times[0], -(lag * batch->recipe->step));
    struct cell newest;
    if (cell_read_newest(&newest, moment, channel, batch->recipe->step, source, err) < 0)
        return -1;
    char where[32] = "";
    if (lag > 0)
        snprintf(where, sizeof where, " at lag %u", lag);
    char age[UNITS_TEXT_SIZE];
    char hold[UNITS_TEXT_SIZE];
    duration_format_rounded(time_add(moment, -newest.last_time), age);
    if (!newest.has_last)
        snprintf(text, size, "%s%s (no sample yet)", channel->name, where);
    else if (isnan(newest.last))
        snprintf(text, size, "%s%s (last sample %s old, and no valid reading)", channel->name,
                 where, age);
    else if (batch->recipe->is_dynamic && part->is_target &&
             newest.last_time > time_add(moment, -(int64_t)part->lags->count * batch->recipe->step))
        snprintf(text, size, "%s (last sample %s old, from before a gap in the inputs)",
                 channel->name, age);
    else if (batch->recipe->is_dynamic && part->is_target)
        snprintf(text, size, "%s (last sample %s old, history is %zu steps)", channel->name, age,
                 part->lags->count);
    else
        snprintf(text, size, "%s%s (last sample %s old, hold is %s)", channel->name, where, age,
                 duration_format(channel->hold, hold));
    return 0;
}

static int report_lacks(struct live_row *row, const struct sample_source *source, struct error *err)
{
    const struct batch *batch = &row->batch;
    char list[sizeof err->message] = "";
    size_t length = 0;
    size_t unnamed = 0;
    for (size_t i = batch->lacks[0]; i < row_recipe_parts(batch->recipe); i++) {
        const struct row_part part = row_recipe_part(batch->recipe, i);
        const uint32_t *lag = NULL;
        if (batch->recipe->is_dynamic)
            lag = batch_has_history(batch, 0, i) ? NULL : part.lags->items;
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
    struct batch *batch = &row->batch;
    for (size_t i = 0; i < row_recipe_parts(batch->recipe); i++)
        row->given[i] = NAN;
    for (size_t i = 0; i < override_count; i++)
        if (take_override(row, &overrides[i], err) < 0)
            return NULL;

    batch->times[0] = time;
    batch->count = 1;
    if (batch_read(batch, source, row->given, err) < 0)
        return NULL;
    if (batch->lacks[0] == BATCH_COMPLETE)
        return batch->features;
    report_lacks(row, source, err);
    return NULL;
}
