#include "evaluate/evaluator.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "evaluate/scored_rows.h"
#include "features/buckets.h"
#include "model/score.h"
#include "train/screening.h"

#define CHECKPOINT_ROWS 256 /* So a late label costs at most this many rows of work. */

_Static_assert(SCORED_ROWS_MOST_BORROWED >= 2 * CHECKPOINT_ROWS,
               "rows taken again are blended again");

/* The newest, which are read again though nothing was said to change. */
#define UNSETTLED_STEPS 2

struct evaluator {
    const struct model_bundle *serving;
    const struct model_bundle *rival; /* The predecessor, if it is a fair one. */
    bool corrects;
    const struct committee *committee; /* NULL unless it has been ranked. */
    size_t size;                       /* Of a tracker. */
    struct error_tracker *checkpoint;
    struct eval_snapshot snapshot;
    size_t rows_since_checkpoint; /* Up to snapshot.before. */
    int64_t newest_taken;
    int64_t read_until; /* No label up to this time has made a row that is still to be taken. */
    int64_t announced[CHECKPOINT_ROWS + 1]; /* A ring of the times of the newest anomalies. */
    size_t announced_count;
    struct findings found;    /* In the row at hand. */
    double *labels, *present; /* [values] each, of that row. */
};

/* A version that has given up features because it doubts the labels must not be judged by those. */
static bool is_fair_rival(const struct model_bundle *rival, const struct model_bundle *serving)
{
    if (serving->stats->doubted_rows >= SCREENING_LASTING_ROWS)
        return feature_spec_equal(rival->spec, serving->spec);
    return feature_spec_same_keys(rival->spec, serving->spec);
}

static const struct committee *if_ranked(const struct committee *committee)
{
    return committee && committee->errors ? committee : NULL;
}

static struct evaluator *create(struct evaluator_models models, struct error *err)
{
    struct evaluator *evaluator = calloc(1, sizeof *evaluator);
    if (!evaluator) {
        error_no_memory(err);
        return NULL;
    }
    evaluator->serving = models.serving;
    evaluator->corrects = models.corrects;
    evaluator->committee = if_ranked(models.committee);
    if (models.predecessor && is_fair_rival(models.predecessor, models.serving))
        evaluator->rival = models.predecessor;
    evaluator->size = error_tracker_size(models.serving);
    evaluator->checkpoint = malloc(evaluator->size);
    evaluator->snapshot =
        (struct eval_snapshot){.after = malloc(evaluator->size), .before = malloc(evaluator->size)};
    evaluator->labels = calloc(models.serving->stats->target_count, sizeof(double));
    evaluator->present = calloc(models.serving->stats->target_count, sizeof(double));
    if (evaluator->checkpoint && evaluator->snapshot.after && evaluator->snapshot.before &&
        evaluator->labels && evaluator->present)
        return evaluator;
    evaluator_free(evaluator);
    error_no_memory(err);
    return NULL;
}

void evaluator_free(struct evaluator *evaluator)
{
    if (!evaluator)
        return;
    free(evaluator->checkpoint);
    free(evaluator->snapshot.after);
    free(evaluator->snapshot.before);
    free(evaluator->labels);
    free(evaluator->present);
    free(evaluator->found.items);
    free(evaluator);
}

static void rewind_to_checkpoint(struct evaluator *evaluator)
{
    memcpy(evaluator->snapshot.before, evaluator->checkpoint, evaluator->size);
    memcpy(evaluator->snapshot.after, evaluator->checkpoint, evaluator->size);
    evaluator->rows_since_checkpoint = 0;
    evaluator->read_until = INT64_MIN;
}

void evaluator_set_committee(struct evaluator *evaluator, const struct committee *committee)
{
    if (!evaluator->committee && if_ranked(committee))
        rewind_to_checkpoint(evaluator);
    evaluator->committee = if_ranked(committee);
}

