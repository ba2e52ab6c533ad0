/* Equations on every back end. `test_dynamics [VARIANT [TEST-PATTERN]]` runs a part. */
#include <stdlib.h>
#include <string.h>

#include "exact.h"
#include "variants.h"

/* It has every operation, a hidden state, and targets that are not in the states' order. */
#define EQUATIONS                                                                                  \
    "a*sin(h) - x/(2 + cos(y)) + net1*u, min(x, b) - max(h, 0.2*y)^2 + tanh(net2),"                \
    "c + 0.3*log(1 + exp(x)) - 0.4*sqrt(abs(y)) - 0.1*(2 + sin(h))^b"

enum {
    STEPS = 400,
    STATES = 3,
    WIDTH = 3
};

struct fit {
    int64_t steps[STEPS];
    double values[STEPS][WIDTH];
    struct tanhd_series series;
    struct tanhd_graph *graph;
    struct tanhd_shooting *shooting;
    struct tanhd_member members[2];
    float row_weights[STEPS];
    struct problem problem; /* For its job and size. */
};

static void cut_up(struct fit *fit, const struct tanhd_dynamics *dynamics, size_t count,
                   size_t length)
{
    struct tanhd_error err;
    fit->series = (struct tanhd_series){count, fit->steps, fit->values[0]};
    struct tanhd_graph *parsed = tanhd_dynamics_parse(dynamics, &err);
    ASSERT_OK(parsed && (fit->graph = tanhd_dynamics_scale(parsed, &fit->series, &err)));
    ASSERT_OK(fit->shooting = tanhd_shooting_create(fit->graph, &fit->series, length, &err));
    tanhd_graph_free(parsed);
    for (size_t r = 0; r < STEPS; r++)
        fit->row_weights[r] = 1 + random_signed(1, r) / 2;
    fit->members[0] = (struct tanhd_member){.seed = 1, .rate = 0.01F, .threshold = 0.7F};
    fit->members[1] = (struct tanhd_member){2, 0.01F, 7, 0.002F, 0.5F, 1.5F, fit->row_weights};
    struct tanhd_job *job = &fit->problem.job;
    *job = tanhd_shooting_job(fit->shooting);
    job->loss = TANHD_HUBER;
    job->batch = STEPS;
    job->members = fit->members;
    job->member_count = 2;
    fit->problem.size = tanhd_graph_parameters(job->graph);
}

/* With missing observations, a missing input and a gap in time. */
static struct fit *create_fit(const char *layers, size_t count, size_t length)
{
    struct fit *fit = calloc(1, sizeof *fit);
    for (size_t k = 0; k < STEPS; k++) {
        fit->steps[k] = (int64_t)k + (k > 12 ? 5 : 0);
        fit->values[k][0] = k == 20 ? NAN : sin(0.7 * (double)k);
        fit->values[k][1] = k % 4 == 1 ? NAN : 2 + cos(0.3 * (double)k);
        fit->values[k][2] = k % 5 == 2 ? NAN : 0.6 + sin(0.2 * (double)k);
    }
    cut_up(fit,
           &(struct tanhd_dynamics){"x, h=0.5, y", "u", "y, x", "a=0.8, b=0.7, c=0", EQUATIONS,
                                    layers, 0.3, 2, 9, 4},
           count, length);
    return fit;
}

static void free_fit(struct fit *fit)
{
    tanhd_shooting_free(fit->shooting);
    tanhd_graph_free(fit->graph);
    free(fit);
}

/* EQUATIONS in double precision, on scaled states. */
static void exact_rates(const struct dynamics *dynamics, const double *parameters, const double *z,
                        double u, double *rates)
{
    const struct system_numbers *n = &dynamics->numbers;
    double units[MAX_UNITS] = {z[0], z[1], z[2], (u - n->input_offset[0]) / n->input_scale[0]};
    double *in = units, state[STATES], physical[3];
    for (int l = 0; l < dynamics->system.layer_count; l++) {
        const struct system_layer layer = dynamics->system.layers[l];
        for (int o = 0; o < layer.outputs; o++) {
            double sum = parameters[layer.outputs * layer.inputs + o];
            for (int i = 0; i < layer.inputs; i++)
                sum += parameters[o * layer.inputs + i] * in[i];
            in[layer.inputs + o] = exact_activation((enum activation)layer.activation, sum);
        }
        in += layer.inputs;
        parameters += (ptrdiff_t)layer.outputs * (layer.inputs + 1);
    }
    for (int i = 0; i < STATES; i++) {
        state[i] = n->state_offset[i] + n->state_scale[i] * z[i];
        physical[i] = n->guess[i] + n->physical_scale[i] * sinh(parameters[i]);
    }
    const double x = state[0], h = state[1], y = state[2], a = physical[0], b = physical[1];
    rates[0] = a * sin(h) - x / (2 + cos(y)) + n->net_scale[0] * in[0] * u;
    rates[1] = fmin(x, b) - pow(fmax(h, 0.2 * y), 2) + tanh(n->net_scale[1] * in[1]);
    rates[2] = physical[2] + 0.3 * log(1 + exp(x)) - 0.4 * sqrt(fabs(y)) - 0.1 * pow(2 + sin(h), b);
    for (int i = 0; i < STATES; i++)
        rates[i] /= n->state_scale[i];
}

