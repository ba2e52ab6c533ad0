/* A limit has to hold for rows that have not been learned, so it is set by blocked
 * cross-validation. The rows are cut into five stretches, and each is predicted by a fit to the
 * other four. Long stretches include how far a relation moves with time, which shuffled rows would
 * hide. The same residuals choose each map's ridge, and say whether a network is worth having. */
#include "train/monitor_fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "model/score.h"
#include "train/cholesky.h"

#define FOLDS 5
#define TERMS MONITOR_TERMS(MONITOR_NEIGHBOURS)
#define FITTED_ROWS 2000 /* Of more, an even selection is fitted. All are predicted. */
#define FEWEST_ROWS (2 * FOLDS)
#define FEWEST_ANCHORED 100

static const double ridges[] = {0.0003, 0.003, 0.03, 0.3, 3}; /* For each row. */

/* A limit is LIMIT_FACTOR times what all but one in 200 residuals stay within. A relation that is
 * nearly exact shifts by many times its noise with any cleaning or change of season, so no limit is
 * below LEAST_LIMIT standard deviations of the channel. Nor is one below a step of its sensor. */
#define LIMIT_QUANTILE 0.995
#define LIMIT_FACTOR 2.3
#define LEAST_LIMIT 0.3
#define LEAST_RESOLUTIONS 1.5
#define VOUCHED_FACTOR 1.3
#define LEAST_NOISE 0.01

/* Some channels, such as a flue gas, have bursts that dwarf their usual errors, and the worst of a
 * year lies far beyond the worst of a window. So a limit is widened as far as the ratio of its
 * quantile to TAIL_QUANTILE exceeds LIGHT_TAIL. Normal errors have a ratio of 1.43. */
#define TAIL_QUANTILE 0.95
#define LIGHT_TAIL 1.55
#define HEAVIEST_TAIL 2

/* The anchored view's limit has to hold for years, so it is wider by this factor, and has a higher
 * floor. */
#define WEAR_FACTOR 1.7
#define LEAST_WEAR 0.75

/* A channel wanders if its static residual is over WANDERING_NOISE, and a slow mean of that keeps
 * more than WANDERING_PART of it. */
#define WANDERING_NOISE 0.3
#define WANDERING_PART 0.6
#define SLOW_SMOOTHING 0.042

/* A network must lower the residuals to NETWORK_GAIN of the map's. It is not tried where those are
 * far below the least limit anyway. */
#define NETWORK_GAIN 0.85
#define NETWORK_FEWEST_ROWS 200
#define NETWORK_LEAST_NOISE 0.02
#define ANCHORED_LEAST_NOISE 0.2
#define TRIAL_FOLDS 2
#define BATCH 32
#define RATE 0.01F
#define DECAY 0.02F

struct fitter {
    struct monitor *monitor;
    const struct tanhd_graph *graph;
    const struct monitor_task *task;

    /* Of the channel and the view at hand. */
    size_t index;
    enum monitor_view view;
    struct monitor_fit *fit;
    const struct monitor_rows *rows;
    size_t *usable, count; /* The rows in which it and its neighbours have values. */
    double *residuals;     /* [count], each by the fit that had not learned it. */
    double *sizes;         /* [count] */

    /* Sums of products of the terms and, after those, the channel: of each fold, and then of all.
     */
    double grams[FOLDS + 1][TERMS + 1][TERMS + 1];
    double matrix[TERMS * TERMS];
    double maps[FOLDS + 1][TERMS]; /* Each without one fold, and then with all. */

    /* For the engine, of FITTED_ROWS rows. Members are as those maps. */
    float features[FITTED_ROWS * MONITOR_NEIGHBOURS], labels[FITTED_ROWS];
    float weights[FOLDS][FITTED_ROWS];
    float *parameters;
};

static size_t fitted_count(const struct fitter *fitter)
{
    return fitter->count < FITTED_ROWS ? fitter->count : FITTED_ROWS;
}