/* Starts the checkpoint, with corrections that suit the blend as it will now be made. */
static int seed_checkpoint(struct evaluator *evaluator, const struct evaluator *previous,
                           const struct sample_source *source, int64_t now, struct error *err)
{
    const struct model_bundle *serving = evaluator->serving;
    const size_t values = serving->spec->value_count;
    const struct window_size size = {.rows = ERROR_TRACKER_SEED_ROWS, .skips_counting = true};
    struct scored_rows scored = {evaluator->serving, .committee = evaluator->committee};
    if (dataset_build(&scored.rows, serving->spec, &size, source, now, err) ||
        scored_rows_score(&scored, NULL, source, err)) {
        scored_rows_free(&scored);
        return -1;
    }
    struct error_tracker *inherited = memset(evaluator->snapshot.after, 0, evaluator->size);
    if (previous && feature_spec_same_keys(serving->spec, previous->serving->spec))
        for (size_t v = 0; v < values; v++)
            inherited->targets[v].sharing = share_evidence_inherit(
                previous->snapshot.after->targets[v].sharing, previous->serving, serving);
    for (size_t row = 0; row < scored.rows.count; row++)
        scored_rows_blend(&scored, row, inherited, false);
    error_tracker_start(evaluator->checkpoint, serving, previous ? previous->serving : NULL,
                        previous ? previous->snapshot.after : NULL, &scored.rows,
                        scored.served_errors ? scored.served_errors : scored.errors,
                        evaluator->corrects);
    for (size_t v = 0; v < values; v++)
        evaluator->checkpoint->targets[v].sharing = inherited->targets[v].sharing;
    scored_rows_free(&scored);
    return 0;
}

static int start_tracker(struct evaluator *evaluator, const struct evaluator *previous,
                         const struct sample_source *source, int64_t now, struct error *err)
{
    const struct model_bundle *serving = evaluator->serving;
    if (seed_checkpoint(evaluator, previous, source, now, err))
        return -1;
    if (evaluator->rival && previous && evaluator_is_in_doubt(previous) &&
        feature_spec_same_keys(serving->spec, previous->serving->spec))
        for (size_t t = 0; t < serving->stats->target_count; t++)
            evaluator->checkpoint->targets[t].paired = previous->snapshot.after->targets[t].paired;
    if (previous && feature_spec_same_keys(serving->spec, previous->serving->spec))
        evaluator->snapshot.channels = previous->snapshot.channels;
    rewind_to_checkpoint(evaluator);
    evaluator->newest_taken = evaluator->checkpoint->through;
    return 0;
}

struct evaluator *evaluator_start(struct evaluator_models models, const struct evaluator *previous,
                                  const struct sample_source *source, int64_t now,
                                  struct error *err)
{
    struct evaluator *evaluator = create(models, err);
    if (evaluator && start_tracker(evaluator, previous, source, now, err) == 0)
        return evaluator;
    evaluator_free(evaluator);
    return NULL;
}

/* Goes through the labels that the version has not learned once more, with nothing inherited. They
 * have had their findings. */
static int start_over(struct evaluator *evaluator, const struct sample_source *source, int64_t now,
                      struct error *err)
{
    const struct model_bundle *serving = evaluator->serving;
    const int64_t learned = time_add(serving->stats->through, serving->spec->horizon);
    if (start_tracker(evaluator, NULL, source, learned < now ? learned : now, err))
        return -1;
    return evaluator_update(evaluator, source, now, EVALUATOR_NO_CHANGE, NULL, err);
}

struct evaluator *evaluator_resume(struct evaluator_models models, const void *checkpoint,
                                   size_t size, const struct sample_source *source, int64_t now,
                                   struct error *err)
{
    struct evaluator *evaluator = create(models, err);
    if (!evaluator)
        return NULL;
    int result;
    if (!error_tracker_load(evaluator->checkpoint, models.serving, checkpoint, size)) {
        result = start_tracker(evaluator, NULL, source, now, err);
    } else if (error_tracker_corrects(evaluator->checkpoint) != models.corrects) {
        result = start_over(evaluator, source, now, err);
    } else {
        rewind_to_checkpoint(evaluator);
        evaluator->newest_taken = evaluator->checkpoint->through;
        result = evaluator_update(evaluator, source, now, EVALUATOR_NO_CHANGE, NULL, err);
    }
    if (result == 0)
        return evaluator;
    evaluator_free(evaluator);
    return NULL;
}

static int read_targets(struct evaluator *evaluator, const struct dataset *rows, size_t row,
                        const struct sample_source *source, struct error *err)
{
    const struct feature_spec *spec = evaluator->serving->spec;
    for (size_t t = 0; t < spec->target_count; t++) {
        struct bucket bucket = {0};
        if (spec->horizon > 0 &&
            buckets_read(&bucket, &rows->times[row], 1, &spec->targets[t], spec->step, source, err))
            return -1;
        for (size_t v = t; v < spec->value_count; v += spec->target_count) {
            evaluator->labels[v] = score_label(rows, row, v);
            evaluator->present[v] = bucket_label(&bucket, &spec->targets[t]);
        }
    }
    return 0;
}

