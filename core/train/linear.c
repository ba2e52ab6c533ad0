/* Reweighted least squares, each pass solved by conjugate gradients. With few inputs, they work on
 * the pass's matrix of inputs by inputs. With many they work on the rows themselves, so the cost
 * stays in proportion to the rows' size however wide they are. */
#include "train/linear.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/vectors.h"

#define PASSES 6
#define MOST_ITERATIONS 16
#define MOST_VALUES (1 << 16) /* Read in one iteration. */

/* The matrix costs half as many sweeps of the rows as it has columns, and an iteration two. */
#define MOST_IN_A_MATRIX (3 * (size_t)MOST_ITERATIONS)

/* The penalty on squared coefficients, beside a mean loss: the least, and for each input per row.
 */
#define LEAST_RIDGE 1e-3
#define RIDGE_OF_INPUTS 0.3

struct solver {
    const struct linear_rows *rows;
    size_t count; /* Of the rows that are read. */
    size_t size;  /* Coefficients. */
    double ridge;
    float *columns;         /* [size][count]. The last is all 1, for the bias. */
    double *weights, *work; /* [count] each */
    double *matrix; /* [size][size]: the loss's second derivative, without the ridge. Or NULL. */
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

static const float *column(const struct solver *solver, size_t index)
{
    return solver->columns + index * solver->count;
}

/* Sets `work` to each row's output. */
static void apply_to_rows(const struct solver *solver, const double *coefficients)
{
    memset(solver->work, 0, solver->count * sizeof(double));
    for (size_t k = 0; k < solver->size; k++)
        vector_add_scaled(solver->work, coefficients[k], column(solver, k), solver->count);
}

static void fill_matrix(const struct solver *solver)
{
    const size_t size = solver->size;
    for (size_t a = 0; a < size; a++) {
        vector_multiply(solver->work, column(solver, a), solver->weights, solver->count);
        for (size_t b = 0; b <= a; b++)
            solver->matrix[a * size + b] = solver->matrix[b * size + a] =
                vector_dot(column(solver, b), solver->work, solver->count);
    }
}

/* Weighs the rows by their errors so far, and finds the way downhill. */
static void begin_pass(struct solver *solver, size_t output, const double *coefficients)
{
    const struct linear_rows *rows = solver->rows;
    double total = 0;
    apply_to_rows(solver, coefficients);
    for (size_t i = 0; i < solver->count; i++) {
        const size_t row = row_at(rows, i, solver->count);
        const double error = rows->labels[row * rows->outputs + output] - solver->work[i];
        const double size = fabs(error) > HUBER_THRESHOLD ? fabs(error) : HUBER_THRESHOLD;
        const double weight = (rows->weights ? rows->weights[row] : 1) * (HUBER_THRESHOLD / size);
        solver->work[i] = weight * error;
        total += solver->weights[i] = weight;
    }
    for (size_t k = 0; k < solver->size; k++)
        solver->downhill[k] = vector_dot(column(solver, k), solver->work, solver->count);
    if (solver->matrix)
        fill_matrix(solver);
    solver->ridge =
        total / (rows->reach * rows->reach) *
        fmax(LEAST_RIDGE, RIDGE_OF_INPUTS * (double)rows->inputs / (double)solver->count);
    for (size_t i = 0; i < rows->inputs; i++)
        solver->downhill[i] -= solver->ridge * coefficients[i];
}

/* Multiplies the direction by the loss's second derivative. */
static void curve(const struct solver *solver)
{
    const size_t size = solver->size;
    if (!solver->matrix) {
        apply_to_rows(solver, solver->direction);
        for (size_t i = 0; i < solver->count; i++)
            solver->work[i] *= solver->weights[i];
    }
    for (size_t k = 0; k < size; k++)
        solver->curved[k] =
            (k + 1 < size ? solver->ridge * solver->direction[k] : 0) +
            (solver->matrix ? vector_dot_doubles(solver->matrix + k * size, solver->direction, size)
                            : vector_dot(column(solver, k), solver->work, solver->count));
}

static void descend(const struct solver *solver, double *coefficients)
{
    const size_t size = solver->size;
    memcpy(solver->direction, solver->downhill, size * sizeof(double));
    double steepness = vector_dot_doubles(solver->downhill, solver->downhill, size);
    const double level_enough = 1e-8 * steepness + 1e-30;
    for (size_t i = 0; i < MOST_ITERATIONS && steepness > level_enough; i++) {
        curve(solver);
        const double stride =
            steepness / vector_dot_doubles(solver->direction, solver->curved, size);
        for (size_t k = 0; k < size; k++) {
            coefficients[k] += stride * solver->direction[k];
            solver->downhill[k] -= stride * solver->curved[k];
        }
        const double before = steepness;
        steepness = vector_dot_doubles(solver->downhill, solver->downhill, size);
        for (size_t k = 0; k < size; k++)
            solver->direction[k] = solver->downhill[k] + steepness / before * solver->direction[k];
    }
}

int linear_fit(const struct linear_rows *rows, double *map, struct error *err)
{
    struct solver solver = {
        .rows = rows, .count = linear_rows_to_read(rows), .size = rows->inputs + 1};
    const size_t count = solver.count, size = solver.size;
    const size_t in_matrix = size <= MOST_IN_A_MATRIX ? size * size : 0;
    solver.columns = malloc(size * count * sizeof(float));
    solver.weights = malloc((2 * count + 3 * size + in_matrix) * sizeof(double));
    if (!solver.columns || !solver.weights) {
        free(solver.columns);
        free(solver.weights);
        return error_no_memory(err);
    }
    solver.work = solver.weights + count;
    solver.downhill = solver.work + count;
    solver.direction = solver.downhill + size;
    solver.curved = solver.direction + size;
    solver.matrix = in_matrix ? solver.curved + size : NULL;
    for (size_t i = 0; i < count; i++) {
        const float *features = rows->features + row_at(rows, i, count) * rows->inputs;
        for (size_t k = 0; k < size; k++)
            solver.columns[k * count + i] = k < rows->inputs ? features[k] : 1;
    }
    memset(map, 0, rows->outputs * solver.size * sizeof *map);
    for (size_t output = 0; output < rows->outputs; output++) {
        for (int pass = 0; pass < PASSES; pass++) {
            begin_pass(&solver, output, map + output * solver.size);
            descend(&solver, map + output * solver.size);
        }
    }
    free(solver.columns);
    free(solver.weights);
    return 0;
}