static size_t fitted_place(const struct fitter *fitter, size_t i)
{
    return i * fitter->count / fitted_count(fitter);
}

static size_t fold_of(const struct fitter *fitter, size_t place)
{
    return place * FOLDS / fitter->count;
}

static struct monitor_row row_at(const struct fitter *fitter, size_t place)
{
    const size_t at = fitter->usable[place] * fitter->monitor->count;
    if (fitter->view != VIEW_DYNAMIC)
        return (struct monitor_row){.now = fitter->rows->now + at};
    return (struct monitor_row){fitter->rows->now + at, fitter->rows->last + at,
                                fitter->rows->mean + at};
}

static void list_usable_rows(struct fitter *fitter)
{
    const struct monitor *monitor = fitter->monitor;
    fitter->count = 0;
    for (size_t row = 0; row < fitter->rows->count; row++) {
        const float *now = fitter->rows->now + row * monitor->count;
        bool is_usable = !isnan(now[fitter->index]);
        for (size_t i = 0; is_usable && i < monitor->width; i++)
            is_usable = !isnan(now[monitor->channels[fitter->index].neighbours[i]]);
        if (is_usable)
            fitter->usable[fitter->count++] = row;
    }
}

/* Fills in the lower triangles, and returns the number of terms. */
static size_t sum_products(struct fitter *fitter)
{
    size_t size = 0;
    memset(fitter->grams, 0, sizeof fitter->grams);
    for (size_t i = 0; i < fitted_count(fitter); i++) {
        const size_t place = fitted_place(fitter, i);
        const struct monitor_row row = row_at(fitter, place);
        float terms[TERMS + 1];
        size = monitor_terms(fitter->monitor, fitter->index, fitter->view, &row, terms);
        terms[size] = row.now[fitter->index];
        for (size_t a = 0; a <= size; a++)
            for (size_t b = 0; b <= a; b++)
                fitter->grams[fold_of(fitter, place)][a][b] += (double)terms[a] * terms[b];
    }
    for (size_t fold = 0; fold < FOLDS; fold++)
        for (size_t a = 0; a <= size; a++)
            for (size_t b = 0; b <= a; b++)
                fitter->grams[FOLDS][a][b] += fitter->grams[fold][a][b];
    return size;
}

/* Fits each of the maps, and returns their squared errors on the folds that they left out. */
static double fit_maps(struct fitter *fitter, size_t size, double ridge)
{
    const double penalty = ridge * (double)fitted_count(fitter);
    double squares = 0;
    for (size_t fold = 0; fold <= FOLDS; fold++) {
        double *map = fitter->maps[fold];
        for (size_t a = 0; a <= size; a++) {
            for (size_t b = 0; b <= a && b < size; b++) {
                const double sum =
                    fitter->grams[FOLDS][a][b] - (fold < FOLDS ? fitter->grams[fold][a][b] : 0);
                *(a < size ? &fitter->matrix[a * size + b] : &map[b]) = sum;
            }
        }
        cholesky_factorise(fitter->matrix, size, penalty);
        cholesky_solve(fitter->matrix, size, map);
        for (size_t a = 0; fold < FOLDS && a < size; a++) {
            const double *products = fitter->grams[fold][a];
            squares += map[a] * (map[a] * products[a] - 2 * fitter->grams[fold][size][a]);
            for (size_t b = 0; b < a; b++)
                squares += 2 * map[a] * map[b] * products[b];
        }
    }
    return squares + fitter->grams[FOLDS][size][size];
}

