#include "bench/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <tanhd/model.h>

#include "bench/tanks.h"

#define SENSOR "dense(32, tanh), dense(32, tanh), dense(1)"

const struct workload workloads[] = {
    {"sine", "dense(20, tanh), dense(40), dense(40), dense(1, tanh)", 1, 50, 50, 1},
    {"sensor", SENSOR, 16, 64, 8192, 1},
    {"sensor-x128", SENSOR, 16, 64, 8192, 128},
    {"sensor-256", SENSOR, 16, 256, 8192, 1},
    {"lagged", SENSOR, 128, 64, 8192, 1},
    {"tall", "dense(32, tanh), dense(16, tanh), dense(4)", 4, 10000, 10000, 1},
    {"wide", "dense(512, tanh), dense(512, tanh), dense(8)", 128, 512, 8192, 1},
    {"conv", "reshape(16, 16, 3), conv(3x3, 1, relu), flatten, dense(2)", 768, 32, 1024, 1},
    {TANKS_NAME, "dense(10, tanh), dense(2)", 1, 8, 8, 1},
};
const size_t workload_count = sizeof workloads / sizeof *workloads;

enum {
    REPEATS = 3,
    PREDICTIONS = 20000
};

/* A workload with its data made. */
struct trial {
    struct tanhd_graph *graph;
    struct tanks *tanks; /* Instead of the graph, features and labels. */
    float *features, *labels, *parameters;
    struct tanhd_member *members;
    struct tanhd_job job;
};

const struct workload *workload_find(const char *name)
{
    for (size_t i = 0; i < workload_count; i++)
        if (strcasecmp(workloads[i].name, name) == 0)
            return &workloads[i];
    return NULL;
}

/* A single input lies in [0, 1], and several in [-1, 1]. */
static void invent_rows(const struct trial *trial, size_t rows, size_t inputs, size_t outputs)
{
    unsigned short seed[3] = {1, 2, 3};
    for (size_t r = 0; r < rows; r++) {
        double sum = 0;
        for (size_t i = 0; i < inputs; i++) {
            const double x = inputs == 1 ? erand48(seed) : 2 * erand48(seed) - 1;
            sum += trial->features[r * inputs + i] = (float)x;
        }
        for (size_t o = 0; o < outputs; o++)
            trial->labels[r * outputs + o] = (float)sin(sum / sqrt((double)inputs));
    }
}

static int make_rows(struct trial *trial, const struct workload *workload, struct error *err)
{
    struct tanhd_error cause;
    trial->graph = tanhd_graph_parse(workload->layers, workload->inputs, &cause);
    if (!trial->graph)
        return error_from_engine(err, ERROR_SYSTEM, &cause);
    const size_t rows = workload->rows, inputs = workload->inputs;
    const size_t outputs = tanhd_graph_outputs(trial->graph);
    trial->features = calloc(rows * inputs, sizeof(float));
    trial->labels = calloc(rows * outputs, sizeof(float));
    if (!trial->features || !trial->labels)
        return error_no_memory(err);
    invent_rows(trial, rows, inputs, outputs);
    trial->job = (struct tanhd_job){
        .graph = trial->graph,
        .features = {trial->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {trial->labels, rows, outputs, (ptrdiff_t)outputs, 1},
    };
    return 0;
}

/* Starts with a zeroed trial, which the caller releases either way. */
static int prepare(struct trial *trial, const struct workload *workload, size_t members,
                   struct error *err)
{
    if (strcmp(workload->name, TANKS_NAME) == 0)
        trial->tanks = tanks_create(workload->layers, workload->rows, &trial->job, err);
    else
        make_rows(trial, workload, err);
    if (!trial->job.graph)
        return -1;
    const size_t size = tanhd_graph_parameters(trial->job.graph);
    trial->parameters = calloc(members * size, sizeof(float));
    trial->members = calloc(members, sizeof *trial->members);
    if (!trial->parameters || !trial->members)
        return error_no_memory(err);
    for (size_t i = 0; i < members; i++) {
        trial->members[i] = (struct tanhd_member){.seed = i, .rate = 0.001F};
        tanhd_graph_initialise(trial->job.graph, i, trial->parameters + i * size);
    }
    trial->job.batch = workload->batch;
    trial->job.members = trial->members;
    trial->job.member_count = members;
    return 0;
}

static void release(struct trial *trial)
{
    tanhd_graph_free(trial->graph);
    tanks_free(trial->tanks);
    free(trial->features);
    free(trial->labels);
    free(trial->parameters);
    free(trial->members);
}

static int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double times[REPEATS])
{
    qsort(times, REPEATS, sizeof *times, compare_doubles);
    return times[REPEATS / 2];
}

