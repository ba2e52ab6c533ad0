#include "evaluate/diagnosis.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/times.h"
#include "evaluate/deployment.h"
#include "train/screening.h"

#define MOST_REFUSALS 3

/* The error on the newest labels is high at this many times the typical one. A classifier's
 * mistakes come in bursts, so its share of them must also be this much higher. No label counts for
 * more than MOST_TYPICALS, so it takes about half of them. A short visit to a state that the model
 * hardly knows is then no problem. But a gross error counts for GROSS_TYPICALS, since a forecast
 * is that far off for as long as it reads a few wild labels. */
#define HIGH_FACTOR 2.7
#define HIGH_SHARE 0.35
#define MOST_TYPICALS 4.5
#define GROSS_TYPICALS 8

const char *const trouble_names[TROUBLES] = {"unusable_labels", "stopped_labels", "stuck_channel",
                                             "displaced_input", "high_error",     "doubted_rows",
                                             "refused_rounds"};

bool diagnosis_counts_refusal(const struct verdict *verdict)
{
    return verdict->outcome == VERDICT_REFUSED && !verdict->is_deferred &&
           !deployment_was_pinned(verdict);
}

void diagnosis_add_verdict(struct diagnosis *diagnosis, const struct verdict *verdict)
{
    if (verdict->outcome == VERDICT_PROMOTED)
        diagnosis->refusals = 0;
    else if (diagnosis_counts_refusal(verdict))
        diagnosis->refusals++;
}

static void find_high_error(struct diagnosis *diagnosis, const struct error_tracker *tracker,
                            const struct model_bundle *serving)
{
    const bool is_share = output_type(serving->spec)->is_categorical;
    for (size_t t = 0; t < serving->stats->target_count; t++) {
        const struct target_stats *stats = &serving->stats->targets[t];
        const double *recent = tracker->targets[t].recent_errors;
        const double typical =
            fmax(stats->typical_error, is_share ? 0 : model_stats_slight_error(stats) / 2);
        double mean = 0, bounded = 0;
        for (size_t i = 0; i < ERROR_TRACKER_RECENT; i++) {
            mean += recent[i] / ERROR_TRACKER_RECENT;
            const bool is_gross = recent[i] > model_stats_gross_error(stats);
            const double most = (is_gross ? GROSS_TYPICALS : MOST_TYPICALS) * typical;
            bounded += fmin(recent[i], is_share ? 1 : most) / ERROR_TRACKER_RECENT;
        }
        if (bounded > HIGH_FACTOR * typical + (is_share ? HIGH_SHARE : 0)) {
            diagnosis->has[TROUBLE_HIGH_ERROR] = true;
            diagnosis->target = t;
            diagnosis->error = mean;
            return;
        }
    }
}

void diagnosis_update(struct diagnosis *diagnosis, const struct eval_snapshot *snapshot,
                      const struct model_bundle *serving)
{
    *diagnosis = (struct diagnosis){.refusals = diagnosis->refusals};
    diagnosis->has[TROUBLE_REFUSED_ROUNDS] = diagnosis->refusals >= MOST_REFUSALS;
    diagnosis->has[TROUBLE_DOUBTED_ROWS] = serving->stats->doubted_rows >= SCREENING_LASTING_ROWS;
    if (!snapshot)
        return;
    diagnosis->channels = snapshot->channels;
    diagnosis->has[TROUBLE_UNUSABLE_LABELS] = snapshot->channels.unusable.is_found;
    diagnosis->has[TROUBLE_STOPPED_LABELS] = snapshot->channels.stopped.is_found;
    diagnosis->has[TROUBLE_STUCK_CHANNEL] = snapshot->channels.stuck.is_found;
    diagnosis->has[TROUBLE_DISPLACED_INPUT] = snapshot->channels.displaced.is_found;
    if (!snapshot->channels.is_idle) /* No label could end it. */
        find_high_error(diagnosis, snapshot->after, serving);
}

