#include "evaluate/error_tracker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "model/score.h"

/* Live figures are of the last one to two tallies of this many labels. */
#define TALLY_LABELS 250

/* Drift is found by a one-sided CUSUM (Page, 1954). Errors above DRIFT_FACTOR times the expected
 * one add to a sum, and smaller ones take from it, down to 0. One label adds at most 1, which it
 * does at four times the expected error, so no single glitch is drift. The sum must reach
 * DRIFT_LABELS. A classifier that is expected to be nearly always right gets a margin as well. */
#define DRIFT_FACTOR 2
#define DRIFT_LABELS 20
#define DRIFT_CLASS_MARGIN 0.1

/* A label is an anomaly this many widths of a 90% interval from its prediction. */
#define ANOMALY_WIDTHS 4

/* Gross errors correct nothing until this many have come in a row, and wild ones never do. Once as
 * many small ones have followed a bad spell, the calibrator forgets that. */
#define SETTLING_LABELS 16
#define CALM_WIDTHS 1.5

/* No interval reaches further than this many times the largest error of the live labels. */
#define PEAK_FACTOR 1.5

const char *const finding_names[FINDING_KINDS] = {"drift", "anomaly"};

int findings_add(struct findings *findings, const struct finding *finding, struct error *err)
{
    struct finding *items =
        array_grow(findings->items, &findings->capacity, findings->count + 1, sizeof *items);
    if (!items)
        return error_no_memory(err);
    findings->items = items;
    items[findings->count++] = *finding;
    return 0;
}

size_t error_tracker_size(const struct model_bundle *serving)
{
    return sizeof(struct error_tracker) +
           serving->stats->target_count * sizeof(struct error_tracker_target);
}

bool error_tracker_load(struct error_tracker *tracker, const struct model_bundle *serving,
                        const void *stored, size_t size)
{
    const size_t targets = serving->stats->target_count;
    if (size < sizeof *tracker)
        return false;
    memset(tracker, 0, error_tracker_size(serving));
    memcpy(tracker, stored, sizeof *tracker);
    static const size_t target_sizes[ERROR_TRACKER_FORMAT] = {
        offsetof(struct error_tracker_target, recent_errors),
        offsetof(struct error_tracker_target, sharing),
        sizeof(struct error_tracker_target),
    };
    if (tracker->format < 1 || tracker->format > ERROR_TRACKER_FORMAT)
        return false;
    const bool is_first_format = tracker->format == 1;
    const size_t each = target_sizes[tracker->format - 1];
    if (size != sizeof *tracker + targets * each)
        return false;
    tracker->format = ERROR_TRACKER_FORMAT;
    for (size_t t = 0; t < targets; t++) {
        memcpy(&tracker->targets[t], (const char *)stored + sizeof *tracker + t * each, each);
        if (is_first_format) {
            tracker->targets[t].calibrator.is_off = false;
            tracker->targets[t].newer_peak = INFINITY;
        }
    }
    return true;
}

bool error_tracker_corrects(const struct error_tracker *tracker)
{
    return !tracker->targets[0].calibrator.is_off;
}

