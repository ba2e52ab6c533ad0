/* Multinomial logistic regression with an elastic net penalty. Least squares on one-hot labels
 * would not do: it seldom names a class that lies between two others, which is known as masking.
 *
 * Classes are weighed about equally, and old rows like new ones, so that a long spell of one class
 * does not crowd out the others. The biases then get the classes' true frequencies back, which is
 * known as prior correction. */
#include "train/logistic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RARE_PART 0.02 /* Of the rows. A smaller class, perhaps of wrong labels, weighs less. */

/* The penalties, beside a mean loss. A spell of one class gives many rows but little evidence, so
 * they do not fade as the rows grow.
 *
 * Two classes get an adaptive lasso. An input's penalty is LASSO times the part of its variance
 * that lies within the classes, to LASSO_POWER. So an input that switches with the class is cheap,
 * and one that trails it, as a room's CO2 trails its occupants, is dropped unless it adds much.
 * A lasso would leave each of more classes resting on an input or two, so those get a ridge. */
#define LASSO 0.15
#define LASSO_POWER 1.5
#define RIDGE_OF_MORE_CLASSES 5e-3
#define LEAST_RIDGE 3e-4
#define RIDGE_OF_ROWS 0.3 /* Divided by their number, if that is more than the least. */

/* The solver is proximal gradient descent with Barzilai-Borwein strides, known as SpaRSA. Such
 * strides need room to go uphill, so a step is taken back only if its loss is above a running mean
 * of the earlier ones, in which each new loss has NEW_LOSS_PART. */
#define MOST_STEPS 200
#define NEW_LOSS_PART 0.2
#define LONGEST_STRIDE 1e4
#define SETTLED_SLOPE 1e-4

struct class_tally {
    size_t rows, read; /* In all, and how many of those become examples. */
    double weight;     /* Of each of its rows. */
    size_t passed;     /* Working memory for choose_examples(). */
    double sum;        /* And for centre_input(). */
};

struct example {
    float *features; /* Centred, which makes the biases nearly independent of the rest. */
    size_t label;
    double weight; /* These sum to 1. */
};

struct input {
    double mean;
    double variance; /* With the ridge added. Its steps are divided by this. */
    double lasso;
};

struct solver {
    const struct linear_rows *rows;
    struct class_tally *classes; /* [outputs] */
    struct example *examples;    /* [count] */
    size_t count;
    struct input *inputs; /* [inputs + 1], with the bias last. */
    double ridge, lasso;
    double *odds; /* [outputs] */
};

struct iterate {
    double *map, *slope; /* The slope leaves out the lasso, which has none at zero. */
    double loss;
};

static size_t label_of(const struct linear_rows *rows, size_t row)
{
    const float *labels = rows->labels + row * rows->outputs;
    size_t label = 0;
    for (size_t o = 1; o < rows->outputs; o++)
        label = labels[o] > labels[label] ? o : label;
    return label;
}

/* Returns the weight of all rows. That is the number of classes, with a rare one counted in part.
 */
static double weigh_classes(const struct solver *solver, size_t most_of_class)
{
    const struct linear_rows *rows = solver->rows;
    for (size_t row = 0; row < rows->count; row++)
        solver->classes[label_of(rows, row)].rows++;
    double total = 0;
    for (struct class_tally *c = solver->classes; c < solver->classes + rows->outputs; c++) {
        c->read = c->rows < most_of_class ? c->rows : most_of_class;
        c->weight = 1 / ((double)c->rows + RARE_PART * (double)rows->count);
        total += c->weight * (double)c->rows;
    }
    return total;
}

/* Copies an even selection from each class into `features`, so that a rare one is read whole. */
static void choose_examples(struct solver *solver, double total_weight, float *features)
{
    const struct linear_rows *rows = solver->rows;
    for (size_t row = 0; row < rows->count; row++) {
        const size_t label = label_of(rows, row);
        struct class_tally *c = &solver->classes[label];
        c->passed += c->read;
        if (c->passed < c->rows)
            continue;
        c->passed -= c->rows;
        memcpy(features, rows->features + row * rows->inputs, rows->inputs * sizeof *features);
        solver->examples[solver->count++] = (struct example){
            features, label, c->weight / total_weight * (double)c->rows / (double)c->read};
        features += rows->inputs;
    }
}

/* Centres an input in the examples, and describes it by an analysis of its variance. */
static struct input centre_input(const struct solver *solver, size_t input)
{
    const struct example *end = solver->examples + solver->count;
    for (size_t o = 0; o < solver->rows->outputs; o++)
        solver->classes[o].sum = 0;
    double mean = 0, within = 0, total = 0;
    for (const struct example *e = solver->examples; e < end; e++) {
        solver->classes[e->label].sum += e->features[input];
        mean += e->weight * e->features[input];
    }
    for (const struct example *e = solver->examples; e < end; e++) {
        const struct class_tally *c = &solver->classes[e->label];
        within += e->weight * pow(e->features[input] - c->sum / (double)c->read, 2);
        total += e->weight * pow(e->features[input] - mean, 2);
        e->features[input] -= (float)mean;
    }
    const double part = within < total ? within / total : 1;
    return (struct input){mean, total + solver->ridge, solver->lasso * pow(part, LASSO_POWER)};
}

