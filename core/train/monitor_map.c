/* A ridge regression needs only the sums of products of its columns, the Gram matrix. That is kept
 * for each fold, so the fit that leaves one out is a subtraction and a Cholesky factorisation. */
#include "train/monitor_map.h"

#include "base/array.h"
#include "train/cholesky.h"
#include "train/vectors.h"

#define TERMS MONITOR_TERMS(MONITOR_NEIGHBOURS)

static const double ridges[] = {0.0003, 0.003, 0.03, 0.3, 3}; /* For each row. */

struct map_fitter {
    size_t size; /* Terms. The channel's own values follow them. */
    float columns[TERMS + 1][FITTED_ROWS];
    double grams[FOLDS + 1][TERMS + 1][TERMS + 1]; /* Lower triangles: of each fold, and of all. */
    double matrix[TERMS * TERMS];

    struct fold_maps {
        double maps[FOLDS][TERMS]; /* Each without one fold. */
        double squares;            /* Their errors on those folds. */
    } tried[ARRAY_LENGTH(ridges)];
};

struct map_fitter *map_fitter_create(struct error *err)
{
    return calloc_or_error(1, sizeof(struct map_fitter), err);
}

static void sum_products(struct map_fitter *fitter, const struct view_fit *view)
{
    size_t ends[FOLDS] = {0};
    for (size_t i = 0; i < view_fitted_count(view); i++) {
        const size_t place = view_fitted_place(view, i);
        const struct monitor_row row = view_row(view, place);
        float terms[TERMS + 1];
        fitter->size = monitor_terms(view->monitor, view->channel, view->view, &row, terms);
        terms[fitter->size] = row.now[view->channel];
        for (size_t a = 0; a <= fitter->size; a++)
            fitter->columns[a][i] = terms[a];
        ends[view_fold_of(view, place)] = i + 1;
    }
    for (size_t a = 0; a <= fitter->size; a++) {
        for (size_t b = 0; b <= a; b++) {
            double all = 0;
            for (size_t fold = 0, first = 0; fold < FOLDS; first = ends[fold++])
                all += fitter->grams[fold][a][b] = vector_dot_roughly(
                    fitter->columns[a] + first, fitter->columns[b] + first, ends[fold] - first);
            fitter->grams[FOLDS][a][b] = all;
        }
    }
}

/* Without a fold or, for FOLDS, with all. */
static void solve(struct map_fitter *fitter, size_t fold, double penalty, double *map)
{
    const size_t size = fitter->size;
    for (size_t a = 0; a <= size; a++) {
        double *row = a < size ? &fitter->matrix[a * size] : map;
        for (size_t b = 0; b <= a && b < size; b++)
            row[b] = fitter->grams[FOLDS][a][b] - (fold < FOLDS ? fitter->grams[fold][a][b] : 0);
    }
    cholesky_factorise(fitter->matrix, size, penalty);
    cholesky_solve(fitter->matrix, size, map);
}

static double try_ridge(struct map_fitter *fitter, size_t ridge, size_t rows)
{
    struct fold_maps *tried = &fitter->tried[ridge];
    const size_t size = fitter->size;
    tried->squares = fitter->grams[FOLDS][size][size];
    for (size_t fold = 0; fold < FOLDS; fold++) {
        double *map = tried->maps[fold];
        solve(fitter, fold, ridges[ridge] * (double)rows, map);
        for (size_t a = 0; a < size; a++) {
            const double *products = fitter->grams[fold][a];
            tried->squares += map[a] * (map[a] * products[a] - 2 * fitter->grams[fold][size][a] +
                                        2 * vector_dot_doubles(map, products, a));
        }
    }
    return tried->squares;
}

/* The error falls and then rises with the ridge, so it walks downhill from the middle. */
static size_t choose_ridge(struct map_fitter *fitter, size_t rows)
{
    const size_t middle = ARRAY_LENGTH(ridges) / 2;
    size_t best = middle;
    try_ridge(fitter, best, rows);
    while (best > 0 && try_ridge(fitter, best - 1, rows) <= fitter->tried[best].squares)
        best--;
    while (best >= middle && best + 1 < ARRAY_LENGTH(ridges) &&
           try_ridge(fitter, best + 1, rows) < fitter->tried[best].squares)
        best++;
    return best;
}

void monitor_map_fit(struct map_fitter *fitter, const struct view_fit *view)
{
    sum_products(fitter, view);
    const size_t rows = view_fitted_count(view), ridge = choose_ridge(fitter, rows);
    double map[TERMS];
    solve(fitter, FOLDS, ridges[ridge] * (double)rows, map);
    for (size_t i = 0; i < fitter->size; i++)
        view->fit->map[i] = (float)map[i];
    for (size_t place = 0; place < view->count; place++) {
        const struct monitor_row row = view_row(view, place);
        const double *own = fitter->tried[ridge].maps[view_fold_of(view, place)];
        float terms[TERMS];
        monitor_terms(view->monitor, view->channel, view->view, &row, terms);
        view->residuals[place] = row.now[view->channel] - vector_dot(terms, own, fitter->size);
    }
}
