#include "features/buckets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/times.h"
#include "base/units.h"
#include "features/feature_spec.h"

#define OPERAND_BUCKETS 4096 /* Read at once. */

struct sweep {
    const struct channel_spec *channel;
    int64_t step, delay;
    const int64_t *timestamps;
    struct bucket *buckets;
    size_t count;
    size_t next;    /* The newest bucket that is not complete. */
    size_t skipped; /* Samples in a row that fell between two buckets. */
};

static double category_of(const struct word_list *categories, const char *word, double number)
{
    for (size_t i = 0; i < categories->count; i++) {
        double listed;
        if (word ? name_equal(word, categories->items[i])
                 : number_parse(categories->items[i], &listed) && listed == number)
            return (double)i;
    }
    return NAN;
}

/* "True" or "off" is 1 or 0, as it is among numbers, unless it is a category itself. */
static double category_of_word(const struct word_list *categories, const char *word)
{
    const double listed = category_of(categories, word, 0);
    unsigned marks;
    if (isnan(listed) && field_classify(word, &marks) == FIELD_SWITCH)
        return category_of(categories, NULL, field_is_on(word));
    return listed;
}

static inline bool is_ruled_out(const struct channel_spec *channel, double number)
{
    return channel_spec_is_marker(channel, number) || number < channel->min ||
           number > channel->max;
}

double bucket_value_of(const struct channel_spec *channel, const struct sample *sample)
{
    if (sample->kind == SAMPLE_GAP)
        return NAN;
    if (sample->kind == SAMPLE_WORD)
        return category_of_word(&channel->categories, sample->word);
    if (is_ruled_out(channel, sample->number))
        return NAN;
    if (channel->categories.count > 0)
        return category_of(&channel->categories, NULL, sample->number);
    const double value = sample->number * channel->scale + channel->offset;
    return isfinite(value) ? value : NAN;
}

static void set_last(struct bucket *bucket, int64_t time, double value)
{
    bucket->has_last = true;
    bucket->last_time = time;
    bucket->last = value;
}

/* For a sample that is no reading within the step, and so matters only if there is none. */
static void offer_last(struct bucket *bucket, int64_t time, double value)
{
    if (bucket->count == 0 && (!bucket->has_last || time > bucket->last_time))
        set_last(bucket, time, value);
}

static inline void accumulate(struct bucket *bucket, double value)
{
    const double difference = value - bucket->pivot;
    bucket->count++;
    bucket->sum += difference;
    bucket->squares += difference * difference;
    bucket->min = value < bucket->min ? value : bucket->min;
    bucket->max = value > bucket->max ? value : bucket->max;
}

void bucket_add_reading(struct bucket *bucket, int64_t time, double value)
{
    if (bucket->count == 0)
        bucket->pivot = bucket->min = bucket->max = value;
    if (bucket->count == 0 || time > bucket->last_time)
        set_last(bucket, time, value);
    accumulate(bucket, value);
}

static bool sweep_sample(void *context, const struct sample *sample)
{
    struct sweep *sweep = context;
    const int64_t time = sample->time + sweep->delay;
    const double value = bucket_value_of(sweep->channel, sample);
    while (time <= time_add(sweep->timestamps[sweep->next], -sweep->step)) {
        offer_last(&sweep->buckets[sweep->next], time, value);
        if (++sweep->next == sweep->count)
            return false;
    }
    if (time > sweep->timestamps[sweep->next])
        return ++sweep->skipped < BUCKET_SKIPS_WORTH_A_SCAN;
    sweep->skipped = 0;
    if (isnan(value))
        offer_last(&sweep->buckets[sweep->next], time, value);
    else
        bucket_add_reading(&sweep->buckets[sweep->next], time, value);
    return true;
}

/* Goes on from sweep_sample() through the plain readings of the same bucket, with the same
 * arithmetic in the same order, but in registers. Returns how many samples are left. */
static size_t sweep_readings(const struct sweep *sweep, const struct sample *samples, size_t count)
{
    const struct channel_spec *channel = sweep->channel;
    struct bucket bucket = sweep->buckets[sweep->next];
    if (sweep->skipped > 0 || bucket.count == 0 || channel->categories.count > 0)
        return count;
    const int64_t start = time_add(sweep->timestamps[sweep->next], -sweep->step);
    for (; count > 0; count--) {
        const struct sample *sample = &samples[count - 1];
        const int64_t time = sample->time + sweep->delay;
        if (time <= start || time > bucket.last_time || sample->kind != SAMPLE_NUMBER ||
            is_ruled_out(channel, sample->number))
            break;
        const double value = sample->number * channel->scale + channel->offset;
        if (!isfinite(value))
            break;
        accumulate(&bucket, value);
    }
    sweep->buckets[sweep->next] = bucket;
    return count;
}