static void fit_map(struct fitter *fitter)
{
    const size_t size = sum_products(fitter);
    double least = INFINITY, best = ridges[0];
    for (size_t i = 0; i < ARRAY_LENGTH(ridges); i++) {
        const double squares = fit_maps(fitter, size, ridges[i]);
        best = squares < least ? ridges[i] : best;
        least = fmin(least, squares);
    }
    fit_maps(fitter, size, best);
    for (size_t i = 0; i < size; i++)
        fitter->fit->map[i] = (float)fitter->maps[FOLDS][i];
    for (size_t place = 0; place < fitter->count; place++) {
        const struct monitor_row row = row_at(fitter, place);
        float terms[TERMS];
        monitor_terms(fitter->monitor, fitter->index, fitter->view, &row, terms);
        double residual = row.now[fitter->index];
        for (size_t i = 0; i < size; i++)
            residual -= fitter->maps[fold_of(fitter, place)][i] * terms[i];
        fitter->residuals[place] = residual;
    }
}

/* Writes the sizes of the residuals' weighted mean, and returns their root mean square. */
static double smooth_sizes(struct fitter *fitter, double smoothing)
{
    double mean = 0, squares = 0;
    for (size_t place = 0; place < fitter->count; place++) {
        mean += smoothing * (fitter->residuals[place] - mean);
        fitter->sizes[place] = fabs(mean);
        squares += mean * mean;
    }
    return sqrt(squares / (double)fitter->count);
}

/* The networks learn what the static map leaves, in units of its size. */
static void prepare_job(struct fitter *fitter, double noise)
{
    const struct monitor *monitor = fitter->monitor;
    for (size_t i = 0; i < fitted_count(fitter); i++) {
        const size_t place = fitted_place(fitter, i);
        const struct monitor_row row = row_at(fitter, place);
        const double expected = monitor_expect(monitor, fitter->index, fitter->view, &row);
        monitor_network_terms(monitor, fitter->index, fitter->view, row.now,
                              fitter->features + i * monitor->width);
        fitter->labels[i] = (float)((row.now[fitter->index] - expected) / noise);
        for (size_t fold = 0; fold < FOLDS; fold++)
            fitter->weights[fold][i] = fold != fold_of(fitter, place);
    }
}

/* Members are in the order of their folds, but for the first, which are of folds in the middle. */
static size_t fold_of_member(size_t member)
{
    static const size_t folds[FOLDS + 1] = {1, 3, 0, 2, 4, FOLDS};
    return folds[member];
}

static int train_members(struct fitter *fitter, size_t first, size_t count, double noise,
                         struct error *err)
{
    const size_t rows = fitted_count(fitter), width = fitter->monitor->width;
    const size_t size = monitor_network_size(fitter->monitor);
    struct tanhd_member members[FOLDS + 1];
    for (size_t m = 0; m < count; m++) {
        const size_t fold = fold_of_member(first + m);
        members[m] = (struct tanhd_member){
            .seed = fitter->task->seed * TANHD_MAX_MEMBERS + first + m,
            .rate = RATE,
            .steps = MONITOR_STEPS,
            .decay = DECAY,
            .threshold = 1,
            .row_weights = fold < FOLDS ? fitter->weights[fold] : NULL,
        };
    }
    const struct tanhd_job job = {
        .graph = fitter->graph,
        .features = {fitter->features, rows, width, (ptrdiff_t)width, 1},
        .labels = {fitter->labels, rows, 1, 1, 1},
        .loss = TANHD_HUBER,
        .batch = BATCH,
        .members = members,
        .member_count = count,
    };
    float *parameters = fitter->parameters + first * size;
    const struct trainer *trainer = &fitter->task->trainer;
    if (trainer->train(trainer->context, &job, MONITOR_STEPS, NULL, parameters, err))
        return -1;
    for (size_t m = 1; m <= count; m++)
        for (size_t i = m * size - MONITOR_UNITS - 1; i < m * size; i++)
            parameters[i] *= (float)noise;
    return 0;
}

/* Writes to `sizes` the residuals that the first so many members leave in their folds. Returns how
 * large those are beside the map's. */