/* Finds the penalised cross-entropy of the iterate's map, and its slope. */
static void evaluate(const struct solver *solver, struct iterate *at)
{
    const size_t inputs = solver->rows->inputs, outputs = solver->rows->outputs, size = inputs + 1;
    double *odds = solver->odds;
    at->loss = 0;
    for (size_t k = 0; k < outputs * size; k++) {
        const double penalised = k % size < inputs ? at->map[k] : 0;
        at->slope[k] = solver->ridge * penalised;
        at->loss += solver->ridge / 2 * penalised * penalised +
                    solver->inputs[k % size].lasso * fabs(penalised);
    }
    for (const struct example *e = solver->examples; e < solver->examples + solver->count; e++) {
        double top = -INFINITY, sum = 0;
        for (size_t o = 0; o < outputs; o++) {
            odds[o] = linear_apply(at->map + o * size, e->features, inputs);
            top = odds[o] > top ? odds[o] : top;
        }
        const double shortfall = top - odds[e->label];
        for (size_t o = 0; o < outputs; o++) {
            odds[o] = exp(odds[o] - top);
            sum += odds[o];
        }
        at->loss += e->weight * (log(sum) + shortfall);
        for (size_t o = 0; o < outputs; o++) {
            const double error = e->weight * (odds[o] / sum - (o == e->label));
            double *slope = at->slope + o * size;
            for (size_t i = 0; i < inputs; i++)
                slope[i] += error * e->features[i];
            slope[inputs] += error;
        }
    }
}

/* Goes downhill, and then towards zero for the lasso. Returns the squared length of the move. */
static double step(const struct solver *solver, const struct iterate *from, double stride,
                   struct iterate *to)
{
    const size_t size = solver->rows->inputs + 1;
    double length = 0;
    for (size_t k = 0; k < solver->rows->outputs * size; k++) {
        const struct input *input = &solver->inputs[k % size];
        const double own_stride = stride / input->variance;
        const double moved = from->map[k] - own_stride * from->slope[k];
        to->map[k] = copysign(fmax(fabs(moved) - own_stride * input->lasso, 0), moved);
        length += input->variance * pow(to->map[k] - from->map[k], 2);
    }
    evaluate(solver, to);
    return length;
}

/* Starts from the map of `now`, and writes the best one that it meets. */
static void minimise(const struct solver *solver, struct iterate now, struct iterate next,
                     double *best)
{
    const size_t size = solver->rows->outputs * (solver->rows->inputs + 1);
    evaluate(solver, &now);
    memcpy(best, now.map, size * sizeof *best);
    double least = now.loss, bearable = now.loss, stride = 1;
    for (int i = 0; i < MOST_STEPS; i++) {
        const double length = step(solver, &now, stride, &next);
        if (!(next.loss <= bearable)) {
            stride /= 4;
            continue;
        }
        bearable += NEW_LOSS_PART * (next.loss - bearable);
        if (next.loss < least) {
            least = next.loss;
            memcpy(best, next.map, size * sizeof *best);
        }
        if (sqrt(length) <= SETTLED_SLOPE * stride)
            return;
        double bend = 0;
        for (size_t k = 0; k < size; k++)
            bend += (next.map[k] - now.map[k]) * (next.slope[k] - now.slope[k]);
        stride = length / fmax(bend, length / LONGEST_STRIDE);
        const struct iterate spare = now;
        now = next;
        next = spare;
    }
}

int logistic_fit(const struct linear_rows *rows, double *map, struct error *err)
{
    const size_t inputs = rows->inputs, size = inputs + 1, all = rows->outputs * size;
    const size_t most_of_class = linear_rows_to_read(rows) / rows->outputs + 1;
    struct solver solver = {
        .rows = rows,
        .classes = calloc(rows->outputs, sizeof *solver.classes),
        .examples = calloc(rows->outputs * most_of_class, sizeof *solver.examples),
        .inputs = calloc(size, sizeof *solver.inputs),
    };
    float *features = calloc(rows->outputs * most_of_class * inputs, sizeof *features);
    double *work = calloc(4 * all + rows->outputs, sizeof *work); /* Two iterates, and the odds. */
    int result = 0;
    if (!solver.classes || !solver.examples || !solver.inputs || !features || !work) {
        result = error_no_memory(err);
        goto done;
    }
    solver.odds = work + 4 * all;

    /* The penalty changes by degrees, so that a few rows of a third class upset nothing. */
    const double classes = weigh_classes(&solver, most_of_class);
    const double third = fmax(0, fmin(classes - 2, 1));
    solver.lasso = (1 - third) * LASSO;
    solver.ridge =
        third * RIDGE_OF_MORE_CLASSES + fmax(LEAST_RIDGE, RIDGE_OF_ROWS / (double)rows->count);
    choose_examples(&solver, classes, features);
    for (size_t i = 0; i < inputs; i++)
        solver.inputs[i] = centre_input(&solver, i);
    solver.inputs[inputs].variance = 1;

    /* A class with no rows starts out unlikely, since its bias would only creep down. */
    for (size_t o = 0; o < rows->outputs; o++)
        work[o * size + inputs] =
            log(((double)solver.classes[o].rows + 0.01) * solver.classes[o].weight);
    minimise(&solver, (struct iterate){work, work + all, 0},
             (struct iterate){work + 2 * all, work + 3 * all, 0}, map);

    /* Undoes the classes' weights and the centring. */
    for (size_t o = 0; o < rows->outputs; o++) {
        double *own = map + o * size;
        own[inputs] -= log(solver.classes[o].weight);
        for (size_t i = 0; i < inputs; i++)
            own[inputs] -= own[i] * solver.inputs[i].mean;
    }
done:
    free(solver.classes);
    free(solver.examples);
    free(solver.inputs);
    free(features);
    free(work);
    return result;
}
