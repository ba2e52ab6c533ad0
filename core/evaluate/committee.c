#include "evaluate/committee.h"

#include <math.h>
#include <stdlib.h>

#include "features/row_batch.h"
#include "model/output_type.h"
#include "model/score.h"

#define ROWS_AT_ONCE 128
#define LARGEST_OUTPUT 1e100

#define WINSOR_DEVIATIONS 5 /* How far from the median an answer counts. */

/* The share is the mean of those tried, weighted by the rule of model/blend.h. Trying blends, and
 * not only the two sides, takes into account how far their errors cancel. Until live labels have
 * come, all weigh the same, which makes halves.
 *
 * A mature model has little to gain and much to lose. So blends must beat the local model by a
 * margin, which grows with its rows to MARGIN at twice MATURE_ROWS. Past MATURE_ROWS, or if the
 * committee errs DOUBT_FACTOR times as much as the local model expects to, it starts with nothing.
 * That factor is larger for a younger model, whose few rows say little of other operating points.
 * A blend then counts only while it does beat the local model, and is phased in over
 * PROBATION_LABELS, since a few labels prove little. */
#define MATURE_ROWS 1000
#define MARGIN 0.3
#define DOUBT_FACTOR 3
#define PROBATION_LABELS 100

#define EVIDENCE_LABELS 200 /* How many the mean losses remember. */

/* Members come and go. Evidence is void if the present ones err this many times as much, on the
 * rows that they were chosen by, as those that earned it. It stands if it gives them no more than a
 * fresh start would, or a committee could win back its share by turning worse. */
#define VOIDING_FACTOR 1.5

void committee_screen(double *outputs, size_t count)
{
    bool is_sane = true;
    for (size_t i = 0; i < count; i++)
        is_sane &= fabs(outputs[i]) <= LARGEST_OUTPUT;
    for (size_t i = 0; !is_sane && i < count; i++)
        outputs[i] = NAN;
}

int committee_ask_peer(const struct model_bundle *peer, const int64_t *times, size_t count,
                       const struct sample_source *source, double *outputs, struct error *err)
{
    const size_t width = peer->spec->output_count;
    struct tanhd_error cause;
    struct row_batch batch;
    int result =
        row_batch_init(&batch, peer->spec, count < ROWS_AT_ONCE ? count + 1 : ROWS_AT_ONCE, err);
    struct tanhd_predictor *predictor = tanhd_predictor_create(peer->model, &cause);
    if (!predictor)
        result = error_no_memory(err);
    for (size_t end = count; result == 0 && end > 0; end -= batch.count) {
        batch.count = end < ROWS_AT_ONCE ? end : ROWS_AT_ONCE;
        for (size_t i = 0; i < batch.count; i++)
            batch.times[i] = times[end - 1 - i];
        result = row_batch_read(&batch, source, NULL, err);
        for (size_t i = 0; result == 0 && i < batch.count; i++) {
            double *row = outputs + (end - 1 - i) * width;
            *row = NAN;
            if (batch.lacks[i] == ROW_COMPLETE)
                tanhd_predict(predictor, batch.features + i * batch.width, row);
            committee_screen(row, width);
        }
    }
    tanhd_predictor_free(predictor);
    row_batch_free(&batch);
    return result;
}

static double sorted_median(double *values, size_t count)
{
    score_sort(values, count);
    return count > 0 ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

/* Gathers one output of the answers that are there. Returns how many those are. */
static size_t gather(const double *answers, size_t count, size_t stride, size_t output,
                     double values[MOST_PEERS])
{
    size_t given = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(answers[i * stride + output]))
            values[given++] = answers[i * stride + output];
    return given;
}

double committee_disagreement(const double *answers, size_t count, size_t stride, size_t output)
{
    double values[MOST_PEERS];
    const size_t given = gather(answers, count, stride, output, values);
    const double median = sorted_median(values, given);
    for (size_t i = 0; i < given; i++)
        values[i] = fabs(values[i] - median);
    return sorted_median(values, given);
}

void committee_combine(const struct feature_spec *spec, bool is_ranked, const double *answers,
                       size_t count, size_t stride, double *combined)
{
    double total = 0;
    for (size_t o = 0; o < spec->output_count; o++) {
        double values[MOST_PEERS];
        const size_t given = gather(answers, count, stride, o, values);
        const double median = combined[o] = sorted_median(values, given);
        const double most =
            is_ranked ? WINSOR_DEVIATIONS * committee_disagreement(answers, count, stride, o) : 0;
        for (size_t i = 0; i < given; i++)
            combined[o] += fmax(-most, fmin(values[i] - median, most)) / (double)given;
        total += combined[o];
    }
    /* Medians of probabilities need not sum to 1, and are all 0 if each member names its own class.
     */
    for (size_t o = 0; output_type(spec)->is_categorical && o < spec->output_count; o++)
        combined[o] = total == 0 ? 1 / (double)spec->output_count : combined[o] / total;
}