static void exact_substep(const struct dynamics *dynamics, const double *parameters, double *z,
                          double u)
{
    static const double tsit5[STAGES][STAGES] = {
        {0.161},
        {-0.008480655492357, 0.335480655492357},
        {2.897153057105494, -6.359448489975075, 4.362295432869582},
        {5.325864828439257, -11.74888356406283, 7.495539342889837, -0.092495066361755},
        {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
         -0.028269050394068},
        {0.096460766818065, 0.01, 0.4798896504145, 1.379008574103742, -3.290069515436081,
         2.324710524099774},
    };
    double start[STATES], rates[STAGES][STATES];
    memcpy(start, z, sizeof start);
    for (int stage = 0; stage < STAGES; stage++) {
        exact_rates(dynamics, parameters, z, u, rates[stage]);
        memcpy(z, start, sizeof start);
        for (int at = 0; at < STATES * (stage + 1); at++)
            z[at % STATES] += 0.15 * tsit5[stage][at / STATES] * rates[at / STATES][at % STATES];
    }
}

static double huber(double error, double limit)
{
    return fabs(error) < limit ? error * error / 2 : limit * (fabs(error) - limit / 2);
}

static double exact_fit_loss(const struct tanhd_job *job, size_t member, const double *parameters)
{
    const struct dynamics *dynamics = &job->graph->dynamics;
    const double limit = job->members[member].threshold;
    double total = 0;
    for (size_t row = 0; row < job->features.rows; row++) {
        const float *features = job->features.values + row * job->features.columns;
        const float *labels = job->labels.values + row * job->labels.columns;
        const double *start = parameters + first_start(&dynamics->system) + row * STATES;
        double z[STATES] = {start[0], start[1], start[2]}, loss = 0;
        for (size_t point = 0; point <= dynamics->length; point++, labels += 2) {
            const float *own = features + 1 + 4 * point;
            for (int substep = 0; own[0] > 0 && substep < 2; substep++)
                exact_substep(dynamics, parameters, z, own[1]);
            loss +=
                own[2] * huber(z[2] - labels[0], limit) + own[3] * huber(z[0] - labels[1], limit);
        }
        for (int i = 0; features[0] > 0 && i < STATES; i++)
            loss += features[0] * huber(z[i] - start[STATES + i], limit);
        total += loss * (member == 0 ? 1 : job->members[member].row_weights[row]);
    }
    return total / (double)(job->labels.rows * job->labels.columns);
}

/* Of a large network, only some weights: 13 is coprime to the lengths of its rows. */
static size_t next_to_probe(const struct fit *fit, size_t i)
{
    const size_t weights = (size_t)fit->graph->dynamics.system.network_size;
    return weights > 100 && i + 13 < weights ? i + 13 : i + 1;
}

static void check_gradient(const struct fit *fit, size_t member)
{
    struct tanhd_error err;
    const struct problem *problem = &fit->problem;
    float *start = new_floats(problem->size);
    double *exact = calloc(problem->size, sizeof *exact), apart = 0, length = 0, losses[2];
    tanhd_graph_initialise(problem->job.graph, member, start);
    for (size_t i = 0; i < problem->size; i++)
        exact[i] = start[i] += 0.2F * random_signed(member + 5, i);
    struct tanhd_run *run = open_advanced(&problem->job, 0);
    ASSERT_OK(tanhd_run_set(run, member, &(struct tanhd_state){.parameters = start}, &err) == 0);
    ASSERT_OK(tanhd_run_score(run, &problem->job.features, &problem->job.labels, losses, &err) ==
              0);
    assert_true(member > 0 || fabs(losses[0] / exact_fit_loss(&problem->job, 0, exact) - 1) < 1e-5);
    ASSERT_OK(tanhd_run_advance(run, 1, &err) == 0);
    float *state = state_of(run, problem, member);
    for (size_t i = 0; i < problem->size; i = next_to_probe(fit, i)) {
        exact[i] = start[i] + 1e-6;
        const double above = exact_fit_loss(&problem->job, member, exact);
        exact[i] = start[i] - 1e-6;
        const double slope = (above - exact_fit_loss(&problem->job, member, exact)) / 2e-6;
        exact[i] = start[i];
        apart += pow(10.0 * state[problem->size + i] - slope, 2);
        length += slope * slope;
    }
    ASSERT_AT_MOST(sqrt(apart / length), 2e-4, tanhd_graph_text(fit->graph));
    tanhd_run_close(run);
    free(state);
    free(start);
    free(exact);
}

/* The second is wider than a warp, and the last has no hidden units. */
static const char *const networks[] = {"dense(4, tanh), dense(2, sigmoid)",
                                       "dense(35, sigmoid), dense(33, relu), dense(2)", "dense(2)"};

static void gradients_match_finite_differences(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        struct fit *fit = create_fit(networks[i], 38, 4);
        check_gradient(fit, i % 2);
        free_fit(fit);
    }
}

