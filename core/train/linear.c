/* Reweighted least squares, each pass solved by conjugate gradients. They need no matrix of inputs
 * by inputs, so the cost stays in proportion to the rows' size however wide they are. */
#include "train/linear.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PASSES 6
#define MOST_ITERATIONS 16
#define MOST_VALUES (1 << 16) /* Read in one iteration. */

/* The penalty on squared coefficients, beside a mean loss: the least, and for each input per row.
 */
#define LEAST_RIDGE 1e-3
#define RIDGE_OF_INPUTS 0.3

struct solver {
    const struct linear_rows *rows;
    size_t count; /* Of the rows that are read. */
    size_t size;  /* Coefficients. */
    double ridge;
    double *weights;                       /* [count] */
    double *downhill, *direction, *curved; /* [size] each */
};

double linear_apply(const double *coefficients, const float *features, size_t inputs)
{
    double sum = coefficients[inputs];
    for (size_t i = 0; i < inputs; i++)
        sum += coefficients[i] * features[i];
    return sum;
}

size_t linear_rows_to_read(const struct linear_rows *rows)
{
    const size_t affordable = MOST_VALUES / (rows->inputs + 1), needed = 4 * rows->inputs;
    const size_t count = affordable > needed ? affordable : needed;
    return count < rows->count ? count : rows->count;
}

static size_t row_at(const struct linear_rows *rows, size_t index, size_t count)
{
    return count == rows->count ? index : index * rows->count / count;
}

static double dot(const double *a, const double *b, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_row(double *sums, const float *features, size_t inputs, double factor)
{
    for (size_t i = 0; i < inputs; i++)
        sums[i] += factor * features[i];
    sums[inputs] += factor;
}

/* Weighs the rows by their errors so far, and finds the way downhill. */
static void begin_pass(struct solver *solver, size_t output, const double *coefficients)
{
    const struct linear_rows *rows = solver->rows;
    double total = 0;
    memset(solver->downhill, 0, solver->size * sizeof(double));
    for (size_t i = 0; i < solver->count; i++) {
        const size_t row = row_at(rows, i, solver->count);
        const float *features = rows->features + row * rows->inputs;
        const double error = rows->labels[row * rows->outputs + output] -
                             linear_apply(coefficients, features, rows->inputs);
        const double weight =
            (rows->weights ? rows->weights[row] : 1) / fmax(1, fabs(error) / HUBER_THRESHOLD);
        add_row(solver->downhill, features, rows->inputs, weight * error);
        total += solver->weights[i] = weight;
    }
    solver->ridge =
        total / (rows->reach * rows->reach) *
        fmax(LEAST_RIDGE, RIDGE_OF_INPUTS * (double)rows->inputs / (double)solver->count);
    for (size_t i = 0; i < rows->inputs; i++)
        solver->downhill[i] -= solver->ridge * coefficients[i];
}

/* Multiplies the direction by the loss's second derivative. */
static void curve(const struct solver *solver)
{
    const struct linear_rows *rows = solver->rows;
    for (size_t i = 0; i < solver->size; i++)
        solver->curved[i] = i < rows->inputs ? solver->ridge * solver->direction[i] : 0;
    for (size_t i = 0; i < solver->count; i++) {
        const float *features = rows->features + row_at(rows, i, solver->count) * rows->inputs;
        add_row(solver->curved, features, rows->inputs,
                solver->weights[i] * linear_apply(solver->direction, features, rows->inputs));
    }
}

static void descend(const struct solver *solver, double *coefficients)
{
    const size_t size = solver->size;
    memcpy(solver->direction, solver->downhill, size * sizeof(double));
    double steepness = dot(solver->downhill, solver->downhill, size);
    const double level_enough = 1e-8 * steepness + 1e-30;
    for (size_t i = 0; i < MOST_ITERATIONS && steepness > level_enough; i++) {
        curve(solver);
        const double stride = steepness / dot(solver->direction, solver->curved, size);
        for (size_t k = 0; k < size; k++) {
            coefficients[k] += stride * solver->direction[k];
            solver->downhill[k] -= stride * solver->curved[k];
        }
        const double before = steepness;
        steepness = dot(solver->downhill, solver->downhill, size);
        for (size_t k = 0; k < size; k++)
            solver->direction[k] = solver->downhill[k] + steepness / before * solver->direction[k];
    }
}

int linear_fit(const struct linear_rows *rows, double *map, struct error *err)
{
    struct solver solver = {
        .rows = rows, .count = linear_rows_to_read(rows), .size = rows->inputs + 1};
    solver.weights = calloc(solver.count + 3 * solver.size, sizeof(double));
    if (!solver.weights)
        return error_no_memory(err);
    solver.downhill = solver.weights + solver.count;
    solver.direction = solver.downhill + solver.size;
    solver.curved = solver.direction + solver.size;
    memset(map, 0, rows->outputs * solver.size * sizeof *map);
    for (size_t output = 0; output < rows->outputs; output++) {
        for (int pass = 0; pass < PASSES; pass++) {
            begin_pass(&solver, output, map + output * solver.size);
            descend(&solver, map + output * solver.size);
        }
    }
    free(solver.weights);
    return 0;
}
