#include "evaluate/error_tracker.h"

#include <math.h>
#include <string.h>

#include "base/times.h"
#include "model/score.h"

#define TALLY_LABELS 250

/* Errors above twice the expected are evidence of drift, and smaller ones against it. One label
 * counts for at most 1, which it does at four times the expected error. */
#define DRIFT_FACTOR 2
#define DRIFT_LABELS 20
#define DRIFT_CLASS_MARGIN 0.1

/* A label is an anomaly this many widths of a 90% interval from its prediction. */
#define ANOMALY_WIDTHS 4

size_t error_tracker_size(const struct model_bundle *serving)
{
    return sizeof(struct error_tracker) +
           serving->stats->target_count * sizeof(struct error_tracker_target);
}

void error_tracker_init(struct error_tracker *tracker, const struct model_bundle *serving)
{
    memset(tracker, 0, error_tracker_size(serving));
    tracker->format = ERROR_TRACKER_FORMAT;
    tracker->through = INT64_MIN;
    for (size_t t = 0; t < serving->stats->target_count; t++)
        calibrator_init(&tracker->targets[t].calibrator, &serving->stats->targets[t]);
}

static void note_time(struct error_tracker *tracker, int64_t time)
{
    memmove(tracker->gaps + 1, tracker->gaps, sizeof tracker->gaps - sizeof tracker->gaps[0]);
    tracker->gaps[0] = tracker->has_label ? time_add(time, -tracker->through) : 0;
    tracker->through = time;
    tracker->has_label = true;
}

static void forget_drift(struct error_tracker_target *target)
{
    target->drift = target->drift_labels = target->drift_errors = 0;
    target->drifting = false;
}

void error_tracker_hand_over(struct error_tracker *tracker, const struct model_bundle *serving,
                             const struct dataset *rows, const double *errors)
{
    const size_t targets = serving->stats->target_count;
    tracker->has_label = false;
    tracker->through = INT64_MIN;
    for (size_t row = 0; row < rows->count; row++)
        note_time(tracker, time_add(rows->times[row], serving->rows->horizon));
    for (size_t t = 0; t < targets; t++) {
        struct error_tracker_target *target = &tracker->targets[t];
        calibrator_reseed(&target->calibrator, &serving->stats->targets[t], errors + t, rows->count,
                          targets);
        if (rows->count > 0)
            target->last_label = score_label(rows, rows->count - 1, t);
        /* Evidence that is still gathering stays, or frequent rounds would hide all drift. */
        if (target->drifting)
            forget_drift(target);
    }
}

/* How many labels are due from the newest one up to `time`, at their usual spacing. */
static double labels_ahead(const struct error_tracker *tracker, const struct model_bundle *serving,
                           int64_t time)
{
    if (!tracker->has_label)
        return INFINITY;
    double gaps[ERROR_TRACKER_GAPS];
    size_t count = 0;
    for (; count < ERROR_TRACKER_GAPS && tracker->gaps[count] > 0; count++)
        gaps[count] = (double)tracker->gaps[count];
    score_sort(gaps, count);
    const double spacing = count ? gaps[count / 2] : (double)serving->rows->step;
    return (double)time_add(time, -tracker->through) / spacing;
}

void error_tracker_correction(const struct error_tracker *tracker,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *correction)
{
    const double ahead = labels_ahead(tracker, serving, time);
    for (size_t t = 0; t < serving->stats->target_count; t++)
        correction[t] = calibrator_correction(&tracker->targets[t].calibrator, ahead);
}

/* The half-width of a normal distribution's interval, in units of the root of 2 deviations. */
static double normal_width(double coverage)
{
    double width = 0;
    for (int i = 0; i < 12; i++) /* Newton's method, which from 0 never overshoots here. */
        width += (coverage - erf(width)) * exp(width * width) / M_2_SQRTPI;
    return width;
}

static json_t *add_event(json_t *events, const char *kind, const struct model_bundle *serving,
                         size_t t, int64_t time)
{
    char text[TIME_TEXT_SIZE];
    json_t *event = json_pack("{s:s, s:s, s:s}", "event", kind, "time", time_format(time, text),
                              "target", serving->rows->targets[t].name);
    return json_array_append_new(events, event) == 0 ? event : NULL;
}

