#include "evaluate/channel_checks.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/times.h"
#include "features/readings.h"
#include "model/score.h"

/* Of the newest LABELS_READ labels, so many with one defect are a fault. A new class is news even
 * if it is rare, while `min`, `max` and `missing` are there to drop some labels. */
#define LABELS_READ 64
#define FEWEST_LABELS_READ 8
static const size_t most_defects[LABEL_DEFECTS] = {
    [LABEL_UNKNOWN_CLASS] = 3, [LABEL_OUT_OF_RANGE] = 20, [LABEL_NO_READING] = 24};
#define LABELS_WITHOUT_INPUT 16

/* Labels have stopped when the inputs have gone on for this many of their usual gaps, and for
 * PAUSE_FACTOR times the second longest of PAUSES_READ gaps: a laboratory is shut at weekends. */
#define SILENT_GAPS 24
#define PAUSE_FACTOR 1.5
#define PAUSES_READ 256

/* A channel is stuck if it has had one value for STUCK_STEPS, and STUCK_FACTOR times as long as
 * ever in the HISTORY_STEPS before. In those it must have behaved like a sensor, and not like a
 * setpoint or a switch: with many changes, among many values. */
#define STUCK_STEPS 24
#define STUCK_FACTOR 8
#define HISTORY_STEPS 128
#define LEAST_CHANGES 0.25
#define LEAST_VALUES 6

/* An input that moves by no more than this part of its learned range is as good as stuck. Its
 * converter may still dither, or its unit may have become a thousand times as large. */
#define DITHER_PART 1e-3

/* Sunshine rests on 0, and a valve on 100%. Earlier rests are looked for at REST_PROBES times, each
 * REST_GROWTH times as far back as the last, which reaches about 18,000 steps. */
#define REST_PROBES 64
#define REST_GROWTH 1.08

/* An input is displaced if it lies over a span beyond its learned range for so many steps. */
#define DISPLACED_STEPS 16

/* Another channel shows that the machine runs if it moves by this part of its learned spread. */
#define MOVING_PART 0.25
#define MOVING_PROBES 16

struct checker {
    const struct model_bundle *serving;
    const struct feature_spec *spec;
    const struct sample_source *samples;
    int64_t now;
    struct readings readings;
};

static struct reading read_at(struct checker *checker, const struct feature_source *source,
                              int64_t time)
{
    return readings_newest_running(&checker->readings, source, time);
}

/* The newest of an earlier step. */
static struct reading read_before(struct checker *checker, const struct feature_source *source,
                                  struct reading reading)
{
    const int64_t step = checker->spec->step;
    return read_at(checker, source, time_add(time_step_end(reading.time, step), -step));
}

/* The source, as if it were just one of the stored channels that it rests on. */
static struct feature_source beneath(const struct feature_source *source, size_t read)
{
    struct feature_source stored = *source;
    stored.channel = channel_spec_read(source->channel, read).channel;
    return stored;
}

/* `source` may have come from beneath(). */
static struct channel_fault fault_of(const struct checker *checker,
                                     const struct feature_source *source, int64_t since)
{
    struct channel_fault fault = {true, .since = since};
    while (checker->spec->sources[fault.source].name != source->name)
        fault.source++;
    const struct channel_spec *whole = checker->spec->sources[fault.source].channel;
    for (size_t i = 0; i < whole->read_count; i++)
        if (whole->reads[i].channel == source->channel)
            fault.read = i + 1;
    return fault;
}

const char *channel_fault_name(const struct channel_fault *fault, const struct feature_spec *spec)
{
    const struct channel_spec *channel = spec->sources[fault->source].channel;
    return fault->read > 0 ? channel->reads[fault->read - 1].channel->name : channel->name;
}

/* A sample that is no reading, and why. */
struct reject {
    const struct channel_spec *channel;
    enum label_defect defect;
    char text[64];
};

