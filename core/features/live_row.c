#include "features/live_row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "features/condition.h"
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
    for (size_t i = 0; spec->is_dynamic && i < spec->channel_count; i++)
        if (channel_spec_find_operand(spec->sources[i].channel, name))
            return error_set(err, ERROR_BAD_REQUEST,
                             "the equations read %s through the formula %s; give that a value",
                             name, spec->sources[i].name);
    for (size_t i = 0; i < spec->channel_count; i++)
        if (spec->sources[i].count > 0)
            nearest_name_offer(&nearest, spec->sources[i].name);
    for (size_t i = 0; i < spec->need_count; i++)
        if (spec->needs[i].source->reach > 0)
            nearest_name_offer(&nearest, spec->needs[i].read.channel->name);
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

/* The channel of this name beneath the condition or a formula that makes features, or NULL. */
static const struct channel_spec *find_operand(const struct feature_spec *spec, const char *name)
{
    const struct channel_spec *found =
        spec->when ? channel_spec_find_operand(spec->when, name) : NULL;
    for (size_t i = 0; !found && !spec->is_dynamic && i < spec->channel_count; i++)
        if (spec->sources[i].count > 0)
            found = channel_spec_find_operand(spec->sources[i].channel, name);
    return found;
}

static int take_override(struct live_row *row, const struct row_override *override,
                         struct error *err)
{
    const struct feature_spec *spec = row->batch.spec;
    const struct feature_source *source = feature_spec_find(spec, override->channel, NULL);
    const struct channel_spec *operand = find_operand(spec, override->channel);
    if (!source && !operand)
        return refuse_name(spec, override->channel, err);
    if (operand && isnan(bucket_value_of(operand, &override->value)))
        return refuse_value(operand, &override->value, err);
    for (; source; source = feature_spec_find(spec, override->channel, source)) {
        const double value = bucket_value_of(source->channel, &override->value);
        if (isnan(value))
            return refuse_value(source->channel, &override->value, err);
        row->given[source - spec->sources] = value;
    }
    return 0;
}

/* A channel that has no value at some time. */
struct lack {
    const struct channel_spec *channel;
    int64_t timestamp;
    bool is_state; /* A target of equations. */
    bool is_ahead; /* Of its row. */
};

/* Moves on to the first operand of a formula that has no value. Returns 1 if there is one, or 0, or
 * -1. A rate also needs the furthest step that it reads. */
static int find_lacking_operand(struct lack *lack, int64_t step, const struct sample_source *source,
                                struct error *err)
{
    const struct formula *formula = lack->channel->formula;
    for (size_t i = 0; formula && i < 2 * formula->count; i++) {
        const bool is_nearest = i < formula->count;
        const struct formula_node *node = &formula->nodes[is_nearest ? i : i - formula->count];
        if (node->kind != FORMULA_OPERAND)
            continue;
        const struct channel_spec *operand = &lack->channel->operands[node->operand.index];
        const int64_t timestamp =
            time_add(lack->timestamp, is_nearest ? -node->nearest : -node->furthest);
        struct formula_value value;
        if (bucket_read_operand(operand, timestamp, step, source, &value, err))
            return -1;
        if (isnan(value.number)) {
            *lack = (struct lack){.channel = operand, .timestamp = timestamp};
            return 1;
        }
    }
    return 0;
}

/* Adds, for example, "(last sample 5h old, hold is 3h)" to the text. */
static int describe_cause(const struct feature_spec *spec, struct lack lack,
                          const struct sample_source *source, char *text, size_t size,
                          struct error *err)
{
    if (lack.channel->formula) {
        text_append(text, size, "%s",
                    lack.is_state ? "(its formula has no fresh result since the inputs' last gap)"
                                  : "(its formula has no valid result)");
        return 0;
    }
    struct bucket newest;
    if (bucket_read_newest(&newest, lack.timestamp, lack.channel, spec->step, source, err) < 0)
        return -1;
    char age[UNITS_TEXT_SIZE];
    char hold[UNITS_TEXT_SIZE];
    char until[TIME_TEXT_SIZE];
    const size_t history = spec->lags.count;
    duration_format_rounded(time_add(lack.timestamp, -newest.last_time), age);
    if (!newest.has_last)
        text_append(text, size, "(no sample yet)");
    else if (isnan(newest.last))
        text_append(text, size, "(last sample %s old, and no valid reading)", age);
    else if (lack.is_ahead)
        text_append(text, size, "(known only until %s, hold is %s)",
                    time_format(newest.last_time, until),
                    duration_format(lack.channel->hold, hold));
    else if (lack.is_state &&
             newest.last_time > time_add(lack.timestamp, -(int64_t)history * spec->step))
        text_append(text, size, "(last sample %s old, from before a gap in the inputs)", age);
    else if (lack.is_state)
        text_append(text, size, "(last sample %s old, history is %zu steps)", age, history);
    else
        text_append(text, size, "(last sample %s old, hold is %s)", age,
                    duration_format(lack.channel->hold, hold));
    return 0;
}