bool error_tracker_event_is_drift(const json_t *event)
{
    const char *kind = json_string_value(json_object_get(event, "event"));
    return kind && strcmp(kind, "drift") == 0;
}

static void add_number(json_t *event, const char *key, double number)
{
    json_object_set_new(event, key, json_real(number));
}

/* Returns true when drift sets in. It is over once the evidence has gone. */
static bool weigh_drift(struct error_tracker_target *target, double expected, bool classes,
                        double size)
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
static double distance(const struct target_stats *expected, bool classes, double a, double b)
{
    return classes ? a != b : fmin(fabs(a - b), model_stats_wild_error(expected));
}

static void count_label(struct error_tracker_target *target,
                        const struct error_tracker_tally *label)
{
    if (target->newer.labels >= TALLY_LABELS) {
        target->older = target->newer;
        target->newer = (struct error_tracker_tally){0};
    }
    target->newer.labels++;
    target->newer.covered += label->covered;
    target->newer.error += label->error;
    target->newer.last_label_error += label->last_label_error;
    target->newer.usual_error += label->usual_error;
}

/* A sensor that steps by one count, or a near-exact model's slight slip, is no anomaly. */
static bool is_anomaly(const struct model_stats *stats, size_t t, double size, double score)
{
    const struct target_stats *expected = &stats->targets[t];
    const double one_count = 1.5 * expected->resolution;
    return score > 1 && size > fmax(one_count, model_stats_slight_error(expected)) &&
           score > ANOMALY_WIDTHS * normal_width(0.9) / normal_width(stats->coverage);
}

/* Corrects and calibrates by one number, and returns the advice that it had been given. */
static struct correction calibrator_value(struct error_tracker *tracker,
                                          const struct model_bundle *serving,
                                          const struct error_tracker_row *row, size_t t,
                                          json_t *events)
{
    const struct model_stats *stats = serving->stats;
    struct calibrator *calibrator = &tracker->targets[t].calibrator;
    /* A forecast was made before the labels of its last horizon came. */
    const double ahead =
        labels_ahead(tracker, serving, time_add(row->time, serving->rows->horizon));
    const struct correction correction = calibrator_past_correction(calibrator, ahead);
    const double size = fabs(row->errors[t] - correction.correction),
                 score = size / correction.width;
    const bool is_far = is_anomaly(stats, t, size, score);
    calibrator_add(calibrator, &stats->targets[t], stats->coverage, row->errors[t], is_far);
    if (is_far && events) {
        const double value = row->labels[t] - row->errors[t] + correction.correction;
        json_t *event = add_event(events, "anomaly", serving, t, row->time);
        add_number(event, "actual", row->labels[t]);
        add_number(event, "value", value);
        add_number(event, "low", value - correction.width);
        add_number(event, "high", value + correction.width);
        add_number(event, "score", fmin(score, 1e300));
    }
    return correction;
}

static void add_label(struct error_tracker *tracker, const struct model_bundle *serving,
                      const struct error_tracker_row *row, size_t t, json_t *events)
{
    const bool classes = feature_spec_classifies(serving->rows);
    const struct target_stats *expected = &serving->stats->targets[t];
    struct error_tracker_target *target = &tracker->targets[t];
    const struct correction correction =
        classes ? (struct correction){0} : calibrator_value(tracker, serving, row, t, events);
    if (row->advised)
        row->advised[t] = correction;

    const double label = row->labels[t], size = fabs(row->errors[t] - correction.correction);
    const double last = !isnan(row->present[t]) ? row->present[t]
                        : tracker->has_label    ? target->last_label
                                                : expected->usual;
    count_label(target, &(struct error_tracker_tally){
                            .covered = size <= correction.width,
                            .error = classes ? size : fmin(size, model_stats_wild_error(expected)),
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

void error_tracker_add(struct error_tracker *tracker, const struct model_bundle *serving,
                       const struct model_bundle *rival, const struct error_tracker_row *row,
                       json_t *events)
{
    for (size_t t = 0; t < serving->stats->target_count; t++)
        add_label(tracker, serving, row, t, events);
    for (size_t t = 0; row->rival_errors && t < serving->stats->target_count; t++)
        paired_errors_add(&tracker->targets[t].paired, &rival->stats->targets[t], row->errors[t],
                          row->rival_errors[t]);
    note_time(tracker, row->time);
}