static bool describe_reject(void *context, const struct sample *sample)
{
    struct reject *reject = context;
    const struct channel_spec *channel = reject->channel;
    if (sample->kind == SAMPLE_GAP)
        return false;
    if (sample->kind == SAMPLE_WORD) {
        const size_t length = text_cut(sample->word, strlen(sample->word), sizeof reject->text - 3);
        snprintf(reject->text, sizeof reject->text, "\"%.*s\"", (int)length, sample->word);
        reject->defect = channel->categories.count > 0 ? LABEL_UNKNOWN_CLASS : LABEL_NO_READING;
        return false;
    }
    snprintf(reject->text, sizeof reject->text, "%.7g", sample->number);
    if (channel_spec_is_marker(channel, sample->number))
        return false;
    const bool is_in_range = channel->min <= sample->number && sample->number <= channel->max;
    reject->defect =
        is_in_range && channel->categories.count > 0 ? LABEL_UNKNOWN_CLASS : LABEL_OUT_OF_RANGE;
    return false;
}

static struct reject read_reject(struct checker *checker, const struct channel_spec *channel,
                                 struct reading reading)
{
    struct reject reject = {channel, LABEL_NO_READING, "a gap"};
    const int64_t time = time_add(reading.time, -channel_spec_delay(channel, checker->spec->step));
    for (size_t i = 0; !checker->readings.has_failed && i < channel_spec_names(channel); i++)
        if (checker->samples->scan(checker->samples->context, channel_spec_name(channel, i),
                                   time_add(time, -1), time, describe_reject, &reject,
                                   checker->readings.err))
            checker->readings.has_failed = true;
    return reject;
}

static void check_label_values(struct checker *checker, const struct feature_source *target,
                               struct channel_checks *checks)
{
    struct channel_fault faults[LABEL_DEFECTS] = {0};
    size_t counts[LABEL_DEFECTS] = {0}, usable = 0;
    struct reading label = read_at(checker, target, checker->now);
    for (size_t i = 0; label.exists && i < LABELS_READ; i++) {
        if (isnan(label.value)) {
            const struct reject reject = read_reject(checker, target->channel, label);
            struct channel_fault *fault = &faults[reject.defect];
            /* A sensor may say as often as it likes that it has no reading, if it has some. */
            counts[reject.defect] += reject.defect != LABEL_NO_READING || usable == 0;
            if (!fault->is_found) {
                *fault = fault_of(checker, target, label.time);
                memcpy(fault->value, reject.text, sizeof fault->value);
            }
        } else if (++usable == i + 1 && usable == FEWEST_LABELS_READ &&
                   target->channel->categories.count == 0) {
            return;
        }
        label = read_before(checker, target, label);
    }
    for (enum label_defect defect = 0; defect < LABEL_LACKS_INPUT; defect++) {
        if (counts[defect] >= most_defects[defect] && !checks->unusable.is_found) {
            checks->unusable = faults[defect];
            checks->defect = defect;
        }
    }
}

static void check_input_has_values(struct checker *checker, const struct feature_source *input,
                                   struct reading label, struct channel_checks *checks)
{
    const struct feature_spec *spec = checker->spec;
    struct reading newest = {0};
    for (size_t i = 0; i < LABELS_WITHOUT_INPUT; i++) {
        const int64_t time =
            time_add(time_step_end(label.time, spec->step), -spec->horizon - input->nearest);
        const int64_t row = time_add(time, input->nearest);
        if (!label.exists || readings_machine_state(&checker->readings, row) != MACHINE_RUNS)
            return;
        const struct reading reading = readings_newest(&checker->readings, input, time);
        const int64_t stale = time_add(time, -channel_spec_reach(input->channel, spec->step));
        /* A formula that is too costly to look at has no reading either. */
        if (reading.exists ? !isnan(reading.value) && reading.time > stale
                           : input->channel->formula != NULL)
            return;
        newest = i == 0 ? reading : newest;
        label = read_before(checker, &spec->sources[spec->input_count], label);
    }
    checks->unusable = fault_of(checker, input, newest.time);
    checks->defect = LABEL_LACKS_INPUT;
}

