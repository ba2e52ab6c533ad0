#include "learn/monitor.h"

#include <math.h>
#include <string.h>

#include "base/times.h"
#include "learn/score.h"

#define TALLY_LABELS 250

/* Errors above twice the expected are evidence of drift, and smaller ones against it. One label
 * counts for at most 1, which it does at four times the expected error. */
#define DRIFT_FACTOR 2
#define DRIFT_LABELS 20
#define DRIFT_CLASS_MARGIN 0.1

/* A label is an anomaly this many widths of a 90% interval from its prediction. */
#define ANOMALY_WIDTHS 4

size_t monitor_size(const struct learned *serving)
{
    return sizeof(struct monitor) + serving->card->target_count * sizeof(struct monitor_target);
}

void monitor_init(struct monitor *monitor, const struct learned *serving)
{
    memset(monitor, 0, monitor_size(serving));
    monitor->format = MONITOR_FORMAT;
    monitor->through = INT64_MIN;
    for (size_t t = 0; t < serving->card->target_count; t++)
        track_init(&monitor->targets[t].track, &serving->card->targets[t]);
}

static void note_time(struct monitor *monitor, int64_t time)
{
    memmove(monitor->gaps + 1, monitor->gaps, sizeof monitor->gaps - sizeof monitor->gaps[0]);
    monitor->gaps[0] = monitor->has_label ? time_add(time, -monitor->through) : 0;
    monitor->through = time;
    monitor->has_label = true;
}

static void forget_drift(struct monitor_target *target)
{
    target->drift = target->drift_labels = target->drift_errors = 0;
    target->drifting = false;
}

void monitor_hand_over(struct monitor *monitor, const struct learned *serving,
                       const struct window *rows, const double *errors)
{
    const size_t targets = serving->card->target_count;
    monitor->has_label = false;
    monitor->through = INT64_MIN;
    for (size_t row = 0; row < rows->count; row++)
        note_time(monitor, time_add(rows->times[row], serving->rows->horizon));
    for (size_t t = 0; t < targets; t++) {
        struct monitor_target *target = &monitor->targets[t];
        track_reseed(&target->track, &serving->card->targets[t], errors + t, rows->count, targets);
        if (rows->count > 0)
            target->last_label = score_label(rows, rows->count - 1, t);
        /* Evidence that is still gathering stays, or frequent rounds would hide all drift. */
        if (target->drifting)
            forget_drift(target);
    }
}

/* How many labels are due from the newest one up to `time`, at their usual spacing. */
static double labels_ahead(const struct monitor *monitor, const struct learned *serving,
                           int64_t time)
{
    if (!monitor->has_label)
        return INFINITY;
    double gaps[MONITOR_GAPS];
    size_t count = 0;
    for (; count < MONITOR_GAPS && monitor->gaps[count] > 0; count++)
        gaps[count] = (double)monitor->gaps[count];
    score_sort(gaps, count);
    const double spacing = count ? gaps[count / 2] : (double)serving->rows->step;
    return (double)time_add(time, -monitor->through) / spacing;
}

void monitor_advise(const struct monitor *monitor, const struct learned *serving, int64_t time,
                    struct advice *advice)
{
    const double ahead = labels_ahead(monitor, serving, time);
    for (size_t t = 0; t < serving->card->target_count; t++)
        advice[t] = track_advise(&monitor->targets[t].track, ahead);
}

/* The half-width of a normal distribution's interval, in units of the root of 2 deviations. */
static double normal_width(double coverage)
{
    double width = 0;
    for (int i = 0; i < 12; i++) /* Newton's method, which from 0 never overshoots here. */
        width += (coverage - erf(width)) * exp(width * width) / M_2_SQRTPI;
    return width;
}

static json_t *add_event(json_t *events, const char *kind, const struct learned *serving, size_t t,
                         int64_t time)
{
    char text[TIME_TEXT_SIZE];
    json_t *event = json_pack("{s:s, s:s, s:s}", "event", kind, "time", time_format(time, text),
                              "target", serving->rows->targets[t].name);
    return json_array_append_new(events, event) == 0 ? event : NULL;
}

bool monitor_event_is_drift(const json_t *event)
{
    const char *kind = json_string_value(json_object_get(event, "event"));
    return kind && strcmp(kind, "drift") == 0;
}

static void add_number(json_t *event, const char *key, double number)
{
    json_object_set_new(event, key, json_real(number));
}

