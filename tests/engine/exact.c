#include "exact.h"

#include <stdlib.h>
#include <string.h>

#include "graph/task.h"

static double values[TANHD_MAX_LAYERS + 1][TANHD_MAX_WIDTH];
static double deltas[TANHD_MAX_LAYERS + 1][TANHD_MAX_WIDTH];

double *exact_start(const struct problem *problem, size_t member)
{
    float *start = new_floats(problem->size);
    double *parameters = calloc(problem->size, sizeof *parameters);
    tanhd_graph_initialise(problem->graph, problem->members[member].seed, start);
    for (size_t i = 0; i < problem->size; i++)
        parameters[i] = start[i];
    free(start);
    return parameters;
}

double exact_activation(enum activation activation, double z)
{
    const double results[] = {z, tanh(z), fmax(z, 0), 1 / (1 + exp(-z))};
    return results[activation];
}

static double slope(enum activation activation, double y)
{
    const double results[] = {1, 1 - y * y, y > 0, y * (1 - y)};
    return results[activation];
}

void exact_outputs(const struct tanhd_graph *graph, const double *parameters, const float *features,
                   double *outputs)
{
    for (size_t i = 0; i < graph->inputs; i++)
        values[0][i] = features[i];
    for (size_t l = 0; l < graph->node_count; l++) {
        const struct node *node = &graph->nodes[l];
        const double *weights = parameters + node->packed;
        for (size_t o = 0; o < node->outputs; o++) {
            double z = weights[node->outputs * node->inputs + o];
            for (size_t i = 0; i < node->inputs; i++)
                z += weights[o * node->inputs + i] * values[l][i];
            values[l + 1][o] = exact_activation(node->activation, z);
        }
    }
    memmove(outputs, values[graph->node_count], tanhd_graph_outputs(graph) * sizeof *outputs);
}

/* Returns a row's weighted loss, and leaves its derivative in the last deltas. */
static double row_loss(const struct problem *problem, size_t member, const double *outputs,
                       size_t row)
{
    const struct tanhd_graph *graph = problem->graph;
    const struct tanhd_member *own = &problem->members[member];
    const size_t count = tanhd_graph_outputs(graph);
    const float *labels = problem->labels + row * count;
    const double weight = own->row_weights ? own->row_weights[row] : 1, limit = own->threshold;
    double *delta = deltas[graph->node_count];
    double total = 0, loss = 0;
    for (size_t o = 0; o < count; o++)
        total += exp(outputs[o]);
    for (size_t o = 0; o < count; o++) {
        const double e = outputs[o] - labels[o], share = weight / (double)count;
        if (problem->job.loss == TANHD_CROSS_ENTROPY) {
            loss -= weight * labels[o] * log(exp(outputs[o]) / total);
            delta[o] = weight * (exp(outputs[o]) / total - labels[o]);
        } else if (problem->job.loss == TANHD_SQUARED) {
            loss += share * e * e;
            delta[o] = share * 2 * e;
        } else {
            loss += share * (fabs(e) <= limit ? e * e / 2 : limit * (fabs(e) - limit / 2));
            delta[o] = share * (fabs(e) <= limit ? e : copysign(limit, e));
        }
    }
    return loss;
}

double exact_loss(const struct problem *problem, size_t member, const double *parameters)
{
    const size_t rows = problem->job.features.rows, count = tanhd_graph_outputs(problem->graph);
    struct tanhd_graph graph = *problem->graph;
    if (problem->job.loss == TANHD_CROSS_ENTROPY)
        graph_imply_softmax(&graph);
    double *outputs = exact_batch(&graph, parameters, problem->features, rows, true), sum = 0;
    for (size_t row = 0; row < rows; row++)
        sum += row_loss(problem, member, outputs + row * count, row);
    free(outputs);
    return sum / (double)rows;
}

/* After one step from zero, Adam's mean is a tenth of the gradient. */
double gradient_error(struct tanhd_run *run, const struct problem *problem, size_t member)
{
    const double nudge = 1e-6;
    float *state = state_of(run, problem, member);
    double *parameters = exact_start(problem, member), apart = 0, length = 0;
    for (size_t i = 0; i < problem->size; i++) {
        const double middle = parameters[i];
        parameters[i] = middle + nudge;
        const double above = exact_loss(problem, member, parameters);
        parameters[i] = middle - nudge;
        const double slope = (above - exact_loss(problem, member, parameters)) / (2 * nudge);
        parameters[i] = middle;
        apart += pow(10.0 * state[problem->size + i] - slope, 2);
        length += slope * slope;
    }
    free(state);
    free(parameters);
    return sqrt(apart / length);
}

static void add_gradient(const struct tanhd_graph *graph, const double *parameters,
                         double *gradient)
{
    for (size_t l = graph->node_count; l-- > 0;) {
        const struct node *node = &graph->nodes[l];
        memset(deltas[l], 0, node->inputs * sizeof(double));
        for (size_t o = 0; o < node->outputs; o++) {
            const double dz = deltas[l + 1][o] * slope(node->activation, values[l + 1][o]);
            gradient[node->packed + node->outputs * node->inputs + o] += dz;
            for (size_t i = 0; i < node->inputs; i++) {
                gradient[node->packed + o * node->inputs + i] += dz * values[l][i];
                deltas[l][i] += dz * parameters[node->packed + o * node->inputs + i];
            }
        }
    }
}

static void adamw(const struct tanhd_graph *graph, const struct tanhd_member *member, unsigned step,
                  double *parameters, const double *gradient, double *mean, double *square)
{
    const double progress = member->steps ? (double)step / member->steps : 0;
    const double rate = member->rate + (member->final_rate - member->rate) * progress;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const size_t biases = node->packed + node->outputs * node->inputs;
        for (size_t i = node->packed; i < biases + node->outputs; i++) {
            mean[i] = 0.9 * mean[i] + 0.1 * gradient[i];
            square[i] = 0.999 * square[i] + 0.001 * gradient[i] * gradient[i];
            parameters[i] -= i < biases ? rate * member->decay * parameters[i] : 0;
            parameters[i] -= rate * mean[i] / (1 - pow(0.9, step + 1)) /
                             (sqrt(square[i] / (1 - pow(0.999, step + 1))) + 1e-8);
        }
    }
}

void exact_train(const struct problem *problem, size_t member, double *parameters, unsigned steps)
{
    struct tanhd_error err;
    struct task *task = task_create(&problem->job, &err);
    ASSERT_OK(task);
    const size_t size = problem->size;
    double *gradient = calloc(3 * size, sizeof *gradient);
    for (unsigned step = 0; step < steps; step++) {
        const struct batch batch = batch_at(&task->members[member], (unsigned)task->batch, step);
        memset(gradient, 0, size * sizeof *gradient);
        for (unsigned slot = 0; slot < task->batch; slot++) {
            const size_t row = batch_row(&batch, slot);
            double *outputs = values[problem->graph->node_count];
            exact_outputs(problem->graph, parameters,
                          problem->features + row * problem->graph->inputs, outputs);
            row_loss(problem, member, outputs, row);
            add_gradient(problem->graph, parameters, gradient);
        }
        for (size_t i = 0; i < size; i++)
            gradient[i] /= (double)task->batch;
        adamw(problem->graph, &problem->members[member], step, parameters, gradient,
              gradient + size, gradient + 2 * size);
    }
    free(gradient);
    task_free(task);
}