static bool sweep_run(void *sweep, const struct sample *samples, size_t count)
{
    while (count > 0) {
        if (!sweep_sample(sweep, &samples[--count]))
            return false;
        if (count > 0)
            count = sweep_readings(sweep, samples, count);
    }
    return true;
}

/* Scans once through buckets that lie close together, and again for each that lies far on. */
static int sweep_name(struct sweep *sweep, const char *name, const struct sample_source *source,
                      struct error *err)
{
    const int64_t reach = channel_spec_reach(sweep->channel, sweep->step);
    const int64_t after = time_add(sweep->timestamps[sweep->count - 1], -reach - sweep->delay);
    sweep->next = 0;
    do {
        const int64_t until = time_add(sweep->timestamps[sweep->next], -sweep->delay);
        sweep->skipped = 0;
        const int result =
            source->scan_runs
                ? source->scan_runs(source->context, name, after, until, sweep_run, sweep, err)
                : source->scan(source->context, name, after, until, sweep_sample, sweep, err);
        if (result < 0)
            return -1;
    } while (sweep->skipped == BUCKET_SKIPS_WORTH_A_SCAN);
    return 0;
}

/* Whose operands a formula reads. */
struct operands {
    const struct channel_spec *channels;
    int64_t step;
    const struct sample_source *source;
};

/* The last one counts, as it does for an input. */
static double override_of(const struct channel_spec *channel, const struct sample_source *source)
{
    for (size_t i = source->override_count; i-- > 0;)
        if (channel_spec_has_name(channel, source->overrides[i].channel))
            return bucket_value_of(channel, &source->overrides[i].value);
    return NAN;
}

static struct formula_value operand_value(const struct bucket *bucket, int64_t timestamp,
                                          const struct channel_spec *channel)
{
    if (!bucket_has_value(bucket, timestamp, channel))
        return (struct formula_value){NAN, false};
    const double number =
        channel->categories.count > 0 ? bucket->last : bucket_transform(bucket, TRANSFORM_MEAN, 0);
    return (struct formula_value){isfinite(number) ? number : NAN, bucket->count > 0};
}

static int read_operand(void *context, size_t index, const int64_t *times, size_t count,
                        struct formula_value *values, struct error *err)
{
    const struct operands *operands = context;
    const struct channel_spec *channel = &operands->channels[index];
    const double given = override_of(channel, operands->source);
    if (!isnan(given)) {
        for (size_t i = 0; i < count; i++)
            values[i] = (struct formula_value){given, true};
        return 0;
    }
    /* A formula goes in one piece, or its windows would read their overlap again for each. */
    const size_t room = channel->formula || count < OPERAND_BUCKETS ? count : OPERAND_BUCKETS;
    struct bucket *buckets = calloc_or_error(room, sizeof *buckets, err);
    int result = buckets ? 0 : -1;
    for (size_t done = 0; result == 0 && done < count; done += room) {
        const size_t piece = count - done < room ? count - done : room;
        result = buckets_read(buckets, times + done, piece, channel, operands->step,
                              operands->source, err);
        for (size_t i = 0; result == 0 && i < piece; i++)
            values[done + i] = operand_value(&buckets[i], times[done + i], channel);
    }
    free(buckets);
    return result;
}

int bucket_read_operand(const struct channel_spec *operand, int64_t timestamp, int64_t step,
                        const struct sample_source *source, struct formula_value *value,
                        struct error *err)
{
    return read_operand(&(struct operands){operand, step, source}, 0, &timestamp, 1, value, err);
}

/* A formula's result by its channel's rules. Categories that are words are counted from 0, so that
 * "cold, hot" names the results of a comparison. */
static double apply_rules(const struct channel_spec *channel, double result)
{
    const struct formula_node *root = formula_root(channel->formula);
    const struct word_list *categories = &channel->categories;
    struct sample sample = {.kind = SAMPLE_NUMBER, .number = result};
    double unused;
    if (isnan(result))
        return NAN;
    if (formula_node_is_category(root))
        sample =
            (struct sample){.kind = SAMPLE_WORD, .word = root->operand.categories[(size_t)result]};
    else if (result >= 0 && result < (double)categories->count && result == floor(result) &&
             !number_parse(categories->items[(size_t)result], &unused))
        return result;
    return bucket_value_of(channel, &sample);
}

