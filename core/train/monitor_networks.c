/* A network learns what a view's map leaves. Each view has one for each fold, which has not seen
 * that, and a last one for all rows. Most relations are linear, so two folds are tried before the
 * rest are trained.
 *
 * Networks of many channels train as the members of one job, each on its own part of the job's
 * rows. So a GPU takes them all in one launch. */
#include "train/monitor_networks.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NETWORK_GAIN 0.85 /* A network must lower the residuals to this part of the map's. */
#define MEMBERS (FOLDS + 1)
#define TRIAL_MEMBERS 2
#define BATCH 32
#define RATE 0.01F
#define DECAY 0.02F

#define FLOATS_IN_A_JOB (1 << 20) /* Enough for the FITTED_ROWS of several channels' members. */

/* The first are of folds in the middle. The last leaves none out. */
static const size_t fold_of_member[MEMBERS] = {1, 3, 0, 2, 4, FOLDS};

struct candidate {
    const struct view_fit *view;
    double noise;      /* Of the map. Its networks learn in units of that. */
    float *parameters; /* [MEMBERS][monitor_network_size()] */
};

/* Writes the rows that a member learns, over and over until there are `count`. */
static void write_rows(const struct candidate *candidate, size_t member, size_t count,
                       float *features, float *labels)
{
    const struct view_fit *view = candidate->view;
    const struct monitor *monitor = view->monitor;
    for (size_t i = 0, written = 0; written < count; i = (i + 1) % view_fitted_count(view)) {
        const size_t place = view_fitted_place(view, i);
        if (view_fold_of(view, place) == fold_of_member[member])
            continue;
        const struct monitor_row row = view_row(view, place);
        const double expected = monitor_expect(monitor, view->channel, view->view, &row);
        monitor_network_terms(monitor, view->channel, view->view, row.now,
                              features + written * monitor->width);
        labels[written++] = (float)((row.now[view->channel] - expected) / candidate->noise);
    }
}

/* Some members of each candidate. */
struct stage {
    const struct tanhd_graph *graph;
    const struct monitor_task *task;
    size_t first, members;
    size_t rows; /* Of each. */
};

static int train_job(const struct stage *stage, const struct candidate *candidates, size_t count,
                     struct error *err)
{
    const struct monitor *monitor = candidates->view->monitor;
    const size_t width = monitor->width, size = monitor_network_size(monitor);
    const size_t all = count * stage->members, rows = all * stage->rows;
    float *features = malloc((rows * (width + 1) + all * size + 1) * sizeof(float));
    if (!features)
        return error_no_memory(err);
    float *labels = features + rows * width, *parameters = labels + rows;
    struct tanhd_member members[TANHD_MAX_MEMBERS];
    for (size_t m = 0; m < all; m++) {
        const size_t own = stage->first + m % stage->members;
        members[m] = (struct tanhd_member){stage->task->seed * TANHD_MAX_MEMBERS + own, RATE,
                                           MONITOR_STEPS, .decay = DECAY, .threshold = 1};
        write_rows(&candidates[m / stage->members], own, stage->rows,
                   features + m * stage->rows * width, labels + m * stage->rows);
    }
    const struct tanhd_job job = {stage->graph,
                                  {features, rows, width, (ptrdiff_t)width, 1},
                                  {labels, rows, 1, 1, 1},
                                  TANHD_HUBER,
                                  BATCH,
                                  members,
                                  all};
    const struct trainer *trainer = &stage->task->trainer;
    const int result = trainer->train(
        trainer->context,
        &(struct training){&job, MONITOR_STEPS, .result = parameters, .splits_rows = true}, err);
    for (size_t m = 0; result == 0 && m < all; m++) {
        const struct candidate *candidate = &candidates[m / stage->members];
        float *own = candidate->parameters + (stage->first + m % stage->members) * size;
        memcpy(own, parameters + m * size, size * sizeof *own);
        for (size_t i = size - MONITOR_UNITS - 1; i < size; i++) /* The last layer. */
            own[i] *= (float)candidate->noise;
    }
    free(features);
    return result;
}