static void start_afresh(struct error_tracker *tracker, const struct model_bundle *serving,
                         bool corrects)
{
    memset(tracker, 0, error_tracker_size(serving));
    tracker->format = ERROR_TRACKER_FORMAT;
    tracker->through = INT64_MIN;
    for (size_t t = 0; t < serving->stats->target_count; t++)
        calibrator_init(&tracker->targets[t].calibrator, &serving->stats->targets[t], !corrects);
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

/* A version whose members started afresh may err quite differently from the one before. */
static bool continues(const struct model_bundle *serving, const struct model_bundle *previous)
{
    return previous && serving->stats->rounds > 1 &&
           serving->stats->coverage == previous->stats->coverage &&
           feature_spec_same_keys(serving->spec, previous->spec);
}

void error_tracker_start(struct error_tracker *tracker, const struct model_bundle *serving,
                         const struct model_bundle *previous, const struct error_tracker *known,
                         const struct dataset *rows, const double *errors, bool corrects)
{
    if (continues(serving, previous) && error_tracker_corrects(known) == corrects)
        memmove(tracker, known, error_tracker_size(serving));
    else
        start_afresh(tracker, serving, corrects);

    const size_t targets = serving->stats->target_count;
    tracker->has_label = false;
    tracker->through = INT64_MIN;
    for (size_t row = 0; row < rows->count; row++)
        note_time(tracker, time_add(rows->times[row], serving->spec->horizon));
    for (size_t t = 0; t < targets; t++) {
        struct error_tracker_target *target = &tracker->targets[t];
        calibrator_reseed(&target->calibrator, &serving->stats->targets[t],
                          errors ? errors + t : NULL, rows->count, targets);
        target->paired = (struct paired_errors){0};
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
    const double spacing = count ? gaps[count / 2] : (double)serving->spec->step;
    return (double)time_add(time, -tracker->through) / spacing;
}

static struct correction bound_width(struct correction correction,
                                     const struct error_tracker_target *target,
                                     const struct target_stats *expected)
{
    const double peak = fmax(target->older_peak, target->newer_peak);
    correction.width = fmin(correction.width, fmax(PEAK_FACTOR * peak, expected->width));
    return correction;
}

void error_tracker_correction(const struct error_tracker *tracker,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *corrections)
{
    const double ahead = labels_ahead(tracker, serving, time);
    for (size_t t = 0; t < serving->stats->target_count; t++)
        corrections[t] = bound_width(calibrator_correction(&tracker->targets[t].calibrator, ahead),
                                     &tracker->targets[t], &serving->stats->targets[t]);
}

/* The half-width of a normal distribution's interval, in units of the root of 2 deviations. */
static double normal_width(double coverage)
{
    double width = 0;
    for (int i = 0; i < 12; i++) /* Newton's method, which from 0 never overshoots here. */
        width += (coverage - erf(width)) * exp(width * width) / M_2_SQRTPI;
    return width;
}

/* Returns true when drift sets in. It is over once the sum is back at 0. */
static bool weigh_drift(struct error_tracker_target *target, const struct output_type *type,
                        double expected, double size)
{
    const double margin = type->is_categorical ? DRIFT_CLASS_MARGIN : 0;
    const double most = type->is_categorical ? 1 : 2 * DRIFT_FACTOR * expected;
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

static void count_label(struct error_tracker_target *target,
                        const struct error_tracker_tally *label)
{
    if (target->newer.labels >= TALLY_LABELS) {
        target->older = target->newer;
        target->older_peak = target->newer_peak;
        target->newer_peak = 0;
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

/* One target of one row. */
struct label {
    const struct model_bundle *serving;
    const struct error_tracker_row *row;
    size_t target;
};

/* Corrections, intervals and the live figures are of what users are given. Drift and the comparison
 * with the predecessor are of the version alone. */
static double served_error(const struct label *label)
{
    const struct error_tracker_row *row = label->row;
    return (row->served_errors ? row->served_errors : row->errors)[label->target];
}

/* Of a curve only the farthest horizon is reported, or each label would be so once for each. */
static int report(const struct label *label, struct finding *finding, struct findings *findings,
                  struct error *err)
{
    if (label->target >= label->serving->spec->target_count)
        return 0;
    finding->time = label->row->time;
    snprintf(finding->target, sizeof finding->target, "%s",
             label->serving->spec->targets[label->target].name);
    return findings_add(findings, finding, err);
}

static void teach_calibrator(struct error_tracker_target *target,
                             const struct target_stats *expected, double coverage, double error,
                             double size, bool is_far)
{
    const bool is_gross = is_far && size > model_stats_gross_error(expected);
    target->gross_run = is_gross ? target->gross_run + 1 : 0;
    if (is_gross &&
        (target->gross_run <= SETTLING_LABELS || fabs(error) > model_stats_wild_error(expected)) &&
        fabs(error) > model_stats_gross_error(expected))
        return;
    calibrator_add(&target->calibrator, expected, coverage, error, is_far);
    target->newer_peak = fmax(target->newer_peak, fmax(size, fabs(error)));

    const double calm = CALM_WIDTHS * fmax(expected->width, 2 * expected->error);
    target->calm_run = fabs(error) <= calm ? target->calm_run + 1 : 0;
    if (target->calm_run >= SETTLING_LABELS && calibrator_is_upset(&target->calibrator, expected)) {
        calibrator_init(&target->calibrator, expected, target->calibrator.is_off);
        target->older_peak = target->newer_peak = 0;
    }
}

/* Calibrates by a number, and gives the correction that it had. */
static int calibrate(struct error_tracker *tracker, const struct label *label,
                     struct correction *correction, struct findings *findings, struct error *err)
{
    const struct model_stats *stats = label->serving->stats;
    const size_t t = label->target;
    const double actual = label->row->labels[t], error = served_error(label);
    struct error_tracker_target *target = &tracker->targets[t];
    /* A forecast was made before the labels of its last horizon came. */
    const double ahead = labels_ahead(tracker, label->serving,
                                      time_add(label->row->time, label->serving->spec->horizon));
    *correction = bound_width(calibrator_past_correction(&target->calibrator, ahead), target,
                              &stats->targets[t]);
    const double size = fabs(error - correction->bias), score = size / correction->width;
    const bool is_far = is_anomaly(stats, t, size, score);
    teach_calibrator(target, &stats->targets[t], stats->coverage, error, size, is_far);
    if (!is_far)
        return 0;
    struct finding anomaly = {FINDING_ANOMALY, .actual = actual, .score = fmin(score, 1e300),
                              .estimate = correction_apply(*correction, actual - error)};
    return report(label, &anomaly, findings, err);
}

static int add_label(struct error_tracker *tracker, const struct label *label,
                     struct findings *findings, struct error *err)
{
    const struct error_tracker_row *row = label->row;
    const size_t t = label->target;
    const struct output_type *type = output_type(label->serving->spec);
    const struct target_stats *expected = &label->serving->stats->targets[t];
    struct error_tracker_target *target = &tracker->targets[t];
    struct correction correction = {0};
    if (!type->is_categorical && calibrate(tracker, label, &correction, findings, err))
        return -1;
    if (row->corrections)
        row->corrections[t] = correction;

    /* Errors are bounded, so that one glitch does not make every method look equally bad. */
    const double most = type->is_categorical ? 1 : model_stats_wild_error(expected);
    const double actual = row->labels[t], size = fabs(served_error(label) - correction.bias);
    double last = row->present[t];
    if (isnan(last))
        last = tracker->has_label ? target->last_label : expected->usual;
    count_label(target, &(struct error_tracker_tally){
                            .covered = size <= correction.width,
                            .error = fmin(size, most),
                            .last_label_error = fmin(fabs(type->error(actual, last)), most),
                            .usual_error = fmin(fabs(type->error(actual, expected->usual)), most),
                        });
    target->last_label = actual;
    memmove(target->recent_errors + 1, target->recent_errors,
            sizeof target->recent_errors - sizeof target->recent_errors[0]);
    target->recent_errors[0] = fmax(size, fabs(served_error(label)));

    if (!weigh_drift(target, type, expected->error, fabs(row->errors[t])))
        return 0;
    struct finding drift = {FINDING_DRIFT, .error = target->drift_errors / target->drift_labels,
                            .expected = expected->error};
    return report(label, &drift, findings, err);
}

int error_tracker_add(struct error_tracker *tracker, const struct model_bundle *serving,
                      const struct model_bundle *rival, const struct error_tracker_row *row,
                      struct findings *findings, struct error *err)
{
    for (size_t t = 0; t < serving->stats->target_count; t++) {
        if (add_label(tracker, &(struct label){serving, row, t}, findings, err))
            return -1;
        if (row->rival_errors && !isnan(row->rival_errors[t]))
            paired_errors_add(&tracker->targets[t].paired, &rival->stats->targets[t],
                              row->errors[t], row->rival_errors[t]);
    }
    note_time(tracker, row->time);
    return 0;
}