/* Sorts the gaps between the newest labels into `gaps`, and returns how many there are. */
static size_t read_gaps(struct checker *checker, const struct feature_source *target,
                        struct reading label, double *gaps, size_t most)
{
    size_t count = 0;
    for (struct reading before; count < most; label = before) {
        before = read_before(checker, target, label);
        if (!before.exists)
            break;
        gaps[count++] = fmax((double)label.time - (double)before.time, (double)checker->spec->step);
    }
    score_sort(gaps, count);
    return count;
}

/* Whether an input has SILENT_GAPS samples after a time that are each `stride` apart. The time that
 * has passed proves nothing, since a machine that is switched off sends no labels either. */
static bool has_gone_on(struct checker *checker, const struct feature_source *input, int64_t after,
                        double stride)
{
    struct reading reading = read_at(checker, input, checker->now);
    for (size_t i = 1; i < SILENT_GAPS && reading.exists && reading.time > after; i++)
        reading = read_at(checker, input, time_add(reading.time, -(int64_t)fmin(stride, 1e18)));
    return reading.exists && reading.time > after;
}

/* `input` is the one with the newest sample. */
static void check_labels_come(struct checker *checker, const struct feature_source *target,
                              const struct feature_source *input, struct channel_checks *checks)
{
    const struct reading label = read_at(checker, target, checker->now);
    const struct reading reading = read_at(checker, input, checker->now);
    const double silence = (double)reading.time - (double)label.time;
    if (!label.exists || !reading.exists || silence < SILENT_GAPS * (double)checker->spec->step ||
        silence < PAUSE_FACTOR * (double)checks->usual_delay)
        return;
    double gaps[PAUSES_READ];
    size_t count = read_gaps(checker, target, label, gaps, FEWEST_LABELS_READ);
    if (count < 2 || !has_gone_on(checker, input, label.time, gaps[count / 2]))
        return;
    count = read_gaps(checker, target, label, gaps, PAUSES_READ);
    if (count >= 2 &&
        has_gone_on(checker, input, label.time, PAUSE_FACTOR * gaps[count - 2] / SILENT_GAPS)) {
        checks->stopped = fault_of(checker, target, label.time);
        checks->silent_until = reading.time;
    }
}

/* If labels have since filled in what looked like a silence, they were only late. */
static void learn_delay(struct checker *checker, struct channel_checks *checks)
{
    const struct channel_fault *stopped = &checks->stopped;
    if (!stopped->is_found)
        return;
    const int64_t silence = time_add(checks->silent_until, -stopped->since);
    const struct reading label = read_at(checker, &checker->spec->sources[stopped->source],
                                         time_add(stopped->since, silence / 2));
    if (label.exists && label.time > stopped->since)
        checks->usual_delay = silence;
}

/* A stretch in which a channel has had one value. */
struct rest {
    const struct feature_source *source;
    double value, tolerance;
    int64_t from, to;
    int64_t spacing; /* Of its steps with samples. */
};

static bool is_same(const struct rest *rest, double a, double b)
{
    return fabs(a - b) <= rest->tolerance;
}

static bool rests_at(struct checker *checker, const struct rest *rest, int64_t time)
{
    const struct reading reading = read_at(checker, rest->source, time);
    return reading.exists && is_same(rest, reading.value, rest->value);
}

/* Whether the channel has rested for STUCK_STEPS. Its start is found by doubling the stride and
 * then halving it, since it may lie months back. */