static int train_stage(struct stage stage, const struct candidate *candidates, size_t count,
                       struct error *err)
{
    const bool has_last = stage.first + stage.members == MEMBERS;
    for (size_t i = 0; i < count; i++) {
        const size_t fitted = view_fitted_count(candidates[i].view);
        const size_t rows = has_last ? fitted : fitted - fitted / FOLDS;
        stage.rows = rows > stage.rows ? rows : stage.rows;
    }
    assert(count == 0 || (stage.rows > 0 && stage.members > 0));
    for (size_t first = 0, taken; first < count; first += taken) {
        const size_t fitting =
            FLOATS_IN_A_JOB / (stage.rows * (candidates->view->monitor->width + 1));
        taken = (fitting < TANHD_MAX_MEMBERS ? fitting : TANHD_MAX_MEMBERS) / stage.members;
        taken = taken < count - first ? taken : count - first;
        if (train_job(&stage, candidates + first, taken, err))
            return -1;
    }
    return 0;
}

/* Whether the first so many members gain enough in their folds. Writes what they leave there to
 * `residuals`, unless that is NULL. */
static bool gains(const struct candidate *candidate, size_t members, double *residuals)
{
    const struct view_fit *view = candidate->view;
    const struct monitor *monitor = view->monitor;
    double before = 0, after = 0;
    for (size_t place = 0; place < view->count; place++) {
        size_t member = 0;
        while (fold_of_member[member] != view_fold_of(view, place))
            member++;
        if (member >= members)
            continue;
        const struct monitor_row row = view_row(view, place);
        float terms[MONITOR_NEIGHBOURS];
        monitor_network_terms(monitor, view->channel, view->view, row.now, terms);
        const double residual =
            row.now[view->channel] - monitor_expect(monitor, view->channel, view->view, &row) -
            monitor_run_network(candidate->parameters + member * monitor_network_size(monitor),
                                terms, monitor->width);
        before += fabs(view->residuals[place]);
        after += fabs(residual);
        if (residuals)
            residuals[place] = residual;
    }
    return after < NETWORK_GAIN * before;
}

static int keep_if_sound(const struct candidate *candidate, struct error *err)
{
    const struct view_fit *view = candidate->view;
    struct monitor *monitor = view->monitor;
    const size_t size = monitor_network_size(monitor);
    const float *own = candidate->parameters + FOLDS * size;
    double *residuals = calloc_or_error(view->count, sizeof *residuals, err);
    if (!residuals)
        return -1;
    bool is_sound = monitor->networks < TANHD_MAX_MEMBERS && gains(candidate, FOLDS, residuals);
    for (size_t i = 0; i < size; i++)
        is_sound = is_sound && isfinite(own[i]);
    if (is_sound) {
        memcpy(view->residuals, residuals, view->count * sizeof *residuals);
        memcpy(monitor->parameters + monitor->networks * size, own, size * sizeof *own);
        view->fit->network = (int)monitor->networks++;
    }
    free(residuals);
    return 0;
}

static int try_candidates(struct candidate *candidates, size_t count, struct stage stage,
                          struct error *err)
{
    stage.members = TRIAL_MEMBERS;
    if (train_stage(stage, candidates, count, err))
        return -1;
    size_t promising = 0;
    for (size_t i = 0; i < count; i++)
        if (gains(&candidates[i], TRIAL_MEMBERS, NULL))
            candidates[promising++] = candidates[i];
    stage.first = TRIAL_MEMBERS;
    stage.members = MEMBERS - TRIAL_MEMBERS;
    int result = train_stage(stage, candidates, promising, err);
    for (size_t i = 0; result == 0 && i < promising; i++)
        result = keep_if_sound(&candidates[i], err);
    return result;
}

int monitor_networks_fit(const struct view_fit *const *views, size_t count,
                         const struct tanhd_graph *graph, const struct monitor_task *task,
                         struct error *err)
{
    if (count == 0 || views[0]->monitor->networks == TANHD_MAX_MEMBERS)
        return 0;
    const size_t size = MEMBERS * monitor_network_size(views[0]->monitor);
    struct candidate *candidates = calloc(count, sizeof *candidates);
    float *parameters = calloc(count * size, sizeof *parameters);
    int result = -1;
    if (candidates && parameters) {
        for (size_t i = 0; i < count; i++)
            candidates[i] =
                (struct candidate){views[i], views[i]->fit->noise, parameters + i * size};
        result = try_candidates(candidates, count, (struct stage){graph, .task = task}, err);
    } else {
        error_no_memory(err);
    }
    free(candidates);
    free(parameters);
    return result;
}