/* In batches that are neither all the segments, nor a whole number of vectors or blocks. */
static void training_matches_the_reference_and_adds_up_in_slices(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    struct tanhd_error err;
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        struct fit *fit = create_fit(networks[i], i == 0 ? STEPS : 80, 3);
        fit->problem.job.batch = i == 0 ? 70 : 11;
        struct tanhd_run *whole = open_advanced(&fit->problem.job, 10),
                         *sliced = open_advanced(&fit->problem.job, 3);
        ASSERT_OK(tanhd_run_advance(sliced, 7, &err) == 0);
        assert_same_states(whole, sliced, &fit->problem);
        assert_like_reference(whole, &fit->problem, 5e-3);
        tanhd_run_close(whole);
        tanhd_run_close(sliced);
        free_fit(fit);
    }
}

static struct tanhd_model *reloaded(const struct fit *fit, const float *parameters)
{
    struct tanhd_error err;
    size_t size;
    struct tanhd_model *made = tanhd_model_create(
        &(struct tanhd_model_parts){.graph = fit->graph, .members = 1, .parameters = parameters},
        &err);
    void *file = made ? tanhd_model_save(made, &size, &err) : NULL;
    struct tanhd_model *model = file ? tanhd_model_load(file, size, &err) : NULL;
    ASSERT_OK(model);
    tanhd_model_free(made);
    free(file);
    return model;
}

/* Observed in two ways, and with a hidden speed: x = sin(1.5 t). */
static void a_spring_is_identified_and_followed(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    struct fit *fit = calloc(1, sizeof *fit);
    for (size_t k = 0; k < STEPS; k++) {
        fit->steps[k] = (int64_t)k;
        fit->values[k][0] = 0;
        fit->values[k][1] = k % 3 == 1 ? NAN : sin(0.3 * (double)k);
        fit->values[k][2] = 1000 + cos(0.3 * (double)k);
    }
    cut_up(fit,
           &(struct tanhd_dynamics){"x, v, far", "push", "x, far", "k=1.5", "v, push - k*x, -1.5*x",
                                    NULL, 0.2, 0, 8, 4},
           80, 10);
    fit->members[0] = (struct tanhd_member){.rate = 0.05F, .steps = 300, .threshold = 1};
    fit->problem.job.member_count = 1;
    struct tanhd_run *run = open_advanced(&fit->problem.job, 300);
    float *state = state_of(run, &fit->problem, 0);
    tanhd_dynamics_tune(fit->graph, &fit->series, state);
    struct tanhd_error err;
    struct tanhd_model *model = reloaded(fit, state);
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &err);
    double physical[TANHD_MAX_PHYSICAL], features[WIDTH * 8], path[20][STATES], outputs[2],
        plan[20];
    tanhd_model_physical(model, physical);
    assert_float_equal(physical[0], 2.25, 0.002);
    for (size_t i = 0; i < COUNT_OF(features); i++)
        features[i] = fit->values[100 - i % 8][i / 8];
    tanhd_predict(predictor, features, outputs);
    assert_float_equal(outputs[0], sin(0.3 * 104), 0.01);
    assert_float_equal(outputs[1], 1000 + cos(0.3 * 104), 0.01);
    for (size_t i = 0; i < COUNT_OF(plan); i++)
        plan[i] = i == 2 ? 2.25 : NAN;
    tanhd_simulate(predictor, features, plan, 20, path[0], NULL);
    assert_float_equal(path[1][1], 1.5 * cos(0.3 * 102), 0.01);
    assert_float_equal(path[19][0], sin(0.3 * 120) + 1 - cos(0.3 * 18), 0.01);
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    tanhd_run_close(run);
    free(state);
    free_fit(fit);
}

/* From its guess it reaches infinity within a segment. */
static void equations_that_blow_up_at_first_still_learn(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    struct fit *fit = calloc(1, sizeof *fit);
    for (size_t k = 0; k < STEPS; k++) {
        fit->steps[k] = (int64_t)k;
        fit->values[k][0] = fit->values[k][1] = 0;
        fit->values[k][2] = 1 / (1 + 0.05 * (double)k);
    }
    cut_up(fit, &(struct tanhd_dynamics){"x", "u, w", "x", "a=0.3", "a*x^2", NULL, 1, 1, 1, 1}, 21,
           20);
    fit->members[0] = (struct tanhd_member){.rate = 0.05F, .steps = 3000, .threshold = 1};
    fit->problem.job.member_count = 1;
    struct tanhd_run *run = open_advanced(&fit->problem.job, 3000);
    float *state = state_of(run, &fit->problem, 0);
    assert_float_equal(physical_value(&fit->graph->dynamics.numbers, 0, state[0]), -0.05, 0.002);
    tanhd_run_close(run);
    free(state);
    free_fit(fit);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(training_matches_the_reference_and_adds_up_in_slices),
        cmocka_unit_test(a_spring_is_identified_and_followed),
        cmocka_unit_test(equations_that_blow_up_at_first_still_learn),
    };
    return variants_run(tests, COUNT_OF(tests), argc, argv);
}