static void describe_unusable(const struct channel_checks *checks, const char *model,
                              const struct feature_spec *spec, char *text)
{
    const char *channel = channel_fault_name(&checks->unusable, spec);
    const char *value = checks->unusable.value;
    snprintf(text, DIAGNOSIS_TEXT_SIZE, "%s cannot use its labels: ", model);
    if (checks->defect == LABEL_UNKNOWN_CLASS)
        text_append(text, DIAGNOSIS_TEXT_SIZE,
                    "%s is %s, which is not among its categories. Add it to them, and reload.",
                    channel, value);
    else if (checks->defect == LABEL_OUT_OF_RANGE)
        text_append(text, DIAGNOSIS_TEXT_SIZE,
                    "%s is %s, which is outside its min and max. Check the sensor, or change "
                    "those and reload.",
                    channel, value);
    else if (checks->defect == LABEL_NO_READING)
        text_append(text, DIAGNOSIS_TEXT_SIZE,
                    "%s sends %s in place of a reading. Check the sensor.", channel, value);
    else
        text_append(text, DIAGNOSIS_TEXT_SIZE,
                    "the input %s has no value at their times. Check that sensor, or its hold.",
                    channel);
}

static void describe_high_error(const struct diagnosis *diagnosis, const char *model,
                                const struct model_bundle *serving, char *text)
{
    const bool is_share = output_type(serving->spec)->is_categorical;
    const double factor = is_share ? 100 : 1;
    const char *unit = is_share ? "%" : "";
    snprintf(text, DIAGNOSIS_TEXT_SIZE,
             "%s errs far more than usual: %.3g%s on the last %d labels of %s, against %.3g%s. "
             "Check the sensors, and mark the stretch if one was at fault. If the machine has "
             "changed, the next rounds will follow it.",
             model, factor * diagnosis->error, unit, ERROR_TRACKER_RECENT,
             feature_spec_target_name(serving->spec, diagnosis->target),
             factor * serving->stats->targets[diagnosis->target].typical_error, unit);
}

const char *diagnosis_describe(const struct diagnosis *diagnosis, enum trouble trouble,
                               const char *model, const struct model_bundle *serving,
                               char text[DIAGNOSIS_TEXT_SIZE])
{
    const struct channel_checks *checks = &diagnosis->channels;
    const struct feature_source *sources = serving->spec->sources;
    char time[TIME_TEXT_SIZE];
    switch (trouble) {
    case TROUBLE_UNUSABLE_LABELS:
        describe_unusable(checks, model, serving->spec, text);
        break;
    case TROUBLE_STOPPED_LABELS:
        snprintf(text, DIAGNOSIS_TEXT_SIZE,
                 "%s gets no labels: the last of %s is from %s, though its inputs go on. Nothing "
                 "checks or corrects its predictions. Check what sends them.%s",
                 model, sources[checks->stopped.source].name,
                 time_format(checks->stopped.since, time),
                 output_type(serving->spec)->is_categorical
                     ? " If no more are meant to come, set retrain_every = never."
                     : "");
        break;
    case TROUBLE_STUCK_CHANNEL:
        snprintf(text, DIAGNOSIS_TEXT_SIZE,
                 "%s reads a channel that looks stuck: %s has been %s since %s, though it used to "
                 "vary. Check the sensor, and mark the stretch as bad_data.",
                 model, channel_fault_name(&checks->stuck, serving->spec), checks->stuck.value,
                 time_format(checks->stuck.since, time));
        break;
    case TROUBLE_DISPLACED_INPUT:
        snprintf(text, DIAGNOSIS_TEXT_SIZE,
                 "%s reads an input far outside what it has learned: %s is %s. Check that sensor "
                 "and its unit. If it is right, the next rounds will follow it.",
                 model, sources[checks->displaced.source].name, checks->displaced.value);
        break;
    case TROUBLE_HIGH_ERROR:
        describe_high_error(diagnosis, model, serving, text);
        break;
    case TROUBLE_DOUBTED_ROWS:
        snprintf(text, DIAGNOSIS_TEXT_SIZE,
                 "%s has not learned the %" PRId64 " rows after %s, which look like a sensor's "
                 "fault. Check the sensors. If the rows are right, \"train --force\" learns them.",
                 model, serving->stats->doubted_rows, time_format(serving->stats->through, time));
        break;
    default:
        snprintf(text, DIAGNOSIS_TEXT_SIZE,
                 "%s is not learning: its last %" PRId64 " rounds were refused. \"history\" gives "
                 "the reasons. Mark any wrong samples, or use \"train --force\".",
                 model, diagnosis->refusals);
    }
    return text;
}