static double try_members(struct fitter *fitter, size_t members)
{
    const struct monitor *monitor = fitter->monitor;
    double before = 0, after = 0;
    for (size_t place = 0; place < fitter->count; place++) {
        size_t member = 0;
        while (fold_of_member(member) != fold_of(fitter, place))
            member++;
        if (member >= members)
            continue;
        const struct monitor_row row = row_at(fitter, place);
        float terms[MONITOR_NEIGHBOURS];
        monitor_network_terms(monitor, fitter->index, fitter->view, row.now, terms);
        fitter->sizes[place] =
            row.now[fitter->index] - monitor_expect(monitor, fitter->index, fitter->view, &row) -
            monitor_run_network(fitter->parameters + member * monitor_network_size(monitor), terms,
                                monitor->width);
        before += fabs(fitter->residuals[place]);
        after += fabs(fitter->sizes[place]);
    }
    return after / before;
}

/* Most relations are linear, so two folds are tried before the rest are trained. */
static int fit_network(struct fitter *fitter, struct error *err)
{
    struct monitor *monitor = fitter->monitor;
    const size_t size = monitor_network_size(monitor);
    const double noise = smooth_sizes(fitter, 1);
    const double least = fitter->view == VIEW_ANCHORED ? ANCHORED_LEAST_NOISE : NETWORK_LEAST_NOISE;
    if (monitor->width == 0 || monitor->networks == TANHD_MAX_MEMBERS ||
        fitter->count < NETWORK_FEWEST_ROWS || noise < least)
        return 0;
    prepare_job(fitter, noise);
    if (train_members(fitter, 0, TRIAL_FOLDS, noise, err))
        return -1;
    if (!(try_members(fitter, TRIAL_FOLDS) < NETWORK_GAIN))
        return 0;
    if (train_members(fitter, TRIAL_FOLDS, FOLDS + 1 - TRIAL_FOLDS, noise, err))
        return -1;
    const float *own = fitter->parameters + FOLDS * size;
    bool is_sound = try_members(fitter, FOLDS) < NETWORK_GAIN;
    for (size_t i = 0; i < size; i++)
        is_sound = is_sound && isfinite(own[i]);
    if (!is_sound)
        return 0;
    memcpy(fitter->residuals, fitter->sizes, fitter->count * sizeof *fitter->sizes);
    memcpy(monitor->parameters + monitor->networks * size, own, size * sizeof *own);
    fitter->fit->network = (int)monitor->networks++;
    return 0;
}

/* The least change from one row to the next, or 0. */
static double find_resolution(const struct fitter *fitter)
{
    double least = INFINITY;
    for (size_t place = 1; place < fitter->count; place++) {
        const double change = fabsf(row_at(fitter, place).now[fitter->index] -
                                    row_at(fitter, place - 1).now[fitter->index]);
        least = change > 0 && change < least ? change : least;
    }
    return isinf(least) ? 0 : least;
}

/* Rows that somebody has vouched for may be too few for the quantile, and must not alarm again. */
static double find_limit(struct fitter *fitter, double smoothing, double least)
{
    smooth_sizes(fitter, smoothing);
    for (size_t place = 0; place < fitter->count; place++)
        if (fitter->rows->is_vouched && fitter->rows->is_vouched[fitter->usable[place]])
            least = fmax(least, VOUCHED_FACTOR * fitter->sizes[place]);
    score_sort(fitter->sizes, fitter->count);
    const double rare = fitter->sizes[(size_t)(LIMIT_QUANTILE * (double)(fitter->count - 1))];
    const double common = fitter->sizes[(size_t)(TAIL_QUANTILE * (double)(fitter->count - 1))];
    const double tail = fmin(fmax(rare / (LIGHT_TAIL * common), 1), HEAVIEST_TAIL);
    return fmax(LIMIT_FACTOR * tail * rare, least);
}