/* Returns 1 if an input that had a reading one step earlier has none yet at `time`, or 0, or -1. */
static int awaits_input(const struct feature_spec *spec, int64_t time,
                        const struct sample_source *source, struct error *err)
{
    const int64_t timestamps[] = {time, time_add(time, -spec->step)};
    for (size_t i = 0; i < spec->input_count; i++) {
        struct bucket buckets[2];
        if (buckets_read(buckets, timestamps, 2, &spec->inputs[i], spec->step, source, err))
            return -1;
        if (buckets[0].count == 0 && buckets[1].count > 0)
            return 1;
    }
    return 0;
}

static bool was_announced(const struct evaluator *evaluator, int64_t time)
{
    for (size_t i = 0; i < evaluator->announced_count && i < ARRAY_LENGTH(evaluator->announced);
         i++)
        if (evaluator->announced[i] == time)
            return true;
    return false;
}

/* Passes on those of a row's findings that are news. Rows are taken again after a late label. */
static int announce(struct evaluator *evaluator, int64_t time, bool may_be_anomaly,
                    struct findings *findings, struct error *err)
{
    const bool is_new_anomaly = may_be_anomaly && !was_announced(evaluator, time);
    bool has_anomaly = false;
    for (size_t i = 0; i < evaluator->found.count; i++) {
        const struct finding *finding = &evaluator->found.items[i];
        const bool is_news =
            finding->kind == FINDING_DRIFT ? time > evaluator->newest_taken : is_new_anomaly;
        has_anomaly |= finding->kind == FINDING_ANOMALY;
        if (findings && is_news && findings_add(findings, finding, err))
            return -1;
    }
    if (has_anomaly && is_new_anomaly)
        evaluator->announced[evaluator->announced_count++ % ARRAY_LENGTH(evaluator->announced)] =
            time;
    return 0;
}

static int take_row(struct evaluator *evaluator, const struct scored_rows *scored, size_t index,
                    const struct sample_source *source, struct findings *findings,
                    struct error *err)
{
    const struct model_bundle *serving = evaluator->serving;
    const size_t first = index * serving->stats->target_count;
    if (read_targets(evaluator, &scored->rows, index, source, err))
        return -1;
    scored_rows_blend(scored, index, evaluator->snapshot.after, true);
    const struct error_tracker_row row = {
        .time = time_add(scored->rows.times[index], serving->spec->horizon),
        .labels = evaluator->labels,
        .errors = scored->errors + first,
        .served_errors = scored->served_errors ? scored->served_errors + first : NULL,
        .rival_errors = scored->rival_errors ? scored->rival_errors + first : NULL,
        .present = evaluator->present,
    };
    evaluator->found.count = 0;
    if (error_tracker_add(evaluator->snapshot.after, serving, evaluator->rival, &row,
                          &evaluator->found, err))
        return -1;
    /* A label that has overtaken its inputs has been compared with the step before. */
    int awaits = 0;
    if (evaluator->found.count > 0 && index == scored->rows.count - 1)
        awaits = awaits_input(serving->spec, scored->rows.times[index], source, err);
    if (awaits < 0 || announce(evaluator, row.time, awaits == 0, findings, err))
        return -1;
    if (row.time > evaluator->newest_taken)
        evaluator->newest_taken = row.time;
    return 0;
}

/* The newest row is taken again by the next call, in case its label has changed by then. So the
 * rows begin with the last call's newest, unless they `follow_on` from it. */
static int take_rows(struct evaluator *evaluator, const struct scored_rows *scored, bool follow_on,
                     const struct sample_source *source, struct findings *findings,
                     struct error *err)
{
    struct eval_snapshot *snapshot = &evaluator->snapshot;
    if (!follow_on)
        memcpy(snapshot->after, snapshot->before, evaluator->size);
    for (size_t row = 0; row < scored->rows.count; row++) {
        if ((row > 0 || follow_on) && ++evaluator->rows_since_checkpoint == CHECKPOINT_ROWS) {
            memcpy(evaluator->checkpoint, snapshot->after, evaluator->size);
            evaluator->rows_since_checkpoint = 0;
        }
        if (row == scored->rows.count - 1)
            memcpy(snapshot->before, snapshot->after, evaluator->size);
        if (take_row(evaluator, scored, row, source, findings, err))
            return -1;
    }
    return 0;
}