/* Returns true when drift sets in. It is over once the evidence has gone. */
static bool weigh_drift(struct monitor_target *target, double expected, bool classes, double size)
{
    const double margin = classes ? DRIFT_CLASS_MARGIN : 0;
    const double most = classes ? 1 : 2 * DRIFT_FACTOR * expected;
    const double neutral =
        fmin(DRIFT_FACTOR * expected + margin, (most + fmin(expected, 0.9 * most)) / 2);
    target->drift =
        fmin(target->drift + (fmin(size, most) - neutral) / (most - neutral), DRIFT_LABELS);
    target->drift_labels++;
    target->drift_errors += size;
    if (target->drift <= 0)
        forget_drift(target);
    const bool sets_in = target->drift >= DRIFT_LABELS && !target->drifting;
    target->drifting |= sets_in;
    return sets_in;
}

/* Bounded, so that one glitch does not make every method look equally bad. */
static double distance(const struct card_target *expected, bool classes, double a, double b)
{
    return classes ? a != b : fmin(fabs(a - b), card_wild_error(expected));
}

static void count_label(struct monitor_target *target, const struct monitor_tally *label)
{
    if (target->newer.labels >= TALLY_LABELS) {
        target->older = target->newer;
        target->newer = (struct monitor_tally){0};
    }
    target->newer.labels++;
    target->newer.covered += label->covered;
    target->newer.error += label->error;
    target->newer.last_label_error += label->last_label_error;
    target->newer.usual_error += label->usual_error;
}

/* A sensor that steps by one count, or a near-exact model's slight slip, is no anomaly. */
static bool is_anomaly(const struct card *card, size_t t, double size, double score)
{
    const struct card_target *expected = &card->targets[t];
    const double one_count = 1.5 * expected->resolution;
    return score > 1 && size > fmax(one_count, card_slight_error(expected)) &&
           score > ANOMALY_WIDTHS * normal_width(0.9) / normal_width(card->coverage);
}

/* Corrects and calibrates by one number, and returns the advice that it had been given. */
static struct advice track_value(struct monitor *monitor, const struct learned *serving,
                                 const struct monitor_row *row, size_t t, json_t *events)
{
    const struct card *card = serving->card;
    struct track *track = &monitor->targets[t].track;
    /* A forecast was made before the labels of its last horizon came. */
    const double ahead =
        labels_ahead(monitor, serving, time_add(row->time, serving->rows->horizon));
    const struct advice advice = track_advised(track, ahead);
    const double size = fabs(row->errors[t] - advice.correction), score = size / advice.width;
    const bool is_far = is_anomaly(card, t, size, score);
    track_add(track, &card->targets[t], card->coverage, row->errors[t], is_far);
    if (is_far && events) {
        const double value = row->labels[t] - row->errors[t] + advice.correction;
        json_t *event = add_event(events, "anomaly", serving, t, row->time);
        add_number(event, "actual", row->labels[t]);
        add_number(event, "value", value);
        add_number(event, "low", value - advice.width);
        add_number(event, "high", value + advice.width);
        add_number(event, "score", fmin(score, 1e300));
    }
    return advice;
}

static void add_label(struct monitor *monitor, const struct learned *serving,
                      const struct monitor_row *row, size_t t, json_t *events)
{
    const bool classes = row_recipe_classifies(serving->rows);
    const struct card_target *expected = &serving->card->targets[t];
    struct monitor_target *target = &monitor->targets[t];
    const struct advice advice =
        classes ? (struct advice){0} : track_value(monitor, serving, row, t, events);
    if (row->advised)
        row->advised[t] = advice;

    const double label = row->labels[t], size = fabs(row->errors[t] - advice.correction);
    const double last = !isnan(row->present[t]) ? row->present[t]
                        : monitor->has_label    ? target->last_label
                                                : expected->usual;
    count_label(target, &(struct monitor_tally){
                            .covered = size <= advice.width,
                            .error = classes ? size : fmin(size, card_wild_error(expected)),
                            .last_label_error = distance(expected, classes, label, last),
                            .usual_error = distance(expected, classes, label, expected->usual),
                        });
    target->last_label = label;

    if (weigh_drift(target, expected->error, classes, fabs(row->errors[t])) && events) {
        json_t *event = add_event(events, "drift", serving, t, row->time);
        add_number(event, "error", target->drift_errors / target->drift_labels);
        add_number(event, "expected", expected->error);
    }
}

void monitor_add(struct monitor *monitor, const struct learned *serving,
                 const struct learned *rival, const struct monitor_row *row, json_t *events)
{
    for (size_t t = 0; t < serving->card->target_count; t++)
        add_label(monitor, serving, row, t, events);
    for (size_t t = 0; row->rival_errors && t < serving->card->target_count; t++)
        duel_add(&monitor->targets[t].duel, &rival->card->targets[t], row->errors[t],
                 row->rival_errors[t]);
    note_time(monitor, row->time);
}