int committee_ask(const struct committee *committee, const int64_t *times, size_t count,
                  const struct sample_source *source, double *outputs, struct error *err)
{
    const struct feature_spec *spec = committee->members[0]->spec;
    const size_t width = spec->output_count, each = count * width;
    double *answers = calloc_or_error(committee->count * each + 1, sizeof *answers, err);
    int result = answers ? 0 : -1;
    for (size_t i = 0; result == 0 && i < committee->count; i++)
        result = committee_ask_peer(committee->members[i], times, count, source, answers + i * each,
                                    err);
    for (size_t row = 0; result == 0 && row < count; row++)
        committee_combine(spec, committee->errors, answers + row * width, committee->count, each,
                          outputs + row * width);
    free(answers);
    return result;
}

double losses_score(struct losses losses, bool is_corrected)
{
    const double corrected = fmin(losses.error, losses.change);
    return is_corrected ? cbrt(losses.error * corrected * corrected) : losses.error;
}

double committee_brier(const struct feature_spec *spec, const double *outputs,
                       const double *borrowed, double share, const double *labels)
{
    double score = 0;
    for (size_t o = 0; o < spec->output_count; o++) {
        const double error = labels[o] - outputs[o] - share * (borrowed[o] - outputs[o]);
        score += error * error;
    }
    return score;
}

static double share_tried(size_t index)
{
    return (double)index / (SHARES_TRIED - 1);
}

/* The share if the evidence counts as so many labels. */
static double weigh_shares(const struct committee *committee, const struct model_bundle *local,
                           size_t value, const struct share_evidence *evidence, double labels)
{
    const double rows = (double)local->stats->rows;
    const bool is_on_probation =
        rows > MATURE_ROWS || committee->errors[value] > DOUBT_FACTOR * sqrt(MATURE_ROWS / rows) *
                                                             local->stats->targets[value].error;
    double scores[SHARES_TRIED], least = INFINITY, share = 0, total = 0;
    for (size_t i = 0; i < SHARES_TRIED; i++) {
        const double margin = i > 0 ? MARGIN * fmin(rows / (2 * MATURE_ROWS), 1) : 0;
        scores[i] = (1 + margin) * losses_score(evidence->tried[i], committee->is_corrected);
        least = fmin(least, scores[i]);
    }
    for (size_t i = 0; i < SHARES_TRIED; i++) {
        double weight = blend_weight(scores[i], least, labels);
        if (i > 0 && is_on_probation)
            weight *= scores[i] < scores[0] ? fmin(labels / PROBATION_LABELS, 1) : 0;
        share += weight * share_tried(i);
        total += weight;
    }
    return share <= BLEND_LEAST_WEIGHT * total ? 0 : share / total;
}

/* How many labels the evidence still counts as: none if it is void. */
static double labels_in_force(const struct committee *committee, const struct model_bundle *local,
                              size_t value, const struct share_evidence *evidence)
{
    const bool is_void = committee->errors[value] > VOIDING_FACTOR * evidence->ranked_error &&
                         weigh_shares(committee, local, value, evidence, 0) <
                             weigh_shares(committee, local, value, evidence, evidence->labels);
    return is_void ? 0 : evidence->labels;
}

double committee_share(const struct committee *committee, const struct model_bundle *local,
                       size_t value, const struct share_evidence *evidence)
{
    if (!committee->errors)
        return 0;
    return weigh_shares(committee, local, value, evidence,
                        labels_in_force(committee, local, value, evidence));
}

/* Peers that have done well so far may yet be wild where they have not been tried. */
static double bounded(const struct model_bundle *local, size_t value, double difference)
{
    const double most = model_stats_wild_error(&local->stats->targets[value]);
    return fmax(-most, fmin(difference, most));
}

void committee_blend(const struct model_bundle *local, size_t value, double share,
                     const double *borrowed, double *outputs)
{
    if (output_type(local->spec)->is_categorical) {
        for (size_t o = 0; o < local->spec->output_count; o++)
            outputs[o] += share * (borrowed[o] - outputs[o]);
        return;
    }
    outputs[value] += share * bounded(local, value, borrowed[value] - outputs[value]);
}

void share_evidence_add(struct share_evidence *evidence, const struct committee *committee,
                        const struct model_bundle *local, size_t value, const double *labels,
                        const double *own, const double *borrowed)
{
    evidence->labels =
        fmin(labels_in_force(committee, local, value, evidence) + 1, EVIDENCE_LABELS);
    evidence->ranked_error = committee->errors[value];
    for (size_t i = 0; i < SHARES_TRIED; i++) {
        const double share = share_tried(i);
        /* Bounded, so that one wrong label does not make all blends look alike for long. */
        const double error =
            output_type(local->spec)->is_categorical
                ? committee_brier(local->spec, own, borrowed, share, labels)
                : bounded(local, value,
                          labels[value] - own[value] -
                              share * bounded(local, value, borrowed[value] - own[value]));
        const double change = evidence->labels > 1 ? error - evidence->last_errors[i] : error;
        struct losses *tried = &evidence->tried[i];
        tried->error += (fabs(error) - tried->error) / evidence->labels;
        tried->change += (fabs(change) - tried->change) / evidence->labels;
        evidence->last_errors[i] = error;
    }
}

/* A model that has learned from twice the rows is half a new one. */
struct share_evidence share_evidence_inherit(struct share_evidence evidence,
                                             const struct model_bundle *previous,
                                             const struct model_bundle *local)
{
    evidence.labels *= fmin((double)previous->stats->rows / (double)local->stats->rows, 1);
    return evidence;
}
