/* Each view's residual is judged as it is, and as an exponentially weighted mean (an EWMA chart),
 * which shows a small lasting shift. A row's score is the largest of all those, each as a part of
 * its limit.
 *
 * A faulty sensor spoils the predictions of its neighbours, so the largest residual may be an
 * innocent one's. Blame goes by reconstruction instead: each channel in turn is set to what the
 * others expect of it, and is blamed for as much of all residuals as that removes. */
#include "evaluate/monitor_scorer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "features/monitor_table.h"
#include "model/monitor.h"

/* A residual enters its mean as at most this many limits. So one glitch raises no alarm, and an
 * alarm ends soon after its fault, however large that was. */
#define MOST_LIMITS 3

#define VALUES_AT_ONCE (1 << 18)

struct channel_state {
    double residuals[VIEWS], smooth[VIEWS], scores[VIEWS];
    double score;
    double relief; /* What its reconstruction removes of the row at hand. */
    double blame;  /* A mean of its share of that, over the rows with a high score. */
};

struct monitor_scorer {
    const struct feature_spec *spec;
    const struct monitor *monitor;
    double sensitivity;

    bool has_run, has_rows;
    int64_t through; /* The last run's end. */
    struct channel_state *states;
    float *gapped, *now, *mean;
    float *past; /* [MONITOR_PAST][channels], newest first. */

    struct row_score result;
    struct channel_score *channels;
    const char **missing;
};

struct monitor_scorer *monitor_scorer_create(const struct model_bundle *bundle, double sensitivity,
                                             struct error *err)
{
    const size_t count = bundle->monitor->count;
    struct monitor_scorer *scorer = malloc(sizeof *scorer);
    if (scorer)
        *scorer = (struct monitor_scorer){
            bundle->spec,
            bundle->monitor,
            sensitivity,
            .states = calloc(count, sizeof *scorer->states),
            .gapped = calloc((3 + MONITOR_PAST) * count, sizeof(float)),
            .channels = calloc(count, sizeof *scorer->channels),
            .missing = (const char **)calloc(count, sizeof *scorer->missing),
        };
    if (!scorer || !scorer->states || !scorer->gapped || !scorer->channels || !scorer->missing) {
        monitor_scorer_free(scorer);
        error_no_memory(err);
        return NULL;
    }
    scorer->now = scorer->gapped + count;
    scorer->mean = scorer->now + count;
    scorer->past = scorer->mean + count;
    return scorer;
}

void monitor_scorer_free(struct monitor_scorer *scorer)
{
    if (!scorer)
        return;
    free(scorer->states);
    free(scorer->gapped);
    free(scorer->channels);
    free((void *)scorer->missing);
    free(scorer);
}

/* The past of a first row, and of one after a long gap, is taken to have been like it. */
static void start_afresh(struct monitor_scorer *scorer)
{
    const size_t count = scorer->monitor->count;
    memset(scorer->states, 0, count * sizeof *scorer->states);
    for (size_t back = 0; back < MONITOR_PAST; back++)
        memcpy(scorer->past + back * count, scorer->now, count * sizeof(float));
    scorer->result.score = 0;
}

static void average_past(struct monitor_scorer *scorer)
{
    const size_t count = scorer->monitor->count;
    memset(scorer->mean, 0, count * sizeof(float));
    for (size_t back = 0; back < MONITOR_PAST; back++)
        for (size_t i = 0; i < count; i++)
            scorer->mean[i] += scorer->past[back * count + i] / MONITOR_PAST;
}

static void judge_view(struct monitor_scorer *scorer, size_t index, enum monitor_view view)
{
    const struct monitor_fit *fit = &scorer->monitor->channels[index].views[view];
    const struct monitor_row row = {scorer->now, scorer->past, scorer->mean};
    struct channel_state *state = &scorer->states[index];
    const double residual = row.now[index] - monitor_expect(scorer->monitor, index, view, &row);
    const double most = MOST_LIMITS * fit->smooth_limit / fmin(scorer->sensitivity, 1);
    state->residuals[view] = residual;
    state->smooth[view] +=
        MONITOR_SMOOTHING * (fmax(-most, fmin(residual, most)) - state->smooth[view]);
    state->scores[view] = scorer->sensitivity * fmax(fabs(residual) / fit->limit,
                                                     fabs(state->smooth[view]) / fit->smooth_limit);
    state->score = fmax(state->score, state->scores[view]);
}