/* Returns 1, or 0 if there are too few rows, or -1. */
static int fit_view(struct fitter *fitter, enum monitor_view view, const struct monitor_rows *rows,
                    bool may_have_network, struct error *err)
{
    struct monitor_fit *fit = &fitter->monitor->channels[fitter->index].views[view];
    fitter->view = view;
    fitter->fit = fit;
    fitter->rows = rows;
    list_usable_rows(fitter);
    if (fitter->count < (view == VIEW_ANCHORED ? FEWEST_ANCHORED : FEWEST_ROWS))
        return 0;
    fit_map(fitter);
    if (may_have_network && fit_network(fitter, err))
        return -1;
    fit->noise = fmax(smooth_sizes(fitter, 1), LEAST_NOISE);
    fit->judges = view == VIEW_DYNAMIC || fit->noise <= WANDERING_NOISE ||
                  smooth_sizes(fitter, SLOW_SMOOTHING) <= WANDERING_PART * fit->noise;
    fit->limit =
        find_limit(fitter, 1, fmax(LEAST_LIMIT, LEAST_RESOLUTIONS * find_resolution(fitter)));
    fit->smooth_limit = find_limit(fitter, MONITOR_SMOOTHING, LEAST_LIMIT);
    return 1;
}

/* The anchor's rows lie far apart, so their weighted mean is calmer than that of live rows will be.
 * The static view tells what part of a residual lasts from row to row. Wear can raise that part to
 * 1 at most, so it cannot hide by widening this limit. A single row is left to the other views. */
static void widen_anchored_limit(struct monitor_fit *fit, const struct monitor_fit *recent)
{
    const double lasting = fmin(recent->smooth_limit / recent->limit, 1);
    fit->smooth_limit =
        fmax(fmax(fit->smooth_limit, WEAR_FACTOR * lasting * fit->limit), LEAST_WEAR);
    fit->limit = fit->smooth_limit / MONITOR_SMOOTHING;
}

static int fit_channel(struct fitter *fitter, const struct monitor_rows *rows,
                       const struct monitor_rows *anchor, struct error *err)
{
    struct monitor_channel *channel = &fitter->monitor->channels[fitter->index];
    const bool is_watched = fitter->index >= fitter->monitor->first_watched;
    const int is_fitted = fit_view(fitter, VIEW_STATIC, rows, is_watched, err);
    channel->is_learned = is_fitted == 1;
    if (!channel->is_learned || !is_watched)
        return is_fitted < 0 ? -1 : 0;
    const bool is_curved = channel->views[VIEW_STATIC].network >= 0;
    if (fit_view(fitter, VIEW_DYNAMIC, rows, false, err) < 0 ||
        fit_view(fitter, VIEW_ANCHORED, anchor, is_curved, err) < 0)
        return -1;
    widen_anchored_limit(&channel->views[VIEW_ANCHORED], &channel->views[VIEW_STATIC]);
    return 0;
}

int monitor_fit(struct monitor *monitor, const struct monitor_rows *rows,
                const struct monitor_rows *anchor, const struct tanhd_graph *graph,
                const struct monitor_task *task, struct error *err)
{
    const size_t size = monitor_network_size(monitor);
    struct fitter *fitter = calloc(1, sizeof *fitter);
    const size_t most = rows->count > anchor->count ? rows->count : anchor->count;
    size_t *usable = calloc(most, sizeof *usable);
    double *residuals = calloc(2 * most, sizeof *residuals);
    float *parameters = calloc((FOLDS + 1) * size, sizeof *parameters);
    monitor->parameters = calloc(VIEWS * monitor->count * size, sizeof *monitor->parameters);
    int result = -1;
    if (!fitter || !usable || !residuals || !parameters || !monitor->parameters) {
        error_no_memory(err);
        goto done;
    }
    fitter->monitor = monitor;
    fitter->graph = graph;
    fitter->task = task;
    fitter->usable = usable;
    fitter->residuals = residuals;
    fitter->sizes = residuals + most;
    fitter->parameters = parameters;
    for (result = 0; result == 0 && fitter->index < monitor->count; fitter->index++)
        if (monitor->channels[fitter->index].is_learned)
            result = fit_channel(fitter, rows, anchor, err);
done:
    free(fitter);
    free(usable);
    free(residuals);
    free(parameters);
    return result;
}
