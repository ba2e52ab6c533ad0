/* Each workload stresses one thing:
 *
 *   sine         a tiny network on a tiny batch, where the overhead of a step is all
 *   sensor       the typical soft sensor; the next three each change one size of it
 *   sensor-x128  a population of 128 networks
 *   sensor-256   a larger batch
 *   lagged       many inputs, as lags give
 *   crowd        more members than the GPU has room for, on the daemon's usual batch
 *   tall         a small network on a very large batch
 *   wide         large matrix products
 *   conv         a convolution
 *   tanks        differential equations, where a row is a segment of a simulated series
 *
 * The data come from a fixed seed, so that losses can be compared between back ends. A time is the
 * median of REPEATS runs, and counts the steps alone, without compiling or setting up. */
#include "bench/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <tanhd/dynamics.h>
#include <tanhd/model.h>

#include "base/array.h"
#include "model/score.h"

#define SENSOR "dense(32, tanh), dense(32, tanh), dense(1)"

const struct workload workloads[] = {
    {"sine", "dense(20, tanh), dense(40), dense(40), dense(1, tanh)", 1, 50, 50, 1},
    {"sensor", SENSOR, 16, 64, 8192, 1},
    {"sensor-x128", SENSOR, 16, 64, 8192, 128},
    {"sensor-256", SENSOR, 16, 256, 8192, 1},
    {"lagged", SENSOR, 128, 64, 8192, 1},
    {"crowd", SENSOR, 16, 32, 8192, 0},
    {"tall", "dense(32, tanh), dense(16, tanh), dense(4)", 4, 10000, 10000, 1},
    {"wide", "dense(512, tanh), dense(512, tanh), dense(8)", 128, 512, 8192, 1},
    {"conv", "reshape(16, 16, 3), conv(3x3, 1, relu), flatten, dense(2)", 768, 32, 1024, 1},
    {"tanks", "dense(10, tanh), dense(2)", 1, 8, 8, 1},
};
const size_t workload_count = ARRAY_LENGTH(workloads);

#define REPEATS 3
#define CROWD 8           /* Members for each multiprocessor. */
#define PREDICTIONS 20000 /* In each repeat. */
#define SEGMENT_STEPS 128 /* Of the tanks' series, in each row. */
#define STEP_SECONDS 4

/* A workload with its data made. Start from {0}, and release() it also after a failure. */
struct trial {
    struct tanhd_job job;
    struct tanhd_member *members;
    float *parameters;

    /* For rows. */
    struct tanhd_graph *graph;
    float *features, *labels;

    /* For the tanks. */
    int64_t *steps;
    double *values;
    struct tanhd_shooting *shooting;
};

const struct workload *workload_find(const char *name)
{
    for (size_t i = 0; i < workload_count; i++)
        if (strcasecmp(workloads[i].name, name) == 0)
            return &workloads[i];
    return NULL;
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

    /* A single input lies in [0, 1], and several in [-1, 1]. */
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

    trial->job = (struct tanhd_job){
        .graph = trial->graph,
        .features = {trial->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {trial->labels, rows, outputs, (ptrdiff_t)outputs, 1},
    };
    return 0;
}

static int make_tanks(struct trial *trial, const struct workload *workload, struct error *err)
{
    const size_t count = workload->rows * SEGMENT_STEPS + 1;
    trial->steps = calloc(count, sizeof *trial->steps);
    trial->values = calloc(2 * count, sizeof *trial->values);
    if (!trial->steps || !trial->values)
        return error_no_memory(err);

    /* A pump fills the upper tank, which drains into the lower, whose level is observed. Both
     * overflow at 10, which the equations leave to the network. scripts/benchmark/tanks.py does the
     * same. */
    double upper = 5, level = 5;
    for (size_t k = 0; k < count; k++) {
        const double pump = 3 + sin(0.05 * (double)k) + sin(0.017 * (double)k);
        const double flow = 0.05 * sqrt(upper);
        upper = fmin(upper + STEP_SECONDS * (0.04 * pump - flow), 10);
        level = fmin(level + STEP_SECONDS * (flow - 0.05 * sqrt(level)), 10);
        trial->steps[k] = (int64_t)k;
        trial->values[2 * k] = pump;
        trial->values[2 * k + 1] = level;
    }

    const struct tanhd_dynamics dynamics = {
        .states = "upper, level",
        .inputs = "pump",
        .targets = "level",
        .parameters = "a=0.05, b=0.05, c=0.05, d=0.04",
        .equations = "-a*sqrt(upper) + d*pump + net1, b*sqrt(upper) - c*sqrt(level) + net2",
        .layers = workload->layers,
        .step = STEP_SECONDS,
        .substeps = 1,
        .history = 1,
        .horizon = 1,
    };
    const struct tanhd_series series = {count, trial->steps, trial->values};
    struct tanhd_error cause;
    struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, &cause);
    struct tanhd_graph *scaled = graph ? tanhd_dynamics_scale(graph, &series, &cause) : NULL;
    if (scaled)
        trial->shooting = tanhd_shooting_create(scaled, &series, SEGMENT_STEPS, &cause);
    tanhd_graph_free(graph);
    tanhd_graph_free(scaled);
    if (!trial->shooting)
        return error_from_engine(err, ERROR_SYSTEM, &cause);
    trial->job = tanhd_shooting_job(trial->shooting);
    return 0;
}