static void judge_channel(struct monitor_scorer *scorer, size_t index, bool suits_anchor)
{
    struct channel_state *state = &scorer->states[index];
    state->score = 0;
    for (enum monitor_view view = 0; view < VIEWS; view++) {
        state->scores[view] = 0;
        if (scorer->monitor->channels[index].views[view].judges &&
            (view != VIEW_ANCHORED || suits_anchor))
            judge_view(scorer, index, view);
    }
}

/* The residual of the view that says most: one that is over its limit, the most lasting first. */
static double telling_residual(const struct channel_state *state)
{
    if (state->scores[VIEW_ANCHORED] > 1)
        return state->residuals[VIEW_ANCHORED];
    const bool is_sudden = state->scores[VIEW_DYNAMIC] > 1 && state->scores[VIEW_STATIC] <= 1;
    return state
        ->residuals[is_sudden || state->scores[VIEW_STATIC] == 0 ? VIEW_DYNAMIC : VIEW_STATIC];
}

static bool is_judged(const struct monitor_scorer *scorer, size_t index)
{
    return index >= scorer->monitor->first_watched && !isnan(scorer->gapped[index]);
}

static bool is_judged_in(const struct monitor_scorer *scorer, size_t index, enum monitor_view view)
{
    return is_judged(scorer, index) && scorer->monitor->channels[index].views[view].judges;
}

/* The negative log-likelihood of a residual, up to a factor. */
static double surprise(const struct monitor *monitor, size_t index, enum monitor_view view,
                       double residual)
{
    return pow(residual / monitor->channels[index].views[view].noise, 2);
}

static void find_relief(struct monitor_scorer *scorer, enum monitor_view view)
{
    const struct monitor *monitor = scorer->monitor;
    const struct monitor_row row = {.now = scorer->now};
    for (size_t i = 0; i < monitor->count; i++)
        scorer->states[i].relief = 0;
    for (size_t i = 0; i < monitor->count; i++) {
        if (!is_judged_in(scorer, i, view))
            continue;
        const double before = surprise(monitor, i, view, scorer->states[i].residuals[view]);
        scorer->states[i].relief += before;
        for (size_t k = 0; k < monitor->width; k++) {
            const size_t suspect = monitor->channels[i].neighbours[k];
            if (!is_judged_in(scorer, suspect, view))
                continue;
            const float value = scorer->now[suspect];
            scorer->now[suspect] -= (float)scorer->states[suspect].residuals[view];
            const double residual = row.now[i] - monitor_expect(monitor, i, view, &row);
            scorer->now[suspect] = value;
            scorer->states[suspect].relief += before - surprise(monitor, i, view, residual);
        }
    }
}

/* What only the dynamic view sees has no lasting residual to reconstruct, and goes by its scores.
 */
static double assign_blame(struct monitor_scorer *scorer, bool goes_on)
{
    const struct monitor *monitor = scorer->monitor;
    struct channel_state *const first = scorer->states + monitor->first_watched;
    struct channel_state *const end = scorer->states + monitor->count;
    double recent = 0, anchored = 0, most_relief = 0, most_blame = 0;
    for (const struct channel_state *state = first; state < end; state++) {
        recent = fmax(recent, state->scores[VIEW_STATIC]);
        anchored = fmax(anchored, state->scores[VIEW_ANCHORED]);
    }
    const bool is_lasting = fmax(recent, anchored) > 1;
    if (is_lasting)
        find_relief(scorer, anchored > recent ? VIEW_ANCHORED : VIEW_STATIC);
    for (const struct channel_state *state = first; is_lasting && state < end; state++)
        most_relief = fmax(most_relief, state->relief);
    for (struct channel_state *state = first; state < end; state++) {
        const double share = most_relief > 0 ? sqrt(fmax(state->relief, 0) / most_relief)
                                             : state->score / scorer->result.score;
        state->blame = goes_on ? state->blame + MONITOR_SMOOTHING * (share - state->blame) : share;
        if (is_judged(scorer, (size_t)(state - scorer->states)))
            most_blame = fmax(most_blame, state->blame);
    }
    return most_blame;
}

static int worst_first(const void *left, const void *right)
{
    const struct channel_score *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : strcmp(a->name, b->name);
}

static void list_channels(struct monitor_scorer *scorer, const double *values, double most_blame)
{
    const struct monitor *monitor = scorer->monitor;
    struct row_score *result = &scorer->result;
    for (size_t i = 0; i < monitor->count; i++) {
        const struct monitor_channel *channel = &monitor->channels[i];
        const struct channel_state *state = &scorer->states[i];
        const struct feature *feature = &scorer->spec->features[i];
        if (isnan(values[i]) && channel->is_learned && feature->category == 0)
            scorer->missing[result->missing_count++] = feature->source->name;
        if (is_judged(scorer, i))
            scorer->channels[result->channel_count++] = (struct channel_score){
                feature->name, values[i],
                channel->offset + channel->scale * (scorer->now[i] - telling_residual(state)),
                most_blame > 0 ? result->score * (state->blame / most_blame) : state->score};
    }
    qsort(scorer->channels, result->channel_count, sizeof *scorer->channels, worst_first);
}