/* Sets the time after which labels must be read, and returns whether that leaves out the newest
 * row. While labels make no rows, each update would otherwise read all since the last one that did.
 */
static bool find_unread(const struct evaluator *evaluator, int64_t now, int64_t changed,
                        int64_t *after)
{
    const struct eval_snapshot *snapshot = &evaluator->snapshot;
    const int64_t step = evaluator->serving->spec->step;
    int64_t settled = evaluator->read_until < changed ? evaluator->read_until : changed;
    settled = time_add(settled < now ? settled : now, -UNSETTLED_STEPS * step);
    settled = time_add(settled, -time_phase(settled, step));
    const bool follow_on = settled > snapshot->after->through;
    if (settled == snapshot->after->through)
        settled = time_add(settled, -step);
    *after = settled > snapshot->before->through ? settled : snapshot->before->through;
    return follow_on;
}

/* A curve's row costs as much as one for each horizon. But all since the checkpoint must fit. */
static size_t rows_at_once(const struct feature_spec *spec)
{
    const size_t affordable = output_type(spec)->rows_in_commit / spec->horizon_count;
    const size_t needed = CHECKPOINT_ROWS + UNSETTLED_STEPS + 1;
    return affordable > needed ? affordable : needed;
}

int evaluator_update(struct evaluator *evaluator, const struct sample_source *source, int64_t now,
                     int64_t changed, struct findings *findings, struct error *err)
{
    if (evaluator->snapshot.after->through > time_add(now, evaluator->serving->spec->step)) {
        /* It has taken labels by a clock that was far ahead, and would ignore all true ones. */
        if (start_tracker(evaluator, NULL, source, now, err))
            return -1;
    }
    if (changed <= evaluator->snapshot.before->through)
        rewind_to_checkpoint(evaluator);

    int64_t after;
    const bool follow_on = find_unread(evaluator, now, changed, &after);
    evaluator->read_until = now;

    const struct feature_spec *spec = evaluator->serving->spec;
    struct scored_rows scored = {evaluator->serving, .committee = evaluator->committee};
    const struct window_size size = {
        .rows = rows_at_once(spec), .bytes = SCORED_ROWS_MOST_BYTES, .skips_counting = true};
    if (dataset_build_after(&scored.rows, spec, &size, source, after, now, err))
        return -1;
    int result = scored_rows_score(&scored, evaluator->rival, source, err);
    if (result == 0)
        result = take_rows(evaluator, &scored, follow_on, source, findings, err);
    scored_rows_free(&scored);
    return result;
}

int evaluator_withdraw(struct evaluator *evaluator, const struct sample_source *source, int64_t now,
                       int64_t from, struct error *err)
{
    if (from > evaluator->checkpoint->through) {
        rewind_to_checkpoint(evaluator);
        return 0;
    }
    return start_over(evaluator, source, now, err) ? -1 : 1;
}

int evaluator_check_channels(struct evaluator *evaluator, const struct sample_source *source,
                             int64_t now, struct error *err)
{
    return channel_checks_run(&evaluator->snapshot.channels, evaluator->serving, source, now, err);
}

const struct eval_snapshot *evaluator_snapshot(const struct evaluator *evaluator)
{
    return &evaluator->snapshot;
}

const struct error_tracker *evaluator_checkpoint(const struct evaluator *evaluator)
{
    return evaluator->checkpoint;
}

bool evaluator_calls_for_rollback(const struct evaluator *evaluator, struct verdict *verdict)
{
    for (size_t t = 0; evaluator->rival && t < evaluator->rival->stats->target_count; t++) {
        const struct paired_errors *pair = &evaluator->snapshot.after->targets[t].paired;
        if (paired_errors_calls_for_rollback(pair, &evaluator->rival->stats->targets[t])) {
            *verdict = verdict_of_rollback(pair, evaluator->serving->spec, t);
            return true;
        }
    }
    return false;
}

bool evaluator_is_in_doubt(const struct evaluator *evaluator)
{
    for (size_t t = 0; evaluator->rival && t < evaluator->rival->stats->target_count; t++)
        if (paired_errors_is_in_doubt(&evaluator->snapshot.after->targets[t].paired,
                                      &evaluator->rival->stats->targets[t]))
            return true;
    return false;
}