static int prepare(struct trial *trial, const struct workload *workload, size_t members,
                   struct error *err)
{
    const bool is_tanks = strcmp(workload->name, "tanks") == 0;
    if ((is_tanks ? make_tanks(trial, workload, err) : make_rows(trial, workload, err)) < 0)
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
    tanhd_shooting_free(trial->shooting);
    free(trial->steps);
    free(trial->values);
    free(trial->features);
    free(trial->labels);
    free(trial->parameters);
    free(trial->members);
}

static double median(double times[REPEATS])
{
    score_sort(times, REPEATS);
    return times[REPEATS / 2];
}

static int score_first_member(const struct trial *trial, double *loss, struct error *err)
{
    struct tanhd_job job = trial->job;
    job.member_count = 1;
    struct tanhd_error cause;
    struct tanhd_run *run = tanhd_run_open(&job, TANHD_CPU_REFERENCE, NULL, &cause);
    const struct tanhd_state state = {.parameters = trial->parameters};
    int result = 0;
    if (!run || tanhd_run_set(run, 0, &state, &cause) != 0 ||
        tanhd_run_score(run, &job.features, &job.labels, loss, &cause) != 0)
        result = error_from_engine(err, ERROR_SYSTEM, &cause);
    tanhd_run_close(run);
    return result;
}

/* Takes 16 times as many steps until a run is long enough to time, and scales that to `seconds`.
 * This also warms the processor up. */
static int choose_steps(const struct trial *trial, struct runner *runner, double seconds,
                        uint32_t *steps, struct error *err)
{
    for (*steps = 1;; *steps *= 16) {
        if (runner_train(runner,
                         &(struct training){&trial->job, *steps, .result = trial->parameters},
                         err) < 0)
            return -1;
        if (runner->stepping_seconds > seconds / 32)
            break;
    }
    *steps = (uint32_t)fmin(ceil(*steps * seconds / runner->stepping_seconds), INT32_MAX);
    return 0;
}

static int time_trial(const struct trial *trial, struct runner *runner, double seconds,
                      struct workload_timing *timing, struct error *err)
{
    if (timing->steps == 0 && choose_steps(trial, runner, seconds, &timing->steps, err) < 0)
        return -1;
    double times[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        if (runner_train(
                runner, &(struct training){&trial->job, timing->steps, .result = trial->parameters},
                err) < 0)
            return -1;
        times[i] = runner->stepping_seconds / timing->steps;
    }
    timing->step_seconds = median(times);
    return score_first_member(trial, &timing->loss, err);
}

static size_t count_members(const struct workload *workload)
{
    if (workload->members > 0)
        return workload->members;
    const size_t crowd = CROWD * tanhd_gpu_multiprocessors();
    if (crowd == 0)
        return CROWD;
    return crowd < TANHD_MAX_RUN_MEMBERS ? crowd : TANHD_MAX_RUN_MEMBERS;
}

int workload_time(const struct workload *workload, struct runner *runner, uint32_t steps,
                  double seconds, struct workload_timing *timing, struct error *err)
{
    struct trial trial = {0};
    timing->steps = steps;
    timing->members = count_members(workload);
    int result = prepare(&trial, workload, timing->members, err);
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
    int result = 0;
    if (predictor && values) {
        double times[REPEATS];
        for (int i = 0; i < REPEATS; i++)
            times[i] = time_predictions(trial, predictor, values);
        *seconds = median(times);
    } else {
        result = error_no_memory(err);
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

#define PEAK_LOOPS 2000000
#define PEAK_TRIES 15 /* The best counts, as other work can only slow a try. */

/* Each issues independent multiply-adds of zeros, and returns how many. They are assembly, since
 * a compiler would drop them. */
#if defined(__x86_64__)
static double spin(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    long left = PEAK_LOOPS;
    __asm__ volatile("vzeroall\n"
                     "1: .irp sum, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
                     "vfmadd231ps %%ymm12, %%ymm13, %%ymm\\sum\n"
                     ".endr\n"
                     "dec %0\n"
                     "jnz 1b\n"
                     "vzeroupper"
                     : "+r"(left)
                     :
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    return 12.0 * 8 * PEAK_LOOPS;
}
#elif defined(__aarch64__)
static double spin(void)
{
    long left = PEAK_LOOPS;
    __asm__ volatile("movi v0.4s, 0\n"
                     "1: .irp sum, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
                     "fmla v\\sum\\().4s, v0.4s, v0.4s\n"
                     ".endr\n"
                     "subs %0, %0, 1\n"
                     "b.ne 1b"
                     : "+r"(left)
                     :
                     : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",
                       "v25", "v26", "v27", "v28", "v29", "v30", "v31");
    return 16.0 * 4 * PEAK_LOOPS;
}
#else
static double spin(void)
{
    return 0;
}
#endif

double peak_multiply_adds(void)
{
    double peak = 0;
    for (int i = 0; i < PEAK_TRIES; i++) {
        const double start = runner_clock(), count = spin();
        peak = fmax(peak, count / (runner_clock() - start));
    }
    return peak;
}