/* Adds, for example, "AT at lag 2 (...)" or "p1 47m earlier in dp (...)" to the text. */
static int describe_lack(const struct row_batch *batch, const struct feature_source *of,
                         int64_t lag, const struct sample_source *source, char *text, size_t size,
                         struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    const int64_t timestamp = time_add(batch->times[0], -(lag * spec->step));
    struct lack lack = {of->channel, timestamp,
                        .is_state = spec->is_dynamic && of->role == SOURCE_TARGET};
    for (int found = 1; found > 0;) {
        found = find_lacking_operand(&lack, spec->step, source, err);
        if (found < 0)
            return -1;
    }
    lack.is_ahead = lack.timestamp > batch->times[0];
    char earlier[UNITS_TEXT_SIZE];
    text_append(text, size, "%s ", lack.channel->name);
    if (lack.timestamp < timestamp)
        text_append(text, size, "%s earlier ",
                    duration_format(timestamp - lack.timestamp, earlier));
    if (lack.channel != of->channel)
        text_append(text, size, "in %s ",
                    of->role == SOURCE_CONDITION ? "the condition" : of->name);
    if (lag > 0)
        text_append(text, size, "at lag %" PRId64 " ", lag);
    if (lag < 0)
        text_append(text, size, "%" PRId64 " %s ahead ", -lag, lag == -1 ? "step" : "steps");
    return describe_cause(spec, lack, source, text, size, err);
}

static int report_missing(int64_t time, const char *list, struct error *err)
{
    char text[TIME_TEXT_SIZE];
    return error_set(err, ERROR_MISSING_INPUT, "no value at %s for %s", time_format(time, text),
                     list);
}

/* It comes before the inputs, since their sensors may well be off while the machine is. */
static int check_condition(const struct row_batch *batch, const struct sample_source *source,
                           struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    struct bucket bucket;
    if (buckets_read(&bucket, batch->times, 1, spec->when, spec->step, source, err))
        return -1;
    if (machine_state_of(bucket.last) == MACHINE_RUNS)
        return 0;
    if (machine_state_of(bucket.last) == MACHINE_UNKNOWN) {
        char list[sizeof err->message] = "";
        if (describe_lack(batch, &spec->condition, 0, source, list, sizeof list, err))
            return -1;
        return report_missing(batch->times[0], list, err);
    }
    const char *text = spec->when->text;
    const int length = (int)text_cut(text, strlen(text), ENOUGH_SAID);
    char time[TIME_TEXT_SIZE], settle[UNITS_TEXT_SIZE];
    error_set(err, ERROR_IDLE, "the machine is idle at %s: %.*s ",
              time_format(batch->times[0], time), length, text);
    if (bucket.last == FORMULA_FALSE)
        text_append(err->message, sizeof err->message, "is false");
    else
        text_append(err->message, sizeof err->message, "has not yet been true for %s",
                    duration_format(spec->settle, settle));
    return -1;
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
        text_append(list, sizeof list, "%s", length ? ", " : "");
        if (describe_lack(batch, lack->source, lack->source->lags->items[lack->lag_index], source,
                          list, sizeof list, err) < 0)
            return -1;
        length = strlen(list);
    }
    if (unnamed > 0)
        snprintf(list + length, sizeof list - length, " and %zu more", unnamed);
    return report_missing(batch->times[0], list, err);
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
    struct sample_source samples = *source;
    samples.overrides = overrides;
    samples.override_count = override_count;
    if (batch->spec->when && check_condition(batch, &samples, err))
        return NULL;
    if (row_batch_read(batch, &samples, row->given, err) < 0)
        return NULL;
    if (batch->lacks[0] == ROW_COMPLETE)
        return batch->features;
    report_lacks(row, &samples, err);
    return NULL;
}