static bool find_rest(struct checker *checker, const struct feature_source *source,
                      double tolerance, struct rest *rest)
{
    struct reading reading = read_at(checker, source, checker->now);
    *rest = (struct rest){source, reading.value, tolerance, .to = reading.time};
    for (size_t i = 1; i < STUCK_STEPS; i++) {
        reading = reading.exists ? read_before(checker, source, reading) : reading;
        if (!reading.exists || !is_same(rest, reading.value, rest->value))
            return false;
    }
    rest->from = reading.time;
    rest->spacing =
        time_step_end(time_add(rest->to, -rest->from) / (STUCK_STEPS - 1), checker->spec->step);
    bool is_growing = true;
    for (int64_t stride = rest->spacing; stride >= rest->spacing;) {
        const bool rests = rests_at(checker, rest, time_add(rest->from, -stride));
        if (rests)
            rest->from = time_add(rest->from, -stride);
        is_growing = is_growing && rests && stride < INT64_MAX / 4;
        stride = is_growing ? 2 * stride : stride / 2;
    }
    return true;
}

static bool used_to_vary(struct checker *checker, const struct rest *rest)
{
    double values[HISTORY_STEPS];
    size_t count = 0, changes = 0, run = 0, longest = 1;
    struct reading reading = read_at(checker, rest->source, rest->from);
    for (size_t i = 0; i < HISTORY_STEPS && reading.exists; i++) {
        reading = read_before(checker, rest->source, reading);
        if (!reading.exists || isnan(reading.value))
            continue;
        run = count > 0 && is_same(rest, reading.value, values[count - 1]) ? run + 1 : 1;
        changes += run == 1;
        longest = run > longest ? run : longest;
        values[count++] = reading.value;
        if (run > STUCK_STEPS)
            return false;
    }
    score_sort(values, count);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || values[i] != values[i - 1];
    const double steps = ((double)rest->to - (double)rest->from) / (double)rest->spacing;
    return count >= STUCK_STEPS && (double)changes >= LEAST_CHANGES * (double)count &&
           distinct >= LEAST_VALUES && steps >= STUCK_FACTOR * (double)longest;
}

static bool has_rested_before(struct checker *checker, const struct rest *rest)
{
    for (int i = 0; i < REST_PROBES; i++) {
        const double back = HISTORY_STEPS * pow(REST_GROWTH, i) * (double)rest->spacing;
        const int64_t time = time_add(rest->from, -(int64_t)fmin(back, 1e18));
        int steps = 0;
        while (steps < STUCK_STEPS / 2 &&
               rests_at(checker, rest, time_add(time, -steps * rest->spacing)))
            steps++;
        if (steps == STUCK_STEPS / 2)
            return true;
    }
    return false;
}

static double learned_span(const struct checker *checker, const struct feature_source *input)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(checker->serving->model);
    return parts->input_high[input->first] - parts->input_low[input->first];
}

static double learned_spread(const struct checker *checker, const struct feature_source *source)
{
    if (source->role == SOURCE_TARGET)
        return checker->serving->stats->targets[source->channel - checker->spec->targets]
            .usual_error;
    return learned_span(checker, source) / 8;
}

/* In the last three quarters of the rest, by when a machine that was stopped has run down. */
static bool has_moved(struct checker *checker, const struct feature_source *witness,
                      const struct rest *rest)
{
    const int64_t stride = time_add(rest->to, -rest->from) / 4 * 3 / MOVING_PROBES;
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < MOVING_PROBES; i++) {
        const struct reading reading = read_at(checker, witness, rest->to - i * stride);
        if (reading.exists && reading.time > rest->from) {
            low = fmin(low, reading.value);
            high = fmax(high, reading.value);
        }
    }
    /* Every input dithers at a standstill, so that takes plainer evidence. */
    return high - low > (rest->tolerance > 0 ? 1 : MOVING_PART) * learned_spread(checker, witness);
}

/* An input rests with good cause if the targets do, and a target if half of the inputs do. */
static bool machine_runs(struct checker *checker, const struct rest *rest)
{
    const struct feature_spec *spec = checker->spec;
    size_t witnesses = 0, moving = 0;
    for (size_t i = 0; i < spec->channel_count && witnesses < MOVING_PROBES; i++) {
        if (spec->sources[i].role == rest->source->role)
            continue;
        witnesses++;
        moving += has_moved(checker, &spec->sources[i], rest);
    }
    if (rest->source->role == SOURCE_INPUT)
        return moving > 0;
    return witnesses == 0 || 2 * moving > witnesses;
}