static int read_formula(struct bucket *buckets, const int64_t *timestamps, size_t count,
                        const struct channel_spec *channel, int64_t step,
                        const struct sample_source *source, struct error *err)
{
    struct operands operands = {channel->operands, step, source};
    struct formula_value *values = calloc_or_error(count, sizeof *values, err);
    if (!values)
        return -1;
    const int result =
        formula_values(channel->formula, &(struct formula_reader){read_operand, &operands},
                       timestamps, count, values, err);
    for (size_t i = 0; result == 0 && i < count; i++) {
        const double value = apply_rules(channel, values[i].number);
        if (values[i].is_fresh && !isnan(value))
            bucket_add_reading(&buckets[i], timestamps[i], value);
        else
            set_last(&buckets[i], timestamps[i], value);
    }
    free(values);
    return result;
}

int buckets_read(struct bucket *buckets, const int64_t *timestamps, size_t count,
                 const struct channel_spec *channel, int64_t step,
                 const struct sample_source *source, struct error *err)
{
    memset(buckets, 0, count * sizeof *buckets);
    if (channel->formula && count > 0)
        return read_formula(buckets, timestamps, count, channel, step, source, err);
    struct sweep sweep = {.channel = channel,
                          .step = step,
                          .delay = channel_spec_delay(channel, step),
                          .timestamps = timestamps,
                          .buckets = buckets,
                          .count = count};
    for (size_t i = 0; count > 0 && i < channel_spec_names(channel); i++)
        if (sweep_name(&sweep, channel_spec_name(channel, i), source, err) < 0)
            return -1;
    return 0;
}

static bool take_newest(void *context, const struct sample *sample)
{
    const struct sweep *sweep = context;
    offer_last(sweep->buckets, sample->time + sweep->delay,
               bucket_value_of(sweep->channel, sample));
    return false;
}

int bucket_read_newest(struct bucket *bucket, int64_t timestamp, const struct channel_spec *channel,
                       int64_t step, const struct sample_source *source, struct error *err)
{
    *bucket = (struct bucket){0};
    struct sweep sweep = {
        .channel = channel, .delay = channel_spec_delay(channel, step), .buckets = bucket};
    for (size_t i = 0; i < channel_spec_names(channel); i++)
        if (source->scan(source->context, channel_spec_name(channel, i), INT64_MIN,
                         time_add(timestamp, -sweep.delay), take_newest, &sweep, err) < 0)
            return -1;
    return 0;
}

int bucket_skip_silence(const struct channel_read *read, int64_t step, int64_t label, int64_t back,
                        int64_t lasts, const struct sample_source *source, struct bucket *newest,
                        int64_t *limit, struct error *err)
{
    if (bucket_read_newest(newest, time_add(time_add(label, -back), -read->nearest), read->channel,
                           step, source, err))
        return -1;
    const int64_t reached =
        time_add(time_add(time_add(newest->last_time, lasts), back), read->furthest);
    *limit =
        newest->has_last && reached < label ? time_add(reached, -time_phase(reached, step)) : label;
    return 0;
}

bool bucket_has_value(const struct bucket *bucket, int64_t timestamp,
                      const struct channel_spec *channel)
{
    if (!bucket->has_last || isnan(bucket->last))
        return false;
    return bucket->count > 0 || bucket->last_time >= time_add(timestamp, -channel->hold);
}

double bucket_transform(const struct bucket *bucket, enum transform transform, size_t category)
{
    if (transform == TRANSFORM_ONE_HOT)
        return (double)category == bucket->last;
    if (bucket->count == 0)
        return transform == TRANSFORM_STD ? 0 : bucket->last;
    const double shift = bucket->sum / (double)bucket->count;
    if (transform == TRANSFORM_MEAN)
        return bucket->pivot + shift;
    if (transform == TRANSFORM_STD) {
        const double variance = bucket->squares / (double)bucket->count - shift * shift;
        return variance < 0 ? 0 : sqrt(variance);
    }
    return transform == TRANSFORM_MIN ? bucket->min : bucket->max;
}

double bucket_label(const struct bucket *bucket, const struct channel_spec *channel)
{
    if (bucket->count == 0)
        return NAN;
    const double label =
        channel->categories.count > 0 ? bucket->last : bucket_transform(bucket, TRANSFORM_MEAN, 0);
    return isfinite(label) ? label : NAN;
}

double bucket_dynamic_value(const struct bucket *bucket, int64_t timestamp,
                            const struct feature_source *source)
{
    if (source->role == SOURCE_TARGET)
        return bucket_label(bucket, source->channel);
    const double mean = bucket_transform(bucket, TRANSFORM_MEAN, 0);
    return bucket_has_value(bucket, timestamp, source->channel) && isfinite(mean) ? mean : NAN;
}