const struct row_score *monitor_scorer_add(struct monitor_scorer *scorer, int64_t time,
                                           const double *values)
{
    const struct monitor *monitor = scorer->monitor;
    struct row_score *result = &scorer->result;
    const bool follows =
        scorer->has_rows && time_add(time, -result->time) / scorer->spec->step <= MONITOR_PAST;
    monitor_standardise(monitor, values, scorer->gapped);
    monitor_fill_gaps(monitor, scorer->gapped, follows ? scorer->past : NULL, scorer->now);
    if (!follows)
        start_afresh(scorer);
    average_past(scorer);

    const bool was_high = result->score > 1;
    *result = (struct row_score){time, .channels = scorer->channels, .missing = scorer->missing};
    result->is_unfamiliar = !monitor_is_familiar(monitor, VIEW_STATIC, scorer->gapped);
    /* Wear that has shown goes on being judged, or every warm afternoon would end its alarm. */
    bool suits_anchor = monitor_is_familiar(monitor, VIEW_ANCHORED, scorer->gapped);
    for (size_t i = monitor->first_watched; i < monitor->count; i++)
        suits_anchor |= scorer->states[i].scores[VIEW_ANCHORED] > 1;
    for (size_t i = monitor->first_watched; i < monitor->count; i++) {
        if (is_judged(scorer, i))
            judge_channel(scorer, i, suits_anchor);
        else
            scorer->states[i] = (struct channel_state){0};
        result->score = fmax(result->score, scorer->states[i].score);
    }
    list_channels(scorer, values, result->score > 1 ? assign_blame(scorer, was_high) : 0);

    /* The first high row may be a glitch, which would echo in the dynamic view for a while. */
    memmove(scorer->past + monitor->count, scorer->past,
            (MONITOR_PAST - 1) * monitor->count * sizeof(float));
    if (result->score <= 1 || was_high)
        memcpy(scorer->past, scorer->now, monitor->count * sizeof(float));
    scorer->has_rows = true;
    return result;
}

struct run {
    struct monitor_scorer *scorer;
    const struct sample_source *source;
    int64_t first_shown; /* Earlier rows only bring the scorer up to date. */
    score_visitor visit;
    void *context;
};

static int score_table(const struct run *run, const struct monitor_table *table, struct error *err)
{
    for (size_t row = 0; row < table->count; row++) {
        const int64_t time = run->scorer->through = table->times[row];
        const struct row_score *score =
            monitor_scorer_add(run->scorer, time, table->values + row * table->width);
        const int result = time < run->first_shown ? 0 : run->visit(run->context, score, err);
        if (result)
            return result;
    }
    return 0;
}

/* Samples can only be read back from a time. So a stretch that has too many rows is halved. */
static int score_stretch(const struct run *run, int64_t after, int64_t until, struct error *err)
{
    const struct feature_spec *spec = run->scorer->spec;
    struct monitor_table table;
    int result = monitor_table_read(&table, spec, run->scorer->monitor->holds, run->source, after,
                                    until, VALUES_AT_ONCE / spec->feature_count, err);
    if (result || !table.is_cut) {
        result = result ? result : score_table(run, &table, err);
        monitor_table_free(&table);
        return result;
    }
    const uint64_t step = (uint64_t)spec->step, newest = (uint64_t)table.times[table.count - 1];
    const int64_t middle = (int64_t)(newest - (newest - (uint64_t)after) / step / 2 * step);
    monitor_table_free(&table);
    result = score_stretch(run, after, middle, err);
    return result ? result : score_stretch(run, middle, until, err);
}

int monitor_scorer_run(struct monitor_scorer *scorer, const struct sample_source *source,
                       int64_t after, int64_t until, score_visitor visit, void *context,
                       struct error *err)
{
    const struct run run = {scorer, source, time_add(after, 1), visit, context};
    if (until <= after)
        return 0;
    if (!scorer->has_run || scorer->through != after) {
        scorer->has_rows = false;
        after = time_add(after, -feature_spec_memory(scorer->spec));
    }
    const int result = score_stretch(&run, after, until, err);
    scorer->has_run = result >= 0;
    if (result == 0)
        scorer->through = until;
    return result;
}