static void check_stuck(struct checker *checker, const struct feature_source *source,
                        double tolerance, struct channel_checks *checks)
{
    struct rest rest;
    if (source->channel->categories.count > 0 || !find_rest(checker, source, tolerance, &rest) ||
        !used_to_vary(checker, &rest) || !machine_runs(checker, &rest) ||
        has_rested_before(checker, &rest))
        return;
    checks->stuck = fault_of(checker, source, read_at(checker, source, rest.from).time);
    snprintf(checks->stuck.value, sizeof checks->stuck.value, "%.7g", rest.value);
}

static void check_range(struct checker *checker, const struct feature_source *input,
                        struct channel_checks *checks)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(checker->serving->model);
    const double low = parts->input_low[input->first], high = parts->input_high[input->first];
    if (checker->spec->features[input->first].transform != TRANSFORM_MEAN || !(low < high))
        return;
    const struct reading newest = read_at(checker, input, checker->now);
    struct reading reading = newest;
    for (size_t i = 0; i < DISPLACED_STEPS; i++) {
        if (!reading.exists ||
            !(reading.value < low - (high - low) || reading.value > high + (high - low)))
            return;
        reading = read_before(checker, input, reading);
    }
    checks->displaced = fault_of(checker, input, newest.time);
    snprintf(checks->displaced.value, sizeof checks->displaced.value, "%.7g", newest.value);
}

static void check_channels(struct checker *checker, struct channel_checks *checks)
{
    const struct feature_spec *spec = checker->spec;
    const int64_t now = checker->now;
    const struct feature_source *targets = spec->sources + spec->input_count, *liveliest = NULL;
    const struct reading label = read_at(checker, targets, now);
    int64_t newest = INT64_MIN;
    for (const struct feature_source *input = spec->sources; input < targets; input++) {
        const struct reading reading = read_at(checker, input, now);
        if (reading.exists && reading.time > newest) {
            newest = reading.time;
            liveliest = input;
        }
        if (!checks->displaced.is_found)
            check_range(checker, input, checks);
        if (label.exists && !checks->unusable.is_found)
            check_input_has_values(checker, input, label, checks);
    }
    for (size_t t = 0; t < spec->target_count; t++) {
        for (size_t i = 0; i < channel_spec_reads(targets[t].channel); i++) {
            const struct feature_source stored = beneath(&targets[t], i);
            check_label_values(checker, &stored, checks);
        }
        if (liveliest && !checks->stopped.is_found)
            check_labels_come(checker, &targets[t], liveliest, checks);
    }
    /* A formula may hide a stuck sensor, and may itself rest with good cause. */
    for (size_t i = 0; i < spec->channel_count; i++) {
        for (size_t k = 0;
             k < channel_spec_reads(spec->sources[i].channel) && !checks->stuck.is_found; k++) {
            const struct feature_source stored = beneath(&spec->sources[i], k);
            check_stuck(checker, &stored, 0, checks);
        }
    }
    /* This cannot replace the exact check, since a slow input never moves that much in a step. */
    for (const struct feature_source *input = spec->sources;
         input < targets && !checks->stuck.is_found; input++)
        if (!input->channel->formula)
            check_stuck(checker, input, DITHER_PART * learned_span(checker, input), checks);
}

int channel_checks_run(struct channel_checks *checks, const struct model_bundle *serving,
                       const struct sample_source *source, int64_t now, struct error *err)
{
    struct checker checker = {serving, serving->spec, source, now,
                              readings_start(serving->spec, source, err)};
    learn_delay(&checker, checks);
    *checks = (struct channel_checks){.usual_delay = checks->usual_delay,
                                      .is_idle = readings_machine_state(&checker.readings, now) ==
                                                 MACHINE_IDLE};
    if (!checks->is_idle)
        check_channels(&checker, checks);
    readings_free(&checker.readings);
    return checker.readings.has_failed ? -1 : 0;
}