static int score_first_member(const struct trial *trial, double *loss, struct error *err)
{
    struct tanhd_job job = trial->job;
    job.member_count = 1;
    struct tanhd_error cause;
    struct tanhd_run *run = tanhd_run_open(&job, TANHD_CPU_REFERENCE, NULL, &cause);
    const struct tanhd_state state = {.parameters = trial->parameters};
    const bool scored = run && tanhd_run_set(run, 0, &state, &cause) == 0 &&
                        tanhd_run_score(run, &job.features, &job.labels, loss, &cause) == 0;
    tanhd_run_close(run);
    return scored ? 0 : error_from_engine(err, ERROR_SYSTEM, &cause);
}

/* Also warms the processor up. */
static int choose_steps(const struct trial *trial, struct runner *runner, double seconds,
                        uint32_t *steps, struct error *err)
{
    for (*steps = 1;; *steps *= 16) {
        if (runner_train(runner, &trial->job, *steps, NULL, trial->parameters, err) < 0)
            return -1;
        if (runner->stepping_seconds > seconds / 32)
            break;
    }
    *steps = (uint32_t)fmin(ceil(*steps * seconds / runner->stepping_seconds), INT32_MAX);
    return 0;
}

static int time_trial(const struct trial *trial, struct runner *runner, double seconds,
                      struct timing *timing, struct error *err)
{
    if (timing->steps == 0 && choose_steps(trial, runner, seconds, &timing->steps, err) < 0)
        return -1;
    double times[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        if (runner_train(runner, &trial->job, timing->steps, NULL, trial->parameters, err) < 0)
            return -1;
        times[i] = runner->stepping_seconds / timing->steps;
    }
    timing->step_seconds = median(times);
    return score_first_member(trial, &timing->loss, err);
}

int workload_time(const struct workload *workload, struct runner *runner, uint32_t steps,
                  double seconds, struct timing *timing, struct error *err)
{
    struct trial trial = {0};
    timing->steps = steps;
    int result = prepare(&trial, workload, workload->members, err);
    if (result == 0)
        result = time_trial(&trial, runner, seconds, timing, err);
    release(&trial);
    return result;
}

static double time_predictions(const struct trial *trial, struct tanhd_predictor *predictor,
                               double *values)
{
    const size_t inputs = trial->job.features.columns;
    const double start = runner_clock();
    for (size_t n = 0; n < PREDICTIONS; n++) {
        for (size_t i = 0; i < inputs; i++)
            values[i] = trial->features[n % trial->job.features.rows * inputs + i];
        tanhd_predict(predictor, values, values + inputs);
    }
    return (runner_clock() - start) / PREDICTIONS;
}

static int time_model(const struct trial *trial, double *seconds, struct error *err)
{
    const struct tanhd_model_parts parts = {
        .graph = trial->graph,
        .members = trial->job.member_count,
        .parameters = trial->parameters,
        .clamp = true,
    };
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_create(&parts, &cause);
    struct tanhd_predictor *predictor = model ? tanhd_predictor_create(model, &cause) : NULL;
    double *values = calloc(tanhd_graph_inputs(trial->graph) + tanhd_graph_outputs(trial->graph),
                            sizeof *values);
    const int result = predictor && values ? 0 : error_no_memory(err);
    if (predictor && values) {
        double times[REPEATS];
        for (int i = 0; i < REPEATS; i++)
            times[i] = time_predictions(trial, predictor, values);
        *seconds = median(times);
    }
    free(values);
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    return result;
}

int workload_time_prediction(const struct workload *workload, size_t members, double *seconds,
                             struct error *err)
{
    struct trial trial = {0};
    int result = prepare(&trial, workload, members, err);
    if (result == 0)
        result = time_model(&trial, seconds, err);
    release(&trial);
    return result;
}
