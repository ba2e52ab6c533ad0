#include "bench/tanks.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

#define STRETCH_STEPS 128
#define STEP_SECONDS 4

struct tanks {
    int64_t *steps;
    double *values;
    struct tanhd_shooting *shooting;
};

/* Both overflow at 10, which the equations leave to the network. The peers simulate the same. */
static void simulate(const struct tanks *tanks, size_t count)
{
    double upper = 5, level = 5;
    for (size_t k = 0; k < count; k++) {
        const double pump = 3 + sin(0.05 * (double)k) + sin(0.017 * (double)k);
        const double flow = 0.05 * sqrt(upper);
        upper = fmin(upper + STEP_SECONDS * (0.04 * pump - flow), 10);
        level = fmin(level + STEP_SECONDS * (flow - 0.05 * sqrt(level)), 10);
        tanks->steps[k] = (int64_t)k;
        tanks->values[2 * k] = pump;
        tanks->values[2 * k + 1] = level;
    }
}

static int cut(struct tanks *tanks, const char *layers, size_t count, struct error *err)
{
    const struct tanhd_dynamics dynamics = {
        .states = "upper, level",
        .inputs = "pump",
        .targets = "level",
        .parameters = "a=0.05, b=0.05, c=0.05, d=0.04",
        .equations = "-a*sqrt(upper) + d*pump + net1, b*sqrt(upper) - c*sqrt(level) + net2",
        .layers = layers,
        .step = STEP_SECONDS,
        .substeps = 1,
        .history = 1,
        .horizon = 1,
    };
    const struct tanhd_series series = {count, tanks->steps, tanks->values};
    struct tanhd_error cause;
    struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, &cause);
    struct tanhd_graph *scaled = graph ? tanhd_dynamics_scale(graph, &series, &cause) : NULL;
    tanks->shooting = scaled ? tanhd_shooting_create(scaled, &series, STRETCH_STEPS, &cause) : NULL;
    tanhd_graph_free(graph);
    tanhd_graph_free(scaled);
    return tanks->shooting ? 0 : error_from_engine(err, ERROR_SYSTEM, &cause);
}

static int fill(struct tanks *tanks, const char *layers, size_t count, struct error *err)
{
    tanks->steps = calloc(count, sizeof *tanks->steps);
    tanks->values = calloc(2 * count, sizeof *tanks->values);
    if (!tanks->steps || !tanks->values)
        return error_no_memory(err);
    simulate(tanks, count);
    return cut(tanks, layers, count, err);
}

struct tanks *tanks_create(const char *layers, size_t stretches, struct tanhd_job *job,
                           struct error *err)
{
    struct tanks *tanks = calloc(1, sizeof *tanks);
    if (!tanks) {
        error_no_memory(err);
        return NULL;
    }
    if (fill(tanks, layers, stretches * STRETCH_STEPS + 1, err)) {
        tanks_free(tanks);
        return NULL;
    }
    *job = tanhd_shooting_job(tanks->shooting);
    return tanks;
}

void tanks_free(struct tanks *tanks)
{
    if (!tanks)
        return;
    tanhd_shooting_free(tanks->shooting);
    free(tanks->steps);
    free(tanks->values);
    free(tanks);
}
